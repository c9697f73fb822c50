//! How the tracers and the counting back ends keep their state in a session, which cannot name
//! them: `lib.rs` gives each a place.

use super::Session;
use std::any::Any;
use std::sync::OnceLock;

const PLACES: usize = 16;

/// State that lives as long as a session. A forked child starts without any.
pub trait Part: Any + Send + Sync {
    /// Runs when the part is first asked for. It must not ask for itself.
    fn new(session: &'static Session) -> Self
    where
        Self: Sized;

    /// At a normal exit, while the runtimes still work, and before plugins finish.
    fn exit(&'static self) {}
}

/// Implemented by [`parts!`].
///
/// # Safety
/// No two types have the same place.
pub unsafe trait Placed: Part {
    const PLACE: usize;
}

/// Lists every part, in the order in which they finish at exit.
macro_rules! parts {
    ($($part:ty),* $(,)?) => { $crate::session::parts!(@ 0; $($part,)*); };
    (@ $place:expr;) => {};
    (@ $place:expr; $part:ty, $($rest:ty,)*) => {
        // SAFETY: places are counted up, and a type cannot be listed twice.
        unsafe impl $crate::session::Placed for $part {
            const PLACE: usize = $place;
        }
        $crate::session::parts!(@ $place + 1; $($rest,)*);
    };
}
pub(crate) use parts;

#[derive(Default)]
pub(super) struct Parts([OnceLock<&'static dyn Part>; PLACES]);

impl Parts {
    pub fn iter(&self) -> impl Iterator<Item = &'static dyn Part> {
        self.0.iter().filter_map(|place| place.get().copied())
    }
}

impl Session {
    /// The part `P`, made on first use.
    #[inline]
    pub fn part<P: Placed>(&'static self) -> &'static P {
        let make = || Box::leak(Box::new(P::new(self))) as _;
        downcast(*self.parts.0[P::PLACE].get_or_init(make))
    }

    /// The part `P`, if it has been made.
    #[inline]
    pub fn existing<P: Placed>(&self) -> Option<&'static P> {
        self.parts.0[P::PLACE].get().copied().map(downcast)
    }
}

#[inline]
fn downcast<P: Placed>(part: &'static dyn Part) -> &'static P {
    debug_assert!((part as &dyn Any).is::<P>());
    // SAFETY: only a `P` is ever stored at its place.
    unsafe { &*std::ptr::from_ref(part).cast() }
}
