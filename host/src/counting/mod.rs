//! Hardware counters: for each launch under a plan, and for the windows of the `cl_amd` functions.

pub mod amd;
pub mod cl_amd;
pub mod cpu;
mod selection;
mod watchdog;
