//! `imbalance`: the run waits for one rank, or for one of its GPUs.

use super::pricing::{Priced, Proposal, select};
use crate::causes::{Change, Group, RankTime, Role};
use crate::report::{Finding, FindingSite, Kernel, Report};
use crate::text::{count, time};
use std::collections::BTreeMap;

pub fn propose(report: &Report, groups: &[Group]) -> Vec<Proposal> {
    match report.ranks.len() {
        2.. => vec![Proposal::new("imbalance", Vec::new(), late_rank)],
        _ => Vec::from_iter(late_device(report, groups)),
    }
}

/// The lower one of two, so that one of two ranks can be late.
fn median(values: impl Iterator<Item = u64>) -> u64 {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    values
        .get(values.len().saturating_sub(1) / 2)
        .copied()
        .unwrap_or(0)
}

/// Ranks wait for each other where a recording has no edges, so this compares their own work: their
/// time apart from communication. It needs no common clock.
fn late_rank(priced: &Priced) -> Option<Finding> {
    let (report, ranks) = (priced.report, &priced.outcome.ranks);
    // Without samples, or with a library such as Gloo, waiting looks like own code. A rank is then
    // taken to wait for the time that it has more of that, and less of kernels, than the busiest.
    let is_blind = ranks.iter().all(|it| it.communicating_ns == 0);
    let busiest = ranks.iter().max_by_key(|it| it.kernel_ns)?;
    let unseen_ns = |it: &RankTime| {
        let more_own_ns = it.own_code_ns.saturating_sub(busiest.own_code_ns);
        more_own_ns.min(busiest.kernel_ns - it.kernel_ns) * u64::from(is_blind)
    };
    let work =
        |it: &RankTime| (it.span.length() - it.communicating_ns).saturating_sub(unseen_ns(it));
    let (late, usual) = (
        ranks.iter().max_by_key(|it| work(it))?,
        median(ranks.iter().map(work)),
    );
    let gain_ns = work(late) - usual;
    // Like processes differ by some percent on any machine.
    if gain_ns < usual / 5 {
        return None;
    }
    let as_late = ranks
        .iter()
        .filter(|it| work(it) > usual + gain_ns / 2)
        .count() as u64;
    let others = match as_late {
        ..2 => String::new(),
        all => format!(", like {}", count(all - 1, "other rank")),
    };
    let own_ns = late
        .own_code_ns
        .saturating_sub(median(ranks.iter().map(|it| it.own_code_ns)));
    let excess_ns = |kernel: &Kernel| {
        let imbalance = kernel
            .imbalance
            .as_ref()
            .filter(|it| it.slowest_rank == late.rank)?;
        let mean = kernel.timing.weight() as f64 / ranks.len() as f64;
        (!crate::is_collective(kernel.name.as_bytes()))
            .then_some((mean * imbalance.percent / 100.0) as u64)
    };
    let kernel = report
        .kernels
        .iter()
        .filter_map(|it| Some((it, excess_ns(it)?)));
    let kernel = kernel
        .max_by_key(|(_, ns)| *ns)
        .filter(|(_, ns)| *ns >= gain_ns / 3 || *ns > own_ns);
    let function = report.host.ranks.excess(late.rank);
    let function = function.filter(|(_, ns)| *ns >= own_ns / 3);
    let (cause, site, remedy) = match kernel {
        Some((kernel, _)) => (
            format!("its launches of {} take longer", kernel.label()),
            kernel.sites.first().map(|it| (*it.site).clone()),
            "Share that kernel's work evenly. If it is even, check that rank's GPU for throttling or another user.",
        ),
        None if own_ns >= gain_ns / 3 => (
            match &function {
                Some((site, ns)) => format!(
                    "it spends {} more in the program's own code, {} of that in {}",
                    time(own_ns),
                    time(own_ns.min(*ns)),
                    site.function
                ),
                None => format!("it spends {} more in the program's own code", time(own_ns)),
            },
            (function.map(|it| it.0)).or_else(|| report.index.site(late.longest_gap_site)),
            "Share the host's work evenly, or move that rank's logging and input or output off the critical path.",
        ),
        None => (
            "it spends longer in calls and copies".into(),
            None,
            "Compare its calls with another rank's.",
        ),
    };
    let message = format!(
        "Rank {} works for {}{others}, and the median rank for {}: {cause}.",
        late.rank,
        time(work(late)),
        time(usual)
    );
    let remedy = format!("{remedy} See `wavemeter report --rank {}`.", late.rank);
    Some(Finding {
        gain_ns,
        is_upper_bound: median(ranks.iter().map(unseen_ns)) > gain_ns / 2,
        sites: FindingSite::only(&site, gain_ns),
        site,
        span: Some(late.span),
        explains: &["hot-kernel", "idle-gap", "no-overlap"],
        ..priced.finding(&format!("rank {}", late.rank), message, remedy)
    })
}

/// Gives the GPU with the most kernel time as much as the median GPU of its model has.
fn late_device(report: &Report, groups: &[Group]) -> Option<Proposal> {
    let is_work = |it: &Group| {
        let subject = it.key.subject.map(|it| &report.index.subjects[it].name);
        it.key.role == Role::Kernel
            && subject.is_some_and(|name| !crate::is_collective(name.as_bytes()))
    };
    let mut devices = BTreeMap::<usize, u64>::new();
    for group in groups.iter().filter(|it| is_work(it)) {
        let ns = devices.entry(group.key.device?).or_default();
        *ns = ns.saturating_add(group.device_ns);
    }
    let (&late, &most) = devices.iter().max_by_key(|(_, ns)| **ns)?;
    let alike = devices
        .iter()
        .filter(|(it, _)| report.devices[**it].name == report.devices[late].name);
    let usual = median(alike.map(|(_, ns)| *ns));
    let even = Change {
        device: 1.0 - usual as f64 / most as f64,
        ..Change::default()
    };
    let is_late = most - usual >= usual / 5 && most > usual;
    let parts = select(groups, |it| {
        (is_late && is_work(it) && it.key.device == Some(late)).then_some(even)
    });
    Proposal::of("imbalance", parts, move |priced| {
        let kernel = priced.report.label(priced.changed().next()?.key.subject?);
        let message = format!(
            "Device {late} runs kernels for {}, most of all {kernel}, and the median device for {}.",
            time(most),
            time(usual)
        );
        let remedy = format!(
            "Share the work evenly between the devices. See `wavemeter report --device {late}`."
        );
        Some(Finding {
            explains: &["hot-kernel"],
            ..priced.finding(&format!("device {late}"), message, remedy)
        })
    })
}
