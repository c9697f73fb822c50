//! The stream of samples of one GPU.
//!
//! On an H100, opening takes 120 ms, starting 0.5 ms, stopping 1.6 ms, and a drain 0.7 ms plus
//! about 60 µs for each sample. CUPTI silently ignores a second configuration, so other series or
//! another interval need a new sampler.

use super::attribution::WITNESSES;
use super::chip::Config;
use super::cupti::{self, Call, Handle};
use super::{Chip, Gpu, Obstacle, Series};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// The hardware's own buffer, which holds the samples of several seconds.
const BUFFER_BYTES: usize = 128 << 20;
/// The samples that an image has room for. Each takes 25 to 60 KB, which is cleared for each drain.
const IMAGE_SAMPLES: RangeInclusive<u32> = 128..=8192;
/// `CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL`.
const NANOSECONDS: u32 = 1;
/// `CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL`.
const IMAGE_FULL: u32 = 1;

/// What the whole GPU did in one interval.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// On `CLOCK_REALTIME`, give or take half a millisecond.
    pub start_ns: u64,
    pub end_ns: u64,
    /// Kernels that began.
    pub dispatches: u64,
    /// The share of the interval in which a kernel ran, from 0 to 1.
    pub busy: f64,
    /// Moved to and from the GPU's memory, by kernels or by copies.
    pub memory_bytes: f64,
    /// One for each series.
    pub values: &'a [f64],
}

impl<'a> Sample<'a> {
    /// `values` are the dispatches, the busy time in percent and the bytes, then those of the series.
    pub fn new(start_ns: u64, end_ns: u64, values: &'a [f64]) -> Self {
        Self {
            start_ns,
            end_ns,
            dispatches: values[0] as u64,
            busy: (values[1] / 100.0).clamp(0.0, 1.0),
            memory_bytes: values[2],
            values: &values[WITNESSES.len()..],
        }
    }

    pub fn duration_ns(&self) -> f64 {
        self.end_ns.saturating_sub(self.start_ns) as f64
    }
}

/// A GPU has one sampler, across all processes.
pub struct Sampler {
    handle: Handle,
    config: Config,
    interval: Duration,
    /// What CUPTI decodes samples into, and for how many it has room.
    image: Vec<u8>,
    room: u32,
    values: Vec<f64>,
    running: bool,
    /// The samples that ended before this have been handed over.
    read_until: Instant,
    /// The first sample after a start reaches back to the last stop, or to 1970.
    drops_next: bool,
}

// SAFETY: CUPTI ties its objects to no thread, and `&mut self` keeps calls apart.
unsafe impl Send for Sampler {}

impl Sampler {
    pub fn open(
        gpu: &Gpu,
        chip: &Chip,
        series: &[Series],
        interval: Duration,
    ) -> Result<Self, Obstacle> {
        let config = chip.configure(series)?;
        if config.passes > 1 {
            return Err(Obstacle::TooManyPasses(config.passes));
        }
        let count = config.names.pointers.len();
        let enable = cupti::Enable {
            device: gpu.index as usize,
            ..Default::default()
        };
        // SAFETY: the sampler is enabled first, and each buffer has the size given with it.
        unsafe {
            let sampler = enable.call()?.sampler;
            let mut this = Self {
                handle: sampler,
                config,
                interval,
                image: Vec::new(),
                room: 0,
                values: vec![0.0; count],
                running: false,
                read_until: Instant::now(),
                drops_next: true,
            };
            let setting = cupti::SetConfig {
                sampler,
                size: this.config.image.len(),
                config: this.config.image.as_ptr(),
                buffer_size: BUFFER_BYTES,
                interval: interval.as_nanos() as u64,
                trigger: NANOSECONDS,
                append_mode: 0,
            };
            setting.call()?;
            this.fit_image()?;
            this.rehearse().map(|()| this)
        }
    }

    /// Makes every call once. Any failure shows now, and CUPTI registers all its destructors, which
    /// an exit handler that still uses the sampler must come before.
    fn rehearse(&mut self) -> Result<(), Obstacle> {
        self.start()?;
        std::thread::sleep(2 * self.interval);
        self.stop(|_| ())
    }

    pub fn interval(&self) -> Duration {
        self.interval
    }

    pub fn is_running(&self) -> bool {
        self.running
    }

