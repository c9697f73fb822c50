//! Whether commands are being left out, now and in the recent past.

use super::{PerProcess, each_hook, recorder};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wavemeter_recording::BootTime;

const CHANGES_KEPT: usize = 1024;

#[derive(Default)]
struct Changes {
    /// Held across the hooks, so that they see changes in the order they happened.
    in_progress: Mutex<()>,
    history: Mutex<VecDeque<(BootTime, bool)>>,
}

static PAUSED: AtomicBool = AtomicBool::new(false);
static CHANGES: PerProcess<Changes> = PerProcess::new();

pub(super) fn read_environment() {
    let paused = std::env::var_os("WAVEMETER_PAUSED").is_some_and(|value| value == "1");
    PAUSED.store(paused, Relaxed);
}

pub(super) fn fork_child() {
    CHANGES.forget();
}

/// Whether commands enqueued now are left out. Meaningful after [`super::start`].
#[inline]
pub fn paused() -> bool {
    PAUSED.load(Relaxed)
}

/// For commands that are first heard of when they have run.
pub fn was_paused_at(time: BootTime) -> bool {
    let next_change = CHANGES.get().and_then(|changes| {
        let history = changes.history.lock();
        let next = history.partition_point(|&(when, _)| when <= time);
        history.get(next).copied()
    });
    next_change.map_or_else(paused, |(_, paused_after)| !paused_after)
}

pub fn set_paused(paused: bool) {
    let recorder = recorder();
    let changes = CHANGES.get_or_init(Changes::default);
    let _in_progress = changes.in_progress.lock();
    let mut history = changes.history.lock();
    if PAUSED.swap(paused, Relaxed) == paused {
        return;
    }
    if history.len() == CHANGES_KEPT {
        history.pop_front();
    }
    history.push_back((BootTime::now(), paused));
    drop(history);
    if let Some(recorder) = recorder {
        recorder.pause(paused, 0);
    }
    each_hook(|hooks| (hooks.pause_changed)(paused));
}
