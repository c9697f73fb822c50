//! Hands each event to the tables, the studies and the caller, as far as the slice keeps it.

use super::Visitor;
use super::batch::Verdict;
use super::relay::{Listener, Relay};
use crate::filter::Filter;
use crate::findings::Findings;
use crate::studies::{Study, calls, limits, memory, plausibility, programs, series};
use crate::tally::Tally;
use crate::{Context, Event, Index, Run, Source};
use std::io;
use std::thread::Scope;

/// All who see the events.
pub struct Listeners<'a, 'v, E> {
    filter: Option<Filter<'a>>,
    pub relay: Relay<'a, Tables, Findings>,
    visitor: Option<Visitor<'v, E>>,
}

pub struct Tables {
    pub tally: Tally,
    /// Each with whether it wants commands.
    pub studies: Vec<(bool, Box<dyn Study + Send>)>,
}

impl Listener for Tables {
    const WANTS_COUNTERS: bool = true;

    #[inline(always)]
    fn hear(&mut self, context: Context, event: Event, (in_time, selected): Verdict) {
        self.tally.observe(context, event, selected);
        if in_time {
            for (wants_commands, study) in &mut self.studies {
                if *wants_commands || !matches!(event, Event::Command(_)) {
                    study.event(context, event);
                }
            }
        }
        if selected {
            self.tally.event(context, event);
        }
    }
}

impl Listener for Findings {
    /// What the counters say reaches them through the report.
    const WANTS_COUNTERS: bool = false;

    #[inline(always)]
    fn hear(&mut self, context: Context, event: Event, (in_time, _): Verdict) {
        if in_time {
            self.event(context, event);
        }
    }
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

impl<'a, 'v, E> Listeners<'a, 'v, E> {
    pub fn new(run: &'a Run, visitor: Option<Visitor<'v, E>>, scope: &'a Scope<'a, '_>) -> Self {
        let tables = || Tables {
            tally: Tally::new(run),
            studies: studies(run).map(|it| (it.wants_commands(), it)).into(),
        };
        Self {
            filter: Filter::of(run),
            relay: Relay::new(tables, || Findings::new(run), scope),
            visitor,
        }
    }

    #[inline(always)]
    pub fn tell(&mut self, index: &Index, source: &Source, event: Event) -> Result<(), Stop<E>> {
        let context = Context { index, source };
        let filter = self.filter.as_mut();
        let (in_time, selected) = filter.map_or((true, true), |it| it.judge(context, event));
        self.relay.tell(context, event, (in_time, selected));
        let event = if selected {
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

/// The studies in the order in which they finish.
fn studies(run: &Run) -> [Box<dyn Study + Send>; 6] {
    [
        Box::new(calls::Calls::new(run)),
        Box::new(memory::DeviceMemory::new(run)),
        Box::<programs::Programs>::default(),
        Box::<limits::Limits>::default(),
        Box::<series::OverTime>::default(),
        Box::<plausibility::Plausibility>::default(),
    ]
}
