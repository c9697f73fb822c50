//! `repeated-build` and `slow-build`.

use super::memory::remade_beside;
use super::pricing::{Priced, Proposal, select};
use crate::causes::{Change, Group};
use crate::report::{Cause, Finding, Report};
use crate::text::{count, time};
use wavemeter_recording::Traits;

/// Every program builds something. Less than this is not worth a cache.
const NOTICEABLE_NS: u64 = 250_000_000;
/// A GPU's context takes some tenths of a second to make, unless the runtime has more to do.
const SLOW_CONTEXT_NS: u64 = 1_000_000_000;

pub fn propose(_: &Report, groups: &[Group]) -> Vec<Proposal> {
    let builds = |are_repeats| {
        select(groups, |it| {
            let in_call = f64::from(it.key.cause == Cause::Build);
            let change = Change {
                call: in_call,
                delay: in_call,
                compile: 1.0,
                ..Change::default()
            };
            let builds = it.key.cause == Cause::Build || it.compile_ns > 0;
            (builds && it.key.is_rebuild == are_repeats).then_some(change)
        })
    };
    let contexts = select(groups, |it| {
        let is_context = it.key.cause == Cause::Startup && it.key.has(Traits::CREATES);
        (is_context && it.call_ns >= SLOW_CONTEXT_NS * it.count).then_some(Change {
            call: 1.0,
            ..Change::default()
        })
    });
    let mut repeats = builds(true);
    repeats.extend(remade_beside(&repeats, groups));
    let proposals = [
        Proposal::of("repeated-build", repeats, repeated),
        Proposal::of("slow-build", builds(false), slow),
        Proposal::of("slow-build", contexts, slow_context),
    ];
    proposals.into_iter().flatten().collect()
}

fn slow_context(priced: &Priced) -> Option<Finding> {
    let call = priced.changed().next()?;
    let (name, took) = (priced.name(call), time(call.longest.length()));
    let message = format!(
        "{name} took {took}. The runtime starts the device there, and builds its own kernels."
    );
    let remedy = "Check that the runtime's kernel cache is on and writable, and that the driver stays loaded between runs.";
    Some(Finding {
        is_upper_bound: true,
        ..priced.finding(name, message, remedy)
    })
}

/// The time of a group's calls that build, or of its first launches.
fn building_ns(group: &Group) -> u64 {
    let in_calls = group.call_ns * u64::from(group.key.cause == Cause::Build);
    in_calls.max(group.compile_ns)
}

fn repeated(priced: &Priced) -> Option<Finding> {
    let build = priced.changed().find(|it| it.key.is_whole_build)?;
    let repeats = priced.sum(|it| it.count * u64::from(it.key.is_whole_build));
    let message = format!(
        "{} repeated an earlier one with the same source and options, and took {}.",
        count(repeats, "build"),
        time(priced.sum(building_ns))
    );
    let remedy = "Build each program once, and keep it and its kernels.";
    Some(Finding {
        explains: &["object-churn", "allocation-churn", "idle-gap"],
        ..priced.with_library_code(priced.finding(priced.name(build), message, remedy))
    })
}

fn slow(priced: &Priced) -> Option<Finding> {
    let all_ns = priced.sum(building_ns);
    let mut message = format!("Compiling and loading kernels took {}", time(all_ns));
    if priced
        .report
        .time
        .as_ref()
        .is_some_and(|run| all_ns > run.wall_ns)
    {
        message += " on all threads together";
    }
    let deferred_ns = priced.sum(|it| building_ns(it) * u64::from(it.key.subject.is_some()));
    if deferred_ns > all_ns / 20 {
        message += &format!(", {} of it at first launches", time(deferred_ns));
    }
    let builds = priced.changed().filter(|it| it.key.is_whole_build);
    let longest = builds.clone().max_by_key(|it| it.longest.length());
    let builds: u64 = builds.map(|it| it.count).sum();
    if let Some(longest) = longest.filter(|_| builds > 1 && deferred_ns < all_ns / 2) {
        let longest = time(longest.longest.length());
        message += &format!("; the longest of {builds} builds took {longest}");
    }
    let call = priced.changed().find(|it| it.key.subject.is_none());
    let subject = longest
        .or(call)
        .map_or("first launches", |it| priced.name(it));
    (priced.gain_ns >= NOTICEABLE_NS)
        .then(|| priced.finding(subject, message + ".", slow_remedy(priced.report)))
}

fn slow_remedy(report: &Report) -> &'static str {
    let called = |parts: &[&str]| {
        let mut names = report.calls.iter().map(|it| &it.name);
        names.any(|name| parts.iter().any(|part| name.contains(part)))
    };
    if called(&["hiprtc", "hipLink"]) {
        "Keep the compiled code between runs, and compile only what is used."
    } else if called(&["WithSource", "WithIL"]) || !called(&["WithBinary", "hip"]) {
        "Run it again: most runtimes cache what they compile. If this stays, keep the binaries \
         yourself and build only what is used."
    } else {
        "The program already loads binaries. Load only those that it uses, or do more in one process."
    }
}
