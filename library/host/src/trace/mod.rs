//! What the program does: its calls, its commands and its annotations.

pub mod annotations;
mod build_log;
pub mod hip;
pub mod opencl;
