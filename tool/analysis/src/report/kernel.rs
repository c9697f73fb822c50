//! What the report says of one kernel. There may be 100,000, so these are kept small.

use super::{Bound, Imbalance, Timing};
use crate::Site;
use crate::stats::Moments;
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Debug, Serialize)]
pub struct Kernel {
    pub name: Arc<str>,
    /// The name in the code object.
    pub symbol: Arc<str>,
    /// See [`Kernel::label`]. It is left out where it is the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<Box<str>>,
    /// Over all variants. A kernel with only one shares this and `values` with it.
    #[serde(flatten)]
    pub timing: Arc<Timing>,
    #[serde(flatten)]
    pub values: Arc<Values>,
    /// The part of its time that lies on the run's critical path. Null if that is not known.
    pub critical_ns: Option<u64>,
    pub differs_between_passes: bool,
    pub imbalance: Option<Box<Imbalance>>,
    /// Its share of each device that ran it.
    pub devices: Box<[KernelOnDevice]>,
    /// The sizes it was launched with, the most frequent first.
    pub configurations: Box<[Configuration]>,
    /// By total time, largest first.
    pub variants: Box<[Variant]>,
    /// Where it was launched, by total time.
    pub sites: Box<[KernelSite]>,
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
pub struct Variant {
    /// A position in the index's `variants`.
    pub id: usize,
    /// A position in the report's `devices`.
    pub device: Option<usize>,
    /// A hash of the source or binary, and the options. 0, and null in JSON, if unknown.
    #[serde(serialize_with = "hexadecimal")]
    pub program: u64,
    #[serde(flatten)]
    pub timing: Arc<Timing>,
    #[serde(flatten)]
    pub values: Arc<Values>,
    /// Its part of the kernel's, where that is known.
    #[serde(skip)]
    pub critical_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<Arc<Bound>>,
}

/// As a number, it would be rounded by many readers of JSON.
pub(crate) fn hexadecimal<S: serde::Serializer>(
    hash: &u64,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    (*hash != 0)
        .then(|| format!("{hash:016x}"))
        .serialize(serializer)
}

#[derive(Debug, Serialize)]
pub struct KernelSite {
    #[serde(flatten)]
    pub site: Arc<Site>,
    pub calls: u64,
    pub total_ns: u64,
    /// Launches that were only counted have no site, so those two are lower bounds.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_lower_bound: bool,
}

#[derive(Debug, Default, Serialize)]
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
pub struct KernelOnDevice {
    /// A position in the report's `devices`.
    pub device: usize,
    pub calls: u64,
    /// Of the timed calls, as in [`Timing`].
    pub total_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_total_ns: Option<u64>,
    #[serde(flatten)]
    pub values: Arc<Values>,
}

#[derive(Debug, Serialize)]
pub struct Configuration {
    pub device: usize,
    /// The `id` of one of the kernel's `variants`.
    pub variant: usize,
    pub launches: u64,
    pub total_ns: u64,
    /// Only some were timed, so `total_ns` is an estimate. In a slice, so is `launches`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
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

impl From<wavemeter_metrics::Resources> for Resources {
    fn from(code: wavemeter_metrics::Resources) -> Self {
        Self {
            vgprs: code.vgprs,
            accum_vgprs: code.accum_vgprs,
            sgprs: code.sgprs,
            lds_bytes: code.lds_bytes,
            scratch_bytes: code.scratch_bytes,
            wave_size: code.wave_size,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Occupancy {
    pub percent: f64,
    pub waves_per_simd: f64,
    pub max_waves_per_simd: u32,
    pub limited_by: String,
    /// The same two for a grid of any size.
    pub allowed_waves_per_simd: f64,
    pub allowed_by: String,
    /// The whole grid's waves, over the device's SIMDs.
    #[serde(skip)]
    pub supplied_waves_per_simd: Option<f64>,
    #[serde(skip)]
    pub lds_bytes: u32,
}

impl Occupancy {
    /// `limited_by` when the launch has too few waves to take the slots that it could.
    pub const GRID: &str = "grid";
}

/// The first successful build of a program that kernels were launched from.
#[derive(Debug, Serialize)]
pub struct ProgramBuild {
    /// As in a kernel's variants.
    #[serde(serialize_with = "hexadecimal")]
    pub program: u64,
    pub site: Option<Site>,
    pub options: String,
}
