//! A preloaded library that stands in for AMD's kernel driver (KFD), libdrm and the GPU.
//!
//! - `hooks`, `files` and `drm` take over the C library's and libdrm's entry points.
//! - `kfd` answers the ioctls, with `memory` and `events` as its tables; `profiler` is one of them.
//! - `sharing` is virtual memory and IPC.
//! - `machine` is the GPU: one thread that polls the doorbells and steps every queue in turn.
//!   No step blocks, so a waiting queue holds up no other.
//! - `aql`, `sdma` and `pm4` interpret packets; `kernel` does what the runtimes' own kernels would.
//! - `registers` is the counter hardware, and `tool` injects failures above ROCr's pools.
//!
//! The GPU reaches memory only through the allocation table, so what would be a page fault on
//! hardware is a reported fault here. Lock order: the machine, then the events.

mod aql;
mod drm;
mod events;
mod files;
mod hooks;
mod kernel;
mod kfd;
mod loader;
mod machine;
mod memory;
mod pm4;
mod profiler;
mod registers;
mod sdma;
mod sharing;
mod tool;

/// An `errno` value.
type Errno = std::ffi::c_int;
