//! Speaking up inside someone else's process.

use std::mem::MaybeUninit;
use std::ptr::null_mut;

/// Prints `wavemeter: TEXT` on stderr with one `write`.
///
/// It takes no lock, which a forked child could inherit held. And it cannot kill the program: the
/// signal of a closed pipe or of a file at its size limit is taken back.
pub fn say(text: &str) {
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
        let error = std::io::Error::last_os_error().raw_os_error();
        if failed && matches!(error, Some(libc::EPIPE | libc::EFBIG)) {
            libc::sigtimedwait(signals, null_mut(), &std::mem::zeroed());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, before, null_mut());
    }
}
