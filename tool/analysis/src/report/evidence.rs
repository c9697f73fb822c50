//! What is gathered for the rules and the warnings, and is in no format.

use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct Evidence {
    pub analysed: Analysed,
    /// By site.
    pub memory: BTreeMap<Option<usize>, Left>,
    /// Some records were dropped, or could not be read.
    pub has_holes: bool,
}

/// The interval whose time is broken down. The tables may hold more than that, or less.
#[derive(Debug, Default)]
pub struct Analysed {
    /// Some launches in it were not timed, or may not have been.
    pub is_sampled: bool,
    /// Some of the run's launches were only counted.
    pub has_unrecorded: bool,
    /// The estimated time of those in it.
    pub untimed_ns: u64,
    /// How much longer they may have run, going by waiting that nothing else explains.
    pub unexplained_ns: u64,
    /// About how many in it were only counted, if it is not the whole run.
    pub unrecorded: u64,
    /// The commands that ran in it.
    pub commands: u64,
    /// Whether the tables have exactly the commands of this interval.
    pub is_that_of_tables: bool,
    /// If records were written over: its time by variant and grid.
    pub kept_ns: Option<FxHashMap<(usize, [u64; 3]), u64>>,
}

impl Analysed {
    /// The part of a variant's `ns` that lies in the interval: at one grid, or at all.
    pub fn kept(&self, ns: u64, variant: usize, grid: Option<[u64; 3]>) -> u64 {
        let key = (variant, grid.unwrap_or(ANY_GRID));
        (self.kept_ns.as_ref()).map_or(ns, |kept| ns.min(*kept.get(&key).unwrap_or(&0)))
    }
}

pub const ANY_GRID: [u64; 3] = [u64::MAX; 3];

/// The most allocations of one site that any process left at its exit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Left {
    /// Of those made among its launches, if it went on making them past the middle of these.
    pub while_working: u64,
    /// Of all, if it hardly launched kernels.
    pub without_work: u64,
}
