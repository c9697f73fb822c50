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
    /// aqlprofile's block number and event id, or an [`Accumulation`], on each of `instances`.
    /// More than one instance stands for all that the GPU has, which may be fewer.
    Gpu {
        block: u32,
        event: u32,
        instances: Range<u32>,
    },
    /// `type` and `config` of `perf_event_attr`.
    Perf { kind: u32, config: u64 },
}

/// The sum over time of an SQ event that is a level, such as the number of resident waves. The
/// hardware counts the level in one register, and adds it up in the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Accumulation {
    /// The level.
    pub event: u32,
    /// The event of the next register: `SQ_ACCUM_PREV` or `SQ_ACCUM_PREV_HIRES`.
    pub adder: u32,
    /// Whether it adds in every cycle, not in every fourth.
    pub high_resolution: bool,
}

impl Accumulation {
    /// Event ids have 10 bits at most.
    const ID_BITS: u32 = 12;

    /// As the `event` of [`Source::Gpu`], in bits that no event id uses.
    pub fn pack(self) -> u32 {
        let resolution = 1 + u32::from(self.high_resolution);
        (resolution << Self::ID_BITS | self.adder) << Self::ID_BITS | self.event
    }

    /// `None` for a plain event.
    pub fn unpack(event: u32) -> Option<Self> {
        let field = |index: u32| event >> (index * Self::ID_BITS) & ((1 << Self::ID_BITS) - 1);
        (field(2) != 0).then(|| Self {
            event: field(0),
            adder: field(1),
            high_resolution: field(2) == 2,
        })
    }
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
