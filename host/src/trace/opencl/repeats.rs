//! Under `--overhead`, runs of like launches that are only counted.
//!
//! After a driver's call, little of ours is still in the cache, and a lock and two readings of the
//! clock cost 5% of a tiny launch. So the launch that is examined also decides for the next few of
//! the same kernel and size on its thread. Those take no lock and read no clock; their calls are
//! taken to last as long as the one that was examined.

use super::Tracer;
use super::command::Work;
use super::hook::describe_failure;
use crate::session::{ApiFunction, InCall, Repetition};
use std::cell::RefCell;
use wavemeter_opencl::{Kernel, Queue, Status};
use wavemeter_recording::{Geometry, HostTime, UntimedTally};

const PLACE_BITS: u32 = 3;
const LONGEST_RUN: u32 = 31;

thread_local! {
    static RUNS: RefCell<[Option<Run>; 1 << PLACE_BITS]> = const { RefCell::new([None; _]) };
}

/// What launches must have in common to be counted alike.
#[derive(Clone, Copy, PartialEq)]
pub struct Likeness {
    /// The tracer, the queue and the kernel.
    addresses: [usize; 3],
    /// These change when an address may have come to mean another.
    versions: [u64; 2],
    geometry: Geometry,
}

#[derive(Clone, Copy)]
struct Run {
    likeness: Likeness,
    tally: UntimedTally,
    left: u32,
    /// It doubles while runs are used up. One that is not would waste untimed turns.
    longest: u32,
    /// Set when the examined call has returned.
    call: Option<Repetition>,
}

impl Likeness {
    #[inline]
    pub fn of(tracer: &Tracer, queue: Queue<'_>, kernel: Kernel<'_>, geometry: Geometry) -> Self {
        Self {
            addresses: [std::ptr::from_ref(tracer).addr(), queue.id(), kernel.id()],
            versions: [tracer.queues.created(), tracer.kernels.version(kernel)],
            geometry,
        }
    }

    #[inline]
    fn place(&self) -> usize {
        let ([_, queue, kernel], [x, y, _]) = (self.addresses, self.geometry.grid);
        super::spread(queue ^ kernel << 1 ^ (x ^ y << 24) as usize, PLACE_BITS)
    }

    /// Begins a run after an untimed launch, and returns its place. `draw` says how many of the
    /// next launches, up to a limit, are untimed too.
    pub fn begin_run(self, tally: UntimedTally, draw: impl FnOnce(u32) -> u32) -> Option<usize> {
        RUNS.with(|runs| {
            let run = &mut runs.try_borrow_mut().ok()?[self.place()];
            let earlier = run.filter(|run| run.likeness == self && run.left == 0);
            let longest = earlier.map_or(0, |run| LONGEST_RUN.min(2 * run.longest + 1));
            *run = Some(Run {
                likeness: self,
                tally,
                left: draw(longest),
                longest,
                call: None,
            });
            Some(self.place())
        })
    }
}

/// Lets the run at `place` go ahead, now that its first call has succeeded at `end`.
pub fn confirm(place: usize, call: &InCall, end: HostTime) {
    RUNS.with(|runs| {
        if let Ok(Some(run)) = runs.try_borrow_mut().as_mut().map(|runs| &mut runs[place]) {
            run.call = call.repetition(end);
        }
    });
}

/// A launch of a run, which the runtime has yet to answer.
pub struct Repeat {
    tracer: &'static Tracer,
    tally: UntimedTally,
    call: Repetition,
}

impl Repeat {
    /// Counts the launch, if it belongs to a run.
    #[inline(always)]
    pub fn enter<'a>(queue: Queue<'_>, work: impl FnOnce() -> Work<'a>) -> Option<Self> {
        let tracer = Tracer::current();
        tracer.session.settings.overhead?;
        let work = work();
        let likeness = Likeness::of(tracer, queue, work.kernel?, work.geometry);
        let place = likeness.place();
        let mut taken = None;
        RUNS.with(|runs| {
            if let Ok(mut runs) = runs.try_borrow_mut()
                && let Some(run) = &mut runs[place]
                && run.left > 0
                && run.likeness == likeness
                && let Some(call) = &run.call
            {
                run.left -= 1;
                taken = Some((run.tally, *call));
            }
        });
        let (tally, call) = taken?;
        let call = call.enter()?;
        tally.add(1);
        call.caller.count_enqueued(1);
        Some(Self {
            tracer,
            tally,
            call,
        })
    }

    #[inline(always)]
    pub fn leave(self, function: &'static ApiFunction, status: Status) {
        self.call.leave(status.is_ok());
        if !status.is_ok() {
            self.take_back(function, status);
        }
    }

    #[cold]
    fn take_back(self, function: &'static ApiFunction, status: Status) {
        self.tally.add(-1);
        self.call.caller.count_enqueued(-1);
        if let Some(mut call) = self.tracer.session.enter(function) {
            describe_failure(self.tracer, &mut call, status);
            call.leave();
        }
    }
}
