//! Why a program is slow, and what to do about it.

use crate::{Report, Site};
use serde::Serialize;
use std::cmp::Reverse;

/// Each rule reads the finished report. A study may push findings of its own.
const RULES: &[fn(&Report) -> Vec<Finding>] = &[];

/// A finding that could gain less than this share of the run is not raised.
const WORTHWHILE: f64 = 0.05;
/// These are faults, whatever they cost.
const ALWAYS_RAISED: [&str; 2] = ["failed-call", "leak"];

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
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
}

/// Applies the rules, and keeps the findings that are worth their reader's time, largest first.
pub fn conclude(report: &mut Report) {
    let mut findings = std::mem::take(&mut report.findings);
    findings.extend(RULES.iter().flat_map(|rule| rule(report)));
    let least = report.run.wall_ns.unwrap_or(0) as f64 * WORTHWHILE;
    findings.retain(|its| its.gain_ns as f64 >= least || ALWAYS_RAISED.contains(&its.code));
    findings.sort_by_key(|finding| Reverse(finding.gain_ns));
    report.findings = findings;
}
