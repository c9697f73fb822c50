//! Adds up a run's records into its report. Memory grows with distinct names, not with records.

mod busy;
mod totals;

use crate::model::{self, Ledger, Occurrences, Report, RunSummary, Timing};
use crate::stats::Durations;
use crate::{
    Annotation, Class, Command, Context, CounterRow, Event, Extent, Index, Run, Source, Status,
};
use busy::Busy;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use totals::{Totals, imbalance};
use wavemeter_recording::{Exit, Fact};

/// Programs put step numbers into range names. Beyond this many names, the rest share a row.
const MAX_ANNOTATION_NAMES: usize = 10_000;
const OTHER_ANNOTATIONS: &str = "(other names)";

#[derive(Default)]
pub struct Tally {
    report: Report,
    subjects: Vec<Totals>,
    busy: Busy,
    ranks: BTreeMap<u32, model::Rank>,
    ranges: FxHashMap<String, (u64, Durations)>,
    marks: FxHashMap<String, u64>,
}

impl Tally {
    #[inline]
    pub fn event(&mut self, Context { index, source }: Context, event: Event) {
        match event {
            Event::Begin if source.file.pass == 0 => self.begin(source),
            Event::Command(command) => self.command(index, command),
            Event::Counters(row) => self.counters(source.file.pass, row),
            Event::Annotation(annotation) => self.annotation(annotation),
            _ => {}
        }
    }

    /// The commands that follow are this process's.
    fn begin(&mut self, source: &Source) {
        let process = &source.file.process;
        let rank = source.file.rank();
        if let Some(rank) = rank {
            self.ranks.entry(rank).or_insert_with(|| model::Rank {
                rank,
                host: process.host.clone(),
                ..model::Rank::default()
            });
        }
        self.report.paused |= source.header.has(Fact::Paused);
        // A damaged header must not make the ledger's sums overflow.
        let dropped = source.header.dropped_commands.min(1 << 40);
        self.report.processes.push(model::Process {
            pid: process.pid,
            parent: process.parent,
            host: process.host.clone(),
            rank,
            command: process.command.clone(),
            finished: source.header.has(Fact::Finished),
            ledger: Ledger {
                enqueued: dropped,
                dropped,
                ..Ledger::default()
            },
        });
    }

    #[inline]
    fn command(&mut self, index: &Index, command: &Command) {
        let totals = totals_of(&mut self.subjects, command.subject);
        let process = self
            .report
            .processes
            .last_mut()
            .expect("a process has begun");
        let ledger = &mut process.ledger;
        ledger.enqueued += 1;
        let mut time = 0;
        let class = index.subjects[command.subject].class;
        match command.status {
            Status::Lost => return ledger.dropped += 1,
            Status::Unfinished => {
                totals.unfinished += 1;
                return ledger.unfinished += 1;
            }
            Status::Failed(code) => {
                *totals.failures.entry(code).or_default() += 1;
                return ledger.failed += 1;
            }
            Status::Impossible => self.report.impossible_timestamps += 1,
            Status::Untimed => self.report.untimed += 1,
            Status::Timed { span, duration } => {
                time = duration;
                // A barrier's time is spent waiting.
                if let Some(device) = command.device.filter(|_| class != Class::Other) {
                    self.busy
                        .add(device, span.start, span.start.saturating_add(duration));
                }
            }
        }
        ledger.recorded += 1;
        totals.add(command, process.rank);
        match (
            class,
            process.rank.and_then(|rank| self.ranks.get_mut(&rank)),
        ) {
            (Class::Kernel, Some(rank)) => {
                rank.kernel_calls += 1;
                rank.kernel_ns = rank.kernel_ns.saturating_add(time);
            }
            (Class::Copy, Some(rank)) => rank.copy_ns = rank.copy_ns.saturating_add(time),
            _ => {}
        }
    }

    fn counters(&mut self, pass: usize, counted: &CounterRow) {
        totals_of(&mut self.subjects, counted.subject).add_counters(pass == 0, counted);
        for (output, _) in counted.values {
            match self
                .report
                .counters
                .iter_mut()
                .find(|known| known.name == output.name)
            {
                Some(known) => known.split |= output.split,
                None => self.report.counters.push(model::Counter {
                    name: output.name.clone(),
                    unit: output.unit.clone(),
                    derived: output.is_metric(),
                    split: output.split,
                }),
            }
        }
    }

    fn annotation(&mut self, annotation: &Annotation) {
        if annotation.extent == Extent::Mark {
            return *named(&mut self.marks, &annotation.text) += 1;
        }
        let (calls, durations) = named(&mut self.ranges, &annotation.text);
        *calls += 1;
        if let Extent::Until(end) = annotation.extent {
            durations.add(end - annotation.start);
        }
    }

