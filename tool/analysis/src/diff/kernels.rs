//! Compares each kernel with itself, at the same size.

use super::change::{Change, Confidence};
use super::{Measured, Verdict};
use crate::report::Kernel;
use crate::stats::Durations;
use crate::{Command, Event, Index};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

/// Each kernel's times are also kept apart for this many of its [`Part`]s.
const MAX_PARTS: usize = 32;
/// A part is compared by itself if it has one in so many of the kernel's time, in every run.
const MAJOR: u64 = 4;
/// Numbers of work-items that differ by less than this share are the same.
const SAME_SIZE: f64 = 0.02;

#[derive(Debug, Serialize)]
pub struct KernelDiff {
    pub name: String,
    /// As in the summary.
    pub label: String,
    pub old_calls: u64,
    pub new_calls: u64,
    pub verdict: Verdict,
    /// Nanoseconds, by the statistic that gave the verdict.
    pub time: Option<Change>,
    /// The `median` or `mean` of a launch or, if the grid has changed, the `total` of all.
    pub statistic: &'static str,
    /// If `time` is that of one grid of one variant: how many launches the newest run has of it.
    pub compared_calls: Option<u64>,
    /// Of all launches together.
    pub work_items: Option<Change>,
    /// Means per launch.
    pub counters: BTreeMap<String, Change>,
}

impl KernelDiff {
    /// Whether the grid has changed, and the amount of work with it.
    pub fn does_other_work(&self) -> bool {
        self.verdict == Verdict::Resized && !self.work_items.is_some_and(same_size)
    }
}

/// The sizes that a kernel was launched with in one run.
#[derive(Debug, Default)]
pub(super) struct Grids {
    /// The launches whose grid is known, and their work-items.
    launches: f64,
    work_items: f64,
    /// In the order of their first launches.
    parts: Vec<Part>,
}

/// The launches of one variant with one grid.
#[derive(Debug)]
struct Part {
    /// A hash of the device's name and the program.
    variant: u64,
    grid: [u64; 3],
    times: Durations,
}

impl Grids {
    pub fn add(&mut self, index: &Index, command: &Command, event: Event) {
        let grid = command.raw.shape.geometry.grid;
        let its = &index.variants[command.variant];
        let device = its.device.map(|at| &index.devices[at].device.name);
        let variant = rustc_hash::FxBuildHasher.hash_one((device, its.program));
        let launches = match event {
            Event::Untimed(_, launches) => launches,
            Event::Discarded(_, totals) => totals.timed,
            _ => 1,
        } as f64;
        if !grid.contains(&0) {
            self.launches += launches;
            self.work_items += launches * grid.iter().map(|size| *size as f64).product::<f64>();
        }
        let is_its = |part: &Part| (part.variant, part.grid) == (variant, grid);
        let at = self.parts.iter().position(is_its);
        let at = at.unwrap_or(self.parts.len());
        if at == self.parts.len() && at < MAX_PARTS {
            let times = Durations::default();
            self.parts.push(Part {
                variant,
                grid,
                times,
            });
        }
        if let Some(Part { times, .. }) = self.parts.get_mut(at) {
            match (event, command.status.duration()) {
                (Event::Discarded(_, totals), _) => times.merge(&Durations::of_totals(totals)),
                (_, Some(duration)) => times.add(duration),
                _ => {}
            }
        }
    }

    /// The work-items of so many launches like these.
    fn work_items(&self, launches: u64) -> f64 {
        self.work_items * (launches as f64 / self.launches.max(1.0))
    }

    fn has(&self, variant: u64) -> bool {
        self.parts.iter().any(|part| part.variant == variant)
    }

    /// The parts that could be `part` of another run. An edit gives a program another hash, so one
    /// that is not among those which all runs have `shared` goes by its number of launches.
    fn like(&self, part: &Part, shared: &[u64]) -> Vec<&Part> {
        let is_like = |it: &&Part| match shared.contains(&part.variant) {
            true => it.variant == part.variant,
            false => !shared.contains(&it.variant) && it.times.count() == part.times.count(),
        };
        let all = self.parts.iter().filter(|it| it.grid == part.grid);
        all.filter(is_like).collect()
    }
}

