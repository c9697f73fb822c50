//! Analyses that each watch the events for one purpose, and add their result to the report.

pub mod calls;
pub mod limits;
pub mod memory;
mod plausibility;
pub mod series;

use crate::findings::Findings;
use crate::{Context, Event, Report, Run};

pub trait Study {
    /// Without this it is spared the commands, which are nearly all of a run's events.
    fn wants_commands(&self) -> bool {
        false
    }

    fn event(&mut self, context: Context, event: Event);

    /// The report has its tables by now, and the results of the studies that are listed earlier.
    fn finish(self: Box<Self>, report: &mut Report);
}

/// The studies that `run` needs.
pub fn all(run: &Run) -> Vec<Box<dyn Study>> {
    let mut all: Vec<Box<dyn Study>> = vec![
        Box::new(calls::Calls::new(run)),
        Box::new(memory::DeviceMemory::new(run)),
        Box::<crate::sites::programs::Programs>::default(),
        Box::<limits::Limits>::default(),
        Box::<series::OverTime>::default(),
        Box::<plausibility::Plausibility>::default(),
    ];
    all.push(Box::new(Findings::new(run)));
    all
}
