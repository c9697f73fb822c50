//! Counted kernels take turns, so two that wait for each other would hang. After a while the
//! watchdog lets them go, and names them.

use std::time::{Duration, Instant};
use wavemeter_hsa::Serializer;
use wavemeter_recording::demangle;
use wavemeter_recording::variables::WATCHDOG_MS;

/// How long kernels in flight may delay an exit.
pub const GRACE: Duration = Duration::from_secs(1);

/// What takes turns.
pub trait Named {
    /// The kernel's mangled name, if it is known.
    fn name(&self) -> Option<&[u8]>;
}

pub struct Watchdog {
    /// How long a kernel may wait with no turn being given.
    patience: Duration,
    stalled_since: Option<Instant>,
}

impl Watchdog {
    pub fn new(patience: Duration) -> Self {
        Self {
            patience,
            stalled_since: None,
        }
    }

    /// How long the thread that asks may sleep.
    pub fn period(&self) -> Duration {
        Duration::from_millis(100).min(self.patience / 4)
    }

    pub fn turn_given(&mut self) {
        self.stalled_since = None;
    }

    /// Breaks a stall that has lasted too long. The caller then gives the next turn, and warns with
    /// the text once it has unlocked.
    pub fn check<T: Named>(&mut self, turns: &mut Serializer<T>, now: Instant) -> Option<String> {
        let since = turns
            .has_waiting()
            .then(|| self.stalled_since.unwrap_or(now));
        self.stalled_since = since;
        if now - since? <= self.patience {
            return None;
        }
        let stall = turns.break_stall()?;
        let name = |kernel: &T| kernel.name().map_or("an unnamed kernel".into(), demangle);
        let running: Vec<_> = stall.running.iter().copied().map(name).collect();
        Some(format!(
            "{} has waited {} ms for {}, which may in turn be waiting for it, so they now run side \
             by side and are not counted. If a kernel is merely slow, raise {WATCHDOG_MS}.",
            name(stall.waiting),
            self.patience.as_millis(),
            running.join(" and "),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wavemeter_hsa::QueueId;

    impl Named for &str {
        fn name(&self) -> Option<&[u8]> {
            Some(self.as_bytes())
        }
    }

    #[test]
    fn only_a_wait_with_no_turn_given_meanwhile_is_broken() {
        let mut turns = Serializer::default();
        let mut watchdog = Watchdog::new(Duration::from_secs(10));
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let ask = |turns: &mut Serializer<_>, queue, name| {
            turns.submit(QueueId(queue), name, true);
            turns.progress(QueueId(queue));
        };
        ask(&mut turns, 1, "_Z4slowv");
        assert!(turns.grant().is_some());
        assert_eq!(watchdog.check(&mut turns, at(60)), None, "nobody waits");

        ask(&mut turns, 2, "next");
        assert_eq!(watchdog.check(&mut turns, at(61)), None);
        watchdog.turn_given();
        assert_eq!(watchdog.check(&mut turns, at(75)), None);
        assert!(turns.grant().is_none());
        let warning = watchdog.check(&mut turns, at(86)).unwrap();
        assert!(
            warning.starts_with("next has waited 10000 ms for slow()"),
            "{warning}"
        );
        assert_eq!(turns.grant(), Some((QueueId(2), &"next")));
    }
}
