//! The dependency model: what waited for what, and what a change would save.
//!
//! A run is a graph. Its nodes are calls and commands, and its edges are a thread's order, a call to
//! its command, a queue's order, wait lists, and a command to the wait that it ended. [`Collector`]
//! turns the events into steps and sorts them by the time of their calls. In that order every edge
//! points backwards, so one walk with bounded memory answers three questions:
//!
//! - **Why was a device idle?** Each gap belongs to whatever held back the command that ended it.
//! - **What did the run wait for?** The critical path gives each kernel its `critical_ns`.
//! - **What would a change save?** Each node carries the time saved so far in every what-if.
//!
//! The findings choose the what-ifs, as [`Edit`]s of the [`Group`]s that the collector found.

mod busy;
mod collector;
mod devices;
mod group;
mod mpi;
mod node;
mod order;
mod outcome;
mod pace;
mod path;
mod ranges;
mod samples;
mod step;
mod threads;
mod walk;

pub use collector::Collector;
pub use group::{Change, Edit, Group, LOOP_NS, Role, STARTING};
pub use outcome::{Outcome, RankTime};