/// A kernel in each run of one side that has it.
type Side<'a> = Vec<(&'a Kernel, &'a Grids)>;

fn same_size(change: Change) -> bool {
    (change.new - change.old).abs() <= SAME_SIZE * change.old
}

/// In the order of the newest new run, and then those that are gone.
pub(super) fn compare(old: &[Measured], new: &[Measured]) -> Vec<KernelDiff> {
    let mut positions = FxHashMap::default();
    let mut kernels: Vec<(&str, [Side; 2])> = Vec::new();
    for (side, runs) in [(1, new), (0, old)] {
        for run in runs.iter().rev() {
            for kernel in &run.report.kernels {
                let position = *positions.entry(&kernel.name).or_insert_with(|| {
                    kernels.push((&kernel.name, Default::default()));
                    kernels.len() - 1
                });
                kernels[position].1[side].push((kernel, run.grids(&kernel.name)));
            }
        }
    }
    let tests = kernels.len() + super::OTHER_TESTS;
    let compared = kernels.iter().map(|(name, sides)| one(name, sides, tests));
    compared.collect()
}

fn one(name: &str, sides: &[Side; 2], tests: usize) -> KernelDiff {
    let across = |figure: &dyn Fn(&Kernel, &Grids) -> Option<f64>| {
        let [old, new] = sides.each_ref().map(|runs| {
            Vec::from_iter(
                runs.iter()
                    .filter_map(|(kernel, grids)| figure(kernel, grids)),
            )
        });
        Change::of_runs(&old, &new, Confidence::among(tests))
    };
    let [old_calls, new_calls] = sides.each_ref().map(|runs| {
        let mut calls = Vec::from_iter(runs.iter().map(|(kernel, _)| kernel.timing.all_calls()));
        calls.sort_unstable();
        calls.get(calls.len() / 2).copied().unwrap_or(0)
    });
    let mut diff = KernelDiff {
        name: name.into(),
        label: sides
            .iter()
            .rev()
            .flatten()
            .next()
            .map_or(name, |(it, _)| it.label())
            .into(),
        old_calls,
        new_calls,
        verdict: match sides[0].is_empty() {
            true => Verdict::Added,
            false => Verdict::Removed,
        },
        time: None,
        statistic: "median",
        compared_calls: None,
        work_items: across(&|it, grids| Some(grids.work_items(it.timing.all_calls())))
            .map(Change::exact),
        counters: BTreeMap::new(),
    };
    let (Some((old, _)), Some((new, _))) = (sides[0].first(), sides[1].first()) else {
        return diff;
    };
    let per_launch = across(&|_, grids| Some(grids.work_items(1)));
    let whole = each_run(sides, |kernel, _| Some(&kernel.timing.durations));
    let whole = whole.filter(|_| per_launch.is_some_and(same_size));
    if let Some(compared) = most_telling(whole, major_parts(sides), tests) {
        (diff.time, diff.statistic) = (compared.time, compared.statistic);
        diff.compared_calls = Some(compared.calls).filter(|it| *it < new.timing.durations.count());
        diff.verdict = diff.time.map_or(Verdict::NotTimed, Verdict::of);
    } else {
        let between_runs = across(&|kernel, _| Some(kernel.timing.weight() as f64));
        let [old, new] = [old, new].map(|it| [super::summand(&it.timing)]);
        let total = super::known(between_runs).unwrap_or(Change::of_sums(&old, &new));
        let mut timings = sides.iter().flatten().map(|(kernel, _)| &kernel.timing);
        diff.time = Some(total.estimated_if(timings.any(|it| it.estimated_total_ns.is_some())));
        (diff.verdict, diff.statistic) = (Verdict::Resized, "total");
    }
    for (counter, before) in &old.values.per_launch {
        let between_runs = across(&|it, _| Some(it.values.per_launch.get(counter)?.mean));
        let after = new.values.per_launch.get(counter);
        let change = super::known(between_runs).or_else(|| Change::of_means(before, after?));
        diff.counters.extend(change.map(|it| (counter.clone(), it)));
    }
    diff
}

/// Some launches in each run of each side, the newest first.
type Times<'a> = [Vec<&'a Durations>; 2];

