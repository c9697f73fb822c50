//! Runs the program so that signals mean what they would without us, and we outlive it to report.
//!
//! Signals are blocked and taken with `sigtimedwait`. No handler is installed, so the program
//! inherits the dispositions that we were started with, as under `nohup`.

use super::inherited;
use super::processes::Pid;
use libc::{
    SIGABRT, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGPROF, SIGPWR, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
    SIGVTALRM, SIGXCPU, c_int, sigset_t,
};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{io, mem, ptr};
use wavemeter_recording::Exit;

/// These ask the whole job to end.
const ENDING: [c_int; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
/// These would end us, and are meant for the program, as are the real-time signals.
const PASSED_ON: [c_int; 8] = [
    SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGPWR, SIGABRT,
];

/// Holds the signals back for as long as it lives. The process must have no other thread.
pub struct Supervisor {
    watched: sigset_t,
    original_mask: sigset_t,
    original_sigchld: libc::sighandler_t,
    interrupted: bool,
}

impl Supervisor {
    pub fn new() -> Self {
        // SAFETY: every pointer is to a live local, and all zeros is a valid set and action.
        unsafe {
            let (mut watched, mut original_mask) = (mem::zeroed(), mem::zeroed());
            // If it were ignored, the kernel would discard the program's status.
            let original_sigchld = libc::signal(SIGCHLD, libc::SIG_DFL);
            let real_time = libc::SIGRTMIN()..=libc::SIGRTMAX();
            for signal in ENDING
                .into_iter()
                .chain(PASSED_ON)
                .chain(real_time)
                .chain([SIGCHLD])
            {
                let mut action: libc::sigaction = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut action);
                if action.sa_sigaction != libc::SIG_IGN {
                    libc::sigaddset(&mut watched, signal);
                }
            }
            libc::sigprocmask(libc::SIG_BLOCK, &watched, &mut original_mask);
            Self {
                watched,
                original_mask,
                original_sigchld,
                interrupted: false,
            }
        }
    }

    /// Whether someone has asked the job to end, even if the program then exited normally.
    pub fn interrupted(&self) -> bool {
        self.interrupted
    }

    /// While the program runs, `tick` is called whenever the time that it last gave has passed.
    /// An error means that the program could not be started.
    pub fn run(
        &mut self,
        mut command: Command,
        mut tick: impl FnMut(Pid) -> Duration,
    ) -> io::Result<Exit> {
        let (mask, sigchld) = (self.original_mask, self.original_sigchld);
        // SAFETY: the closure makes only calls that are safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                inherited::restore();
                libc::signal(SIGCHLD, sigchld);
                libc::sigprocmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
                Ok(())
            });
        }
        let mut child = command.spawn()?;
        loop {
            self.relay_one_signal(child.id() as libc::pid_t, tick(Pid(child.id())));
            if let Some(status) = child.try_wait()? {
                let code = || Exit::Code(status.code().unwrap_or_default());
                return Ok(status.signal().map_or_else(code, Exit::Signal));
            }
        }
    }

    fn relay_one_signal(&mut self, child: libc::pid_t, limit: Duration) {
        let limit = libc::timespec {
            tv_sec: limit.as_secs() as _,
            tv_nsec: limit.subsec_nanos().into(),
        };
        // SAFETY: the pointers are to live values. The child is not reaped yet, so its id is its own.
        unsafe {
            let mut about: libc::siginfo_t = mem::zeroed();
            let signal = libc::sigtimedwait(&self.watched, &mut about, &limit);
            self.interrupted |= ENDING.contains(&signal);
            // The terminal signals the whole group, and a second Ctrl-C often means "abort".
            let from_keyboard =
                about.si_code == libc::SI_KERNEL && matches!(signal, SIGINT | SIGQUIT);
            if signal > 0 && signal != SIGCHLD && !from_keyboard && about.si_pid() != child {
                libc::kill(child, signal);
            }
        }
    }
}

impl Drop for Supervisor {
    /// Signals meant for the program are discarded. A later Ctrl-C interrupts the report.
    fn drop(&mut self) {
        let now = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: the pointers are to live values, or null where that is allowed.
        unsafe {
            while libc::sigtimedwait(&self.watched, ptr::null_mut(), &now) > 0 {}
            libc::sigprocmask(libc::SIG_SETMASK, &self.original_mask, ptr::null_mut());
        }
    }
}

/// Ends as the program did. A shell stops a loop only if its child dies of the Ctrl-C.
pub fn imitate(exit: Exit) -> ExitCode {
    match exit {
        Exit::Code(code) => ExitCode::from(code as u8),
        Exit::Signal(signal) => {
            // SAFETY: plain system calls. Our core dump would only replace the program's.
            unsafe {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                libc::signal(signal, libc::SIG_DFL);
                let mut only = mem::zeroed();
                libc::sigaddset(&mut only, signal);
                libc::sigprocmask(libc::SIG_UNBLOCK, &only, ptr::null_mut());
                libc::raise(signal);
            }
            ExitCode::from(128 + signal as u8)
        }
    }
}
