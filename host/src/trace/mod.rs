//! What the program does: its calls, its commands and its annotations.

pub mod annotations;
pub mod hip;
pub mod opencl;
