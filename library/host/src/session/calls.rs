//! The bookkeeping of one call to OpenCL or HIP, for both tracers.
//!
//! Every call is timed and added to its function's totals. Only those that matter get a record of
//! their own, unless the user asked for all: a storm of launches would double in size.

use super::{Caller, Session};
use wavemeter_recording::{
    Api, Call, CallDetail, CallTally, Class, FunctionId, HostTime, SiteId, Traits,
};

/// A call that takes this long matters, whatever it is.
const SLOW_NS: u64 = 500_000;

/// A function that a tracer sees.
pub struct ApiFunction {
    pub name: &'static str,
    pub api: Api,
    pub class: Class,
    /// Small, and not shared with another function of the same API.
    pub index: u16,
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
}

impl Session {
    /// Call it just before the runtime gets the call. `None` while nobody wants calls.
    #[inline(always)]
    pub fn enter(&'static self, function: &'static ApiFunction) -> Option<InCall> {
        self.follow_switch();
        if self.paused() {
            return None;
        }
        let caller = self.caller()?;
        let matters = matches!(
            function.class,
            Class::Build | Class::Allocation | Class::Wait
        );
        let mut detail = CallDetail::default();
        if matters {
            if function.class == Class::Build {
                crate::os::unloads::count();
            }
            detail.site = caller.site();
        }
        let recorded_as = caller.tally_of(function);
        let start = HostTime::now();
        let outer = caller.move_to(Position {
            function: recorded_as.map(|(id, _)| id).unwrap_or_default(),
            start,
            site: detail.site,
            traits: Traits::default(),
            is_in_call: true,
        });
        Some(InCall {
            caller,
            function,
            start,
            detail,
            correlation: 0,
            matters,
            recorded_as,
            outer,
        })
    }
}

impl InCall {
    /// Whether it is made from within another call.
    #[inline]
    pub(super) fn is_nested(&self) -> bool {
        self.outer.is_in_call
    }

    /// Call it as soon as the runtime has returned. `detail.status` must be set by now: any code
    /// but 0 counts as an error. Returns the time of the call's end.
    #[inline]
    pub fn leave(&mut self) -> HostTime {
        let end = HostTime::now();
        self.leave_at(end);
        end
    }

    /// For a tracer that has more to find out after the runtime has returned, at `end`.
    #[inline(always)]
    pub fn leave_at(&mut self, end: HostTime) {
        self.detail.traits |= self.caller.move_to(self.outer).traits;
        let ns = end.0.saturating_sub(self.start.0);
        let failed = self.detail.status != 0;
        self.matters |= ns >= SLOW_NS
            || self.detail.traits != Traits::PROBE && (failed || self.detail.traits.0 != 0);
        let has_record = self.matters || self.caller.session.settings.api_trace;
        if let Some((function, tally)) = self.recorded_as {
            tally.add(ns, failed, has_record);
            if has_record {
                self.record(function, end);
            }
        }
        let subscribers = self.caller.session.plugins.subscribers;
        if subscribers.want_calls() {
            self.take_id();
            subscribers.publish_call(self, end);
        }
    }

    fn take_id(&mut self) {
        if self.correlation == 0 {
            self.correlation = self.caller.session.ids.next();
        }
    }

    fn record(&mut self, function: FunctionId, end: HostTime) {
        let session = self.caller.session;
        if self.matters && self.detail.site == SiteId::default() {
            self.detail.site = self.caller.site();
        }
        if self.is_nested() {
            self.detail.traits |= Traits::NESTED;
        }
        self.take_id();
        if let Some(recorder) = session.recorder() {
            recorder.call(
                &Call {
                    function,
                    thread: self.caller.thread(),
                    correlation: self.correlation,
                    start: self.start,
                    end,
                    detail: self.detail,
                },
                &[],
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
            (&QUERY, SLOW_NS, 0),
            (&FINISH, 3, 0),
        ] {
            call(recorded.session, function, ns, status);
        }
        let (definitions, calls) = recorded.calls();
        let lengths = calls.iter().map(|call| call.end.0 - call.start.0);
        assert!(lengths.eq([11, SLOW_NS, 3]));
        assert!(
            calls
                .iter()
                .all(|call| definitions.sites.contains_key(&call.detail.site))
        );
        let totals = definitions.calls[&calls[0].function];
        assert_eq!(
            (totals.calls, totals.total_ns, totals.errors),
            (3, SLOW_NS + 18, 1)
        );
        assert_eq!((totals.unrecorded, totals.unrecorded_ns), (1, 7));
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
        assert!(session.recorder().unwrap().path().metadata().unwrap().len() < 8192);
    }
}
