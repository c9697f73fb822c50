//! The program's threads, and ours.

use super::guard;
use std::cell::Cell;
use std::thread::JoinHandle;

thread_local! {
    static THREAD_ID: Cell<u32> = const { Cell::new(0) };
}

/// The kernel's id of the calling thread, without a system call.
#[inline]
pub fn thread_id() -> u32 {
    THREAD_ID.with(|id| {
        if id.get() == 0 {
            // SAFETY: it has no preconditions.
            id.set(unsafe { libc::gettid() } as u32);
        }
        id.get()
    })
}

/// The one thread of a forked child has a new id.
pub fn forget_thread_id() {
    THREAD_ID.set(0);
}

/// Starts a thread with every signal blocked, so that the program's signals stay its own.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    // SAFETY: the sets are plain data, and the caller's mask is put back.
    unsafe {
        let (mut all, mut own) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut own);
        let thread = std::thread::Builder::new().name(name.into());
        let spawned = thread.spawn(|| guard((), body));
        libc::pthread_sigmask(libc::SIG_SETMASK, &own, std::ptr::null_mut());
        spawned
    }
}
