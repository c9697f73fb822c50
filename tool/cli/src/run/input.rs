//! Gives every pass the standard input that the first one had.

use crate::say;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, SeekFrom, fstat, fstatvfs, seek, tell};
use rustix::io::{Errno, ioctl_fionread, read};
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, tee};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;

/// The program's pipe holds one such piece, so it is writable only when it is empty.
const PIECE: usize = 4096;

/// Our standard input.
pub enum Input {
    File {
        position: u64,
    },
    Pipe(Arc<Spool>),
    /// A terminal or the like, or any input of a run with one pass.
    AsItIs,
}

/// What the passes so far have read from a pipe.
pub struct Spool {
    file: File,
    /// The file takes at most half of the disk's free space.
    limit: u64,
    is_cut: AtomicBool,
}

/// Feeds one pass, until it is dropped.
pub struct Feeder {
    stop: Option<PipeWriter>,
    thread: Option<JoinHandle<()>>,
}

impl Input {
    /// A pipe's data is kept in `directory`, in a file without a name.
    pub fn remember(directory: &Path) -> io::Result<Self> {
        Ok(match FileType::from_raw_mode(fstat(io::stdin())?.st_mode) {
            FileType::RegularFile => Self::File {
                position: tell(io::stdin())?,
            },
            FileType::Fifo => {
                let file = tempfile::tempfile_in(directory)?;
                let disk = fstatvfs(&file)?;
                let limit = disk.f_bavail.saturating_mul(disk.f_frsize) / 2;
                let is_cut = AtomicBool::new(false);
                Self::Pipe(Arc::new(Spool {
                    file,
                    limit,
                    is_cut,
                }))
            }
            _ => Self::AsItIs,
        })
    }

    /// Has `program` read from the start.
    pub fn give_to(&self, program: &mut Command) -> io::Result<Option<Feeder>> {
        let spool = match self {
            Self::File { position } => {
                return Ok(seek(io::stdin(), SeekFrom::Start(*position)).map(|_| None)?);
            }
            Self::AsItIs => return Ok(None),
            Self::Pipe(spool) => Arc::clone(spool),
        };
        if spool.is_cut.load(Relaxed) {
            say(
                "the disk could not hold all of standard input, so this pass gets only its start; give the program a file instead",
            );
        }
        let ((theirs, pipe), (stopped, stop)) = (io::pipe()?, io::pipe()?);
        fcntl_setpipe_size(&pipe, PIECE)?;
        program.stdin(theirs);
        let source = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        // After an error the program finds its input at an end.
        let thread =
            std::thread::Builder::new().spawn(move || _ = spool.feed(&source, pipe, &stopped))?;
        Ok(Some(Feeder {
            stop: Some(stop),
            thread: Some(thread),
        }))
    }
}

impl Spool {
    fn feed(&self, source: &File, mut pipe: PipeWriter, stopped: &PipeReader) -> io::Result<()> {
        let (mut piece, mut position) = ([0; PIECE], 0);
        while let length @ 1.. = self.file.read_at(&mut piece, position)? {
            pipe.write_all(&piece[..length])?;
            position += length as u64;
            if !is_ready(&pipe, PollFlags::OUT, stopped)? {
                return Ok(());
            }
        }
        // Only what the program reads is taken out of the source. The rest belongs to whoever comes
        // after us, such as the `while read` loop of a shell.
        let is_whole = !self.is_cut.load(Relaxed);
        while is_whole && is_ready(source, PollFlags::IN, stopped)? {
            let offered = tee(source, &pipe, PIECE, SpliceFlags::NONBLOCK)?;
            let goes_on = offered > 0 && is_ready(&pipe, PollFlags::OUT, stopped)?;
            let taken = offered - ioctl_fionread(&pipe)? as usize;
            let length = read(source, &mut piece[..taken])?;
            let fits = !self.is_cut.load(Relaxed) && position < self.limit;
            if !fits || self.file.write_all_at(&piece[..length], position).is_err() {
                self.is_cut.store(true, Relaxed);
            }
            position += length as u64;
            if !goes_on {
                break;
            }
        }
        Ok(())
    }
}

/// Waits until `file` can be read or written. False if the pass has ended or has closed its input.
fn is_ready(file: &impl AsFd, wanted: PollFlags, stopped: &PipeReader) -> io::Result<bool> {
    let mut files = [
        PollFd::new(file, wanted),
        PollFd::new(stopped, PollFlags::IN),
    ];
    while let Err(error) = poll(&mut files, None) {
        if error != Errno::INTR {
            return Err(error.into());
        }
    }
    Ok(files[1].revents().is_empty() && !files[0].revents().contains(PollFlags::ERR))
}

impl Drop for Feeder {
    fn drop(&mut self) {
        self.stop = None;
        self.thread.take().map(JoinHandle::join);
    }
}
