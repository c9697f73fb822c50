//! Opens the recording for a moment, in a table of descriptors that belongs to the program.
//!
//! A program may close every descriptor it does not know and reuse the numbers, so the file is
//! opened afresh, and checked to be the same file, each time it grows.

use rustix::io::{Errno, fcntl_dupfd_cloexec};
use std::fs::{File, Metadata};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Growing the table of descriptors stalls a process with threads, and at first it has room for 64.
const OUT_OF_THE_WAY: i32 = 32;
const ATTEMPTS: u32 = 8;

/// A file's device and inode.
pub type Identity = (u64, u64);

/// A new descriptor has the lowest free number, which another thread may be about to take with
/// `dup2`. So `work` is done on a copy with a higher one, and again if either was taken.
pub fn with_file<T>(
    path: &Path,
    ours: Identity,
    work: impl Fn(&File) -> io::Result<T>,
) -> io::Result<T> {
    let is_ours = |file: &File| file.metadata().is_ok_and(|it| identity(&it) == ours);
    // SAFETY: each file is ours, and not used again. Unlike a drop, this bears with `close_range`.
    let close = |file: ManuallyDrop<File>| unsafe { libc::close(file.as_raw_fd()) };
    for _ in 0..ATTEMPTS {
        if identity(&path.metadata()?) != ours {
            break;
        }
        let low = ManuallyDrop::new(crate::sharing::open_writable(path)?);
        // Above the standard streams in any case: the program may write to a closed one.
        let copy = fcntl_dupfd_cloexec(&*low, low.as_raw_fd() + OUT_OF_THE_WAY);
        let copy = copy.or_else(|_| fcntl_dupfd_cloexec(&*low, 3));
        let file = match (copy.map(File::from), is_ours(&low)) {
            (Ok(copy), still_ours) => {
                still_ours.then(|| close(low));
                ManuallyDrop::new(copy)
            }
            (Err(_), true) if low.as_raw_fd() > 2 => low,
            (Err(error), true) => {
                close(low);
                return Err(error.into());
            }
            (Err(_), false) => continue,
        };
        if !is_ours(&file) {
            close(file);
            continue;
        }
        let done = work(&file);
        if is_ours(&file) {
            close(file);
            return done;
        }
    }
    Err(Errno::STALE.into())
}

/// If the program has closed a standard stream, what it writes there must not end up in our file.
pub fn off_the_streams(file: File) -> io::Result<File> {
    match file.as_raw_fd() {
        0..=2 => file.try_clone(),
        _ => Ok(file),
    }
}

pub fn identity(file: &Metadata) -> Identity {
    (file.dev(), file.ino())
}
