//! What a sample in bursts says about the commands that were only counted.

use crate::stats::Moments;
use crate::{Command, Event};
use rustc_hash::FxHashMap;

/// Commands that were sure to be timed are cut into bursts as long as the random ones.
const BURST: u64 = 64;
/// So many bursts tell how much one more may differ.
const ENOUGH_BURSTS: u64 = 8;

/// Commands that had the same chance of being timed.
#[derive(Clone, Copy, Default)]
pub struct Stratum {
    pub untimed: u64,
    pub times: Moments,
    /// The burst that is being added up: its number, its commands and their time.
    latest: (u64, f64, f64),
    /// Over the earlier ones: how many, and the sums of n², n·t and t².
    bursts: u64,
    products: [f64; 3],
}

impl Stratum {
    pub fn add(&mut self, ns: u64, burst: u64) {
        if burst != self.latest.0 {
            self.end_burst();
        }
        self.times.add(ns as f64);
        self.latest = (burst, self.latest.1 + 1.0, self.latest.2 + ns as f64);
    }

    fn end_burst(&mut self) {
        let (_, count, ns) = std::mem::take(&mut self.latest);
        self.bursts += u64::from(count > 0.0);
        let products = [count * count, count * ns, ns * ns];
        (self.products.iter_mut().zip(products)).for_each(|(sum, more)| *sum += more);
    }

    /// The variance of the mean, from how the bursts differ: neighbours are alike, so their own
    /// spread understates it. It is widened as Student's t asks. `None` for a single burst.
    pub fn variance_of_mean(mut self) -> Option<f64> {
        self.end_burst();
        let freedom = self.bursts.checked_sub(1).filter(|it| *it > 0)? as f64;
        let ([counts, mixed, times], Moments { count, mean, .. }) = (self.products, self.times);
        let residuals = (times - 2.0 * mean * mixed + mean * mean * counts).max(0.0);
        // Totals of overwritten records add to the count, and have no bursts.
        let variance = residuals * (freedom + 1.0) / freedom / (count as f64).powi(2);
        Some(variance * widening(self.bursts))
    }

    /// The variance of the mean of `sample`, a lone burst, going by all these bursts and by how far it
    /// lies from them. `None` if they are too few.
    pub fn variance_of_burst(self, sample: Moments) -> Option<f64> {
        let variance = (self.variance_of_mean()).filter(|_| self.bursts >= ENOUGH_BURSTS)?;
        let share = self.times.count as f64 / sample.count.clamp(1, BURST) as f64;
        Some(variance * share + (sample.mean - self.times.mean).powi(2))
    }
}

/// What a variance from so few `samples` is multiplied by, for two standard errors to be a 95% interval.
pub fn widening(samples: u64) -> f64 {
    let freedom = samples.max(2) as f64 - 1.0;
    let student = 2.0 + 2.4 / freedom + 8.3 / freedom.powi(3);
    (student / 2.0).powi(2)
}

/// Numbers the bursts of a process.
#[derive(Default)]
pub struct Bursts {
    /// The number of each thread's latest.
    threads: FxHashMap<u32, u64>,
    numbered: u64,
    /// The commands that were sure to be timed.
    certain: u64,
}

impl Bursts {
    /// Commands with one number were timed in a row.
    pub fn number(&mut self, command: &Command, is_in_bursts: bool) -> u64 {
        let mut next = || {
            self.numbered += 1;
            self.numbered
        };
        match is_in_bursts {
            true => *self.threads.entry(command.raw.thread).or_insert_with(next),
            false => next(),
        }
    }

    /// The same for a command that was sure to be timed. No random burst has its number.
    pub fn number_certain(&mut self) -> u64 {
        self.certain += 1;
        u64::MAX - self.certain / BURST
    }

    pub fn event(&mut self, event: Event) {
        match event {
            Event::Skipped(skipped) => {
                self.numbered += 1;
                self.threads.insert(skipped.thread, self.numbered);
            }
            Event::End => self.threads.clear(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bursts_that_differ_give_a_wider_error_than_their_commands_would() {
        let (mut stratum, mut single) = (Stratum::default(), Stratum::default());
        for command in 0..640 {
            stratum.add(1000 + 100 * (command / 64 % 2), 1 + command / 64);
            single.add(command, 1);
        }
        let error = stratum.variance_of_mean().unwrap().sqrt();
        // Ten means of 1050 ± 50 have a standard error of 16.7, and t is 2.26.
        assert!((error - 16.67 * 2.26 / 2.0).abs() < 0.3, "{error}");
        assert_eq!(single.variance_of_mean(), None);
    }
}
