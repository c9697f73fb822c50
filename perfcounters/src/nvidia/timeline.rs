//! Counters over time. The hardware keeps the pace, and kernels run as they would.

use super::{Chip, Gpu, Obstacle, Sample, Sampler, Series, Sums};
use std::ops::Range;
use std::time::Duration;

/// Reading a sample takes 40 to 90 µs, so a faster stream would overflow.
pub const SHORTEST_INTERVAL: Duration = Duration::from_micros(100);
/// The hardware's counters are narrow, so a longer interval is made of several samples.
const LONGEST_SAMPLE: Duration = Duration::from_millis(1);

pub struct SampleStream {
    sampler: Sampler,
    merger: Merger,
}

/// Adds up a fixed number of samples for each interval.
struct Merger {
    samples_each: u32,
    samples: u32,
    span: Range<u64>,
    sums: Sums,
}

impl SampleStream {
    /// It is stopped at first. An interval below [`SHORTEST_INTERVAL`] is raised to that.
    pub fn open(
        gpu: &Gpu,
        chip: &Chip,
        series: &[Series],
        interval: Duration,
    ) -> Result<Self, Obstacle> {
        let interval = interval.max(SHORTEST_INTERVAL);
        let samples_each = interval.div_duration_f64(LONGEST_SAMPLE).ceil() as u32;
        Ok(Self {
            sampler: Sampler::open(gpu, chip, series, interval / samples_each)?,
            merger: Merger {
                samples_each,
                samples: 0,
                span: 0..0,
                sums: Sums::new(series),
            },
        })
    }

    /// From now on, call [`Self::read`] several times a second.
    pub fn start(&mut self) -> Result<(), Obstacle> {
        self.sampler.start()
    }

    /// Hands over the intervals that have ended: their span on `CLOCK_REALTIME`, and their sums.
    pub fn read(&mut self, mut each: impl FnMut(Range<u64>, &[u64])) -> Result<(), Obstacle> {
        self.sampler
            .drain(|sample| self.merger.add(sample, &mut each))
    }

    /// Hands over all up to now. The last interval may be a short one.
    pub fn stop(&mut self, mut each: impl FnMut(Range<u64>, &[u64])) -> Result<(), Obstacle> {
        if self.sampler.is_running() {
            std::thread::sleep(2 * self.sampler.interval());
            self.sampler
                .stop(|sample| self.merger.add(sample, &mut each))?;
            self.merger.flush(&mut each);
        }
        Ok(())
    }
}

impl Merger {
    fn add(&mut self, sample: &Sample, each: &mut impl FnMut(Range<u64>, &[u64])) {
        if self.samples == 0 {
            self.span.start = sample.start_ns;
        }
        self.span.end = sample.end_ns;
        self.samples += 1;
        self.sums.add(sample);
        if self.samples == self.samples_each {
            self.flush(each);
        }
    }

    fn flush(&mut self, each: &mut impl FnMut(Range<u64>, &[u64])) {
        if std::mem::take(&mut self.samples) > 0 {
            each(self.span.clone(), &self.sums.take());
        }
    }
}
