//! What the simulator's launcher, driver and aqlprofile stand-in agree on, and what tests need in
//! order to predict a result: the GPUs, their counter blocks and the rule that counters follow.
//!
//! Nothing here is shared with the product, so that a mistake in one cannot hide in the other.

pub mod blocks;
mod gpu;
pub mod pm4;
mod rule;
pub mod run;

pub use gpu::{Family, GPUS, Gpu, Slot};
pub use rule::{Launch, accumulation, expected, expected_sum, sample};
