//! Files that processes have mapped or hold: keeping them safe, and seeing whether they are in use.
//!
//! A store to a mapped page raises SIGBUS if the file has been truncated, or if the file system
//! needs a new block for the page and has none.

use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const WRITE_BITS: u32 = 0o222;
const OWNER_WRITES: u32 = 0o200;

/// Has btrfs write this empty file, or this directory's new files, in place.
pub fn avoid_copy_on_write(file: &File) {
    // Other file systems refuse the flag.
    _ = ioctl_getflags(file).and_then(|flags| ioctl_setflags(file, flags | IFlags::NOCOW));
}

/// Makes `truncate` and `> file` fail for everyone but root.
pub fn protect(path: &Path) {
    _ = change_mode(path, |mode| mode & !WRITE_BITS);
}

/// Undoes [`protect`], so that `rm` asks no question.
pub fn unprotect(path: &Path) {
    _ = change_mode(path, |mode| mode | OWNER_WRITES);
}

fn change_mode(path: &Path, change: impl Fn(u32) -> u32) -> io::Result<()> {
    let old = path.metadata()?.permissions().mode();
    match change(old) {
        new if new == old => Ok(()),
        new => fs::set_permissions(path, Permissions::from_mode(new)),
    }
}

/// Opens one of our files for reading and writing, even while it is protected.
pub fn open_writable(path: &Path) -> io::Result<File> {
    let open = || File::options().read(true).write(true).open(path);
    match open() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            unprotect(path);
            let opened = open();
            protect(path);
            opened
        }
        opened => opened,
    }
}

/// Marks the file as in use for as long as `file`, or a mapping of it, exists in any process.
pub fn hold(file: &File) -> io::Result<()> {
    lock(file, libc::F_OFD_SETLK, libc::F_RDLCK).map(drop)
}

/// Whether anyone [holds](hold) the file. An error means that its file system has no locks.
pub fn is_held(path: &Path) -> io::Result<bool> {
    Ok(lock(&File::open(path)?, libc::F_OFD_GETLK, libc::F_WRLCK)? == libc::F_RDLCK)
}

/// Waits until nobody [holds](hold) the file.
pub fn wait_until_free(path: &Path) -> io::Result<()> {
    lock(&open_writable(path)?, libc::F_OFD_SETLKW, libc::F_WRLCK).map(drop)
}

/// Unlike `flock`, these locks can be looked at without being taken.
fn lock(file: &File, command: i32, kind: i32) -> io::Result<i32> {
    // SAFETY: all zeros is a valid request, for the whole file, and it outlives the call.
    unsafe {
        let mut request: libc::flock = std::mem::zeroed();
        request.l_type = kind as _;
        match libc::fcntl(file.as_raw_fd(), command, &mut request) {
            0 => Ok(request.l_type.into()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
