//! Puts the times of several machines on one clock.

use rustc_hash::FxHashMap;
use wavemeter_recording::Clock;
use wavemeter_recording::reader::Definitions;

/// Relates machines through their wall clocks. Each machine keeps one shift, so that its processes stay
/// exactly in step even if the wall clock is adjusted.
#[derive(Default)]
pub struct MachineClocks {
    first: Option<i64>,
    shifts: FxHashMap<String, i64>,
}

impl MachineClocks {
    /// What to add to the times of that process to get the run's.
    pub fn shift(&mut self, definitions: &Definitions) -> i64 {
        let Some(wall) = definitions.first_pair(Clock::Realtime) else {
            return 0;
        };
        let boot = wall.reading.0.wrapping_sub(wall.host.0) as i64;
        let shift = boot.wrapping_sub(*self.first.get_or_insert(boot));
        *self
            .shifts
            .entry(definitions.process.host.clone())
            .or_insert(shift)
    }
}
