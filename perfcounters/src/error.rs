//! Every way that counting can fail, with its cause, its remedy and its OpenCL status.

use crate::blocks::Block;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the property list is null; give key and value pairs, ended by CL_PERFCOUNTER_NONE")]
    NullProperties,
    #[error("{0} is not a counter property; the keys are 3 (block), 4 (counter) and 5 (event)")]
    UnknownProperty(u64),
    #[error("{0} is not a counter info name; the names are 1 to 5")]
    UnknownInfo(u32),
    #[error("the value needs {needed} bytes, but the buffer has {given}")]
    ShortBuffer { needed: usize, given: usize },
    #[error("{device} has no counter block with index {index}; `wavemeter list` shows the indices")]
    UnknownBlock { device: String, index: u64 },
    #[error(
        "{arch} has no instance {instance} of block {block}; `wavemeter list` shows what it has"
    )]
    UnknownInstance {
        arch: String,
        block: Block,
        instance: u32,
    },
    #[error("block {block} has no event {event}; `wavemeter list` shows the events")]
    UnknownEvent { block: String, event: u64 },
    #[error("{0} is not a clock mode; the modes are 0 to 7")]
    UnknownClockMode(u32),

    #[error("a counter handle is not valid; it was never created, or has been released")]
    BadHandle,
    #[error("the list of counters is empty")]
    NoCounters,
    #[error("a counter was created for another device than the queue's")]
    WrongDevice,
    #[error(
        "{wanted} events of block {block} do not fit its {registers} registers; \
         count them in several windows"
    )]
    TooManyEvents {
        block: Block,
        wanted: usize,
        registers: u32,
    },
    #[error("End without Begin: no counter window is open on this queue")]
    NotBegun,
    #[error(
        "these are not the counters of this queue's open window; end it with those it began with"
    )]
    OtherCounters,
    #[error("another queue has an open counter window on this device; enqueue its End first")]
    Busy,
    #[error("`wavemeter run --pmc` owns the counters; run without --pmc to let the program count")]
    OwnedByTool,

    #[error("the counter has no value until an End has completed")]
    NotEnded,
    #[error("the counter has no value: its {0} command never ran")]
    NeverRan(&'static str),

    #[error(
        "cannot count without libhsa-amd-aqlprofile64.so (version 2), which is not in \
         {searched}; install ROCm's hsa-amd-aqlprofile package, or add its directory to \
         LD_LIBRARY_PATH"
    )]
    NoAqlprofile { searched: String },
    #[error("cannot count on {arch}: {reason}")]
    UnsupportedGpu { arch: String, reason: String },
    #[error("aqlprofile's {call} failed with status {status:#x}: {message}")]
    Aqlprofile {
        call: &'static str,
        status: u32,
        message: String,
    },
    /// The machine or the process does not allow it; the text gives cause and remedy.
    #[error("{0}")]
    Unavailable(String),
    #[error("cannot allocate {0} bytes for the counter buffers")]
    NoMemory(usize),
    #[error(transparent)]
    Hsa(#[from] wavemeter_hsa::Error),
}

impl Error {
    /// The `cl_int` that the `cl_amd` functions return for it.
    pub fn status(&self) -> i32 {
        const CL_OUT_OF_RESOURCES: i32 = -5;
        const CL_PROFILING_INFO_NOT_AVAILABLE: i32 = -7;
        const CL_INVALID_VALUE: i32 = -30;
        const CL_INVALID_DEVICE: i32 = -33;
        const CL_INVALID_OPERATION: i32 = -59;
        match self {
            Self::NullProperties
            | Self::UnknownProperty(_)
            | Self::UnknownInfo(_)
            | Self::ShortBuffer { .. }
            | Self::UnknownBlock { .. }
            | Self::UnknownInstance { .. }
            | Self::UnknownEvent { .. }
            | Self::UnknownClockMode(_) => CL_INVALID_VALUE,
            Self::WrongDevice => CL_INVALID_DEVICE,
            Self::NotEnded | Self::NeverRan(_) => CL_PROFILING_INFO_NOT_AVAILABLE,
            Self::NoMemory(_) | Self::Hsa(wavemeter_hsa::Error::Call { .. }) => CL_OUT_OF_RESOURCES,
            _ => CL_INVALID_OPERATION,
        }
    }
}
