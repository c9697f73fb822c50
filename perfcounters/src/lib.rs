//! Hardware counters: the engine under both the attached library and an embedding runtime.
//!
//! - [`PerfCounter`] and [`Device`] hold the rules of the `cl_amd` functions, once, above the
//!   back ends: [`gpu`] (aqlprofile) and [`cpu`] (Linux perf_event).
//! - [`gpu::PerfCounterProfile`] is a set of events with its buffers and packets.
//! - [`blocks`] holds the facts about each GPU generation.
//!
//! The crate builds packets and decodes results. Its caller supplies memory and submits, and
//! prints the errors: each has its cause, its remedy and an OpenCL status. A value is either
//! measured or an error, never a zero in its place.

mod backend;
pub mod blocks;
mod clocks;
mod counter;
pub mod cpu;
mod device;
mod error;
pub mod gpu;
mod handles;
pub mod nvidia;

pub use backend::{Backend, Measurement, Place, Selector};
pub use clocks::{ClockRatios, Clocks};
pub use counter::{PerfCounter, Properties};
pub use device::{Device, Start, Stop};
pub use error::{Error, Result};
pub use handles::Handles;
