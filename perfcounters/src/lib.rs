//! PerfCounter and PerfCounterProfile over aqlprofile and perf_event.

pub mod blocks;
pub mod cpu;