    pub fn finish(self, run: &Run, index: &Index) -> Report {
        let mut report = self.report;
        report.run = summarize_run(run);
        report.ledger = report
            .processes
            .iter()
            .fold(Ledger::default(), |sum, process| sum + process.ledger);
        for (totals, subject) in self.subjects.into_iter().zip(&index.subjects) {
            let occurrences = |count, error| Occurrences {
                name: subject.name.clone(),
                count,
                error,
            };
            report
                .unfinished
                .extend((totals.unfinished > 0).then(|| occurrences(totals.unfinished, None)));
            report.failed.extend(
                totals
                    .failures
                    .iter()
                    .map(|(code, count)| occurrences(*count, Some(*code))),
            );
            match subject.class {
                _ if totals.is_empty() => {}
                Class::Kernel => {
                    report
                        .kernels
                        .push(totals.into_kernel(subject, index, self.ranks.len()))
                }
                Class::Copy => report.copies.push(totals.into_operation(subject)),
                Class::Other => report.other_commands.push(totals.into_operation(subject)),
            }
        }
        report
            .ranges
            .extend(
                self.ranges
                    .into_iter()
                    .map(|(name, (calls, durations))| model::Range {
                        name,
                        timing: Timing::new(calls, 0, durations),
                    }),
            );
        report
            .marks
            .extend(self.marks.into_iter().map(|(name, count)| Occurrences {
                name,
                count,
                error: None,
            }));
        report.ranks = self.ranks.into_values().collect();
        let times = report.ranks.iter().map(|rank| (rank.rank, rank.kernel_ns));
        report.imbalance = imbalance(times, report.ranks.len());
        add_devices(&mut report, index, self.busy);
        sort(&mut report, run);
        report
    }
}

impl std::ops::Add for Ledger {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            enqueued: self.enqueued + other.enqueued,
            recorded: self.recorded + other.recorded,
            failed: self.failed + other.failed,
            unfinished: self.unfinished + other.unfinished,
            dropped: self.dropped + other.dropped,
        }
    }
}

#[inline]
fn totals_of(subjects: &mut Vec<Totals>, subject: usize) -> &mut Totals {
    if subjects.len() <= subject {
        subjects.resize_with(subject + 1, Totals::default);
    }
    &mut subjects[subject]
}

fn named<'a, T: Default>(map: &'a mut FxHashMap<String, T>, name: &str) -> &'a mut T {
    let fits = map.len() < MAX_ANNOTATION_NAMES || map.contains_key(name);
    map.entry(if fits { name } else { OTHER_ANNOTATIONS }.into())
        .or_default()
}

fn summarize_run(run: &Run) -> RunSummary {
    let manifests = &run.folder.manifests;
    let first_passes = || {
        manifests
            .iter()
            .filter_map(|manifest| manifest.passes.first())
    };
    let exits = first_passes().filter_map(|pass| pass.exit);
    let commands = manifests.iter().map(|manifest| &manifest.command);
    let mut commands = commands.chain(run.files.iter().map(|file| &file.process.command));
    RunSummary {
        path: run.folder.path.display().to_string(),
        command: commands
            .find(|command| !command.is_empty())
            .cloned()
            .unwrap_or_default(),
        passes: run.folder.passes.len(),
        exit: exits.min_by_key(|exit| *exit == Exit::Code(0)),
        wall_ns: run.wall_ns(),
        slice: run.slice().map(ToString::to_string),
    }
}

fn add_devices(report: &mut Report, index: &Index, busy: Busy) {
    let usage = busy.finish().unwrap_or_else(|error| {
        report.warnings.push(format!(
            "busy time is not shown, because sorting so many commands needs temporary files \
             ({error}); set TMPDIR to a folder with room"
        ));
        BTreeMap::new()
    });
    for (position, known) in index.devices.iter().enumerate() {
        let usage = usage.get(&position);
        report.simulated |= known.device.name.starts_with("Simulated");
        report.devices.push(model::Device {
            name: known.title(),
            arch: known.device.arch.clone(),
            host: known.machine.clone(),
            node: known.device.node,
            busy_ns: usage.map(|usage| usage.busy),
            span_ns: usage.map(|usage| usage.last - usage.first),
        });
    }
}

fn sort(report: &mut Report, run: &Run) {
    let by_time = |timing: &Timing, name: &String| (Reverse(timing.weight()), name.clone());
    report
        .kernels
        .sort_by_cached_key(|kernel| by_time(&kernel.timing, &kernel.name));
    report
        .ranges
        .sort_by_cached_key(|range| by_time(&range.timing, &range.name));
    for operations in [&mut report.copies, &mut report.other_commands] {
        operations.sort_by_cached_key(|operation| by_time(&operation.timing, &operation.kind));
    }
    for list in [
        &mut report.marks,
        &mut report.unfinished,
        &mut report.failed,
    ] {
        list.sort_by_cached_key(|entry| (Reverse(entry.count), entry.name.clone()));
    }
    let asked = |name: &str| {
        run.selection
            .outputs()
            .position(|output| output.name == name)
    };
    report
        .counters
        .sort_by_cached_key(|counter| asked(&counter.name));
}
