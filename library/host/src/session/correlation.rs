//! The correlation id of the API call that a thread is in.

use wavemeter_activity::correlation::{Current, Outer};

thread_local! {
    static CURRENT: Current = const { Current::new() };
}

/// The id of the API call that this thread is in, or 0.
#[inline]
pub fn current() -> u64 {
    CURRENT.with(Current::get)
}

/// Makes `id` current until the result is given to [`leave`].
#[inline]
pub fn enter(id: u64) -> Outer {
    CURRENT.with(|current| current.enter(id))
}

#[inline]
pub fn leave(outer: Outer) {
    CURRENT.with(|current| current.leave(outer));
}
