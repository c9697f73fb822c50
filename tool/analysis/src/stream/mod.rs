//! The one pass over a run's records.
//!
//! It is a pipeline. Some threads open the next files, this one resolves their events, one adds them
//! up, one turns them into the dependency model's steps, and one sorts those.

mod allocations;
mod audience;
mod batch;
mod passes;
mod relay;
mod samples;
mod survey;

use crate::events::OpenFile;
use crate::events::join::{Join, WaitingRow};
use crate::events::renaming::{NOT_RENAMED, Renaming};
use crate::run::FileReader;
use crate::studies::Study;
use crate::warnings::Caveats;
use crate::{Class, Command, Context, CounterRow, Error, Event, Index, Launch, Report};
use crate::{Run, RunFile, Source, text};
use crate::{Sample, Span};
use crate::{parallel, sorter};
use allocations::Allocations;
use audience::{Listeners, Stop};
use passes::{FirstLaunches, Passes};
use rustc_hash::FxHashMap;
use samples::SampleFiles;
use std::sync::Arc;
use std::thread::{self, Scope};
use wavemeter_metrics::{Column, Evaluator};
use wavemeter_recording::Interval;
use wavemeter_recording::reader::{Entry, Outcome, Reader};
use wavemeter_recording::{Kind, LayoutId};

const WORTH_SKIPPING: u64 = 32 << 20;
/// So many files are opened ahead of the one that is read.
const OPENED_AHEAD: usize = 4;

/// A launch, in terms that hold in every pass: the process's role, the kernel, the launch number.
type LaunchKey = (usize, usize, u64);
type Layouts = FxHashMap<LayoutId, wavemeter_metrics::LayoutId>;

pub type Visitor<'a, E> = &'a mut dyn FnMut(Context, Event) -> Result<(), E>;

struct Stream<'a, 'v, E> {
    run: &'a Run,
    index: Index,
    evaluator: Evaluator<LaunchKey>,
    passes: Passes,
    /// Kept only when a visitor or a slice has to place later passes' values.
    first_launches: Option<FirstLaunches>,
    /// The last [`Command::id`].
    launches: u64,
    host_samples: SampleFiles,
    caveats: Caveats,
    audience: Listeners<'a, 'v, E>,
}

/// What waits for later records of the same file.
#[derive(Default)]
struct Pending {
    join: Join,
    allocations: Allocations,
    pauses: Vec<crate::Pause>,
}

impl Run {
    /// Reads the run for its report alone.
    pub fn report(&self) -> Result<Report, Error> {
        thread::scope(|scope| read(self, None, scope))
    }

    /// Shows each event to `visit`, and then gives the report. An error of `visit` ends the reading.
    pub fn read<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Context, Event) -> Result<(), E>,
    ) -> Result<Report, E> {
        thread::scope(|scope| read(self, Some(&mut visit), scope))
    }
}

fn read<'a, E: From<Error>>(
    run: &'a Run,
    visitor: Option<Visitor<E>>,
    scope: &'a Scope<'a, '_>,
) -> Result<Report, E> {
    let passes = run.folder.passes.len();
    let mut stream = Stream {
        run,
        index: Index::default(),
        evaluator: Evaluator::new(&run.selection),
        passes: Passes::new(passes),
        first_launches: (passes > 1 && (visitor.is_some() || run.slice().is_some()))
            .then(FirstLaunches::default),
        launches: 0,
        host_samples: SampleFiles::default(),
        caveats: Caveats::default(),
        audience: Listeners::new(run, visitor, scope),
    };
    let total = run.files.iter().map(|file| file.bytes).sum();
    let mut done = 0;
    // The definitions of a process that is still running would be stale by its turn.
    let open = |file: &RunFile| file.finished.map(|_| file.reader());
    parallel::in_order(&run.files, OPENED_AHEAD, open, |file, opened| {
        let cannot_read = |cause| Error::File {
            path: file.path.clone(),
            cause,
        };
        let reader = (opened.unwrap_or_else(|| file.reader())).map_err(cannot_read)?;
        let read = stream.file(file, reader, |at| run.progress(done + at, total));
        done += file.bytes;
        read.map_err(|stop| match stop {
            Stop::Read(error) => cannot_read(error.into()).into(),
            Stop::Visitor(error) => error,
        })
    })?;
    let report = stream.finish();
    run.progress(total, total);
    Ok(report)
}

