//! Starts the sampler of the program's threads.

use super::attach;
use std::cell::Cell;
use wavemeter_recording::folder::NewRun;
use wavemeter_recording::switch::Switch;
use wavemeter_recording::timetable::Timetable;
use wavemeter_sampler::{Options, Sampler, path_in};

/// The samples may take one part in this many of `--max-size`.
const PARTS_OF_MAX_SIZE: u64 = 4;

#[derive(Clone, Copy)]
pub struct HostSampling {
    pub max_size: Option<u64>,
    pub rank: Option<u32>,
}

impl HostSampling {
    /// It follows pauses from outside. Those that the program makes are applied in the report.
    pub fn start(self, pid: u32, run: &NewRun, timetable: Option<Timetable>) -> Sampler {
        let switch = Switch::observe(&attach::switch_of(run), timetable);
        let paused = Cell::new(false);
        let is_paused = move || {
            if switch.has_changed() {
                switch.take_changes(|_, now| paused.set(now));
            }
            paused.get()
        };
        let options = Options {
            path: path_in(run.path(), self.rank),
            max_bytes: self.max_size.map(|bytes| bytes / PARTS_OF_MAX_SIZE),
            interval: None,
            is_paused: Box::new(is_paused),
        };
        Sampler::start(pid, options)
    }
}
