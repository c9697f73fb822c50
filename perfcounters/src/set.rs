//! What every kind of counter hardware offers: a fixed set of counters that count together.

use crate::{Measurement, Place, Result};
use wavemeter_hsa::Packets;

/// Counters that the hardware holds all at once. One set serves a `cl_amd` window, each launch
/// under `--pmc`, or a series of samples over time, again and again and without allocating.
///
/// A back end either acts at once, or hands back commands for the caller to run in a queue. One
/// set counts at a time on a device, which is the caller's to arrange.
///
/// Commands borrow from their set, so they cannot outlive the buffers that they name:
///
/// ```compile_fail,E0505
/// # use wavemeter_perfcounters::{CounterSet, gpu::PerfCounterProfile};
/// fn late(profile: PerfCounterProfile) {
///     let stop = profile.stop().unwrap();
///     drop(profile);
///     wavemeter_hsa::Batch::default().run(stop);
/// }
/// ```
///
/// Nor can they go to a queue that lives longer than the set:
///
/// ```compile_fail,E0597
/// # use wavemeter_perfcounters::{CounterSet, gpu::PerfCounterProfile};
/// fn rewrite<'queue>(profile: PerfCounterProfile, out: &mut wavemeter_hsa::Batch<'queue>) {
///     out.run(profile.start().unwrap());
/// }
/// ```
///
/// ```
/// # use wavemeter_perfcounters::{CounterSet, gpu::PerfCounterProfile};
/// fn rewrite<'queue>(profile: &'queue PerfCounterProfile, out: &mut wavemeter_hsa::Batch<'queue>) {
///     out.run(profile.start().unwrap());
/// }
/// ```
pub trait CounterSet: Send + Sync {
    /// AQL packets on an AMD GPU, and `()` where the back end acts at once.
    type Commands<'a>
    where
        Self: 'a;

    /// Where each counter's samples are, in the order in which the counters were given.
    fn layout(&self) -> &[Extent];

    /// Counts from zero, also if it is counting already.
    fn start(&self) -> Result<Self::Commands<'_>>;

    /// Takes the counts since the start, and counts on.
    fn read(&self) -> Result<Self::Commands<'_>>;

    /// Takes the counts since the start, and lets the hardware go.
    fn stop(&self) -> Result<Self::Commands<'_>>;

    /// Replaces `samples` with the counts that were taken last, once those commands have run.
    fn samples_into(&self, samples: &mut Vec<u64>) -> Result<()>;
}

/// One counter's part of a set's samples, which go instance by instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub first_instance: u32,
    pub instances: u32,
    pub samples_per_instance: u32,
    /// How wide the hardware's samples are.
    pub bits: u32,
    /// Whether each sample saw the same cycles pass, so that they must not be added.
    pub is_clock: bool,
}

impl Extent {
    /// One sample of 64 bits.
    pub const SINGLE: Self = Self {
        first_instance: 0,
        instances: 1,
        samples_per_instance: 1,
        bits: 64,
        is_clock: false,
    };

    /// Each counter of `layout` with its own samples.
    pub fn split<'a>(
        layout: &'a [Self],
        mut samples: &'a [u64],
    ) -> impl Iterator<Item = (&'a Self, &'a [u64])> {
        layout.iter().map(move |extent| {
            let count = (extent.instances * extent.samples_per_instance) as usize;
            (extent, samples.split_off(..count).unwrap_or_default())
        })
    }

    /// The sum of a counter's samples; for a clock, the largest.
    pub fn total(&self, samples: &[u64]) -> u64 {
        let combine = match self.is_clock {
            true => u64::max,
            false => u64::saturating_add,
        };
        samples.iter().copied().fold(0, combine)
    }
}

/// A set whose counters each give one value, as those of a window do.
pub(crate) struct Totals<S> {
    pub set: S,
    samples: Vec<u64>,
}

impl<S: CounterSet> Totals<S> {
    pub fn new(set: S) -> Self {
        let samples = Vec::new();
        Self { set, samples }
    }

    pub fn write_to(&mut self, totals: &mut [u64]) -> Result<()> {
        self.set.samples_into(&mut self.samples)?;
        let counters = Extent::split(self.set.layout(), &self.samples);
        for (total, (extent, samples)) in totals.iter_mut().zip(counters) {
            *total = extent.total(samples);
        }
        Ok(())
    }
}

/// What [`crate::Backend::prepare`] returns for a set that acts at once.
pub fn immediate<S>(set: S) -> Box<dyn Measurement>
where
    S: for<'a> CounterSet<Commands<'a> = ()> + 'static,
{
    Box::new(Totals::new(set))
}

impl<S: for<'a> CounterSet<Commands<'a> = ()> + 'static> Measurement for Totals<S> {
    fn start(&mut self, _: Place, _: &mut Packets) -> Result<()> {
        self.set.start()
    }

    fn stop(&mut self, _: &mut Packets) -> Result<()> {
        self.set.stop()
    }

    fn is_finished(&self) -> bool {
        true
    }

    fn abandon(&mut self) -> bool {
        true
    }

    fn totals(&mut self, totals: &mut [u64]) -> Result<()> {
        self.write_to(totals)
    }
}
