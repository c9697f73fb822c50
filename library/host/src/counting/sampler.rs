//! Counters over time: a thread reads a device's counters at a steady pace, while kernels run as
//! the program sent them.

use super::log::GroupLog;
use crate::os;
use crate::session::Session;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use wavemeter_locks::{Condvar, Mutex, rank};
use wavemeter_perfcounters::{Error, Extent, Result};
use wavemeter_recording::HostTime;

/// How often a sleeping thread looks whether the program's threads have all ended.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

/// What a sampler reads.
pub trait Series: Send + 'static {
    /// Records all that has been counted since the last call. An error ends the series.
    fn sample(&mut self, is_last: bool) -> Result<()>;
}

/// The thread of one series.
pub struct Sampler {
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// Taken to ask the thread to end.
    thread: Mutex<rank::Sampler, Option<JoinHandle<()>>>,
    stopped: Condvar,
}

impl Sampler {
    pub fn start(session: &'static Session, period: Duration, series: impl Series) -> Result<Self> {
        let shared = Arc::new(Shared::default());
        let (own, mut thread) = (shared.clone(), shared.thread.lock());
        let spawned = os::spawn("wavemeter-sample", move || {
            if let Err(error) = own.serve(period, series) {
                session.warn(format!("the counters over time end early: {error}"));
            }
        });
        *thread = Some(
            spawned
                .map_err(|error| Error::Unavailable(format!("cannot start a thread: {error}")))?,
        );
        drop(thread);
        Ok(Self { shared })
    }

    /// Returns when the last sample has been taken and the series dropped.
    pub fn stop(&self) {
        let thread = self.shared.thread.lock().take();
        self.shared.stopped.notify_all();
        thread.map(JoinHandle::join);
    }
}

impl Shared {
    fn serve(&self, period: Duration, mut series: impl Series) -> Result<()> {
        let (mut due, mut looked) = (Instant::now() + period, Instant::now());
        loop {
            let sleep = due
                .saturating_duration_since(Instant::now())
                .min(LONGEST_SLEEP);
            let mut is_last = self
                .stopped
                .wait_while(&mut self.thread.lock(), sleep, |thread| thread.is_some());
            let now = Instant::now();
            if now - looked >= LONGEST_SLEEP {
                looked = now;
                is_last |= os::outlived_the_program();
            }
            if is_last {
                return series.sample(true);
            } else if now >= due {
                series.sample(false)?;
                // A late sample covers the ticks that it missed.
                due = Some(due + period)
                    .filter(|&due| due > now)
                    .unwrap_or(now + period);
            }
        }
    }
}

/// A counter set with whatever runs its commands.
pub trait Running: Send + 'static {
    /// Counts from zero.
    fn restart(&mut self) -> Result<()>;

    /// Replaces `totals` with the counts since the start. The last call lets the hardware go.
    fn read(&mut self, is_last: bool, totals: &mut Vec<u64>) -> Result<()>;
}

/// The series of a set whose counts only grow: each sample is the difference of two readings.
pub struct Differences<R> {
    session: &'static Session,
    set: R,
    log: GroupLog,
    since: HostTime,
    /// Empty at a start.
    earlier: Vec<u64>,
    totals: Vec<u64>,
}

impl<R: Running> Differences<R> {
    pub fn start(session: &'static Session, set: R, log: GroupLog) -> Result<Self> {
        let (since, earlier, totals) = Default::default();
        let mut series = Self {
            session,
            set,
            log,
            since,
            earlier,
            totals,
        };
        series.restart().map(|()| series)
    }

    fn restart(&mut self) -> Result<()> {
        self.earlier.clear();
        self.set.restart()?;
        self.since = HostTime::now();
        Ok(())
    }

    /// Whether a counter has used a sixteenth of its width, so that it may overflow before long.
    fn is_filling(&self) -> bool {
        Extent::split(self.log.extents(), &self.earlier).any(|(extent, samples)| {
            samples
                .iter()
                .any(|sample| sample >> (extent.bits - 4) != 0)
        })
    }
}

