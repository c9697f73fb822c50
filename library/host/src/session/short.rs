//! The short way through a call that only adds to its thread's open interval.
//!
//! Nearly all calls of a sampled run take it. The full bookkeeping of an [`InCall`] would cost 8% of
//! a tiny launch on a GPU, which is more than the whole budget.

use super::calls::{Position, SLOW_NS};
use super::commands::{Counted, Signature};
use super::{ApiFunction, Caller, InCall, Session};
use wavemeter_recording::{CallTally, Class, FunctionId, HostTime, SiteId};

/// Of calls that are clocked in part, one in this many is, and stands for the others. It is a prime,
/// which a kernel's number of arguments is unlikely to share.
const CLOCKED: u32 = 31;
/// Of all short calls, one in this many has our own time measured.
const MEASURED: u32 = 127;
/// One that takes longer has lost its core, and stands only for itself.
const TYPICAL_NS: u64 = 10_000;

/// How a call may be dealt with.
pub enum Way {
    Full,
    Short(ShortCall),
    /// Nobody wants it.
    Paused,
}

/// A call between [`ShortCall::enter`] and either [`ShortCall::leave`] or [`ShortCall::into_full`].
#[derive(Clone, Copy)]
pub struct ShortCall {
    caller: &'static Caller,
    function: &'static ApiFunction,
    recorded_as: (FunctionId, CallTally),
    start: HostTime,
    /// How many calls its time stands for. 0 if it is not clocked.
    weight: u32,
    /// Our time before the runtime got it, if that is being measured.
    own_ns: Option<u64>,
    counted: Option<Counted>,
}

impl Session {
    /// Nothing has happened yet to a short call, so it may still take the full way.
    #[inline(always)]
    pub fn way(&'static self, function: &'static ApiFunction) -> Way {
        self.way_clocked(function, false)
    }

    /// `in_part` is for the functions of [`wavemeter_recording::CLOCKED_IN_PART`].
    #[inline(always)]
    pub fn way_clocked(&'static self, function: &'static ApiFunction, in_part: bool) -> Way {
        if self.settings.switch.has_changed() || self.launches_are_observed() {
            return Way::Full;
        }
        if self.paused() {
            return Way::Paused;
        }
        let Some(caller) = self.known_caller() else {
            return Way::Full;
        };
        if !caller.intervals.admits_short_calls() || caller.is_in_call() {
            return Way::Full;
        }
        let (turn, mut own_ns) = (caller.unmeasured.get() + 1, None);
        caller.unmeasured.set(turn);
        if turn == MEASURED {
            caller.unmeasured.set(0);
            own_ns = Some(0);
            caller.start_stopwatch();
        }
        let mut weight = 1;
        if in_part {
            let turn = caller.unclocked.get() + 1;
            caller.unclocked.set(if turn == CLOCKED { 0 } else { turn });
            weight = if turn == CLOCKED { CLOCKED } else { 0 };
        }
        let start = if weight == 0 {
            HostTime(0)
        } else {
            caller.clock.now()
        };
        match caller.tally_of(function) {
            Some(recorded_as) if caller.intervals.reaches(start) => Way::Short(ShortCall {
                caller,
                function,
                recorded_as,
                start,
                weight,
                own_ns,
                counted: None,
            }),
            _ => Way::Full,
        }
    }
}

impl ShortCall {
    /// Counts the call's command, if one like it has been counted. Then the call must be entered.
    #[inline(always)]
    pub fn count(&mut self, signature: &Signature) -> Option<Counted> {
        self.counted = self.caller.count_like_before(signature);
        self.counted
    }

    #[inline(always)]
    pub fn enter(&mut self) {
        if self.weight > 0 {
            self.stand_in_call();
        }
        if let Some(own_ns) = &mut self.own_ns {
            *own_ns = self.caller.lap_ns();
        }
    }

    #[inline(always)]
    fn stand_in_call(&self) {
        self.caller.stand_at(Position {
            function: self.recorded_as.0,
            start: self.start,
            // A report says where a wait hangs.
            site: match self.function.class {
                Class::Wait => self.caller.site(),
                _ => SiteId::default(),
            },
            is_in_call: true,
            ..Position::default()
        });
    }

    /// Call it as soon as the runtime has returned. `Err` if the call took too long to stay short.
    #[inline(always)]
    pub fn end(&self) -> Result<HostTime, HostTime> {
        if self.own_ns.is_some() {
            self.caller.start_stopwatch();
        }
        if self.weight == 0 {
            return Ok(self.start);
        }
        let end = self.caller.clock.now().max(self.start);
        match end.0 - self.start.0 < SLOW_NS && self.caller.intervals.reaches(self.start) {
            true => Ok(end),
            false => Err(end),
        }
    }

    /// For a call that has succeeded.
    #[inline(always)]
    pub fn leave(self, end: HostTime) {
        let (caller, class, ns) = (self.caller, self.function.class, end.0 - self.start.0);
        let weighted = |ns, weight: u32| ns * u64::from(if ns < TYPICAL_NS { weight } else { 1 });
        let ns = weighted(ns, self.weight);
        if self.weight > 0 {
            caller.stand_at(Position::default());
            if class != Class::Other {
                caller.polls.forget();
            }
            let commands = u32::from(self.counted.is_some());
            (caller.intervals).extend(end, ns, commands, class == Class::Wait);
        }
        self.recorded_as.1.add(ns, false, false);
        if let Some(own_ns) = self.own_ns {
            (caller.intervals).add_tracing(weighted(own_ns + caller.lap_ns(), MEASURED));
        }
    }

    /// For a call that needs more after all. Its command is taken back if it `failed`.
    #[inline(always)]
    pub fn into_full(mut self, failed: bool) -> InCall {
        if self.weight == 0 {
            self.start = HostTime::now();
        }
        self.caller.start_stopwatch();
        let (recorded_as, outer) = (Some(self.recorded_as), Position::default());
        let mut call = InCall::new(self.caller, self.function, recorded_as, self.start, outer);
        call.counted = u32::from(self.counted.is_some());
        if let Some(counted) = self.counted.filter(|_| failed) {
            call.uncount(counted);
        }
        call
    }
}
