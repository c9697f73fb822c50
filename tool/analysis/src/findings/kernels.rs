//! The findings about one kernel: those about its [`shapes`], and `hot-kernel`.

use super::launches::is_short;
use super::pricing::{Part, Priced, Proposal, select};
use super::shapes::{self, SizedLaunch, Waste};
use crate::causes::{Change, Group, Role};
use crate::report::{Finding, FindingSite, Kernel, Report, Time};
use crate::stats::percent;
use crate::text::{self, count, dimensions, time};
use wavemeter_recording::Api;

pub const CODES: [&str; 5] = [
    "small-grid",
    "group-size",
    "low-occupancy",
    "spills",
    "hot-kernel",
];
/// A shorter launch is mostly the cost of starting it, whatever its shape.
const LEAST_LAUNCH_NS: u64 = 20_000;
/// Only so many of the longest kernels are looked at, and fewer could be the hot one.
const MOST_KERNELS: usize = 20;
const MOST_HOT: usize = 3;
/// A kernel without which the run would be this much shorter bounds it.
const HOT: f64 = 0.25;
/// A longer command line is not worth repeating in a remedy.
const LONGEST_COMMAND: usize = 100;

pub fn propose(report: &Report, groups: &[Group]) -> Vec<Proposal> {
    // A collective's time is mostly spent waiting for other ranks.
    let own = report
        .kernels
        .iter()
        .enumerate()
        .filter(|(_, it)| !crate::is_collective(it.name.as_bytes()));
    let (mut proposals, mut hot) = (Vec::new(), Vec::new());
    for (position, kernel) in own.take(MOST_KERNELS) {
        for (code, rule, is_upper_bound) in shapes::RULES {
            let Some((share, ..)) = waste(report, kernel, rule, |_| 1.0) else {
                continue;
            };
            let parts = shorter(report, groups, kernel, share);
            proposals.extend(Proposal::of(code, parts, move |priced| {
                // Only the walk can tell whether other kernels filled the device meanwhile.
                let (kernel, concurrency) = (
                    &priced.report.kernels[position],
                    &priced.outcome.concurrency,
                );
                let (left, message, remedy) =
                    waste(priced.report, kernel, rule, |it| concurrency[it])?;
                let finding = priced.finding(
                    &kernel.name,
                    format!("{} {message}.", kernel.label()),
                    remedy,
                );
                Some(Finding {
                    is_upper_bound,
                    explains: &["hot-kernel"],
                    ..finding.scaled(left / share)
                })
            }));
        }
        let mut parts = shorter(report, groups, kernel, 1.0);
        let is_long = |it: &Group| !is_short(it) && it.device_ns / it.count >= LEAST_LAUNCH_NS;
        parts.retain(|part| is_long(&groups[part.group]));
        if hot.len() < MOST_HOT {
            hot.extend(Proposal::of("hot-kernel", parts, move |priced| {
                hot_kernel(priced, position)
            }));
        }
    }
    proposals.extend(hot);
    proposals
}

/// Takes `share` off each of the kernel's launches.
fn shorter(report: &Report, groups: &[Group], kernel: &Kernel, share: f64) -> Vec<Part> {
    let subject = kernel
        .variants
        .first()
        .map(|it| report.index.variants[it.id].subject);
    let change = Change {
        device: share,
        ..Change::default()
    };
    select(groups, |it| {
        (it.key.role == Role::Kernel && it.key.subject == subject).then_some(change)
    })
}

/// The share of the kernel's time that `rule` finds wasted, worded for the size that wastes most.
fn waste(
    report: &Report,
    kernel: &Kernel,
    rule: shapes::Rule,
    concurrency: impl Fn(usize) -> f64,
) -> Option<Waste> {
    let sizes = kernel.configurations.iter();
    let long = sizes
        .clone()
        .filter(|it| it.total_ns / it.launches.max(1) >= LEAST_LAUNCH_NS);
    let wasted = Vec::from_iter(long.filter_map(|sizes| {
        let (share, message, remedy) = rule(&SizedLaunch {
            sizes,
            device: &report.index.devices[sizes.device].device,
            concurrency: concurrency(sizes.device),
            private_bytes: report.index.variants[sizes.variant]
                .spilled_bytes
                .map(u64::from),
        })?;
        Some((share * sizes.total_ns as f64, message, remedy))
    }));
    let all_ns: f64 = sizes.map(|it| it.total_ns as f64).sum();
    let share = wasted.iter().map(|it| it.0).sum::<f64>() / all_ns;
    let (_, message, remedy) = wasted.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    (share > 0.0).then_some((share, message, remedy))
}

