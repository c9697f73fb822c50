//! From a rule's proposal to a finding: which what-ifs to walk, and what they gained.

use super::WORTHWHILE;
use crate::Site;
use crate::causes::{Change, Edit, Group, Outcome};
use crate::report::{Finding, FindingSite, Report};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Each what-if adds to the time of every step of the walk.
const MAX_WHAT_IFS: usize = 48;
const MAX_SITES: usize = 8;
/// A site that could gain less than this share of the run is not priced by itself.
const WORTH_A_SITE: f64 = 0.01;

/// A change to one group, and the site where the program would be changed for it.
#[derive(Clone, Copy)]
pub struct Part {
    pub site: Option<usize>,
    pub group: usize,
    pub change: Change,
}

/// The changes that `change` gives, each at its group's own site.
pub fn select(groups: &[Group], mut change: impl FnMut(&Group) -> Option<Change>) -> Vec<Part> {
    let parts = groups.iter().enumerate().filter_map(|(group, it)| {
        let (site, change) = (it.key.site, change(it)?);
        Some(Part {
            site,
            group,
            change,
        })
    });
    parts.collect()
}

type Wording = Box<dyn FnOnce(&Priced) -> Option<Finding>>;

pub struct Proposal {
    code: &'static str,
    parts: Vec<Part>,
    word: Wording,
}

impl Proposal {
    /// An edit that is not worth a what-if has a gain of 0. `word` may add to that.
    pub fn new(
        code: &'static str,
        parts: Vec<Part>,
        word: impl FnOnce(&Priced) -> Option<Finding> + 'static,
    ) -> Self {
        let word = Box::new(word);
        Self { code, parts, word }
    }

    /// A proposal, unless there is nothing to change.
    pub fn of(
        code: &'static str,
        parts: Vec<Part>,
        word: impl FnOnce(&Priced) -> Option<Finding> + 'static,
    ) -> Option<Self> {
        (!parts.is_empty()).then(|| Self::new(code, parts, word))
    }
}

/// A proposal after the walk.
pub struct Priced<'a> {
    pub report: &'a Report,
    pub outcome: &'a Outcome,
    pub groups: &'a [Group],
    pub gain_ns: u64,
    code: &'static str,
    /// Those at the site with the largest gain come first, and among them the largest.
    pub parts: Vec<Part>,
    sites: Vec<(Option<usize>, u64)>,
}

impl<'a> Priced<'a> {
    /// The groups that the edit changes, the most telling first.
    pub fn changed(&self) -> impl Iterator<Item = &'a Group> + Clone {
        self.parts.iter().map(|part| &self.groups[part.group])
    }

    pub fn sum(&self, of: impl Fn(&Group) -> u64) -> u64 {
        self.changed().map(of).fold(0, u64::saturating_add)
    }

    /// A group's function if its calls have records, or else its kind of command.
    pub fn name(&self, group: &Group) -> &'a str {
        let index = &self.report.index;
        let function = group.key.function.map(|it| &*index.functions[it].name);
        let subject = group.key.subject.map(|it| &*index.subjects[it].name);
        function.or(subject).unwrap_or("a call")
    }

    pub fn finding(&self, subject: &str, message: String, remedy: impl Into<String>) -> Finding {
        let site = |(site, gain_ns): &(Option<usize>, u64)| {
            let (site, gain_ns) = (self.report.index.site(*site)?, *gain_ns);
            Some(FindingSite { site, gain_ns })
        };
        let sites = Vec::from_iter(self.sites.iter().filter_map(site));
        Finding {
            code: self.code,
            subject: subject.into(),
            gain_ns: self.gain_ns,
            site: sites.first().map(|it| it.site.clone()),
            sites,
            message,
            remedy: remedy.into(),
            span: self.changed().next().map(|it| it.longest),
            ..Finding::default()
        }
    }

    /// For a fix that removes the lines of the finding's sites from a loop. A library may spend more
    /// around its calls than in them, say on generating source code, and samples show that.
    pub fn with_library_code(&self, mut finding: Finding) -> Finding {
        let kernels = self.report.kernels.iter();
        let launch_sites = kernels.flat_map(|it| &it.sites);
        for it in &mut finding.sites {
            let is_here = |own: &Site| {
                own.line.is_some() && (&own.file, own.line) == (&it.site.file, it.site.line)
            };
            let functions = self.report.host.functions.iter();
            let around = functions.filter(|own| own.inside.is_some() && is_here(&own.site));
            let around_ns: u64 = around.map(|own| own.ns).sum();
            // What the same line spends on its launches stays.
            finding.is_upper_bound |=
                around_ns > it.gain_ns && launch_sites.clone().any(|own| is_here(&own.site));
            it.gain_ns += around_ns;
            finding.gain_ns += around_ns;
        }
        finding
    }
}

