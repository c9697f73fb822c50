//! `allocation-churn`, `object-churn` and `leak`.

use super::pricing::{Part, Priced, Proposal, select};
use crate::causes::{Change, Group, Role};
use crate::report::{Finding, FindingSite, MemorySite, Report, SkippedRule};
use crate::text::{bytes, count, time};
use rustc_hash::FxHashMap;
use wavemeter_recording::Traits;

/// A site that makes anew so many times is in a loop.
const LEAST_CYCLES: u64 = 8;
/// So many allocations that are never freed make a leak: amid the launches, or with hardly any.
const LEFT_WHILE_WORKING: u64 = 16;
const LEFT_WITHOUT_WORK: u64 = 64;

/// Removes the calls that remake something in a loop, and those that end it. The code around them stays.
fn cycles(groups: &[Group], makes: Traits, ends: Traits) -> Vec<Part> {
    let mut remade = FxHashMap::<Option<usize>, u64>::default();
    let remakes = |it: &Group| it.key.has(makes) && it.key.is_remade;
    for group in groups.iter().filter(|it| remakes(it)) {
        *remade.entry(group.key.site).or_default() += group.count;
    }
    select(groups, |it| {
        let is_loop = remade
            .get(&it.key.site)
            .is_some_and(|times| *times >= LEAST_CYCLES);
        let change = Change {
            loop_code: 0.0,
            drops_implicit: true,
            ..Change::REMOVAL
        };
        (is_loop && (remakes(it) || it.key.has(ends))).then_some(change)
    })
}

/// Adds what goes with the commands that `parts` remove: a library may make a kernel or a queue for
/// each. They are `share` of the commands that it could have been for.
pub fn add_their_objects(parts: &mut Vec<Part>, groups: &[Group], share: f64) {
    let most = parts.iter().max_by_key(|part| groups[part.group].count);
    let (site, change) = (most.and_then(|part| part.site), Change::share(share));
    let objects = cycles(groups, Traits::CREATES, Traits::DESTROYS).into_iter();
    parts.extend(objects.map(|part| Part {
        site,
        change,
        ..part
    }));
}

/// What the lines of `parts` make and allocate anew, which goes if those lines do.
pub fn remade_beside(parts: &[Part], groups: &[Group]) -> Vec<Part> {
    let mut remade = cycles(groups, Traits::CREATES, Traits::DESTROYS);
    remade.extend(cycles(groups, Traits::ALLOCATES, Traits::FREES));
    remade.retain(|it| {
        let has_line = it.site.is_some() && parts.iter().any(|part| part.site == it.site);
        has_line && parts.iter().all(|part| part.group != it.group)
    });
    remade
}

pub fn allocation_churn(report: &Report, groups: &[Group]) -> Vec<Proposal> {
    let mut parts = cycles(groups, Traits::ALLOCATES, Traits::FREES);
    let calls = parts.iter().map(|part| &groups[part.group]);
    let Some(site) = calls
        .clone()
        .max_by_key(|it| it.call_ns)
        .map(|it| it.key.site)
    else {
        return Vec::new();
    };
    // A runtime puts off most of an allocation until a command uses it. On a CPU the pages then
    // fault in, inside that command: on all cores in a kernel, and on one in a copy.
    let waits = groups.iter().filter(|it| it.key.waits());
    let faults_ns = calls
        .chain(waits)
        .map(|it| it.others_system_ns as f64)
        .sum::<f64>();
    let cores = |it: &Group| {
        let device = it.key.device.filter(|_| it.key.role == Role::Kernel);
        device.and_then(|it| report.index.devices[it].device.property("compute_units"))
    };
    let users = groups.iter().filter(|it| it.key.uses_new_memory);
    let using_ns = users.map(|it| it.device_ns as f64 * cores(it).unwrap_or(1) as f64);
    let fault_share = (faults_ns / using_ns.sum::<f64>().max(1.0)).min(1.0);
    let others = groups
        .iter()
        .filter(|it| it.key.subject.is_some() && !it.key.uses_new_memory)
        // A command outside any loop may be the first to use its memory too.
        .filter(|it| it.count >= LEAST_CYCLES);
    let least = |of: fn(&Group) -> Option<f64>| {
        let all = others.clone().filter_map(of);
        all.min_by(f64::total_cmp).unwrap_or(0.0)
    };
    let call_ns = least(|it| Some(it.call_ns as f64 / it.count as f64));
    let delay_ns = least(|it| Some(it.delay_ns as f64 / it.count as f64)).max(call_ns);
    // The share of a first use that goes is what it takes beyond what other commands take.
    let beyond = |usual_ns: f64, ns: u64| (1.0 - usual_ns / ns.max(1) as f64).max(0.0);
    let first_uses = select(groups, |it| {
        it.key.uses_new_memory.then(|| match it.key.is_on_cpu {
            true => Change {
                device: fault_share,
                ..Change::default()
            },
            false => Change {
                call: beyond(call_ns * it.count as f64, it.call_ns),
                delay: beyond(delay_ns * it.count as f64, it.delay_ns),
                ..Change::default()
            },
        })
    });
    // A buffer that is freed after each wait is the reason for that wait.
    let waits = groups.iter().map(|it| it.rounds);
    let frees_after_waits =
        2 * waits.clone().map(|it| it.frees_after).sum::<u64>() > waits.map(|it| it.count).sum();
    parts.extend(first_uses.into_iter().map(|part| Part { site, ..part }));
    Vec::from_iter(Proposal::of("allocation-churn", parts, move |priced| {
        let (made, [times, size, ns]) = remade(priced, Traits::ALLOCATES)?;
        let message = format!(
            "Memory was freed and allocated again {times} times, {} on average; those calls took {}.",
            bytes(size / times),
            time(ns)
        );
        let remedy = "Allocate before the loop and reuse the buffers, or take them from a pool.";
        Some(Finding {
            explains: match frees_after_waits {
                true => &[
                    "hot-kernel",
                    "transfer-bound",
                    "no-overlap",
                    "launch-bound",
                    "wait-per-launch",
                ],
                false => &["hot-kernel", "transfer-bound", "no-overlap"],
            },
            ..priced.finding(priced.name(made), message, remedy)
        })
    }))
}

