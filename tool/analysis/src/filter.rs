//! Decides which events are in a slice.
//!
//! Tables and exports get only what the slice selects. The studies get all that its processes did on
//! its device in its interval, because a device is not idle while it runs a kernel that the user left out.

use crate::run::{Bounds, Order};
use crate::{Class, Command, Context, CounterRow, Event, Extent, Run, Span, Status};
use rustc_hash::FxHashMap;

pub(crate) fn order(command: &Command) -> Order {
    let start = begins(command);
    let enqueued = command.enqueued.unwrap_or(start);
    (enqueued, command.raw.correlation, start)
}

/// A command belongs to the moment at which it began, so that adjoining slices add up.
pub(crate) fn begins(command: &Command) -> u64 {
    extent(Event::Command(command)).map_or(0, |span| span.start)
}

pub(crate) fn extent(event: Event) -> Option<Span> {
    let between = |start, end| Some(Span { start, end });
    match event {
        Event::Command(command) => match command.status {
            Status::Timed { span, .. } => Some(span),
            _ => command.enqueued.and_then(|time| between(time, time)),
        },
        Event::Call(call) => Some(call.span),
        Event::Tracing(time) => between(time.start.0, time.start.0),
        Event::Counters(row) => row.launch.span,
        Event::Sample(sample) => Some(sample.span),
        Event::HostSample(sample) => Some(sample.span()),
        Event::Annotation(annotation) => match annotation.extent {
            Extent::Mark => between(annotation.start, annotation.start),
            Extent::Until(end) => between(annotation.start, end),
            Extent::Open => between(annotation.start, u64::MAX),
        },
        _ => None,
    }
}

pub(crate) fn is_kernel(context: Context, command: &Command) -> bool {
    context.index.subjects[command.subject].class == Class::Kernel
}

/// Judges the events of one reading.
pub(crate) struct Filter<'a> {
    bounds: &'a Bounds,
    /// Whether each subject's name matches, as far as that has been asked.
    matches: Vec<Option<bool>>,
    /// Each thread's latest command by its correlation, and its fate, which its call shares.
    latest: FxHashMap<u32, (u64, bool)>,
    /// What was decided for the first pass's counted launches, if later passes must follow it.
    decided: Option<FxHashMap<(usize, usize, u64), bool>>,
    /// Likewise for all its launches, by [`Command::id`].
    fates: Vec<Option<bool>>,
}

impl<'a> Filter<'a> {
    pub fn of(run: &'a Run) -> Option<Self> {
        Some(Self {
            bounds: run.bounds.as_ref().filter(|it| !it.slice.is_whole())?,
            matches: Vec::new(),
            latest: FxHashMap::default(),
            decided: (run.folder.passes.len() > 1).then(FxHashMap::default),
            fates: Vec::new(),
        })
    }

    /// Whether the event is for the studies, and whether it is for the tables and exports.
    pub fn judge(&mut self, context: Context, event: Event) -> (bool, bool) {
        if !self.concerns_device(context, event) {
            return (false, false);
        }
        let window = self.bounds.window;
        let in_time =
            extent(event).is_none_or(|it| it.start < window.end && it.end >= window.start);
        let selected = match event {
            Event::Command(command) => {
                let selected = self.command(context, command);
                let raw = &command.raw;
                self.latest.insert(raw.thread, (raw.correlation, selected));
                if self.decided.is_some() && command.id != 0 {
                    self.fates.resize(command.id as usize, None);
                    self.fates.push(Some(selected));
                }
                selected
            }
            // What is in use at any time depends on all that went before.
            Event::Memory(memory) => (window.start..window.end).contains(&memory.time),
            Event::Counters(row) => {
                let selected = self.row(context, row);
                return (selected, selected);
            }
            Event::Annotation(annotation) => {
                in_time && self.in_range(context, annotation.thread, annotation.start)
            }
            Event::Call(call) => match self.latest.get(&call.raw.thread) {
                Some(&(its, selected)) if its == call.raw.correlation && its != 0 => selected,
                _ => {
                    in_time
                        && self.bounds.slice.kernel.is_none()
                        && self.in_range(context, call.raw.thread, call.span.start)
                }
            },
            Event::Untimed(command, _) | Event::Discarded(command, _) => {
                self.bounds
                    .slice
                    .holds_unrecorded(context.source.header.kept_from.is_some())
                    && self.named(context, command.subject)
            }
            _ => in_time,
        };
        (in_time, selected)
    }

