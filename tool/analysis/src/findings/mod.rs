//! Why a program is slow, and what to do about it.
//!
//! A rule selects some calls and commands, names an edit of them, and words the result. The
//! dependency model prices the edit: a gain is what the run would save with it, without wavemeter.

mod builds;
mod failures;
mod gaps;
mod imbalance;
mod kernels;
mod launches;
mod memory;
mod pricing;
mod shapes;
mod transfers;
mod waits;

use crate::causes::{Collector, Group};
use crate::host::study::HostSamples;
use crate::model::{Finding, Report, SkippedRule, Time};
use crate::studies::Study;
use crate::{Context, Event, Run, sorter};
use pricing::{Proposal, WhatIfs};

/// A finding that would gain less than this share of the run is not raised.
const WORTHWHILE: f64 = 0.05;
/// A finding that gains this share of what a vaguer one would goes before it, or replaces it.
const PRECEDES: f64 = 0.5;
const REPLACES: f64 = 0.85;

/// What a rule needs beyond the commands' times. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Needs {
    Times,
    Calls,
    /// The gaps between commands are the program's own.
    TrueGaps,
    Edges,
}

type Rule = fn(&Report, &[Group]) -> Vec<Proposal>;

/// Where one finding explains another, it is listed first.
const RULES: &[(&[&str], Needs, Rule)] = &[
    (
        &["repeated-build", "slow-build"],
        Needs::Calls,
        builds::propose,
    ),
    (
        &["allocation-churn"],
        Needs::Calls,
        memory::allocation_churn,
    ),
    (&["object-churn"], Needs::Edges, memory::object_churn),
    (&["repeated-upload"], Needs::Edges, transfers::repeated),
    (
        &["no-overlap", "wait-per-launch"],
        Needs::Edges,
        waits::propose,
    ),
    (&["tiny-transfers"], Needs::TrueGaps, transfers::tiny),
    (&["transfer-bound"], Needs::Times, transfers::bound),
    (&["launch-bound"], Needs::TrueGaps, launches::propose),
    (&["imbalance"], Needs::Times, imbalance::propose),
    (&["idle-gap"], Needs::Calls, gaps::propose),
    (&kernels::CODES, Needs::Times, kernels::propose),
];
const COUNTER_RULES: [&str; 3] = ["bank-conflicts", "uncoalesced", "divergence"];

/// Where the time went, and the findings. It reads what the other studies have put in the report.
pub struct Findings {
    collector: Collector,
    /// It needs the walk, and the rules need it.
    host: HostSamples,
}

impl Findings {
    pub fn new(run: &Run) -> Self {
        Self {
            collector: Collector::new(run),
            host: HostSamples::new(run),
        }
    }

    /// Why a rule cannot run.
    fn obstacle(
        &self,
        report: &Report,
        groups: &[Group],
        code: &str,
        needs: Needs,
    ) -> Option<&'static str> {
        let is_about_calls = needs == Needs::Calls && code != "idle-gap";
        let has_times = groups.iter().any(|it| it.device_ns > 0);
        let is_thinned = self.collector.lacks_edges() && report.evidence.stretch.is_sampled;
        if needs >= Needs::Calls && !self.collector.has_calls() {
            Some("the recording has no calls")
        } else if !is_about_calls && !has_times {
            Some("no command has times")
        } else if needs >= Needs::TrueGaps && report.serialized {
            Some("counting ran the kernels one at a time; run without --pmc")
        } else if needs >= Needs::Calls && !is_about_calls && is_thinned {
            Some("the recording does not say where its untimed launches lie; record it again")
        } else if needs >= Needs::Edges && self.collector.lacks_edges() {
            Some(
                "the recording does not say what each call waited for; record it with `wavemeter run`",
            )
        } else {
            None
        }
    }
}

impl Study for Findings {
    fn wants_commands(&self) -> bool {
        true
    }

    #[inline]
    fn event(&mut self, context: Context, event: Event) {
        self.collector.event(context, event);
        self.host.event(context, event);
    }

    fn finish(self: Box<Self>, report: &mut Report) {
        let groups = self.collector.groups();
        let (mut proposals, mut skipped) = (Vec::new(), Vec::new());
        let mut skip = |codes: &[&'static str], cause| {
            skipped.extend(codes.iter().map(|code| SkippedRule { code, cause }));
        };
        for (codes, needs, rule) in RULES {
            match self.obstacle(report, &groups, codes[0], *needs) {
                Some(cause) => skip(codes, cause),
                None => proposals.extend(rule(report, &groups)),
            }
        }
        let mut faults = failures::findings(report);
        match memory::leaks(report, &groups, self.collector.has_calls()) {
            Ok(leaks) => faults.extend(leaks),
            Err(cause) => skip(&["leak"], cause),
        }
        if !self.collector.has_calls() {
            skip(&["failed-call"], "the recording has no calls");
        }
        if report.counters.is_empty() {
            skip(&COUNTER_RULES, SkippedRule::NO_COUNTERS);
        }
        report.rules_skipped = skipped;

        let what_ifs = WhatIfs::choose(&proposals, &groups, self.collector.window().length());
        let mut outcome = match self.collector.walk(report, what_ifs.edits()) {
            Ok(outcome) => outcome,
            Err(error) => {
                report.findings = faults;
                let warning = sorter::explain("where the time went", &error);
                return report.warnings.push(warning);
            }
        };
        let stretch = &report.evidence.stretch;
        let (untimed_ns, is_sampled) = (stretch.untimed_ns, stretch.is_sampled);
        outcome.add_to(report, untimed_ns, is_sampled);
        Box::new(self.host).finish(report);
        let mut findings = std::mem::take(&mut report.findings);
        findings
            .iter_mut()
            .for_each(|it| kernels::keep_critical_part(report, it));
        findings.extend(what_ifs.word(proposals, report, &groups, &outcome));
        findings.extend(faults);
        report.findings = rank(findings, report.time.as_ref().map_or(0, Time::watched_ns));
    }
}

/// Keeps the findings that are worth their reader's time, the most promising first.
fn rank(mut findings: Vec<Finding>, watched_ns: u64) -> Vec<Finding> {
    let least = (watched_ns as f64 * WORTHWHILE).max(1.0);
    findings.retain(|finding| finding.gain_ns as f64 >= least || finding.is_fault());
    let mut ranked = Vec::<(f64, Finding)>::new();
    for mut finding in findings {
        finding.gain_ns = finding.gain_ns.min(watched_ns);
        let gain = finding.gain_ns as f64;
        // Nobody reaches an upper bound, so it is ranked as if half of it were to be had.
        let mut promise = if finding.is_upper_bound {
            gain / 2.0
        } else {
            gain
        };
        if finding.caused_others {
            promise = f64::INFINITY;
        }
        let causes = ranked
            .iter()
            .filter(|(_, earlier)| earlier.explains(&finding));
        match causes.max_by_key(|(_, cause)| cause.gain_ns) {
            Some((_, cause)) if cause.gain_ns as f64 >= REPLACES * gain => continue,
            Some((its, cause)) if cause.gain_ns as f64 >= PRECEDES * gain => {
                promise = promise.min(*its)
            }
            _ => {}
        }
        ranked.push((promise, finding));
    }
    ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    ranked.into_iter().map(|(_, finding)| finding).collect()
}
