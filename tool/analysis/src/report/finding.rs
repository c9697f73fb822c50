//! A reason why the program is slow.

use super::Quantity;
use crate::{Site, Span};
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    /// The rule, such as `repeated-build`.
    pub code: &'static str,
    /// The kernel, function or kind of copy that it is about.
    pub subject: String,
    /// What fixing it would take off the time of the run without wavemeter.
    pub gain_ns: u64,
    /// The gain supposes that all of this time can go, which the recording cannot show.
    pub is_upper_bound: bool,
    /// The first of `sites`.
    pub site: Option<Site>,
    /// The largest gain first.
    pub sites: Vec<FindingSite>,
    /// The evidence.
    pub message: String,
    pub remedy: String,
    /// A time at which it shows.
    #[serde(skip)]
    pub span: Option<Span>,
    /// The codes of vaguer findings that the same fix would remove.
    #[serde(skip)]
    pub explains: &'static [&'static str],
    /// It is a failure from which others followed.
    #[serde(skip)]
    pub caused_others: bool,
}

impl Finding {
    /// A fault is raised whatever it costs.
    pub fn is_fault(&self) -> bool {
        matches!(self.code, "failed-call" | "leak")
    }

    /// `ns` as a gain of this finding or of one of its sites.
    pub fn gain(&self, ns: u64) -> Quantity {
        match self.is_upper_bound {
            true => Quantity::AtMost(ns),
            false => Quantity::estimate(ns),
        }
    }

    /// Whether the fix for this would also do for `other`.
    pub(crate) fn explains(&self, other: &Self) -> bool {
        let is_of_a_kernel = self.explains == ["hot-kernel"] && self.code != "imbalance";
        self.explains.contains(&other.code) && (!is_of_a_kernel || self.subject == other.subject)
    }

    pub(crate) fn scaled(mut self, factor: f64) -> Self {
        let gains = self.sites.iter_mut().map(|site| &mut site.gain_ns);
        for gain in gains.chain([&mut self.gain_ns]) {
            *gain = (*gain as f64 * factor) as u64;
        }
        self
    }
}

/// A place where a finding shows, and what fixing it there alone would gain.
#[derive(Clone, Debug, Serialize)]
pub struct FindingSite {
    #[serde(flatten)]
    pub site: Site,
    pub gain_ns: u64,
}

impl FindingSite {
    /// The list for a finding that has at most one site.
    pub(crate) fn only(site: &Option<Site>, gain_ns: u64) -> Vec<Self> {
        Vec::from_iter(site.clone().map(|site| Self { site, gain_ns }))
    }
}

/// A rule that could not run.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SkippedRule {
    pub code: &'static str,
    pub cause: &'static str,
}

impl SkippedRule {
    pub const NO_CALLS: &str = "the trace has no calls, which say why the device was idle; rocprofv3 adds them with --hip-trace";
    /// This is the usual case, and no news to the reader of a summary.
    pub const NO_COUNTERS: &str = "the counters of speed-of-light were not collected";
}
