//! Whether commands are being left out, now and in the recent past.

use super::Session;
use crate::os::guard;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::BootTime;

const CHANGES_KEPT: usize = 1024;

#[derive(Default)]
pub(super) struct Pause {
    paused: AtomicBool,
    /// Held while the parts are told, so that they see changes in the order they happened.
    changing: Mutex<rank::PauseChange, ()>,
    history: Mutex<rank::PauseHistory, VecDeque<(BootTime, bool)>>,
}

impl Pause {
    pub fn new(paused: bool) -> Self {
        Self {
            paused: paused.into(),
            ..Self::default()
        }
    }
}

impl Session {
    /// Whether commands enqueued now are left out.
    #[inline]
    pub fn paused(&self) -> bool {
        self.pause.paused.load(Relaxed)
    }

    /// For commands that are first heard of when they have run.
    pub fn was_paused_at(&self, time: BootTime) -> bool {
        let history = self.pause.history.lock();
        let next_change = history.get(history.partition_point(|&(when, _)| when <= time));
        next_change.map_or_else(|| self.paused(), |(_, paused_after)| !paused_after)
    }

    pub fn set_paused(&self, paused: bool) {
        let recorder = self.recorder();
        let _changing = self.pause.changing.lock();
        let mut history = self.pause.history.lock();
        if self.pause.paused.swap(paused, Relaxed) == paused {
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
        for part in self.parts.iter() {
            guard((), || part.pause_changed(paused));
        }
    }
}
