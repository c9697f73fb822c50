//! Sorts a thread's waits for a core by what led to them.
//!
//! A thread is preempted where it spends its CPU time, so those waits go with its samples of
//! running. But it also waits where it hardly runs: after it has been woken, and when it yields.
//! The kernel marks a yield like a preemption, but one that yields in a loop has very short turns.

use crate::MS;

/// The scheduler leaves a thread its core for much longer than this.
const SHORT_TURN_NS: u64 = MS / 10;

/// Some waits, and a moment drawn evenly from all of their time.
#[derive(Clone, Copy, Default)]
pub struct Waits {
    pub ns: u64,
    pub time: u64,
}

impl Waits {
    pub fn add(&mut self, other: Self) {
        self.ns += other.ns;
        if other.ns > 0 && fastrand::u64(..self.ns) < other.ns {
            self.time = other.time;
        }
    }
}

/// Follows a thread as it leaves a core and gets one again.
#[derive(Default)]
pub struct Switches {
    /// When it last switched, and whether that left it waiting for a core.
    latest: Option<(u64, bool)>,
    was_turn_short: bool,
    /// The wait before this turn, which was a yield after all if the turn is short.
    doubtful: Waits,
    /// These three are since the last [`Self::sort`].
    ready_ns: u64,
    yielded: Waits,
    /// When it first had a core again after being blocked.
    woke: Option<u64>,
    /// When it blocked, if it has had no core since.
    pub blocked: Option<u64>,
}

/// The waits between two looks that were not preemptions.
pub struct Sorted {
    pub yielded: Waits,
    pub woken_ns: u64,
    /// When the first block ended, if all of `woken_ns` followed that.
    pub woke: Option<u64>,
}

impl Switches {
    pub fn leave(&mut self, time: u64, is_ready: bool) {
        let began = self.latest.replace((time, is_ready));
        self.blocked = Some(time).filter(|_| !is_ready);
        let is_short = began.is_some_and(|it| time.saturating_sub(it.0) < SHORT_TURN_NS);
        self.was_turn_short = is_short && is_ready;
        let before = std::mem::take(&mut self.doubtful);
        if self.was_turn_short {
            self.yielded.add(before);
        }
    }

    pub fn arrive(&mut self, time: u64) {
        self.blocked = None;
        match self.latest.replace((time, false)) {
            Some((left, true)) if left < time => {
                let (ns, time) = (time - left, fastrand::u64(left..time));
                self.ready_ns += ns;
                match self.was_turn_short {
                    true => self.yielded.add(Waits { ns, time }),
                    false => self.doubtful = Waits { ns, time },
                }
            }
            Some(_) => self.woke = self.woke.or(Some(time)),
            None => {}
        }
    }

    /// Some switches went unseen.
    pub fn lose(&mut self) {
        (self.latest, self.doubtful, self.blocked) = Default::default();
    }

    /// The scheduler has counted `waited_ns` since the last call.
    pub fn sort(&mut self, waited_ns: u64) -> Sorted {
        let rest_ns = waited_ns.saturating_sub(std::mem::take(&mut self.ready_ns));
        Sorted {
            yielded: std::mem::take(&mut self.yielded),
            woken_ns: self.woke.map_or(0, |_| rest_ns),
            woke: self.woke.take().map(|it| it.saturating_sub(rest_ns)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_beside_a_short_turn_are_yields_and_what_the_switches_lack_followed_a_waking() {
        let (mut switches, mut time) = (Switches::default(), 0);
        switches.arrive(time);
        // In microseconds: a turn, and then the time without a core.
        let preempted = [(3000, 1000, true)];
        let yields = [(3000, 2000, true), (5, 4000, true)];
        let blocked = [(3000, 8000, true), (5, 50_000, false)];
        for (turn, away, is_ready) in [&preempted[..], &yields, &blocked].concat() {
            switches.leave(time + turn * 1000, is_ready);
            time += (turn + away) * 1000;
            switches.arrive(time);
        }
        let sorted = switches.sort(31 * MS);
        assert_eq!((sorted.woken_ns, sorted.yielded.ns), (16 * MS, 6 * MS));
        assert!((7 * MS..14 * MS).contains(&sorted.yielded.time));
        assert_eq!(sorted.woke, Some(time - 16 * MS));
    }
}
