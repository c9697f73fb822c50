//! What limits a kernel, going by its counters.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Memory,
    Compute,
    Latency,
}

/// What limits a kernel. Shares are fractions, and null where the device cannot tell.
#[derive(Clone, Debug, Serialize)]
pub struct Bound {
    pub verdict: Verdict,
    /// Of the busiest among device memory, the caches and local memory, which `memory_unit` names.
    pub memory_share: Option<f64>,
    pub memory_unit: Option<&'static str>,
    /// Of the busiest arithmetic unit, which `compute_unit` names.
    pub compute_share: Option<f64>,
    pub compute_unit: Option<&'static str>,
    /// Bytes to and from device memory.
    pub bandwidth: Option<Rate>,
    /// Floating-point operations, against the peak of the vector units in single precision.
    pub arithmetic: Option<Rate>,
    /// Operations for each byte of device memory.
    pub intensity: Option<f64>,
    /// The mean clock at which it ran, which `arithmetic`'s peak is for.
    pub clock_hz: Option<f64>,
    pub peak_source: &'static str,
    /// A position in the report's `devices`.
    pub device: Option<usize>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rate {
    pub per_second: f64,
    pub peak_per_second: Option<f64>,
    pub share: Option<f64>,
    /// The device has no counter for exactly this.
    pub estimated: bool,
    #[serde(skip)]
    pub(crate) per_launch: f64,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Compute => "compute",
            Self::Latency => "latency",
        }
    }
}
