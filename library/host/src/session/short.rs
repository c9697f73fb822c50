//! The short way through a call that only adds to its thread's open interval.
//!
//! Nearly all calls of a sampled run take it. The full bookkeeping of an [`InCall`] would cost 8% of
//! a tiny launch on a GPU, which is more than the whole budget.

use super::calls::{Position, SLOW_NS};
use super::commands::{Counted, Signature};
use super::{ApiFunction, Caller, InCall, Session};
use std::cell::Cell;
use std::hint::cold_path;
use wavemeter_recording::{CallTally, Class, FunctionId, HostTime, SiteId};

/// Of calls that are clocked in part, one in this many is, and stands for the others. It is a prime,
/// which a kernel's number of arguments is unlikely to share.
const CLOCKED: u32 = 31;
/// Of all short calls, one in this many has our own time measured.
const MEASURED: u32 = 127;
/// One that takes longer has lost its core, and stands only for itself.
const TYPICAL_NS: u64 = 10_000;

/// How a call may be dealt with.
#[derive(Clone, Copy)]
pub enum Way {
    Full,
    /// If [`ShortCall::new`] agrees.
    Short(&'static Caller),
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
    counted: Option<Counted>,
}

impl Session {
    #[inline(always)]
    pub fn way(&'static self) -> Way {
        if self.settings.switch.has_changed() || self.launches_are_observed() {
            cold_path();
            return Way::Full;
        }
        if self.paused() {
            return Way::Paused;
        }
        match self.known_caller() {
            Some(it) if it.intervals.admits_short_calls() && !it.is_in_call() => Way::Short(it),
            _ => Way::Full,
        }
    }
}

impl ShortCall {
    /// Nothing has happened yet to a new one, so it may still take the full way. `in_part` is for
    /// the functions of [`wavemeter_recording::CLOCKED_IN_PART`].
    #[inline(always)]
    pub fn new(
        caller: &'static Caller,
        function: &'static ApiFunction,
        in_part: bool,
    ) -> Option<Self> {
        if is_turn(&caller.unmeasured, MEASURED) {
            caller.start_stopwatch();
        }
        let weight = match in_part {
            true => CLOCKED * u32::from(is_turn(&caller.unclocked, CLOCKED)),
            false => 1,
        };
        let start = match weight {
            0 => HostTime(0),
            _ => caller.clock.now(),
        };
        Some(Self {
            caller,
            function,
            recorded_as: caller.known_tally(function)?,
            start: caller.intervals.reaches(start).then_some(start)?,
            weight,
            counted: None,
        })
    }

    /// Whether our own time in it is measured.
    #[inline(always)]
    fn is_measured(&self) -> bool {
        let is_measured = self.caller.unmeasured.get() == 0;
        if is_measured {
            cold_path();
        }
        is_measured
    }

    /// Counts the call's command, if one like it has been counted. Then the call must be entered.
    #[inline(always)]
    pub fn count(&mut self, signature: &Signature) -> Option<Counted> {
        self.counted = self.caller.count_like_before(signature);
        self.counted
    }

    #[inline(always)]
    pub fn enter(&self) {
        if self.weight > 0 {
            self.stand_in_call();
        }
        if self.is_measured() {
            self.add_own_time();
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
        if self.is_measured() {
            self.caller.start_stopwatch();
        }
        if self.weight == 0 {
            return Ok(self.start);
        }
        let end = self.caller.clock.now().max(self.start);
        match end.0 - self.start.0 < SLOW_NS && self.caller.intervals.reaches(self.start) {
            true => Ok(end),
            false => {
                cold_path();
                Err(end)
            }
        }
    }

    /// For a call that has succeeded.
    #[inline(always)]
    pub fn leave(self, end: HostTime) {
        let (caller, class, ns) = (self.caller, self.function.class, end.0 - self.start.0);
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
        if self.is_measured() {
            self.add_own_time();
        }
    }

    #[inline(always)]
    fn add_own_time(&self) {
        (self.caller.intervals).add_tracing(weighted(self.caller.lap_ns(), MEASURED));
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

/// Counts in `since`, and is true once in every `period` times. The count is then 0.
#[inline(always)]
fn is_turn(since: &Cell<u32>, period: u32) -> bool {
    since.set(since.get() + 1);
    if since.get() < period {
        return false;
    }
    cold_path();
    since.set(0);
    true
}

#[inline(always)]
fn weighted(ns: u64, weight: u32) -> u64 {
    ns * u64::from(if ns < TYPICAL_NS { weight } else { 1 })
}
