//! Makes the report's tables from what was added up.

use super::Tally;
use super::kernel::{self, Part, imbalance};
use crate::report::{self, Ledger, Occurrences, Operation, Report, RunSummary, Timing};
use crate::stats::Durations;
use crate::{Class, Index, Run, Site, labels};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use wavemeter_recording::Exit;

/// The copies that `CL_MEM_COPY_HOST_PTR` makes. They are no commands, and their time is the call's.
const UPLOADS: &str = "CopyHostToDeviceAtCreation";

impl Tally {
    pub fn finish(mut self, run: &Run, index: &Index) -> Report {
        self.estimate(run, index);
        let mut report = self.report;
        report.run = summarize_run(run);
        let ledgers = report.processes.iter().map(|process| process.ledger);
        report.ledger = ledgers.fold(Ledger::default(), std::ops::Add::add);

        let variants = self.variants.into_iter().enumerate();
        let mut parts = Vec::from_iter(variants.filter_map(|(id, totals)| Some((id, totals?))));
        let subject_of = |(id, _): &Part| index.variants[*id].subject;
        parts.sort_by_key(subject_of);
        report.kernels.reserve_exact(parts.len());
        let mut parts = parts.into_iter().peekable();
        while let Some(subject) = parts.peek().map(subject_of) {
            let own = std::iter::from_fn(|| parts.next_if(|part| subject_of(part) == subject));
            add_subject(&mut report, index, subject, own.collect(), self.ranks.len());
        }
        if self.uploads.calls > 0 {
            report
                .copies
                .push(self.uploads.into_operation(UPLOADS, None));
        }
        add_labels(&mut report, index);
        add_annotations(&mut report, index, self.annotations);
        add_devices(&mut report, index);
        report.ranks = self.ranks.into_values().collect();
        let times = report.ranks.iter().map(|rank| (rank.rank, rank.kernel_ns));
        report.imbalance = imbalance(times, report.ranks.len());
        sort(&mut report, run);
        report
    }
}

fn add_subject(
    report: &mut Report,
    index: &Index,
    subject: usize,
    mut parts: Vec<Part>,
    ranks: usize,
) {
    let subject = &index.subjects[subject];
    let (mut unfinished, mut failures) = (0, BTreeMap::<i32, u64>::new());
    for rare in parts.iter().filter_map(|(_, totals)| totals.rare.as_ref()) {
        unfinished += rare.unfinished;
        for (code, count) in &rare.failures {
            *failures.entry(*code).or_default() += count;
        }
    }
    let occurrences = |count, error| Occurrences {
        name: subject.name.to_string(),
        count,
        error,
    };
    report
        .unfinished
        .extend((unfinished > 0).then(|| occurrences(unfinished, None)));
    report.failed.extend(
        failures
            .into_iter()
            .map(|(code, count)| occurrences(count, Some(code))),
    );
    parts.retain(|(_, totals)| !totals.is_empty());
    for (_, totals) in &mut parts {
        // A marker lasts until what is before it has run, which counting delays.
        if report.serialized && subject.class == Class::Other {
            totals.sums.forget_waits();
        }
    }
    match subject.class {
        _ if parts.is_empty() => {}
        Class::Kernel => report.kernels.push(kernel::kernel(parts, index, ranks)),
        Class::Copy => report.copies.push(operation(&subject.name, &parts, index)),
        Class::Other => report
            .other_commands
            .push(operation(&subject.name, &parts, index)),
    }
}

fn operation(kind: &str, parts: &[Part], index: &Index) -> Operation {
    let of = |parts: &[Part], device| Operation {
        site: kernel::sites(parts, index)
            .first()
            .map(|it| Site::clone(&it.site)),
        ..kernel::merged(parts).0.into_operation(kind, device)
    };
    let each = parts.chunks(1).filter(|_| parts.len() > 1);
    Operation {
        variants: each
            .map(|part| of(part, index.variants[part[0].0].device))
            .collect(),
        ..of(parts, None)
    }
}

/// The labels come from all the run's kernels, so that a slice does not change them.
fn add_labels(report: &mut Report, index: &Index) {
    let kernels = index.subjects.iter().filter(|it| it.class == Class::Kernel);
    let names = Vec::from_iter(kernels.map(|it| (&*it.name, it.symbol.starts_with("_Z"))));
    let labelled = names.iter().zip(labels::labels(&names));
    let labelled = labelled.filter_map(|((name, _), label)| Some((*name, label?)));
    let mut labels = rustc_hash::FxHashMap::from_iter(labelled);
    for kernel in &mut report.kernels {
        kernel.label = labels.remove(&*kernel.name).map(String::into_boxed_str);
    }
}

fn add_annotations(
    report: &mut Report,
    index: &Index,
    all: BTreeMap<usize, (u64, u64, Durations)>,
) {
    for (id, (marks, ranges, durations)) in all {
        let name = &index.annotations[id];
        report.marks.extend((marks > 0).then(|| Occurrences {
            name: name.clone(),
            count: marks,
            error: None,
        }));
        report.ranges.extend((ranges > 0).then(|| report::Range {
            id,
            name: name.clone(),
            timing: Timing::new(ranges, durations),
            commands: 0,
            device_ns: 0,
            is_lower_bound: false,
        }));
    }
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
        slice: run.flags.clone(),
        unaligned_machines: run.unaligned_machines(),
    }
}

fn add_devices(report: &mut Report, index: &Index) {
    for known in &index.devices {
        report.simulated |= known.device.name.starts_with("Simulated");
        report.devices.push(report::Device {
            name: known.title(),
            arch: known.device.arch.clone(),
            host: known.machine.clone(),
            node: known.device.node,
            busy_ns: None,
            span_ns: None,
            peak_bytes: None,
        });
    }
}

fn sort(report: &mut Report, run: &Run) {
    let by_time = |timing: &Timing, name: &String| (Reverse(timing.weight()), name.clone());
    report
        .kernels
        .sort_unstable_by(|a, b| (b.timing.weight(), &a.name).cmp(&(a.timing.weight(), &b.name)));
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
