//! `repeated-build` and `slow-build`.

use super::{Finding, at_most_idle, breakdown};
use crate::Report;
use crate::text::{count, time};
use crate::timeline::Cause;

/// Every program builds something. Less than this is not worth a cache.
const NOTICEABLE_NS: u64 = 250_000_000;

pub fn rules(report: &Report) -> Vec<Finding> {
    let repeated = repeated(report);
    let explained = repeated.as_ref().map_or(0, |finding| finding.gain_ns);
    repeated
        .into_iter()
        .chain(slow(report, explained))
        .collect()
}

fn repeated(report: &Report) -> Option<Finding> {
    let (calls, line) = (&report.evidence.calls, &report.evidence.timeline);
    let (call, builds, _) = calls.most_repeated?;
    // Each repeat has its share of making and releasing programs, and of their first launches.
    let around = report.calls.iter().filter(|it| {
        let is_build = report.index.functions[call.function].name == it.name;
        !is_build
            && [
                "CreateProgram",
                "ReleaseProgram",
                "CreateKernel",
                "ModuleUnload",
            ]
            .iter()
            .any(|part| it.name.contains(part))
    });
    let around = around.map(|it| it.total_ns as f64).sum::<f64>();
    // Those totals include the builds whose records were written over.
    let name = &report.index.functions[call.function].name;
    let all = report.calls.iter().find(|it| it.name == *name);
    let all = all
        .map_or(0, |it| it.calls - it.errors.min(it.calls))
        .max(calls.builds);
    let around = (around * calls.repeats as f64 / all as f64) as u64;
    let gain = calls
        .repeated_ns
        .min(line.covered[Cause::Build])
        .saturating_add(around);
    let others = match calls.repeats - (builds - 1) {
        0 => String::new(),
        more => format!(", and others {}", count(more, "time")),
    };
    Some(Finding {
        code: "repeated-build",
        subject: report.index.functions[call.function].name.clone(),
        gain_ns: at_most_idle(report, gain),
        site: report.index.site(call.site),
        message: format!(
            "One program was built {builds} times with the same source and options{others}; \
             the repeats took {}.",
            time(calls.repeated_ns)
        ),
        remedy: "Build it once, and keep the program and its kernels.".into(),
        span: Some(call.span),
    })
}

fn slow(report: &Report, repeated_ns: u64) -> Option<Finding> {
    let (calls, line) = (&report.evidence.calls, &report.evidence.timeline);
    let (_, idle) = breakdown(report)?;
    let building = line.covered[Cause::Build];
    // A build that the device works through costs nothing.
    if idle.build.saturating_sub(repeated_ns) < NOTICEABLE_NS {
        return None;
    }
    let longest = calls
        .longest_build
        .filter(|_| line.deferred_ns < building / 2);
    let mut message = format!("Compiling and loading kernels took {}", time(building));
    if line.deferred_ns > building / 20 {
        message += &format!(", {} of it at first launches", time(line.deferred_ns));
    }
    if idle.build < building / 20 * 19 {
        message += &format!(", {} with the device idle", time(idle.build));
    }
    if let Some(call) = longest.filter(|_| calls.builds > 1) {
        message += &format!(
            "; the longest of {} builds took {}",
            calls.builds,
            time(call.span.length())
        );
    }
    let call = longest.or(calls.longest_build);
    Some(Finding {
        code: "slow-build",
        subject: call.map_or("first launches".into(), |it| {
            report.index.functions[it.function].name.clone()
        }),
        gain_ns: at_most_idle(report, building.saturating_sub(repeated_ns)),
        site: call.and_then(|call| report.index.site(call.site)),
        message: message + ".",
        remedy: slow_remedy(report).into(),
        span: call.map(|call| call.span),
    })
}

fn slow_remedy(report: &Report) -> &'static str {
    let called = |parts: &[&str]| {
        let mut names = report.calls.iter().map(|it| &it.name);
        names.any(|name| parts.iter().any(|part| name.contains(part)))
    };
    if called(&["WithSource", "WithIL", "hiprtc", "hipLink"]) || !called(&["WithBinary", "hip"]) {
        "Keep the binaries between runs, in the runtime's cache or your own; build only what is used."
    } else {
        "The program brings binaries already. Load only those that it uses, or do more in one process."
    }
}
