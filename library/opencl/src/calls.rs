//! One type for each function, holding the arguments of a call that has not been made yet.

use crate::types::*;
use crate::{Dispatch, Function, Handle};
use std::marker::PhantomData;

pub trait Call: Copy {
    const FUNCTION: Function;
    type Output: Output;

    /// Calls the function that `real` has for it.
    ///
    /// # Safety
    /// As for the C function.
    unsafe fn make(self, real: &Dispatch) -> Outcome<Self::Output>;
}

/// What a function returns.
pub trait Output: Copy {
    /// The answer of a function that the runtime lacks.
    const MISSING: Self;

    /// The status, if that is what this is.
    #[inline]
    fn status(self) -> Option<Status> {
        None
    }
}

impl Output for Status {
    const MISSING: Self = Status::CL_INVALID_OPERATION;

    #[inline]
    fn status(self) -> Option<Status> {
        Some(self)
    }
}

impl<K: Copy> Output for Handle<'_, K> {
    const MISSING: Self = Self::NULL;
}

impl Output for Opaque {
    const MISSING: Self = std::ptr::null();
}

impl Output for () {
    const MISSING: Self = ();
}

/// The result of a call.
#[derive(Clone, Copy)]
pub struct Outcome<T> {
    pub output: T,
    /// What the runtime stored through `errcode_ret`.
    stored: Status,
}

/// No runtime's code, so it shows that the runtime stored none.
const UNTOUCHED: Status = Status(i32::MIN);

impl<T: Output> Outcome<T> {
    #[inline]
    pub fn new(output: T) -> Self {
        let stored = UNTOUCHED;
        Self { output, stored }
    }

    /// However the function gives it. One that has no way to is taken to succeed.
    #[inline]
    pub fn status(&self) -> Status {
        let status = self.output.status().or(self.stored());
        status.unwrap_or(Status::CL_SUCCESS)
    }

    /// What belongs in the caller's `errcode_ret`.
    #[inline]
    pub fn stored(&self) -> Option<Status> {
        (self.stored != UNTOUCHED).then_some(self.stored)
    }
}

macro_rules! calls {
    ($($group:ident {$(
        $slot:literal $name:ident($($arg:ident: $type:ty),* $(; $status:ident)?) -> $result:ty;
    )*})*) => {$($(
        #[derive(Clone, Copy)]
        #[allow(non_camel_case_types)]
        pub struct $name<'a> {
            $(pub $arg: $type,)*
            pub lifetime: PhantomData<&'a ()>,
        }

        impl<'a> Call for $name<'a> {
            const FUNCTION: Function = Function::new($slot, concat!(stringify!($name), "\0"));
            type Output = $result;

            #[inline]
            unsafe fn make(self, real: &Dispatch) -> Outcome<$result> {
                #[allow(unused_mut)]
                let mut stored = UNTOUCHED;
                $(let $status = &mut stored;)?
                // SAFETY: the caller's promise.
                let output = unsafe { real.$name($(self.$arg,)* $($status)?) };
                Outcome { output, stored }
            }
        }
    )*)*};
}

crate::with_functions!(calls);
