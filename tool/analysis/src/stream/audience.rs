//! Hands each event to the tables, the studies and the caller, as far as the slice keeps it.

use super::Visitor;
use crate::filter::Filter;
use crate::findings::Findings;
use crate::studies::{Study, calls, limits, memory, plausibility, programs, series};
use crate::tally::Tally;
use crate::{Context, Event, Index, Run, Source};
use std::io;

/// All who see the events.
pub struct Listeners<'a, E> {
    filter: Option<Filter<'a>>,
    pub tally: Tally,
    /// Each with whether it wants commands.
    pub studies: Vec<(bool, Box<dyn Study>)>,
    visitor: Option<Visitor<'a, E>>,
}

/// Why a file was not read to its end.
pub enum Stop<E> {
    Read(io::Error),
    Visitor(E),
}

impl<E> From<io::Error> for Stop<E> {
    fn from(error: io::Error) -> Self {
        Self::Read(error)
    }
}

impl<'a, E> Listeners<'a, E> {
    pub fn new(run: &'a Run, visitor: Option<Visitor<'a, E>>) -> Self {
        let studies = studies(run).into_iter();
        Self {
            filter: Filter::of(run),
            tally: Tally::new(run),
            studies: Vec::from_iter(studies.map(|it| (it.wants_commands(), it))),
            visitor,
        }
    }

    #[inline(always)]
    pub fn tell(&mut self, index: &Index, source: &Source, event: Event) -> Result<(), Stop<E>> {
        let context = Context { index, source };
        let filter = self.filter.as_mut();
        let (in_time, selected) = filter.map_or((true, true), |it| it.judge(context, event));
        self.tally.observe(context, event, selected);
        if in_time {
            for (wants_commands, study) in &mut self.studies {
                if *wants_commands || !matches!(event, Event::Command(_)) {
                    study.event(context, event);
                }
            }
        }
        let event = if selected {
            self.tally.event(context, event);
            event
        } else if (self.filter.as_ref()).is_some_and(|it| it.borders(event, in_time)) {
            Event::Bordering(&event)
        } else {
            return Ok(());
        };
        match &mut self.visitor {
            Some(visit) => visit(context, event).map_err(Stop::Visitor),
            None => Ok(()),
        }
    }
}

/// The studies in the order in which they finish. The findings read what the others have found.
fn studies(run: &Run) -> [Box<dyn Study>; 7] {
    [
        Box::new(calls::Calls::new(run)),
        Box::new(memory::DeviceMemory::new(run)),
        Box::<programs::Programs>::default(),
        Box::<limits::Limits>::default(),
        Box::<series::OverTime>::default(),
        Box::<plausibility::Plausibility>::default(),
        Box::new(Findings::new(run)),
    ]
}
