//! One kernel or copy at a time, across all queues and CPU devices, since they share the threads.

use super::launch::HeldCommand;
use crate::counting::watchdog::{GRACE, Watchdog};
use crate::os;
use crate::session::Session;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};
use wavemeter_hsa::{QueueId, Serializer};
use wavemeter_locks::{Condvar, Mutex, MutexGuard, rank};
use wavemeter_opencl::Queue;

/// The longest that a call waits for another, which may be running the program's callback.
const LONGEST_DELAY: Duration = Duration::from_secs(1);

pub struct CpuTurns {
    session: &'static Session,
    state: Mutex<rank::Turns, State>,
    passed: Condvar,
    watched: Once,
}

struct State {
    serializer: Serializer<Arc<HeldCommand>>,
    watchdog: Watchdog,
    /// The queues on which a command of ours is not yet followed by the program's.
    entering: Vec<usize>,
}

/// Keeps other threads off a queue. A command that came in between would wait for its turn ahead of
/// the one that has it.
pub struct Entering(&'static CpuTurns, usize);

impl Drop for Entering {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        let position = state.entering.iter().position(|&queue| queue == self.1);
        position.map(|position| state.entering.swap_remove(position));
        self.0.passed.notify_all();
    }
}

/// Each launch is a lane of its own, as an out-of-order queue gives no order to rely on.
fn lane(held: &Arc<HeldCommand>) -> QueueId {
    QueueId(Arc::as_ptr(held) as u64)
}

fn grant(mut state: MutexGuard<rank::Turns, State>) {
    if let Some(held) = state.serializer.grant().map(|(_, held)| held.clone()) {
        state.watchdog.turn_given();
        drop(state);
        held.admit();
    }
}

impl CpuTurns {
    pub fn new(session: &'static Session) -> Self {
        let state = State {
            serializer: Serializer::default(),
            watchdog: Watchdog::new(session.settings.patience),
            entering: Vec::new(),
        };
        Self {
            session,
            state: Mutex::new(state),
            passed: Condvar::default(),
            watched: Once::new(),
        }
    }

    pub fn enter(&'static self, queue: Queue<'_>) -> Entering {
        let mut state = self.state.lock();
        let is_taken = |state: &mut State| state.entering.contains(&queue.id());
        self.passed.wait_while(&mut state, LONGEST_DELAY, is_taken);
        state.entering.push(queue.id());
        Entering(self, queue.id())
    }

    /// Lets a kernel that is ready go, at once or when those before it have finished.
    pub fn ask(&'static self, held: Arc<HeldCommand>) {
        let (lane, mut state) = (lane(&held), self.state.lock());
        let has_to_wait = !state.serializer.is_idle();
        state.serializer.submit(lane, held, true);
        state.serializer.progress(lane);
        grant(state);
        if has_to_wait {
            self.watched.call_once(|| self.watch());
        }
    }

    /// Reads the counters of a kernel that has finished, and lets the next one go.
    pub fn pass(&self, held: &Arc<HeldCommand>) {
        let counts = held.read();
        let mut state = self.state.lock();
        let finished = state.serializer.progress(lane(held));
        // The lane stays until the record is written, so that an exit waits for it.
        state.serializer.submit(lane(held), held.clone(), true);
        drop(state);
        if let Some(counts) = counts {
            held.record(counts, finished.is_some_and(|finished| finished.ran_alone));
        }
        let mut state = self.state.lock();
        state.serializer.remove_queue(lane(held)).for_each(drop);
        self.passed.notify_all();
        grant(state);
    }

    /// Starts the thread that asks the watchdog.
    fn watch(&'static self) {
        let body = move || {
            while !os::outlived_the_program() {
                let mut state = self.state.lock();
                let State {
                    serializer,
                    watchdog,
                    ..
                } = &mut *state;
                let (warning, period) = (
                    watchdog.check(serializer, Instant::now()),
                    watchdog.period(),
                );
                grant(state);
                warning.inspect(|warning| self.session.warn(warning));
                std::thread::sleep(period);
            }
        };
        if let Err(error) = os::spawn("wavemeter-cpu", body) {
            self.session.warn(format!(
                "cannot start a thread ({error}), so kernels that wait for each other would hang. \
                 Raise the limit on processes (ulimit -u)."
            ));
        }
    }

    /// At exit. A program that has waited for its last kernel's event is just ahead of our reading.
    pub fn finish(&self) {
        let is_busy = |state: &mut State| !state.serializer.is_idle();
        self.passed
            .wait_while(&mut self.state.lock(), GRACE, is_busy);
    }
}
