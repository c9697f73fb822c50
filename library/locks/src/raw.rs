//! parking_lot's locks, with the order checked and with another way to wait after a fork.

use crate::fork;
use crate::order::{self, Rank};
use parking_lot::lock_api::{RawMutex, RawMutexTimed, RawRwLock};
use std::marker::PhantomData;
use std::time::{Duration, Instant};

/// The raw lock `L` at rank `R`.
pub struct Ranked<R, L>(L, PhantomData<fn() -> R>);

impl<R: Rank, L> Ranked<R, L> {
    #[inline(always)]
    fn acquire<G>(&self, attempt: impl Fn(&L) -> Option<G>, wait: impl FnOnce(&L) -> G) -> G {
        order::check::<R>();
        let guard = attempt(&self.0).unwrap_or_else(|| self.contend(attempt, wait));
        order::count::<R>(1);
        guard
    }

    #[cold]
    #[inline(never)]
    fn contend<G>(&self, attempt: impl Fn(&L) -> Option<G>, wait: impl FnOnce(&L) -> G) -> G {
        match fork::generation() {
            0 => wait(&self.0),
            _ => poll(None, || attempt(&self.0)).expect("there is no deadline"),
        }
    }

    #[inline]
    fn tried<G>(guard: Option<G>) -> Option<G> {
        guard.inspect(|_| order::count::<R>(1))
    }
}

/// Waits without parking. Since nobody parks, unlocking never visits the table either.
#[cold]
fn poll<G>(deadline: Option<Instant>, attempt: impl Fn() -> Option<G>) -> Option<G> {
    let mut yields = 0..16;
    loop {
        let guard = attempt();
        if guard.is_some() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return guard;
        }
        match yields.next() {
            Some(_) => std::thread::yield_now(),
            None => crate::sleep(Duration::from_micros(50)),
        }
    }
}

/// The three methods of one way to hold a lock.
macro_rules! forward {
    ($guard:ident: $lock:ident, $try_lock:ident, $unlock:ident) => {
        type $guard = L::$guard;

        #[inline]
        fn $lock(&self) -> L::$guard {
            self.acquire(L::$try_lock, L::$lock)
        }

        #[inline]
        fn $try_lock(&self) -> Option<L::$guard> {
            Self::tried(self.0.$try_lock())
        }

        #[inline]
        unsafe fn $unlock(&self, guard: L::$guard) {
            order::count::<R>(-1);
            // SAFETY: the caller holds the lock.
            unsafe { self.0.$unlock(guard) }
        }
    };
}

// SAFETY: exclusion is that of the inner lock.
unsafe impl<R: Rank, L: RawMutex> RawMutex for Ranked<R, L> {
    const INIT: Self = Self(L::INIT, PhantomData);

    forward!(Guard: lock, try_lock, unlock);

    fn is_locked(&self) -> bool {
        self.0.is_locked()
    }
}

// SAFETY: exclusion is that of the inner lock.
unsafe impl<R: Rank, L: RawMutex> RawMutexTimed for Ranked<R, L> {
    type Duration = Duration;
    type Instant = Instant;

    fn try_lock_for(&self, limit: Duration) -> Option<L::Guard> {
        self.try_lock_until(Instant::now() + limit)
    }

    fn try_lock_until(&self, deadline: Instant) -> Option<L::Guard> {
        Self::tried(poll(Some(deadline), || self.0.try_lock()))
    }
}

// SAFETY: exclusion is that of the inner lock.
unsafe impl<R: Rank, L: RawRwLock> RawRwLock for Ranked<R, L> {
    const INIT: Self = Self(L::INIT, PhantomData);

    forward!(SharedGuard: lock_shared, try_lock_shared, unlock_shared);
    forward!(ExclusiveGuard: lock_exclusive, try_lock_exclusive, unlock_exclusive);

    fn is_locked(&self) -> bool {
        self.0.is_locked()
    }

    fn is_locked_exclusive(&self) -> bool {
        self.0.is_locked_exclusive()
    }
}
