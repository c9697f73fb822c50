//! What keeps an NVIDIA GPU from counting, each with its remedy.

use super::CUPTI_VARIABLE;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error(
        "CUPTI 12.9 or later was not found{0}; install the CUDA toolkit, or run `pip install \
         nvidia-cuda-cupti` (`-U nvidia-cuda-cupti-cu12` for a driver before 580), or set \
         {CUPTI_VARIABLE} to the directory of libcupti.so"
    )]
    NoCupti(String),
    #[error(
        "CUPTI 13.2 and later need NVIDIA's driver, and libcuda.so.1 does not load; install the \
         driver, or run `pip install 'nvidia-cuda-cupti<13.2'`"
    )]
    NoDriver,
    #[error(
        "the driver lets only administrators read counters; run as root (in a container, with \
         CAP_SYS_ADMIN), or load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0"
    )]
    NoPrivilege,
    #[error(
        "{0} cannot sample counters at fixed times; use an Ampere GA10x, Ada, Hopper or later GPU"
    )]
    OldGpu(String),
    #[error(
        "another process is using its counters; end that profiler or pause the monitor (`dcgmi \
         profile --pause`), and let only one process count on each GPU"
    )]
    InUse,
    #[error("CUPTI cannot count {0}; use a whole GPU, directly")]
    Unsupported(&'static str),
    #[error("this CUPTI does not know the chip {0}; check the name, or install a newer CUPTI")]
    UnknownChip(String),
    #[error("CUPTI does not sample {0} on this chip; `wavemeter list` shows what it does")]
    UnknownMetric(String),
    #[error("these counters need {0} passes of the hardware; count fewer of them at once")]
    TooManyPasses(usize),
    #[error("samples were lost, as they were not read in time; reduce the load on this machine")]
    Overflow,
    #[error(
        "{call} failed with status {status}; install the CUPTI of the CUDA version that \
         `nvidia-smi` shows"
    )]
    Call { call: &'static str, status: u32 },
}

impl Obstacle {
    /// From a `CUptiResult`.
    pub(super) fn of(call: &'static str, status: u32) -> Self {
        match (status, call) {
            (35 | 40, _) => Self::NoPrivilege,
            (26 | 39, _) | (7, "cuptiPmSamplingEnable") => Self::InUse,
            (8, "cuptiPmSamplingDecodeData") => Self::Overflow,
            (33, _) => Self::Unsupported("on a virtual GPU"),
            (41, _) => Self::Unsupported("under confidential computing"),
            (43, _) => Self::Unsupported("on a MIG instance"),
            (44, _) => Self::Unsupported("under SLI"),
            (45, _) => Self::Unsupported("under this WSL"),
            _ => Self::Call { call, status },
        }
    }
}

impl From<Obstacle> for crate::Error {
    fn from(obstacle: Obstacle) -> Self {
        Self::Unavailable(format!("cannot count on this NVIDIA GPU: {obstacle}"))
    }
}
