//! A part of a run: some processes, a device, an interval, some kernels, a range, or what follows
//! the warm-up.
//!
//! Tables and exports get only what the slice selects. The studies get all that its processes did on
//! its device in its interval, because a device is not idle while it runs a kernel that the user left out.

use crate::{Class, Command, Context, CounterRow, Error, Event, Extent, Run, Source, Span, Status};
use crate::{RunFile, text};
use regex_lite::Regex;
use rustc_hash::FxHashMap;
use std::collections::{BTreeSet, BinaryHeap};
use std::fmt;

/// What to keep of a run. The default keeps everything.
#[derive(Clone, Debug, Default)]
pub struct Slice {
    pub from: Option<Moment>,
    pub to: Option<Moment>,
    /// Keeps only kernels, and only those whose name has a match.
    pub kernel: Option<Regex>,
    /// Keeps what a thread did while it had a range of this name open.
    pub range: Option<String>,
    /// Leaves out this many first launches of each kernel in each process.
    pub skip_launches: u64,
    pub rank: Option<u32>,
    /// Keeps that process, and its counterparts in later passes.
    pub pid: Option<u32>,
    /// If `pid` is a process of another run: its [`RunFile::role`] there, which is kept here.
    pub role: Option<usize>,
    /// A position in [`crate::Index::devices`], as it is with the same `rank` and `pid`.
    pub device: Option<usize>,
}

/// In nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    AfterStart(u64),
    BeforeEnd(u64),
}

/// A slice in the terms of one run.
#[derive(Clone, Debug)]
pub(crate) struct Bounds {
    pub slice: Slice,
    pub window: Span,
    /// For each process and thread, the range's instances: sorted, and joined where they overlap.
    ranges: FxHashMap<(usize, u32), Vec<Span>>,
    /// For each process and kernel, the order of the last launch to leave out.
    last_skipped: FxHashMap<(usize, usize), Order>,
}

/// When a command was enqueued, and what tells apart those of one moment.
type Order = (u64, u64, u64);

fn order(command: &Command) -> Order {
    let start = begins(command);
    let enqueued = command.enqueued.unwrap_or(start);
    (enqueued, command.raw.correlation, start)
}

/// A command belongs to the moment at which it began, so that adjoining slices add up.
pub(crate) fn begins(command: &Command) -> u64 {
    extent(Event::Command(command)).map_or(0, |span| span.start)
}

fn extent(event: Event) -> Option<Span> {
    let between = |start, end| Some(Span { start, end });
    match event {
        Event::Command(command) => match command.status {
            Status::Timed { span, .. } => Some(span),
            _ => command.enqueued.and_then(|time| between(time, time)),
        },
        Event::Call(call) => Some(call.span),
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

impl Slice {
    /// Whether it keeps every event of the processes that it keeps.
    fn is_whole(&self) -> bool {
        self.from.is_none() && self.to.is_none() && !self.selects()
    }

    /// Whether it leaves out anything within its stretch of time.
    pub(crate) fn selects(&self) -> bool {
        self.kernel.is_some()
            || self.range.is_some()
            || self.skip_launches > 0
            || self.device.is_some()
    }

    /// Whether it can tell which of a process's commands without a record are in it. They have a
    /// name and no time, and the first launches cannot be taken out of totals that hold their times.
    pub(crate) fn holds_unrecorded(&self, source: &Source) -> bool {
        self.is_by_name() && (self.skip_launches == 0 || source.header.kept_from.is_none())
    }

    pub(crate) fn is_by_name(&self) -> bool {
        self.from.is_none() && self.to.is_none() && self.range.is_none()
    }
}

/// As flags.
impl fmt::Display for Slice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let moment = |moment| match moment {
            Moment::AfterStart(ns) => format!("{}s", ns as f64 / 1e9),
            Moment::BeforeEnd(ns) => format!("-{}s", ns as f64 / 1e9),
        };
        let skipped = Some(self.skip_launches).filter(|count| *count > 0);
        let flags = [
            ("rank", self.rank.map(|it| it.to_string())),
            ("pid", self.pid.map(|it| it.to_string())),
            ("device", self.device.map(|it| it.to_string())),
            ("from", self.from.map(moment)),
            ("to", self.to.map(moment)),
            ("kernel", self.kernel.as_ref().map(|it| format!("'{it}'"))),
            ("range", self.range.as_ref().map(|it| format!("'{it}'"))),
            ("skip-launches", skipped.map(|count| count.to_string())),
        ];
        let given = flags.map(|(flag, value)| Some(format!("--{flag} {}", value?)));
        f.write_str(&Vec::from_iter(given.into_iter().flatten()).join(" "))
    }
}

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

    /// The slice that is read, unless that is the whole run.
    pub fn slice(&self) -> Option<&Slice> {
        self.bounds.as_ref().map(|bounds| &bounds.slice)
    }

    /// The stretch of time that is read. It is unbounded on a side that the slice leaves open.
    pub fn window(&self) -> Span {
        let (start, end) = (0, u64::MAX);
        let bounds = self.bounds.as_ref();
        bounds.map_or(Span { start, end }, |bounds| bounds.window)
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

fn is_kernel(context: Context, command: &Command) -> bool {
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
                self.bounds.slice.holds_unrecorded(context.source)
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
