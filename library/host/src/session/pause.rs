//! Whether commands are being left out, now and in the recent past.

use super::Session;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::{BootTime, HostTime};

const CHANGES_KEPT: usize = 1024;

#[derive(Default)]
pub(super) struct Pause {
    paused: AtomicBool,
    /// The program's resumes that have not had their pause. It changes under the history's lock.
    open_resumes: AtomicU32,
    history: Mutex<rank::PauseHistory, VecDeque<(BootTime, bool)>>,
}

impl Pause {
    pub fn new(paused: bool) -> Self {
        Self {
            paused: paused.into(),
            ..Self::default()
        }
    }

    /// In the child of a fork.
    pub fn continue_from(&self, parent: &Self) {
        (self.open_resumes).store(parent.open_resumes.load(Relaxed), Relaxed);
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

    /// The program's own pause or resume.
    pub fn set_paused(&self, paused: bool) {
        self.change_pause(Some(paused));
    }

    /// Takes up the pauses and resumes from outside the process. The latest change holds, whether
    /// it is the switch's or the program's.
    #[inline]
    pub fn follow_switch(&self) {
        if self.settings.switch.has_changed() {
            self.change_pause(None);
        }
    }

    /// Applies the switch's changes, each at its own time, and then the program's.
    #[cold]
    fn change_pause(&self, own: Option<bool>) {
        let recorder = self.recorder();
        let mut history = self.pause.history.lock();
        let mut change = |time: HostTime, paused| {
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
        };
        self.settings.switch.take_changes(&mut change);
        if let Some(paused) = own {
            let open = match self.pause.open_resumes.load(Relaxed) {
                open if paused => open.saturating_sub(1),
                open => open.saturating_add(1),
            };
            self.pause.open_resumes.store(open, Relaxed);
            if !(paused && open > 0 && self.settings.nests_resumes) {
                change(HostTime::now(), paused);
            }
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

    #[test]
    fn a_pause_between_two_calls_keeps_its_times() {
        let file = tempfile::NamedTempFile::new().unwrap();
        switch::create(file.path()).unwrap();
        let session =
            Session::with_variables(&[(variables::SWITCH, file.path().to_str().unwrap())]);
        let moment = || {
            std::thread::sleep(std::time::Duration::from_millis(20));
            let now = BootTime::now();
            std::thread::sleep(std::time::Duration::from_millis(20));
            now
        };
        let before = moment();
        let [during, after] = [true, false].map(|paused| {
            switch::set(file.path(), paused).unwrap();
            moment()
        });
        let judged = [before, during, after].map(|time| session.start().was_paused_at(time));
        assert_eq!(judged, [false, true, false]);
    }

    #[test]
    fn nested_resumes_end_with_the_outermost_pause() {
        for (nests, expected) in [("1", "###..#."), ("", "##...#.")] {
            let session = Session::with_variables(&[(variables::NESTED_RESUMES, nests)]);
            let states = "rrppprp".chars().map(|call| {
                session.set_paused(call == 'p');
                if session.paused() { '.' } else { '#' }
            });
            assert_eq!(String::from_iter(states), expected);
        }
    }
}
