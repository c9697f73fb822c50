//! The thread that records commands which the program does not wait for.
//!
//! A command is on disk within 100 ms of finishing: it is left to the program for [`PATIENCE`] and
//! looked at within a [`TICK`]. AMD's runtime needs one more, since it only completes events after
//! someone has asked about them. Patience pays: on NVIDIA's runtime, reading an event costs several
//! times more before the program's own wait than after it.

use super::backlog::Reach;
use super::queue::Queue;
use crate::os;
use crate::session::{self, PerProcess};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use wavemeter_recording::HostTime;

const TICK: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_millis(70);
/// How long commands that are still running at exit get to finish.
const GRACE: Duration = Duration::from_millis(50);
/// How long exit waits for the thread. It is stuck if a signal handler called `exit` in the middle
/// of an OpenCL call.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

static THREAD: PerProcess<Option<JoinHandle<()>>> = PerProcess::new();
static AWAKE: AtomicBool = AtomicBool::new(false);
static EXITING: AtomicBool = AtomicBool::new(false);

pub fn forget() {
    THREAD.forget();
    AWAKE.store(false, Relaxed);
}

/// Call this after adding a command to a queue.
#[inline]
pub fn wake() {
    #[cold]
    fn unpark() {
        AWAKE.store(true, Relaxed);
        if let Some(poller) = THREAD.get_or_init(spawn) {
            poller.thread().unpark();
        }
    }
    if !AWAKE.load(Relaxed) && !EXITING.load(Relaxed) {
        unpark();
    }
}

/// Has the thread record what it can and end, while the runtimes still work. Waits after this
/// still record their commands.
pub fn finish() {
    EXITING.store(true, Relaxed);
    if let Some(Some(poller)) = THREAD.get() {
        poller.thread().unpark();
        repeat_for(EXIT_LIMIT, || !poller.is_finished());
    }
}

fn spawn() -> Option<JoinHandle<()>> {
    os::spawn("wavemeter-cl", run)
        .inspect_err(|error| {
            session::warn(format!(
                "cannot start a thread ({error}), so OpenCL commands are recorded only when the \
                 program waits for them. Raise the limit on processes (ulimit -u)."
            ));
        })
        .ok()
}

fn run() {
    while !EXITING.load(Relaxed) {
        thread::park_timeout(TICK);
        if sweep(PATIENCE) {
            continue;
        }
        // A command added before the second sweep is seen by it, and one added after sees the flag:
        // its queue's lock orders the two.
        AWAKE.store(false, Relaxed);
        if !sweep(PATIENCE) && !EXITING.load(Relaxed) {
            thread::park();
        }
        AWAKE.store(true, Relaxed);
    }
    repeat_for(GRACE, || sweep(Duration::ZERO));
}

/// Collects finished commands older than `patience`, and says whether any command is left.
fn sweep(patience: Duration) -> bool {
    let overdue = HostTime(HostTime::now().0.saturating_sub(patience.as_nanos() as u64));
    let mut left = false;
    for queue in Queue::all() {
        queue.try_collect(Reach::EnqueuedBy(overdue));
        left |= queue.has_commands();
    }
    left
}

fn repeat_for(limit: Duration, mut again: impl FnMut() -> bool) {
    let deadline = Instant::now() + limit;
    while again() && Instant::now() < deadline {
        thread::sleep(Duration::from_micros(200));
    }
}
