//! The shape of every intercepted call: our work before it, the real call, our work after it.

use super::Tracer;
use super::backlog::Collected;
use super::startup::include_loader_start;
use crate::os::guard;
use crate::session::short::{ShortCall, Way};
use crate::session::{self, ApiFunction, Caller, InCall};
use std::hint::cold_path;
use wavemeter_opencl::calls::{Call, Outcome};
use wavemeter_opencl::{Dispatch, Status};
use wavemeter_recording::{Api, CLOCKED_IN_PART, Class, HostTime, NameId, Traits};

/// What we do around one function. Every function of the table has one.
pub trait Hook: Call {
    const CLASS: Class = Class::Other;
    const RECORDED_AS: &'static ApiFunction = &ApiFunction {
        name: Self::FUNCTION.name,
        api: Api::OpenCl,
        class: Self::CLASS,
        index: Self::FUNCTION.slot as u16,
    };

    /// Passes from [`Self::before`] to [`Self::after`], and does not move in between.
    type State: Default;

    /// Whether it may take the [short way](crate::session::short), which leaves out both halves.
    const HAS_SHORT_WAY: bool = false;

    /// Does what must come before this call on the short way, or says that it cannot take that.
    /// There is no `call` during a pause.
    ///
    /// # Safety
    /// As for [`Self::before`].
    #[inline(always)]
    unsafe fn begin_short(self, _tracer: &'static Tracer, _call: Option<&mut ShortCall>) -> bool {
        true
    }

    /// Likewise after it has succeeded. If not, [`Self::after`] runs, with the default state.
    ///
    /// # Safety
    /// As for [`Self::after`].
    #[inline(always)]
    unsafe fn end_short(self, _tracer: &'static Tracer, _output: Self::Output) -> bool {
        true
    }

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
    /// What will be recorded of the call. `None` during a pause, or if nobody listens.
    pub(super) record: Option<InCall>,
    /// When the runtime returned, if there is a record.
    pub(super) end: HostTime,
    /// What it has collected since. All our time from then on is what those commands cost.
    pub(super) collected: Option<Collected>,
}

impl<'a> Around<'a> {
    #[inline(always)]
    fn enter(place: &mut Option<Self>, function: &'static ApiFunction, real: &'a Dispatch) {
        let tracer = Tracer::current();
        let around = place.insert(Self {
            tracer,
            real,
            record: tracer.session.enter(function),
            end: HostTime(0),
            collected: None,
        });
        if function.class == Class::Startup {
            around.record.iter_mut().for_each(include_loader_start);
        }
    }

    /// Whether the call gets a record of its own even if it is quick and succeeds.
    #[inline]
    pub(super) fn matters(&mut self, matters: bool) {
        if let Some(record) = &mut self.record {
            record.matters = matters;
        }
    }

    /// Adds a text to the record.
    pub(super) fn note(&mut self, text: &str) {
        let note = self.tracer.name(text);
        if let Some(record) = &mut self.record {
            record.detail.note = note;
        }
    }

    #[inline(always)]
    fn leave(&mut self, status: Status) {
        if let Some(record) = &mut self.record {
            if !status.is_ok() {
                describe_failure(self.tracer, record, status);
            }
            record.leave_at(self.end);
            if let Some(Collected { device, commands }) = self.collected {
                (device.meter).collected(commands, HostTime::now().0.saturating_sub(self.end.0));
            }
        }
    }
}

impl Tracer {
    pub(super) fn name(&self, text: &str) -> NameId {
        let recorder = self.session.recorder().filter(|_| !text.is_empty());
        recorder.map_or_else(NameId::default, |recorder| recorder.name(text.as_bytes()))
    }
}

#[cold]
fn describe_failure(tracer: &Tracer, record: &mut InCall, status: Status) {
    record.detail.status = status.0;
    record.detail.error = tracer.name(status.name().unwrap_or_default());
    if is_probe(record.function.name, status) {
        record.detail.traits |= Traits::PROBE;
    }
}

/// Whether this is how the function says "no" to a question about something optional.
fn is_probe(function: &str, status: Status) -> bool {
    match status {
        Status::CL_INVALID_VALUE | Status::CL_INVALID_OPERATION => function.starts_with("clGet"),
        Status::CL_KERNEL_ARG_INFO_NOT_AVAILABLE | Status::CL_PLATFORM_NOT_FOUND_KHR => true,
        _ => false,
    }
}

/// Makes the call `asked` through `real`, whatever happens in its hook. After a panic in the first
/// half it is made as the program asked.
///
/// # Safety
/// `asked` has the program's own arguments.
#[inline(always)]
pub unsafe fn intercept<C: Hook>(asked: C, real: &Dispatch) -> Outcome<C::Output> {
    // SAFETY: the caller's promise.
    unsafe {
        if C::HAS_SHORT_WAY
            && let Some(session) = session::existing()
            && let Some(tracer) = session.existing::<Tracer>()
        {
            let outcome = match session.way() {
                Way::Short(caller) => in_short(asked, real, tracer, caller),
                Way::Paused => in_pause(asked, real, tracer),
                Way::Full => None,
            };
            if let Some(outcome) = outcome {
                return outcome;
            }
            cold_path();
        }
        in_full(asked, real)
    }
}

