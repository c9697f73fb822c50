//! Picks the runs of a directory that repeat its newest one. Pooled with an earlier version of the
//! program, a change in the newest would pass for noise.

use super::Measured;
use super::change::{Change, Confidence};
use crate::report::Timing;
use crate::text::count;
use std::collections::BTreeSet;
use std::ops::Range;

/// Runs whose kernels take this many times as long as others' are not of the same program.
const OTHER_VERSION: f64 = 1.75;
/// A smaller step in the series of runs, in percent, may be the machine's drift.
const LEAST_STEP: f64 = 10.0;
/// A kernel's own times are watched if it has this share of the time in kernels.
const WATCHED_SHARE: f64 = 0.05;

/// Medians leave out what a busy machine adds to a few launches.
fn typical_total(timing: &Timing) -> f64 {
    timing.durations.quantile(0.5).unwrap_or(0) as f64 * timing.all_calls() as f64
}

impl Measured {
    fn programs(&self) -> BTreeSet<u64> {
        let variants = self.report.kernels.iter().flat_map(|it| &it.variants);
        variants.map(|it| it.program).collect()
    }

    fn kernel_ns(&self) -> f64 {
        let kernels = self.report.kernels.iter();
        kernels.map(|it| typical_total(&it.timing)).sum()
    }

    /// A run knows only the files that its call sites lie in, so only those of both are compared.
    fn has_build_of(&self, other: &Self) -> bool {
        let agrees = |(path, id)| other.build_ids.get(path).is_none_or(|its| its == id);
        self.build_ids.iter().all(agrees)
    }
}

/// Removes the `runs` that are not like the last, and gives a sentence for each decision or doubt.
pub fn keep_newest_version(runs: &mut Vec<Measured>) -> Vec<String> {
    let mut notes = Vec::new();
    let Some(newest) = runs.pop() else {
        return notes;
    };
    let mut keep = |runs: &mut Vec<Measured>, cause: &str, is_like: &dyn Fn(&Measured) -> bool| {
        let before = runs.len();
        runs.retain(is_like);
        notes.extend(left_out(before - runs.len(), cause));
    };
    let cause = match newest.report.paused {
        true => "only the newest was partly paused",
        false => "the newest was not paused",
    };
    keep(runs, cause, &|it| it.report.paused == newest.report.paused);
    keep(runs, "the program has been rebuilt since", &|it| {
        it.has_build_of(&newest)
    });
    let mut programs = Vec::from_iter(runs.iter().chain([&newest]).map(Measured::programs));
    let all = programs.len();
    programs.dedup();
    if all > 2 && programs.len() == all {
        notes.push(
            "every run has other kernel source; they count as repeats of a program that generates \
             it, so use --runs 1 if they are versions"
                .into(),
        );
    } else {
        let wanted = newest.programs();
        keep(runs, "the kernels' source has changed since", &|it| {
            it.programs() == wanted
        });
    }
    runs.push(newest);

    let mut older = before_jump(runs);
    while let Some(step) = step(&runs[older..], 2..(runs.len() - older).saturating_sub(1)) {
        older += step;
    }
    runs.drain(..older);
    notes.extend(left_out(older, "the times took a step after them"));
    if runs.len() > 3 && step(runs, runs.len() - 1..runs.len()).is_some() {
        notes.push(
            "the newest run's times differ from the others', and it counts as disturbed; if the \
             program has changed, record it again or use --runs 1"
                .into(),
        );
    }
    notes
}

fn left_out(runs: usize, cause: &str) -> Option<String> {
    (runs > 0).then(|| format!("leaving out {}: {cause}", count(runs as u64, "earlier run")))
}

/// How many runs precede a change that is too large to need repeats as evidence.
fn before_jump(runs: &[Measured]) -> usize {
    let newest = runs.last().map_or(0.0, Measured::kernel_ns);
    let is_near = |ns: f64| ns.max(newest) <= OTHER_VERSION * ns.min(newest);
    let near = runs.iter().rev().map(|run| is_near(run.kernel_ns()));
    // A single run that differs, between others that do not, was only disturbed.
    let near = Vec::from_iter(near.chain([false]));
    let kept = near.windows(2).position(|pair| pair == [false, false]);
    runs.len() - kept.unwrap_or(runs.len())
}

/// The wall time, the time in kernels, and that of each major kernel, over `runs`.
fn series(runs: &[Measured]) -> Vec<Vec<f64>> {
    let Some(newest) = runs.last() else {
        return Vec::new();
    };
    let of = |figure: &dyn Fn(&Measured) -> Option<f64>| runs.iter().map(figure).collect();
    let least = WATCHED_SHARE * newest.kernel_ns();
    let kernels = newest.report.kernels.iter();
    let major = kernels.filter(|it| typical_total(&it.timing) > least);
    let each = major.map(|it| of(&|run| Some(typical_total(&run.report.kernel(&it.name)?.timing))));
    let wall: Option<Vec<f64>> = of(&|run| Some(run.report.run.wall_ns? as f64));
    let whole = [wall, of(&|run| Some(run.kernel_ns()))];
    whole.into_iter().chain(each).flatten().collect()
}

/// Of `places` in `runs`, the one at which the times take the clearest step.
fn step(runs: &[Measured], places: Range<usize>) -> Option<usize> {
    let series = series(runs);
    let confidence = Confidence::among(series.len() * runs.len());
    let steps = places.flat_map(|at| {
        let clarity = move |values: &Vec<f64>| clarity(&values[..at], &values[at..], confidence);
        series.iter().filter_map(clarity).map(move |it| (at, it))
    });
    let clearest = steps.max_by(|a, b| a.1.total_cmp(&b.1));
    clearest.map(|(at, _)| at)
}

/// How many times its noise the step from `before` to `after` is, if it is one.
fn clarity(before: &[f64], after: &[f64], confidence: Confidence) -> Option<f64> {
    let change = Change::of_runs(before, after, confidence).filter(|it| it.significant)?;
    let percent = change.change_percent?.abs();
    // The test ignores the extreme fifths, and so cannot place the step by itself.
    let is_new = |value: &f64| (value - change.new).abs() < (value - change.old).abs();
    let is_placed = !is_new(before.last()?) && after.iter().all(is_new);
    (is_placed && percent > LEAST_STEP).then_some(percent / change.noise_percent?)
}
