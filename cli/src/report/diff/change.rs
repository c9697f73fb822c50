//! The change in one figure, and the noise that it has to exceed.

use serde::Serialize;
use wavemeter_analysis::model::Timing;
use wavemeter_analysis::stats::Moments;

/// Differences within this many standard errors are noise.
const STANDARD_ERRORS: f64 = 3.0;

#[derive(Clone, Copy, Serialize)]
pub struct Change {
    pub old: f64,
    pub new: f64,
    /// Null for a change from zero.
    pub change_percent: Option<f64>,
    /// Null when each side has a single launch.
    pub noise_percent: Option<f64>,
    pub significant: bool,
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
            significant: (new - old).abs() > noise.unwrap_or(0.0),
        }
    }

    /// Welch's test. The allowance grows for few launches, about as Student's t does.
    pub fn of_means(old: &Moments, new: &Moments) -> Option<Self> {
        let fewest = old.count.min(new.count);
        let error = (old.variance() / old.count as f64 + new.variance() / new.count as f64).sqrt();
        let allowance = STANDARD_ERRORS * (1.0 + 4.0 / fewest.saturating_sub(1).max(1) as f64);
        let noise = (old.count + new.count > 2).then_some(allowance * error);
        (fewest > 0).then(|| Self::new(old.mean, new.mean, noise))
    }

    /// Each median may lie anywhere in its confidence interval. That is widened to the quartiles,
    /// since runs of one program differ about as much as the launches within a run.
    pub fn of_medians(old: &Timing, new: &Timing) -> Option<Self> {
        let (before, after) = (old.p50_ns?, new.p50_ns?);
        let reach = |timing: &Timing, upwards: bool| {
            let margin = (STANDARD_ERRORS * 0.5 / (timing.timed_calls as f64).sqrt()).max(0.25);
            let bound =
                timing
                    .durations
                    .quantile(if upwards { 0.5 + margin } else { 0.5 - margin })?;
            Some(bound.abs_diff(timing.p50_ns?) as f64)
        };
        let noise = reach(old, after > before)? + reach(new, after <= before)?;
        let noise = (old.timed_calls + new.timed_calls > 2).then_some(noise);
        Some(Self::new(before as f64, after as f64, noise))
    }

    /// How much worse, in percent, if that is beyond noise.
    pub fn growth(&self) -> Option<f64> {
        (self.significant && self.new > self.old)
            .then(|| self.change_percent.unwrap_or(f64::INFINITY))
    }
}
