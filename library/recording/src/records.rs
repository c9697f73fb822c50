//! What a recording says. Serialized types only ever gain fields, at their end.

use crate::{BootTime, Clock, HostTime, Kind, Rank};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub u32);
    )*};
}

ids! {
    /// An interned string of one process. The default, 0, is no name.
    NameId;
    /// A [`Device`] of one process, from 1.
    DeviceId;
    /// A [`Queue`] of one process, from 1. The default, 0, is a queue that is not known yet.
    QueueId;
    /// A [`Layout`] of one process, from 1.
    LayoutId;
    /// A [`crate::Function`] of one process, from 1.
    FunctionId;
    /// A [`crate::Module`] of one process, from 1.
    ModuleId;
    /// A [`crate::Site`] of one process, from 1. The default, 0, is no site.
    SiteId;
}

/// Who wrote a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub host: String,
    pub rank: Option<Rank>,
    pub command: Vec<String>,
    pub started: HostTime,
    /// The parent's parent and a few of its own, the nearest first. A shell has no recording.
    pub ancestors: Vec<u32>,
}

/// Something that happened in a process, noted so that an empty result can name its cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    /// OpenCL calls pass through us.
    OpenClAttached = 0,
    /// Our callback is registered with a HIP runtime.
    HipAttached = 1,
    /// ROCr loaded us as a tool.
    HsaAttached = 2,
    /// The program asked for OpenCL platforms or devices and got none.
    NoDevice = 3,
    /// A HIP runtime is loaded, but tracing it failed. A warning says why.
    HipRefused = 4,
    /// Recording was paused at some time.
    Paused = 5,
    /// Recording was resumed at some time.
    Resumed = 6,
    /// The process ran its exit handlers.
    Finished = 7,
    /// Counters were asked for, and a device could not count. A warning says why.
    CountersRefused = 8,
    /// Commands and calls have their [`Edge`]s, so an empty list means that they waited for nothing.
    Edges = 9,
    /// It was converted from another tool's files, which do not say what the calls allocated.
    Imported = 10,
}

/// A GPU or CPU. Records with the same `node` describe one device and fill each other's gaps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    /// The product name.
    pub name: String,
    /// `gfx90a`, `cpu`, or empty when unknown.
    pub arch: String,
    /// The kernel driver's node id.
    pub node: Option<u32>,
    /// Named as in KFD's topology: `simd_count`, `wave_front_size` and so on.
    pub properties: Vec<(String, u64)>,
    pub vendor: String,
}

impl Device {
    pub fn property(&self, key: &str) -> Option<u64> {
        let (_, value) = self.properties.iter().find(|(name, _)| name == key)?;
        Some(*value)
    }
}

/// The interface through which a queue was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Api {
    #[default]
    OpenCl,
    Hip,
    /// An API of a later release. It is never written, so new ones go before it.
    #[serde(other)]
    Unknown,
}

/// An OpenCL command queue or a HIP stream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queue {
    pub api: Api,
    pub device: DeviceId,
    /// The runtime's own number for it, if it has one.
    pub index: Option<u64>,
    pub out_of_order: bool,
    /// The clock of its commands' start and end.
    pub clock: Clock,
}

/// Words of a kernel's descriptor, as the code object has them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kernel {
    pub name: NameId,
    pub device: DeviceId,
    pub compute_pgm_rsrc1: u32,
    pub compute_pgm_rsrc2: u32,
    pub compute_pgm_rsrc3: u32,
    pub kernel_code_properties: u16,
    pub group_segment_size: u32,
    pub private_segment_size: u32,
}

/// The meaning of a [`Dispatch`]'s samples: counter by counter, then instance by instance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub device: DeviceId,
    /// The position of the group in the plan.
    pub group: u32,
    pub counters: Vec<LayoutCounter>,
}

/// One counter's part of the samples. Within an instance they go by XCC, SE, SA, then WGP.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LayoutCounter {
    pub name: String,
    pub first_instance: u32,
    pub instances: u32,
    pub samples_per_instance: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Kind")]
struct StoredKind(u32);

/// A launch's size in work-items. Zeros stand for sizes that are not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Geometry {
    pub grid: [u64; 3],
    pub workgroup: [u32; 3],
}

