//! The host's time for a third of the usual price, for calls that are only added up.

use std::cell::Cell;
use wavemeter_recording::HostTime;

/// Two readings of the system's clock give a rate if so many ticks lie between them.
const BASELINE: std::ops::Range<u64> = 1 << 14..1 << 32;
/// The system's clock is read again after at most so many ticks, a millisecond or two. That bounds
/// the error if the counter jumps or changes its rate.
const LONGEST_RUN: u64 = 1 << 22;
/// A thread that takes longer over a reading was interrupted in it.
const LONGEST_READING: u64 = 1 << 12;

/// One thread's clock. Between readings of the system's, it goes by the processor's counter.
#[derive(Default)]
pub struct QuickClock {
    /// The counter and the time at the latest reading.
    anchor: Cell<(u64, u64)>,
    /// Nanoseconds for each tick, times 2³².
    rate: Cell<u64>,
    /// For how many ticks that holds.
    run: Cell<u64>,
}

impl QuickClock {
    #[inline(always)]
    pub fn now(&self) -> HostTime {
        let (anchor, ns) = self.anchor.get();
        match ticks().wrapping_sub(anchor) {
            passed if passed < self.run.get() => {
                HostTime(ns + (passed.wrapping_mul(self.rate.get()) >> 32))
            }
            _ => self.read(),
        }
    }

    #[cold]
    fn read(&self) -> HostTime {
        let (before, now, after) = (ticks(), HostTime::now(), ticks());
        let (anchor, ns) = self.anchor.get();
        let passed = after.wrapping_sub(anchor);
        self.run.set(0);
        if after.wrapping_sub(before) < LONGEST_READING && passed >= BASELINE.start {
            self.anchor.set((after, now.0));
            if BASELINE.contains(&passed) && BASELINE.contains(&(now.0 - ns)) {
                self.rate.set(((now.0 - ns) << 32) / passed);
                self.run.set(LONGEST_RUN.min(2 * passed));
            }
        }
        now
    }
}

#[inline(always)]
fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has the instruction, and the system's clock uses it too.
    return unsafe { std::arch::x86_64::_rdtsc() };
    // A counter that stands still leaves every reading to the system.
    #[cfg(not(target_arch = "x86_64"))]
    0
}

#[test]
fn it_lies_between_two_readings_of_the_systems_clock() {
    let (clock, start) = (QuickClock::default(), HostTime::now().0);
    let mut has_run = false;
    while HostTime::now().0 < start + 30_000_000 {
        let (before, now, after) = (HostTime::now().0, clock.now().0, HostTime::now().0);
        assert!((before - 10_000..after + 10_000).contains(&now));
        has_run |= clock.run.get() > 0;
    }
    assert_eq!(has_run, cfg!(target_arch = "x86_64"));
}
