//! Speaking up inside someone else's process.

use rustix::fs::{FileType, Stat, fstat};
use std::io;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::OnceLock;

static ORIGINAL: OnceLock<Option<(u64, u64)>> = OnceLock::new();

/// The device and inode behind descriptor 2.
fn identity() -> Option<(u64, u64)> {
    let file = fstat(io::stderr()).ok()?;
    Some((file.st_dev, file.st_ino))
}

/// From now on [`say`] writes only to what stderr is at this moment. A program may close it, and
/// its next file then gets the same number.
pub fn remember_stderr() {
    ORIGINAL.get_or_init(identity);
}

/// Prints `wavemeter: TEXT` on stderr with one `write`.
///
/// It takes no lock, which a forked child could inherit held. And it cannot kill the program: the
/// signal of a closed pipe or of a file at its size limit is taken back.
pub fn say(text: &str) {
    if is_original() {
        write_line(text);
    }
}

/// Like [`say`], for the answer to a call that a program makes to wavemeter itself. It also goes
/// to a file that has no name, which is how a program captures such a line and keeps no data.
pub fn say_now(text: &str) {
    let is_nameless =
        |file: Stat| FileType::from_raw_mode(file.st_mode).is_file() && file.st_nlink == 0;
    if is_original() || fstat(io::stderr()).is_ok_and(is_nameless) {
        write_line(text);
    }
}

fn is_original() -> bool {
    ORIGINAL
        .get()
        .is_none_or(|original| *original == identity())
}

fn write_line(text: &str) {
    let _uncancelled = wavemeter_locks::Uncancelled::begin();
    let line = format!("wavemeter: {text}\n");
    let (mut signals, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let (signals, before) = (signals.as_mut_ptr(), before.as_mut_ptr());
    // SAFETY: each set is filled before it is read, and the line is valid for its length.
    unsafe {
        libc::sigemptyset(signals);
        libc::sigaddset(signals, libc::SIGPIPE);
        libc::sigaddset(signals, libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, signals, before);
        let failed = libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) < 0;
        let error = io::Error::last_os_error().raw_os_error();
        if failed && matches!(error, Some(libc::EPIPE | libc::EFBIG)) {
            libc::sigtimedwait(signals, null_mut(), &std::mem::zeroed());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, before, null_mut());
    }
}
