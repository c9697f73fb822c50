//! The session of this process: made late, swapped by `fork`, finished at exit.
//!
//! The library is preloaded into every child of the profiled command, shells included, so its
//! constructor only looks at stderr. There is no session until an entry point asks for it.

use super::{Session, Settings};
use crate::os::{self, guard};
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};

static CURRENT: AtomicPtr<Session> = AtomicPtr::new(std::ptr::null_mut());

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

extern "C" fn on_load() {
    wavemeter_recording::remember_stderr();
}

/// This process's session. Asking for it creates no file and loads no plugin.
#[inline]
pub fn current() -> &'static Session {
    existing().unwrap_or_else(first)
}

/// The session, if anything has asked for it yet.
#[inline]
pub fn existing() -> Option<&'static Session> {
    // SAFETY: null, or a leaked session.
    unsafe { CURRENT.load(Ordering::Acquire).as_ref() }
}

fn make_current(session: &'static Session) {
    CURRENT.store(std::ptr::from_ref(session).cast_mut(), Ordering::Release);
}

#[cold]
fn first() -> &'static Session {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| {
        wavemeter_locks::fork::watch();
        os::watch_forks();
        make_current(Session::new(Settings::read(|name| std::env::var_os(name))));
        // SAFETY: the handler stays loaded, as the library cannot be unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(on_fork_child)) };
        exit_before_runtimes();
    });
    os::prepare_guards(|text| current().warn(text));
    existing().expect("it was just made")
}

/// Puts the session's exit ahead of every static destructor that exists by now.
///
/// Exit handlers run newest first, and a runtime registers its destructors as it initialises. So
/// call this once more when it has, say at the first queue. The session still exits only once.
pub fn exit_before_runtimes() {
    // SAFETY: the handler stays loaded, as the library cannot be unloaded.
    unsafe { libc::atexit(on_exit) };
}

extern "C" fn on_exit() {
    current().exit();
}

/// The parent's session is abandoned, with every lock that its other threads held.
extern "C" fn on_fork_child() {
    os::forget_threads();
    guard((), || make_current(current().forked()));
}
