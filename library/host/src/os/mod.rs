//! Living in someone else's process: panics, threads, stacks, loaded libraries and stderr.

pub mod clock;
mod guard;
mod loaded;
mod module;
mod object;
pub mod python;
mod sanitizer;
pub mod stack;
mod thread;
pub mod unloads;
mod walks;

pub use guard::{guard, prepare_guards};
pub use loaded::{Loaded, global_definition, global_symbol, next_definition};
pub use module::Mapped;
pub use object::{Object, Reference, find_object, with_objects};
pub use thread::{
    ThreadClock, forget_threads, others_system_ns, outlived_the_program, spawn, thread_id,
};
pub use walks::watch_forks;
pub use wavemeter_recording::say;
