//! The finished report. `--format json` is this, serialized: keys may be added, never renamed.

mod host;

pub use host::*;

use crate::findings::Evidence;
use crate::stats::{Durations, Moments};
use crate::{Bound, Finding, Index, Site};
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;
use wavemeter_recording::Exit;

#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    pub run: RunSummary,
    pub simulated: bool,
    /// Recording was paused at some time, and commands enqueued meanwhile are not in the ledger.
    pub paused: bool,
    /// If `--max-size` wrote over records: from how long after the start all are there.
    pub kept_from_ns: Option<u64>,
    /// Counting made kernels run one at a time, so waits and gaps are longer than the program's.
    pub serialized: bool,
    /// Null if no process left a recording.
    pub time: Option<Time>,
    /// The largest gain first.
    pub findings: Vec<Finding>,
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
    /// By total time, largest first.
    pub calls: Vec<CallTotals>,
    /// In the order in which they first happened.
    pub failed_calls: Vec<FailedCalls>,
    pub open_calls: Vec<OpenCall>,
    /// Null for a recording without calls.
    pub memory: Option<Memory>,
    pub marks: Vec<Occurrences>,
    pub unfinished: Vec<Occurrences>,
    pub failed: Vec<Occurrences>,
    /// What the keys of each kernel's `counters` are, in the order they were asked for.
    pub counters: Vec<Counter>,
    /// Counters over time.
    pub series: Vec<crate::Series>,
    pub devices: Vec<Device>,
    pub processes: Vec<Process>,
    pub ranks: Vec<Rank>,
    pub imbalance: Option<Imbalance>,
    /// Why nothing was recorded. It is among the warnings as well.
    pub empty: Option<String>,
    pub warnings: Vec<String>,
    /// The runtime libraries that the processes loaded.
    pub runtime_files: std::collections::BTreeSet<String>,
    /// What the numbers in events refer to.
    #[serde(skip)]
    pub index: Index,
    #[serde(skip)]
    pub(crate) evidence: Evidence,
}

impl Report {
    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| kernel.name == name)
    }

    /// The short name of one of the index's subjects.
    pub fn label(&self, subject: usize) -> &str {
        let name = &self.index.subjects[subject].name;
        self.kernel(name).map_or(name, Kernel::label)
    }

    /// The failed calls that matter. A probe for a device does if the program then did nothing.
    pub fn failures(&self) -> impl Iterator<Item = &FailedCalls> {
        let idle = self.ledger.enqueued == 0 && self.run.slice.is_none() && !self.paused;
        let fatal = self
            .failed_calls
            .last()
            .filter(|last| idle && last.error == "CL_DEVICE_NOT_FOUND");
        let all = self.failed_calls.iter();
        all.filter(|it| !it.probe)
            .chain(fatal.filter(|it| it.probe))
    }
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

/// `enqueued` was counted apart from the records, which give the next four.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Ledger {
    pub enqueued: u64,
    pub recorded: u64,
    pub failed: u64,
    pub unfinished: u64,
    pub dropped: u64,
    /// Enqueued commands of which the recording has no trace. With any, the ledger does not balance.
    #[serde(skip_serializing_if = "is_zero")]
    pub missing: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

