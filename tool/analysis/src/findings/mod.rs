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
use crate::report::{Finding, Report, SkippedRule, Time};
use crate::studies::Study;
use crate::studies::host::HostSamples;
use crate::{Context, Event, Run, sorter};
use pricing::{Proposal, WhatIfs};

/// A finding that would gain less than this share of the run is not raised.
const WORTHWHILE: f64 = 0.05;
/// A finding that gains this share of what a vaguer one would goes before it, or replaces it.
const PRECEDES: f64 = 0.5;
const REPLACES: f64 = 0.85;

/// What a rule needs from a recording.
#[derive(Clone, Copy)]
enum Need {
    Times,
    Calls,
    /// It says where its untimed launches lie, if it has any.
    Gaps,
    /// Counting did not make the kernels run one at a time.
    OwnPace,
    Edges,
}

type Rule = fn(&Report, &[Group]) -> Vec<Proposal>;

/// Where one finding explains another, it is listed first.
#[rustfmt::skip]
const RULES: &[(&[&str], &[Need], Rule)] = {
    use Need::*;
    &[
        (&["repeated-build", "slow-build"], &[Calls], builds::propose),
        (&["allocation-churn"], &[Calls], memory::allocation_churn),
        (&["object-churn"], &[Calls, Edges], memory::object_churn),
        (&["repeated-upload"], &[Calls, Edges, Times], transfers::repeated),
        (&["no-overlap", "wait-per-launch"], &[Calls, Edges, Times, OwnPace], waits::propose),
        (&["tiny-transfers"], &[Calls, Times, Gaps, OwnPace], transfers::tiny),
        (&["transfer-bound"], &[Times], transfers::bound),
        (&["launch-bound"], &[Calls, Times, Gaps, OwnPace], launches::propose),
        (&["imbalance"], &[Times], imbalance::propose),
        (&["idle-gap"], &[Calls, Gaps], gaps::propose),
        (&kernels::CODES, &[Times], kernels::propose),
    ]
};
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

    /// Why the recording does not meet `need`, if it does not.
    fn lack(&self, need: Need, report: &Report, groups: &[Group]) -> Option<&'static str> {
        let (collector, is_sampled) = (&self.collector, report.evidence.analysed.is_sampled);
        let (lacks, cause) = match need {
            Need::Times => (
                groups.iter().all(|it| it.device_ns == 0),
                "no command has times",
            ),
            Need::Calls => (!collector.has_calls(), SkippedRule::NO_CALLS),
            Need::Gaps => (
                collector.lacks_edges() && is_sampled,
                "the recording does not say where its untimed launches lie; record it again",
            ),
            Need::OwnPace => (
                report.serialized,
                "counting ran the kernels one at a time; run without --pmc",
            ),
            Need::Edges => (
                collector.lacks_edges(),
                "the recording does not say what each call waited for; record it with `wavemeter run`",
            ),
        };
        lacks.then_some(cause)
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
            match needs
                .iter()
                .find_map(|need| self.lack(*need, report, &groups))
            {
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
            skip(&["failed-call"], SkippedRule::NO_CALLS);
        }
        if report.counters.is_empty() {
            skip(&COUNTER_RULES, SkippedRule::NO_COUNTERS);
        }
        report.rules_skipped = skipped;

        let what_ifs = WhatIfs::choose(&proposals, &groups, self.collector.grouped_ns());
        let mut outcome = match self.collector.walk(report, what_ifs.edits()) {
            Ok(outcome) => outcome,
            Err(error) => {
                report.findings = faults;
                let warning = sorter::explain("where the time went", &error);
                return report.warnings.push(warning);
            }
        };
        let stretch = &report.evidence.analysed;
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
        let (gain, own) = (finding.gain_ns as f64, promise(&finding));
        let replaces = |cause: &Finding| {
            if cause.code == finding.code {
                PRECEDES
            } else {
                REPLACES
            }
        };
        let earlier = ranked.iter().map(|(_, it)| it);
        let causes = earlier.filter(|it| it.explains(&finding));
        if (causes.clone()).any(|cause| cause.gain_ns as f64 >= replaces(cause) * gain) {
            continue;
        }
        // It follows its causes, but not what they follow: that may have nothing to do with it.
        let first = causes.filter(|cause| cause.gain_ns as f64 >= PRECEDES * own.min(gain));
        let place = first.map(promise).fold(own, f64::min);
        ranked.push((place, finding));
    }
    ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    ranked.into_iter().map(|(_, finding)| finding).collect()
}

/// Nobody reaches an upper bound, so it is ranked as if half of it were to be had.
fn promise(finding: &Finding) -> f64 {
    match finding.gain_ns as f64 {
        _ if finding.caused_others => f64::INFINITY,
        gain if finding.is_upper_bound => gain / 2.0,
        gain => gain,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_finding_does_not_pass_a_large_one_through_a_third() {
        let finding = |code, gain_ns, is_upper_bound, explains| Finding {
            code,
            gain_ns,
            is_upper_bound,
            explains,
            ..Finding::default()
        };
        let findings = vec![
            finding("allocation-churn", 517, false, &["no-overlap"][..]),
            finding("no-overlap", 2000, true, &["idle-gap"]),
            finding("idle-gap", 5220, true, &[]),
        ];
        let codes = Vec::from_iter(rank(findings, 8380).iter().map(|it| it.code));
        assert_eq!(codes, ["idle-gap", "allocation-churn", "no-overlap"]);
    }
}
