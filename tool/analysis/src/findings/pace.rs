//! `wait-per-launch`, `launch-bound` and `idle-gap`: the host does not keep the device supplied.

use super::{Finding, at_most_idle, breakdown, gaps_are_true};
use crate::Report;
use crate::text::{count, time};
use crate::timeline::gaps::Long;
use crate::timeline::rounds::Group;

const LEAST_ROUNDS: u64 = 16;
/// Beside a longer kernel, the cost of a wait is lost in the noise of the machine.
const SMALL_LAUNCH_NS: u64 = 1_000_000;
/// No round trip to a device takes this long. Something else held such a wait up.
const LONGEST_ROUND_TRIP_NS: u64 = 50_000_000;
const LEAST_LAUNCHES: u64 = 100;
/// A busy machine holds a thread up for some milliseconds now and then, but not for this long, nor
/// so often between the same two commands.
const LONG_GAP_NS: u64 = 100_000_000;
const RECURRING_GAPS: u64 = 5;
/// Every program prepares its input and uses its result.
const LONG_EDGE_NS: u64 = 500_000_000;

pub fn rules(report: &Report) -> Vec<Finding> {
    if !gaps_are_true(report) {
        return Vec::new();
    }
    let findings = [
        wait_per_launch(report),
        launch_bound(report),
        idle_gap(report),
    ];
    findings.into_iter().flatten().collect()
}

fn wait_per_launch(report: &Report) -> Option<Finding> {
    let small = report.evidence.timeline.rounds.iter().filter(|(_, group)| {
        group.device_ns / group.rounds < SMALL_LAUNCH_NS
            && group.in_calls_ns / group.rounds < LONGEST_ROUND_TRIP_NS
            && group.in_calls_ns >= group.device_ns / 4
    });
    let sum = |of: fn(&Group) -> u64| {
        small
            .clone()
            .fold(0u64, |sum, (_, it)| sum.saturating_add(of(it)))
    };
    let rounds = sum(|it| it.rounds);
    let (&(kernel, function, site), _) = small
        .clone()
        .max_by_key(|(key, it)| (it.in_calls_ns, **key))?;
    let idle = at_most_idle(report, sum(|it| it.idle_ns()));
    let others = small.clone().any(|((_, other, _), _)| *other != function);
    let others = if others { " or another call" } else { "" };
    let function = &report.index.functions[function].name;
    (rounds >= LEAST_ROUNDS).then(|| Finding {
        code: "wait-per-launch",
        subject: report.index.subjects[kernel].name.to_string(),
        // A kernel that finds the device asleep also takes longer itself.
        gain_ns: idle + idle.min(sum(|it| it.device_ns)) / 3,
        site: report.index.site(site),
        message: format!(
            "{rounds} times, {function}{others} waited right after a launch such as {}: {} of work, {} idle.",
            report.label(kernel),
            time(sum(|it| it.device_ns) / rounds),
            time(idle / rounds)
        ),
        remedy: "Enqueue many launches and wait once; a queue keeps them in order.".into(),
        span: None,
    })
}

fn launch_bound(report: &Report) -> Option<Finding> {
    let line = &report.evidence.timeline;
    // Where each launch is waited for, the wait is what to remove first.
    let mut waited = rustc_hash::FxHashMap::<usize, u64>::default();
    for ((kernel, ..), group) in &line.rounds {
        *waited.entry(*kernel).or_default() += group.rounds;
    }
    let short = line.gaps.short_kernels.iter().filter(|(kernel, small)| {
        small.overhead_ns >= small.device_ns / 2
            && waited
                .get(kernel)
                .is_none_or(|rounds| rounds * 4 < small.count)
    });
    let [launches, device_ns, overhead_ns] =
        short
            .clone()
            .fold([0; 3], |[count, device, overhead], (_, it)| {
                [
                    count + it.count,
                    device + it.device_ns,
                    overhead + it.overhead_ns,
                ]
            });
    // Where they are most of the commands, the slower ones among them go too, with what held them
    // up. A truly long kernel stays, so its time counts only up to as much again.
    let mut gain_ns = overhead_ns + device_ns;
    if launches >= report.evidence.stretch.commands / 4 * 3 {
        let (_, idle) = breakdown(report)?;
        let own = idle.program.min(line.gaps.loops_ns);
        let around = idle.launch + idle.wait + idle.other_calls + own;
        gain_ns = gain_ns.max(around + line.kernel_ns.min(device_ns + around));
    }
    let (&kernel, _) = short.max_by_key(|(kernel, small)| (small.overhead_ns, **kernel))?;
    (launches >= LEAST_LAUNCHES).then(|| Finding {
        code: "launch-bound",
        subject: report.index.subjects[kernel].name.to_string(),
        // So short a kernel is itself mostly the cost of starting one.
        gain_ns,
        message: format!(
            "{launches} launches such as {} ran for {} each, and a call to launch one takes {}.",
            report.label(kernel),
            time(device_ns / launches),
            time(line.launch_ns)
        ),
        remedy: "Give each launch more work: fuse kernels, or move the loop into the kernel or the grid.".into(),
        ..Finding::default()
    })
}

fn idle_gap(report: &Report) -> Option<Finding> {
    let groups = &report.evidence.timeline.gaps.long;
    let recurring = groups.values().filter(|gaps| gaps.count >= RECURRING_GAPS);
    let recurring_ns: u64 = recurring.map(|gaps| gaps.total_ns).sum();
    let long = groups.iter().filter(|(sides, gaps)| match sides {
        (None, None) => false,
        (None, _) | (_, None) => gaps.longest_ns >= LONG_EDGE_NS,
        _ => {
            gaps.longest_ns >= LONG_GAP_NS
                || (gaps.count >= RECURRING_GAPS && recurring_ns >= LONG_GAP_NS)
        }
    });
    let all: u64 = long.clone().map(|(_, gaps)| gaps.total_ns).sum();
    let (&(before, after), gaps) = long.max_by_key(|(sides, gaps)| (gaps.total_ns, **sides))?;
    let Long {
        total_ns,
        site,
        span,
        ..
    } = *gaps;
    let place = match [before, after].map(|side| side.map(|subject| report.label(subject))) {
        [Some(before), Some(after)] => format!("between {before} and {after}"),
        [Some(last), None] => format!("after the last command, {last}"),
        [None, first] => format!("before the first command, {}", first?),
    };
    let times = match gaps.count {
        1 => String::new(),
        several => format!(" in {}", count(several, "gap")),
    };
    let elsewhere = (all > total_ns).then(|| format!(", and {} elsewhere", time(all - total_ns)));
    Some(Finding {
        code: "idle-gap",
        subject: report.index.subjects[after.or(before)?].name.to_string(),
        gain_ns: all,
        site: report.index.site(site),
        message: format!(
            "The program's own code left the device idle for {}{times} {place}{}.",
            time(total_ns),
            elsewhere.unwrap_or_default()
        ),
        remedy: "Profile that code with a CPU profiler, or enqueue the next work before it runs."
            .into(),
        span: Some(span),
    })
}
