//! `no-overlap` and `wait-per-launch`: the program waits sooner or more often than it has to.

use super::pricing::{Priced, Proposal, select};
use crate::causes::{Change, Group, LOOP_NS, Role};
use crate::host::Blame;
use crate::report::{Finding, Report};
use crate::text::{count, time};
use wavemeter_recording::plan::CPU_ARCH;

/// So many waits at one site, among launches, are in a loop.
const LEAST_ROUNDS: u64 = 8;

const LATER: Change = Change {
    drops_wait: true,
    ..Change::share(0.0)
};

fn is_in_loop(group: &Group) -> bool {
    group.key.waits()
        && group.count >= LEAST_ROUNDS
        && 2 * group.rounds.near_launches >= group.count
}

fn changes_device(group: &Group) -> bool {
    2 * group.rounds.device_changes > group.rounds.count.max(1)
}

/// Whether there is work after the wait that could have gone on beside the device's.
fn is_before_other_work(group: &Group) -> bool {
    // What follows a single wait for results most likely needs them.
    let could_move =
        is_in_loop(group) || group.key.role == Role::Call && group.rounds.for_results == 0;
    let has_host_work = group.rounds.own_after_ns >= LOOP_NS * group.count;
    group.key.waits() && could_move && (has_host_work || changes_device(group))
}

/// A wait that is a read of a few bytes goes together with that read.
fn less_often(wait: &Group) -> Change {
    let is_look = wait.key.is_tiny && 2 * wait.rounds.for_results > wait.count;
    Change {
        drops_wait: true,
        ..Change::share(f64::from(is_look))
    }
}

pub fn propose(_: &Report, groups: &[Group]) -> Vec<Proposal> {
    let unasked = Change {
        drops_implicit: true,
        ..Change::default()
    };
    let implicit = select(groups, |it| it.key.has_implicit_wait.then_some(unasked));
    let mut proposals = Vec::from_iter(Proposal::of("no-overlap", implicit, implicit_wait));
    if !groups.iter().any(|it| it.rounds.count > 0) {
        return proposals;
    }
    // A loop's other waits would keep the turns in place, so they go too.
    let in_loop = groups
        .iter()
        .any(|it| is_before_other_work(it) && is_in_loop(it));
    let moves = |it: &Group| is_before_other_work(it) || in_loop && is_in_loop(it);
    let parts = select(groups, |it| moves(it).then_some(LATER));
    proposals.extend(Proposal::of("no-overlap", parts, turns));

    let is_needless = |it: &Group| is_in_loop(it) && !is_before_other_work(it);
    if groups
        .iter()
        .any(|it| is_needless(it) && it.rounds.count >= LEAST_ROUNDS)
    {
        let parts = select(groups, |it| is_needless(it).then(|| less_often(it)));
        proposals.extend(Proposal::of("wait-per-launch", parts, round_trips));
    }
    proposals
}

fn implicit_wait(priced: &Priced) -> Option<Finding> {
    let mut groups = priced.changed().filter(|it| it.key.role != Role::Marker);
    let group = groups.next().or(priced.changed().next())?;
    let name = match group.key.subject.filter(|_| group.key.role == Role::Kernel) {
        Some(kernel) => priced.report.label(kernel),
        None => priced.name(group),
    };
    let (place, remedy) = match group.key.role == Role::Call && !group.key.waits() {
        true => (
            "",
            "Move that call out of the loop, or use its asynchronous form on a stream.",
        ),
        false => (
            " on the null stream",
            "Put it on a stream of its own, or create the others with hipStreamNonBlocking.",
        ),
    };
    let times = count(group.count, "time");
    let message = format!("{name}{place} also waited for the work of other streams, {times}.");
    Some(Finding {
        explains: &["no-overlap", "idle-gap", "wait-per-launch", "hot-kernel"],
        ..priced.finding(name, message, remedy)
    })
}

