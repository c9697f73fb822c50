//! The order of the walk: one machine after another, and within each by time.
//!
//! No edge leads from one machine to another, and their clocks may differ. The state of one
//! machine's threads also fits the processor's cache, where that of thousands of ranks does not.

use super::step::Step;
use crate::sorter::{Sorted, Sorter};
use rustc_hash::FxHashMap;
use std::io;

/// A step's key has its time in so many bits, and its machine above them. That is over 50 days.
const TIME_BITS: u32 = 52;
const LATEST: u64 = (1 << TIME_BITS) - 1;
/// Further machines share their numbers with earlier ones.
const MACHINES: u64 = 1 << (u64::BITS - TIME_BITS);

pub struct Steps {
    sorter: Sorter<Step>,
    start: u64,
    /// The greatest time that a key can hold. A run on one machine needs no room for its number.
    latest: u64,
    machines: FxHashMap<String, u64>,
    /// What the keys of each process, and of the current one, begin with.
    of_process: Vec<u64>,
    current: u64,
}

impl Steps {
    /// No step is earlier than `start`. `length` is that of the run, if it is known.
    pub fn new(start: u64, length: Option<u64>, has_machines: bool) -> Self {
        let fits = has_machines && length.is_none_or(|it| it < LATEST);
        Self {
            sorter: Sorter::default(),
            start,
            latest: if fits { LATEST } else { u64::MAX },
            machines: FxHashMap::default(),
            of_process: Vec::new(),
            current: 0,
        }
    }

    pub fn has_machines(&self) -> bool {
        self.latest == LATEST
    }

    /// The steps that follow are those of the next process.
    pub fn begin_process(&mut self, machine: &str) {
        let next = (self.machines.len() as u64 % MACHINES) << TIME_BITS;
        self.current = *self.machines.entry(machine.into()).or_insert(next) & !self.latest;
        self.of_process.push(self.current);
    }

    /// The steps that follow are those of an earlier process.
    pub fn return_to(&mut self, process: usize) {
        self.current = self.of_process[process];
    }

    #[inline]
    pub fn add(&mut self, time: u64, step: Step) {
        let since_start = time.saturating_sub(self.start).min(self.latest);
        self.sorter.add(self.current | since_start, step);
    }

    pub fn finish(self) -> io::Result<OrderedSteps> {
        Ok(OrderedSteps {
            sorted: self.sorter.finish()?,
            start: self.start,
            latest: self.latest,
        })
    }
}

pub struct OrderedSteps {
    sorted: Sorted<Step>,
    start: u64,
    latest: u64,
}

impl OrderedSteps {
    /// A number for the step's machine, its time, and the step.
    #[inline]
    pub fn take(&mut self) -> io::Result<Option<(u64, u64, Step)>> {
        let time = |key: u64| self.start.saturating_add(key & self.latest);
        Ok((self.sorted.take()?).map(|(key, step)| (key & !self.latest, time(key), step)))
    }
}
