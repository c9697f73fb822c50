//! Values from several passes belong together only if the program launched the same kernels in each.

use crate::text::{count, some_of};
use crate::{Command, CounterRow, Index, Launch, Report, RunFile, Source, Status, filter};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, RandomState};

/// The launches of one kernel in one pass.
#[derive(Clone, Copy, Default)]
struct Launches {
    count: u64,
    /// Sums of hashes, since threads may interleave differently each time: over the sizes of its
    /// commands, over the launch numbers of its counted dispatches, and over those with their sizes.
    sizes: u64,
    counted: u64,
    counted_sizes: u64,
}

pub struct Passes {
    passes: usize,
    hasher: RandomState,
    kernels: BTreeMap<usize, Vec<Launches>>,
}

impl Passes {
    pub fn new(passes: usize) -> Self {
        Self {
            passes,
            hasher: RandomState::new(),
            kernels: BTreeMap::new(),
        }
    }

    /// The kernel's launches in this file's pass, and the hash of `what`; nothing with one pass.
    #[inline]
    fn entry(
        &mut self,
        file: &RunFile,
        kernel: usize,
        what: impl Hash,
    ) -> Option<(&mut Launches, u64)> {
        (self.passes > 1).then(|| {
            let none = || vec![Launches::default(); self.passes];
            let launches = &mut self.kernels.entry(kernel).or_insert_with(none)[file.pass];
            (launches, self.hasher.hash_one((file.role, what)))
        })
    }

    #[inline]
    pub fn add(&mut self, file: &RunFile, command: &Command, count: u64) {
        if command.status.ran()
            && let Some((launches, hash)) =
                self.entry(file, command.subject, command.raw.shape.geometry)
        {
            launches.count += count;
            launches.sizes = launches.sizes.wrapping_add(hash.wrapping_mul(count));
        }
    }

    pub fn add_row(&mut self, file: &RunFile, counted: &CounterRow) {
        let what = (counted.dispatch.launch, counted.dispatch.geometry);
        let number = self.hasher.hash_one((file.role, what.0));
        if let Some((launches, hash)) = self.entry(file, counted.subject, what) {
            launches.counted = launches.counted.wrapping_add(number);
            launches.counted_sizes = launches.counted_sizes.wrapping_add(hash);
        }
    }

    pub fn compare(&self, index: &Index, report: &mut Report) {
        let mut differing = FxHashSet::default();
        let mut details = Vec::new();
        for (subject, passes) in &self.kernels {
            let first = passes[0];
            let name = &index.subjects[*subject].name;
            let difference = (1..).zip(passes).find_map(|(number, pass): (usize, _)| {
                // Passes may have different filters, so sizes must agree only if the same launches were counted.
                let same_counted =
                    pass.counted != first.counted || pass.counted_sizes == first.counted_sizes;
                if pass.count != first.count {
                    let launches = count(first.count, "launch");
                    Some(format!(
                        "{name} ({launches} in pass 1, {} in pass {number})",
                        pass.count
                    ))
                } else if pass.sizes != first.sizes || !same_counted {
                    Some(format!(
                        "{name} (other sizes or another order in pass {number})"
                    ))
                } else {
                    None
                }
            });
            if let Some(difference) = difference {
                differing.insert(name);
                details.push(difference);
            }
        }
        for kernel in &mut report.kernels {
            kernel.differs_between_passes = differing.contains(&kernel.name);
        }
        if !details.is_empty() {
            report.warnings.push(format!(
                "launches differ between passes: {}. Calls and times are from pass 1, and values \
                 from other passes may not match them; make the program repeat itself, or count \
                 in a single run",
                some_of(details)
            ));
        }
    }
}

/// Beyond this many, a launch that only a later pass counted keeps its own identity.
const MAX_COMMANDS: usize = 1 << 19;

/// The identity that each launch had in the first pass.
#[derive(Default)]
pub struct FirstLaunches {
    /// The counted ones by process and kernel, sorted by launch number.
    kernels: FxHashMap<(usize, usize), Vec<(u64, Launch)>>,
    /// All, by when they were enqueued, since a later pass may have other filters.
    commands: FxHashMap<(usize, usize), Vec<(u64, Launch)>>,
    kept: usize,
    pass: usize,
}

impl FirstLaunches {
    /// Notes a launch of the first pass. Its place among the others is its number only in a
    /// process that has a record of each.
    pub fn add(&mut self, source: &Source, kernel: usize, command: &Command) {
        let is_whole = || {
            let mut untimed = source.definitions.untimed();
            source.header.kept_from.is_none() && untimed.all(|(.., count)| count == 0)
        };
        let key = (source.file.role, kernel);
        if self.kept == MAX_COMMANDS
            || matches!(command.status, Status::Failed(_))
            || !(self.commands.contains_key(&key) || is_whole())
        {
            return;
        }
        let launch = Launch {
            id: command.id,
            index: 0,
            correlation: command.raw.correlation,
            pid: source.file.process.pid,
            thread: command.raw.thread,
            span: match command.status {
                Status::Timed { span, .. } => Some(span),
                _ => None,
            },
        };
        let enqueued = command.enqueued.unwrap_or(filter::begins(command));
        self.commands
            .entry(key)
            .or_default()
            .push((enqueued, launch));
        self.kept += 1;
    }

    /// Passes come in order. A launch that the first pass lacks keeps its own identity.
    pub fn merge(
        &mut self,
        pass: usize,
        (role, kernel, number): (usize, usize, u64),
        launch: Launch,
    ) -> Launch {
        if self.pass == 0 && pass > 0 {
            for all in self.kernels.values_mut().chain(self.commands.values_mut()) {
                all.sort_unstable_by_key(|(order, it)| (*order, it.correlation, it.id));
            }
        }
        self.pass = pass;
        let launches = self.kernels.entry((role, kernel)).or_default();
        if pass == 0 {
            launches.push((number, launch));
            return launch;
        }
        if let Ok(at) = launches.binary_search_by_key(&number, |(number, _)| *number) {
            return launches[at].1;
        }
        let commands = self.commands.get(&(role, kernel));
        let first = commands.and_then(|all| all.get((number as usize).checked_sub(1)?));
        let index = launch.index;
        first.map_or(launch, |(_, first)| Launch { index, ..*first })
    }
}
