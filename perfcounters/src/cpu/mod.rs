//! The Linux perf_event back end, for CPU OpenCL devices.

mod backend;
mod counter;
mod descriptor;
mod events;

pub use backend::{CpuBackend, PerfSet, selector};
pub use counter::{Cause, Error};
use counter::{Reading, ThreadCounter};
pub use events::{BLOCK_BASE, EVENTS, PerfEvent};
