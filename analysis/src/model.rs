//! The finished report. `--format json` is this, serialized: keys may be added, never renamed.

use crate::stats::{Durations, Moments};
use crate::{Finding, Index};
use serde::Serialize;
use std::collections::BTreeMap;
use wavemeter_recording::Exit;

#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    pub run: RunSummary,
    pub simulated: bool,
    /// Recording was paused at some time, and commands enqueued meanwhile are not in the ledger.
    pub paused: bool,
    pub ledger: Ledger,
    /// Recorded commands that are left out of statistics because their times cannot be true.
    pub impossible_timestamps: u64,
    /// Recorded commands that were counted but not timed.
    pub untimed: u64,
    /// This list and the next three are sorted by total time, largest first.
    pub kernels: Vec<Kernel>,
    pub copies: Vec<Operation>,
    /// Barriers, markers, maps and the like.
    pub other_commands: Vec<Operation>,
    pub ranges: Vec<Range>,
    pub marks: Vec<Occurrences>,
    pub unfinished: Vec<Occurrences>,
    pub failed: Vec<Occurrences>,
    /// What the keys of each kernel's `counters` are, in the order they were asked for.
    pub counters: Vec<Counter>,
    pub devices: Vec<Device>,
    pub processes: Vec<Process>,
    pub ranks: Vec<Rank>,
    pub imbalance: Option<Imbalance>,
    /// Why nothing was recorded. It is among the warnings as well.
    pub empty: Option<String>,
    pub warnings: Vec<String>,
    /// The largest gain first.
    pub findings: Vec<Finding>,
    /// What the numbers in events refer to.
    #[serde(skip)]
    pub index: Index,
}

#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct RunSummary {
    pub path: String,
    pub command: Vec<String>,
    pub passes: usize,
    /// Of the first pass; in a parallel job, the first rank's that failed.
    pub exit: Option<Exit>,
    pub wall_ns: Option<u64>,
    /// The flags that chose a part of the run.
    pub slice: Option<String>,
}

/// `enqueued` is the sum of the others.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Ledger {
    pub enqueued: u64,
    pub recorded: u64,
    pub failed: u64,
    pub unfinished: u64,
    pub dropped: u64,
}

/// Times are null when no call was timed.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Timing {
    pub calls: u64,
    pub timed_calls: u64,
    /// The sum over the timed calls.
    pub total_ns: u64,
    /// With sampling, the mean times all calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_total_ns: Option<u64>,
    pub mean_ns: Option<f64>,
    pub stddev_ns: Option<f64>,
    pub min_ns: Option<u64>,
    pub p50_ns: Option<u64>,
    pub p95_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub max_ns: Option<u64>,
    #[serde(skip)]
    pub durations: Durations,
}

impl Timing {
    pub fn new(calls: u64, untimed: u64, durations: Durations) -> Self {
        let mean_ns = durations.mean();
        let estimate = |mean| (mean * (durations.count() + untimed) as f64) as u64;
        Self {
            calls,
            timed_calls: durations.count(),
            total_ns: durations.total,
            estimated_total_ns: mean_ns.filter(|_| untimed > 0).map(estimate),
            mean_ns,
            stddev_ns: mean_ns.map(|_| durations.moments.variance().sqrt()),
            min_ns: durations.quantile(0.0),
            p50_ns: durations.quantile(0.5),
            p95_ns: durations.quantile(0.95),
            p99_ns: durations.quantile(0.99),
            max_ns: durations.quantile(1.0),
            durations,
        }
    }

    /// What rows are ranked by.
    pub fn weight(&self) -> u64 {
        self.estimated_total_ns.unwrap_or(self.total_ns)
    }
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Kernel {
    pub name: String,
    /// The name in the code object.
    pub symbol: String,
    #[serde(flatten)]
    pub timing: Timing,
    #[serde(flatten)]
    pub values: Values,
    pub differs_between_passes: bool,
    pub imbalance: Option<Imbalance>,
    /// Its share of each device that ran it.
    pub devices: Vec<KernelOnDevice>,
    /// The sizes it was launched with, the most frequent first.
    pub configurations: Vec<Configuration>,
    /// What limits it, if the counters of `speed-of-light` were collected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<crate::Bound>,
}

#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Values {
    pub counters: BTreeMap<String, Number>,
    /// How many launches each value covers. Filters and rotation leave some out.
    pub counted_launches: BTreeMap<String, u64>,
    #[serde(skip)]
    pub per_launch: BTreeMap<String, Moments>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Number {
    /// A raw counter's sum over launches.
    Sum(u128),
    /// A metric's mean over the launches for which it is defined.
    Mean(f64),
    /// Null in JSON.
    Undefined,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct KernelOnDevice {
    /// A position in the report's `devices`.
    pub device: usize,
    pub calls: u64,
    pub total_ns: u64,
    #[serde(flatten)]
    pub values: Values,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Configuration {
    pub device: usize,
    pub launches: u64,
    pub grid: Option<[u64; 3]>,
    pub workgroup: Option<[u32; 3]>,
    /// Known for AMD GPUs.
    pub resources: Option<Resources>,
    pub occupancy: Option<Occupancy>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Resources {
    pub vgprs: u32,
    pub accum_vgprs: u32,
    pub sgprs: u32,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub wave_size: u32,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Occupancy {
    pub percent: f64,
    pub waves_per_simd: f64,
    pub max_waves_per_simd: u32,
    pub limited_by: String,
}

/// The commands of one kind, other than kernels.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Operation {
    pub kind: String,
    /// Null if no call's size is known.
    pub bytes: Option<u64>,
    pub calls_of_unknown_size: u64,
    /// Over the calls whose size and time are both known.
    pub bytes_per_second: Option<f64>,
    #[serde(flatten)]
    pub timing: Timing,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Range {
    pub name: String,
    #[serde(flatten)]
    pub timing: Timing,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Occurrences {
    pub name: String,
    pub count: u64,
    /// The runtime's error code, for commands that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<i32>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Counter {
    pub name: String,
    pub unit: String,
    pub derived: bool,
    /// Its inputs were counted in different passes.
    pub split: bool,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Device {
    pub name: String,
    pub arch: String,
    pub host: String,
    pub node: Option<u32>,
    /// The time with at least one kernel or copy running.
    pub busy_ns: Option<u64>,
    /// From the first start to the last end.
    pub span_ns: Option<u64>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub host: String,
    pub rank: Option<u32>,
    pub command: Vec<String>,
    /// Whether it ran its exit handlers.
    pub finished: bool,
    pub ledger: Ledger,
}

#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Rank {
    pub rank: u32,
    pub host: String,
    pub kernel_calls: u64,
    pub kernel_ns: u64,
    pub copy_ns: u64,
}

/// How much more kernel time the slowest rank has than the mean rank.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Imbalance {
    pub slowest_rank: u32,
    pub percent: f64,
}
