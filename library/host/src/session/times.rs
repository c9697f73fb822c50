//! Holds a runtime's times against what the host saw: a command lies between the start of its call
//! and the moment when it was seen complete.

use super::Session;
use wavemeter_recording::{BootTime, HostTime};

/// Two clocks are paired to within this, and drift apart by less than a part in so many.
const SLACK_NS: u64 = 1_000_000;
const DRIFT: u64 = 1000;

/// From the start of a command's call to a moment when it had finished.
#[derive(Clone, Copy)]
pub struct Window {
    pub enqueued: HostTime,
    pub seen: HostTime,
}

impl Window {
    /// Whether a command that ran at these times can be the one.
    #[inline]
    pub fn holds(self, [start, end]: [HostTime; 2]) -> bool {
        let slack = SLACK_NS + self.seen.0.saturating_sub(self.enqueued.0) / DRIFT;
        start.0.saturating_add(slack) >= self.enqueued.0
            && start <= end
            && end.0 <= self.seen.0 + slack
    }
}

/// How far `CLOCK_BOOTTIME` is ahead of the host's time: all the time that the machine has slept.
pub fn suspended_ns() -> u64 {
    let host = HostTime::now();
    BootTime::now().0.saturating_sub(host.0)
}

impl Session {
    /// Says once why some commands have no time. Complete each with zeros for its times.
    #[cold]
    pub fn warn_times_unknown(&self, device: &str, cause: &str) {
        self.warn(format!(
            "the times of commands on {device} are unknown: {cause}. They are counted, and left \
             out of all times."
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_lies_between_its_call_and_its_being_seen() {
        const MS: u64 = 1_000_000;
        let window = Window {
            enqueued: HostTime(100 * MS),
            seen: HostTime(120 * MS),
        };
        let holds = |times: [u64; 2]| window.holds(times.map(|ms| HostTime(ms * MS)));
        assert!(holds([100, 120]) && holds([99, 121]) && holds([110, 110]));
        assert!(!holds([97, 101]) && !holds([119, 123]) && !holds([111, 110]));
    }
}
