//! How a metric's samples add up to one whole number.
//!
//! A recording holds only sums, so that any span of it can be summed again and a ratio is always a
//! sum over a sum. A series' name says how it was scaled: `dram__bytes.sum` is a plain count,
//! `sm__cycles_active.avg*1000` keeps three decimals, and `l1tex__t_sector_hit_rate.pct*ns` is an
//! integral over time, which a formula divides by the duration.

use super::Sample;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    One,
    Thousand,
    Nanoseconds,
}

const SCALES: [(Scale, &str); 3] = [
    (Scale::Thousand, "*1000"),
    (Scale::Nanoseconds, "*ns"),
    (Scale::One, ""),
];

/// The base metric and what follows it, without the dot. A base may hold dots before its `__`.
pub fn split_name(name: &str) -> (&str, &str) {
    let unit = name.find("__").unwrap_or(0);
    match name[unit..].find('.') {
        Some(dot) => (&name[..unit + dot], &name[unit + dot + 1..]),
        None => (name, ""),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Series {
    metric: String,
    scale: Scale,
    /// Whether idle time adds to the sum, and so must be taken out of a launch's.
    grows_when_idle: bool,
}

impl Series {
    pub fn new(metric: &str, scale: Scale) -> Self {
        let (base, suffix) = split_name(metric);
        let is_clock = base.contains("__cycles_elapsed") || base.starts_with("gpu__time_");
        let grows_when_idle = match scale {
            // A share of the elapsed time is 0 while nothing runs. Any other ratio says nothing.
            Scale::Nanoseconds => is_clock || !suffix.ends_with("_elapsed"),
            _ => is_clock || suffix.ends_with("peak_sustained_elapsed"),
        };
        let metric = if suffix.is_empty() {
            format!("{base}.sum")
        } else {
            metric.into()
        };
        Self {
            metric,
            scale,
            grows_when_idle,
        }
    }

    /// The inverse of `to_string`. A counter without a suffix stands for its `.sum`.
    pub fn parse(name: &str) -> Self {
        let scaled = |(scale, mark)| Some(Self::new(name.strip_suffix(mark)?, scale));
        SCALES
            .into_iter()
            .find_map(scaled)
            .expect("the last mark is empty")
    }

    /// CUPTI's name.
    pub fn metric(&self) -> &str {
        &self.metric
    }

    pub fn scale(&self) -> Scale {
        self.scale
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mark = SCALES.iter().find(|(scale, _)| *scale == self.scale);
        write!(f, "{}{}", self.metric, mark.map_or("", |(_, mark)| mark))
    }
}

/// Running sums of some series.
#[derive(Clone, Debug)]
pub struct Sums(Vec<(Series, f64)>);

impl Sums {
    pub fn new(series: &[Series]) -> Self {
        Self(series.iter().map(|series| (series.clone(), 0.0)).collect())
    }

    /// Adds a whole sample.
    pub fn add(&mut self, sample: &Sample) {
        self.add_share(sample, 1.0);
    }

    /// Adds a sample of which only `share`, from 0 to 1, was not idle.
    pub(super) fn add_share(&mut self, sample: &Sample, share: f64) {
        for ((series, sum), value) in self.0.iter_mut().zip(sample.values) {
            let scale = match series.scale {
                Scale::One => 1.0,
                Scale::Thousand => 1000.0,
                Scale::Nanoseconds => sample.duration_ns(),
            };
            // CUPTI gives NaN for a ratio of no events.
            if value.is_finite() {
                *sum += value * scale * if series.grows_when_idle { share } else { 1.0 };
            }
        }
    }

    /// The sums so far. It starts again from zero.
    pub fn take(&mut self) -> Vec<u64> {
        let take = |(_, sum): &mut (Series, f64)| std::mem::take(sum).round() as u64;
        self.0.iter_mut().map(take).collect()
    }
}
