//! One kernel at a time, across all queues and CPU devices, since they share the threads.

use super::launch::Launch;
use crate::counting::watchdog;
use crate::os;
use crate::session::{PerProcess, warn};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use wavemeter_hsa::{QueueId, Serializer};

/// How long kernels in flight may delay an exit.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Turns {
    serializer: Mutex<Serializer<Arc<Launch>>>,
    passed: Condvar,
    watched: OnceLock<()>,
}

static TURNS: PerProcess<Turns> = PerProcess::new();

pub fn forget() {
    TURNS.forget();
}

/// Each launch is a lane of its own, as an out-of-order queue gives no order to rely on.
fn lane(launch: &Arc<Launch>) -> QueueId {
    QueueId(Arc::as_ptr(launch) as u64)
}

/// Lets a kernel that is ready go, at once or when those before it have finished.
pub fn ask(launch: Arc<Launch>) {
    let turns = TURNS.get_or_init(Turns::default);
    let (lane, mut serializer) = (lane(&launch), turns.serializer.lock());
    let has_to_wait = !serializer.is_idle();
    serializer.submit(lane, launch, true);
    serializer.progress(lane);
    grant(serializer);
    if has_to_wait {
        turns.watched.get_or_init(|| watch(turns));
    }
}

/// Reads the counters of a kernel that has finished, and lets the next one go.
pub fn pass(launch: &Arc<Launch>) {
    let Some(turns) = TURNS.get() else { return };
    let counted = launch.group().map(|group| (group, group.read()));
    let mut serializer = turns.serializer.lock();
    let finished = serializer.progress(lane(launch));
    // The lane stays until the record is written, so that an exit waits for it.
    serializer.submit(lane(launch), Arc::clone(launch), true);
    drop(serializer);
    if let Some((group, read)) = counted {
        let read = match finished.is_some_and(|finished| finished.ran_alone) {
            true => read.map_err(|error| error.to_string()),
            false => Err("another kernel ran beside it".into()),
        };
        group.record(launch, read);
    }
    let mut serializer = turns.serializer.lock();
    serializer.remove_queue(lane(launch)).for_each(drop);
    turns.passed.notify_all();
    grant(serializer);
}

fn grant(mut serializer: MutexGuard<Serializer<Arc<Launch>>>) {
    let granted = serializer.grant().map(|(_, launch)| Arc::clone(launch));
    drop(serializer);
    granted.inspect(|launch| launch.admit());
}

/// Starts the thread that lets kernels go which wait for each other.
fn watch(turns: &'static Turns) {
    let patience = watchdog::patience();
    let body = move || loop {
        let mut serializer = turns.serializer.lock();
        let was_waiting = serializer.has_waiting();
        if turns.passed.wait_for(&mut serializer, patience).timed_out() && was_waiting {
            let name = |launch: &Arc<Launch>| String::from_utf8_lossy(&launch.name).into_owned();
            let stall = serializer.break_stall();
            let message = stall.map(|stall| watchdog::describe(&stall, patience, name));
            grant(serializer);
            message.inspect(|message| warn(message));
        }
    };
    if let Err(error) = os::spawn("wavemeter-cpu", body) {
        warn(format!(
            "cannot start a thread ({error}), so kernels that wait for each other would hang. \
             Raise the limit on processes (ulimit -u)."
        ));
    }
}

/// At exit. A program that has waited for its last kernel's event is just ahead of our reading.
pub fn finish() {
    if let Some(turns) = TURNS.get()
        && let Some(mut serializer) = turns.serializer.try_lock_for(GRACE)
    {
        (turns.passed).wait_while_for(&mut serializer, |serializer| !serializer.is_idle(), GRACE);
    }
}