impl<R: Running> Series for Differences<R> {
    fn sample(&mut self, is_last: bool) -> Result<()> {
        if let Err(error) = self.set.read(is_last, &mut self.totals) {
            self.session
                .warn(format!("the counters over time have a gap: {error}"));
            return if is_last { Ok(()) } else { self.restart() };
        }
        let now = HostTime::now();
        self.earlier.resize(self.totals.len(), 0);
        // Only another user of the registers can make a count fall, by starting them anew.
        let has_fallen = self
            .totals
            .iter()
            .zip(&self.earlier)
            .any(|(total, earlier)| total < earlier);
        for (total, earlier) in self.totals.iter_mut().zip(&mut self.earlier) {
            (*total, *earlier) = (total.wrapping_sub(*earlier), *total);
        }
        if has_fallen {
            self.session.warn(
                "the counters over time have a gap: a counter overflowed, or another process reset \
                 it. Sample more often, and let no other profiler use the device.",
            );
        } else {
            self.log.interval(self.since..now, &self.totals);
        }
        self.since = now;
        match !is_last && (has_fallen || self.is_filling()) {
            true => self.restart(),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::testing::Recorded;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    use wavemeter_recording::reader::Entry;

    /// Gives these totals in turn, and counts its starts.
    struct Script(std::vec::IntoIter<Option<u64>>, u32);

    impl Running for Script {
        fn restart(&mut self) -> Result<()> {
            self.1 += 1;
            Ok(())
        }

        fn read(&mut self, _: bool, totals: &mut Vec<u64>) -> Result<()> {
            *totals = vec![self.0.next().flatten().ok_or(Error::NotEnded)?];
            Ok(())
        }
    }

    /// What a 32-bit counter with these readings is recorded as, its starts, and the warnings.
    fn recorded(readings: &[Option<u64>]) -> (Vec<u64>, u32, usize) {
        let (recorded, mut extent) = (Recorded::new(&[]), Extent::SINGLE);
        extent.bits = 32;
        let log = GroupLog::of_one(recorded.session, extent);
        let script = Script(Vec::from(readings).into_iter(), 0);
        let mut series = Differences::start(recorded.session, script, log).unwrap();
        readings.iter().for_each(|_| series.sample(false).unwrap());
        let (definitions, samples) = recorded.entries(|entry| match entry {
            Entry::Interval(interval) => Some(interval.samples[0]),
            _ => None,
        });
        (samples, series.set.1, definitions.warnings.len())
    }

    #[test]
    fn a_narrow_counter_is_started_anew_before_it_can_overflow() {
        let readings = [5, 5, 12, 1 << 28, 7].map(Some);
        assert_eq!(
            recorded(&readings),
            (vec![5, 0, 7, (1 << 28) - 12, 7], 2, 0)
        );
    }

    #[test]
    fn a_failed_or_fallen_reading_is_a_named_gap_and_never_a_value() {
        let readings = [Some(5), None, Some(9), Some(2), Some(4)];
        assert_eq!(recorded(&readings), (vec![5, 9, 4], 3, 2));
    }

    #[test]
    fn stopping_takes_a_last_sample_without_waiting_for_the_period() {
        struct Last(Arc<AtomicU32>);
        impl Series for Last {
            fn sample(&mut self, is_last: bool) -> Result<()> {
                self.0.fetch_add(if is_last { 1 } else { 100 }, Relaxed);
                Ok(())
            }
        }
        let (samples, hour) = (Arc::new(AtomicU32::new(0)), Duration::from_secs(3600));
        let sampler = Sampler::start(Session::with_variables(&[]), hour, Last(samples.clone()));
        sampler.unwrap().stop();
        assert_eq!((samples.load(Relaxed), Arc::strong_count(&samples)), (1, 1));
    }
}
