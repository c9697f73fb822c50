//! The bookkeeping of one call to OpenCL or HIP, for both tracers.
//!
//! Every call is timed and added to its function's totals. Only those that matter get a record of
//! their own, unless the user asked for all: a run of quick launches would double in size.

use super::cost::{CostMeter, Treatment};
use super::{Caller, Session};
use std::cell::{Cell, RefCell};
use wavemeter_recording::{
    Api, Call, CallDetail, CallTally, Class, Edge, FunctionId, HostTime, SiteId, Traits,
};

/// A call that takes this long matters, whatever it is.
pub(super) const SLOW_NS: u64 = 500_000;
/// Among commands that are only counted, these do not give a short call a record.
const ROUTINE: Traits = Traits(
    Traits::BLOCKING.0
        | Traits::PAGEABLE.0
        | Traits::POLLS.0
        | Traits::REDUNDANT.0
        | Traits::ROUND_TRIP.0
        | Traits::PROBE.0,
);
/// A thread remembers this many things that it has polled in vain.
const MAX_POLLED: usize = 64;

/// A function that a tracer sees.
pub struct ApiFunction {
    pub name: &'static str,
    pub api: Api,
    pub class: Class,
    /// Small, and not shared with another function of the same API.
    pub index: u16,
}

impl ApiFunction {
    /// Its index among the functions of both APIs.
    #[inline(always)]
    pub(super) fn place(&self) -> usize {
        2 * usize::from(self.index) + usize::from(self.api == Api::Hip)
    }

    #[inline(always)]
    fn always_matters(&self) -> bool {
        matches!(self.class, Class::Build | Class::Allocation | Class::Wait)
    }
}

/// What a thread's tally says of the call that it is in.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub function: FunctionId,
    pub start: HostTime,
    pub site: SiteId,
    pub traits: Traits,
    pub is_in_call: bool,
}

/// A call between [`Session::enter`] and [`InCall::leave`], which must run on the same thread.
#[derive(Clone, Copy)]
#[must_use = "a call that is never left is reported as a hang"]
pub struct InCall {
    pub caller: &'static Caller,
    pub function: &'static ApiFunction,
    pub start: HostTime,
    /// The tracer fills in what it knows. A call with any trait but `PROBE` gets a record.
    pub detail: CallDetail,
    /// That of the call's commands. If it stays 0, a record gets a new one.
    pub correlation: u64,
    /// Whether it gets a record even if it is quick and succeeds.
    pub matters: bool,
    pub(super) recorded_as: Option<(FunctionId, CallTally)>,
    outer: Position,
    /// How many commands it has timed and counted, and how many edges it has.
    pub(super) timed: u32,
    pub(super) counted: u32,
    edges: u32,
    pub(super) has_untallied: bool,
    /// Set for the few calls whose cost is measured.
    pub(super) measured: Option<(&'static CostMeter, Treatment)>,
    poll: Poll,
}

#[derive(Clone, Copy, PartialEq)]
enum Poll {
    None,
    Failed,
    /// It ends a wait that began then.
    Ended(HostTime),
}

/// What a thread has polled in vain since it last gave the runtime anything to do.
#[derive(Default)]
pub(super) struct Polls {
    since: Cell<Option<HostTime>>,
    subjects: RefCell<Vec<usize>>,
}

impl Polls {
    #[inline]
    pub fn forget(&self) {
        self.since.set(None);
    }
}

impl Session {
    #[inline(always)]
    pub(super) fn wants_every_call(&self) -> bool {
        self.settings.api_trace || self.plugins.subscribers.want_calls()
    }

