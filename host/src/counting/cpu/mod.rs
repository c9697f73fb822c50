//! Counters for CPU OpenCL devices, such as PoCL's, from Linux's perf_event.
//!
//! Such a device is a pool of threads in the program's own process. Native kernels run on those
//! threads and in queue order, so they serve both to find the pool and to read the counters at the
//! right moments. Nothing here knows any one runtime.
//!
//! Lock order: the turns, then a group's measurement. OpenCL is called under neither.

mod command;
mod group;
mod launch;
mod turns;
mod windows;
mod workers;

pub use launch::Observer;

use crate::session::Hooks;

inventory::submit!(Hooks {
    exit: turns::finish,
    fork_child: || {
        group::forget();
        turns::forget();
        windows::forget();
    },
    ..Hooks::NONE
});
