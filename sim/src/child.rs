//! Runs the program so that, from outside, the launcher behaves as the program itself would.

use std::ffi::{c_int, c_void};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::{io, mem, ptr};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

static CHILD: AtomicI32 = AtomicI32::new(0);

pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let die_with_parent = || {
        // SAFETY: takes no pointers.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as u64) };
        Ok(())
    };
    // SAFETY: the closure makes one system call, which is allowed after fork.
    let mut child = unsafe { command.pre_exec(die_with_parent) }.spawn()?;
    CHILD.store(child.id().cast_signed(), Relaxed);
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
        // SAFETY: zeros are a valid `sigaction`, and the handler is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = forward as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
    child.wait()
}

extern "C" fn forward(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    // What the terminal sends reaches the child anyway.
    if info.si_code != libc::SI_KERNEL {
        // SAFETY: takes no pointers.
        unsafe { libc::kill(CHILD.load(Relaxed), signal) };
    }
}

/// Ends this process as the program ended: with its status, or by its signal.
pub fn end_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // SAFETY: these calls take no pointers. The first keeps our core from replacing the child's.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0u64);
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    process::exit(status.code().unwrap_or(1))
}
