//! Runs the program so that signals mean what they would without us, and we outlive it to report.
//!
//! Signals are blocked and taken with `sigtimedwait`. No handler is installed, so the program
//! inherits the dispositions that we were started with, as under `nohup`.

use super::inherited;
use super::processes::Pid;
use super::sentinel::{Sentinel, set_of, take};
use libc::{SIGCHLD, c_int, pid_t, sigset_t};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Child, Command, ExitCode};
use std::time::Duration;
use std::{io, mem, ptr};
use wavemeter_recording::Exit;

/// These ask the whole job to end.
pub const ENDING: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
/// These are meant for the program too, as are the real-time signals.
const PASSED_ON: [c_int; 12] = [
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGVTALRM,
    libc::SIGPROF,
    libc::SIGXCPU,
    libc::SIGPWR,
    libc::SIGABRT,
    libc::SIGWINCH,
    libc::SIGURG,
    libc::SIGIO,
    libc::SIGCONT,
];

/// Holds the signals back for as long as it lives. Threads may be started only after it.
pub struct Supervisor {
    watched: sigset_t,
    original_mask: sigset_t,
    original_sigchld: libc::sighandler_t,
    sentinel: Option<Sentinel>,
    interrupted: bool,
}

impl Supervisor {
    /// The last `program_words` of our arguments are the program's.
    pub fn new(program_words: usize) -> Self {
        let real_time = libc::SIGRTMIN()..=libc::SIGRTMAX();
        let watched = set_of(
            ENDING
                .into_iter()
                .chain(PASSED_ON)
                .chain(real_time)
                .chain([SIGCHLD]),
        );
        let mut original_mask = set_of([]);
        // SAFETY: the pointers are to live locals.
        let original_sigchld = unsafe {
            libc::sigprocmask(libc::SIG_BLOCK, &watched, &mut original_mask);
            // If it were ignored, the kernel would discard the program's status.
            libc::signal(SIGCHLD, libc::SIG_DFL)
        };
        Self {
            watched,
            original_mask,
            original_sigchld,
            sentinel: Sentinel::start(program_words).ok(),
            interrupted: false,
        }
    }

    /// Whether someone has asked the job to end, even if the program then exited normally.
    pub fn interrupted(&self) -> bool {
        self.interrupted
    }

    /// Starts the program, which is killed if we are. Call it on the main thread.
    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        let (mask, sigchld) = (self.original_mask, self.original_sigchld);
        let launcher = std::process::id() as pid_t;
        // SAFETY: the closure makes only calls that are safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                if libc::getppid() != launcher {
                    libc::raise(libc::SIGKILL);
                }
                inherited::restore();
                libc::signal(SIGCHLD, sigchld);
                libc::sigprocmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
                Ok(())
            });
        }
        command.spawn()
    }

    /// While the program runs, `tick` is called whenever the time that it last gave has passed.
    pub fn wait(
        &mut self,
        mut program: Child,
        mut tick: impl FnMut(Pid) -> Duration,
    ) -> io::Result<Exit> {
        let pid = Pid(program.id());
        let mut is_ticking = true;
        loop {
            // A fault of ours must not end this process, which would take the program along.
            let pause = is_ticking.then(|| catch_unwind(AssertUnwindSafe(|| tick(pid))).ok());
            is_ticking = pause.flatten().is_some();
            let pause = pause.flatten().unwrap_or(Duration::from_secs(60));
            if let Some(signal) = take(&self.watched, pause).filter(|it| it.si_signo != SIGCHLD) {
                self.relay(&signal, pid.0 as pid_t);
            }
            if let Some(status) = program.try_wait()? {
                let code = || Exit::Code(status.code().unwrap_or_default());
                return Ok(status.signal().map_or_else(code, Exit::Signal));
            }
        }
    }

    /// Sends a signal on to where it would have gone without wavemeter, unless it is there already.
    fn relay(&mut self, about: &libc::siginfo_t, program: pid_t) {
        let (signal, is_queued) = (about.si_signo, about.si_code == libc::SI_QUEUE);
        let went_to_group = !is_queued && self.went_to_group(about);
        // SAFETY: the kernel has filled `about` in. The program is not reaped yet, so its id is its own.
        unsafe {
            let is_for_parent = !went_to_group && about.si_pid() == program;
            self.interrupted |= ENDING.contains(&signal) && !is_for_parent && !is_ignored(signal);
            // In our place it would lead this group, and its `setpgid` would not have left it.
            let has_left =
                || libc::getpgrp() == libc::getpid() && libc::getpgid(program) != libc::getpid();
            let target = match is_for_parent {
                true => libc::getppid(),
                false if went_to_group && !has_left() => return,
                false => program,
            };
            match target {
                // Our parent is outside our container, and 0 would mean the whole group.
                0 => 0,
                _ if is_queued => libc::sigqueue(target, signal, about.si_value()),
                _ => libc::kill(target, signal),
            };
        }
    }

    fn went_to_group(&mut self, about: &libc::siginfo_t) -> bool {
        let signal = about.si_signo;
        let Some(Ok(has_got)) = self.sentinel.as_mut().map(|it| it.has_got(signal)) else {
            self.sentinel = None;
            // A terminal signals the whole group.
            return about.si_code == libc::SI_KERNEL && signal != libc::SIGHUP;
        };
        // `timeout` signals its child and then the group. Two at once are one, unless they queue.
        if has_got && signal < libc::SIGRTMIN() && take(&set_of([signal]), Duration::ZERO).is_some()
        {
            self.went_to_group(about);
        }
        has_got
    }
}

pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid action, and nothing is changed.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

impl Drop for Supervisor {
    /// Signals meant for the program are discarded. A later Ctrl-C interrupts the report.
    fn drop(&mut self) {
        self.sentinel = None;
        while take(&self.watched, Duration::ZERO).is_some() {}
        // SAFETY: the pointer is to a live value.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.original_mask, ptr::null_mut()) };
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
                libc::sigprocmask(libc::SIG_UNBLOCK, &set_of([signal]), ptr::null_mut());
                libc::raise(signal);
            }
            ExitCode::from(128 + signal as u8)
        }
    }
}
