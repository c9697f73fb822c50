//! The Linux perf_event back end, for CPU OpenCL devices.

mod events;

pub use events::{BLOCK_BASE, EVENTS, PerfEvent};