/// Times are null when no call was timed.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Timing {
    pub calls: u64,
    /// In a slice of a sampled run, those and the launches without a record that are likely in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_calls: Option<u64>,
    pub timed_calls: u64,
    /// The sum over the timed calls.
    pub total_ns: u64,
    /// With sampling, that and an estimate for the calls that were not timed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_total_ns: Option<u64>,
    /// Two standard errors of that estimate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_error_ns: Option<u64>,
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
    pub fn new(calls: u64, durations: Durations) -> Self {
        let mean_ns = durations.mean();
        Self {
            calls,
            estimated_calls: None,
            timed_calls: durations.count(),
            total_ns: durations.total,
            estimated_total_ns: None,
            estimated_error_ns: None,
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

    /// The calls that [`Self::weight`] is the time of.
    pub fn all_calls(&self) -> u64 {
        self.estimated_calls.unwrap_or(self.calls)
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
    /// See [`Kernel::label`]. It is left out where it is the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<Box<str>>,
    /// Over all variants. A kernel with only one shares this and `values` with it.
    #[serde(flatten)]
    pub timing: Arc<Timing>,
    #[serde(flatten)]
    pub values: Arc<Values>,
    pub differs_between_passes: bool,
    pub imbalance: Option<Imbalance>,
    /// Its share of each device that ran it.
    pub devices: Vec<KernelOnDevice>,
    /// The sizes it was launched with, the most frequent first.
    pub configurations: Vec<Configuration>,
    /// By total time, largest first.
    pub variants: Vec<Variant>,
    /// Where it was launched, by total time.
    pub sites: Vec<KernelSite>,
    /// What limits it, if the counters of `speed-of-light` were collected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<Arc<Bound>>,
}

impl Kernel {
    /// A short name that no other kernel of the run has.
    pub fn label(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.name)
    }
}

/// The launches of one name on one device from one program.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Variant {
    /// A position in the index's `variants`.
    pub id: usize,
    /// A position in the report's `devices`.
    pub device: Option<usize>,
    /// A hash of the source and the options, the same in every run. 0, and null in JSON, if unknown.
    #[serde(serialize_with = "hexadecimal")]
    pub program: u64,
    #[serde(flatten)]
    pub timing: Arc<Timing>,
    #[serde(flatten)]
    pub values: Arc<Values>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<Arc<Bound>>,
}

/// As a number, it would be rounded by many readers of JSON.
fn hexadecimal<S: serde::Serializer>(hash: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    (*hash != 0)
        .then(|| format!("{hash:016x}"))
        .serialize(serializer)
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct KernelSite {
    #[serde(flatten)]
    pub site: Arc<Site>,
    pub calls: u64,
    pub total_ns: u64,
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
    pub values: Arc<Values>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Configuration {
    pub device: usize,
    /// The `id` of one of the kernel's `variants`.
    pub variant: usize,
    pub launches: u64,
    pub total_ns: u64,
    pub grid: Option<[u64; 3]>,
    pub workgroup: Option<[u32; 3]>,
    /// Known for AMD GPUs.
    pub resources: Option<Resources>,
    pub occupancy: Option<Box<Occupancy>>,
}

impl Configuration {
    pub fn group_items(&self) -> Option<u32> {
        self.workgroup?.into_iter().try_fold(1, u32::checked_mul)
    }

    pub fn groups(&self) -> Option<u64> {
        let sizes = self.grid?.into_iter().zip(self.workgroup?);
        let groups = sizes.map(|(items, group)| items.div_ceil(group.into()));
        Some(groups.fold(1, u64::saturating_mul))
    }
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
    /// The same two for a grid of any size.
    pub allowed_waves_per_simd: f64,
    pub allowed_by: String,
}

impl Occupancy {
    /// `limited_by` when the launch has too few waves to take the slots that it could.
    pub const GRID: &str = "grid";
}

/// The commands of one kind, other than kernels.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Operation {
    pub kind: String,
    /// Only in `variants`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<usize>,
    /// Null if no call's size is known.
    pub bytes: Option<u64>,
    pub calls_of_unknown_size: u64,
    /// Over the calls whose size and time are both known.
    pub bytes_per_second: Option<f64>,
    #[serde(flatten)]
    pub timing: Timing,
    /// Where most of its time was enqueued.
    pub site: Option<Site>,
    /// The same for each device, if there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Operation>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Range {
    #[serde(skip)]
    pub(crate) id: usize,
    pub name: String,
    /// On the host.
    #[serde(flatten)]
    pub timing: Timing,
    /// The kernels and copies that its thread enqueued within it, and their time on the device.
    pub commands: u64,
    pub device_ns: u64,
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
