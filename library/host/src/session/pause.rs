//! Whether commands are being left out, now and in the recent past.

use super::Session;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::{BootTime, HostTime};

const CHANGES_KEPT: usize = 1024;

#[derive(Default)]
pub(super) struct Pause {
    paused: AtomicBool,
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

    /// Now or at any time before.
    pub fn has_paused(&self) -> bool {
        self.paused() || !self.pause.history.lock().is_empty()
    }

    /// For commands that are first heard of when they have run.
    pub fn was_paused_at(&self, time: BootTime) -> bool {
        let history = self.pause.history.lock();
        let next_change = history.get(history.partition_point(|&(when, _)| when <= time));
        next_change.map_or_else(|| self.paused(), |(_, paused_after)| !paused_after)
    }

    pub fn set_paused(&self, paused: bool) {
        self.follow_switch();
        self.change_pause(HostTime::now(), paused);
    }

    /// Takes up a pause or a resume from outside the process. The latest word holds, whether it
    /// is the switch's or the program's.
    #[inline]
    pub fn follow_switch(&self) {
        let switch = &self.settings.switch;
        if switch.has_changed() {
            switch.take_change(|time, paused| self.change_pause(time, paused));
        }
    }

    #[cold]
    fn change_pause(&self, time: HostTime, paused: bool) {
        let recorder = self.recorder();
        let mut history = self.pause.history.lock();
        if self.pause.paused.swap(paused, Relaxed) == paused {
            return;
        }
        if history.len() == CHANGES_KEPT {
            history.pop_front();
        }
        let age = HostTime::now().0.saturating_sub(time.0);
        history.push_back((BootTime(BootTime::now().0.saturating_sub(age)), paused));
        if let Some(recorder) = recorder {
            recorder.pause_at(paused, 0, time);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wavemeter_recording::{switch, variables};

    #[test]
    fn a_late_command_is_judged_by_the_time_at_which_it_ran() {
        let session = Session::with_variables(&[]);
        let times = [true, false, false].map(|paused| {
            let before = BootTime::now();
            session.set_paused(paused);
            before
        });
        assert_eq!(
            times.map(|time| session.was_paused_at(time)),
            [false, true, false]
        );
    }

    #[test]
    fn the_latest_of_the_switch_and_the_program_decides() {
        let file = tempfile::NamedTempFile::new().unwrap();
        switch::create(file.path()).unwrap();
        let path = file.path().to_str().unwrap();
        let session =
            Session::with_variables(&[(variables::SWITCH, path), (variables::PAUSED, "1")]);
        assert!(session.start().paused());
        switch::set(file.path(), false).unwrap();
        assert!(!session.start().paused());
        switch::set(file.path(), false).unwrap();
        session.set_paused(true);
        assert!(session.start().paused());
    }
}
