//! The order of the walk: one machine after another, and within each by time.
//!
//! No edge leads from one machine to another, and their clocks may differ. So a job's machines are
//! cut into parts that are walked at the same time. The state of one machine's threads also fits the
//! processor's cache, where that of thousands of ranks does not.

use super::step::Step;
use crate::sorter::{Closed, Sorted, Sorter};
use crate::{Run, Span};
use rustc_hash::FxHashMap;
use std::io;
use std::ops::Range;

/// The number of cores does not change this, so that it changes no result.
const PARTS: usize = 8;
const ALWAYS: Span = Span {
    start: 0,
    end: u64::MAX,
};

pub struct Machine {
    /// Equal for machines whose times can be compared.
    pub clock: usize,
    /// The part of the run that is analysed on this clock.
    pub period: Span,
    pub processes: Vec<usize>,
}

/// A step's key has its time, and its machine above that.
#[derive(Clone, Copy)]
struct Keys {
    start: u64,
    /// The greatest time that fits.
    latest: u64,
}

impl Keys {
    fn first_of(self, machine: usize) -> u64 {
        (machine as u64).unbounded_shl(self.latest.count_ones())
    }
}

pub struct Steps {
    sorter: Sorter<Step>,
    keys: Keys,
    /// There is at least one.
    pub machines: Vec<Machine>,
    /// The machine of each process of the first pass.
    pub of_process: Vec<usize>,
    /// What the keys of the current process begin with.
    current: u64,
}

impl Steps {
    /// No step is earlier than `start`.
    pub fn new(run: &Run, start: u64) -> Self {
        let files = || run.files.iter().filter(|file| file.pass == 0);
        let (mut numbers, mut machines) = (FxHashMap::default(), Vec::new());
        let mut of_process = Vec::new();
        for file in files() {
            let number = *numbers.entry(&file.process.host).or_insert_with(|| {
                machines.push(Machine {
                    clock: if file.is_aligned {
                        0
                    } else {
                        machines.len() + 1
                    },
                    period: file.period.unwrap_or(ALWAYS),
                    processes: Vec::new(),
                });
                machines.len() - 1
            });
            machines[number].processes.push(of_process.len());
            of_process.push(number);
        }
        // With 4,096 machines that leaves room for 52 days.
        let mut latest = u64::MAX >> machines.len().next_power_of_two().ilog2();
        let length = run.end().map_or(0, |end| end.saturating_sub(start));
        if machines.len() < 2 || length > latest {
            machines = vec![Machine {
                clock: 0,
                period: ALWAYS,
                processes: Vec::from_iter(0..of_process.len()),
            }];
            latest = u64::MAX;
            of_process.fill(0);
        }
        let keys = Keys { start, latest };
        let cuts = parts(machines.len()).skip(1);
        Self {
            sorter: Sorter::cut_at(cuts.map(|it| keys.first_of(it.start)).collect()),
            keys,
            machines,
            of_process,
            current: 0,
        }
    }

    /// The steps that follow are those of this process.
    pub fn turn_to(&mut self, process: usize) {
        self.current = self.keys.first_of(self.of_process[process]);
    }

    #[inline]
    pub fn add(&mut self, time: u64, step: Step) {
        let since_start = time.saturating_sub(self.keys.start).min(self.keys.latest);
        self.sorter.add(self.current | since_start, step);
    }

    pub fn finish(self) -> io::Result<OrderedSteps> {
        Ok(OrderedSteps {
            sorted: self.sorter.close()?,
            keys: self.keys,
            parts: parts(self.machines.len()).enumerate().collect(),
            machines: self.machines,
        })
    }
}

/// The machines of each part.
fn parts(machines: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = machines.min(PARTS);
    (0..parts).map(move |part| part * machines / parts..(part + 1) * machines / parts)
}

pub struct OrderedSteps {
    sorted: Closed<Step>,
    keys: Keys,
    pub machines: Vec<Machine>,
    /// Each with its number and its machines.
    pub parts: Vec<(usize, Range<usize>)>,
}

impl OrderedSteps {
    pub fn part(&self, number: usize) -> io::Result<PartSteps> {
        let (sorted, keys) = (self.sorted.part(number)?, self.keys);
        Ok(PartSteps { sorted, keys })
    }
}

pub struct PartSteps {
    sorted: Sorted<Step>,
    keys: Keys,
}

impl PartSteps {
    /// The next step with its time, if it is one of `machine`.
    #[inline]
    pub fn take(&mut self, machine: usize) -> io::Result<Option<(u64, Step)>> {
        let Keys { start, latest } = self.keys;
        let time = |(key, step): (u64, Step)| (start.saturating_add(key & latest), step);
        let last = self.keys.first_of(machine) | latest;
        Ok(self.sorted.take_until(last)?.map(time))
    }
}