fn each_run<'a>(
    sides: &[Side<'a>; 2],
    pick: impl Fn(&'a Kernel, &'a Grids) -> Option<&'a Durations>,
) -> Option<Times<'a>> {
    let [old, new] = sides.each_ref().map(|runs| {
        let picked = runs.iter().map(|(kernel, grids)| pick(kernel, grids));
        picked.collect::<Option<Vec<_>>>()
    });
    Some([old?, new?])
}

/// The parts that are major in every run, the largest first.
fn major_parts<'a>(sides: &[Side<'a>; 2]) -> Vec<Times<'a>> {
    let newest = sides[1][0].1;
    let mut shared = Vec::from_iter(newest.parts.iter().map(|part| part.variant));
    shared.retain(|variant| sides.iter().flatten().all(|(_, run)| run.has(*variant)));
    let mut major = Vec::from_iter(newest.parts.iter().filter_map(|part| {
        let alike = newest.like(part, &shared);
        let place = alike.iter().position(|it| it.variant == part.variant)?;
        each_run(sides, |kernel, grids| {
            let its = Some(grids.like(part, &shared)).filter(|it| it.len() == alike.len())?[place];
            (its.times.total >= kernel.timing.total_ns() / MAJOR).then_some(&its.times)
        })
    }));
    major.sort_by_key(|[_, new]| std::cmp::Reverse(new[0].total));
    major
}

struct Compared {
    time: Option<Change>,
    statistic: &'static str,
    calls: u64,
}

/// Many light launches can hide what happened to a few heavy ones. So a part that has changed speaks
/// for a kernel that as a whole has not, and of those that are slower, the one that grew most.
fn most_telling(whole: Option<Times>, parts: Vec<Times>, tests: usize) -> Option<Compared> {
    let all = whole.as_ref().map(|[_, new]| new[0].count());
    let parts = parts
        .into_iter()
        .filter(|[_, new]| Some(new[0].count()) != all);
    let candidates = Vec::from_iter(whole.into_iter().chain(parts));
    let compared = candidates.iter().map(|times| {
        let (time, statistic) = launch_time(times, tests * candidates.len());
        let calls = times[1][0].count();
        Compared {
            time,
            statistic,
            calls,
        }
    });
    compared.min_by_key(|it| match it.time.map(Verdict::of) {
        Some(Verdict::Slower) => {
            -1 - (100.0 * it.time.and_then(|it| it.growth()).unwrap_or(0.0)) as i64
        }
        Some(Verdict::Faster) => 1,
        _ => 2,
    })
}

/// Medians ignore the outliers of a busy machine; means notice a slowdown of only some launches.
fn launch_time(times: &Times, tests: usize) -> (Option<Change>, &'static str) {
    let across = |figure: fn(&Durations) -> Option<f64>, tests| {
        let [old, new] = times
            .each_ref()
            .map(|runs| Vec::from_iter(runs.iter().filter_map(|times| figure(times))));
        super::known(Change::of_runs(&old, &new, Confidence::among(tests)))
    };
    let (old, new) = (times[0][0], times[1][0]);
    let medians = across(|times| Some(times.quantile(0.5)? as f64), tests);
    let Some(medians) = medians.or_else(|| Change::of_medians(old, new)) else {
        // Launches that were written over have a mean and no percentiles.
        let one_each = |(old, new)| Change::of_runs(&[old], &[new], Confidence::among(tests));
        let means =
            across(Durations::mean, tests).or_else(|| one_each(old.mean().zip(new.mean())?));
        return (means, means.map_or("median", |_| "mean"));
    };
    // The second test must be the stricter, or it would double the false alarms.
    let means = across(Durations::mean, 20 * tests);
    let means = means.or_else(|| Change::of_means(&old.moments, &new.moments));
    // With many launches the mean is so exact that any drift between runs would count.
    let beyond_drift = |means: &Change| {
        let drift = medians.noise_percent.map(|it| it / 100.0 * medians.old);
        means.significant && drift.is_some_and(|drift| (means.new - means.old).abs() > drift)
    };
    match means.filter(beyond_drift) {
        Some(means) if !medians.significant => (Some(means), "mean"),
        Some(means) if means.growth() > medians.growth().map(|it| 2.0 * it) => {
            (Some(means), "mean")
        }
        _ => (Some(medians), "median"),
    }
}