    /// It returns once samples count, and must then be drained several times a second.
    pub fn start(&mut self) -> Result<(), Obstacle> {
        if !self.running {
            // SAFETY: the sampler is configured and stopped.
            unsafe {
                cupti::Start {
                    sampler: self.handle,
                }
                .call()
            }?;
            (self.running, self.drops_next, self.read_until) = (true, true, Instant::now());
            // The sample that is dropped may last for an interval more.
            std::thread::sleep(self.interval + self.interval / 4);
        }
        Ok(())
    }

    /// Hands over the last samples.
    pub fn stop(&mut self, each: impl FnMut(&Sample)) -> Result<(), Obstacle> {
        if std::mem::take(&mut self.running) {
            // SAFETY: the sampler is running.
            unsafe {
                cupti::Stop {
                    sampler: self.handle,
                }
                .call()
            }?;
            self.drain(each)?;
        }
        Ok(())
    }

    /// Hands over, in order, the samples that ended before this call.
    pub fn drain(&mut self, mut each: impl FnMut(&Sample)) -> Result<(), Obstacle> {
        self.fit_image()?;
        let (sampler, image, size) = (self.handle, self.image.as_mut_ptr(), self.image.len());
        let called = Instant::now();
        // SAFETY: the image has that size, and was cleared for this sampler.
        let (decoded, info) = unsafe {
            let decode = cupti::Decode {
                sampler,
                image,
                size,
                ..Default::default()
            };
            let query = cupti::ImageInfo {
                image,
                size,
                ..Default::default()
            };
            (decode.call()?, query.call()?)
        };
        // What does not fit is lost: CUPTI 13.0 drops it, and 13.5 gives empty samples from then on.
        if decoded.overflow != 0 || decoded.stop_reason == IMAGE_FULL {
            return Err(Obstacle::Overflow);
        }
        for index in 0..info.completed {
            self.read_until = called;
            if !std::mem::take(&mut self.drops_next) {
                each(&self.sample(index)?);
            }
        }
        if info.populated > 0 {
            self.clear_image()?;
        }
        Ok(())
    }

    /// Makes room for at least twice the samples that are due, as this thread may yet be delayed.
    fn fit_image(&mut self) -> Result<(), Obstacle> {
        let unread = self.read_until.elapsed().div_duration_f64(self.interval);
        let due = if self.room == 0 { 0.0 } else { unread };
        let (least, most) = IMAGE_SAMPLES.into_inner();
        let samples = ((2.0 * due) as u32).clamp(least, most).next_power_of_two();
        if (samples..=4 * samples).contains(&self.room) {
            return Ok(());
        }
        let query = cupti::ImageSize {
            sampler: self.handle,
            names: self.config.names.pointers.as_ptr(),
            count: self.values.len(),
            samples,
            size: 0,
        };
        // SAFETY: the sampler is configured, and there is a value for each name.
        (self.image, self.room) = (vec![0; unsafe { query.call() }?.size], samples);
        self.clear_image()
    }

    fn sample(&mut self, index: usize) -> Result<Sample<'_>, Obstacle> {
        let (sampler, image, size) = (self.handle, self.image.as_ptr(), self.image.len());
        let evaluation = cupti::Evaluate {
            object: self.config.chip.0,
            image,
            size,
            index,
            names: self.config.names.pointers.as_ptr(),
            count: self.values.len(),
            values: self.values.as_mut_ptr(),
        };
        // SAFETY: the image holds that sample, and there is a value for each name.
        let span = unsafe {
            evaluation.call()?;
            cupti::SampleInfo {
                sampler,
                image,
                size,
                index,
                ..Default::default()
            }
            .call()?
        };
        Ok(Sample::new(span.start, span.end, &self.values))
    }

    fn clear_image(&mut self) -> Result<(), Obstacle> {
        let (size, image) = (self.image.len(), self.image.as_mut_ptr());
        // SAFETY: the image has the size that CUPTI asked for.
        unsafe {
            cupti::ClearImage {
                sampler: self.handle,
                size,
                image,
            }
            .call()
        }
        .map(drop)
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        let sampler = self.handle;
        // SAFETY: the sampler is ours, and is disabled once.
        unsafe {
            if self.running {
                let _ = cupti::Stop { sampler }.call();
            }
            let _ = cupti::Disable { sampler }.call();
        }
    }
}
