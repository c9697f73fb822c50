//! Living in someone else's process: panics, threads, loaded libraries and stderr.

mod guard;
mod loaded;
mod thread;

pub use guard::{guard, report_panics_to};
pub use loaded::{Loaded, next_definition};
pub use thread::{forget_thread_id, spawn, thread_id};
pub use wavemeter_recording::say;
