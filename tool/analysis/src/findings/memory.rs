//! `allocation-churn` and `leak`.

use super::{Finding, at_most_idle, breakdown};
use crate::Report;
use crate::text::{bytes, count, time};
use crate::timeline::Cause;
use wavemeter_recording::plan::CPU_ARCH;

/// So many frees that are each followed by an allocation from the same place make a loop.
const LEAST_CYCLES: u64 = 8;
/// So many allocations that are never freed make a leak: amid the launches, or with hardly any.
const LEFT_WHILE_WORKING: u64 = 16;
const LEFT_WITHOUT_WORK: u64 = 64;
/// From this size on, a CPU device gets new pages, which fault at their first use, inside a command.
const MAPPED_BYTES: u64 = 128 << 10;

pub fn rules(report: &Report) -> Vec<Finding> {
    churn(report).into_iter().chain(leaks(report)).collect()
}

fn allocator(report: &Report) -> String {
    let allocates = |name: &str| {
        ["Alloc", "alloc", "CreateBuffer", "CreateImage"]
            .iter()
            .any(|part| name.contains(part))
    };
    let calls = report.calls.iter().filter(|it| allocates(&it.name));
    calls
        .max_by_key(|it| it.calls)
        .map_or("device memory".into(), |it| it.name.clone())
}

fn churn(report: &Report) -> Option<Finding> {
    let sites = report.evidence.memory.iter();
    let loops = Vec::from_iter(sites.filter(|(_, habits)| habits.cycles >= LEAST_CYCLES));
    let (site, _) = loops.iter().max_by_key(|(_, habits)| habits.cycled_ns)?;
    let [cycles, cycled, ns] = loops
        .iter()
        .fold([0u64; 3], |[cycles, bytes, ns], (_, it)| {
            [
                cycles + it.cycles,
                bytes.saturating_add(it.cycled_bytes),
                ns.saturating_add(it.cycled_ns),
            ]
        });
    let covered = &report.evidence.timeline.covered;
    let in_calls = at_most_idle(
        report,
        ns.min(covered[Cause::Allocation] + covered[Cause::Transfer]),
    );
    // A free may wait for the device, which is then at work all the same.
    let idle = breakdown(report).map_or(0, |(_, idle)| idle.allocation + idle.transfer);
    let on_cpu = report
        .devices
        .iter()
        .filter(|device| device.arch == CPU_ARCH);
    let busy = on_cpu
        .filter_map(|device| device.busy_ns)
        .max()
        .unwrap_or(0);
    // Freeing pages that were used costs about a tenth of faulting them in. Quick frees show that
    // the memory was reused, or never touched.
    let is_mapped = cycled / cycles >= MAPPED_BYTES;
    let first_use = busy.min(in_calls.saturating_mul(15)) * u64::from(is_mapped);
    // OpenCL on a GPU puts an allocation off until the call that first uses it. That costs about as
    // much as the free, and at most what those calls took.
    let subject = allocator(report);
    let deferred = match busy == 0 && subject.starts_with("cl") {
        true => at_most_idle(report, covered[Cause::Launch]).min(in_calls.saturating_mul(2)),
        false => 0,
    };
    Some(Finding {
        code: "allocation-churn",
        subject,
        gain_ns: in_calls
            .min(idle)
            .saturating_add(first_use)
            .saturating_add(deferred),
        site: report.index.site(**site),
        message: format!(
            "Memory was freed and allocated again {cycles} times, {} on average; those calls took {}.",
            bytes(cycled / cycles),
            time(ns)
        ),
        remedy: "Allocate before the loop and reuse the buffers, or take them from a pool.".into(),
        span: None,
    })
}

fn leaks(report: &Report) -> Vec<Finding> {
    // The frees may be among what was not recorded.
    if report.paused || report.evidence.has_holes {
        return Vec::new();
    }
    let sites = report.memory.iter().flat_map(|memory| &memory.sites);
    let leaking = sites.filter(|site| {
        let habits = report.evidence.memory[&site.id];
        habits.left_while_working >= LEFT_WHILE_WORKING
            || habits.left_without_work >= LEFT_WITHOUT_WORK
    });
    let finding = |site: &crate::model::MemorySite| {
        Some(Finding {
            code: "leak",
            subject: allocator(report),
            site: site.site.clone(),
            message: format!(
                "The program kept allocating here, and never freed {} of {}: {}.",
                site.live_at_exit?,
                count(site.allocations.max(site.live_at_exit?), "allocation"),
                bytes(site.live_at_exit_bytes?)
            ),
            remedy: "Release each buffer when it is no longer needed, or reuse one.".into(),
            ..Finding::default()
        })
    };
    leaking.filter_map(finding).collect()
}
