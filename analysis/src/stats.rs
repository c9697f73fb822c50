//! Statistics in bounded memory.

use rustc_hash::FxHashMap;

/// Count, mean and variance, by Welford's method.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    pub count: u64,
    pub mean: f64,
    squares: f64,
}

impl Moments {
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.count += 1;
        let distance = value - self.mean;
        self.mean += distance / self.count as f64;
        self.squares += distance * (value - self.mean);
    }

    /// The sample variance; 0 for fewer than two values.
    pub fn variance(&self) -> f64 {
        self.squares / (self.count.max(2) - 1) as f64
    }
}

/// A value keeps this many leading bits, so a percentile is within 0.4% of the true one.
const PRECISION: u32 = 8;

/// The distribution of some durations. Total, least and greatest are exact.
#[derive(Clone, Debug, Default)]
pub struct Durations {
    pub moments: Moments,
    pub total: u64,
    pub min: u64,
    pub max: u64,
    /// Keyed by the least value of each bucket. Only buckets in use take memory.
    buckets: FxHashMap<u64, u64>,
}

impl Durations {
    #[inline]
    pub fn add(&mut self, ns: u64) {
        self.min = if self.count() == 0 {
            ns
        } else {
            self.min.min(ns)
        };
        self.max = self.max.max(ns);
        self.total = self.total.saturating_add(ns);
        self.moments.add(ns as f64);
        *self
            .buckets
            .entry(ns & !(bucket_width(ns) - 1))
            .or_default() += 1;
    }

    pub fn count(&self) -> u64 {
        self.moments.count
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count() > 0).then(|| self.total as f64 / self.count() as f64)
    }

    /// The least duration that `fraction` of all durations do not exceed.
    pub fn quantile(&self, fraction: f64) -> Option<u64> {
        let rank = (fraction * self.count() as f64).ceil() as u64;
        match rank {
            _ if self.count() == 0 => return None,
            ..=1 => return Some(self.min),
            _ if rank >= self.count() => return Some(self.max),
            _ => {}
        }
        let mut buckets: Vec<_> = self.buckets.iter().collect();
        buckets.sort_unstable();
        let mut seen = 0;
        let (least, _) = buckets.into_iter().find(|(_, count)| {
            seen += *count;
            seen >= rank
        })?;
        Some((least + bucket_width(*least) / 2).clamp(self.min, self.max))
    }
}

fn bucket_width(value: u64) -> u64 {
    1 << (u64::BITS - value.leading_zeros()).saturating_sub(PRECISION)
}

/// `part` as a percentage of `whole`; 0 of nothing is 0.
pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_the_stated_error() {
        let mut durations = Durations::default();
        let values: Vec<u64> = (1..=10_000u64).map(|n| n * n * 7).collect();
        values.iter().rev().for_each(|value| durations.add(*value));
        for rank in [1, 100, 5_000, 9_500, 9_900, 10_000] {
            let found = durations.quantile(rank as f64 / 10_000.0).unwrap();
            let truth = values[rank - 1];
            assert!(
                found.abs_diff(truth) as f64 <= 0.004 * truth as f64,
                "{found} for {truth}"
            );
        }
        assert_eq!(durations.total, values.iter().sum::<u64>());
        assert!(durations.buckets.len() < 2_500);
    }
}
