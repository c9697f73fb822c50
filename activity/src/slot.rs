//! One subscriber's place, guarded by one atomic word: generation, phase and calls in flight.
//!
//! A call can begin only in the `LIVE` phase, and the value is touched mutably only in `OWNED`
//! with no call in flight. Generations keep a stale handle from removing a later tenant.

use crate::sync::{AtomicU64, UnsafeCell, pause};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const CALLS: u64 = (1 << 30) - 1;
const PHASE: u64 = 3 << 30;
const GENERATION_SHIFT: u32 = 32;

const FREE: u64 = 0;
/// One thread is filling or emptying the slot.
const OWNED: u64 = 1 << 30;
const LIVE: u64 = 2 << 30;
/// Closed by a thread that could not wait. The last call to leave empties the slot.
const ORPHANED: u64 = 3 << 30;

/// Aligned so that calls to different subscribers do not share a cache line.
#[repr(align(64))]
pub struct Slot<T> {
    /// Starts at 0, with `value` at `None`.
    pub state: AtomicU64,
    pub value: UnsafeCell<Option<T>>,
}

// SAFETY: `state` lets threads share the value, or lets exactly one move it.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

/// Proof that the slot admits no new call, and that its holder must empty it.
#[must_use]
pub struct Closed<'a, T>(&'a Slot<T>);

struct Call<'a, T>(&'a Slot<T>);

impl<T> Slot<T> {
    /// Moves `value` in and returns its generation, or hands it back if the slot is taken.
    pub fn fill(&self, value: T) -> Result<u32, T> {
        let claim = |state| (state & PHASE == FREE).then_some(state | OWNED);
        let Ok(free) = self.state.fetch_update(Acquire, Relaxed, claim) else {
            return Err(value);
        };
        // SAFETY: we own the slot, and a free slot has no calls.
        self.value.with_mut(|place| unsafe { *place = Some(value) });
        let generation = ((free >> GENERATION_SHIFT) as u32).wrapping_add(1);
        self.state.store(live(generation), Release);
        Ok(generation)
    }

    #[inline]
    pub fn call<R>(&self, call: impl FnOnce(&T) -> R) -> Option<R> {
        let enter = |state| (state & PHASE == LIVE).then_some(state + 1);
        self.state.fetch_update(Acquire, Relaxed, enter).ok()?;
        let _call = Call(self);
        // SAFETY: the value stays put while our call is counted.
        self.value
            .with(|value| unsafe { (*value).as_ref() }.map(call))
    }

    /// `None` if `generation` is not the live tenant.
    pub fn close(&self, generation: u32) -> Option<Closed<'_, T>> {
        let close = |state| (state & !CALLS == live(generation)).then_some(state & !PHASE | OWNED);
        self.state.fetch_update(Acquire, Relaxed, close).ok()?;
        Some(Closed(self))
    }

    /// For the child of a `fork`, where the threads that were making calls do not exist.
    pub fn forget_calls(&self) {
        self.state.fetch_and(!CALLS, Relaxed);
    }

    /// The caller has seen the slot closed with no call in flight, and is the only one to.
    fn empty(&self) {
        // SAFETY: no call is in flight, and none can begin.
        let value = self.value.with_mut(|place| unsafe { (*place).take() });
        self.state.fetch_and(!PHASE, Release);
        drop(value);
    }
}

fn live(generation: u32) -> u64 {
    u64::from(generation) << GENERATION_SHIFT | LIVE
}

impl<T> Closed<'_, T> {
    /// Waits for the calls in flight, then drops the value.
    pub fn drain(self) {
        while self.0.state.load(Acquire) & CALLS != 0 {
            pause();
        }
        self.0.empty();
    }

    /// Leaves the value to be dropped by the last call in flight.
    pub fn orphan(self) {
        if self.0.state.fetch_or(ORPHANED, AcqRel) & CALLS == 0 {
            self.0.empty();
        }
    }
}

impl<T> Drop for Call<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.state.fetch_sub(1, AcqRel) & (PHASE | CALLS) == ORPHANED | 1 {
            self.0.empty();
        }
    }
}