    /// Call it just before the runtime gets the call. `None` while nobody wants calls. It starts the
    /// thread's stopwatch.
    #[inline(always)]
    pub fn enter(&'static self, function: &'static ApiFunction) -> Option<InCall> {
        self.follow_switch();
        if self.paused() {
            return None;
        }
        let caller = self.caller()?;
        caller.start_stopwatch();
        let mut site = SiteId::default();
        if function.always_matters() {
            if function.class == Class::Build {
                crate::os::unloads::count();
            }
            site = caller.site();
            caller.stop_outside_call();
        }
        let recorded_as = caller.tally_of(function);
        let start = HostTime::now();
        let outer = caller.move_to(Position {
            function: recorded_as.map(|(id, _)| id).unwrap_or_default(),
            start,
            site,
            traits: Traits::default(),
            is_in_call: true,
        });
        let mut call = InCall::new(caller, function, recorded_as, start, outer);
        call.detail.site = site;
        Some(call)
    }
}

impl InCall {
    #[inline(always)]
    pub(super) fn new(
        caller: &'static Caller,
        function: &'static ApiFunction,
        recorded_as: Option<(FunctionId, CallTally)>,
        start: HostTime,
        outer: Position,
    ) -> Self {
        Self {
            caller,
            function,
            start,
            detail: CallDetail::default(),
            correlation: 0,
            matters: function.always_matters(),
            recorded_as,
            outer,
            timed: 0,
            counted: 0,
            edges: 0,
            has_untallied: false,
            measured: None,
            poll: Poll::None,
        }
    }

    /// Whether it is made from within another call.
    #[inline]
    pub(super) fn is_nested(&self) -> bool {
        self.outer.is_in_call
    }

    /// Says what the call waited for, once the runtime has returned.
    pub fn waited_for(&mut self, edges: impl IntoIterator<Item = Edge>) {
        if let Ok(mut all) = self.caller.edges.try_borrow_mut() {
            let before = all.len();
            all.extend(edges);
            self.edges += (all.len() - before) as u32;
        }
    }

    /// Whether a wait that ends at `end` is only counted, so that nobody needs its edges.
    #[inline]
    pub fn is_skipped(&self, end: HostTime) -> bool {
        let start = self.first_poll().unwrap_or(self.start);
        self.caller.intervals.reaches(start)
            && end.0.saturating_sub(start.0) < SLOW_NS
            && !self.caller.session.settings.api_trace
    }

    /// The call asked whether `subject` has finished. Returns whether it ends a wait by polling.
    pub fn polled(&mut self, subject: usize, is_done: bool) -> bool {
        let polls = &self.caller.polls;
        let Ok(mut subjects) = polls.subjects.try_borrow_mut() else {
            return false;
        };
        let since = polls.since.get().unwrap_or_else(|| {
            subjects.clear();
            self.start
        });
        match (subjects.iter().position(|other| *other == subject), is_done) {
            (None, true) => return false,
            (Some(at), true) => {
                subjects.swap_remove(at);
                polls.since.set((!subjects.is_empty()).then(HostTime::now));
                self.detail.traits |= Traits::POLLS;
                self.poll = Poll::Ended(since);
            }
            (known, false) => {
                let is_new = known.is_none() && subjects.len() < MAX_POLLED;
                subjects.extend(is_new.then_some(subject));
                polls.since.set(Some(since));
                self.poll = Poll::Failed;
            }
        }
        is_done
    }

    #[inline]
    fn first_poll(&self) -> Option<HostTime> {
        match self.poll {
            Poll::Ended(since) => Some(since),
            _ => None,
        }
    }

    /// Call it as soon as the runtime has returned. `detail.status` must be set by now: any code
    /// but 0 counts as an error. The thread's stopwatch must be running, and this stops it.
    #[inline]
    pub fn leave(&mut self) {
        self.caller.stop_inside_call();
        self.leave_at(HostTime::now());
    }

    /// For a tracer that has more to find out after the runtime has returned, at `end`.
    #[inline(always)]
    pub fn leave_at(&mut self, end: HostTime) {
        let is_recorded = self.close(end) || self.timed > 0;
        let (caller, start) = (self.caller, self.first_poll().unwrap_or(self.start));
        caller.book_call((is_recorded && !caller.intervals.reaches(start)).then_some(start));
        match self.poll {
            Poll::Failed => caller.forget_stopwatch(),
            _ => caller.book_return(end),
        }
    }

