//! `tiny-transfers` and `transfer-bound`.

use super::{Finding, breakdown, gaps_are_true};
use crate::Report;
use crate::model::Operation;
use crate::text::{bytes, time};
use wavemeter_recording::plan::CPU_ARCH;

const LEAST_TINY_COPIES: u64 = 100;
/// Any program loads its input and fetches its result.
const NOTICEABLE_NS: u64 = 50_000_000;

pub fn rules(report: &Report) -> Vec<Finding> {
    let findings = [
        tiny(report).filter(|_| gaps_are_true(report)),
        bound(report),
    ];
    findings.into_iter().flatten().collect()
}

fn tiny(report: &Report) -> Option<Finding> {
    let groups = &report.evidence.timeline.gaps.tiny_copies;
    let [copies, copied, ns] = groups.values().fold([0; 3], |[copies, bytes, ns], it| {
        [
            copies + it.count,
            bytes + it.bytes,
            ns + it.device_ns + it.overhead_ns,
        ]
    });
    let most = groups
        .iter()
        .max_by_key(|(key, it)| (it.device_ns + it.overhead_ns, **key));
    let (&(kind, site), _) = most?;
    (copies >= LEAST_TINY_COPIES).then(|| Finding {
        code: "tiny-transfers",
        subject: report.index.subjects[kind].name.to_string(),
        gain_ns: ns,
        site: report.index.site(site),
        message: format!(
            "{copies} copies of {} on average cost {} each, nearly all of it overhead.",
            bytes(copied / copies),
            time(ns / copies)
        ),
        remedy:
            "Gather the data in one buffer and copy that; pass small values as kernel arguments."
                .into(),
        span: None,
    })
}

fn bound(report: &Report) -> Option<Finding> {
    let (line, calls) = (&report.evidence.timeline, &report.evidence.calls);
    let (_, idle) = breakdown(report).filter(|(time, _)| !time.estimated)?;
    let tiny = line.gaps.tiny_copies.values();
    let tiny_on_device: u64 = tiny.clone().map(|it| it.device_ns).sum();
    let tiny: u64 = tiny.map(|it| it.device_ns + it.overhead_ns).sum();
    // Counting holds a copy back until the counted kernels before it have run.
    let in_calls = if report.serialized {
        0
    } else {
        idle.transfer.min(calls.copying_ns)
    };
    let copying = line.copy_ns.saturating_sub(tiny_on_device) + in_calls;
    let exposed = copying.saturating_sub(line.overlap_ns);
    let is_fill = |it: &&Operation| it.kind.contains("Fill");
    let copies = || report.copies.iter().filter(|it| !is_fill(it));
    let copied = copies()
        .filter_map(|it| it.bytes)
        .fold(0, u64::saturating_add);
    let most = copies().next()?;
    let was_refused = line.kernel_ns == 0 && report.failures().next().is_some();
    if copying <= line.kernel_ns.max(tiny) || exposed < NOTICEABLE_NS || was_refused {
        return None;
    }
    let mut used = report
        .devices
        .iter()
        .filter(|device| device.busy_ns.is_some());
    let (cause, remedy) = if used.all(|device| device.arch == CPU_ARCH) {
        (
            "",
            "Keep data on the device between kernels. A CPU device needs no copy: map the buffer.",
        )
    } else if calls.pageable_ns > copying / 2 {
        (
            ", mostly with pageable memory",
            "Keep data on the device, and copy the rest with pinned memory, which is faster.",
        )
    } else if line.kernel_ns > copying / 10 && line.overlap_ns < line.kernel_ns / 2 {
        (
            ", with little overlap",
            "Keep data on the device, and copy the rest on a second queue while kernels run.",
        )
    } else {
        (
            "",
            "Keep data on the device between kernels, and copy only what has changed.",
        )
    };
    // The table of copies may cover more or less than the time does.
    let amount = if copied > 0 && report.evidence.stretch.is_that_of_tables {
        format!(" {}", bytes(copied))
    } else {
        String::new()
    };
    // The table of copies has their time on the device alone.
    let with_calls = if in_calls > copying / 10 && line.copy_ns > 0 {
        " with the calls"
    } else {
        ""
    };
    let call = calls.longest_copy;
    Some(Finding {
        code: "transfer-bound",
        subject: most.kind.clone(),
        gain_ns: exposed,
        site: most
            .site
            .clone()
            .or(report.index.site(call.and_then(|call| call.site))),
        message: format!(
            "Copying{amount} took {}{with_calls}{cause}, and kernels only {}.",
            time(copying),
            time(line.kernel_ns)
        ),
        remedy: remedy.into(),
        span: call.map(|call| call.span),
    })
}
