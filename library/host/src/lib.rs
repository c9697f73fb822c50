//! `libwavemeter.so`: attaches to unmodified OpenCL, HIP and HSA runtimes.
//!
//! - It is a guest. A failure switches one feature off and says so once; no panic crosses a
//!   boundary; a process that uses no GPU gets no file, thread or handler from it.
//! - It records raw times and samples. Names, formulas and formats are resolved outside.
//! - Imports run down this list only: `attach`; `trace` and `counting`, which do not know each
//!   other; `capture`; `session`; `os`. This file alone names every part, and their order.

mod attach;
mod capture;
mod counting;
mod os;
mod session;
mod trace;

// At exit the parts finish in this order. Capture and the tracers go first: they may wait for
// kernels that the counting parts still have to let through.
session::parts![
    capture::Shadow,
    trace::opencl::Tracer,
    trace::hip::HipTracer,
    trace::annotations::Annotations,
    counting::Selection,
    counting::Replay,
    counting::cl_amd::Extension,
    counting::cpu::Cpus,
    counting::amd::AmdGpus,
    counting::nvidia::NvidiaGpus,
];

impl session::Session {
    /// Who hears from the OpenCL tracer, in this order.
    const OBSERVERS: &[&dyn session::LaunchObserver] = &[
        &counting::Observer,
        &counting::amd::Observer,
        &counting::cl_amd::Observer,
        &counting::cpu::Observer,
        &counting::nvidia::Observer,
    ];
}
