//! Counters over time.

use serde::Serialize;

/// One counter or metric of one device, as one process sampled it.
#[derive(Debug, Serialize)]
pub struct Series {
    pub name: String,
    pub unit: String,
    pub derived: bool,
    /// It is an amount, such as a count or bytes, so its samples add up.
    pub summed: bool,
    /// A position in the report's `devices`.
    pub device: Option<usize>,
    pub pid: u32,
    pub rank: Option<u32>,
    pub samples: u64,
    /// The sum, or else the mean over time.
    pub value: f64,
    /// The largest single sample.
    pub peak: f64,
    /// 1 until there are too many.
    pub samples_per_point: u64,
    pub points: Vec<Point>,
}

/// Its value is of the same kind as that of its series.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Point {
    pub start_ns: u64,
    pub end_ns: u64,
    pub value: f64,
    /// The time that was sampled, which pauses make shorter than the span.
    #[serde(skip)]
    pub sampled_ns: f64,
}
