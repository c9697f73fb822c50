//! How much faster a variant is, from launches that took turns with the unchanged one.

use serde::Serialize;
use wavemeter_capture::RunTotals;

/// Smaller gains come and go with the placement of code and data.
const LEAST_GAIN: f64 = 1.03;
/// With fewer pairs, even their extremes do not bound the median with 95% confidence.
pub const FEWEST_PAIRS: usize = 6;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Speedup {
    /// The median of the pairs' ratios.
    pub speedup: f64,
    /// The 95% confidence interval of that median; `None` with too few pairs.
    pub speedup_range: Option<[f64; 2]>,
}

pub fn median(times: impl IntoIterator<Item = u64>) -> Option<u64> {
    let mut times = Vec::from_iter(times);
    times.sort_unstable();
    times.get(times.len() / 2).copied()
}

/// From the 10th percentile to the 90th.
pub fn usual_range(mut times: Vec<u64>) -> Option<[u64; 2]> {
    times.sort_unstable();
    let tenth = times.len() / 10;
    Some([*times.get(tenth)?, times[times.len() - 1 - tenth]])
}

impl Speedup {
    /// Each pair is the time of the unchanged launch, and that of the variant.
    pub(crate) fn of(pairs: &[[u64; 2]]) -> Option<Self> {
        let ratio = |[base, variant]: &[u64; 2]| *base.max(&1) as f64 / *variant.max(&1) as f64;
        let mut ratios = Vec::from_iter(pairs.iter().map(ratio));
        ratios.sort_by(f64::total_cmp);
        // The sign test's interval assumes nothing about the noise, which has long tails.
        let count = ratios.len() as f64;
        let outside = ((count - 1.96 * count.sqrt() - 1.0) / 2.0).max(0.0) as usize;
        let range = || [ratios[outside], ratios[ratios.len() - 1 - outside]];
        Some(Self {
            speedup: *ratios.get(ratios.len().saturating_sub(1) / 2)?,
            speedup_range: (ratios.len() >= FEWEST_PAIRS).then(range),
        })
    }

    /// What the whole program gains, if the captured launch took `original_ns` there.
    ///
    /// Where a kernel's launches differ widely, its shortest shows a cost that any launch has, such
    /// as that of starting work-items that have nothing to do. Only the rest shrinks in proportion.
    pub(crate) fn saves_ns(&self, run: &RunTotals, original_ns: Option<u64>) -> i64 {
        let (total, launches) = (run.total_ns.max(1) as f64, run.launches.max(1) as f64);
        let before = original_ns.map_or(total / launches, |ns| ns.max(1) as f64);
        let after = before / self.speedup;
        let shortest = run
            .shortest_ns
            .map(|ns| ns as f64)
            .filter(|ns| *ns < before / 2.0);
        let fixed = shortest.map_or(0.0, |ns| ns.min(after));
        let saved = (total - launches * fixed) * (before - after) / (before - fixed);
        (saved * run.critical_ns as f64 / total) as i64
    }

    pub fn beats_noise(&self) -> bool {
        self.speedup_range.is_some_and(|[low, _]| low > LEAST_GAIN)
    }

    /// Such as `3.31x (3.28-3.35)`.
    pub fn describe(&self) -> String {
        let digits = if self.speedup < 10.0 { 2 } else { 1 };
        let range =
            (self.speedup_range).map(|[low, high]| format!(" ({low:.digits$}-{high:.digits$})"));
        format!("{:.digits$}x{}", self.speedup, range.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cost_that_every_launch_has_is_not_saved() {
        let saves = |times: &[u64], captured, speedup| {
            let total_ns = times.iter().sum();
            let run = RunTotals {
                wall_ns: 2 * total_ns,
                launches: times.len() as u64,
                total_ns,
                critical_ns: total_ns,
                shortest_ns: times.iter().copied().min(),
            };
            Speedup {
                speedup,
                speedup_range: None,
            }
            .saves_ns(&run, Some(captured))
        };
        assert_eq!(saves(&[100, 98, 102], 100, 4.0), 225);
        // The work of 0, 200, 400 and 600 on top of 100 shrinks to a quarter.
        assert_eq!(saves(&[100, 300, 500, 700], 500, 2.5), 900);
        assert_eq!(saves(&[100, 300, 500, 700], 500, 1.0), 0);
    }

    #[test]
    fn a_gain_counts_only_if_nearly_every_pair_shows_it() {
        let of = |times: &[u64]| {
            Speedup::of(&Vec::from_iter(times.iter().map(|it| [100, *it]))).unwrap()
        };
        assert!(!of(&[50; 5]).beats_noise());
        assert!(of(&[50; 6]).beats_noise());
        assert!(!of(&[50, 50, 50, 50, 110, 120, 50]).beats_noise());
        assert!(!of(&[99; 100]).beats_noise());
        let outliers = of(&[&[50; 18][..], &[400, 10]].concat());
        assert_eq!(outliers.describe(), "2.00x (2.00-2.00)");
    }
}