fn turns(priced: &Priced) -> Option<Finding> {
    // The waits at one site may be nearly all for copies.
    let after_launches = priced.changed().filter(|it| it.rounds.count > 0);
    let wait = after_launches.min_by_key(|it| it.rounds.count < it.count / LEAST_ROUNDS)?;
    let (name, rounds) = (priced.name(wait), wait.rounds);
    let kernel = priced.report.label(rounds.subject?);
    let waited = format!(
        "{name} waited {} at a time for kernels such as {kernel}",
        time(wait.call_ns / wait.count)
    );
    let is_for_results = 2 * priced.sum(|it| it.rounds.for_results) >= rounds.count;
    let among_devices = priced.changed().any(changes_device);
    let (message, remedy) = if among_devices {
        let remedy = match is_for_results {
            true => {
                "One device uses the other's results. If there are independent batches, start the next while the first moves on."
            }
            false => "Enqueue on every device first, and only then wait for them.",
        };
        (
            format!("The devices take turns: {waited}, before the next device got its work."),
            remedy,
        )
    } else {
        let own_ns = priced.sum(|it| it.rounds.own_after_ns) / rounds.count;
        let calls_ns = priced.sum(|it| it.rounds.calls_after_ns) / rounds.count;
        let mut host = format!("{} of the program's own code", time(own_ns));
        if calls_ns > own_ns / 10 {
            host += &format!(" and {} of its calls", time(calls_ns));
        }
        let remedy = match is_for_results {
            true => {
                "If the rounds are independent, enqueue the next one before using this one's results, with a second buffer."
            }
            false => "Do the host's work first, and wait only where the results are needed.",
        };
        (
            format!("Host and device take turns: {waited}, and the device then waited for {host}."),
            remedy,
        )
    };
    let left = match rounds.is_on_cpu && !among_devices {
        true => left_by_shared_cores(priced),
        false => None,
    };
    let finding = priced.finding(name, message, remedy);
    Some(Finding {
        // Results may be needed at once.
        is_upper_bound: is_for_results || rounds.is_on_cpu && left.is_none(),
        explains: &["idle-gap", "hot-kernel", "wait-per-launch"],
        ..finding.scaled(left.unwrap_or(1.0))
    })
}

/// The share of the overlap that is a gain on a CPU device, which loses a core while the host
/// computes. `None` without samples to say whether it computes.
fn left_by_shared_cores(priced: &Priced) -> Option<f64> {
    let report = priced.report;
    let own = report.host.functions.iter();
    let own = own.filter(|it| it.blame == Blame::OwnCode);
    let all_ns = own.clone().map(|it| it.ns).sum::<u64>();
    let computing = own.filter(|it| it.activity.needs_a_core());
    let computing = computing.map(|it| it.ns).sum::<u64>() as f64 / all_ns.max(1) as f64;
    let mut devices = report.index.devices.iter().map(|it| &it.device);
    let cores = (devices.find(|it| it.arch == CPU_ARCH)?).property("compute_units")?;
    let host_ns = priced.sum(|it| it.rounds.own_after_ns + it.rounds.calls_after_ns) as f64;
    let device_ns = priced.sum(|it| it.call_ns) as f64;
    let hidden_ns = device_ns.min(host_ns * (1.0 - computing / cores.max(1) as f64));
    (all_ns > 0).then(|| hidden_ns / device_ns.min(host_ns).max(1.0))
}

fn round_trips(priced: &Priced) -> Option<Finding> {
    let wait = priced
        .changed()
        .find(|it| it.rounds.count >= LEAST_ROUNDS)?;
    let (report, rounds) = (priced.report, priced.sum(|it| it.rounds.count));
    let kernel = wait.rounds.subject?;
    let launches = match (priced.sum(|it| it.rounds.launches) + rounds / 2) / rounds {
        1 => "each launch".into(),
        several => format!("every {several} launches"),
    };
    let message = format!(
        "{} waited after {launches} such as {}, for {} of work.",
        priced.name(wait),
        report.label(kernel),
        time(priced.sum(|it| it.rounds.kernel_ns) / rounds),
    );
    let remedy = match 2 * wait.rounds.for_results > wait.count {
        true => {
            "Read results less often, or without blocking; a queue keeps its commands in order."
        }
        false => "Enqueue many launches and wait once; a queue keeps them in order.",
    };
    Some(Finding {
        explains: match priced.changed().any(|it| it.key.is_tiny) {
            true => &["launch-bound", "tiny-transfers"],
            false => &["launch-bound"],
        },
        ..priced.finding(&report.index.subjects[kernel].name, message, remedy)
    })
}
