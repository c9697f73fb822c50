//! Speed of light: a kernel's rates as shares of the device's peaks, and the verdict from them.

use super::Measured;
use crate::{Bound, Rate, Verdict};

/// Below this share of every peak, a kernel mostly waits. It is Nsight Compute's threshold too.
const SATURATED: f64 = 0.6;

/// The metrics that give a unit's use in percent, with the unit's name.
const MEMORY_UNITS: [(&str, &str); 4] = [
    ("MemoryShare", "device memory"),
    ("CacheShareL2", "L2"),
    ("CacheShareL1", "L1"),
    ("CacheShareLds", "local memory"),
];
const COMPUTE_UNITS: [(&str, &str); 8] = [
    ("ComputeShare", "vector"),
    ("ComputeShareFp64", "double precision"),
    ("ComputeShareMatrix", "matrix"),
    ("ComputeShareMultiply", "multiply"),
    ("ComputeShareInteger", "integer"),
    ("ComputeShareSpecial", "special functions"),
    ("ComputeShareBusy", "vector or matrix"),
    ("ComputeShareIssue", "instruction issue"),
];
/// An exact amount, its estimate, and the peak in billions a second.
const BYTES: [&str; 3] = ["MemoryBytes", "MemoryBytesEstimate", "MemoryPeak"];
const FLOPS: [&str; 3] = ["Flops", "FlopsEstimate", "FlopsPeak"];
/// In megahertz.
const CLOCK: &str = "EngineClock";
/// These have an Infinity Cache between L2, where traffic is counted, and memory.
const WITH_INFINITY_CACHE: [&str; 6] = ["gfx94", "gfx95", "gfx103", "gfx110", "gfx1151", "gfx12"];

impl Bound {
    /// Whether a bound sums this metric up, so that a short report can leave it out.
    pub fn covers(metric: &str) -> bool {
        let shares = MEMORY_UNITS
            .iter()
            .chain(&COMPUTE_UNITS)
            .map(|(name, _)| name);
        shares
            .chain(&BYTES)
            .chain(&FLOPS)
            .chain(&[CLOCK])
            .any(|name| *name == metric)
    }

    /// `None` if what was counted allows no verdict.
    pub(super) fn of(measured: &Measured, device: Option<usize>) -> Option<Self> {
        let (memory, compute) = (measured.memory(), measured.compute());
        let [memory_share, compute_share] = [memory, compute].map(|side| Some(side?.0));
        let saturated = |share: Option<f64>| share.is_some_and(|share| share >= SATURATED);
        let verdict = if saturated(memory_share) && memory_share >= compute_share {
            Verdict::Memory
        } else if saturated(compute_share) {
            Verdict::Compute
        } else {
            // Idle caches say nothing while the use of device memory is unknown.
            measured.share(MEMORY_UNITS[0].0).and(compute_share)?;
            // Counters that saw nothing at all were not running.
            memory_share
                .into_iter()
                .chain(compute_share)
                .find(|share| *share > 0.0)?;
            Verdict::Latency
        };
        let (bandwidth, arithmetic) = (Rate::of(measured, BYTES), Rate::of(measured, FLOPS));
        let amounts = arithmetic
            .zip(bandwidth)
            .filter(|(_, bytes)| bytes.per_launch > 0.0);
        Some(Self {
            verdict,
            memory_share,
            memory_unit: memory.map(|(_, unit)| unit),
            compute_share,
            compute_unit: compute.map(|(_, unit)| unit),
            bandwidth,
            arithmetic,
            intensity: amounts.map(|(flops, bytes)| flops.per_launch / bytes.per_launch),
            clock_hz: measured.over_time(CLOCK).map(|megahertz| megahertz * 1e6),
            peak_source: match (measured.arch.starts_with("gfx"), measured.over_time(CLOCK)) {
                (true, Some(_)) => {
                    "the driver's top memory clock and width, and AMD's rates for a compute unit at the measured clock"
                }
                (true, None) => {
                    "the driver's top clocks and memory width, and AMD's rates for a compute unit"
                }
                (false, _) => "CUPTI's sustained rates, at the clocks measured while kernels ran",
            },
            device,
        })
    }
}

