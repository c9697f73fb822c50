//! Replays a captured OpenCL launch, finds its hot lines, and tries changes to it.
//!
//! - [`assemble`] turns what the library staged into a capture, and [`Stored`] opens one.
//! - **No kernel runs in this process.** A [`worker`] is a child that has the capture on a device.
//!   If a kernel crashes or hangs, that is its result, and the next request gets a new worker.
//! - **A change is recommended only if it is right.** It is compared with the unchanged launch on
//!   the same device, and timed in turns with it.
//! - [`study`] gives a [`Replay`], from which every format is printed.

mod advice;
mod assemble;
mod compare;
mod counters;
mod cuda;
mod groups;
pub mod html;
mod includes;
mod lines;
mod model;
mod speedup;
mod store;
mod study;
pub mod worker;

pub use advice::explain_stall;
pub use assemble::assemble;
pub use compare::{Comparison, Outputs};
pub use model::*;
pub use store::{MANIFEST, Stored, parse};
pub use study::{Options, study};
