//! `idle-gap`: the program's own code holds the device back.

use super::pricing::{Priced, Proposal, select};
use crate::causes::{Change, Group, STARTING};
use crate::host::{Activity, Blame};
use crate::report::{Finding, FindingSite, Report};
use crate::text::{count, time};

/// A busy machine holds a thread up for some milliseconds now and then, but not for this long in all.
const NOTICEABLE_NS: u64 = 100_000_000;

pub fn propose(_: &Report, groups: &[Group]) -> Vec<Proposal> {
    let faster = Change {
        own_code: 1.0,
        ..Change::default()
    };
    let parts = select(groups, |it| (it.own_ns > 0).then_some(faster));
    let (starting, later) = parts.into_iter().partition(|part| part.group == STARTING);
    let proposals = [
        Proposal::of("idle-gap", later, word),
        Proposal::of("idle-gap", starting, slow_start),
    ];
    proposals.into_iter().flatten().collect()
}

/// Loading a runtime's libraries takes this time too, so only samples can blame the program for it.
fn slow_start(priced: &Priced) -> Option<Finding> {
    let held = priced.outcome.held[STARTING];
    let message = format!(
        "The program took {} to make its first call.",
        time(held.longest.length())
    );
    let finding = Finding {
        span: Some(held.longest),
        is_upper_bound: true,
        ..priced.finding("start-up", message, "")
    };
    let mut finding = name_functions(finding, held.ns as f64, Blame::StartingUp, priced.report);
    let functions = priced.report.host.functions.iter();
    let own = functions.filter(|it| it.blame == Blame::StartingUp);
    finding.gain_ns = finding.gain_ns.min(own.map(|it| it.ns).sum());
    (finding.sites.iter_mut()).for_each(|it| it.gain_ns = it.gain_ns.min(finding.gain_ns));
    finding.site.is_some().then_some(finding)
}

fn word(priced: &Priced) -> Option<Finding> {
    let (report, site) = (priced.report, priced.parts.first()?.site);
    let held = |part: &&super::pricing::Part| priced.outcome.held[part.group];
    let here = priced.parts.iter().filter(|part| part.site == site);
    let most = here
        .max_by_key(|part| held(part).ns)
        .filter(|part| held(part).ns > 0)?;
    let (group, most) = (&priced.groups[most.group], held(&most));
    let next = match group.key.subject {
        Some(subject) => Some(report.label(subject)),
        None => group.key.function.map(|_| priced.name(group)),
    };
    let place = match (most.before.map(|it| report.label(it)), next) {
        (Some(before), Some(next)) => format!("between {before} and {next}"),
        (Some(last), None) => format!("after the last command, {last}"),
        (None, Some(first)) => format!("before {first}"),
        (None, None) => "after the last call".into(),
    };
    let gaps: u64 = priced.parts.iter().map(|part| held(&part).gaps).sum();
    let gaps = match gaps {
        1 => place,
        several => format!(
            "in {}, the longest of {} {place}",
            count(several, "gap"),
            time(most.longest.length())
        ),
    };
    let message = format!("The program's own code left the device idle {gaps}.");
    let remedy = "Make that code faster, or enqueue the next work before it runs.";
    let subject = group.key.subject.or(most.before);
    let subject = subject.map_or(priced.name(group), |it| &report.index.subjects[it].name);
    let own_ns = priced.parts.iter().map(|part| held(&part).ns as f64).sum();
    let finding = Finding {
        span: Some(most.longest),
        ..priced.finding(subject, message, remedy)
    };
    (priced.gain_ns >= NOTICEABLE_NS)
        .then(|| name_functions(finding, own_ns, Blame::OwnCode, report))
}

/// Without samples, a gap is known only by the call that ended it. With them, it is placed where
/// the time went, and each function gets its share of the gain.
fn name_functions(mut finding: Finding, own_ns: f64, blame: Blame, report: &Report) -> Finding {
    // With several devices, the gaps are a sum and the samples a mean.
    let all = report.host.functions.iter().filter(|it| it.blame == blame);
    let devices = report
        .devices
        .iter()
        .filter(|it| it.busy_ns.is_some())
        .count();
    let own_ns = (own_ns / devices.max(1) as f64).max(all.clone().map(|it| it.ns as f64).sum());
    let mut functions = Vec::from_iter(all);
    functions.retain(|it| it.has_name() && it.ns as f64 >= own_ns / 20.0);
    let Some(largest) = functions.first() else {
        return finding;
    };
    finding.message += &format!(
        " For {} of that, {} was {}.",
        time(largest.ns),
        largest.site.function,
        largest.doing()
    );
    finding.remedy = format!("{}.", largest.remedy());
    // A sleep can go. Work can only get shorter.
    finding.is_upper_bound |= largest.activity != Activity::Sleeping;
    finding.site = Some(largest.site.clone());
    finding.sites.clear();
    for function in functions {
        let (site, gain_ns) = (
            function.site.clone(),
            (finding.gain_ns as f64 * function.ns as f64 / own_ns) as u64,
        );
        match finding.sites.iter_mut().find(|it| it.site == site) {
            Some(same) => same.gain_ns += gain_ns,
            None => finding.sites.push(FindingSite { site, gain_ns }),
        }
    }
    finding.sites[1..].sort_by_key(|it| std::cmp::Reverse(it.gain_ns));
    finding
}