    /// Whether an event that was not selected is [`Event::Bordering`].
    pub fn borders(&self, event: Event, in_time: bool) -> bool {
        let slice = &self.bounds.slice;
        let is_by_time =
            slice.kernel.is_none() && slice.range.is_none() && slice.skip_launches == 0;
        match event {
            _ if !(is_by_time && in_time) => false,
            Event::Memory(memory) => memory.time < self.bounds.window.start,
            _ => matches!(event, Event::Command(_) | Event::Call(_)),
        }
    }

    /// What belongs to no device is kept, in the processes that know the slice's.
    fn concerns_device(&mut self, context: Context, event: Event) -> bool {
        let Some(wanted) = self.bounds.slice.device else {
            return true;
        };
        let device = match event {
            Event::Begin | Event::End => return true,
            Event::Command(command) if command.device != Some(wanted) => {
                self.latest
                    .insert(command.raw.thread, (command.raw.correlation, false));
                return false;
            }
            Event::Untimed(command, _) | Event::Discarded(command, _) => {
                return command.device == Some(wanted);
            }
            Event::Call(call) => call.device,
            Event::Memory(memory) => memory.device,
            Event::Counters(row) => row.device,
            Event::Sample(sample) => sample.device,
            _ => None,
        };
        device.map_or_else(
            || context.source.devices.values().any(|it| *it == wanted),
            |it| it == wanted,
        )
    }

    fn command(&mut self, context: Context, command: &Command) -> bool {
        let (order, window) = (order(command), self.bounds.window);
        let key = (context.source.file.role, command.subject);
        (window.start..window.end).contains(&begins(command))
            && self.named(context, command.subject)
            && self.in_range(context, command.raw.thread, order.0)
            && Some(&order) > self.bounds.last_skipped.get(&key)
    }

    /// Later passes ran at other times, so their launches go the way of the first pass's.
    fn row(&mut self, context: Context, row: &CounterRow) -> bool {
        let (file, slice) = (context.source.file, &self.bounds.slice);
        let key = (file.role, row.subject, row.dispatch.launch);
        if let Some(decided) = self.decided.as_ref().and_then(|all| all.get(&key))
            && file.pass > 0
        {
            return *decided;
        }
        if let Some(&Some(fate)) = self.fates.get(row.launch.id as usize)
            && file.pass > 0
        {
            return fate;
        }
        let selected = match (file.pass, &row.command) {
            (0, Some(command)) => self.command(context, command),
            (pass, _) => {
                let start = row.launch.span.filter(|_| pass == 0).map(|span| span.start);
                let window = self.bounds.window;
                let timeless = slice.from.is_none() && slice.to.is_none();
                start.map_or(timeless, |it| (window.start..window.end).contains(&it))
                    && slice.range.is_none()
                    && (slice.skip_launches == 0 || row.dispatch.launch > slice.skip_launches)
                    && self.named(context, row.subject)
            }
        };
        if let Some(decided) = self.decided.as_mut().filter(|_| file.pass == 0) {
            decided.insert(key, selected);
        }
        selected
    }

    fn named(&mut self, context: Context, subject: usize) -> bool {
        let Some(pattern) = &self.bounds.slice.kernel else {
            return true;
        };
        if self.matches.len() <= subject {
            self.matches.resize(subject + 1, None);
        }
        *self.matches[subject].get_or_insert_with(|| {
            let subject = &context.index.subjects[subject];
            subject.class == Class::Kernel && pattern.is_match(&subject.name)
        })
    }

    fn in_range(&self, context: Context, thread: u32, time: u64) -> bool {
        let instances = self.bounds.ranges.get(&(context.source.file.role, thread));
        self.bounds.slice.range.is_none()
            || instances.is_some_and(|spans| {
                let begun = &spans[..spans.partition_point(|span| span.start <= time)];
                begun.last().is_some_and(|span| time <= span.end)
            })
    }
}
