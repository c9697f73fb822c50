//! What counters say about each kernel: which of the device's peaks bounds it, and what it wastes.
//!
//! It reads metrics by name, which the catalogue defines for each architecture.

mod bound;
mod waste;

pub use bound::{Bound, Rate, Verdict};

use super::Study;
use crate::{Context, Event, Report};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use wavemeter_metrics::Value;

#[derive(Default)]
pub struct Limits {
    /// By subject and device.
    kernels: BTreeMap<(usize, Option<usize>), Measured>,
}

/// The counted launches of one kernel on one device.
#[derive(Default)]
struct Measured {
    arch: String,
    sums: BTreeMap<String, Sum>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    launches: f64,
    ns: f64,
    value: f64,
    value_times_ns: f64,
}

impl Measured {
    fn add(&mut self, name: &str, value: f64, ns: f64) {
        let sum = match self.sums.get_mut(name) {
            Some(sum) => sum,
            None => self.sums.entry(name.into()).or_default(),
        };
        sum.launches += 1.0;
        sum.ns += ns;
        sum.value += value;
        sum.value_times_ns += value * ns;
    }

    /// For a share of a peak, this is the sum of the work over the sum of what the peak allows.
    fn over_time(&self, name: &str) -> Option<f64> {
        self.sums.get(name).map(|sum| sum.value_times_ns / sum.ns)
    }

    fn per_second(&self, name: &str) -> Option<f64> {
        self.sums.get(name).map(|sum| 1e9 * sum.value / sum.ns)
    }

    fn per_launch(&self, name: &str) -> Option<f64> {
        self.sums.get(name).map(|sum| sum.value / sum.launches)
    }

    /// A metric in percent, as a fraction.
    fn share(&self, name: &str) -> Option<f64> {
        Some(self.over_time(name)? / 100.0)
    }

    fn counted_ns(&self) -> f64 {
        self.sums.values().map(|sum| sum.ns).fold(0.0, f64::max)
    }
}

impl Study for Limits {
    fn event(&mut self, _: Context, event: Event) {
        let Event::Counters(row) = event else { return };
        let ns = row.dispatch.end.0.saturating_sub(row.dispatch.start.0) as f64;
        let Some((first, _)) = row.values.first().filter(|_| ns > 0.0) else {
            return;
        };
        let measured = self.kernels.entry((row.subject, row.device));
        let measured = measured.or_insert_with(|| Measured {
            arch: first.arch.clone(),
            ..Measured::default()
        });
        for (output, value) in row.values {
            match *value {
                Value::Count(count) => measured.add(&output.name, count as f64, ns),
                Value::Real(real) => measured.add(&output.name, real, ns),
                Value::Undefined => {}
            }
        }
    }

    fn finish(self: Box<Self>, report: &mut Report) {
        // Devices have different peaks, so a kernel is judged on the one where it ran longest.
        let mut main = FxHashMap::<&str, (Option<usize>, &Measured)>::default();
        for (&(subject, device), measured) in &self.kernels {
            let best = main.entry(&report.index.subjects[subject].name);
            let best = best.or_insert((device, measured));
            if measured.counted_ns() > best.1.counted_ns() {
                *best = (device, measured);
            }
        }
        for kernel in &mut report.kernels {
            let Some(&(device, measured)) = main.get(kernel.name.as_str()) else {
                continue;
            };
            kernel.bound = Bound::of(measured, device);
            let there = kernel.devices.iter().find(|its| Some(its.device) == device);
            let share = there.map_or(1.0, |its| {
                its.calls as f64 / kernel.timing.calls.max(1) as f64
            });
            let ns = kernel.timing.weight() as f64 * share;
            report
                .findings
                .extend(waste::findings(&kernel.name, ns, measured));
        }
    }
}

#[cfg(test)]
impl Measured {
    /// From launches, each a duration in nanoseconds with its metrics.
    fn of(launches: &[(f64, &[(&str, f64)])]) -> Self {
        let mut measured = Self::default();
        for (ns, values) in launches {
            values
                .iter()
                .for_each(|(name, value)| measured.add(name, *value, *ns));
        }
        measured
    }
}
