//! Named counters, formulas, the pass planner and input files.
//!
//! This crate never runs inside the profiled process, which sees only numbers:
//!
//! ```text
//! names, input files --plan()--> one Plan for each pass --program--> raw samples
//!                          \---> Selection, stored with the run --Evaluator--> values
//! ```
//!
//! - Everything that can be wrong with a request is found by [`plan`], before the program starts.
//! - A [`Selection`] holds each formula written out in basic counters, so a recording keeps its
//!   meaning when the catalogue changes or the user's definitions are gone.
//! - There is no invented number: a division by zero is [`Value::Undefined`].
//! - Files and formulas are untrusted. Their size and nesting are limited, and cycles are refused.
//! - What the hardware can hold is stated once, in `wavemeter_perfcounters::blocks`.

pub mod catalogue;
mod error;
mod evaluate;
pub mod formula;
pub mod input;
mod planner;
mod resources;
mod selection;

pub use catalogue::Catalogue;
pub use error::{Error, Location, did_you_mean};
pub use evaluate::{Column, Evaluator, LayoutId, Value};
pub use planner::{Job, Mode, Request, Schedule, plan};
pub use resources::{Descriptor, Limiter, Occupancy, Resources, SCHEDULERS, WARP};
pub use selection::{Output, Selection};