pub fn object_churn(_: &Report, groups: &[Group]) -> Vec<Proposal> {
    let parts = cycles(groups, Traits::CREATES, Traits::DESTROYS);
    Vec::from_iter(Proposal::of("object-churn", parts, |priced| {
        let (made, [times, _, ns]) = remade(priced, Traits::CREATES)?;
        let name = priced.name(made);
        // Among launches that are only counted, these calls have no records.
        let message = format!(
            "{name} makes an object anew in a loop; that and its release take {} each time.",
            time(ns / times)
        );
        let remedy =
            "Make each queue, stream, context and kernel once, before the loop, and keep it.";
        let mut finding = priced.with_library_code(priced.finding(name, message, remedy));
        finding.explains = &[
            "launch-bound",
            "idle-gap",
            "tiny-transfers",
            "wait-per-launch",
            "no-overlap",
        ];
        Some(finding)
    }))
}

/// The most telling call that makes, then the number and the bytes of all, and the time of every call.
fn remade<'a>(priced: &Priced<'a>, makes: Traits) -> Option<(&'a Group, [u64; 3])> {
    let made = priced.changed().find(|it| it.key.has(makes))?;
    let times = priced.sum(|it| it.count * u64::from(it.key.has(makes)));
    let size = priced.sum(|it| it.bytes * u64::from(it.key.has(makes)));
    let ns =
        priced.sum(|it| (it.call_ns + it.skipped_call_ns) * u64::from(it.key.subject.is_none()));
    Some((made, [times, size, ns]))
}

/// The leaks, or why they cannot be known.
pub fn leaks(
    report: &Report,
    groups: &[Group],
    has_calls: bool,
) -> Result<Vec<Finding>, &'static str> {
    if !has_calls {
        return Err(SkippedRule::NO_CALLS);
    } else if report.paused {
        return Err("memory may have been freed during a pause");
    } else if report.evidence.has_holes {
        return Err("records are missing, and frees may be among them");
    }
    let sites = report.memory.iter().flat_map(|memory| &memory.sites);
    let leaking = sites.filter(|site| {
        let left = report.evidence.memory[&site.id];
        left.while_working >= LEFT_WHILE_WORKING || left.without_work >= LEFT_WITHOUT_WORK
    });
    let finding = |site: &MemorySite| {
        let calls = groups
            .iter()
            .filter(|it| it.key.site == site.id && it.key.has(Traits::ALLOCATES));
        let call = calls.max_by_key(|it| it.count)?;
        Some(Finding {
            code: "leak",
            subject: report.index.functions[call.key.function?].name.clone(),
            site: site.site.clone(),
            sites: FindingSite::only(&site.site, 0),
            message: format!(
                "The program kept allocating here, and never freed {} of {}: {}.",
                site.live_at_exit?,
                count(site.allocations.max(site.live_at_exit?), "allocation"),
                bytes(site.live_at_exit_bytes?)
            ),
            remedy: "Release each buffer when it is no longer needed, or reuse one.".into(),
            span: Some(call.longest),
            ..Finding::default()
        })
    };
    Ok(leaking.filter_map(finding).collect())
}
