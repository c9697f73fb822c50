//! How many calls there were of something, and how long they took.

use super::Quantity;
use crate::stats::Durations;
use serde::{Serialize, Serializer};

/// What follows from `durations` is worked out on demand: a run may have 100,000 of these.
#[derive(Debug)]
pub struct Timing {
    pub calls: u64,
    /// In a slice of a sampled run, those and the launches without a record that are likely in it.
    pub estimated_calls: Option<u64>,
    /// With sampling, the total of `durations` and an estimate for the calls that were not timed.
    pub estimated_total_ns: Option<u64>,
    /// Two standard errors of that estimate.
    pub estimated_error_ns: Option<u64>,
    /// Of the timed calls.
    pub durations: Durations,
}

impl Timing {
    pub fn new(calls: u64, durations: Durations) -> Self {
        Self {
            calls,
            estimated_calls: None,
            estimated_total_ns: None,
            estimated_error_ns: None,
            durations,
        }
    }

    /// The sum over the timed calls.
    pub fn total_ns(&self) -> u64 {
        self.durations.total
    }

    /// The calls that [`Self::weight`] is the time of.
    pub fn all_calls(&self) -> u64 {
        self.estimated_calls.unwrap_or(self.calls)
    }

    pub fn count(&self) -> Quantity {
        Quantity::estimated_if(self.estimated_calls.is_some(), self.all_calls())
    }

    /// The time of all the calls.
    pub fn total(&self) -> Quantity {
        match self.estimated_total_ns {
            _ if self.durations.count() == 0 => Quantity::Unknown("none has times"),
            Some(value) => Quantity::Estimated {
                value,
                error: self.estimated_error_ns,
            },
            None => Quantity::at_least_if(self.durations.count() < self.calls, self.total_ns()),
        }
    }

    /// Long launches are timed more often than short ones, so a sample's own mean is too high.
    pub fn mean(&self) -> Quantity {
        match (self.total(), self.durations.mean()) {
            (Quantity::Estimated { value, .. }, _) => {
                Quantity::estimate(value / self.all_calls().max(1))
            }
            (_, Some(mean)) => Quantity::Exact(mean.round() as u64),
            (unknown, None) => unknown,
        }
    }

    /// What rows are ranked by.
    pub fn weight(&self) -> u64 {
        self.estimated_total_ns.unwrap_or(self.total_ns())
    }
}

/// Times are null when no call was timed.
impl Serialize for Timing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Keys {
            calls: u64,
            #[serde(skip_serializing_if = "Option::is_none")]
            estimated_calls: Option<u64>,
            timed_calls: u64,
            total_ns: u64,
            #[serde(skip_serializing_if = "Option::is_none")]
            estimated_total_ns: Option<u64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            estimated_error_ns: Option<u64>,
            mean_ns: Option<f64>,
            stddev_ns: Option<f64>,
            min_ns: Option<u64>,
            p50_ns: Option<u64>,
            p95_ns: Option<u64>,
            p99_ns: Option<u64>,
            max_ns: Option<u64>,
        }
        let (times, mean_ns) = (&self.durations, self.durations.mean());
        let keys = Keys {
            calls: self.calls,
            estimated_calls: self.estimated_calls,
            timed_calls: times.count(),
            total_ns: times.total,
            estimated_total_ns: self.estimated_total_ns,
            estimated_error_ns: self.estimated_error_ns,
            mean_ns,
            stddev_ns: mean_ns.map(|_| times.moments.variance().sqrt()),
            min_ns: times.quantile(0.0),
            p50_ns: times.quantile(0.5),
            p95_ns: times.quantile(0.95),
            p99_ns: times.quantile(0.99),
            max_ns: times.quantile(1.0),
        };
        keys.serialize(serializer)
    }
}
