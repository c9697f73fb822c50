//! What counters say about each kernel: which of the device's peaks bounds it, and what it wastes.
//!
//! It reads metrics by name, which the catalogue defines for each architecture.

mod bound;
mod waste;

use super::Study;
use crate::{Bound, Context, Event, Report};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use wavemeter_metrics::Value;

#[derive(Default)]
pub struct Limits {
    /// By variant.
    kernels: FxHashMap<usize, Measured>,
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
}

impl Study for Limits {
    fn event(&mut self, _: Context, event: Event) {
        let Event::Counters(row) = event else { return };
        let ns = row.dispatch.end.0.saturating_sub(row.dispatch.start.0) as f64;
        let Some((first, _)) = row.values.first().filter(|_| ns > 0.0) else {
            return;
        };
        let measured = self.kernels.entry(row.variant);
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
        for kernel in &mut report.kernels {
            // Devices and programs differ, so the kernel is judged by its longest counted variant.
            let mut is_longest = true;
            for variant in &mut kernel.variants {
                let Some(measured) = self.kernels.get(&variant.id) else {
                    continue;
                };
                variant.bound = Bound::of(measured, variant.device).map(Arc::new);
                if std::mem::take(&mut is_longest) {
                    kernel.bound.clone_from(&variant.bound);
                    let stretch = &report.evidence.analysed;
                    let ns = stretch.kept(variant.timing.weight(), variant.id, None) as f64;
                    report
                        .findings
                        .extend(waste::findings(&kernel.name, ns, measured));
                }
            }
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
