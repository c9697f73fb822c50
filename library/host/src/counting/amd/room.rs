//! Flow control for an intercepted queue, which has two rings: the program's, and the hardware's
//! behind it.
//!
//! The program's ring is emptied at once, so the program never waits for room. ROCr puts aside what
//! does not fit the hardware's, but then 6.4 spins for good and 7.2 may abort or hang (ROCm/rocm-systems,
//! pull request 7874). So every so many packets one of ours says how far the GPU has come, the
//! program waits as it reserves its slots, and a large batch goes to the GPU in pieces.
//!
//! ROCr 7.2 also copies a batch that wraps round the program's ring into a buffer of 256 packets,
//! unchecked (pull request 4066). Such a batch forms when threads write behind a slot whose thread
//! is slow or waits here. So near the ring's end, they wait for it.

use std::ops::Range;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use wavemeter_hsa::{Batch, Gpu, Packets, Result, Signal};

/// The most packets that ROCr 7.2 can take in a batch that wraps.
const WRAPPING_BATCH: u64 = 256;
/// How long each packet is held back while the queue is stuck.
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
    /// How many packets had left the program's ring when we last looked.
    taken: AtomicU64,
    /// Without us the program could have gone on, and the kernel ahead may be waiting for it. So a
    /// queue that stands still for this long counts as stuck.
    patience: Duration,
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

    /// How many packets from `first` on fit, if each becomes `growth`.
    fn fitting(self, first: u64, passed: u64, growth: u64) -> u64 {
        let waiting = (self.slots - 2) * self.step / (growth * self.step + 1);
        (passed + waiting).saturating_sub(first)
    }

    /// Whether `packets` may be written while those from `taken` on are still in the program's ring.
    /// HIP 7.2 checks only that the first slot of a batch is free, so this checks the rest too.
    fn is_safe(self, packets: &Range<u64>, taken: u64) -> bool {
        packets.start <= taken
            || taken / self.slots == (packets.end - 1) / self.slots
            || packets.end - taken <= WRAPPING_BATCH.min(self.slots)
    }
}

impl Room {
    pub fn new(gpu: &Gpu, slots: u32, patience: Duration) -> Result<Self> {
        Ok(Self {
            ring: Ring::new(slots),
            marks: Signal::for_gpu(gpu, FIRST_MARK)?,
            passed: AtomicU64::new(0),
            stuck_at: AtomicI64::new(-1),
            taken: AtomicU64::new(0),
            patience,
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
        if !self.wait_unless_stuck(packets, growth(), reports) {
            self.wait(packets);
        }
    }

    /// How many of `packets`, which the program has written, may go to the GPU now.
    pub fn next_piece(&self, packets: Range<u64>, reports: impl Fn() -> i64) -> u64 {
        let first = packets.start;
        match self.wait_unless_stuck(&(first..first + 1), growth(), reports) {
            true => self
                .ring
                .fitting(first, self.passed.load(Relaxed), growth()),
            false => packets.end - first,
        }
    }

    /// False if the queue is stuck.
    fn wait_unless_stuck(
        &self,
        packets: &Range<u64>,
        growth: u64,
        reports: impl Fn() -> i64,
    ) -> bool {
        let throttle = THROTTLE * (packets.end - packets.start).min(WRAPPING_BATCH) as u32;
        let mut standing = None;
        while !self.has_room(packets, growth) {
            let progress = reports().wrapping_add_unsigned(self.passed.load(Relaxed));
            standing.take_if(|(at, _)| *at != progress);
            let (_, since) = standing.get_or_insert_with(|| (progress, Instant::now()));
            let was_stuck = self.stuck_at.load(Relaxed) == progress;
            if since.elapsed() > if was_stuck { throttle } else { self.patience } {
                self.stuck_at.store(progress, Relaxed);
                return false;
            }
            wavemeter_locks::sleep(POLLING);
        }
        true
    }

    /// Waits until `packets` cannot become part of a batch that is too long. `pass_on` says how many
    /// packets have left the program's ring.
    #[inline]
    pub fn wait_near_the_end(&self, packets: &Range<u64>, pass_on: impl Fn() -> Option<u64>) {
        let mut since = None;
        while !self.ring.is_safe(packets, self.taken.load(Relaxed)) {
            let Some(taken) = pass_on() else { return };
            if self.taken.fetch_max(taken, Relaxed) < taken {
                since = None;
            } else if since.get_or_insert_with(Instant::now).elapsed() > 2 * self.patience {
                // That is longer than we hold a thread, so the slot ahead may be this thread's own.
                self.taken.fetch_max(packets.start, Relaxed);
            } else {
                wavemeter_locks::sleep(POLLING);
            }
        }
    }
}

/// The most packets that we make of one.
fn growth() -> u64 {
    Packets::new().capacity() as u64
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
    fn a_piece_fits_the_ring() {
        for slots in [64, 256, 4096, 16384] {
            let ring = Ring::new(slots);
            let length = ring.fitting(1024 + ring.step, 1024, 16);
            let first = 1024 + ring.step;
            assert!(ring.has_room(&(first..first + length), 1024, 16), "{slots}");
            assert!(
                !ring.has_room(&(first..first + length + 2), 1024, 16),
                "{slots}"
            );
        }
    }

    #[test]
    fn only_a_long_batch_that_would_wrap_waits_and_only_behind_another() {
        let ring = Ring::new(4096);
        assert!(ring.is_safe(&(4095..4096), 0));
        assert!(!ring.is_safe(&(4096..4097), 3840));
        assert!(ring.is_safe(&(4096..4097), 3841));
        assert!(ring.is_safe(&(4000..5000), 4000));
        assert!(
            !Ring::new(64).is_safe(&(60..75), 10),
            "it would overwrite slot 10"
        );
    }

    #[test]
    fn a_batch_that_can_never_fit_waits_only_for_what_is_ahead_of_it() {
        let ring = Ring::new(4096);
        assert!(!ring.has_room(&(100..1100), 64, 16));
        assert!(ring.has_room(&(100..1100), 96, 16));
    }
}
