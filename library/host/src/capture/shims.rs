//! Puts functions of ours into a dispatch table, in place of the runtime's.

use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use wavemeter_opencl::calls::{self, Call, Outcome};
use wavemeter_opencl::types::*;
use wavemeter_opencl::{Dispatch, Function, next};

/// More than there are routes.
const TABLES: usize = 8;

/// Each table that we have changed, with the functions that we took out of it.
static REPLACED: [(AtomicPtr<Dispatch>, Dispatch); TABLES] =
    [const { (AtomicPtr::new(null_mut()), Dispatch::new()) }; TABLES];

/// Takes the place of the function `C`.
pub trait Shim<C: Call> {
    /// # Safety
    /// The arguments are the caller's, and `real` has the function that we replaced.
    unsafe fn around(call: C, real: &Dispatch) -> Outcome<C::Output>;
}

/// # Safety
/// `ours` implements `function`.
pub unsafe fn replace(table: &'static Dispatch, function: Function, ours: Opaque) {
    let address = std::ptr::from_ref(table).cast_mut();
    let place = REPLACED.iter().find(|(owner, _)| {
        let earlier = owner.compare_exchange(null_mut(), address, AcqRel, Acquire);
        earlier.err().is_none_or(|earlier| earlier == address)
    });
    let theirs = table.get(function);
    if let Some((_, replaced)) = place.filter(|_| !theirs.is_null() && theirs != ours) {
        // SAFETY: one is from the same slot of a table, and the caller vouches for the other.
        unsafe {
            replaced.set(function, theirs);
            table.set(function, ours);
        }
    }
}

/// The functions that we took out of the table through which this thread is calling.
fn replaced() -> &'static Dispatch {
    let table = std::ptr::from_ref(next()).cast_mut();
    let place = (REPLACED.iter()).find(|(owner, _)| owner.load(Acquire) == table);
    &place.unwrap_or(&REPLACED[0]).1
}

macro_rules! entries {
    ($($group:ident {$(
        $slot:literal $name:ident($($arg:ident: $type:ty),* $(; $status:ident)?) -> $result:ty;
    )*})*) => {
        /// A C function for each row of the table. Only those that get a [`Shim`] are compiled.
        #[allow(dead_code, non_snake_case, clippy::unused_unit)]
        pub mod entries {
            use super::*;
            $($(
                pub unsafe extern "C" fn $name<'a, S: Shim<calls::$name<'a>>>(
                    $($arg: $type,)* $($status: *mut Status)?
                ) -> $result {
                    let call = calls::$name { $($arg,)* lifetime: std::marker::PhantomData };
                    // SAFETY: the caller's own arguments.
                    let outcome = unsafe { S::around(call, replaced()) };
                    $(if let Some(stored) = outcome.stored().filter(|_| !$status.is_null()) {
                        // SAFETY: the caller's own `errcode_ret`.
                        unsafe { $status.write_unaligned(stored) };
                    })?
                    outcome.output
                }
            )*)*
        }
    };
}

wavemeter_opencl::with_functions!(entries);

/// Defines `interpose(table)` for a list of `clName, ... => after |shadow, call, output| body;`.
///
/// An `after` body runs once the runtime's function has succeeded. The body of an
/// `instead |shadow, call, real|` makes the call itself, and gives its outcome.
macro_rules! shims {
    ($($($name:ident),+ => $when:ident |$shadow:pat_param, $call:pat_param, $third:pat_param| $body:expr;)*) => {
        $($(
            impl<'a> super::shims::Shim<wavemeter_opencl::calls::$name<'a>> for super::Shadow {
                unsafe fn around(
                    call: wavemeter_opencl::calls::$name<'a>,
                    real: &wavemeter_opencl::Dispatch,
                ) -> wavemeter_opencl::calls::Outcome<
                    <wavemeter_opencl::calls::$name<'a> as wavemeter_opencl::calls::Call>::Output,
                > {
                    super::shims::shims!(@ $when call real |$shadow, $call, $third| $body)
                }
            }
        )+)*

        pub fn interpose(table: &'static wavemeter_opencl::Dispatch) {
            use wavemeter_opencl::calls::{self, Call};
            $($(
                let ours = super::shims::entries::$name::<super::Shadow> as wavemeter_opencl::Opaque;
                // SAFETY: the entry was made from the same row of the table.
                unsafe { super::shims::replace(table, calls::$name::FUNCTION, ours) };
            )+)*
        }
    };
    (@ after $given:ident $real:ident |$shadow:pat_param, $call:pat_param, $output:pat_param| $body:expr) => {{
        // SAFETY: the caller's own arguments.
        let outcome = unsafe { wavemeter_opencl::calls::Call::make($given, $real) };
        if outcome.status().is_ok() {
            crate::os::guard((), || {
                let ($shadow, $call, $output) = (super::Shadow::current(), $given, outcome.output);
                $body;
            });
        }
        outcome
    }};
    (@ instead $given:ident $real:ident |$shadow:pat_param, $call:pat_param, $below:pat_param| $body:expr) => {{
        let ($shadow, $call, $below) = (super::Shadow::current(), $given, $real);
        $body
    }};
}
pub(super) use shims;

/// # Safety
/// `data` is null or has `length` bytes.
pub unsafe fn bytes<'a>(data: Opaque, length: usize) -> &'a [u8] {
    match data.is_null() {
        true => &[],
        // SAFETY: the caller's promise.
        false => unsafe { std::slice::from_raw_parts(data.cast(), length) },
    }
}