    /// Returns whether the call has got a record.
    #[inline(always)]
    fn close(&mut self, end: HostTime) -> bool {
        let (caller, class) = (self.caller, self.function.class);
        self.detail.traits |= caller.move_to(self.outer).traits;
        let ns = end.0.saturating_sub(self.start.0);
        let failed = self.detail.status != 0;
        if class != Class::Other && self.poll == Poll::None {
            caller.polls.forget();
        }
        if self.timed > 0
            && let Ok(mut ends) = caller.call_ends.try_borrow_mut()
        {
            for _ in 0..self.timed {
                ends.pop().unwrap_or_default().set(end);
            }
        }
        // Most calls end here.
        if ns < SLOW_NS
            && !(self.matters | failed | self.has_untallied)
            && self.detail.traits.0 | self.edges == 0
            && self.poll == Poll::None
            && self.measured.is_none()
            && !caller.session.wants_every_call()
            && let Some((function, tally)) = self.recorded_as
            && caller.failing.get() != Some(function)
        {
            if caller.intervals.reaches(self.start) {
                caller.intervals.extend(end, ns, self.counted, false);
            }
            tally.add(ns, false, false);
            return false;
        }
        self.account(end, ns, failed)
    }

    #[inline(never)]
    fn account(&mut self, end: HostTime, ns: u64, failed: bool) -> bool {
        let (caller, traits) = (self.caller, self.detail.traits);
        let start = self.first_poll().unwrap_or(self.start);
        let is_slow = end.0.saturating_sub(start.0) >= SLOW_NS;
        let is_in_interval = caller.intervals.reaches(start);
        let is_wait = self.function.class == Class::Wait
            || traits.has(Traits::POLLS)
            || traits.has(Traits::BLOCKING);
        self.matters |= is_slow || traits != Traits::PROBE && (failed || traits.0 != 0);
        if is_in_interval && !is_slow && !failed && traits.0 & !ROUTINE.0 == 0 {
            self.matters &= !is_wait && self.counted == 0;
        }
        // A report must see that a retry has succeeded.
        let function = self.recorded_as.map(|(function, _)| function);
        if failed && !traits.has(Traits::PROBE) {
            caller.failing.set(function);
        } else if !failed && function.is_some() && caller.failing.get() == function {
            caller.failing.set(None);
            self.matters = true;
        }
        let has_record = self.matters || caller.session.settings.api_trace;
        if is_in_interval && is_slow {
            caller.intervals.extend(start, 0, self.counted, false);
            caller.intervals.close();
        } else if is_in_interval && self.poll != Poll::Failed {
            let unrecorded = if has_record { 0 } else { end.0 - start.0 };
            (caller.intervals).extend(end, unrecorded, self.counted, is_wait && !has_record);
        }
        if failed && !traits.has(Traits::PROBE) {
            // The retry then takes the full way.
            caller.intervals.close();
        }
        if self.has_untallied {
            caller.untallied.take().untimed();
        }
        if let Some((meter, treatment)) = self.measured.filter(|_| !failed && !is_wait) {
            meter.call(treatment, ns, caller.inside_call_ns());
        }
        if let Some((function, tally)) = self.recorded_as {
            tally.add(ns, failed, has_record);
            if has_record {
                self.record(function, start, end);
            }
        }
        if self.edges > 0
            && let Ok(mut edges) = caller.edges.try_borrow_mut()
        {
            let first = edges.len().saturating_sub(self.edges as usize);
            edges.truncate(first);
        }
        let subscribers = caller.session.plugins.subscribers;
        if subscribers.want_calls() {
            self.take_id();
            subscribers.publish_call(self, end);
        }
        has_record && !self.is_nested()
    }

    /// Gives the call a correlation id, unless it has one.
    #[inline]
    pub fn take_id(&mut self) {
        if self.correlation == 0 {
            self.correlation = self.caller.session.ids.next();
        }
    }

