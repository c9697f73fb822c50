//! Samples the stacks of a program's threads from outside, and stores them.
//!
//! - **The program notices nothing.** It gets no signal and is never stopped, so no call of its
//!   returns `EINTR`. Running threads come from perf_event, and blocked ones from `/proc`.
//! - **The scheduler's accounts give the weights.** A sample stands for the time that its thread
//!   has run, waited for a core or been blocked since its last sample of that kind. So shares stay
//!   true when the sampler itself is late.
//! - **What is refused is left out**, and a [`Note`] says how to allow it.
//! - **Cost and size are bounded.** The interval follows what sampling takes from the program, and a
//!   file that is full is thinned to half.
//! - **Raw addresses only.** Native frames get their names when a report is made.

mod blocked;
mod budget;
mod code;
mod elf;
mod memory;
mod perf;
mod process;
mod python;
mod store;
mod thread;
mod unwind;
mod waits;
mod watch;

pub use store::{Frame, MAX_BYTES, Note, ReadError, Sample, Samples, StackId, State, Writer};

use std::io::{PipeReader, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

/// How long the end of a run waits for a sampler that is stuck, as on a dead file server.
const PATIENCE: Duration = Duration::from_secs(2);

/// Where a launcher's samples lie in the directory of its run.
pub fn path_in(run: &Path, rank: Option<u32>) -> PathBuf {
    run.join(rank.map_or("samples.wms".into(), |rank| format!("samples-{rank}.wms")))
}

pub struct Options {
    pub path: PathBuf,
    /// The file stays under this, and under [`MAX_BYTES`].
    pub max_bytes: Option<u64>,
    /// A fixed interval, whatever it costs. By default it starts at 4 ms, and grows.
    pub interval: Option<Duration>,
    /// Nothing is sampled while this is true.
    pub is_paused: Box<dyn Fn() -> bool + Send>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            path: path_in(Path::new("."), None),
            max_bytes: None,
            interval: None,
            is_paused: Box::new(|| false),
        }
    }
}

/// A thread that samples a process and its descendants until it is stopped or dropped.
pub struct Sampler(Option<Control>);

struct Control {
    stop: PipeWriter,
    /// Keeps a write to `stop` from raising SIGPIPE if the thread has already given up.
    _other_end: PipeReader,
    is_done: Receiver<()>,
}

impl Sampler {
    /// It cannot fail: at worst there are no samples.
    pub fn start(pid: u32, options: Options) -> Self {
        let start = || {
            let (_other_end, stop) = std::io::pipe().ok()?;
            let stop_signal = _other_end.try_clone().ok()?;
            let (done, is_done) = channel();
            let body = move || watch::run(pid, options, &stop_signal, || _ = done.send(()));
            let thread = std::thread::Builder::new().name("sampler".into());
            with_signals_blocked(|| thread.spawn(body)).ok()?;
            Some(Control {
                stop,
                _other_end,
                is_done,
            })
        };
        Self(start())
    }

    /// Returns when the file is complete.
    pub fn stop(self) {}
}

impl Drop for Sampler {
    fn drop(&mut self) {
        if let Some(Control { stop, is_done, .. }) = &mut self.0 {
            // Closing the pipe would not do, since a forked child may hold a copy.
            _ = stop.write(&[0]);
            _ = is_done.recv_timeout(PATIENCE);
        }
    }
}

/// A thread that `spawn` starts inherits the mask, and so takes no signal from the launcher.
fn with_signals_blocked<R>(spawn: impl FnOnce() -> R) -> R {
    // SAFETY: the sets are plain data, and the caller's mask is put back.
    unsafe {
        let (mut all, mut own) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut own);
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &own, std::ptr::null_mut());
        result
    }
}

const MS: u64 = 1_000_000;

/// Nanoseconds of `CLOCK_MONOTONIC`, as in a recording.
fn now() -> u64 {
    wavemeter_recording::HostTime::now().0
}
