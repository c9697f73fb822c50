//! NVIDIA GPUs, through CUPTI's PM sampling.
//!
//! NVIDIA's tools count only CUDA kernels. The sampler, though, watches the whole GPU and needs no
//! CUDA context, so it also sees OpenCL's. It knows nothing of launches: the caller runs a kernel
//! alone, and [`Attribution`] finds it among the samples by their content. No clock is trusted.
//!
//! - [`Chip`] knows names, and what fits one pass. It needs CUPTI, but no GPU.
//! - [`Gpu`] is a GPU of this machine, and [`Sampler`] its stream of [`Sample`]s.
//! - A [`Series`] is a metric with the way in which its samples add up.
//! - Over a sampler, [`Meter`] counts launches, [`NvidiaBackend`] windows, and [`SampleStream`] time.

mod attribution;
mod chip;
pub mod cupti;
mod error;
mod find;
mod gpu;
mod meter;
mod sampler;
mod series;
mod timeline;
mod windows;

pub use attribution::{Attribution, Counted, Unclear};
pub use chip::{Chip, Kind, Metric};
pub use error::Obstacle;
pub use find::CUPTI_VARIABLE;
pub use gpu::Gpu;
pub use meter::Meter;
pub use sampler::{Sample, Sampler};
pub use series::{Scale, Series, Sums, split_name};
pub use timeline::{SHORTEST_INTERVAL, SampleStream};
pub use windows::NvidiaBackend;

/// The block index of every NVIDIA counter, for `clCreatePerfCounterAMD`.
pub const BLOCK: u64 = 0x30000;

/// The event index of a counter, for `clCreatePerfCounterAMD`: the 32-bit FNV-1a hash of its name.
/// NVIDIA numbers no counter, and a hash is the same on every chip and in every release.
pub fn event_index(name: &str) -> u64 {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    name.bytes().fold(0x811c_9dc5, step).into()
}
