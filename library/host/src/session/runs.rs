//! Under `--overhead`, runs of like calls that are only counted.
//!
//! After a driver's call, little of ours is still in the cache, and a lock and two readings of the
//! clock cost 5% of a tiny launch. So the call that is examined also stands for the next few like it
//! on its thread. Those take no lock and read no clock, and are taken to last as long as it did.

use super::calls::Position;
use super::{Caller, InCall, Session};
use std::cell::Cell;
use wavemeter_recording::{CallTally, FunctionId, Geometry, HostTime, UntimedTally};

const PLACE_BITS: u32 = 5;
/// With the examined call this makes a prime, which a program's rhythm is unlikely to share.
const LONGEST: u32 = 126;
/// A call that takes longer has waited for something, and stands for no other.
const TYPICAL_NS: u64 = 100_000;

/// What launches must have in common to be counted alike.
#[derive(Clone, Copy, Default)]
pub struct Likeness([u64; 8]);

impl Likeness {
    /// `version` changes when one of the `handles` may have come to mean something else.
    #[inline(always)]
    pub fn new(handles: [usize; 2], version: u64, geometry: Geometry, lds_bytes: u32) -> Self {
        let ([x, y, z], [wide, high, deep]) = (geometry.grid, geometry.workgroup);
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let ([place, kernel], group) = (handles.map(|it| it as u64), pair(wide, high));
        Self([
            place,
            kernel,
            version,
            x,
            y,
            z,
            group,
            pair(deep, lds_bytes),
        ])
    }

    /// Without a branch for each word, or a call of `memcmp`.
    #[inline(always)]
    fn is(&self, other: &Self) -> bool {
        let words = self.0.iter().zip(other.0);
        words.fold(0, |differ, (its, others)| differ | its ^ others) == 0
    }
}

#[derive(Default)]
pub(super) struct Runs {
    launches: [Run; 1 << PLACE_BITS],
    arguments: Run,
}

#[derive(Default)]
#[repr(align(64))]
pub struct Run {
    likeness: Cell<Likeness>,
    left: Cell<u32>,
    /// It doubles while runs are used up. One that is not would waste untimed turns.
    longest: Cell<u32>,
    launches: Cell<Option<UntimedTally>>,
    /// Set when the examined call has returned.
    model: Cell<Option<Model>>,
}

#[derive(Clone, Copy)]
struct Model {
    function: FunctionId,
    tally: CallTally,
    ns: u64,
    end: HostTime,
}

/// A call of a run, which the runtime has yet to answer.
#[derive(Clone, Copy)]
pub struct Repeat {
    caller: &'static Caller,
    run: &'static Run,
}

impl Runs {
    #[inline]
    fn place(&self, likeness: &Likeness) -> &Run {
        let [place, kernel, _, x, y, ..] = likeness.0;
        let mixed = place ^ kernel << 1 ^ x ^ y << 24;
        let spread = mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        &self.launches[(spread >> (u64::BITS - PLACE_BITS)) as usize]
    }
}

impl Session {
    /// Counts a launch, if it belongs to a run.
    #[inline(always)]
    pub fn repeat_launch(&'static self, likeness: &Likeness) -> Option<Repeat> {
        let caller = self.known_caller()?;
        let run = caller.runs.as_ref()?.place(likeness);
        let is_like = run.likeness.get().is(likeness);
        let repeat = is_like.then_some(Repeat { caller, run })?.enter()?;
        repeat.count(1);
        Some(repeat)
    }

    /// Takes a call that sets a kernel's argument, if it belongs to a run.
    #[inline(always)]
    pub fn repeat_argument(&'static self) -> Option<Repeat> {
        let caller = self.known_caller()?;
        let run = &caller.runs.as_ref()?.arguments;
        Repeat { caller, run }.enter()
    }
}

impl Repeat {
    #[inline(always)]
    fn enter(self) -> Option<Self> {
        let (Self { caller, run }, session) = (self, self.caller.session);
        let (left, model) = (run.left.get().checked_sub(1)?, run.model.get()?);
        if caller.is_in_call() || session.settings.switch.has_changed() || session.paused() {
            return None;
        }
        run.left.set(left);
        caller.move_to(Position {
            function: model.function,
            start: model.end,
            is_in_call: true,
            ..Position::default()
        });
        Some(self)
    }

    #[inline(always)]
    fn count(self, launches: i64) {
        if let Some(tally) = self.run.launches.get() {
            tally.add(launches);
            self.caller.count_enqueued(launches);
        }
    }

    /// A call that failed is not counted: enter it anew, since it needs a record.
    #[inline(always)]
    pub fn leave(self, succeeded: bool) {
        self.caller.move_to(Position::default());
        match self.run.model.get() {
            Some(model) if succeeded => model.tally.add(model.ns, false, false),
            _ => self.count(-1),
        }
    }
}

