//! `--overhead`: which launches to time, so that timing costs no more than a share of the run.
//!
//! Each launch is timed by chance, one in a *period*, so no rhythm of the program is locked onto.
//! The period follows from how long the kernel runs and how often the process launches. It is
//! recorded with every launch, timed or not: reports estimate the untimed ones from the timed ones
//! of the same period, and so are not misled when it changes.

use super::Session;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::{Geometry, HostTime};

/// What a launch costs even if it is only counted.
const COUNTING_NS: u64 = 150;
/// This many first launches of a kernel are timed, to learn its length.
const FIRST_TIMES: u32 = 16;
/// If so many have been timed and too few have finished, they are taken for short ones.
const MAX_UNFINISHED: u32 = 4096;
/// A kernel's length is the mean of about this many of its latest times.
const MEMORY: u32 = 64;
const MAX_PERIOD: u32 = 1 << 14;
/// How often a kernel's period is worked out anew, and the process's rate of launching.
const REVIEW_NS: u64 = 500_000;
const WINDOW_NS: u64 = 4_000_000;

#[derive(Default)]
pub(super) struct Budget {
    window_start: AtomicU64,
    window_launches: AtomicU64,
    /// The wall time for each launch of the process, lately.
    gap_ns: AtomicU64,
    lengths: Mutex<rank::KernelLengths, FxHashMap<(u64, u32), &'static Length>>,
}

/// How long one kernel runs at one size. Threads may lose each other's updates.
#[derive(Default)]
pub struct Length {
    mean_ns: AtomicU64,
    finished: AtomicU32,
    started: AtomicU32,
}

/// Decides for the launches of one kernel and size. Each thread or queue keeps its own.
pub struct Sampler {
    session: &'static Session,
    /// Give it the time of each launch that was timed.
    pub length: &'static Length,
    cost_ns: u64,
    period: u32,
    review_at: HostTime,
    launches: u64,
    /// The next launch has already been drawn to be timed.
    is_due: bool,
    random: fastrand::Rng,
}

/// Launches whose grids are within a factor of two share a [`Sampler`].
#[inline]
pub fn size_class(geometry: &Geometry) -> u32 {
    let items = geometry.grid.into_iter().fold(1, u64::saturating_mul);
    items.leading_zeros()
}

impl Session {
    /// `None` without `--overhead`. `kernel` tells kernels apart, and `cost_ns` is what timing a
    /// launch costs the program. This takes a process-wide lock, so keep the result.
    pub fn sampler(&'static self, kernel: u64, size_class: u32, cost_ns: u64) -> Option<Sampler> {
        self.settings.overhead?;
        let mut lengths = self.old_budget.lengths.lock();
        let length = lengths.entry((kernel, size_class));
        Some(Sampler {
            session: self,
            length: length.or_insert_with(|| Box::leak(Box::default())),
            cost_ns,
            period: 1,
            review_at: HostTime(0),
            launches: 0,
            is_due: false,
            random: fastrand::Rng::with_seed(HostTime::now().0),
        })
    }
}

impl Budget {
    /// Counts launches, and returns the wall time for each.
    fn gap_ns(&self, launches: u64, now: HostTime) -> u64 {
        self.window_launches.fetch_add(launches, Relaxed);
        let start = self.window_start.load(Relaxed);
        let elapsed = now.0.saturating_sub(start);
        let restart = || {
            self.window_start
                .compare_exchange(start, now.0, Relaxed, Relaxed)
        };
        if elapsed >= WINDOW_NS && restart().is_ok() && start != 0 {
            let gap = elapsed / self.window_launches.swap(0, Relaxed).max(1);
            // A storm is believed at once, and a lull by degrees.
            let blended = gap.min(gap.midpoint(self.gap_ns.load(Relaxed)));
            self.gap_ns.store(blended, Relaxed);
        }
        self.gap_ns.load(Relaxed)
    }
}

impl Length {
    pub fn add(&self, ns: u64) {
        let count = MEMORY.min(self.finished.load(Relaxed) + 1);
        let (mean, weight) = (self.mean_ns.load(Relaxed), u64::from(count));
        self.mean_ns
            .store(mean - mean / weight + ns / weight, Relaxed);
        self.finished.store(count, Relaxed);
    }

    /// Whether launches are being timed only because too few have been seen to finish.
    pub fn is_unknown(&self) -> bool {
        self.finished.load(Relaxed) < FIRST_TIMES && self.started.load(Relaxed) < MAX_UNFINISHED
    }
}