    fn record(&mut self, function: FunctionId, start: HostTime, end: HostTime) {
        let session = self.caller.session;
        if self.matters && self.detail.site == SiteId::default() {
            self.detail.site = self.caller.site();
        }
        if self.is_nested() {
            self.detail.traits |= Traits::NESTED;
        }
        self.take_id();
        let edges = self.caller.edges.try_borrow();
        let edges = edges.as_deref().map_or(&[][..], Vec::as_slice);
        if let Some(recorder) = session.recorder() {
            recorder.call(
                &Call {
                    function,
                    thread: self.caller.thread(),
                    correlation: self.correlation,
                    start,
                    end,
                    detail: self.detail,
                },
                &edges[edges.len().saturating_sub(self.edges as usize)..],
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::testing::Recorded;

    const fn function(name: &'static str, class: Class, index: u16) -> ApiFunction {
        let api = Api::OpenCl;
        ApiFunction {
            name,
            api,
            class,
            index,
        }
    }

    static QUERY: ApiFunction = function("clGetEventInfo", Class::Other, 0);
    static FINISH: ApiFunction = function("clFinish", Class::Wait, 1);

    /// Makes a call that takes `ns`.
    fn call(session: &'static Session, function: &'static ApiFunction, ns: u64, status: i32) {
        let mut call = session.enter(function).unwrap();
        call.detail.status = status;
        call.leave_at(HostTime(call.start.0 + ns));
    }

    #[test]
    fn all_calls_are_totalled_and_those_that_matter_are_recorded() {
        let recorded = Recorded::new(&[]);
        for (function, ns, status) in [
            (&QUERY, 7, 0),
            (&QUERY, 11, -58),
            (&QUERY, 5, 0),
            (&QUERY, 5, 0),
            (&QUERY, SLOW_NS, 0),
            (&FINISH, 3, 0),
        ] {
            call(recorded.session, function, ns, status);
        }
        let (definitions, calls) = recorded.calls();
        let lengths = calls.iter().map(|call| call.end.0 - call.start.0);
        assert!(lengths.eq([11, 5, SLOW_NS, 3]));
        assert!(
            calls
                .iter()
                .all(|call| definitions.sites.contains_key(&call.detail.site))
        );
        let totals = definitions.calls[&calls[0].function];
        assert_eq!(
            (totals.calls, totals.total_ns, totals.errors),
            (5, SLOW_NS + 28, 1)
        );
        assert_eq!((totals.unrecorded, totals.unrecorded_ns), (2, 12));
        assert!(definitions.open_calls.is_empty());
    }

    #[test]
    fn the_api_trace_has_every_call_and_a_pause_has_none() {
        let recorded = Recorded::new(&[(wavemeter_recording::variables::API_TRACE, "1")]);
        call(recorded.session, &QUERY, 7, 0);
        recorded.session.set_paused(true);
        assert!(recorded.session.enter(&FINISH).is_none());
        assert_eq!(recorded.calls().1.len(), 1);
    }

    #[test]
    fn a_call_from_a_callback_is_nested_and_leaves_the_outer_one_open() {
        let recorded = Recorded::new(&[]);
        let outer = recorded.session.enter(&FINISH).unwrap();
        call(recorded.session, &QUERY, 1, -58);
        let (definitions, calls) = recorded.calls();
        assert_eq!(calls[0].detail.traits, Traits::NESTED);
        let open = definitions.open_calls[0];
        assert_eq!(
            (&*definitions.functions[&open.function].name, open.start),
            ("clFinish", outer.start)
        );
    }

    #[test]
    fn threads_that_come_and_go_share_one_tally() {
        let recorded = Recorded::new(&[]);
        let session = recorded.session;
        for _ in 0..300 {
            let work = move || {
                call(session, &QUERY, 1, 0);
                session.caller().unwrap().count_enqueued(1);
            };
            std::thread::spawn(work).join().unwrap();
        }
        let reader = recorded.reader();
        assert_eq!(reader.header.enqueued, Some(300));
        assert!(
            reader
                .definitions
                .calls
                .values()
                .map(|totals| totals.calls)
                .eq([300])
        );
        assert!(session.recorder().unwrap().path().metadata().unwrap().len() < 12_000);
    }
}
