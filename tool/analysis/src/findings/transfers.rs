//! `repeated-upload`, `tiny-transfers` and `transfer-bound`.

use super::memory::add_their_objects;
use super::pricing::{Priced, Proposal, select};
use crate::causes::{Change, Group, Role};
use crate::report::{Finding, Report};
use crate::text::{bytes, count, time};
use wavemeter_recording::Traits;

const LEAST_TINY_COPIES: u64 = 100;
/// Any program loads its input and fetches its result.
const NOTICEABLE_NS: u64 = 50_000_000;

/// A copy that is a command, or an allocation that uploads.
fn copies(group: &Group) -> bool {
    group.key.role == Role::Copy || group.key.has(Traits::UPLOADS)
}

/// A blocking copy's call may also wait for earlier commands, so only the delay is the copy's own.
fn copying_ns(group: &Group) -> u64 {
    match group.key.role {
        Role::Copy => group.device_ns.saturating_add(group.delay_ns),
        _ => group.call_ns,
    }
}

fn kind<'a>(priced: &Priced<'a>) -> Option<&'a str> {
    let group = priced.changed().find(|it| copies(it))?;
    let kind = group
        .key
        .subject
        .map(|it| &*priced.report.index.subjects[it].name);
    Some(kind.unwrap_or(priced.name(group)))
}

pub fn repeated(_: &Report, groups: &[Group]) -> Vec<Proposal> {
    let parts = select(groups, |it| {
        it.key.has(Traits::REDUNDANT).then_some(Change::REMOVAL)
    });
    Vec::from_iter(Proposal::of("repeated-upload", parts, |priced| {
        let (what, remedy) = match priced.changed().next()?.key.has(Traits::ROUND_TRIP) {
            true => (
                "sent back unchanged what had been read",
                "Leave the data on the device, and upload only what the host has changed.",
            ),
            false => (
                "carried bytes that the buffer already held",
                "Upload constant data once, before the loop.",
            ),
        };
        let uploads = count(priced.sum(|it| it.count), "upload");
        let message = format!(
            "{uploads}, {} in all, {what}.",
            bytes(priced.sum(|it| it.bytes))
        );
        Some(Finding {
            explains: &["transfer-bound", "tiny-transfers"],
            ..priced.finding(kind(priced)?, message, remedy)
        })
    }))
}

pub fn tiny(_: &Report, groups: &[Group]) -> Vec<Proposal> {
    let tiny = groups.iter().filter(|it| it.key.is_tiny);
    let copies: u64 = tiny.map(|it| it.count).sum();
    if copies < LEAST_TINY_COPIES {
        return Vec::new();
    }
    let mut parts = select(groups, |it| it.key.is_tiny.then_some(Change::REMOVAL));
    let commands = groups.iter().filter(|it| it.key.subject.is_some());
    let share = copies as f64 / commands.map(|it| it.count).sum::<u64>() as f64;
    add_their_objects(&mut parts, groups, share);
    Vec::from_iter(Proposal::of("tiny-transfers", parts, move |priced| {
        let message = format!(
            "Copies of {} on average took {} each from their call to their end, nearly all of it overhead.",
            bytes(priced.sum(|it| it.bytes) / copies),
            time(priced.sum(|it| copying_ns(it) * u64::from(it.key.is_tiny)) / copies)
        );
        let remedy =
            "Gather the data in one buffer and copy that; pass small values as kernel arguments.";
        Some(priced.finding(kind(priced)?, message, remedy))
    }))
}

pub fn bound(report: &Report, groups: &[Group]) -> Vec<Proposal> {
    let is_large = |it: &Group| copies(it) && !it.key.is_tiny;
    let kernels = groups.iter().filter(|it| it.key.role == Role::Kernel);
    let kernel_ns = kernels.map(|it| it.device_ns).fold(0, u64::saturating_add);
    let large = groups.iter().filter(|it| is_large(it));
    // Counting holds a copy back until the counted kernels before it have run.
    let own_ns = if report.serialized {
        |it: &Group| it.device_ns
    } else {
        copying_ns
    };
    let copy_ns = large.map(own_ns).fold(0, u64::saturating_add);
    let was_refused = kernel_ns == 0 && report.failures().next().is_some();
    if copy_ns <= kernel_ns / 2 || was_refused {
        return Vec::new();
    }
    // The first copy at each site brings the data, and stays.
    let repeats = |it: &Group| Change::share(1.0 - 1.0 / it.count as f64);
    let parts = select(groups, |it| is_large(it).then(|| repeats(it)));
    Vec::from_iter(Proposal::of("transfer-bound", parts, move |priced| {
        let pageable_ns = priced.sum(|it| own_ns(it) * u64::from(it.key.has(Traits::PAGEABLE)));
        let mut commands = priced
            .changed()
            .filter(|it| it.key.role == Role::Copy)
            .peekable();
        let overlaps = priced.outcome.concurrency.iter().any(|it| *it > 1.1);
        let (cause, remedy) = if commands.peek().is_some() && commands.all(|it| it.key.is_on_cpu) {
            (
                "",
                "Keep data on the device between kernels. A CPU device needs no copy: map the buffer.",
            )
        } else if pageable_ns > copy_ns / 2 {
            (
                ", mostly with pageable memory",
                "Keep data on the device, and copy the rest with pinned memory, which is faster.",
            )
        } else if kernel_ns > copy_ns / 10 && !overlaps {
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
        let amount = match priced.sum(|it| it.bytes) {
            0 => String::new(),
            copied => format!(" {}", bytes(copied)),
        };
        let (copying, kernels) = (time(copy_ns), time(kernel_ns));
        let message = format!("Copying{amount} took {copying}{cause}, and kernels {kernels}.");
        let finding = priced.finding(kind(priced)?, message, remedy);
        (priced.gain_ns >= NOTICEABLE_NS).then_some(Finding {
            // The data may be new each time.
            is_upper_bound: true,
            ..finding
        })
    }))
}
