//! State that a forked child must not inherit.

use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

/// A `OnceLock` that the child of a `fork` can start afresh, whatever the parent's other threads
/// were doing with it. Values are never dropped, so references stay valid through exit.
pub struct PerProcess<T: 'static> {
    cell: AtomicPtr<OnceLock<T>>,
    shares: PhantomData<OnceLock<T>>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        PerProcess {
            cell: AtomicPtr::new(std::ptr::null_mut()),
            shares: PhantomData,
        }
    }

    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: null, or a leaked box.
        unsafe { self.cell.load(Ordering::Acquire).as_ref() }?.get()
    }

    #[inline]
    pub fn get_or_init(&self, init: impl FnOnce() -> T) -> &'static T {
        self.get().unwrap_or_else(|| self.cell().get_or_init(init))
    }

    /// Abandons the value with any lock in it. Meant for [`super::Hooks::fork_child`].
    pub fn forget(&self) {
        self.cell.store(std::ptr::null_mut(), Ordering::Release);
    }

    #[cold]
    fn cell(&self) -> &'static OnceLock<T> {
        let fresh = Box::into_raw(Box::new(OnceLock::new()));
        let (null, order) = (std::ptr::null_mut(), Ordering::AcqRel);
        match self
            .cell
            .compare_exchange(null, fresh, order, Ordering::Acquire)
        {
            // SAFETY: the box is leaked from here on.
            Ok(_) => unsafe { &*fresh },
            // SAFETY: `fresh` was never shared, and the winner is a leaked box.
            Err(winner) => unsafe {
                drop(Box::from_raw(fresh));
                &*winner
            },
        }
    }
}
