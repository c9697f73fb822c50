//! The functions of the API by number, and tables of their addresses.

use crate::calls::{self, Output};
use crate::types::*;
use std::cell::Cell;
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// One function of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub name: &'static str,
    pub c_name: &'static CStr,
    pub slot: usize,
}

impl Function {
    /// The entries of `cl_icd_dispatch` as of OpenCL 3.0.
    pub const CORE_SLOTS: usize = 149;
    pub const SLOTS: usize = Self::ALL[Self::ALL.len() - 1].slot + 1;

    pub(crate) const fn new(slot: usize, terminated: &'static str) -> Self {
        let Ok(c_name) = CStr::from_bytes_with_nul(terminated.as_bytes()) else {
            panic!("the name ends in a 0")
        };
        Self {
            name: terminated.split_at(terminated.len() - 1).0,
            c_name,
            slot,
        }
    }

    pub fn named(name: &CStr) -> Option<Self> {
        let found = Self::ALL.iter().find(|function| function.c_name == name);
        found.copied()
    }

    /// Whether loaders export it and layers see it. Programs get the others by name.
    pub const fn is_core(self) -> bool {
        self.slot < Self::CORE_SLOTS
    }

    pub fn core() -> impl Iterator<Item = Self> {
        Self::ALL
            .iter()
            .copied()
            .filter(|function| function.is_core())
    }
}

/// An address for each function, or null. It begins like a `cl_icd_dispatch`.
#[repr(transparent)]
pub struct Dispatch([AtomicPtr<c_void>; Function::SLOTS]);

/// The first runtime that was [added](Dispatch::add).
static FIRST: AtomicPtr<Dispatch> = AtomicPtr::new((&raw const NONE).cast_mut());
static NONE: Dispatch = Dispatch::new();
static SEVERAL: AtomicBool = AtomicBool::new(false);

thread_local! {
    static CHOSEN: Cell<Option<&'static Dispatch>> = const { Cell::new(None) };
}

/// The runtime underneath us: the one that this thread has [chosen](Dispatch::choose), or else the
/// first. Calls made through it are not traced.
#[inline]
pub fn next() -> &'static Dispatch {
    #[cold]
    fn chosen() -> Option<&'static Dispatch> {
        CHOSEN.get()
    }
    let chosen = SEVERAL.load(Relaxed).then(chosen).flatten();
    // SAFETY: it is only ever set to a static table.
    chosen.unwrap_or_else(|| unsafe { &*FIRST.load(Acquire) })
}

/// Ends a [`Dispatch::choose`] when dropped.
pub struct Choice(Option<&'static Dispatch>);

impl Drop for Choice {
    fn drop(&mut self) {
        CHOSEN.set(self.0);
    }
}

impl Default for Dispatch {
    fn default() -> Self {
        Self::new()
    }
}

impl Dispatch {
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(null_mut()) }; Function::SLOTS])
    }

    #[inline]
    pub fn get(&self, function: Function) -> Opaque {
        self.0[function.slot].load(Relaxed)
    }

    /// # Safety
    /// `address` is null or implements `function`, for the rest of the process.
    pub unsafe fn set(&self, function: Function, address: Opaque) {
        self.0[function.slot].store(address.cast_mut(), Relaxed);
    }

    /// Sets `function` if it is null, and says whether the table holds `address` then.
    ///
    /// # Safety
    /// As for [`Self::set`].
    pub unsafe fn fill(&self, function: Function, address: Opaque) -> bool {
        let slot = &self.0[function.slot];
        let stored = slot.compare_exchange(null_mut(), address.cast_mut(), Relaxed, Relaxed);
        stored
            .err()
            .is_none_or(|other| other.cast_const() == address)
    }

    /// Makes it one of the process's runtimes.
    pub fn add(&'static self) {
        let (none, this) = (
            (&raw const NONE).cast_mut(),
            std::ptr::from_ref(self).cast_mut(),
        );
        if FIRST
            .compare_exchange(none, this, AcqRel, Acquire)
            .is_err_and(|first| first != this)
        {
            SEVERAL.store(true, Relaxed);
        }
    }

    /// Makes it this thread's [`next`]. Any ICD loader serves for the objects of another, but a
    /// runtime that is linked directly knows only its own.
    #[inline]
    pub fn choose(&'static self) -> Option<Choice> {
        SEVERAL
            .load(Relaxed)
            .then(|| Choice(CHOSEN.replace(Some(self))))
    }

    pub fn as_ptr(&self) -> *const Opaque {
        self.0.as_ptr().cast()
    }
}

macro_rules! methods {
    ($($group:ident {$(
        $slot:literal $name:ident($($arg:ident: $type:ty),* $(; $status:ident)?) -> $result:ty;
    )*})*) => {
        impl Function {
            /// In the order of their slots.
            pub const ALL: &[Function] = &[$($(<calls::$name as calls::Call>::FUNCTION,)*)*];
        }

        #[allow(non_snake_case, clippy::too_many_arguments, clippy::unused_unit)]
        #[allow(clippy::extra_unused_lifetimes, clippy::needless_lifetimes)]
        impl Dispatch {$($(
            /// # Safety
            /// As for the C function.
            #[inline]
            pub unsafe fn $name<'a>(&self, $($arg: $type,)* $($status: &mut Status)?) -> $result {
                let address = self.0[$slot].load(Relaxed);
                if address.is_null() {
                    $(*$status = Status::MISSING;)?
                    return Output::MISSING;
                }
                // SAFETY: the slot holds this function, and the caller keeps its contract.
                unsafe {
                    let function: unsafe extern "C" fn($($type,)* $($status: &mut Status)?) -> $result =
                        std::mem::transmute(address);
                    function($($arg,)* $($status)?)
                }
            }
        )*)*}
    };
}

crate::with_functions!(methods);