impl<'a, E> Stream<'a, '_, E> {
    fn file(
        &mut self,
        file: &'a RunFile,
        reader: FileReader,
        progress: impl Fn(u64),
    ) -> Result<(), Stop<E>> {
        let Reader {
            header,
            definitions,
            mut events,
        } = reader;
        let open = Arc::new(OpenFile::new(file, header, definitions, &mut self.index));
        let source = &mut Source::new(&open);
        self.audience.relay.open(&open);
        let layouts = self.layouts(source);
        source.renaming = self.run.kernel_rename.then(Renaming::default);
        let mut pending = Pending::default();
        if self.skips(file) && self.audience.relay.first.recall().tally.may_skip(source) {
            events.skip_before(source.own_time(self.run.window().start));
        }
        self.audience.tell(&self.index, source, Event::Begin)?;
        loop {
            let more = events.next_entries(&open.definitions, |entry| match entry {
                Entry::Command(raw, outcome, edges) => {
                    let command = &mut source.command(raw, outcome, edges, &mut self.index);
                    self.command(source, &mut pending.join, command)
                }
                Entry::Interval(interval) => self.sample(source, &layouts, &interval),
                entry => self.record(source, &mut pending, entry),
            })?;
            for (row, command) in pending
                .join
                .ready(!more, self.run.selection.replays_kernels)
            {
                self.counters(source, &layouts, &row, command)?;
            }
            if !more {
                break;
            }
            progress(events.position().min(file.bytes.saturating_sub(1)));
        }
        self.unrecorded(source)?;
        if file.pass == 0 {
            let (index, caveats) = (&mut self.index, &mut self.caveats);
            let pauses = &mut pending.pauses;
            for sample in (self.host_samples).of_process(self.run, source, pauses, index, caveats) {
                (self.audience).tell(&self.index, source, Event::HostSample(&sample))?;
            }
        }
        if self.skips(file) {
            pending.allocations = Default::default();
        }
        let tell = |memory: &_| {
            self.audience
                .tell(&self.index, source, Event::Memory(memory))
        };
        match pending.allocations.replay(tell) {
            Ok(told) => told?,
            Err(error) => self.caveats.add(sorter::explain("device memory", &error)),
        }
        self.caveats.file(source, events.damage());
        self.audience.tell(&self.index, source, Event::End)
    }

    #[inline]
    fn command(
        &mut self,
        source: &Source,
        join: &mut Join,
        command: &mut Command,
    ) -> Result<(), Stop<E>> {
        let first_pass = source.file.pass == 0;
        if self.index.subjects[command.subject].class == Class::Kernel {
            self.launches += u64::from(first_pass);
            command.id = if first_pass { self.launches } else { 0 };
            self.passes.add(source.file, command, 1);
            let joins = !source.definitions.layouts.is_empty();
            if joins || self.first_launches.is_some() {
                let name = source.definitions.name(command.raw.shape.name);
                let kernel = match source.renaming {
                    Some(_) => self.index.subject(Kind::KERNEL, name),
                    None => command.subject,
                };
                if joins {
                    join.add_command(kernel, command);
                }
                if let Some(first_launches) = self.first_launches.as_mut().filter(|_| first_pass) {
                    first_launches.add(source, kernel, command);
                }
            }
        }
        match first_pass {
            true => (self.audience).tell(&self.index, source, Event::Command(command)),
            false => Ok(()),
        }
    }

    #[inline(never)]
    fn record(
        &mut self,
        source: &mut Source,
        pending: &mut Pending,
        entry: Entry,
    ) -> Result<(), Stop<E>> {
        let first_pass = source.file.pass == 0;
        let (call, annotation);
        let event = match entry {
            Entry::Call(raw, edges) if first_pass => {
                let Some(known) = source.call(raw, edges, &mut self.index) else {
                    return Ok(());
                };
                call = known;
                pending.allocations.add(&call);
                Event::Call(&call)
            }
            Entry::Dispatch(dispatch) => {
                pending.join.add_row(source.row(dispatch, &mut self.index));
                return Ok(());
            }
            Entry::Annotation(raw) => {
                annotation = source.annotation(raw, &mut self.index);
                Event::Annotation(&annotation)
            }
            Entry::Skipped(skipped) => Event::Skipped(source.skipped(skipped)),
            Entry::Tracing(mut time) => {
                time.start.0 = source.time(time.start);
                Event::Tracing(time)
            }
            Entry::Pause(pause) => Event::Pause(*pending.pauses.push_mut(source.pause(pause))),
            _ => return Ok(()),
        };
        match first_pass {
            true => self.audience.tell(&self.index, source, event),
            false => Ok(()),
        }
    }

    fn sample(
        &mut self,
        source: &Source,
        layouts: &Layouts,
        interval: &Interval,
    ) -> Result<(), Stop<E>> {
        let Some(layout) = layouts
            .get(&interval.layout)
            .filter(|_| source.file.pass == 0)
        else {
            return Ok(());
        };
        let [start, end] = [interval.start, interval.end].map(|time| source.time(time));
        let span = Span {
            start,
            end: end.max(start),
        };
        let no_launch = (source.file.role, usize::MAX, 0);
        let values = (self.evaluator).evaluate_stretch(
            *layout,
            &no_launch,
            &interval.samples,
            span.length(),
        );
        let device = source.definitions.layouts[&interval.layout].device;
        let sample = Sample {
            device: source.devices.get(&device).copied(),
            span,
            values: &values,
        };
        self.caveats.counted(0);
        self.audience
            .tell(&self.index, source, Event::Sample(&sample))
    }

    /// Whether to pass over what had ended before the slice. It is worth that only in a large
    /// file, as the allocations in it go unseen. Passes could then not be compared, either.
    fn skips(&self, file: &RunFile) -> bool {
        file.bytes > WORTH_SKIPPING
            && self.run.folder.passes.len() == 1
            && self.run.window().start > 0
    }

    /// The commands that have totals and no records.
    fn unrecorded(&mut self, source: &mut Source) -> Result<(), Stop<E>> {
        let definitions = source.definitions;
        let untimed = definitions
            .untimed()
            .map(|(shape, bytes, count)| (shape, bytes, count, None));
        let discarded = definitions
            .discarded()
            .map(|(shape, it)| (shape, None, it.untimed, Some(it)));
        for (shape, bytes, untimed, discarded) in untimed.chain(discarded) {
            let raw = wavemeter_recording::Command {
                shape,
                bytes,
                ..Default::default()
            };
            let command = source.command(raw, Outcome::Untimed, &[], &mut self.index);
            let [untimed, timed] =
                [untimed, discarded.map_or(0, |it| it.timed)].map(|it| it.min(crate::events::MOST));
            if shape.kind.is_kernel() {
                self.passes.add(source.file, &command, untimed + timed);
                if untimed + timed > 0 && source.renaming.as_ref().is_some_and(Renaming::has_ranges)
                {
                    self.caveats.add(NOT_RENAMED.into());
                }
            }
            let events = [
                (untimed > 0).then_some(Event::Untimed(&command, untimed)),
                discarded.map(|totals| Event::Discarded(&command, totals)),
            ];
            for event in events
                .into_iter()
                .flatten()
                .filter(|_| source.file.pass == 0)
            {
                self.audience.tell(&self.index, source, event)?;
            }
        }
        Ok(())
    }

    fn layouts(&mut self, source: &Source) -> Layouts {
        let definitions = source.definitions;
        let known = definitions.layouts.iter().filter_map(|(id, layout)| {
            let device = definitions.devices.get(&layout.device)?;
            let columns = layout.counters.iter().map(|counter| Column {
                name: counter.name.clone(),
                instances: counter.instances,
                samples_per_instance: counter.samples_per_instance,
            });
            let place = (source.file.pass as u32, layout.group);
            Some((
                *id,
                self.evaluator
                    .layout(place, &device.arch, &device.properties, columns),
            ))
        });
        known.collect()
    }

    fn counters(
        &mut self,
        source: &mut Source,
        layouts: &Layouts,
        row: &WaitingRow,
        command: Option<Command<'static>>,
    ) -> Result<(), Stop<E>> {
        let (file, dispatch) = (source.file, &row.dispatch);
        let key = (file.role, row.subject, dispatch.launch);
        let values = match (dispatch.cause, layouts.get(&dispatch.layout)) {
            (None, Some(layout)) => {
                let duration = row.span.map(|_| dispatch.end.0 - dispatch.start.0);
                let (evaluator, samples) = (&mut self.evaluator, &dispatch.samples);
                match dispatch.geometry.grid {
                    // A launch of no work-items is legal, and rightly has no waves.
                    grid if grid.contains(&0) && grid != [0; 3] => {
                        evaluator.evaluate_stretch(*layout, &key, samples, duration.unwrap_or(0))
                    }
                    _ => evaluator.evaluate(*layout, &key, samples, duration),
                }
            }
            (cause, _) => {
                let cause = cause.and_then(|cause| source.definitions.name(cause));
                let cause = text::decode(cause.unwrap_or(b"a record that they need was lost"));
                self.caveats
                    .uncounted(cause, &self.index.subjects[row.subject].name);
                Vec::new()
            }
        };
        let variant = command.map_or_else(
            || source.guess_variant(row, &mut self.index),
            |it| it.variant,
        );
        let mut launch = Launch {
            id: command
                .map(|it| it.id)
                .filter(|id| *id != 0)
                .unwrap_or_else(|| {
                    self.launches += 1;
                    self.launches
                }),
            index: dispatch.index,
            correlation: dispatch.correlation,
            pid: file.process.pid,
            thread: dispatch.thread,
            span: row.span,
        };
        if let Some(first_launches) = &mut self.first_launches {
            launch = first_launches.merge(file.pass, key, launch);
        }
        let row = CounterRow {
            dispatch,
            command,
            launch,
            subject: self.index.variants[variant].subject,
            variant,
            device: row.device,
            code: source.code(
                dispatch.name,
                dispatch.device,
                self.index.variants[variant].program,
            ),
            values: &values,
        };
        self.passes.add_row(file, &row);
        self.caveats.counted(file.pass);
        self.audience
            .tell(&self.index, source, Event::Counters(&row))
    }

    fn finish(mut self) -> Report {
        self.index.close();
        let skipped = self.run.files.iter().any(|file| self.skips(file));
        let tables = self.audience.relay.first.finish();
        let mut report = tables.tally.finish(self.run, &self.index);
        self.passes.compare(&self.index, &mut report);
        report.index = self.index;
        report.warnings.extend(self.evaluator.warnings());
        report.evidence.has_holes = self.caveats.has_holes();
        for (_, study) in tables.studies {
            study.finish(&mut report);
        }
        // They read what the studies have found.
        Box::new(self.audience.relay.second.finish()).finish(&mut report);
        if skipped && report.memory.take().is_some() {
            let cause =
                "device memory is left out: in so large a run, what precedes --from is not read";
            self.caveats.add(cause.into());
        }
        self.caveats.explain(self.run, &mut report);
        report
    }
}
