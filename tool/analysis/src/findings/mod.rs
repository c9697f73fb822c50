//! Why a program is slow, and what to do about it.
//!
//! A wrong finding is worse than none. So each rule asks for a pattern that chance does not make,
//! and its gain is an upper bound.

mod builds;
mod failures;
mod kernels;
mod memory;
mod pace;
mod transfers;

use crate::model::{Idle, Time};
use crate::studies::{calls, memory as memory_study};
use crate::{Report, Site, Span, timeline};
use serde::Serialize;
use std::cmp::Reverse;

/// These read the finished report. A study may push findings of its own.
const RULES: &[fn(&Report) -> Vec<Finding>] = &[
    builds::rules,
    failures::rules,
    kernels::rules,
    memory::rules,
    pace::rules,
    transfers::rules,
];

/// A finding that could gain less than this share of the run is not raised.
const WORTHWHILE: f64 = 0.05;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    /// The rule, such as `repeated-build`.
    pub code: &'static str,
    /// The kernel, function or kind of copy that it is about.
    pub subject: String,
    /// The most that mending it could take off the run's time.
    pub gain_ns: u64,
    pub site: Option<Site>,
    /// The evidence.
    pub message: String,
    pub remedy: String,
    /// A time at which it shows.
    #[serde(skip)]
    pub span: Option<Span>,
}

impl Finding {
    /// A fault is raised whatever it costs.
    pub fn is_fault(&self) -> bool {
        matches!(self.code, "failed-call" | "leak")
    }
}

/// What the studies gather for the rules alone.
#[derive(Debug, Default)]
pub struct Evidence {
    pub timeline: timeline::Evidence,
    pub stretch: crate::tally::stretch::Evidence,
    pub calls: calls::Evidence,
    pub memory: memory_study::Evidence,
    /// Some records were dropped, or could not be read.
    pub has_holes: bool,
}

/// The breakdown, if the recording has the calls that it needs.
fn breakdown(report: &Report) -> Option<(&Time, &Idle)> {
    let time = report.time.as_ref()?;
    Some((time, time.idle_ns.as_ref()?))
}

/// Whether the gaps between commands are the program's. They are not when counting makes kernels
/// run one at a time, or when commands without times ran in them.
fn gaps_are_true(report: &Report) -> bool {
    let unknown = report.impossible_timestamps + report.ledger.dropped + report.ledger.missing;
    !report.serialized && unknown == 0 && breakdown(report).is_some_and(|(time, _)| !time.estimated)
}

/// Time in calls holds up the run only as far as the devices are idle at all.
fn at_most_idle(report: &Report, ns: u64) -> u64 {
    let idle = |time: &Time| time.wall_ns - time.device_busy_ns;
    ns.min(report.time.as_ref().map_or(0, idle))
}

/// Applies the rules, and keeps the findings that are worth their reader's time, largest first.
pub fn conclude(report: &mut Report) {
    let mut findings = std::mem::take(&mut report.findings);
    findings.extend(RULES.iter().flat_map(|rule| rule(report)));
    let watched = report.time.as_ref().map_or(0, Time::watched_ns);
    let least = (watched as f64 * WORTHWHILE).max(1.0);
    findings.retain(|finding| finding.gain_ns as f64 >= least || finding.is_fault());
    for finding in &mut findings {
        finding.gain_ns = finding.gain_ns.min(watched);
        if finding.site.is_none()
            && let Some(kernel) = report.kernel(&finding.subject)
        {
            finding.site = kernel.sites.first().map(|it| Site::clone(&it.site));
        }
    }
    findings.sort_by_key(|finding| Reverse(finding.gain_ns));
    report.findings = findings;
}