impl InCall {
    /// `None` if each call is wanted. A call from within another leaves that one's run alone.
    fn runs(&self) -> Option<&'static Runs> {
        let session = self.caller.session;
        let is_wanted = session.settings.api_trace || session.plugins.subscribers.want_calls();
        (self.caller.runs.as_deref()).filter(|_| !is_wanted && !self.is_nested())
    }

    /// Plans a run after this untimed launch. `draw` says how many of the next launches, up to a
    /// limit, are untimed too.
    pub fn plan_run(
        &self,
        likeness: &Likeness,
        tally: UntimedTally,
        draw: impl FnOnce(u32) -> u32,
    ) -> Option<&'static Run> {
        let run = self.runs()?.place(likeness);
        let was_used_up = run.likeness.replace(*likeness).is(likeness) && run.left.get() == 0;
        let longest = LONGEST.min(2 * run.longest.get() + 1) * u32::from(was_used_up);
        run.longest.set(longest);
        run.left.set(draw(longest));
        let owner = std::ptr::from_ref(self.caller).addr() as u64;
        run.launches.set(Some(tally.claim(owner)));
        run.model.set(None);
        Some(run)
    }

    /// Counts the launch of this call, if it belongs to a run. This is for a tracer that learns
    /// what is launched only in the middle of the call.
    #[inline]
    pub fn join_run(&self, likeness: &Likeness) -> Option<()> {
        let (caller, run) = (self.caller, self.runs()?.place(likeness));
        let left = run.left.get().checked_sub(1);
        run.left
            .set(left.filter(|_| run.likeness.get().is(likeness))?);
        Repeat { caller, run }.count(1);
        Some(())
    }

    /// Lets a planned run go ahead, now that this call has succeeded at `end`.
    pub fn lead(&self, run: &Run, end: HostTime) {
        let ns = end.0.saturating_sub(self.start.0);
        let model = self.recorded_as.map(|(function, tally)| Model {
            function,
            tally,
            ns,
            end,
        });
        run.model.set(model.filter(|_| ns < TYPICAL_NS));
    }

    /// This call has set an argument, and ended at `end`.
    #[inline]
    pub fn lead_arguments(&self, end: HostTime) {
        if let Some(Runs { arguments, .. }) = self.runs() {
            // The first calls are cold, and would be poor models for many.
            let longest = arguments.longest.get();
            arguments.longest.set(LONGEST.min(longest + 1));
            arguments.left.set(longest);
            self.lead(arguments, end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::ApiFunction;
    use crate::session::testing::Recorded;
    use wavemeter_recording::variables::OVERHEAD;
    use wavemeter_recording::{Api, Class, Shape};

    static LAUNCH: ApiFunction = ApiFunction {
        name: "launch",
        api: Api::OpenCl,
        class: Class::Launch,
        index: 0,
    };

    /// As a tracer does it. Returns whether the call was examined.
    fn launch(session: &'static Session, tally: UntimedTally, kernel: u64) -> bool {
        let repeat = session.repeat_launch(&Likeness([kernel; 8]));
        if repeat.inspect(|repeat| repeat.leave(true)).is_some() {
            return false;
        }
        if let Some(mut call) = session.enter(&LAUNCH) {
            let (run, end) = (
                call.plan_run(&Likeness([kernel; 8]), tally, |most| most),
                call.start,
            );
            tally.add(1);
            call.caller.count_enqueued(1);
            run.inspect(|run| call.lead(run, end));
            call.leave_at(end);
        }
        true
    }

    #[test]
    fn threads_that_share_a_tally_count_every_launch_and_examine_few() {
        let recorded = Recorded::new(&[(OVERHEAD, "5")]);
        let (session, recorder) = (recorded.session, recorded.session.recorder().unwrap());
        let tally = recorder.untimed_tally(&Shape::default(), None);
        let storm = || {
            let examined = (0..50_000).filter(|_| launch(session, tally.unwrap(), 1));
            assert!((390..410).contains(&examined.count()));
        };
        std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(storm)).map(drop));
        let reader = recorded.reader();
        assert_eq!(reader.header.enqueued, Some(150_000));
        assert!(reader.definitions.untimed().map(|it| it.2).eq([150_000]));
        let calls = reader.definitions.calls.values().map(|it| it.calls);
        assert!(calls.eq([150_000]));
    }

    #[test]
    fn a_failure_a_pause_and_another_kernel_are_not_counted_by_a_run() {
        let recorded = Recorded::new(&[(OVERHEAD, "5")]);
        let (session, recorder) = (recorded.session, recorded.session.recorder().unwrap());
        let tally = recorder.untimed_tally(&Shape::default(), None);
        (0..20).for_each(|_| _ = launch(session, tally.unwrap(), 1));
        assert!(session.repeat_launch(&Likeness([2; 8])).is_none());
        let refused = session.repeat_launch(&Likeness([1; 8])).unwrap();
        assert!(
            session.repeat_launch(&Likeness([1; 8])).is_none(),
            "from a callback"
        );
        refused.leave(false);
        session.set_paused(true);
        assert!(session.repeat_launch(&Likeness([1; 8])).is_none());
        let reader = recorded.reader();
        assert!(reader.definitions.untimed().map(|it| it.2).eq([20]));
        assert_eq!(reader.header.enqueued, Some(20));
        assert!(reader.definitions.open_calls.is_empty());
    }
}
