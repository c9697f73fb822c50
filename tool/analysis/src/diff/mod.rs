//! "Did my change help?": what differs between two sets of runs, and whether it is more than noise.

mod change;
mod functions;
mod kernels;
mod versions;

pub use change::Change;
pub use functions::HostFunctionDiff;
pub use kernels::KernelDiff;
pub use versions::keep_newest_version;

use crate::report::Timing;
use crate::stats::Durations;
use crate::text::some_of;
use crate::{Class, Error, Event, Report, Run, Slice};
use change::Confidence;
use kernels::Grids;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use wavemeter_recording::Exit;

/// Beside the kernels, the wall time and the copies can fail a comparison.
const OTHER_TESTS: usize = 2;
/// A slowdown that adds less than this share to the time on the device.
const MINOR: f64 = 0.01;
/// A wall time that moved by this many percent is not called noise without evidence.
const STRIKING: f64 = 20.0;
const WALL_TIME: &str = "(wall time)";
const COPIES: &str = "(copies)";

/// What a comparison needs of one run.
pub struct Measured {
    report: Report,
    grids: FxHashMap<std::sync::Arc<str>, Grids>,
    no_grids: Grids,
    /// Of the executable and its libraries, by path.
    build_ids: BTreeMap<Vec<u8>, Vec<u8>>,
    selected: bool,
}

impl Measured {
    pub fn read(run: &Run) -> Result<Self, Error> {
        let mut grids = FxHashMap::<usize, Grids>::default();
        let mut build_ids = BTreeMap::new();
        let report = run.read(|context, event| {
            if let Event::Begin = event {
                let modules = context.source.definitions.modules.values();
                build_ids.extend(modules.map(|it| (it.path.clone(), it.build_id.clone())));
            }
            if let Event::Command(command)
            | Event::Untimed(command, _)
            | Event::Discarded(command, _) = event
                && context.index.subjects[command.subject].class == Class::Kernel
                && command.status.ran()
            {
                grids
                    .entry(command.subject)
                    .or_default()
                    .add(context.index, command, event);
            }
            Ok::<_, Error>(())
        })?;
        let name = |subject: usize| report.index.subjects[subject].name.clone();
        Ok(Self {
            grids: grids.into_iter().map(|(it, its)| (name(it), its)).collect(),
            no_grids: Grids::default(),
            build_ids,
            selected: run.slice().is_some_and(Slice::selects),
            report,
        })
    }

    pub fn report(&self) -> &Report {
        &self.report
    }

    /// A launch that bypassed OpenCL and HIP has counters but no command, and so no grid.
    fn grids(&self, kernel: &str) -> &Grids {
        self.grids.get(kernel).unwrap_or(&self.no_grids)
    }
}

/// `diff --format json` is this, serialized: keys may be added, never renamed.
#[derive(Debug, Serialize)]
pub struct Diff {
    /// The newest run of each side.
    pub old: String,
    pub new: String,
    pub old_runs: usize,
    pub new_runs: usize,
    /// By the wall time if that has changed beyond noise, and else by `totals.device_ns`.
    pub verdict: Verdict,
    /// How the old and the new program ended, if they differ in that. Their times are then not of
    /// the same work, and the verdict is unknown.
    pub exits: Option<[Exit; 2]>,
    /// Pauses left different parts of the two programs unrecorded, so only times per launch compare.
    pub other_window: bool,
    pub time: Time,
    pub totals: Totals,
    pub copies: Vec<Copies>,
    pub memory: Memory,
    pub findings: Vec<FindingDiff>,
    pub host_functions: Vec<HostFunctionDiff>,
    pub kernels: Vec<KernelDiff>,
    /// What is slower by more than both the limit and its noise.
    pub regressions: Vec<String>,
    /// What is slower by more than the limit, with too little evidence to tell that from noise.
    pub unknown: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Slower,
    Faster,
    WithinNoise,
    Unknown,
    /// The grid has changed, so that the launches are not alike.
    Resized,
    Added,
    Removed,
    NotTimed,
}

