//! `libwavemeter.so`: attaches to unmodified OpenCL, HIP and HSA runtimes.
//!
//! - It is a guest. A failure switches one feature off and says so once; no panic crosses a
//!   boundary; a process that uses no GPU gets no file, thread or handler from it.
//! - It records raw times and samples. Names, formulas and formats are resolved outside.
//! - Parts meet only in `process` (lifecycle and the recorder), `correlation` and `plugins`. Each
//!   registers its own lifecycle hooks with `inventory`, which is dependable in a shared library.

mod cl_amd;
mod correlation;
mod cpu;
mod hip;
mod opencl;
mod plugins;
mod process;
mod rocr;
mod roctx;
mod selection;
mod watchdog;