impl Sampler {
    /// Whether a launch at `now` is timed, and the period to record with it.
    #[inline]
    pub fn decide(&mut self, now: HostTime) -> (bool, u32) {
        self.launches += 1;
        if std::mem::take(&mut self.is_due) {
            return (true, self.period);
        }
        if now >= self.review_at {
            self.review(now);
        }
        (self.draw(), self.period)
    }

    /// Decides for up to `most` further launches, and returns how many in a row are not timed.
    /// [`Self::decide`] is not to be asked about those.
    pub fn run_ahead(&mut self, most: u32) -> u32 {
        let untimed = (0..most).take_while(|_| !self.draw()).count() as u32;
        self.is_due = untimed < most;
        self.launches += u64::from(untimed);
        untimed
    }

    #[inline]
    fn draw(&mut self) -> bool {
        self.random.u32(..) & (self.period - 1) == 0
    }

    #[cold]
    fn review(&mut self, now: HostTime) {
        let gap_ns = (self.session.old_budget).gap_ns(std::mem::take(&mut self.launches), now);
        if self.length.is_unknown() {
            self.length.started.fetch_add(1, Relaxed);
            return;
        }
        // Half of the budget is a share of the device's time and half of the wall time, so that
        // long kernels are all timed however many short ones run between them.
        // It is never 0, since the program may have asked for a signal at a division by zero.
        let ns = gap_ns.max(self.length.mean_ns.load(Relaxed)).max(1) as f64;
        let allowed = ns * self.session.settings.overhead.unwrap_or(1.0);
        let for_timing = (allowed - COUNTING_NS as f64).max(allowed / 8.0) / 2.0;
        let period = (self.cost_ns as f64 / for_timing) as u32;
        self.period = (period.min(MAX_PERIOD - 1) + 1).next_power_of_two();
        self.review_at = HostTime(now.0 + REVIEW_NS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wavemeter_recording::variables::OVERHEAD;

    const COST_NS: u64 = 9_000;

    /// Runs a program that waits for each launch, and returns the lengths that were timed.
    fn timed(lengths: impl Iterator<Item = (u64, u64)>) -> (Vec<u64>, f64) {
        let session = Session::with_variables(&[(OVERHEAD, "5")]);
        let mut samplers = [0, 1].map(|kernel| session.sampler(kernel, 0, COST_NS).unwrap());
        let (mut untraced, mut added, mut timed) = (0, 0, Vec::new());
        for (kernel, ns) in lengths {
            let sampler = &mut samplers[kernel as usize];
            if sampler.decide(HostTime(1_000_000_000 + untraced + added)).0 {
                sampler.length.add(ns);
                timed.push(ns);
                added += COST_NS;
            }
            (untraced, added) = (untraced + ns, added + COUNTING_NS);
        }
        (timed, added as f64 / untraced as f64)
    }

    #[test]
    fn long_kernels_are_all_timed_among_a_storm_and_the_budget_holds() {
        let mixed = (0..100_000).map(|at| {
            if at % 500 == 0 {
                (1, 400_000)
            } else {
                (0, 5_000)
            }
        });
        let (times, overhead) = timed(mixed);
        assert_eq!(times.iter().filter(|ns| **ns == 400_000).count(), 200);
        assert!(times.len() > 400 && overhead < 0.05, "{overhead}");
    }

    #[test]
    fn a_rhythm_of_the_program_is_not_locked_onto() {
        let (times, _) = timed((0..400_000).map(|at| (0, 5_000 + at % 4)));
        for phase in 0..4 {
            let seen = times.iter().filter(|ns| **ns == 5_000 + phase).count();
            assert!(seen > times.len() / 6, "{seen} of {}", times.len());
        }
    }

    #[test]
    fn deciding_ahead_keeps_the_chance() {
        let session = Session::with_variables(&[(OVERHEAD, "5")]);
        let mut sampler = session.sampler(0, 0, COST_NS).unwrap();
        (sampler.period, sampler.review_at) = (16, HostTime(1));
        let (mut launches, mut timed) = (0, 0);
        while launches < 160_000 {
            match sampler.decide(HostTime(0)).0 {
                true => timed += 1,
                false => launches += sampler.run_ahead(31),
            }
            launches += 1;
        }
        assert!((9_000..11_000).contains(&timed), "{timed}");
    }

    #[test]
    fn launches_that_do_not_finish_are_timed_up_to_a_limit() {
        let session = Session::with_variables(&[(OVERHEAD, "5")]);
        let mut sampler = session.sampler(0, 0, COST_NS).unwrap();
        let timed = (0..50_000).filter(|at| sampler.decide(HostTime(at * 1000)).0);
        assert!((4096..4400).contains(&timed.count()));
        assert!(Session::with_variables(&[]).sampler(0, 0, 1).is_none());
    }
}
