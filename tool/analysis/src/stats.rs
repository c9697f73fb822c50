//! Statistics in bounded memory.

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

    pub fn merge(&mut self, other: &Self) {
        if other.count == 0 {
            return;
        }
        let distance = other.mean - self.mean;
        let weight = other.count as f64 / (self.count + other.count) as f64;
        self.squares += other.squares + distance * distance * self.count as f64 * weight;
        self.mean += distance * weight;
        self.count += other.count;
    }

    /// The sample variance; 0 for fewer than two values.
    pub fn variance(&self) -> f64 {
        self.squares / (self.count.max(2) - 1) as f64
    }
}

/// A value keeps this many leading bits, so a percentile is within 0.4% of the true one.
const PRECISION: u32 = 8;
const COUNT_BITS: u32 = 48;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;

/// The distribution of some durations. Total, least and greatest are exact.
#[derive(Clone, Debug, Default)]
pub struct Durations {
    pub moments: Moments,
    pub total: u64,
    pub min: u64,
    pub max: u64,
    /// The buckets in use, in order: each its number above its count. With many durations, the
    /// empty ones between them are there too, so that a bucket is found without a search.
    buckets: Vec<u64>,
}

impl Durations {
    #[inline]
    pub fn add(&mut self, ns: u64) {
        self.place(ns);
        self.total = self.total.saturating_add(ns);
        self.moments.add(ns as f64);
    }

    /// This is faster, and leaves the total, the mean and the variance without meaning.
    #[inline]
    pub(crate) fn add_for_quantiles(&mut self, ns: u64) {
        self.place(ns);
        self.moments.count += 1;
    }

    #[inline]
    fn place(&mut self, ns: u64) {
        self.min = if self.count() == 0 {
            ns
        } else {
            self.min.min(ns)
        };
        self.max = self.max.max(ns);
        self.add_to_bucket(bucket_of(ns) << COUNT_BITS | 1);
    }

    #[inline]
    fn add_to_bucket(&mut self, entry: u64) {
        let first = self.buckets.first().map_or(0, number_of);
        let guess = number_of(&entry).wrapping_sub(first) as usize;
        match self.buckets.get_mut(guess) {
            Some(bucket) if number_of(bucket) == number_of(&entry) => *bucket += entry & COUNT_MASK,
            _ => self.search_for_bucket(entry),
        }
    }

    fn search_for_bucket(&mut self, entry: u64) {
        match self
            .buckets
            .binary_search_by_key(&number_of(&entry), number_of)
        {
            Ok(at) => self.buckets[at] += entry & COUNT_MASK,
            Err(_) if self.buckets.is_empty() => self.buckets = vec![entry],
            Err(at) => self.buckets.insert(at, entry),
        }
        let [first, last] = [0, self.buckets.len() - 1].map(|at| number_of(&self.buckets[at]));
        // Filling the gaps then takes at most half a byte for each duration.
        if self.count() >= 16 * (last - first) && self.buckets.len() as u64 <= last - first {
            let mut used = std::mem::take(&mut self.buckets).into_iter().peekable();
            let bucket = |number| {
                used.next_if(|it| number_of(it) == number)
                    .unwrap_or(number << COUNT_BITS)
            };
            self.buckets = (first..=last).map(bucket).collect();
        }
    }

    /// Durations of which only the totals are known. They take no part in percentiles.
    pub fn of_totals(totals: &wavemeter_recording::Discarded) -> Self {
        let (count, total) = (totals.timed.min(1 << 40), totals.total_ns);
        let mean = total as f64 / count.max(1) as f64;
        let squares = (totals.sum_of_squares - mean * total as f64).max(0.0);
        Self {
            moments: Moments {
                count,
                mean,
                squares,
            },
            total,
            min: totals.min_ns,
            max: totals.max_ns.max(totals.min_ns),
            buckets: Vec::new(),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if self.count() == 0 {
            return self.clone_from(other);
        }
        if other.count() > 0 {
            (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
            self.total = self.total.saturating_add(other.total);
            self.moments.merge(&other.moments);
            other
                .buckets
                .iter()
                .for_each(|entry| self.add_to_bucket(*entry));
        }
    }

    /// The least duration and the count of each bucket in use, in order.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        let entries = self.buckets.iter().filter(|entry| *entry & COUNT_MASK > 0);
        entries.map(|entry| (least_of(entry >> COUNT_BITS), entry & COUNT_MASK))
    }

    pub fn count(&self) -> u64 {
        self.moments.count
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count() > 0).then(|| self.total as f64 / self.count() as f64)
    }

    /// The least duration that `fraction` of all durations do not exceed.
    pub fn quantile(&self, fraction: f64) -> Option<u64> {
        let known: u64 = self.buckets().map(|(_, count)| count).sum();
        let rank = (fraction * known as f64).ceil() as u64;
        let is_whole = known == self.count();
        match rank {
            _ if self.count() == 0 => return None,
            _ if fraction <= 0.0 || (is_whole && rank <= 1) => return Some(self.min),
            _ if fraction >= 1.0 || (is_whole && rank >= known) => return Some(self.max),
            _ => {}
        }
        let mut seen = 0;
        let (least, _) = self.buckets().find(|(_, count)| {
            seen += count;
            seen >= rank
        })?;
        Some((least + bucket_width(least) / 2).clamp(self.min, self.max))
    }
}

#[inline]
fn number_of(entry: &u64) -> u64 {
    entry >> COUNT_BITS
}

/// Like a float: how many bits were dropped, above those that were kept but for the leading one.
#[inline]
fn bucket_of(value: u64) -> u64 {
    let dropped = bucket_width(value).trailing_zeros();
    (u64::from(dropped) << (PRECISION - 1)) + (value >> dropped)
}

fn least_of(bucket: u64) -> u64 {
    let dropped = (bucket >> (PRECISION - 1)).saturating_sub(1);
    (bucket - (dropped << (PRECISION - 1))) << dropped
}

#[inline]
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

    #[test]
    fn filled_gaps_change_no_percentile() {
        let mut durations = Durations::default();
        (0..99_999).for_each(|n| durations.add([100, 5_000, 70_000][n % 3]));
        durations.add(3);
        assert!(durations.buckets.len() > 1000);
        let used = Vec::from_iter(durations.buckets());
        assert_eq!(
            used,
            [(3, 1), (100, 33_333), (4_992, 33_333), (69_632, 33_333)]
        );
        assert_eq!(durations.quantile(0.5), Some(5_008));
    }

    #[test]
    fn merged_parts_equal_the_whole() {
        let [mut whole, mut low, mut high] = [(); 3].map(|()| Durations::default());
        for value in (0..999u64).map(|n| n * n) {
            whole.add(value);
            if value % 3 == 0 || value < 5000 {
                &mut low
            } else {
                &mut high
            }
            .add(value);
        }
        low.merge(&high);
        assert_eq!(
            (low.total, low.min, low.max),
            (whole.total, whole.min, whole.max)
        );
        assert_eq!(low.buckets, whole.buckets);
        assert!((low.moments.variance() / whole.moments.variance() - 1.0).abs() < 1e-12);
    }
}