/// What repeats from one command to the next. It is stored once and then referred to by number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    #[serde(with = "StoredKind")]
    pub kind: Kind,
    /// The kernel's name, mangled.
    pub name: NameId,
    pub queue: QueueId,
    pub geometry: Geometry,
    /// Tells kernels of one name apart: a hash of the source or binary and the build's options,
    /// the same in every run. 0 if unknown.
    pub program: u64,
    /// Local memory that the launch asked for, beyond what the kernel declares.
    pub dynamic_lds_bytes: u32,
    /// Where it was enqueued.
    pub site: SiteId,
    /// In a sampled run, it had one chance in this many of being timed. 0 if it was sure to be.
    pub period: u32,
    /// The source and the destination of a copy between two devices. Otherwise the defaults.
    pub ends: [DeviceId; 2],
}

/// What a runtime says about one build of a kernel, under the names of its queries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelProperties {
    pub name: NameId,
    pub device: DeviceId,
    /// As in [`Shape::program`].
    pub program: u64,
    pub properties: Vec<(String, u64)>,
}

/// A command as it is enqueued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Command {
    pub shape: Shape,
    /// 0 if unknown. The low 42 bits are kept.
    pub correlation: u64,
    /// The kernel's id of the enqueueing thread; 0 if unknown.
    pub thread: u32,
    /// 0 if unknown.
    pub enqueued: HostTime,
    /// The end of the call that enqueued it; 0 if unknown.
    pub returned: HostTime,
    /// `None` when the runtime does not say, which is not the same as zero.
    pub bytes: Option<u64>,
}

/// Something that a command or a call waited for. The numbers are correlation ids of its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Edge {
    /// Every command with this id, or the user event that has it.
    Command(u64),
    /// The same, but the program did not ask for the wait: HIP's null stream, or a `hipFree`.
    Implicit(u64),
    /// All that had been enqueued on this queue by then.
    Queue(QueueId),
}

/// An interval in which one thread's commands and short waits were only counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Skipped {
    pub thread: u32,
    /// The start of its first call, and the end of its last.
    pub start: HostTime,
    pub end: HostTime,
    pub commands: u64,
    /// The time in the calls that have no record, the waits included.
    pub call_ns: u64,
    pub waits: u64,
    pub wait_ns: u64,
    /// The time in wavemeter's own code.
    pub tracing_ns: u64,
}

/// The time that a thread spent in wavemeter's own code, outside any skipped interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TracingTime {
    pub thread: u32,
    /// It is for so many calls that have a record or a command's, of which the first began then.
    pub start: HostTime,
    pub calls: u32,
    /// Within those calls, and before each. Without calls, the latter lies just before `start`.
    pub inside_ns: u64,
    pub outside_ns: u64,
}

/// What timing one command adds to the runtime's work, as measured in its process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimingCost {
    /// To the call that enqueues it.
    pub call_ns: u64,
    /// To its device's time, before it starts.
    pub device_ns: u64,
    /// What a command that is only counted pays in all, where its queue's profiling cannot be
    /// turned off.
    pub counted_ns: u64,
}

/// The counter values of one launch. It adds nothing to calls or to the ledger.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dispatch<'a> {
    /// The kernel's name, mangled.
    pub name: NameId,
    pub device: DeviceId,
    /// The HSA queue's id.
    pub queue: u64,
    pub thread: u32,
    /// The position among all dispatches of the process, from 0.
    pub index: u64,
    /// The position among this kernel's launches in the process, from 1.
    pub launch: u64,
    /// 0 if unknown.
    pub correlation: u64,
    pub geometry: Geometry,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub start: BootTime,
    pub end: BootTime,
    pub layout: LayoutId,
    /// Empty when there is a `cause`.
    pub samples: Cow<'a, [u64]>,
    /// Why there are no samples.
    pub cause: Option<NameId>,
}

/// What a device's counters gained over a stretch of time, whatever ran in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval<'a> {
    /// It names the device too.
    pub layout: LayoutId,
    pub start: HostTime,
    pub end: HostTime,
    pub samples: Cow<'a, [u64]>,
}

/// The commands of one shape whose records were written over, to keep a file at its size.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Discarded {
    pub timed: u64,
    pub untimed: u64,
    pub failed: u64,
    pub lost: u64,
    /// Of those that were timed.
    pub total_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    pub sum_of_squares: f64,
    /// Of those that ran; `of_unknown_size` counts the ones that add nothing to it.
    pub bytes: u64,
    pub of_unknown_size: u64,
}

/// What a label names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Labelled {
    Thread(u32),
    Device(DeviceId),
    Queue(QueueId),
}

/// Recording stopped or went on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    pub paused: bool,
    /// 0 for the whole process.
    pub thread: u32,
    pub time: HostTime,
}
