//! Keeps the hardware's ring behind an intercepted queue from filling up.
//!
//! The program sees only a ring in front of it, which is emptied at once, so it never waits for
//! room. ROCr puts aside what does not fit, but then 6.4 spins for good and 7.2 may abort. So every
//! so many packets one of ours says how far the GPU has come, and the program waits as it reserves
//! its slots.

use std::ops::Range;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use wavemeter_hsa::{Batch, Gpu, Packets, Result, Signal};

/// Where we make many packets of one, the program could have gone on without us, and the kernel
/// ahead may be waiting for it. So a queue that stands still for this long counts as stuck.
const STANDSTILL: Duration = Duration::from_secs(1);
/// How long each packet is then held back, until the queue moves again.
const THROTTLE: Duration = Duration::from_millis(10);
const POLLING: Duration = Duration::from_micros(50);
const FIRST_MARK: i64 = i64::MAX / 2;

pub struct Room {
    ring: Ring,
    /// Falls by one with each mark that the GPU passes.
    marks: Signal,
    /// How many of the program's packets the GPU had passed when we last looked.
    passed: AtomicU64,
    /// The progress at which the queue was last found stuck.
    stuck_at: AtomicI64,
}

#[derive(Clone, Copy)]
struct Ring {
    slots: u64,
    /// A mark follows this many of the program's packets.
    step: u64,
}

impl Ring {
    fn new(slots: u32) -> Self {
        // ROCr makes no smaller ring.
        let slots = u64::from(slots).max(64);
        Self {
            slots,
            step: slots.div_ceil(128).max(2),
        }
    }

    /// Whether these packets of the program fit, if each becomes `growth`, or else all before them
    /// have gone as far as marks can tell. Two slots are left to ROCr.
    fn has_room(self, packets: &Range<u64>, passed: u64, growth: u64) -> bool {
        let waiting = packets.end.saturating_sub(passed);
        waiting * growth + waiting / self.step + 2 <= self.slots
            || packets.start < passed + self.step
    }
}

impl Room {
    pub fn new(gpu: &Gpu, slots: u32) -> Result<Self> {
        Ok(Self {
            ring: Ring::new(slots),
            marks: Signal::for_gpu(gpu, FIRST_MARK)?,
            passed: AtomicU64::new(0),
            stuck_at: AtomicI64::new(-1),
        })
    }

    /// Call it after what the program's packet at `index` becomes.
    pub fn mark<'a>(&'a self, index: u64, out: &mut Batch<'a>) {
        if (index + 1).is_multiple_of(self.ring.step) {
            out.mark(&self.marks);
        }
    }

    /// A mark may have been lost, so nobody is to wait for them any more.
    pub fn give_up(&self) {
        self.passed.store(u64::MAX / 2, Relaxed);
    }

    fn has_room(&self, packets: &Range<u64>, growth: u64) -> bool {
        let known = || {
            self.ring
                .has_room(packets, self.passed.load(Relaxed), growth)
        };
        // Without a runtime there is nothing to wait for.
        known()
            || self.marks.load().is_none_or(|value| {
                self.passed
                    .fetch_max((FIRST_MARK - value) as u64 * self.ring.step, Relaxed);
                known()
            })
    }

    /// The program is about to write `packets`. It waits as it would for a ring of its own.
    #[inline]
    pub fn wait(&self, packets: &Range<u64>) {
        while !self.has_room(packets, 1) {
            wavemeter_locks::sleep(POLLING);
        }
    }

    /// Likewise, if we may make many packets of each. `reports` changes as kernels finish.
    pub fn wait_to_rewrite(&self, packets: &Range<u64>, reports: impl Fn() -> i64) {
        let mut standing = None;
        while !self.has_room(packets, Packets::new().capacity() as u64) {
            let progress = reports().wrapping_add_unsigned(self.passed.load(Relaxed));
            standing.take_if(|(at, _)| *at != progress);
            let (_, since) = standing.get_or_insert_with(|| (progress, Instant::now()));
            let was_stuck = self.stuck_at.load(Relaxed) == progress;
            if since.elapsed() > if was_stuck { THROTTLE } else { STANDSTILL } {
                self.stuck_at.store(progress, Relaxed);
                return self.wait(packets);
            }
            wavemeter_locks::sleep(POLLING);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearly_all_of_a_ring_is_the_programs_and_none_of_it_is_given_out_twice() {
        let ring = Ring::new(4096);
        let fitting = |passed, growth| {
            let fits = |&index: &u64| ring.has_room(&(index..index + 1), passed, growth);
            (passed..).take_while(fits).count() as u64
        };
        assert_eq!([fitting(0, 1), fitting(6400, 1)], [3970; 2]);
        assert_eq!(fitting(0, 16), 255);
    }

    #[test]
    fn a_batch_that_can_never_fit_waits_only_for_what_is_ahead_of_it() {
        let ring = Ring::new(4096);
        assert!(!ring.has_room(&(100..1100), 64, 16));
        assert!(ring.has_room(&(100..1100), 96, 16));
    }
}
