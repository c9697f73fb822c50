//! Tells a signal that was sent to the launcher from one that the program has got as well.
//!
//! The kernel does not say whether a signal went to a process or to its group. So a small process
//! stands beside the program, in its group, with every signal blocked. What reaches that process
//! reaches the program too: from a terminal, from `killpg`, or from a batch system that signals each
//! process of a job.

use super::inherited;
use libc::c_int;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{mem, ptr};

/// How long after the launcher the sentinel may get a signal that goes to one process after another.
const SAME_MOMENT: Duration = Duration::from_millis(50);
/// It is not asked again once it has failed to answer in this time.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Sentinel {
    pid: libc::pid_t,
    line: UnixStream,
}

impl Sentinel {
    /// The last `program_words` of our arguments are the program's. This process has one thread.
    pub fn start(program_words: usize) -> io::Result<Self> {
        let (line, theirs) = UnixStream::pair()?;
        line.set_read_timeout(Some(PATIENCE))?;
        // SAFETY: the child has a copy of our only thread, and never returns to code that owns what
        // it closes.
        match unsafe { libc::fork() } {
            ..0 => Err(io::Error::last_os_error()),
            0 => {
                // `pkill wavemeter` is meant for the launcher, and must not match this process.
                inherited::retitle(c"wm-signals", program_words);
                inherited::close_all(|descriptor| descriptor != theirs.as_raw_fd());
                answer(theirs);
                // SAFETY: it has no preconditions.
                unsafe { libc::_exit(0) }
            }
            pid => Ok(Self { pid, line }),
        }
    }

    /// Whether the sentinel has got `signal` too. Each delivery answers one question.
    pub fn has_got(&mut self, signal: c_int) -> io::Result<bool> {
        let mut reply = [0];
        self.line.write_all(&[signal as u8])?;
        self.line.read_exact(&mut reply)?;
        Ok(reply == [1])
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        // SAFETY: it is our child and has not been reaped, so the id is still its own.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, ptr::null_mut(), 0);
        }
    }
}

/// The sentinel's life, which ends with the launcher's.
fn answer(mut line: UnixStream) {
    // SAFETY: all zeros is a valid set, and the pointer is to a live local.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, ptr::null_mut());
    }
    let mut asked = [0];
    while line.read_exact(&mut asked).is_ok() {
        let has_got = take(&set_of([asked[0].into()]), SAME_MOMENT).is_some();
        _ = line.write_all(&[has_got.into()]);
    }
}

pub fn set_of(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: all zeros is the empty set, and the pointer is to a live local.
    unsafe {
        let mut set = mem::zeroed();
        signals
            .into_iter()
            .for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

/// Waits for one of `signals`, which are blocked.
pub fn take(signals: &libc::sigset_t, limit: Duration) -> Option<libc::siginfo_t> {
    let limit = libc::timespec {
        tv_sec: limit.as_secs() as _,
        tv_nsec: limit.subsec_nanos().into(),
    };
    // SAFETY: all zeros is a valid `siginfo_t`, and the pointers are to live values.
    unsafe {
        let mut about = mem::zeroed();
        (libc::sigtimedwait(signals, &mut about, &limit) > 0).then_some(about)
    }
}
