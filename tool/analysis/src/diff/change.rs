//! The change in one figure, and the noise that it has to exceed.
//!
//! The spread between runs is the true noise. With one run on each side, the spread between its
//! launches has to stand in for that.

use crate::stats::{Durations, Moments};
use serde::Serialize;

/// Within one run, differences of this many standard errors are noise.
const STANDARD_ERRORS: f64 = 3.0;
/// Fewer launches than this say nothing about their own noise.
const FEWEST_LAUNCHES: u64 = 3;
/// Launches shorter than this may take twice as long in the next run, however steady in each.
const JITTER_NS: u64 = 1_000;
/// Percentiles are rounded, so two medians may differ by this much for no other reason.
const ROUNDING: f64 = 0.008;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change {
    pub old: f64,
    pub new: f64,
    /// Null for a change from zero.
    pub change_percent: Option<f64>,
    /// Null when there is too little evidence to tell, and for a change from zero.
    pub noise_percent: Option<f64>,
    pub significant: bool,
    /// A run on either side was sampled, so that its figure is an estimate.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

/// How sure a test between runs must be, in standard deviations of a normal distribution.
#[derive(Clone, Copy)]
pub(super) struct Confidence(f64);

impl Confidence {
    /// Lets about one comparison in a hundred raise a false alarm in any of its `tests`.
    pub fn among(tests: usize) -> Self {
        Self((2.25_f64.powi(2) + 2.0 * (tests.max(1) as f64).ln()).sqrt())
    }

    /// The same in Student's distribution, by Wallace's approximation.
    fn student(self, freedom: f64) -> f64 {
        let normal = self.0 * (8.0 * freedom + 3.0) / (8.0 * freedom + 1.0);
        (freedom * (normal * normal / freedom).exp_m1()).sqrt()
    }
}

/// One figure of several runs, on a logarithmic scale and without its extreme fifths.
struct Trimmed {
    /// The geometric mean.
    centre: f64,
    kept: f64,
    /// Of all values, with the extremes moved in to the last that were kept.
    squares: f64,
}

impl Trimmed {
    fn of(values: &[f64]) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let kept = &sorted[values.len() / 5..values.len() - values.len() / 5];
        let (least, greatest) = (*kept.first()?, *kept.last()?);
        let scale = |value: f64| value.signum() * value.abs().ln_1p();
        let (mut inner, mut all) = (Moments::default(), Moments::default());
        kept.iter().for_each(|value| inner.add(scale(*value)));
        (values.iter()).for_each(|value| all.add(scale(value.clamp(least, greatest))));
        Some(Self {
            centre: (inner.mean.signum() * inner.mean.abs().exp_m1()).clamp(least, greatest),
            kept: kept.len() as f64,
            squares: all.variance() * (values.len() - 1) as f64,
        })
    }
}

impl Change {
    fn new(old: f64, new: f64, noise: Option<f64>) -> Self {
        let relative =
            |amount: f64| Some(100.0 * amount / old.abs()).filter(|percent| percent.is_finite());
        Self {
            old,
            new,
            change_percent: if old == new {
                Some(0.0)
            } else {
                relative(new - old)
            },
            noise_percent: noise.and_then(relative),
            significant: noise.is_some_and(|noise| (new - old).abs() > noise),
            estimated: false,
        }
    }

    pub(super) fn estimated_if(self, estimated: bool) -> Self {
        Self { estimated, ..self }
    }

    /// Yuen's test, on one value from each run. One disturbed run in five does not blunt it.
    /// With fewer than four runs in all, the noise is unknown.
    pub(super) fn of_runs(old: &[f64], new: &[f64], confidence: Confidence) -> Option<Self> {
        let (old, new) = (Trimmed::of(old)?, Trimmed::of(new)?);
        let freedom = old.kept + new.kept - 2.0;
        let variance = (old.squares + new.squares) / freedom * (1.0 / old.kept + 1.0 / new.kept);
        let noise = (freedom >= 2.0).then(|| {
            let margin = (confidence.student(freedom) * variance.sqrt()).max(ROUNDING);
            let towards_new = margin.copysign(new.centre - old.centre);
            (old.centre.abs() + 1.0) * towards_new.exp_m1().abs()
        });
        Some(Self::new(old.centre, new.centre, noise))
    }

    /// For what a program does the same each time, such as the bytes that it copies.
    pub(super) fn exact(self) -> Self {
        Self::new(self.old, self.new, Some(0.0))
    }

    /// Welch's test. The allowance grows for few launches, about as Student's t does.
    pub(super) fn of_means(old: &Moments, new: &Moments) -> Option<Self> {
        let fewest = old.count.min(new.count);
        let error = (old.variance() / old.count as f64 + new.variance() / new.count as f64).sqrt();
        let allowance = STANDARD_ERRORS * (1.0 + 4.0 / fewest.saturating_sub(1).max(1) as f64);
        let noise = (fewest > 1).then_some(allowance * error);
        (fewest > 0).then(|| Self::new(old.mean, new.mean, noise))
    }

