//! Finds one launch among a GPU's samples.
//!
//! The samples' clock and OpenCL's differ by more than a short kernel lasts, so only content
//! counts. Three witnesses are sampled with every set of series. A launch is accepted if the
//! samples open and close with an idle one, and exactly one kernel began between them.

use super::{Sample, Series, Sums};

/// In the order that [`Sample`] reads them. They are counted outside the multiprocessors, and so
/// take no register from most other metrics.
pub(super) const WITNESSES: [&str; 3] = [
    "gr__dispatch_count.sum",
    "gr__compute_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "dram__bytes.sum",
];

/// Bytes a nanosecond, beyond the GPU's steady traffic. An idle H100 writes back cached lines at up to 3, and a copy over PCIe
/// moves 10 to 50.
const IDLE_TRAFFIC: f64 = 5.0;
/// Traffic at a launch's edges is tolerated up to this share of the launch's own.
const TOLERANCE: f64 = 0.01;
/// The units that also count what copies do.
const MEMORY_UNITS: [&str; 5] = ["dram", "fbpa__", "lts__", "pcie__", "nvl"];

/// Why a launch's samples cannot be told from others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unclear {
    #[error("the GPU was running a kernel of another process, or of CUDA, before or after it")]
    BusyEdge,
    #[error("the GPU began other kernels in its time: another process's, CUDA's or the driver's")]
    SeveralKernels,
    #[error(
        "a copy by the driver or by another process, or a display, moved memory just \
         before or after it"
    )]
    Traffic,
    #[error("no sample shows a kernel in its time")]
    NotSeen,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counted {
    /// One for each series.
    pub sums: Vec<u64>,
    /// How long the GPU ran the kernel. OpenCL's times add some microseconds of set-up.
    pub busy_ns: u64,
}

/// Takes the samples from before a kernel was let go until after it ended, in constant memory.
pub struct Attribution {
    sums: Sums,
    minds_traffic: bool,
    idle_traffic: f64,
    opened_idle: Option<bool>,
    is_idle: bool,
    dispatches: u64,
    busy_ns: f64,
    own_bytes: f64,
    /// Beyond the idle GPU's, in the samples right before and right after the kernel.
    edge_bytes: [f64; 2],
}

impl Attribution {
    /// `steady_traffic` is what the GPU moves with nothing to do, in bytes a nanosecond. A 4K
    /// display at 144 Hz reads 4.8.
    pub fn new(series: &[Series], steady_traffic: f64) -> Self {
        let of_memory = |series: &Series| MEMORY_UNITS.iter().any(|u| series.metric().contains(u));
        Self {
            sums: Sums::new(series),
            minds_traffic: series.iter().any(of_memory),
            idle_traffic: steady_traffic + IDLE_TRAFFIC,
            opened_idle: None,
            is_idle: true,
            dispatches: 0,
            busy_ns: 0.0,
            own_bytes: 0.0,
            edge_bytes: [0.0; 2],
        }
    }

    pub fn add(&mut self, sample: &Sample) {
        let is_idle = sample.dispatches == 0 && sample.busy == 0.0;
        self.opened_idle.get_or_insert(is_idle);
        let was_idle = std::mem::replace(&mut self.is_idle, is_idle);
        if is_idle {
            let excess = (sample.memory_bytes - self.idle_traffic * sample.duration_ns()).max(0.0);
            match (self.dispatches, was_idle) {
                (0, _) => self.edge_bytes[0] = excess,
                (_, false) => self.edge_bytes[1] = excess,
                _ => {}
            }
            return;
        }
        self.dispatches += sample.dispatches;
        self.busy_ns += sample.busy * sample.duration_ns();
        self.own_bytes += sample.memory_bytes;
        self.sums.add_share(sample, sample.busy);
    }

    /// Whether a kernel has been seen, and an idle sample after it.
    pub fn has_ended(&self) -> bool {
        self.busy_ns > 0.0 && self.is_idle
    }

    pub fn finish(mut self) -> Result<Counted, Unclear> {
        let edge_bytes: f64 = self.edge_bytes.iter().sum();
        match self.dispatches {
            _ if self.opened_idle == Some(false) || !self.is_idle => Err(Unclear::BusyEdge),
            0 => Err(Unclear::NotSeen),
            2.. => Err(Unclear::SeveralKernels),
            _ if self.minds_traffic && edge_bytes > TOLERANCE * self.own_bytes => {
                Err(Unclear::Traffic)
            }
            _ => Ok(Counted {
                sums: self.sums.take(),
                busy_ns: self.busy_ns.round() as u64,
            }),
        }
    }
}
