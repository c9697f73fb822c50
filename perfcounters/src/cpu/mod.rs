//! The Linux perf_event back end, for CPU OpenCL devices.

mod counter;
mod events;

pub use counter::{Cause, Error, Reading, ThreadCounter};
pub use events::{BLOCK_BASE, EVENTS, PerfEvent};
