//! Narrows a run to a slice. Some slices need a first reading of the whole run.

use crate::filter::{extent, is_kernel, order};
use crate::run::{Bounds, Order};
use crate::{Context, Error, Event, Extent, Moment, Run, RunFile, Slice, Span, text};
use rustc_hash::FxHashMap;
use std::collections::{BTreeSet, BinaryHeap};

impl Run {
    /// Limits what is read from now on. A slice by range or launch reads the run once beforehand,
    /// and one by rank or pid leaves the other processes out for good.
    pub fn narrow(&mut self, slice: Slice) -> Result<(), Error> {
        self.bounds = None;
        self.flags = Some(slice.to_string()).filter(|flags| !flags.is_empty());
        self.keep_processes("rank", slice.rank, RunFile::rank)?;
        let counterpart = self.files.iter().find(|file| Some(file.role) == slice.role);
        let pid = counterpart.map(|file| file.process.pid).or(slice.pid);
        self.keep_processes("pid", pid, |file| Some(file.process.pid))?;
        if slice.is_whole() {
            return Ok(());
        }
        let start = self.start();
        let mut end = (self.end()).or(self.wall_ns().map(|wall| start.saturating_add(wall)));
        let from_end = [slice.from, slice.to]
            .iter()
            .any(|moment| matches!(moment, Some(Moment::BeforeEnd(_))));
        let (mut survey, has_ended) = (Survey::default(), end.is_some());
        if slice.range.is_some() || slice.skip_launches > 0 {
            survey = self.survey(&slice, 0)?;
            end.get_or_insert(survey.latest);
        } else if from_end && end.is_none() {
            // The chunks that are still open give a guess, and those closed since then the answer.
            let guess = self.survey(&slice, u64::MAX - 1)?.latest;
            end = Some(self.survey(&slice, guess)?.latest);
        }
        let at = |moment| match moment {
            Moment::AfterStart(ns) => start.saturating_add(ns),
            Moment::BeforeEnd(ns) => end.unwrap_or(0).saturating_sub(ns).max(start),
        };
        // A run that goes on has grown by the time that it is read.
        let surveyed = end.filter(|_| from_end && !has_ended);
        let open_end = surveyed.map_or(u64::MAX, |end| end.saturating_add(1));
        let mut window = Span {
            start: slice.from.map_or(0, at),
            end: slice.to.map_or(open_end, at),
        };
        if window.start >= window.end {
            return Err(Error::Backwards);
        }
        // What is left of earlier records would pass for all that happened then.
        if let Some(kept_from) = self
            .kept_from()
            .filter(|_| slice.from.or(slice.to).is_some())
        {
            if window.end <= kept_from {
                return Err(Error::WrittenOver(kept_from.saturating_sub(start)));
            }
            window.start = window.start.max(kept_from);
        }
        self.bounds = Some(survey.into_bounds(slice, window));
        Ok(())
    }

    fn keep_processes(
        &mut self,
        what: &'static str,
        wanted: Option<u32>,
        number: fn(&RunFile) -> Option<u32>,
    ) -> Result<(), Error> {
        let Some(wanted) = wanted else {
            return Ok(());
        };
        let first_pass = || self.files.iter().filter(|file| file.pass == 0);
        let chosen = first_pass().filter(|file| number(file) == Some(wanted));
        let roles = BTreeSet::from_iter(chosen.map(|file| file.role));
        if roles.is_empty() {
            let known = BTreeSet::from_iter(first_pass().filter_map(number));
            let known = text::some_of(known.iter().map(u32::to_string));
            return Err(Error::NoSuchProcess {
                what,
                wanted,
                known,
            });
        }
        self.keep_files(|file| roles.contains(&file.role));
        Ok(())
    }

    /// Looks at every event, or at least at those that had not ended by `start`.
    fn survey(&mut self, slice: &Slice, start: u64) -> Result<Survey, Error> {
        let (mut survey, end) = (Survey::default(), u64::MAX);
        self.bounds = Some(Survey::default().into_bounds(Slice::default(), Span { start, end }));
        let read = self.read(|context, event| {
            survey.add(slice, context, event);
            Ok::<_, Error>(())
        });
        self.bounds = None;
        read.map(|_| survey)
    }
}

/// What must be known of the whole run before its events can be judged one by one.
#[derive(Default)]
struct Survey {
    latest: u64,
    ranges: FxHashMap<(usize, u32), Vec<Span>>,
    earliest: FxHashMap<(usize, usize), BinaryHeap<Order>>,
}

impl Survey {
    fn add(&mut self, slice: &Slice, context: Context, event: Event) {
        let (role, span) = (context.source.file.role, extent(event));
        if let Some(span) = span.filter(|span| span.end != u64::MAX) {
            self.latest = self.latest.max(span.end);
        }
        match event {
            Event::Annotation(range) if slice.range.as_deref() == Some(&range.text) => {
                let instances = self.ranges.entry((role, range.thread)).or_default();
                instances.extend(span.filter(|_| range.extent != Extent::Mark));
            }
            Event::Command(command) if slice.skip_launches > 0 && is_kernel(context, command) => {
                let earliest = self.earliest.entry((role, command.subject)).or_default();
                earliest.push(order(command));
                if earliest.len() as u64 > slice.skip_launches {
                    earliest.pop();
                }
            }
            _ => {}
        }
    }

    fn into_bounds(mut self, slice: Slice, window: Span) -> Bounds {
        for spans in self.ranges.values_mut() {
            spans.sort_unstable_by_key(|span| span.start);
            spans.dedup_by(|next, kept| {
                let overlaps = next.start <= kept.end;
                kept.end = kept.end.max(if overlaps { next.end } else { 0 });
                overlaps
            });
        }
        let earliest = self.earliest.into_iter();
        let last_skipped = earliest.filter_map(|(key, heap)| Some((key, *heap.peek()?)));
        Bounds {
            slice,
            window,
            ranges: self.ranges,
            last_skipped: last_skipped.collect(),
        }
    }
}
