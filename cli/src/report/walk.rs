//! The one pass over a run's records. The report is tallied, and exports are written, as it goes.
//!
//! Commands and annotations are taken from the first pass only, so replaying a program does not
//! multiply its calls. Later passes add counter values and are checked against the first.

use super::index::Index;
use super::input::{Input, InputFile};
use super::model::Report;
use super::passes::{FirstLaunches, Passes};
use super::progress::Progress;
use super::source::{Activity, Counted, HostClocks, Launch, Source};
use super::tally::Tally;
use super::text;
use super::warnings::Findings;
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io;
use wavemeter_metrics::{Column, Evaluator};
use wavemeter_recording::reader::{Annotation, Event, Reader};
use wavemeter_recording::{Clock, DeviceTime, Dispatch, Kind, LayoutId, Pause};

/// An export, which gets each record as it is read.
pub trait Sink {
    fn command(&mut self, index: &Index, source: &Source, activity: &Activity) -> io::Result<()>;
    fn counters(&mut self, index: &Index, source: &Source, counted: &Counted) -> io::Result<()>;
    fn annotation(
        &mut self,
        index: &Index,
        source: &Source,
        annotation: &Annotation,
    ) -> io::Result<()>;
    fn pause(&mut self, _index: &Index, _source: &Source, _pause: &Pause) -> io::Result<()> {
        Ok(())
    }
    /// The end of one file.
    fn end(&mut self, index: &Index, source: &Source) -> io::Result<()>;
    fn finish(&mut self, index: &Index, report: &Report) -> io::Result<()>;
}

/// A launch, in terms that hold in every pass: the process's role, the kernel, the launch number.
type LaunchKey = (usize, usize, u64);

struct Walk<'a> {
    index: Index,
    hosts: HostClocks,
    evaluator: Evaluator<LaunchKey>,
    tally: Tally,
    passes: Passes,
    /// Kept only when an export has to place later passes' values.
    first_launches: Option<FirstLaunches>,
    findings: Findings,
    sinks: &'a mut [Box<dyn Sink>],
}

pub fn walk(input: &Input, sinks: &mut [Box<dyn Sink>]) -> Result<Report> {
    let merging = input.run.passes.len() > 1 && !sinks.is_empty();
    let mut walk = Walk {
        index: Index::default(),
        hosts: HostClocks::default(),
        evaluator: Evaluator::new(&input.selection),
        tally: Tally::default(),
        passes: Passes::new(input.run.passes.len()),
        first_launches: merging.then(FirstLaunches::default),
        findings: Findings::default(),
        sinks,
    };
    let mut progress = Progress::new(input.files.iter().map(|file| file.bytes).sum());
    let mut done = 0;
    for file in &input.files {
        walk.file(file, |position| progress.update(done + position))?;
        done += file.bytes;
    }
    let mut report = walk.tally.finish(input, &walk.index);
    walk.passes.compare(&walk.index, &mut report);
    report.warnings.extend(walk.evaluator.warnings());
    walk.findings.explain(input, &mut report);
    for sink in walk.sinks {
        sink.finish(&walk.index, &report)?;
    }
    Ok(report)
}

impl Walk<'_> {
    fn file(&mut self, file: &InputFile, mut progress: impl FnMut(u64)) -> Result<()> {
        let reader = File::open(&file.path)
            .map_err(Into::into)
            .and_then(Reader::new);
        let Reader {
            header,
            definitions,
            mut events,
        } = reader.with_context(|| format!("cannot read {}", file.path.display()))?;
        let mut source = Source::new(file, header, &definitions, &mut self.index, &mut self.hosts);
        let layouts = self.layouts(&source);
        let first_pass = file.pass == 0;
        if first_pass {
            self.tally.begin(&source);
        }
        while events.next_chunk(&definitions, |event| match event {
            Event::Command(command, outcome) => {
                let activity = source.activity(command, outcome, &mut self.index);
                self.passes.add(&self.index, file, &activity);
                if !first_pass {
                    return Ok(());
                }
                self.tally.command(&self.index, &activity);
                self.sinks
                    .iter_mut()
                    .try_for_each(|sink| sink.command(&self.index, &source, &activity))
            }
            Event::Dispatch(dispatch) => self.dispatch(&mut source, &layouts, &dispatch),
            Event::Annotation(annotation) if first_pass => {
                self.tally.annotation(&annotation);
                self.sinks
                    .iter_mut()
                    .try_for_each(|sink| sink.annotation(&self.index, &source, &annotation))
            }
            Event::Pause(pause) if first_pass => self
                .sinks
                .iter_mut()
                .try_for_each(|sink| sink.pause(&self.index, &source, &pause)),
            Event::Annotation(_) | Event::Pause(_) => Ok(()),
        })? {
            progress(events.position());
        }
        self.findings.file(&source, events.damage());
        Ok(self
            .sinks
            .iter_mut()
            .try_for_each(|sink| sink.end(&self.index, &source))?)
    }

    fn layouts(&mut self, source: &Source) -> FxHashMap<LayoutId, wavemeter_metrics::LayoutId> {
        let definitions = source.definitions;
        let known = definitions.layouts.iter().filter_map(|(id, layout)| {
            let device = definitions.devices.get(&layout.device)?;
            let columns = layout.counters.iter().map(|counter| Column {
                name: counter.name.clone(),
                instances: counter.instances,
                samples_per_instance: counter.samples_per_instance,
            });
            let pass = source.file.pass as u32;
            Some((
                *id,
                self.evaluator
                    .layout(pass, &device.arch, &device.properties, columns),
            ))
        });
        known.collect()
    }

    fn dispatch(
        &mut self,
        source: &mut Source,
        layouts: &FxHashMap<LayoutId, wavemeter_metrics::LayoutId>,
        dispatch: &Dispatch,
    ) -> io::Result<()> {
        let file = source.file;
        let subject = source.subject(Kind::KERNEL, dispatch.name, &mut self.index);
        let key = (file.role, subject, dispatch.launch);
        let [start, end] = [dispatch.start, dispatch.end].map(|time| DeviceTime(time.0));
        let span = source.span(Clock::Boottime, start, end, None);
        let values = match (dispatch.cause, layouts.get(&dispatch.layout)) {
            (None, Some(layout)) => {
                let duration = span.map(|_| end.0 - start.0);
                self.evaluator
                    .evaluate(*layout, &key, &dispatch.samples, duration)
            }
            (cause, _) => {
                let cause = cause.and_then(|cause| source.definitions.name(cause));
                let cause = text::decode(cause.unwrap_or(b"a record that they need was lost"));
                self.findings
                    .uncounted(cause, &self.index.subjects[subject].name);
                Vec::new()
            }
        };
        let mut launch = Launch {
            index: dispatch.index,
            correlation: dispatch.correlation,
            pid: file.process.pid,
            thread: dispatch.thread,
            span,
        };
        if let Some(first_launches) = &mut self.first_launches {
            launch = first_launches.merge(file.pass, key, launch);
        }
        let counted = Counted {
            dispatch,
            launch,
            subject,
            device: source.devices.get(&dispatch.device).copied(),
            code: source.code(dispatch.name, dispatch.device),
            values: &values,
        };
        self.passes.add_dispatch(file, &counted);
        self.tally.counters(file.pass, &counted);
        self.sinks
            .iter_mut()
            .try_for_each(|sink| sink.counters(&self.index, source, &counted))
    }
}
