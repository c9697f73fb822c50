//! The figures and tables of the page. Each figure that can have a mark is written from a
//! [`Quantity`], so the script decides on none.

use super::Data;
use super::copies::CopySites;
use super::cut::{Cut, Key, bounded, figure, sum};
use serde_json::{Value as Json, json};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use wavemeter_analysis::report::{
    CallTotals, Kernel, MemorySite, Occurrences, Operation, Range, Timing,
};
use wavemeter_analysis::stats::Durations;
use wavemeter_analysis::{Finding, Quantity, Report, Run, Span};
use wavemeter_metrics::Catalogue;

const KERNEL_BYTES: usize = 2_200_000;
const LIST_BYTES: usize = 120_000;
/// Of a table within a row.
const INNER_ROWS: usize = 32;
const HISTOGRAM_BINS: usize = 32;

pub fn add(
    data: &mut Data,
    run: &Run,
    report: &Report,
    origin: u64,
    copy_sites: &CopySites,
) -> serde_json::Result<()> {
    let since = |span: Span| [span.start, span.end].map(|time| time.saturating_sub(origin));
    data.add("run", bounded(json!(report.run)))?;
    data.add("simulated", report.simulated)?;
    data.add("ledger", report.ledger)?;
    data.add("time", time(report))?;
    data.add("totals", totals(report))?;
    data.add("imbalance", &report.imbalance)?;
    data.add("rules_skipped", &report.rules_skipped)?;
    data.add("warnings", list(&report.warnings, |it| json!(it)))?;
    data.add("programs", list(&report.programs, |it| json!(it)))?;
    let devices = report.devices.iter().filter(|it| it.busy_ns.is_some());
    let names = BTreeSet::from_iter(devices.map(|it| &it.name));
    data.add("device_names", bounded(json!(names)))?;
    data.add("devices", list(&report.devices, |it| json!(it.name)))?;
    let card = |it: &Finding| with(finding(report, it), json!({"span": it.span.map(since)}));
    data.add("findings", list(&report.findings, card))?;
    let failures = list(&report.failed_calls, |it| {
        with(json!(it), json!({"span": since(it.span)}))
    });
    data.add("failed_calls", failures)?;
    let functions = list(
        &report.host.functions,
        |it| json!({"site": it.site, "doing": it.doing(), "part": it.blame, "time": figure(Quantity::estimate(it.ns))}),
    );
    data.add("host_functions", functions)?;
    data.add("counters", counters(run, report))?;
    data.add("kernels", kernels(report))?;
    data.add("copies", operations(report, &report.copies, copy_sites))?;
    data.add(
        "other_commands",
        operations(report, &report.other_commands, copy_sites),
    )?;
    data.add("calls", calls(&report.calls))?;
    data.add("ranges", ranges(report))?;
    let count: Key<Occurrences> = &|it| it.count;
    data.add(
        "marks",
        Cut::top(&report.marks, LIST_BYTES, &[count], |_, it| json!(it)),
    )?;
    data.add("memory", memory(report))
}

fn list<T>(items: &[T], row: impl Fn(&T) -> Json) -> Cut {
    Cut::first(items.iter().map(row), LIST_BYTES)
}