impl Rate {
    fn of(measured: &Measured, [exact, estimate, peak]: [&str; 3]) -> Option<Self> {
        let estimated = measured.per_second(exact).is_none();
        let amount = if estimated { estimate } else { exact };
        let per_second = measured.per_second(amount)?;
        let peak = measured
            .over_time(peak)
            .filter(|&peak| peak > 0.0)
            .map(|peak| peak * 1e9);
        Some(Self {
            per_second,
            peak_per_second: peak,
            share: peak.map(|peak| per_second / peak),
            estimated,
            per_launch: measured.per_launch(amount)?,
        })
    }
}

impl Measured {
    /// The share and the name of the busiest part of the memory system.
    pub(super) fn memory(&self) -> Option<(f64, &'static str)> {
        let mut units = MEMORY_UNITS;
        if (WITH_INFINITY_CACHE.iter()).any(|chip| self.arch.starts_with(chip)) {
            units[0].1 = "memory or Infinity Cache";
        }
        self.busiest(&units)
    }

    pub(super) fn compute(&self) -> Option<(f64, &'static str)> {
        self.busiest(&COMPUTE_UNITS)
    }

    /// A unit's instructions are issued too, so the first that is about as busy as any is named.
    fn busiest(&self, units: &[(&str, &'static str)]) -> Option<(f64, &'static str)> {
        let shares = || {
            units
                .iter()
                .filter_map(|&(name, unit)| Some((self.share(name)?, unit)))
        };
        let most = shares().map(|(share, _)| share).reduce(f64::max)?;
        let (_, unit) = shares().find(|&(share, _)| share >= 0.9 * most)?;
        Some((most, unit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(values: &[(&str, f64)]) -> Option<Verdict> {
        Bound::of(&Measured::of(&[(1e3, values)]), None).map(|bound| bound.verdict)
    }

    #[test]
    fn the_busier_side_names_the_verdict_once_it_is_saturated() {
        let of = |memory, compute| verdict(&[("MemoryShare", memory), ("ComputeShare", compute)]);
        assert_eq!(of(91.0, 7.0), Some(Verdict::Memory));
        assert_eq!(of(65.0, 70.0), Some(Verdict::Compute));
        assert_eq!(of(59.0, 59.0), Some(Verdict::Latency));
        assert_eq!(of(0.0, 0.0), None);
        let cached = [
            ("MemoryShare", 1.0),
            ("CacheShareL1", 95.0),
            ("ComputeShare", 9.0),
        ];
        assert_eq!(verdict(&cached), Some(Verdict::Memory));
    }

    #[test]
    fn latency_is_never_concluded_from_a_side_that_was_not_counted() {
        assert_eq!(verdict(&[("ComputeShare", 95.0)]), Some(Verdict::Compute));
        assert_eq!(verdict(&[("ComputeShare", 5.0)]), None);
        assert_eq!(
            verdict(&[("ComputeShare", 5.0), ("CacheShareL2", 5.0)]),
            None
        );
        assert_eq!(verdict(&[("SQ_WAVES", 4.0)]), None);
    }

    #[test]
    fn ratios_are_sums_over_sums() {
        let launch = |bytes, flops, ns: f64| {
            let shares = [
                ("MemoryShare", 100.0 * bytes / ns / 10.0),
                ("ComputeShare", 1.0),
            ];
            [
                &shares[..],
                &[
                    ("MemoryBytes", bytes),
                    ("MemoryPeak", 10.0),
                    ("FlopsEstimate", flops),
                ],
            ]
            .concat()
        };
        let (long, short) = (launch(8900.0, 100.0, 990.0), launch(1.0, 790.1, 10.0));
        let bound = Bound::of(&Measured::of(&[(990.0, &long), (10.0, &short)]), None).unwrap();
        let close =
            |value: Option<f64>, expected: f64| (value.unwrap() / expected - 1.0).abs() < 1e-9;
        assert_eq!(bound.verdict, Verdict::Memory);
        assert!(close(bound.memory_share, 0.8901));
        assert!(close(bound.bandwidth.unwrap().share, 0.8901));
        assert!(close(bound.intensity, 0.1));
        assert!(bound.arithmetic.unwrap().estimated && !bound.bandwidth.unwrap().estimated);
    }
}