/// For one proposal: the what-if of its whole edit, and of each site's part of it.
#[derive(Default)]
struct Plan {
    whole: Option<usize>,
    sites: Vec<(Option<usize>, usize)>,
}

pub struct WhatIfs {
    edits: Vec<Edit>,
    plans: Vec<Plan>,
}

impl WhatIfs {
    /// Whole edits go before single sites, and within each those that could gain more.
    pub fn choose(proposals: &[Proposal], groups: &[Group], run_ns: u64) -> Self {
        let mut wanted = Vec::new();
        for (position, proposal) in proposals.iter().enumerate() {
            let mut sites = BTreeMap::<Option<usize>, f64>::new();
            for part in &proposal.parts {
                *sites.entry(part.site).or_default() += part.change.ceiling_ns(&groups[part.group]);
            }
            let ceiling: f64 = sites.values().sum();
            if ceiling < WORTHWHILE * run_ns as f64 || sites.is_empty() {
                continue;
            }
            wanted.push((false, Reverse(ceiling as u64), position, None));
            let mut sites = Vec::from_iter(sites);
            sites.sort_by_key(|(_, ceiling)| Reverse(*ceiling as u64));
            let worth = sites
                .iter()
                .filter(|(_, ns)| *ns >= WORTH_A_SITE * run_ns as f64);
            let worth = worth.take(MAX_SITES).count().max(1);
            let each = |(site, ns): &(_, f64)| (true, Reverse(*ns as u64), position, Some(*site));
            wanted.extend(sites[..worth].iter().map(each));
        }
        wanted.sort();
        let mut chosen = Self {
            edits: Vec::new(),
            plans: Vec::from_iter(proposals.iter().map(|_| Plan::default())),
        };
        for (.., position, site) in wanted {
            let parts = proposals[position].parts.iter();
            let parts = parts.filter(|part| site.is_none_or(|site| site == part.site));
            let edit = Vec::from_iter(parts.map(|part| (part.group, part.change)));
            let known = chosen.edits.iter().position(|it| *it == edit);
            let what_if = known.unwrap_or(chosen.edits.len());
            if what_if == MAX_WHAT_IFS {
                continue;
            }
            chosen.edits.extend(known.is_none().then_some(edit));
            match site {
                Some(site) => chosen.plans[position].sites.push((site, what_if)),
                None => chosen.plans[position].whole = Some(what_if),
            }
        }
        chosen
    }

    pub fn edits(&self) -> &[Edit] {
        &self.edits
    }

    pub fn word(
        &self,
        proposals: Vec<Proposal>,
        report: &Report,
        groups: &[Group],
        outcome: &Outcome,
    ) -> Vec<Finding> {
        let priced = proposals
            .into_iter()
            .zip(&self.plans)
            .filter_map(|(proposal, plan)| {
                let Proposal {
                    code,
                    mut parts,
                    word,
                } = proposal;
                let gain_ns = plan.whole.map_or(0, |what_if| outcome.gains[what_if]);
                let mut sites = Vec::from_iter(
                    plan.sites
                        .iter()
                        .map(|(site, it)| (*site, outcome.gains[*it])),
                );
                sites.sort_by_key(|(_, gain)| Reverse(*gain));
                // Where single sites explain little, they gain only together, and all are needed.
                if sites.iter().map(|(_, gain)| gain).sum::<u64>() >= gain_ns / 2 {
                    sites.truncate(
                        sites
                            .partition_point(|(_, gain)| *gain > gain_ns / 50)
                            .max(1),
                    );
                }
                parts.sort_by_cached_key(|part| {
                    let place = sites.iter().position(|(site, _)| *site == part.site);
                    let ceiling = part.change.ceiling_ns(&groups[part.group]) as u64;
                    (place.unwrap_or(usize::MAX), Reverse(ceiling))
                });
                if sites.is_empty() {
                    sites.extend(parts.first().map(|part| (part.site, gain_ns)));
                }
                word(&Priced {
                    report,
                    outcome,
                    groups,
                    gain_ns,
                    code,
                    parts,
                    sites,
                })
            });
        priced.collect()
    }
}
