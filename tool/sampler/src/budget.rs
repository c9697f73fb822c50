//! Keeps what sampling takes from the program within a share of its time.
//!
//! The program pays for the interrupts of its threads, and for the sampler's own work if that keeps
//! one of them from a core. Both differ tenfold between machines, so both are measured.

use crate::MS;

/// The program may lose one part in this many of its time.
const PARTS: u64 = 160;
/// A debt is paid off over about so many ticks, which keeps the interval out of step with the
/// program's phases. A short run overdraws its share by as many ticks.
const TICKS: u64 = 8;
/// Up to this, no tick counts as costly.
const USUAL_TICK_NS: u64 = 250_000;
/// On another core, the sampler still shares caches and locks with the program.
const SHARED_PARTS: u64 = 8;
/// One of the other cores may be the second hardware thread of the program's, which a virtual
/// machine does not tell. There the program loses this part of the sampler's work as well.
const SIBLING_PARTS: u64 = 5;
/// Even where samples are cheap, the interval grows from the one to the other in the first seconds.
pub const INTERVALS_NS: [u64; 2] = [4 * MS, 10 * MS];
const LONGEST_INTERVAL_NS: u64 = 1000 * MS;
/// Once a run has samples enough, the sampler uses at most one part in this many of a core.
const LASTING_PARTS: u64 = 200;

#[derive(Default)]
pub struct Budget {
    cores: u64,
    /// What an interrupt takes while the caches are warm.
    pub interrupt_ns: u64,
    /// In this tick: the most that a thread has lost to perf_event, and all threads' waits for a core.
    interrupted_ns: u64,
    waited_ns: u64,
    /// Work of the last tick that no wait was found for. A wait is counted only when it ends.
    unmatched_ns: u64,
    /// What the program has lost beyond its share.
    debt_ns: u64,
    deferred_ns: u64,
    /// The sampler's mean work in a tick.
    work_ns: u64,
    elapsed_ns: u64,
}

impl Budget {
    pub fn new(cores: u64, interrupt_ns: u64) -> Self {
        Self {
            cores,
            interrupt_ns,
            ..Self::default()
        }
    }

    /// What a thread loses to so many interrupts, and turns on a core with a timer to switch.
    /// Refilling the caches takes as long again as the interrupt.
    pub fn price(&self, interrupts: f64, turns: u64) -> u64 {
        (self.interrupt_ns as f64 * (2.0 * interrupts + turns as f64 / 8.0)) as u64
    }

    /// The time in which `ns` are half of what the program may lose.
    pub fn time_to_afford(ns: u64) -> u64 {
        ns.saturating_mul(2 * PARTS)
    }

    /// What one thread has been through since the last tick.
    pub fn add_thread(&mut self, interrupted_ns: u64, waited_ns: u64) {
        self.interrupted_ns = self.interrupted_ns.max(interrupted_ns);
        self.waited_ns += waited_ns;
    }

    /// Ends a tick, `elapsed_ns` into the run, that took `work_ns` of the sampler's CPU time. Gives
    /// the interval until the next.
    pub fn end_tick(&mut self, elapsed_ns: u64, work_ns: u64) -> u64 {
        let (open, waited) = (
            self.unmatched_ns + work_ns,
            std::mem::take(&mut self.waited_ns),
        );
        let mut taken = open.min(waited);
        self.unmatched_ns = work_ns.min(open - taken);
        if waited > 4 * open {
            // Others compete too, and the scheduler spreads our work over all who do.
            taken /= self.cores;
        }
        let other_cores = self.cores.saturating_sub(1).max(1);
        let shared = work_ns / SHARED_PARTS + work_ns / (SIBLING_PARTS * other_cores);
        let lost = std::mem::take(&mut self.interrupted_ns) + taken.max(shared);
        let earned = (elapsed_ns - std::mem::replace(&mut self.elapsed_ns, elapsed_ns)) / PARTS;
        // To pay for a rare, costly tick at once would leave a hole in the samples. It is paid in
        // instalments, which make the interval at most half as long again.
        let usual = lost.min((3 * self.debt_ns / TICKS).max(USUAL_TICK_NS));
        let instalment = self.deferred_ns.min(usual / 2);
        self.deferred_ns = self.deferred_ns - instalment + (lost - usual);
        self.debt_ns = (self.debt_ns + usual + instalment).saturating_sub(earned);
        self.work_ns = (31 * self.work_ns + work_ns) / 32;
        let lasting = INTERVALS_NS[1].max(self.work_ns * LASTING_PARTS);
        let least = (elapsed_ns / 300).clamp(INTERVALS_NS[0], lasting);
        least
            .max(self.debt_ns * PARTS / TICKS)
            .min(LONGEST_INTERVAL_NS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last interval in ms, and the number of ticks, of a run whose ticks all cost the same.
    fn run(seconds: u64, [interrupted, work, waited]: [u64; 3]) -> (u64, u64) {
        let (mut budget, mut time, mut interval, mut ticks) = (Budget::new(2, 0), 0, 0, 0);
        while time < seconds * 1000 * MS {
            budget.add_thread(interrupted, waited);
            interval = budget.end_tick(time, work);
            (time, ticks) = (time + interval, ticks + 1);
        }
        (interval / MS, ticks)
    }

    #[test]
    fn a_run_of_a_second_loses_under_a_hundredth_to_interrupts_and_to_waits_for_the_sampler() {
        for (interrupted, work) in [(30_000, 70_000), (60_000, 250_000), (200_000, 10_000)] {
            let (_, spare_core) = run(1, [interrupted, work, 0]);
            let (_, same_core) = run(1, [interrupted, work, work]);
            assert!(spare_core * interrupted < 10 * MS);
            assert!(same_core * (interrupted + work) < 10 * MS);
            assert!(same_core < spare_core);
        }
    }

    #[test]
    fn the_sampler_costs_less_where_it_seldom_shares_a_physical_core() {
        let interval = |cores| Budget::new(cores, 0).end_tick(0, 720_000) / 100_000;
        assert_eq!([2, 16].map(interval), [46, 40]);
    }

    #[test]
    fn one_costly_tick_leaves_no_hole() {
        let (mut budget, mut time) = (Budget::new(2, 0), 0);
        for tick in 0..200 {
            budget.add_thread(if tick == 50 { 80 * MS } else { 60_000 }, 0);
            let interval = budget.end_tick(time, 0);
            assert!(interval < 20 * MS, "{interval} after tick {tick}");
            time += interval;
        }
    }

    #[test]
    fn cheap_samples_stay_frequent_and_costly_ones_become_rare_in_a_long_run() {
        assert_eq!([1, 60].map(|it| run(it, [5_000, 20_000, 0]).0), [4, 10]);
        assert_eq!([1, 60].map(|it| run(it, [5_000, 250_000, 0]).0), [13, 49]);
    }
}
