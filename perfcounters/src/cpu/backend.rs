//! The counters of a CPU device.

use super::{BLOCK_BASE, EVENTS, PerfEvent, Reading, ThreadCounter};
use crate::{Backend, CounterSet, Error, Extent, Measurement, Result, Selector};
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;
use wavemeter_locks::{Mutex, rank};

/// Counts on a fixed set of threads. Each event is opened once, at its first use.
pub struct CpuBackend {
    threads: Vec<u32>,
    counters: Mutex<rank::PerfEvents, BTreeMap<Selector, Arc<ThreadCounter>>>,
}

impl CpuBackend {
    /// `threads` are the kernel's ids of the device's worker threads.
    pub fn new(threads: Vec<u32>) -> Self {
        let counters = Mutex::default();
        Self { threads, counters }
    }

    pub fn counter_set(&self, selectors: &[Selector]) -> Result<PerfSet> {
        let span = |&selector| {
            Ok(Span {
                counter: self.counter(selector)?,
                start: Reading::default(),
                count: 0,
            })
        };
        Ok(PerfSet {
            layout: vec![Extent::SINGLE; selectors.len()],
            spans: Mutex::new(selectors.iter().map(span).collect::<Result<_>>()?),
        })
    }

    fn counter(&self, selector: Selector) -> Result<Arc<ThreadCounter>> {
        Ok(match self.counters.lock().entry(selector) {
            Entry::Occupied(open) => open.get().clone(),
            Entry::Vacant(place) => {
                let counter = ThreadCounter::open(find(selector)?, &self.threads)?;
                place.insert(counter.into()).clone()
            }
        })
    }
}

/// The selector of a `perf_event_attr` type and config.
pub fn selector(kind: u32, config: u64) -> Selector {
    Selector {
        block: BLOCK_BASE + u64::from(kind),
        event: config,
    }
}

fn find(Selector { block, event }: Selector) -> Result<&'static PerfEvent> {
    let of_block = || EVENTS.iter().filter(|known| known.block_index() == block);
    if of_block().next().is_none() {
        let (device, index) = ("a CPU device".into(), block);
        return Err(Error::UnknownBlock { device, index });
    }
    let block = block.to_string();
    let found = of_block().find(|known| known.config == event);
    found.ok_or(Error::UnknownEvent { block, event })
}

impl From<super::Error> for Error {
    fn from(error: super::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl Backend for CpuBackend {
    fn select(&self, block: u64, event: u64) -> Result<Selector> {
        let selector = Selector { block, event };
        self.counter(selector).map(|_| selector)
    }

    fn prepare(&self, selectors: &[Selector]) -> Result<Box<dyn Measurement>> {
        self.counter_set(selectors).map(crate::immediate)
    }
}

struct Span {
    counter: Arc<ThreadCounter>,
    start: Reading,
    count: u64,
}

/// The [`CounterSet`] of a CPU device. It acts at once.
pub struct PerfSet {
    layout: Vec<Extent>,
    spans: Mutex<rank::PerfSpan, Vec<Span>>,
}

impl CounterSet for PerfSet {
    type Commands<'a> = ();

    fn layout(&self) -> &[Extent] {
        &self.layout
    }

    fn start(&self) -> Result<()> {
        for span in &mut *self.spans.lock() {
            span.start = span.counter.read()?;
        }
        Ok(())
    }

    fn read(&self) -> Result<()> {
        for span in &mut *self.spans.lock() {
            span.count = span.counter.since(span.start)?;
        }
        Ok(())
    }

    /// The events count for as long as they are open, and other sets share them.
    fn stop(&self) -> Result<()> {
        self.read()
    }

    fn samples_into(&self, samples: &mut Vec<u64>) -> Result<()> {
        samples.clear();
        samples.extend(self.spans.lock().iter().map(|span| span.count));
        Ok(())
    }
}
