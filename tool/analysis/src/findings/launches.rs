//! `launch-bound`: kernels are too short for what it costs to launch them.

use super::memory::add_their_objects;
use super::pricing::{Proposal, select};
use crate::causes::{Change, Group, Role};
use crate::report::Report;
use crate::text::time;

/// With sampling, a group has only its timed launches.
const LEAST_LAUNCHES: u64 = 100;

/// The queue stands still between these launches for at least half as long as they run.
pub fn is_short(group: &Group) -> bool {
    group.key.role == Role::Kernel && group.count > 1 && 2 * group.gap_ns >= group.device_ns
}

pub fn propose(_: &Report, groups: &[Group]) -> Vec<Proposal> {
    let short = groups.iter().filter(|it| is_short(it));
    let launches: u64 = short.map(|it| it.count).sum();
    if launches < LEAST_LAUNCHES {
        return Vec::new();
    }
    let mut parts = select(groups, |it| {
        // A kernel takes about as long to start and end as its call does. The rest is work, and stays.
        let fixed = it.gap_ns.min(it.call_ns + it.loop_ns) as f64 / it.device_ns.max(1) as f64;
        is_short(it).then_some(Change {
            device: fixed.min(1.0),
            ..Change::REMOVAL
        })
    });
    let all = groups.iter().filter(|it| it.key.role == Role::Kernel);
    let share = launches as f64 / all.map(|it| it.count).sum::<u64>() as f64;
    add_their_objects(&mut parts, groups, share);
    Vec::from_iter(Proposal::of("launch-bound", parts, move |priced| {
        let (report, kernel) = (
            priced.report,
            priced.changed().find_map(|it| it.key.subject)?,
        );
        let message = format!(
            "Launches such as {} run for {} each, and the device then waits {} for the next.",
            report.label(kernel),
            time(priced.sum(|it| it.device_ns) / launches),
            time(priced.sum(|it| it.gap_ns) / launches)
        );
        let remedy = "Give each launch more work: fuse kernels, or move the loop into the kernel or the grid.";
        Some(priced.finding(&report.index.subjects[kernel].name, message, remedy))
    }))
}
