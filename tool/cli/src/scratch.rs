//! A command's private temporary directory, which is removed even if a signal ends the command.

use crate::run::child::{ENDING, is_ignored};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RawDir, openat, unlinkat};
use rustix::io::Errno;
use std::ffi::{CStr, CString};
use std::fs::Permissions;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::OnceLock;

static PATH: OnceLock<CString> = OnceLock::new();

/// A process has at most one.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    /// A program that is started later does not inherit the handlers, and a signal that was
    /// ignored stays so.
    pub fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder
            .prefix(prefix)
            .permissions(Permissions::from_mode(0o700));
        let directory = builder.tempdir_in(parent)?;
        let path = CString::new(directory.path().as_os_str().as_bytes())?;
        PATH.set(path).map_err(|_| io::ErrorKind::AlreadyExists)?;
        for signal in ENDING.into_iter().filter(|it| !is_ignored(*it)) {
            // SAFETY: the handler only makes system calls.
            unsafe { libc::signal(signal, on_signal as *const () as libc::sighandler_t) };
        }
        Ok(Self(directory))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

extern "C" fn on_signal(signal: libc::c_int) {
    if let Some(path) = PATH.get() {
        remove(CWD, path);
    }
    // SAFETY: both are safe in a handler. The signal arrives when the handler returns.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// As `remove_dir_all`, but it allocates nothing. It follows no link.
fn remove(parent: BorrowedFd<'_>, name: &CStr) {
    if unlinkat(parent, name, AtFlags::empty()) != Err(Errno::ISDIR) {
        return;
    }
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW;
    if let Ok(directory) = openat(parent, name, flags, Mode::empty()) {
        let mut buffer = [MaybeUninit::uninit(); 2048];
        let mut entries = RawDir::new(&directory, &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            if ![c".", c".."].contains(&entry.file_name()) {
                remove(directory.as_fd(), entry.file_name());
            }
        }
    }
    _ = unlinkat(parent, name, AtFlags::REMOVEDIR);
}
