//! Our walks over the loaded objects, kept apart from the program's forks.
//!
//! A walk holds a lock of the dynamic linker's that `fork` does not reset. A child that got it
//! locked would hang at its first `dlopen`, or at our first look for a call site.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// Either side gives up after this long, as when a signal handler forks in the middle of a walk.
const PATIENCE: Duration = Duration::from_secs(1);

static WALKS: AtomicU32 = AtomicU32::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// This thread is walking or forking. A walk within either must not wait.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

pub type Visit = unsafe extern "C" fn(*mut libc::dl_phdr_info, usize, *mut c_void) -> c_int;

/// # Safety
/// As for `dl_iterate_phdr`.
pub unsafe fn walk(visit: Visit, data: *mut c_void) {
    let is_outer = !IS_INSIDE.replace(true);
    if is_outer {
        // Each side counts itself in before it looks at the other, so one of them sees the other.
        WALKS.fetch_add(1, SeqCst);
        let mut start = None;
        while FORKS.load(SeqCst) > 0 && start.get_or_insert_with(Instant::now).elapsed() < PATIENCE
        {
            WALKS.fetch_sub(1, SeqCst);
            await_none(&FORKS);
            WALKS.fetch_add(1, SeqCst);
        }
    }
    // SAFETY: the caller's promise.
    unsafe { libc::dl_iterate_phdr(Some(visit), data) };
    if is_outer {
        // A child of a fork within this walk has counted anew.
        _ = WALKS.fetch_update(SeqCst, SeqCst, |walks| walks.checked_sub(1));
        IS_INSIDE.set(false);
    }
}

fn await_none(count: &AtomicU32) {
    let start = Instant::now();
    while count.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
        std::thread::yield_now();
    }
}

/// From now on, `fork` waits for the walks that are under way, and new ones wait for it.
pub fn watch_forks() {
    extern "C" fn prepare() {
        FORKS.fetch_add(1, SeqCst);
        if !IS_INSIDE.replace(true) {
            await_none(&WALKS);
        }
    }
    extern "C" fn in_parent() {
        FORKS.fetch_sub(1, SeqCst);
        IS_INSIDE.set(false);
    }
    extern "C" fn in_child() {
        FORKS.store(0, SeqCst);
        WALKS.store(0, SeqCst);
        IS_INSIDE.set(false);
    }
    // SAFETY: the handlers stay loaded, as the library cannot be unloaded.
    unsafe { libc::pthread_atfork(Some(prepare), Some(in_parent), Some(in_child)) };
}

#[cfg(test)]
mod tests {
    use crate::os::find_object;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    #[test]
    fn a_child_can_walk_although_another_thread_always_does() {
        super::watch_forks();
        let is_over = AtomicBool::new(false);
        let statuses = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    find_object(|object| object.function(c"absent"));
                }
            });
            // SAFETY: the child only walks, which allocates nothing, and ends at once.
            let statuses = [(); 30].map(|()| unsafe {
                let (child, mut status) = (libc::fork(), -1);
                if child == 0 {
                    libc::alarm(2);
                    libc::_exit(find_object(|_| Some(0)).unwrap_or(1));
                }
                libc::waitpid(child, &mut status, 0);
                status
            });
            is_over.store(true, Relaxed);
            statuses
        });
        assert_eq!(statuses, [0; 30]);
    }
}
