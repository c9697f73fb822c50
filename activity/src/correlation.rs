//! Correlation ids tie a command to the API call that made it. 0 means "no call".
//!
//! The thread-local itself belongs to the embedder: ROCclr reads a C++ one directly.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

/// A source of ids, counting from 1.
#[derive(Debug, Default)]
pub struct Ids(AtomicU64);

impl Ids {
    pub const fn new() -> Self {
        Ids(AtomicU64::new(0))
    }

    #[inline]
    pub fn next(&self) -> u64 {
        self.0.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Skips the ids that `earlier` has given out.
    pub fn continue_from(&self, earlier: &Ids) {
        self.0
            .store(earlier.0.load(Ordering::Relaxed), Ordering::Relaxed);
    }
}

/// The id of the call that one thread is in.
#[derive(Debug, Default)]
pub struct Current(Cell<u64>);

/// The id that a nested call displaced. Leaving puts it back, where ROCclr would leave 0.
#[derive(Debug)]
#[must_use = "give it to `Current::leave` when the call ends"]
#[repr(transparent)]
pub struct Outer(u64);

impl Current {
    pub const fn new() -> Self {
        Current(Cell::new(0))
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.get()
    }

    #[inline]
    pub fn enter(&self, id: u64) -> Outer {
        Outer(self.0.replace(id))
    }

    #[inline]
    pub fn leave(&self, outer: Outer) {
        self.0.set(outer.0);
    }
}
