//! Hardware counters: for each launch or over time under a plan, and for the windows of the
//! `cl_amd` functions.
//!
//! Each kind of device has a folder, and they do not know each other. They share `cl_amd` and the
//! files here: which launches are counted, how values are recorded, the watchdog and the sampler.

pub mod amd;
pub mod cl_amd;
pub mod cpu;
mod log;
pub mod nvidia;
mod sampler;
mod selection;
mod watchdog;

pub use selection::Selection;
