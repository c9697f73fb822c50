//! `pthread_cancel` ends a thread at its next `open`, `write` or sleep, by unwinding. If that were
//! one of ours, the panic guard would catch it, and the C library aborts the process for that.

use std::ffi::c_int;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
}

/// While it lives, a request to cancel this thread waits for the program's own next chance.
#[must_use]
pub struct Uncancelled(c_int);

impl Uncancelled {
    pub fn begin() -> Self {
        let mut before = 0;
        // SAFETY: a valid state, and a place for the old one.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut before) };
        Self(before)
    }
}

impl Drop for Uncancelled {
    fn drop(&mut self) {
        // SAFETY: the state that the C library gave.
        unsafe { pthread_setcancelstate(self.0, &mut 0) };
    }
}

/// A sleep for the program's own threads.
pub fn sleep(duration: std::time::Duration) {
    let _uncancelled = Uncancelled::begin();
    std::thread::sleep(duration);
}