fn hot_kernel(priced: &Priced, position: usize) -> Option<Finding> {
    let (report, kernel) = (priced.report, &priced.report.kernels[position]);
    let watched_ns = report.time.as_ref().map_or(0, Time::watched_ns);
    if (priced.gain_ns as f64) < HOT * watched_ns as f64 {
        return None;
    }
    let sizes = kernel.configurations.iter().max_by_key(|it| it.total_ns);
    let grid = sizes
        .and_then(|it| it.grid)
        .map(|it| format!(", with a grid of {}", dimensions(it)));
    let group = sizes.and_then(|it| it.workgroup);
    let group = group.map(|it| format!(" in groups of {}", dimensions(it.map(u64::from))));
    let calls = kernel.timing.all_calls();
    let message = format!(
        "The run waits for {} for {:.0}% of its time: {} of {}{}{}.",
        kernel.label(),
        percent(
            kernel.critical_ns.unwrap_or(0).max(priced.gain_ns),
            watched_ns
        ),
        count(calls, "launch"),
        time(kernel.timing.weight() / calls.max(1)),
        grid.unwrap_or_default(),
        group.unwrap_or_default()
    );
    let message = message + &hot_functions(report, kernel).unwrap_or_default();
    Some(Finding {
        is_upper_bound: true,
        ..priced.finding(&kernel.name, message, next_step(report, kernel))
    })
}

/// What a kernel on a CPU device calls, if that takes a tenth of its time and several samples.
fn hot_functions(report: &Report, kernel: &Kernel) -> Option<String> {
    let all = report.kernel_functions(&kernel.name).iter();
    let called =
        all.filter(|it| it.name != *kernel.name && it.share >= 0.1 && it.cpu_ns >= 30_000_000);
    let shares = called
        .take(3)
        .map(|it| format!("{:.0}% in {}", 100.0 * it.share, it.name));
    let shares = Vec::from_iter(shares);
    (!shares.is_empty()).then(|| format!(" It spends {}.", shares.join(", ")))
}

/// The command that looks inside the kernel.
fn next_step(report: &Report, kernel: &Kernel) -> String {
    let quoted = |words: &[String]| shlex::try_join(words.iter().map(String::as_str)).ok();
    let program =
        quoted(&report.run.command).filter(|it| (1..=LONGEST_COMMAND).contains(&it.len()));
    let program = program.unwrap_or("PROGRAM".into());
    let is_opencl = report
        .index
        .functions
        .iter()
        .any(|it| it.api == Api::OpenCl);
    let name = text::without_signature(&kernel.name)
        .split('<')
        .next()
        .unwrap_or_default();
    let pattern = match is_opencl {
        true => format!("^{}$", regex_lite::escape(name)),
        false => regex_lite::escape(name),
    };
    let pattern = quoted(&[pattern]).unwrap_or("NAME".into());
    match is_opencl {
        true => format!(
            "See its hot lines: `wavemeter capture --kernel {pattern} -- {program}`, then `wavemeter replay`."
        ),
        false if kernel.bound.is_some() => "Its speed-of-light verdict says what limits it.".into(),
        false => format!(
            "See what limits it: `wavemeter run --pmc speed-of-light --kernel-include-regex {pattern} -- {program}`."
        ),
    }
}

/// A finding from counters gives what its kernel would save. The run saves only the critical part.
pub fn keep_critical_part(report: &Report, finding: &mut Finding) {
    let Some(kernel) = report.kernel(&finding.subject) else {
        return;
    };
    let share =
        kernel.critical_ns.unwrap_or(u64::MAX) as f64 / kernel.timing.weight().max(1) as f64;
    finding.gain_ns = (finding.gain_ns as f64 * share.min(1.0)) as u64;
    finding.site = kernel.sites.first().map(|it| (*it.site).clone());
    finding.sites = FindingSite::only(&finding.site, finding.gain_ns);
    finding.explains = &["hot-kernel"];
}
