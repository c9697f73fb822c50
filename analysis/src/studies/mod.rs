//! Analyses that each watch the events for one purpose, and add their result to the report.

pub mod limits;

use crate::{Context, Event, Report, Run};

pub trait Study {
    /// This is called for every event of the run, so it returns quickly for those of no interest.
    fn event(&mut self, context: Context, event: Event);

    /// The report has its tables by now, and the results of the studies that are listed earlier.
    fn finish(self: Box<Self>, report: &mut Report);
}

/// The studies that `run` needs.
pub fn all(_run: &Run) -> Vec<Box<dyn Study>> {
    vec![Box::<limits::Limits>::default()]
}
