//! What one run of the program should count. `wavemeter run` resolves names and fits them to the
//! hardware, so the profiled process only follows numbers.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Names the file that holds [`Plan::to_bytes`]. Unset means no per-dispatch counters.
pub const PLAN_VARIABLE: &str = crate::variables::PLAN;

/// [`Target::arch`] of CPU OpenCL devices.
pub const CPU_ARCH: &str = "cpu";

/// The counters of one pass, for every kind of device that it covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub targets: Vec<Target>,
    pub filter: Filter,
    /// With several groups, each kernel moves to the next group after this many counted launches.
    pub rotate_every: u32,
}

/// The counters for one architecture, such as `gfx90a` or [`CPU_ARCH`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub arch: String,
    /// Each group fits the hardware at once. There are several only when groups rotate.
    pub groups: Vec<Vec<Counter>>,
}

/// A basic counter under the name that reports give it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counter {
    pub name: String,
    pub source: Source,
}

/// Where a counter's samples come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// aqlprofile's block number and event id, on each of `instances`.
    Gpu {
        block: u32,
        event: u32,
        instances: Range<u32>,
    },
    /// `type` and `config` of `perf_event_attr`.
    Perf { kind: u32, config: u64 },
}

/// Which launches are counted. An empty field admits everything; all launches are still traced.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    /// Unanchored `regex-lite` patterns over the demangled name; exclusion comes second.
    pub include: Option<String>,
    pub exclude: Option<String>,
    /// Launch numbers of each kernel, from 1.
    pub iterations: Vec<Range<u64>>,
    /// Dispatch numbers over all kernels of the process, from 0.
    pub dispatches: Vec<Range<u64>>,
    /// Positions among the GPUs that the process sees, from 0.
    pub gpus: Vec<u32>,
}

impl Plan {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("plain data always serializes into a vector")
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, postcard::Error> {
        postcard::from_bytes(bytes)
    }

    /// The groups to count on a device of architecture `arch`.
    pub fn groups(&self, arch: &str) -> Option<&[Vec<Counter>]> {
        let target = self.targets.iter().find(|target| target.arch == arch)?;
        Some(&target.groups)
    }
}
