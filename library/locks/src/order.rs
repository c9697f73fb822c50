//! The check of the order, which release builds leave out.

use std::cell::Cell;

/// A place in the lock order. The types of [`crate::rank`] implement it.
pub trait Rank {
    const POSITION: usize;
}

macro_rules! ranks {
    ($($(#[$doc:meta])* $name:ident;)*) => {
        enum Position { $($name),* }
        pub(crate) const NAMES: &[&str] = &[$(stringify!($name)),*];
        $(
            $(#[$doc])*
            pub enum $name {}
            impl $crate::Rank for $name {
                const POSITION: usize = Position::$name as usize;
            }
        )*
    };
}
pub(crate) use ranks;

use crate::rank::NAMES;

thread_local! {
    /// How many locks of each rank this thread holds. It has no destructor, so it works at exit.
    static HELD: [Cell<u8>; NAMES.len()] = const { [const { Cell::new(0) }; NAMES.len()] };
}

/// Call it before waiting. Merely trying a lock cannot deadlock, and needs no check.
#[inline]
pub fn check<R: Rank>() {
    if cfg!(debug_assertions) {
        let last = HELD.with(|held| held.iter().rposition(|count| count.get() > 0));
        if let Some(last) = last.filter(|last| *last >= R::POSITION) {
            let (wanted, held) = (NAMES[R::POSITION], NAMES[last]);
            panic!("lock order: {wanted} is wanted while {held} is held");
        }
    }
}

#[inline]
pub fn count<R: Rank>(change: i8) {
    if cfg!(debug_assertions) {
        HELD.with(|held| held[R::POSITION].update(|count| count.wrapping_add_signed(change)));
    }
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use crate::{Mutex, RwLock, rank};

    #[test]
    fn locks_nest_in_the_declared_order_and_may_be_tried_against_it() {
        let lane = Mutex::<rank::Lane, ()>::new(());
        let growth = RwLock::<rank::Growth, ()>::new(());
        drop((lane.lock(), growth.write()));
        let _growth = growth.read();
        assert!(lane.try_lock().is_some());
    }

    #[test]
    #[should_panic(expected = "Lane is wanted while Growth is held")]
    fn waiting_against_the_order_panics() {
        let growth = Mutex::<rank::Growth, ()>::new(());
        let _growth = growth.lock();
        drop(Mutex::<rank::Lane, ()>::new(()).lock());
    }
}
