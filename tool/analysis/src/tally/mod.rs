//! Adds up a run's events into the report's tables. Memory grows with distinct names, not with
//! records.

mod bursts;
mod counters;
mod kernel;
mod ledger;
pub mod stretch;
mod tables;
mod totals;
mod waiting;

use crate::events::MOST;
use crate::report::{self, Ledger, Report};
use crate::stats::Durations;
use crate::{Annotation, Call, Class, Command, Context, CounterRow, Event, Extent, Index, Run};
use crate::{Slice, Source, Status};
use std::collections::BTreeMap;
use totals::{Sums, Totals};
use wavemeter_recording::{Discarded, Fact, Traits};

#[derive(Default)]
pub struct Tally {
    report: Report,
    slice: Option<Slice>,
    stretch: stretch::Stretch,
    bursts: bursts::Bursts,
    waiting: waiting::Waiting,
    /// The number of the burst that the latest command was timed in. 0 outside sampled processes.
    burst: u64,
    /// Boxed, so that each gives its memory back as its part of the report is made.
    variants: Vec<Option<Box<Totals>>>,
    uploads: Sums,
    ranks: BTreeMap<u32, report::Rank>,
    /// By name: how many marks, how many ranges, and the times of those.
    annotations: BTreeMap<usize, (u64, u64, Durations)>,
}

impl Tally {
    pub fn new(run: &Run) -> Self {
        Self {
            slice: run.slice().cloned(),
            stretch: stretch::Stretch::new(run),
            ..Self::default()
        }
    }

    #[inline]
    pub fn event(&mut self, Context { index, source }: Context, event: Event) {
        let first_pass = source.file.pass == 0;
        match event {
            Event::Begin if first_pass => self.begin(source),
            Event::Command(command) => self.command(index, command, 1),
            Event::Untimed(command, count) => self.command(index, command, count),
            Event::Discarded(command, totals) => self.discarded(index, command, totals),
            Event::Call(call) => self.call(call),
            Event::Counters(row) => self.counters(first_pass, row),
            Event::Annotation(annotation) => self.annotation(annotation),
            Event::End if first_pass && self.slice.is_none() => {
                let process = self.report.processes.last_mut();
                ledger::settle(&mut process.expect("a process has begun").ledger, source);
            }
            _ => {}
        }
    }

    /// The commands that follow are this process's.
    fn begin(&mut self, source: &Source) {
        let process = &source.file.process;
        let rank = source.file.rank();
        if let Some(rank) = rank {
            self.ranks.entry(rank).or_insert_with(|| report::Rank {
                rank,
                host: process.host.clone(),
                ..report::Rank::default()
            });
        }
        self.report.paused |= source.header.has(Fact::Paused);
        self.report
            .runtime_files
            .extend(source.definitions.runtime_files.iter().cloned());
        let dropped = source.header.dropped_commands.min(MOST);
        self.report.processes.push(report::Process {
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
    fn command(&mut self, index: &Index, command: &Command, count: u64) {
        let totals = totals_of(&mut self.variants, command.variant);
        let process = self
            .report
            .processes
            .last_mut()
            .expect("a process has begun");
        let ledger = &mut process.ledger;
        ledger.enqueued += count;
        match command.status {
            Status::Lost => return ledger.dropped += 1,
            Status::Unfinished => {
                totals.rare().unfinished += 1;
                return ledger.unfinished += 1;
            }
            Status::Failed(code) => {
                *totals.rare().failures.entry(code).or_default() += 1;
                return ledger.failed += 1;
            }
            Status::Impossible => self.report.impossible_timestamps += 1,
            Status::Untimed => self.report.untimed += count,
            Status::Timed { .. } => {}
        }
        ledger.recorded += count;
        totals.add(command, count, process.rank, self.burst);
        let time = command.status.duration().unwrap_or(0);
        let rank = process.rank;
        self.add_to_rank(rank, index, command, count, time);
    }

    fn discarded(&mut self, index: &Index, command: &Command, discarded: &Discarded) {
        let process = self
            .report
            .processes
            .last_mut()
            .expect("a process has begun");
        let [timed, failed, lost] =
            [discarded.timed, discarded.failed, discarded.lost].map(|it| it.min(MOST));
        let (ledger, rank) = (&mut process.ledger, process.rank);
        ledger.enqueued += timed + failed + lost;
        ledger.recorded += timed;
        ledger.failed += failed;
        ledger.dropped += lost;
        totals_of(&mut self.variants, command.variant).add_discarded(command, discarded, rank);
        self.add_to_rank(rank, index, command, timed, discarded.total_ns);
    }

    #[inline]
    fn add_to_rank(
        &mut self,
        rank: Option<u32>,
        index: &Index,
        command: &Command,
        count: u64,
        time: u64,
    ) {
        // Processes come in order of rank.
        if let Some(rank) = rank.and_then(|_| self.ranks.values_mut().next_back()) {
            let subject = &index.subjects[command.subject];
            match subject.class {
                Class::Kernel if subject.is_collective => rank.kernel_calls += count,
                Class::Kernel => {
                    rank.kernel_calls += count;
                    rank.kernel_ns = rank.kernel_ns.saturating_add(time);
                }
                Class::Copy => rank.copy_ns = rank.copy_ns.saturating_add(time),
                Class::Other => {}
            }
        }
    }

    fn call(&mut self, call: &Call) {
        if call.has(Traits::UPLOADS) && call.raw.detail.status == 0 {
            let bytes = call.raw.detail.bytes;
            self.uploads.add(1, Some(bytes), Some(call.span.length()));
        }
    }

    fn counters(&mut self, first_pass: bool, counted: &CounterRow) {
        self.report.serialized |= first_pass;
        totals_of(&mut self.variants, counted.variant).add_counters(first_pass, counted);
        for (output, _) in counted.values {
            match self
                .report
                .counters
                .iter_mut()
                .find(|known| known.name == output.name)
            {
                Some(known) => known.split |= output.split,
                None => self.report.counters.push(report::Counter {
                    name: output.name.clone(),
                    unit: output.unit.clone(),
                    derived: output.is_metric(),
                    split: output.split,
                }),
            }
        }
    }

    fn annotation(&mut self, annotation: &Annotation) {
        let (marks, ranges, durations) = self.annotations.entry(annotation.name).or_default();
        *if annotation.extent == Extent::Mark {
            marks
        } else {
            ranges
        } += 1;
        if let Extent::Until(end) = annotation.extent {
            durations.add(end - annotation.start);
        }
    }
}

#[inline]
fn totals_of(variants: &mut Vec<Option<Box<Totals>>>, variant: usize) -> &mut Totals {
    if variants.len() <= variant {
        variants.resize_with(variant + 1, || None);
    }
    variants[variant].get_or_insert_default()
}