    pub(super) fn of_medians(old: &Durations, new: &Durations) -> Option<Self> {
        let (before, after) = (old.quantile(0.5)?, new.quantile(0.5)?);
        let noise = reach(old, after > before).zip(reach(new, after <= before));
        let least = before.min(after).min(JITTER_NS) as f64;
        let noise = noise.map(|(old, new)| (old + new).max(least));
        Some(Self::new(before as f64, after as f64, noise))
    }

    /// The sum of several kinds of command, each with its number of calls, in one run a side.
    ///
    /// Disturbances only add time. So the smaller side counts in full, and the larger only with
    /// what its typical commands prove.
    pub(super) fn of_sums(old: &[(u64, &Durations)], new: &[(u64, &Durations)]) -> Self {
        let total = |(calls, durations): &(u64, &Durations)| {
            *calls as f64 * durations.mean().unwrap_or(0.0)
        };
        let bound = |part: &(u64, &Durations), upwards| {
            let (calls, median) = (part.0 as f64, part.1.quantile(0.5).unwrap_or(0) as f64);
            match (reach(part.1, upwards), upwards) {
                (Some(reach), true) => total(part).max(calls * (median + reach)),
                (Some(reach), false) => total(part).min(calls * (median - reach)).max(0.0),
                (None, true) => 2.0 * total(part),
                (None, false) => 0.0,
            }
        };
        let [before, after] =
            [old, new].map(|parts| parts.iter().map(total).fold(0.0, |a, b| a + b));
        let (smaller, larger) = if after > before {
            (old, new)
        } else {
            (new, old)
        };
        let at_most: f64 = smaller.iter().map(|part| bound(part, true)).sum();
        let at_least: f64 = larger.iter().map(|part| bound(part, false)).sum();
        let noise = (at_most - before.min(after)) + (before.max(after) - at_least);
        let known = (larger.iter()).any(|(_, durations)| durations.count() >= FEWEST_LAUNCHES);
        Self::new(before, after, known.then_some(noise))
    }

    /// How much worse, in percent, if that is beyond noise.
    pub fn growth(&self) -> Option<f64> {
        (self.significant && self.new > self.old)
            .then(|| self.change_percent.unwrap_or(f64::INFINITY))
    }

    /// Whether there was too little evidence to tell the change from noise.
    pub fn is_unknown(&self) -> bool {
        !self.significant && self.noise_percent.is_none() && self.old != self.new
    }
}

/// How far the median of another run may lie from this one's. It is the confidence interval,
/// widened to the quartile, since runs differ about as much as the launches within a run.
fn reach(durations: &Durations, upwards: bool) -> Option<f64> {
    let count = Some(durations.count()).filter(|count| *count >= FEWEST_LAUNCHES)? as f64;
    let margin = (STANDARD_ERRORS * 0.5 / count.sqrt()).max(0.25);
    let bound = durations.quantile(if upwards { 0.5 + margin } else { 0.5 - margin })?;
    // A few launches have not yet shown their whole range.
    let allowance = 1.0 + 3.0 / (count - 1.0);
    Some(allowance * bound.abs_diff(durations.quantile(0.5)?) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_quantiles_are_close_to_the_tables() {
        for (freedom, tabled) in [(2.0, 6.965), (4.0, 3.747), (8.0, 2.896), (30.0, 2.457)] {
            let ratio = Confidence(2.326).student(freedom) / tabled;
            assert!((0.99..1.09).contains(&ratio), "{freedom}: {ratio}");
        }
    }

    /// Runs that differ by a few percent, of which one in twenty is disturbed by up to 30%.
    #[test]
    fn five_runs_a_side_meet_both_rates() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut runs = |typical: f64| {
            [(); 5].map(|()| {
                let disturbance = 0.3 * random.f64() * f64::from(random.u8(..20) == 0);
                typical * (1.0 + 0.04 * (random.f64() + random.f64()) + disturbance)
            })
        };
        let mut alarms = |new, tests| {
            let one = |_: &u32| {
                (0..tests).any(|_| {
                    let change = Change::of_runs(&runs(1e4), &runs(new), Confidence::among(8));
                    change.unwrap().growth().is_some()
                })
            };
            (0..2000).filter(one).count() as f64 / 2000.0
        };
        let (false_alarms, caught) = (alarms(1e4, 8), alarms(1.2e4, 1));
        assert!(false_alarms < 0.02, "{false_alarms}");
        assert!(caught > 0.95, "{caught}");
    }
}
