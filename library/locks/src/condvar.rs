//! A condition variable on a bare futex. parking_lot's would wait in its table.

use crate::{MutexGuard, Rank};
use rustix::thread::futex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Condvar {
    notifications: AtomicU32,
}

impl Condvar {
    pub fn notify_all(&self) {
        self.notifications.fetch_add(1, Relaxed);
        let _ = futex::wake(&self.notifications, futex::Flags::PRIVATE, i32::MAX as u32);
    }

    /// Waits until `unmet` is false, and says whether that happened within `limit`.
    pub fn wait_while<R: Rank, T>(
        &self,
        guard: &mut MutexGuard<'_, R, T>,
        limit: Duration,
        mut unmet: impl FnMut(&mut T) -> bool,
    ) -> bool {
        let start = Instant::now();
        while unmet(guard) {
            let Some(left) = limit.checked_sub(start.elapsed()) else {
                return false;
            };
            // Read under the lock: a change made after unlocking then ends the wait at once.
            let seen = self.notifications.load(Relaxed);
            let left = futex::Timespec::try_from(left).ok();
            MutexGuard::unlocked(guard, || {
                let _ = futex::wait(
                    &self.notifications,
                    futex::Flags::PRIVATE,
                    seen,
                    left.as_ref(),
                );
            });
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Mutex, rank};

    #[test]
    fn a_wait_ends_with_the_condition_or_with_the_limit() {
        let (ready, changed) = (Mutex::<rank::Lane, _>::new(false), Condvar::default());
        let wait = |limit| changed.wait_while(&mut ready.lock(), limit, |ready| !*ready);
        assert!(!wait(Duration::from_millis(1)));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                *ready.lock() = true;
                changed.notify_all();
            });
            assert!(wait(Duration::MAX));
        });
    }
}
