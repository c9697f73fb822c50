//! The finished report. `--format json` is this, serialized: keys may be added, never renamed.

mod bound;
mod calls;
pub mod course;
mod coverage;
pub(crate) mod evidence;
mod finding;
mod kernel;
mod parts;
mod quantity;
mod series;
mod time;
mod timing;

pub use bound::{Bound, Rate, Verdict};
pub use calls::*;
pub use coverage::{Coverage, Incomplete};
pub use finding::*;
pub use kernel::*;
pub use parts::{Cause, Parts};
pub use quantity::Quantity;
pub use series::{Point, Series};
pub use time::*;
pub use timing::Timing;

use crate::host::{Blame, HostFunction, KernelFunction};
use crate::{Index, Site};
use evidence::Evidence;
use serde::Serialize;
use wavemeter_recording::Exit;

#[derive(Debug, Default, Serialize)]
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
    /// The most promising first.
    pub findings: Vec<Finding>,
    pub rules_skipped: Vec<SkippedRule>,
    pub incomplete: Vec<Incomplete>,
    /// What the host was doing, from samples of its stacks.
    #[serde(flatten)]
    pub host: crate::host::Host,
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
    pub series: Vec<Series>,
    pub programs: Vec<ProgramBuild>,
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
    pub course: course::Course,
    #[serde(skip)]
    pub(crate) evidence: Evidence,
}

impl Report {
    /// The functions that held an idle device back under one row of the summary, largest first.
    pub fn host_functions(&self, blame: Blame) -> Vec<&HostFunction> {
        self.host
            .functions
            .iter()
            .filter(|it| it.blame == blame)
            .collect()
    }

    /// Where a kernel of a CPU device spends its time, largest first.
    pub fn kernel_functions(&self, kernel: &str) -> &[KernelFunction] {
        self.host.kernel_functions.get(kernel).map_or(&[], |it| it)
    }

    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| &*kernel.name == name)
    }

    /// The short name of one of the index's subjects.
    pub fn label(&self, subject: usize) -> &str {
        let name = &self.index.subjects[subject].name;
        self.kernel(name).map_or(name, Kernel::label)
    }

    /// The failed calls that matter, in order. A probe for a device does if the program then did nothing.
    pub fn failures(&self) -> impl Iterator<Item = &FailedCalls> {
        let did_nothing = self.ledger.enqueued == 0 && self.run.slice.is_none() && !self.paused;
        let is_for_device = |it: &FailedCalls| it.probe && it.error == "CL_DEVICE_NOT_FOUND";
        let last = self.failed_calls.iter().rposition(is_for_device);
        // After other failures it is their cause only if they lacked an object.
        let fatal = last.filter(|at| {
            did_nothing
                && self.failed_calls[at + 1..]
                    .iter()
                    .all(|it| it.lacks_object() || it.probe)
        });
        let all = self.failed_calls.iter().enumerate();
        let matter = all.filter(move |(at, it)| !(it.probe || it.retried) || fatal == Some(*at));
        matter.map(|(_, it)| it)
    }
}

#[derive(Debug, Default, Serialize)]
pub struct RunSummary {
    pub path: String,
    pub command: Vec<String>,
    pub passes: usize,
    /// Of the first pass; in a parallel job, the first rank's that failed.
    pub exit: Option<Exit>,
    pub wall_ns: Option<u64>,
    /// The flags that chose a part of the run.
    pub slice: Option<String>,
    /// The machines whose times cannot be compared with any other's.
    #[serde(skip_serializing_if = "std::collections::BTreeSet::is_empty")]
    pub unaligned_machines: std::collections::BTreeSet<String>,
}

/// `enqueued` was counted apart from the records, which give the next four.
#[derive(Clone, Copy, Debug, Default, Serialize)]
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

/// The commands of one kind, other than kernels.
#[derive(Debug, Serialize)]
pub struct Operation {
    pub kind: String,
    /// Only in `variants`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<usize>,
    /// Null if no call's size is known.
    pub bytes: Option<u64>,
    /// In a slice of a sampled run, those of [`Timing::estimated_calls`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_bytes: Option<u64>,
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

impl Operation {
    /// The bytes of all its calls. `None` if no call's size is known.
    pub fn size(&self) -> Option<Quantity> {
        let is_partial = self.calls_of_unknown_size > 0;
        let known = self.bytes.map(|it| Quantity::at_least_if(is_partial, it));
        self.estimated_bytes.map(Quantity::estimate).or(known)
    }
}

#[derive(Debug, Serialize)]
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
    /// Some commands have no record or no times, so those two are lower bounds.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_lower_bound: bool,
}

#[derive(Debug, Serialize)]
pub struct Occurrences {
    pub name: String,
    pub count: u64,
    /// The runtime's error code, for commands that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<i32>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Counter {
    pub name: String,
    pub unit: String,
    pub derived: bool,
    /// Its inputs were counted in different passes.
    pub split: bool,
}

#[derive(Debug, Serialize)]
pub struct Device {
    pub name: String,
    pub arch: String,
    pub host: String,
    pub node: Option<u32>,
    /// The time with at least one kernel or copy running.
    pub busy_ns: Option<u64>,
    /// From the first start to the last end.
    pub span_ns: Option<u64>,
    /// The most memory that the processes held on it at once.
    pub peak_bytes: Option<u64>,
}

#[derive(Debug, Serialize)]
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
pub struct Rank {
    pub rank: u32,
    pub host: String,
    pub kernel_calls: u64,
    /// Without collectives, which are mostly waiting.
    pub kernel_ns: u64,
    pub copy_ns: u64,
    /// From its first command to its last: the time in collective kernels and in MPI, and the rest.
    pub communication_ns: u64,
    pub work_ns: u64,
    /// The estimated time of the collectives that were only counted.
    #[serde(skip)]
    pub(crate) untimed_collective_ns: u64,
}

/// How much more kernel time the slowest rank has than the mean rank.
#[derive(Debug, Serialize)]
pub struct Imbalance {
    pub slowest_rank: u32,
    pub percent: f64,
}
