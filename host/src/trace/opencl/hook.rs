//! The shape of every intercepted call: our work before it, the real call, our work after it.

use super::Tracer;
use crate::os::guard;
use wavemeter_opencl::Dispatch;
use wavemeter_opencl::calls::{Call, Outcome};

/// What we do around one function. Every function of the table has one.
pub trait Hook: Call {
    /// Passes from [`Self::before`] to [`Self::after`], and does not move in between.
    type State: Default;

    /// May change the arguments, also to point into `state`.
    ///
    /// # Safety
    /// The arguments are the program's, and so as the specification wants them.
    #[inline]
    unsafe fn before(&mut self, _around: &mut Around<'_>, _state: &mut Self::State) {}

    /// Gets the arguments as the program gave them.
    ///
    /// # Safety
    /// As for [`Self::before`], and `outcome` is that of the call.
    #[inline]
    unsafe fn after(
        self,
        _around: &mut Around<'_>,
        _state: &mut Self::State,
        _outcome: &mut Outcome<Self::Output>,
    ) {
    }
}

/// What both halves of a hook work with.
pub struct Around<'a> {
    pub(super) tracer: &'static Tracer,
    /// Where the call goes.
    pub(super) real: &'a Dispatch,
}

/// Makes the call `asked` through `real`, whatever happens in its hook. After a panic in the first
/// half it is made as the program asked.
///
/// # Safety
/// `asked` has the program's own arguments.
#[inline]
pub unsafe fn intercept<C: Hook>(asked: C, real: &Dispatch) -> Outcome<C::Output> {
    let (mut call, mut state) = (asked, C::State::default());
    // SAFETY: the caller's promise; a hook replaces arguments only with others that are valid.
    unsafe {
        let around = guard(None, || {
            let tracer = Tracer::current();
            let mut around = Around { tracer, real };
            call.before(&mut around, &mut state);
            Some(around)
        });
        let Some(mut around) = around else {
            return asked.make(real);
        };
        let mut outcome = call.make(real);
        guard((), || asked.after(&mut around, &mut state, &mut outcome));
        outcome
    }
}

/// Writes a [`Hook`] for the calls named, from one closure for each half.
macro_rules! hook {
    ($($name:ident),+ => $hook:tt) => { $($crate::trace::opencl::hook::hook!(@ $name $hook);)+ };
    (@ $name:ident {
        $(state: $type:ty,)?
        $(before: |$call:ident, $around:pat_param, $state:pat_param| $before:expr,)?
        $(after: |$asked:pat_param, $again:pat_param, $kept:pat_param, $outcome:pat_param| $after:expr,)?
    }) => {
        #[allow(unused_parens)]
        impl<'a> $crate::trace::opencl::Hook for wavemeter_opencl::calls::$name<'a> {
            type State = ($($type)?);

            $(#[inline]
            unsafe fn before(
                &mut self,
                $around: &mut $crate::trace::opencl::hook::Around<'_>,
                $state: &mut Self::State,
            ) {
                let $call = self;
                $before;
            })?

            $(#[inline]
            unsafe fn after(
                self,
                $again: &mut $crate::trace::opencl::hook::Around<'_>,
                $kept: &mut Self::State,
                $outcome: &mut wavemeter_opencl::calls::Outcome<Self::Output>,
            ) {
                let $asked = self;
                $after;
            })?
        }
    };
}
pub(super) use hook;

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::RefCell;
    use wavemeter_opencl::{Function, Status};

    /// A call that notes its argument, and whose hook changes that argument.
    #[derive(Clone, Copy)]
    struct Faulty<'a> {
        argument: i32,
        made_with: &'a RefCell<Vec<i32>>,
        panics: &'static str,
    }

    impl Call for Faulty<'_> {
        const FUNCTION: Function = wavemeter_opencl::calls::clFlush::FUNCTION;
        type Output = Status;

        unsafe fn make(self, _: &Dispatch) -> Outcome<Status> {
            self.made_with.borrow_mut().push(self.argument);
            Outcome::new(Status(-self.argument))
        }
    }

    impl Hook for Faulty<'_> {
        type State = ();

        unsafe fn before(&mut self, _: &mut Around<'_>, (): &mut ()) {
            self.argument += 1;
            assert_ne!(self.panics, "before");
        }

        unsafe fn after(self, _: &mut Around<'_>, (): &mut (), _: &mut Outcome<Status>) {
            assert_ne!(self.panics, "after");
        }
    }

    #[test]
    fn the_programs_call_is_made_once_and_answered_wherever_we_panic() {
        for (panics, argument) in [("never", 6), ("before", 5), ("after", 6)] {
            let made_with = &RefCell::default();
            let call = Faulty {
                argument: 5,
                made_with,
                panics,
            };
            // SAFETY: this call has no contract.
            let outcome = unsafe { intercept(call, &Dispatch::new()) };
            assert_eq!(*made_with.borrow(), [argument], "{panics}");
            assert_eq!(outcome.status(), Status(-argument), "{panics}");
        }
    }
}
