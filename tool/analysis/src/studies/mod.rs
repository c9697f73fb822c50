//! Analyses that each watch the events for one purpose, and add their result to the report.

pub mod calls;
pub mod host;
pub mod limits;
pub mod memory;
pub mod plausibility;
pub mod programs;
pub mod series;

use crate::{Context, Event, Report};

pub trait Study {
    /// Without this it is spared the commands, which are nearly all of a run's events.
    fn wants_commands(&self) -> bool {
        false
    }

    fn event(&mut self, context: Context, event: Event);

    /// The report has its tables by now, and the results of the studies that are listed earlier.
    fn finish(self: Box<Self>, report: &mut Report);
}
