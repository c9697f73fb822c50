//! Some events of one file, in a form that can cross to other threads.

use crate::events::OpenFile;
use crate::{Annotation, Call, Command, Event, HostSample, Memory, Pause, Skipped};
use std::sync::Arc;
use wavemeter_recording::{Discarded, Edge, TracingTime};

/// Whether an event lies in the slice's time, and whether the slice selects it.
pub type Verdict = (bool, bool);

#[derive(Default)]
pub struct Batch<'a> {
    pub file: Option<Arc<OpenFile<'a>>>,
    events: Vec<Kept>,
    verdicts: Vec<Verdict>,
    /// Those of all its events, one after another.
    edges: Vec<Edge>,
}

/// An event that borrows nothing. Commands and calls come with the number of their edges.
enum Kept {
    Begin,
    Command(Command<'static>, usize),
    Untimed(Command<'static>, u64),
    Discarded(Command<'static>, Box<Discarded>),
    Call(Call<'static>, usize),
    Skipped(Skipped),
    Tracing(TracingTime),
    Memory(Memory),
    HostSample(HostSample),
    Annotation(Annotation<'static>),
    Pause(Pause),
    End,
}

impl Batch<'_> {
    pub fn len(&self) -> usize {
        self.events.len()
    }

    /// Counter values borrow too much to be kept.
    #[inline(always)]
    pub fn can_keep(event: Event) -> bool {
        !matches!(
            event,
            Event::Counters(_) | Event::Sample(_) | Event::Bordering(_)
        )
    }

    #[inline(always)]
    pub fn add(&mut self, event: Event, verdict: Verdict) {
        let mut keep = |edges: &[Edge]| {
            edges.iter().for_each(|edge| self.edges.push(*edge));
            edges.len()
        };
        let kept = match event {
            Event::Begin => Kept::Begin,
            Event::Command(it) => {
                let edges = keep(it.edges);
                self.verdicts.push(verdict);
                // Unlike `push`, this makes room first, and so copies the command only once.
                let kept = std::iter::once_with(|| Kept::Command(it.without_edges(), edges));
                return self.events.extend(kept);
            }
            Event::Untimed(it, count) => Kept::Untimed(it.without_edges(), count),
            Event::Discarded(it, totals) => Kept::Discarded(it.without_edges(), Box::new(*totals)),
            Event::Call(it) => Kept::Call(it.without_edges(), keep(it.edges)),
            Event::Skipped(it) => Kept::Skipped(it),
            Event::Tracing(it) => Kept::Tracing(it),
            Event::Memory(it) => Kept::Memory(*it),
            Event::HostSample(it) => Kept::HostSample(*it),
            Event::Annotation(it) => Kept::Annotation(Annotation {
                text: it.text.to_string().into(),
                ..*it
            }),
            Event::Pause(it) => Kept::Pause(it),
            Event::End => Kept::End,
            Event::Counters(_) | Event::Sample(_) | Event::Bordering(_) => return,
        };
        self.events.push(kept);
        self.verdicts.push(verdict);
    }

    #[inline]
    pub fn show(&self, mut tell: impl FnMut(Event, Verdict)) {
        let mut rest = &self.edges[..];
        let mut next = |count: &usize| rest.split_off(..*count).unwrap_or_default();
        for (kept, verdict) in self.events.iter().zip(&self.verdicts) {
            let (command, call);
            let event = match kept {
                Kept::Begin => Event::Begin,
                Kept::Command(it, 0) => Event::Command(it),
                Kept::Command(it, edges) => {
                    let edges = next(edges);
                    command = Command { edges, ..*it };
                    Event::Command(&command)
                }
                Kept::Untimed(it, count) => Event::Untimed(it, *count),
                Kept::Discarded(it, totals) => Event::Discarded(it, totals),
                Kept::Call(it, edges) => {
                    let edges = next(edges);
                    call = Call { edges, ..*it };
                    Event::Call(&call)
                }
                Kept::Skipped(it) => Event::Skipped(*it),
                Kept::Tracing(it) => Event::Tracing(*it),
                Kept::Memory(it) => Event::Memory(it),
                Kept::HostSample(it) => Event::HostSample(it),
                Kept::Annotation(it) => Event::Annotation(it),
                Kept::Pause(it) => Event::Pause(*it),
                Kept::End => Event::End,
            };
            tell(event, *verdict);
        }
    }

    /// Keeps only its room.
    pub fn clear(&mut self) {
        self.file = None;
        self.events.clear();
        self.verdicts.clear();
        self.edges.clear();
    }
}