impl Verdict {
    pub fn of(time: Change) -> Self {
        match time {
            _ if time.is_unknown() => Self::Unknown,
            _ if !time.significant => Self::WithinNoise,
            _ if time.new > time.old => Self::Slower,
            _ => Self::Faster,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Time {
    pub wall_ns: Option<Change>,
    pub device_busy_ns: Option<Change>,
    pub idle_ns: BTreeMap<&'static str, Change>,
}

#[derive(Debug, Serialize)]
pub struct Totals {
    /// Kernels and copies together, whether or not they overlap.
    pub device_ns: Change,
    pub kernel_ns: Change,
    pub copy_ns: Change,
    pub launches: Option<Change>,
    pub copied_bytes: Option<Change>,
}

#[derive(Debug, Serialize)]
pub struct Copies {
    pub kind: String,
    pub calls: Option<Change>,
    pub bytes: Option<Change>,
    pub total_ns: Change,
}

#[derive(Debug, Serialize)]
pub struct Memory {
    pub peak_bytes: Option<Change>,
    pub live_at_exit_bytes: Option<Change>,
}

/// A gain is null on the side where most runs lack the finding.
#[derive(Debug, Serialize)]
pub struct FindingDiff {
    pub code: &'static str,
    pub subject: String,
    pub old_gain_ns: Option<u64>,
    pub new_gain_ns: Option<u64>,
}

/// The change, if there were enough runs to know its noise.
fn known(change: Option<Change>) -> Option<Change> {
    change.filter(|change| change.noise_percent.is_some() || change.significant)
}

/// The runs of the old side and of the new, each with its newest last.
struct Sides<'a> {
    runs: [&'a [Measured]; 2],
    confidence: Confidence,
}

impl<'a> Sides<'a> {
    fn newest(&self) -> [&'a Report; 2] {
        self.runs.map(|runs| &runs[runs.len() - 1].report)
    }

    fn measured(&self, figure: impl Fn(&Report) -> Option<u64>) -> Option<Change> {
        let [old, new] = self.runs.map(|runs| {
            Vec::from_iter(
                runs.iter()
                    .filter_map(|it| Some(figure(&it.report)? as f64)),
            )
        });
        Change::of_runs(&old, &new, self.confidence)
    }

    fn counted(&self, figure: impl Fn(&Report) -> Option<u64>) -> Option<Change> {
        let change = self.measured(figure);
        // Only a slice of a sampled run lacks exact counts.
        let is_estimated = self.any(|report| {
            let kernels = report.kernels.iter().map(|it| &*it.timing);
            let mut all = kernels.chain(report.copies.iter().map(|it| &it.timing));
            all.any(|it| it.estimated_calls.is_some())
        });
        let change = known(change).or(change.map(Change::exact));
        change.map(|it| it.estimated_if(is_estimated))
    }

    fn any(&self, holds: impl Fn(&Report) -> bool) -> bool {
        self.runs.into_iter().flatten().any(|it| holds(&it.report))
    }

    fn summed(&self, parts: impl Fn(&Report) -> Vec<&Timing>) -> Change {
        let total = |report: &Report| Some(sum(parts(report).iter().map(|it| it.weight())));
        let change = known(self.measured(total)).unwrap_or_else(|| {
            let [old, new] = self
                .newest()
                .map(|report| Vec::from_iter(parts(report).iter().map(|it| summand(it))));
            Change::of_sums(&old, &new)
        });
        let is_estimated = |it: &&Timing| it.estimated_total_ns.is_some();
        change.estimated_if(self.any(|report| parts(report).iter().any(is_estimated)))
    }

    fn time(&self) -> Time {
        let is_estimated = self.any(|report| report.time.as_ref().is_some_and(|it| it.estimated));
        let causes = self.newest()[1].time.as_ref().and_then(|it| it.parts());
        let causes = causes
            .into_iter()
            .flatten()
            .map(|it| (it.key, it.label, it.ns));
        let idle = causes.enumerate().filter_map(|(at, (cause, ..))| {
            let part = |report: &Report| report.time.as_ref()?.parts()?[at].ns.value();
            Some((cause, self.measured(part)?.estimated_if(is_estimated)))
        });
        // A run that was not started by us, or a slice of one, has no wall time but this.
        let wall = |report: &Report| match &report.time {
            Some(time) if report.run.slice.is_some() => Some(time.wall_ns),
            time => report.run.wall_ns.or(time.as_ref().map(|it| it.wall_ns)),
        };
        Time {
            wall_ns: self.measured(wall),
            device_busy_ns: self
                .measured(|it| Some(it.time.as_ref()?.device_busy_ns))
                .map(|it| it.estimated_if(is_estimated)),
            idle_ns: idle.collect(),
        }
    }

    fn totals(&self) -> Totals {
        fn kernels(report: &Report) -> impl Iterator<Item = &Timing> {
            report.kernels.iter().map(|kernel| &*kernel.timing)
        }
        fn copies(report: &Report) -> impl Iterator<Item = &Timing> {
            report.copies.iter().map(|copies| &copies.timing)
        }
        Totals {
            device_ns: self.summed(|report| kernels(report).chain(copies(report)).collect()),
            kernel_ns: self.summed(|report| kernels(report).collect()),
            copy_ns: self.summed(|report| copies(report).collect()),
            launches: self.counted(|report| Some(sum(kernels(report).map(Timing::all_calls)))),
            copied_bytes: self
                .counted(|it| Some(sum(it.copies.iter().filter_map(|it| it.size()?.value())))),
        }
    }

    fn copies(&self) -> Vec<Copies> {
        let all = self.runs.into_iter().flatten();
        let kinds = BTreeSet::from_iter(all.flat_map(|it| &it.report.copies).map(|it| &it.kind));
        let compare = |kind: &String| {
            let at = |report: &Report| report.copies.iter().position(|it| it.kind == *kind);
            Copies {
                kind: kind.clone(),
                calls: self
                    .counted(|it| Some(at(it).map_or(0, |at| it.copies[at].timing.all_calls()))),
                bytes: self
                    .counted(|it| at(it).map_or(Some(0), |at| it.copies[at].size()?.value())),
                total_ns: self.summed(|it| Vec::from_iter(at(it).map(|at| &it.copies[at].timing))),
            }
        };
        kinds.into_iter().map(compare).collect()
    }

    fn findings(&self) -> Vec<FindingDiff> {
        let mut gains = BTreeMap::<_, [Vec<u64>; 2]>::new();
        for (side, runs) in self.runs.into_iter().enumerate() {
            for finding in runs.iter().flat_map(|run| &run.report.findings) {
                let key = (finding.code, &finding.subject);
                gains.entry(key).or_default()[side].push(finding.gain_ns);
            }
        }
        let compared = gains
            .into_iter()
            .filter_map(|((code, subject), mut gains)| {
                let [old_gain_ns, new_gain_ns] = [0, 1].map(|side| {
                    let gains = &mut gains[side];
                    gains.sort_unstable();
                    (2 * gains.len() > self.runs[side].len()).then(|| gains[gains.len() / 2])
                });
                old_gain_ns.or(new_gain_ns).map(|_| FindingDiff {
                    code,
                    subject: subject.clone(),
                    old_gain_ns,
                    new_gain_ns,
                })
            });
        let mut findings = Vec::from_iter(compared);
        findings.sort_by_key(|it| std::cmp::Reverse(it.old_gain_ns.max(it.new_gain_ns)));
        findings
    }

    fn warnings(&self) -> Vec<String> {
        let [old, new] = self.newest();
        let mut warnings = Vec::new();
        for (side, runs) in ["old", "new"].into_iter().zip(self.runs) {
            let reports = || runs.iter().map(|run| &run.report);
            if reports().any(|report| report.simulated) {
                warnings.push(format!("the {side} run's GPU is simulated"));
            }
            if reports().any(|report| report.paused) {
                warnings.push(format!(
                    "the {side} run was partly paused; its totals lack that time"
                ));
            }
            let mut said = BTreeSet::new();
            let distinct = reports().flat_map(|report| &report.warnings);
            let distinct = distinct.filter(|warning| said.insert(*warning));
            warnings.extend(distinct.map(|warning| format!("{side} run: {warning}")));
        }
        let [before, after] = [old, new].map(|report| {
            let used = report.devices.iter().filter(|its| its.busy_ns.is_some());
            some_of(BTreeSet::from_iter(used.map(|its| its.name.clone())))
        });
        if before != after && old.empty.is_none() && new.empty.is_none() {
            warnings.push(format!(
                "the runs used different devices: {before} and {after}"
            ));
        }
        if old.counters.is_empty() != new.counters.is_empty() {
            warnings.push(
                "only one run collected counters, which changes how kernels are scheduled".into(),
            );
        }
        warnings
    }
}

/// For [`Change::of_sums`]. A sample favours long launches, so its mean does not hold for all calls.
fn summand(timing: &Timing) -> (u64, &Durations) {
    let estimate = timing.estimated_total_ns.zip(timing.durations.mean());
    let calls = estimate.map(|(total, mean)| (total as f64 / mean).round() as u64);
    (calls.unwrap_or(timing.calls), &timing.durations)
}

fn sum(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, u64::saturating_add)
}

impl Diff {
    /// Each side has its newest run last. `limit` is the percentage beyond which a slowdown is a
    /// regression. Gives `None` if a side has no run.
    pub fn new(old: &[Measured], new: &[Measured], limit: Option<f64>) -> Option<Self> {
        let paths = [old.last()?, new.last()?].map(|run| run.report.run.path.clone());
        let kernels = kernels::compare(old, new);
        let sides = Sides {
            runs: [old, new],
            confidence: Confidence::among(kernels.len() + OTHER_TESTS),
        };
        let (time, totals) = (sides.time(), sides.totals());
        let [before, after] = sides.newest().map(|report| report.run.exit);
        let exits = before.zip(after).filter(|(old, new)| old != new);
        let paused = sides.newest().map(|report| report.paused);
        let other_launches = kernels.iter().any(|it| it.old_calls != it.new_calls);
        let other_window = paused.contains(&true) && other_launches;
        let other_work =
            exits.is_some() || other_window || kernels.iter().any(KernelDiff::does_other_work);
        // Whoever chose some kernels asks about those, and the wall time is not theirs.
        let whole = new.iter().all(|run| !run.selected);
        let decisive = time.wall_ns.filter(|wall| wall.significant && whole);
        let in_doubt = time.wall_ns.is_some_and(|wall| {
            whole && wall.is_unknown() && wall.change_percent.is_none_or(|it| it.abs() > STRIKING)
        });
        let [old_path, new_path] = paths;
        let mut diff = Self {
            old: old_path,
            new: new_path,
            old_runs: old.len(),
            new_runs: new.len(),
            verdict: match Verdict::of(decisive.unwrap_or(totals.device_ns)) {
                _ if exits.is_some() || other_window => Verdict::Unknown,
                Verdict::Slower if other_work => Verdict::Resized,
                Verdict::WithinNoise if in_doubt => Verdict::Unknown,
                Verdict::WithinNoise if totals.device_ns.old + totals.device_ns.new == 0.0 => {
                    Verdict::Unknown
                }
                verdict => verdict,
            },
            exits: exits.map(Into::into),
            other_window,
            time,
            totals,
            copies: sides.copies(),
            memory: Memory {
                // Lower bounds say nothing of a change.
                peak_bytes: sides.counted(|it| {
                    it.memory
                        .as_ref()
                        .filter(|it| it.incomplete.is_none())?
                        .peak_bytes
                }),
                live_at_exit_bytes: sides.counted(|it| it.memory.as_ref()?.live_at_exit_bytes),
            },
            findings: sides.findings(),
            host_functions: sides.host_functions(),
            kernels,
            regressions: Vec::new(),
            unknown: Vec::new(),
            warnings: sides.warnings(),
        };
        if let Some(limit) = limit {
            diff.judge(limit, other_work, whole);
        }
        Some(diff)
    }

    /// A program that does `other_work` than before may well take longer and copy more.
    fn judge(&mut self, limit: f64, other_work: bool, whole: bool) {
        let alike = self.kernels.iter().filter(|it| it.statistic != "total");
        // Without the spread between runs, each minor kernel is one more chance of a false alarm.
        let least = match self.old_runs + self.new_runs {
            ..4 => MINOR * self.totals.device_ns.old,
            _ => 0.0,
        };
        let mut tested = Vec::from_iter(alike.filter_map(|kernel| {
            let mut time = kernel.time?;
            let calls = kernel.compared_calls.unwrap_or(kernel.new_calls);
            time.significant &= (time.new - time.old) * calls as f64 >= least;
            Some((&*kernel.name, time))
        }));
        if !other_work {
            // Copies count by what they add to the device's work, however small they were before.
            let (copies, device) = (self.totals.copy_ns, self.totals.device_ns);
            let matter = 100.0 * (copies.new - copies.old) > limit * device.old;
            tested.extend(matter.then_some((COPIES, copies)));
            tested.extend(
                self.time
                    .wall_ns
                    .filter(|_| whole)
                    .map(|wall| (WALL_TIME, wall)),
            );
        }
        for (name, time) in tested {
            let over = time.new > time.old && time.change_percent.is_none_or(|it| it > limit);
            match time.significant {
                true if over => self.regressions.push(name.into()),
                false if over => self.unknown.push(name.into()),
                _ => {}
            }
        }
    }
}
