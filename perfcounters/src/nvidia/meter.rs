//! Counts one launch after another, with idle samples between them.

use super::{Attribution, Chip, Counted, Gpu, Obstacle, Sampler, Series, Unclear};
use std::time::{Duration, Instant};

/// Shorter samples take longer to read than to make. Longer ones only add waiting and noise.
const INTERVAL: Duration = Duration::from_micros(200);
/// How often samples are read while a long kernel runs.
const PACE: Duration = Duration::from_millis(5);
/// How long after its event a kernel may take to end in the samples.
const LATENESS: Duration = Duration::from_millis(50);

/// The caller keeps its other commands off the GPU from [`Meter::begin`] to [`Meter::end`].
pub struct Meter {
    sampler: Sampler,
    series: Vec<Series>,
    steady_traffic: f64,
    attribution: Attribution,
    /// When the last drain began.
    drained: Instant,
    /// The next sample may hold the end of some other command.
    skips_next: bool,
    /// Nothing has run since the idle sample that closed the last launch.
    settled: bool,
}

impl Meter {
    pub fn open(gpu: &Gpu, chip: &Chip, series: Vec<Series>) -> Result<Self, Obstacle> {
        let mut sampler = Sampler::open(gpu, chip, &series, INTERVAL)?;
        Ok(Self {
            steady_traffic: steady_traffic(&mut sampler)?,
            sampler,
            attribution: Attribution::new(&[], 0.0),
            series,
            drained: Instant::now(),
            skips_next: false,
            settled: false,
        })
    }

    /// Call it when the GPU is idle. It returns when the kernel may go.
    pub fn begin(&mut self) -> Result<(), Obstacle> {
        let is_fresh = self.settled && self.drained.elapsed() < PACE;
        self.skips_next = false;
        if !self.sampler.is_running() {
            self.sampler.start()?;
            self.drained = Instant::now();
        } else if !is_fresh {
            self.drained = Instant::now();
            self.sampler.drain(|_| ())?;
            self.skips_next = true;
        }
        (self.attribution, self.settled) =
            (Attribution::new(&self.series, self.steady_traffic), false);
        // One sample may be skipped, and the next must be idle.
        let guard = INTERVAL * (2 + u32::from(self.skips_next));
        std::thread::sleep(guard.saturating_sub(self.drained.elapsed()));
        Ok(())
    }

    /// Call it often while the kernel runs.
    pub fn keep_up(&mut self) -> Result<(), Obstacle> {
        if self.drained.elapsed() >= PACE {
            self.drain()
        } else {
            Ok(())
        }
    }

    /// Call it when the kernel's event is complete.
    pub fn end(&mut self) -> Result<Result<Counted, Unclear>, Obstacle> {
        let completed = Instant::now();
        loop {
            // The kernel's last sample must end, and then an idle one.
            std::thread::sleep(2 * INTERVAL);
            self.drain()?;
            if self.attribution.has_ended() || self.drained - completed > LATENESS {
                break;
            }
        }
        let finished =
            std::mem::replace(&mut self.attribution, Attribution::new(&[], 0.0)).finish();
        self.settled = finished.is_ok();
        Ok(finished)
    }

    /// Says that some other command runs on the GPU.
    pub fn disturb(&mut self) {
        self.settled = false;
    }

    /// Call it often between launches, for as long as it returns true. It stops the hardware when
    /// there is a lull, as reading idle samples would take a third of a core.
    pub fn rest(&mut self) -> Result<bool, Obstacle> {
        if self.drained.elapsed() >= PACE {
            self.sampler.stop(|_| ())?;
        }
        Ok(self.sampler.is_running())
    }

    fn drain(&mut self) -> Result<(), Obstacle> {
        self.drained = Instant::now();
        self.sampler.drain(|sample| {
            if !std::mem::take(&mut self.skips_next) {
                self.attribution.add(sample);
            }
        })
    }
}

/// The median traffic of some samples in which no kernel runs, such as that of a display.
fn steady_traffic(sampler: &mut Sampler) -> Result<f64, Obstacle> {
    let mut rates = Vec::new();
    sampler.start()?;
    std::thread::sleep(16 * INTERVAL);
    sampler.stop(|sample| {
        rates.extend((sample.busy == 0.0).then(|| sample.memory_bytes / sample.duration_ns()));
    })?;
    rates.sort_by(f64::total_cmp);
    Ok(rates.get(rates.len() / 2).copied().unwrap_or(0.0))
}
