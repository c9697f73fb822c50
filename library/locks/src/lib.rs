//! The locks of everything that runs inside a profiled process.
//!
//! - **One order.** A lock's type names its [`rank`], as in `Mutex<rank::Lane, Lane>`. Debug
//!   builds panic when a thread waits for a lock that is not ranked after all that it holds.
//! - **Safe across `fork`.** parking_lot keeps waiting threads in one process-wide table, which a
//!   fork can copy while it is locked. So a forked child never waits there: see [`fork`].
//!
//! A child still must not take a lock that its parent's other threads could hold. It abandons such
//! state and builds its own.

mod cancel;
mod condvar;
pub mod fork;
mod order;
pub mod rank;
mod raw;

pub use cancel::{Uncancelled, sleep};
pub use condvar::Condvar;
pub use order::Rank;

use parking_lot::{RawMutex, RawRwLock, RawThreadId, lock_api};
use raw::Ranked;

pub type Mutex<R, T> = lock_api::Mutex<Ranked<R, RawMutex>, T>;
pub type MutexGuard<'a, R, T> = lock_api::MutexGuard<'a, Ranked<R, RawMutex>, T>;
pub type ReentrantMutex<R, T> = lock_api::ReentrantMutex<Ranked<R, RawMutex>, RawThreadId, T>;
pub type ReentrantMutexGuard<'a, R, T> =
    lock_api::ReentrantMutexGuard<'a, Ranked<R, RawMutex>, RawThreadId, T>;
pub type RwLock<R, T> = lock_api::RwLock<Ranked<R, RawRwLock>, T>;