/// `None` if the call has not been made, as it needs the full way.
///
/// # Safety
/// As for [`intercept`].
#[inline(always)]
unsafe fn in_short<C: Hook>(
    asked: C,
    real: &Dispatch,
    tracer: &'static Tracer,
    caller: &'static Caller,
) -> Option<Outcome<C::Output>> {
    let in_part = const { is_clocked_in_part(C::FUNCTION.name) };
    let mut short = ShortCall::new(caller, C::RECORDED_AS, in_part)?;
    // SAFETY: the caller's promise.
    unsafe {
        guard(None, || {
            (asked.begin_short(tracer, Some(&mut short))).then(|| short.enter())
        })?;
        let outcome = asked.make(real);
        let unfinished = guard(None, || match short.end() {
            Ok(end) if outcome.status().is_ok() && asked.end_short(tracer, outcome.output) => {
                short.leave(end);
                None
            }
            Ok(end) | Err(end) => Some(end),
        });
        Some(match unfinished {
            None => outcome,
            Some(end) => end_in_full(asked, real, tracer, Some((short, end)), outcome),
        })
    }
}

/// Likewise.
///
/// # Safety
/// As for [`intercept`].
#[inline(always)]
unsafe fn in_pause<C: Hook>(
    asked: C,
    real: &Dispatch,
    tracer: &'static Tracer,
) -> Option<Outcome<C::Output>> {
    // SAFETY: the caller's promise.
    unsafe {
        guard(false, || asked.begin_short(tracer, None)).then_some(())?;
        let outcome = asked.make(real);
        let is_done = || outcome.status().is_ok() && asked.end_short(tracer, outcome.output);
        Some(match guard(true, is_done) {
            true => outcome,
            false => end_in_full(asked, real, tracer, None, outcome),
        })
    }
}

const fn is_clocked_in_part(name: &str) -> bool {
    let mut at = 0;
    while at < CLOCKED_IN_PART.len() && !name.eq_ignore_ascii_case(CLOCKED_IN_PART[at]) {
        at += 1;
    }
    at < CLOCKED_IN_PART.len()
}

/// `short` has the call and its end, unless it is made during a pause.
///
/// # Safety
/// As for [`Hook::after`].
#[cold]
#[inline(never)]
unsafe fn end_in_full<C: Hook>(
    asked: C,
    real: &Dispatch,
    tracer: &'static Tracer,
    short: Option<(ShortCall, HostTime)>,
    mut outcome: Outcome<C::Output>,
) -> Outcome<C::Output> {
    guard((), || {
        let (short, end) = short.unzip();
        let record = short.map(|short| short.into_full(!outcome.status().is_ok()));
        let end = end
            .max(record.map(|record| record.start))
            .unwrap_or(HostTime(0));
        let mut around = Around {
            tracer,
            real,
            record,
            end,
            collected: None,
        };
        // SAFETY: the caller's promise.
        guard((), || unsafe {
            asked.after(&mut around, &mut C::State::default(), &mut outcome)
        });
        around.leave(outcome.status());
    });
    outcome
}

/// # Safety
/// As for [`intercept`].
#[inline(never)]
unsafe fn in_full<C: Hook>(asked: C, real: &Dispatch) -> Outcome<C::Output> {
    // SAFETY: the caller's promise; a hook replaces arguments only with others that are valid.
    unsafe {
        let (mut call, mut state, mut around) = (asked, C::State::default(), None);
        let prepared = guard(None, || {
            Around::enter(&mut around, C::RECORDED_AS, real);
            let around = around.as_mut()?;
            call.before(around, &mut state);
            (around.record.iter()).for_each(|record| record.caller.stop_inside_call());
            Some(())
        });
        let mut outcome = prepared.map_or(asked, |()| call).make(real);
        if let Some(around) = &mut around {
            guard((), || {
                if let Some(record) = &around.record {
                    record.caller.start_stopwatch();
                    around.end = HostTime::now();
                }
                prepared.inspect(|()| asked.after(around, &mut state, &mut outcome));
            });
            guard((), || around.leave(outcome.status()));
        }
        outcome
    }
}

/// Writes a [`Hook`] for the calls named, from one closure for each half. `short` has the bodies
/// of [`Hook::begin_short`] and [`Hook::end_short`].
macro_rules! hook {
    ($($name:ident),+ => $hook:tt) => { $($crate::trace::opencl::hook::hook!(@ $name $hook);)+ };
    (@ $name:ident {
        $(class: $class:ident,)?
        $(state: $type:ty,)?
        $(short: |$short:pat_param, $tracer:pat_param, $way:pat_param| $begin:expr, |$output:pat_param| $end:expr,)?
        $(before: |$call:ident, $around:pat_param, $state:pat_param| $before:expr,)?
        $(after: |$asked:pat_param, $again:pat_param, $kept:pat_param, $outcome:pat_param| $after:expr,)?
    }) => {
        #[allow(unused_parens)]
        impl<'a> $crate::trace::opencl::Hook for wavemeter_opencl::calls::$name<'a> {
            $(const CLASS: wavemeter_recording::Class = wavemeter_recording::Class::$class;)?
            type State = ($($type)?);

            $(const HAS_SHORT_WAY: bool = true;

            #[inline(always)]
            #[allow(unused_unsafe, unused_variables)]
            unsafe fn begin_short(
                self,
                $tracer: &'static $crate::trace::opencl::Tracer,
                $way: Option<&mut $crate::session::short::ShortCall>,
            ) -> bool {
                let $short = self;
                $begin
            }

            #[inline(always)]
            #[allow(unused_unsafe, unused_variables)]
            unsafe fn end_short(
                self,
                $tracer: &'static $crate::trace::opencl::Tracer,
                $output: Self::Output,
            ) -> bool {
                let $short = self;
                $end
            })?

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
