//! An NVIDIA GPU as a [`Backend`]: a window is the sum of the samples between its Begin and End.

use super::{BLOCK, Chip, Gpu, Kind, Obstacle, Sampler, Series, Sums, event_index};
use crate::{Backend, CounterSet, Error, Extent, Measurement, Result, Selector};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use wavemeter_locks::{Mutex, rank};

/// A window may stay open for long, and reading a sample costs about 60 µs of a core.
const INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub struct NvidiaBackend(Arc<Shared>);

struct Shared {
    gpu: Gpu,
    chip: Chip,
    /// By event index.
    counters: BTreeMap<u64, Series>,
    hardware: Mutex<rank::NvidiaSampler, Option<Hardware>>,
}

/// The GPU's one sampler, set up for the newest window.
struct Hardware {
    series: Vec<Series>,
    sampler: Sampler,
    sums: std::result::Result<Sums, Obstacle>,
}

impl NvidiaBackend {
    pub fn new(gpu: Gpu) -> Result<Self> {
        let chip = gpu.chip()?;
        let counters = chip
            .metrics()?
            .into_iter()
            .filter(|metric| metric.kind == Kind::Counter);
        let counters =
            counters.map(|metric| (event_index(&metric.name), Series::parse(&metric.name)));
        let (counters, hardware) = (counters.collect(), Mutex::default());
        Ok(Self(Arc::new(Shared {
            gpu,
            chip,
            counters,
            hardware,
        })))
    }

    /// Call it several times a second for as long as it returns true: a window is open then, and
    /// the hardware's buffer is filling.
    pub fn keep_up(&self) -> bool {
        let mut hardware = self.0.hardware.lock();
        let open = hardware
            .as_mut()
            .filter(|hardware| hardware.sampler.is_running());
        open.map(Hardware::drain).is_some()
    }

    /// Lets go of the GPU's sampler. The next Begin takes it again.
    pub fn release(&self) {
        self.0.hardware.lock().take();
    }

    fn series(&self, Selector { block, event }: Selector) -> Result<Series> {
        if block != BLOCK {
            let device = self.0.gpu.name.clone();
            return Err(Error::UnknownBlock {
                device,
                index: block,
            });
        }
        let block = block.to_string();
        self.0
            .counters
            .get(&event)
            .cloned()
            .ok_or(Error::UnknownEvent { block, event })
    }

    fn check(&self, series: &[Series]) -> Result<()> {
        match self.0.chip.passes(series)? {
            1 => Ok(()),
            passes => Err(Obstacle::TooManyPasses(passes).into()),
        }
    }
}

impl Backend for NvidiaBackend {
    fn select(&self, block: u64, event: u64) -> Result<Selector> {
        let selector = Selector { block, event };
        self.check(&[self.series(selector)?]).map(|()| selector)
    }

    fn prepare(&self, selectors: &[Selector]) -> Result<Box<dyn Measurement>> {
        let series = selectors.iter().map(|&selector| self.series(selector));
        let series = series.collect::<Result<Vec<_>>>()?;
        self.check(&series)?;
        Ok(crate::immediate(SampledSet {
            shared: Arc::clone(&self.0),
            layout: vec![Extent::SINGLE; series.len()],
            series,
            counts: Mutex::default(),
        }))
    }
}

impl Hardware {
    fn drain(&mut self) {
        let sums = &mut self.sums;
        let drained = self
            .sampler
            .drain(|sample| sums.iter_mut().for_each(|sums| sums.add(sample)));
        if let Err(obstacle) = drained {
            self.sums = Err(obstacle);
        }
    }
}

/// It acts at once, and blocks for a few milliseconds.
struct SampledSet {
    shared: Arc<Shared>,
    series: Vec<Series>,
    layout: Vec<Extent>,
    counts: Mutex<rank::NvidiaCounts, Vec<u64>>,
}

impl CounterSet for SampledSet {
    type Commands<'a> = ();

    fn layout(&self) -> &[Extent] {
        &self.layout
    }

    /// The sampler drops its first sample, so nothing from before gets in.
    fn start(&self) -> Result<()> {
        let Shared {
            gpu,
            chip,
            hardware,
            ..
        } = &*self.shared;
        let mut hardware = hardware.lock();
        let usable = |old: &Hardware| old.series == self.series && old.sums.is_ok();
        let mut sampler = match hardware.take().filter(usable) {
            Some(old) => old.sampler,
            None => Sampler::open(gpu, chip, &self.series, INTERVAL)?,
        };
        sampler.stop(|_| ())?;
        sampler.start()?;
        let (series, sums) = (self.series.clone(), Ok(Sums::new(&self.series)));
        *hardware = Some(Hardware {
            series,
            sampler,
            sums,
        });
        Ok(())
    }

    fn read(&self) -> Result<()> {
        let mut hardware = self.shared.hardware.lock();
        let hardware = hardware.as_mut().ok_or(Error::NeverRan("Begin"))?;
        // The sample under way holds the end of the last kernel.
        std::thread::sleep(2 * INTERVAL);
        hardware.drain();
        *self.counts.lock() = hardware.sums.clone()?.take();
        Ok(())
    }

    fn stop(&self) -> Result<()> {
        let read = self.read();
        let mut hardware = self.shared.hardware.lock();
        // A sampler that has failed is given up, and the counts stand.
        hardware.take_if(|hardware| hardware.sampler.stop(|_| ()).is_err());
        read
    }

    fn samples_into(&self, samples: &mut Vec<u64>) -> Result<()> {
        samples.clone_from(&self.counts.lock());
        Ok(())
    }
}
