//! The thread that records commands which the program does not wait for.
//!
//! A command is on disk within 100 ms of finishing: it is left to the program for [`PATIENCE`] and
//! looked at within a [`TICK`]. AMD's runtime needs one more, since it only completes events after
//! someone has asked about them. Patience pays: on NVIDIA's runtime, reading an event costs several
//! times more before the program's own wait than after it.

use super::Tracer;
use super::backlog::Reach;
use crate::os;
use std::sync::OnceLock;
use std::sync::atomic::{
    AtomicBool,
    Ordering::{Acquire, Relaxed, Release},
};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use wavemeter_recording::HostTime;

const TICK: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_millis(70);
/// A tick grows by this for each unfinished command of an out-of-order queue, since every sweep
/// asks about them all. So the thread's share of a core does not grow with them.
const TICK_PER_COMMAND: Duration = Duration::from_micros(1);
/// How often the thread asks whether it is the last one, and so must end.
const LAST_THREAD_CHECK: Duration = Duration::from_millis(250);
/// How long commands that are still running at exit get to finish.
const GRACE: Duration = Duration::from_millis(50);
/// How long exit waits for the thread. It is stuck if a signal handler called `exit` in the middle
/// of an OpenCL call.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Poller {
    thread: OnceLock<Option<Thread>>,
    ended: AtomicBool,
    awake: AtomicBool,
    exiting: AtomicBool,
}

impl Poller {
    /// Has the thread record what it can and end, while the runtimes still work. Waits after this
    /// still record their commands.
    pub fn finish(&self) {
        self.exiting.store(true, Relaxed);
        if let Some(Some(poller)) = self.thread.get() {
            poller.unpark();
            repeat_for(EXIT_LIMIT, || !self.ended.load(Acquire));
        }
    }
}

impl Tracer {
    /// Call this after adding a command to a queue.
    #[inline]
    pub(super) fn wake_poller(&'static self) {
        if !self.poller.awake.load(Relaxed) && !self.poller.exiting.load(Relaxed) {
            self.unpark_poller();
        }
    }

    #[cold]
    fn unpark_poller(&'static self) {
        let complain = |error: &_| {
            self.session.warn(format!(
                "cannot start a thread ({error}), so OpenCL commands are recorded only when the \
                 program waits for them. Raise the limit on processes (ulimit -u)."
            ));
        };
        let body = || {
            os::guard((), || self.poll());
            self.poller.ended.store(true, Release);
        };
        let spawn = || {
            let spawned = os::spawn("wavemeter-cl", body).inspect_err(complain);
            Some(spawned.ok()?.thread().clone())
        };
        self.poller.awake.store(true, Relaxed);
        if let Some(poller) = self.poller.thread.get_or_init(spawn) {
            poller.unpark();
        }
    }

    fn poll(&self) {
        let Poller { awake, exiting, .. } = &self.poller;
        let (mut tick, mut looked) = (TICK, Instant::now());
        let mut is_over = || {
            let is_due = looked.elapsed() >= LAST_THREAD_CHECK;
            if is_due {
                looked = Instant::now();
            }
            exiting.load(Relaxed) || is_due && os::outlived_the_program()
        };
        while !is_over() {
            thread::park_timeout(tick);
            let next = self.sweep(PATIENCE);
            tick = next.unwrap_or(TICK);
            if next.is_some() {
                continue;
            }
            // A command added before the second sweep is seen by it, and one added after sees the
            // flag: its queue's lock orders the two.
            awake.store(false, Relaxed);
            if self.sweep(PATIENCE).is_none() {
                while !awake.load(Relaxed) && !exiting.load(Relaxed) && !os::outlived_the_program()
                {
                    thread::park_timeout(LAST_THREAD_CHECK);
                }
            }
            awake.store(true, Relaxed);
        }
        repeat_for(GRACE, || self.sweep(Duration::ZERO).is_some());
    }

    /// Collects finished commands older than `patience`. If any command is left, it says when to
    /// look again.
    fn sweep(&self, patience: Duration) -> Option<Duration> {
        let overdue = HostTime(HostTime::now().0.saturating_sub(patience.as_nanos() as u64));
        let (mut left, mut asked) = (false, 0);
        for queue in self.queues.all() {
            let identity = queue.intake.lock().identity;
            let _chosen = identity.map(|identity| identity.runtime.choose());
            asked += queue.try_collect(Reach::EnqueuedBy(overdue));
            left |= queue.has_commands();
        }
        left.then(|| TICK.max(TICK_PER_COMMAND * asked as u32))
    }
}

fn repeat_for(limit: Duration, mut again: impl FnMut() -> bool) {
    let deadline = Instant::now() + limit;
    while again() && Instant::now() < deadline {
        wavemeter_locks::sleep(Duration::from_micros(200));
    }
}
