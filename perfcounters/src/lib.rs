//! Hardware counters: the engine under both the attached library and an embedding runtime.
//!
//! - A [`CounterSet`] is what a back end provides: counters that count together. That of [`gpu`]
//!   is [`gpu::PerfCounterProfile`], over aqlprofile; that of [`cpu`] is over Linux's perf_event.
//! - [`PerfCounter`] and [`Device`] hold the rules of the `cl_amd` functions, once, above the sets.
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
mod set;

pub use backend::{Backend, Measurement, Place, Selector};
pub use clocks::{ClockRatios, Clocks};
pub use counter::{PerfCounter, Properties};
pub use device::{Device, Start, Stop};
pub use error::{Error, Result};
pub use handles::Handles;
pub use set::{CounterSet, Extent, immediate};