/// Both objects in one.
fn with(mut object: Json, more: Json) -> Json {
    if let (Some(object), Json::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
    object
}

fn timing(timing: &Timing) -> Json {
    json!({"count": figure(timing.count()), "total": figure(timing.total()), "mean": figure(timing.mean())})
}

/// The mark of a sum over the timed ones among these calls.
fn of_timed(timing: &Timing, value: u64) -> Json {
    let is_partial = timing.durations.count() < timing.all_calls();
    match value {
        0 if is_partial => figure(Quantity::Unknown("none has times")),
        _ => figure(Quantity::at_least_if(is_partial, value)),
    }
}

pub fn time(report: &Report) -> Option<Json> {
    let time = report.time.as_ref()?;
    let parts = time.parts().map(|parts| {
        Vec::from_iter(
            parts
                .iter()
                .map(|it| with(json!(it), json!({"ns": figure(it.ns)}))),
        )
    });
    Some(json!({
        "wall_ns": time.wall_ns,
        "watched_ns": time.watched_ns(),
        "is_only_kept": report.kept_from_ns.is_some(),
        "devices": report.devices.iter().filter(|it| it.busy_ns.is_some()).count(),
        "busy": figure(time.busy()),
        "rest": figure(time.part(time.wall_ns.saturating_sub(time.device_busy_ns))),
        "parts": parts,
        "communication": time.communication,
    }))
}

fn totals(report: &Report) -> Json {
    let kernels = || report.kernels.iter().map(|it| &it.timing);
    json!({
        "launches": figure(sum(kernels().map(|it| it.count()))),
        "in_kernels": figure(sum(kernels().map(|it| it.total()))),
        "copied": figure(sum(report.copies.iter().map(bytes))),
        "processes": report.processes.len(),
    })
}

fn finding(report: &Report, finding: &Finding) -> Json {
    let gain = |ns| figure(finding.gain(ns));
    let sites = finding.sites.iter();
    let sites = sites.map(|it| json!({"site": it.site, "gain": gain(it.gain_ns)}));
    let is_about = |it: &Kernel| it.label() == finding.subject || *it.name == finding.subject;
    let rank = finding.subject.strip_prefix("rank ");
    json!({
        "code": finding.code,
        "subject": finding.subject,
        "message": finding.message,
        "remedy": finding.remedy,
        "fault": finding.is_fault(),
        "gain": gain(finding.gain_ns),
        "sites": Vec::from_iter(sites),
        "kernel": report.kernels.iter().position(is_about),
        "rank": rank.and_then(|it| it.parse::<u32>().ok()),
    })
}

fn counters(run: &Run, report: &Report) -> Cut {
    let mut catalogues = BTreeMap::new();
    let rows = report.counters.iter().map(|counter| {
        let output = run
            .selection
            .outputs
            .iter()
            .find(|it| it.name == counter.name);
        let meaning = output.and_then(|output| {
            let catalogue = catalogues.entry(&output.arch);
            match catalogue.or_insert_with(|| Catalogue::new(&output.arch)) {
                Some(catalogue) => Some(catalogue.lookup(&output.name).ok()?.description),
                None => Catalogue::describe_nvidia(&output.name).map(String::from),
            }
        });
        let formula = output.and_then(|it| it.formula.as_ref());
        with(
            json!(counter),
            json!({"meaning": meaning, "formula": formula}),
        )
    });
    Cut::first(rows, 2 * LIST_BYTES)
}

/// How much longer the slowest rank spends in a kernel than the mean rank does.
fn excess_ns(report: &Report, kernel: &Kernel) -> u64 {
    let mean = kernel.timing.weight() as f64 / report.ranks.len().max(1) as f64;
    (kernel.imbalance.as_ref()).map_or(0, |it| (mean * it.percent / 100.0) as u64)
}

fn kernels(report: &Report) -> Cut {
    let quantile = |it: &Kernel, share| it.timing.durations.quantile(share);
    let keys: [Key<Kernel>; 7] = [
        &|it| it.timing.weight(),
        &|it| it.timing.all_calls(),
        &|it| it.timing.mean().value().unwrap_or(0),
        &|it| quantile(it, 0.5).unwrap_or(0),
        &|it| quantile(it, 0.99).unwrap_or(0),
        &|it| it.critical_ns.unwrap_or(0),
        &|it| excess_ns(report, it),
    ];
    Cut::top(&report.kernels, KERNEL_BYTES, &keys, |id, kernel| {
        let own = &kernel.timing;
        let estimate = |ns| figure(Quantity::estimated_if(own.estimated_total_ns.is_some(), ns));
        let sites = kernel.sites.iter().map(|it| {
            let launches = Quantity::at_least_if(it.is_lower_bound, it.calls);
            json!({"site": it.site, "count": figure(launches), "total": of_timed(own, it.total_ns)})
        });
        let programs = BTreeSet::from_iter(kernel.variants.iter().map(|it| it.program));
        let variants = kernel.variants.iter().filter(|_| kernel.variants.len() > 1);
        let variants = variants.map(|it| {
            let more =
                json!({"device": it.device, "program": json!(it)["program"], "bound": it.bound});
            with(timing(&it.timing), more)
        });
        let imbalance = kernel.imbalance.as_ref();
        let excess = || json!({"excess": estimate(excess_ns(report, kernel))});
        let more = json!({
            "id": id,
            "name": kernel.name,
            "label": kernel.label(),
            "calls": own.calls,
            "timed_calls": own.durations.count(),
            "quantiles": ([0.0, 0.5, 0.95, 0.99, 1.0].map(|share| quantile(kernel, share))),
            "histogram": histogram(&own.durations),
            "critical": kernel.critical_ns.filter(|_| own.durations.count() > 0).map(estimate),
            "imbalance": imbalance.map(|it| with(json!(it), excess())),
            "bound": kernel.bound,
            "counters": kernel.values.counters,
            "counted_launches": kernel.values.counted_launches,
            "differs_between_passes": kernel.differs_between_passes,
            "configurations": kernel.configurations,
            "variants": {"items": Vec::from_iter(variants.take(INNER_ROWS)), "of": kernel.variants.len()},
            "programs": programs.len(),
            "sites": Vec::from_iter(sites),
            "functions": report.kernel_functions(&kernel.name),
        });
        with(timing(own), more)
    })
}

/// Bins of equal ratio, from the shortest duration to the longest. None if the times are not known.
fn histogram(durations: &Durations) -> Vec<u64> {
    let scale = |ns: u64| (ns.max(1) as f64).ln();
    let low = scale(durations.min);
    let width = scale(durations.max) - low;
    let mut bins = Vec::new();
    for (ns, count) in durations.buckets() {
        let share = if width > 0.0 {
            (scale(ns) - low) / width
        } else {
            0.5
        };
        bins.resize(HISTOGRAM_BINS, 0);
        bins[((share * HISTOGRAM_BINS as f64) as usize).min(HISTOGRAM_BINS - 1)] += count;
    }
    bins
}

fn bytes(operation: &Operation) -> Quantity {
    (operation.size()).unwrap_or(Quantity::Unknown("the runtime gives no size"))
}

fn operations(report: &Report, operations: &[Operation], sites: &CopySites) -> Cut {
    list(operations, |operation| {
        let own = &operation.timing;
        let all = sites.of(&report.index, &operation.kind);
        let sites = all.iter().take(INNER_ROWS).map(|&(site, sums)| {
            json!({
                "site": report.index.site(site),
                "count": of_timed(own, sums.calls),
                "total": of_timed(own, sums.ns),
                "bytes": sums.bytes.map(|it| of_timed(own, it)),
                "bytes_per_second": sums.bytes.map(|it| it as f64 * 1e9 / sums.ns as f64),
            })
        });
        let more = json!({
            "kind": operation.kind,
            "bytes": figure(bytes(operation)),
            "bytes_per_second": operation.bytes_per_second,
            "site": operation.site,
            "sites": {"items": Vec::from_iter(sites), "of": all.len()},
        });
        with(timing(own), more)
    })
}

fn calls(calls: &[CallTotals]) -> Cut {
    let mean = |it: &CallTotals| it.mean().value().unwrap_or(0);
    let keys: [Key<CallTotals>; 4] = [&|it| it.total_ns, &|it| it.calls, &mean, &|it| it.errors];
    Cut::top(
        calls,
        LIST_BYTES,
        &keys,
        |_, it| json!({"name": it.name, "count": it.calls, "total": figure(it.total()), "mean": figure(it.mean()), "errors": it.errors}),
    )
}

fn ranges(report: &Report) -> Cut {
    let mut ranges = Vec::from_iter(&report.ranges);
    ranges.sort_by_key(|it| Reverse(it.device_ns.max(it.timing.total_ns())));
    let keys: [Key<&Range>; 4] = [
        &|it| it.timing.total_ns(),
        &|it| it.device_ns,
        &|it| it.timing.calls,
        &|it| it.commands,
    ];
    // Nothing is known of the ranges whose records were overwritten.
    let is_partial = report.kept_from_ns.is_some();
    Cut::top(&ranges, 2 * LIST_BYTES, &keys, |_, it| {
        let of_commands = |value| figure(Quantity::at_least_if(it.is_lower_bound, value));
        let total = match it.timing.total() {
            Quantity::Exact(ns) => Quantity::at_least_if(is_partial, ns),
            marked => marked,
        };
        json!({
            "name": it.name,
            "count": figure(Quantity::at_least_if(is_partial, it.timing.calls)),
            "total": figure(total),
            "commands": of_commands(it.commands),
            "on_device": of_commands(it.device_ns),
        })
    })
}

fn memory(report: &Report) -> Option<Json> {
    let memory = report.memory.as_ref()?;
    let keys: [Key<MemorySite>; 4] = [
        &|it| it.bytes,
        &|it| it.peak_bytes,
        &|it| it.allocations,
        &|it| it.live_at_exit_bytes.unwrap_or(0),
    ];
    let seen = |value| figure(memory.peak(Some(value)));
    let sites = Cut::top(
        &memory.sites,
        LIST_BYTES,
        &keys,
        |_, it| json!({"site": it.site, "count": seen(it.allocations), "bytes": seen(it.bytes), "peak": seen(it.peak_bytes), "left": it.live_at_exit_bytes}),
    );
    Some(json!({
        "incomplete": memory.incomplete,
        "peak": figure(memory.peak(memory.peak_bytes)),
        "left": memory.live_at_exit_bytes,
        "sites": sites,
    }))
}
