//! Measures the time that a thread of the program spends in our code, so that a report can take it
//! out of the run. What timing a command costs the runtime itself is the subject of [`super::cost`].
//!
//! A tracer runs the stopwatch around each part of its work. The time goes to the thread's skipped
//! interval if one is open, and otherwise into a record for each batch of recorded calls.

use super::Caller;
use std::cell::Cell;
use wavemeter_recording::{HostTime, TracingTime};

/// A batch ends at so many calls, or so much of our time.
const BATCH_CALLS: u32 = 64;
const BATCH_NS: u64 = 1_000_000;
/// A longer piece of our work has a record of its own, which says where it lies. A report would take
/// it for work of the program's.
const LONG_NS: u64 = 50_000;

#[derive(Default)]
pub(super) struct Stopwatch {
    started: Cell<u64>,
    /// Since the thread's latest recorded call, and within the call that it is in.
    outside_ns: Cell<u64>,
    inside_ns: Cell<u64>,
    batch: Cell<TracingTime>,
}

impl Caller {
    /// Our code takes over from the program or the runtime.
    #[inline(always)]
    pub fn start_stopwatch(&self) {
        self.stopwatch.started.set(self.clock.now().0);
    }

    #[inline(always)]
    pub(super) fn lap_ns(&self) -> u64 {
        let now = self.clock.now().0;
        now.saturating_sub(self.stopwatch.started.replace(now))
    }

    /// Ends a part of our work that lies between the start and the end of the call's record.
    #[inline(always)]
    pub fn stop_inside_call(&self) {
        let ns = self.lap_ns();
        self.stopwatch.inside_ns.update(|sum| sum + ns);
    }

    /// Ends a part of our work that would pass for the program's own code, and gives its length.
    #[inline(always)]
    pub(super) fn stop_outside_call(&self) -> u64 {
        let ns = self.lap_ns();
        self.stopwatch.outside_ns.update(|sum| sum + ns);
        ns
    }

    /// Our time within the call so far.
    pub(super) fn inside_call_ns(&self) -> u64 {
        self.stopwatch.inside_ns.get()
    }

    /// The call has ended. It began at `recorded` if it has a record outside a skipped interval.
    #[inline(always)]
    pub(super) fn book_call(&self, recorded: Option<HostTime>) {
        let watch = &self.stopwatch;
        let inside_ns = watch.inside_ns.take();
        let Some(start) = recorded else {
            return watch.outside_ns.update(|sum| sum + inside_ns);
        };
        if inside_ns >= LONG_NS {
            self.end_batch();
        }
        let mut batch = watch.batch.get();
        if batch.calls == 0 {
            batch.start = start;
        }
        batch.calls += 1;
        batch.inside_ns += inside_ns;
        batch.outside_ns += watch.outside_ns.take();
        watch.batch.set(batch);
        let is_long = inside_ns >= LONG_NS || batch.inside_ns + batch.outside_ns >= BATCH_NS;
        if is_long || batch.calls == BATCH_CALLS {
            self.end_batch();
        }
    }

    /// Ends our work after a call that returned at `end`.
    #[inline(always)]
    pub(super) fn book_return(&self, end: HostTime) {
        let (ns, watch) = (self.stop_outside_call(), &self.stopwatch);
        if self.intervals.reaches(end) {
            self.intervals.add_tracing(watch.outside_ns.take());
            if watch.batch.get().calls > 0 {
                self.end_batch();
            }
        } else if ns >= LONG_NS {
            self.book_outside();
        }
    }

    /// Ends our work at the process's exit.
    pub(super) fn book_exit(&self) {
        self.stop_outside_call();
        self.book_outside();
    }

    #[cold]
    fn book_outside(&self) {
        self.end_batch();
        self.stopwatch.batch.set(TracingTime {
            start: HostTime::now(),
            outside_ns: self.stopwatch.outside_ns.take(),
            ..TracingTime::default()
        });
        self.end_batch();
    }

    /// Our time so far was hidden in a wait.
    pub(super) fn forget_stopwatch(&self) {
        self.stopwatch.outside_ns.set(0);
    }

    #[cold]
    pub(super) fn end_batch(&self) {
        let (batch, thread) = (self.stopwatch.batch.take(), self.thread());
        let is_empty = batch.inside_ns + batch.outside_ns == 0;
        if let Some(recorder) = self.session.recorder().filter(|_| !is_empty) {
            recorder.tracing_time(&TracingTime { thread, ..batch });
        }
    }
}
