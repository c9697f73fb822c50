//! A CPU device as a [`Backend`]. It acts at once and appends no packets.

use super::{BLOCK_BASE, EVENTS, PerfEvent, Reading, ThreadCounter};
use crate::{Backend, Error, Measurement, Place, Result, Selector};
use parking_lot::Mutex;
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;
use wavemeter_hsa::Packets;

/// Counts on a fixed set of threads. Each event is opened once, at its first use.
pub struct CpuBackend {
    threads: Vec<u32>,
    counters: Mutex<BTreeMap<Selector, Arc<ThreadCounter>>>,
}

impl CpuBackend {
    /// `threads` are the kernel's ids of the device's worker threads.
    pub fn new(threads: Vec<u32>) -> Self {
        let counters = Mutex::default();
        Self { threads, counters }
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
        let span = |&selector| {
            Ok(Span {
                counter: self.counter(selector)?,
                start: Reading::default(),
                total: 0,
            })
        };
        let spans = selectors.iter().map(span).collect::<Result<_>>()?;
        Ok(Box::new(Spans(spans)))
    }
}

struct Span {
    counter: Arc<ThreadCounter>,
    start: Reading,
    total: u64,
}

struct Spans(Vec<Span>);

impl Measurement for Spans {
    fn start(&mut self, _: Place, _: &mut Packets) -> Result<()> {
        for span in &mut self.0 {
            span.start = span.counter.read()?;
        }
        Ok(())
    }

    fn stop(&mut self, _: &mut Packets) -> Result<()> {
        for span in &mut self.0 {
            span.total = span.counter.since(span.start)?;
        }
        Ok(())
    }

    fn is_finished(&self) -> bool {
        true
    }

    fn totals(&mut self, totals: &mut [u64]) -> Result<()> {
        for (total, span) in totals.iter_mut().zip(&self.0) {
            *total = span.total;
        }
        Ok(())
    }
}
