//! The findings that need counters: `bank-conflicts`, `uncoalesced` and `divergence`.
//!
//! A gain is the wasted share of the kernel's time, but no more than the other units would allow.

use super::Measured;
use crate::Finding;

/// Nsight Compute's thresholds: a tenth of local memory's cycles, and 24 lanes of 32.
const MOST_CONFLICTS: f64 = 0.1;
const FEWEST_LANES: f64 = 0.75;
const LEAST_COALESCING: f64 = 0.75;

/// Raw counters of conflict cycles and of all cycles of local memory.
const CONFLICT_COUNTERS: [[&str; 2]; 3] = [
    ["SQ_LDS_BANK_CONFLICT", "SQ_LDS_IDX_ACTIVE"],
    ["SQC_LDS_BANK_CONFLICT", "SQC_LDS_IDX_ACTIVE"],
    [
        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
        "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    ],
];

/// `ns` is the time of all the kernel's launches, counted or not.
pub(super) fn findings(kernel: &str, ns: f64, measured: &Measured) -> Vec<Finding> {
    // `floor` is the share of the time that other units need in any case.
    let finding = |code, wasted: f64, floor: Option<f64>, message, remedy: &str| {
        let gain = wasted.min(1.0 - floor.unwrap_or(0.0)).clamp(0.0, 1.0);
        Finding {
            code,
            subject: kernel.into(),
            gain_ns: (ns * gain) as u64,
            message,
            remedy: remedy.into(),
            ..Finding::default()
        }
    };
    let memory = measured.memory().map(|(share, _)| share);
    let compute = measured.compute().map(|(share, _)| share);
    let mut findings = Vec::new();
    if let Some(conflicts) = conflicts(measured).filter(|&share| share >= MOST_CONFLICTS) {
        let uses = ["CacheShareLds", "LdsUtil", "CacheShareL1"];
        let in_use = uses
            .iter()
            .find_map(|name| measured.share(name))
            .unwrap_or(1.0);
        findings.push(finding(
            "bank-conflicts",
            conflicts * in_use,
            compute
                .into_iter()
                .chain(measured.share("MemoryShare"))
                .reduce(f64::max),
            format!(
                "{kernel} loses {:.0}% of its local memory cycles to bank conflicts.",
                100.0 * conflicts
            ),
            "Have neighbouring work-items use neighbouring words of local memory, or pad each row \
             of a tile by one element.",
        ));
    }
    if let Some(filled) = measured
        .share("CoalescingShare")
        .filter(|&share| share < LEAST_COALESCING)
    {
        findings.push(finding(
            "uncoalesced",
            1.0 - filled,
            compute,
            format!("{kernel} makes {:.1} times the cache requests of contiguous accesses.", 1.0 / filled),
            "Have neighbouring work-items access neighbouring addresses, at least 4 bytes each: use \
             a structure of arrays, or transpose through local memory.",
        ));
    }
    let lanes = measured
        .share("ActiveLaneShare")
        .or(measured.share("VALUUtilization"));
    if let Some(lanes) = lanes.filter(|&share| share < FEWEST_LANES) {
        findings.push(finding(
            "divergence",
            1.0 - lanes,
            memory,
            format!("{kernel} keeps only {:.0}% of a wave's lanes active.", 100.0 * lanes),
            "Have the work-items of a wave take the same branches and loop as often: group the data \
             by case, and make the group size a multiple of the wave size.",
        ));
    }
    findings
}

/// The share of local memory's cycles that conflicts took, from whatever was counted.
fn conflicts(measured: &Measured) -> Option<f64> {
    let raw =
        |[lost, all]: &[&str; 2]| Some(measured.per_launch(lost)? / measured.per_launch(all)?);
    (measured.share("BankConflictShare"))
        .or(measured
            .over_time("LdsBankConflict")
            .map(|ratio| ratio / (1.0 + ratio)))
        .or(CONFLICT_COUNTERS.iter().find_map(raw))
        .or(measured.share("LDSBankConflict"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(values: &[(&str, f64)]) -> Vec<(&'static str, u64)> {
        let findings = findings("k", 1000.5, &Measured::of(&[(1e3, values)]));
        findings.iter().map(|its| (its.code, its.gain_ns)).collect()
    }

    #[test]
    fn each_waste_is_found_from_its_threshold_on() {
        let of = |conflicts, coalescing, lanes| {
            found(&[
                ("BankConflictShare", conflicts),
                ("CoalescingShare", coalescing),
                ("ActiveLaneShare", lanes),
            ])
        };
        assert_eq!(of(9.0, 75.0, 75.0), []);
        let all = [
            ("bank-conflicts", 500),
            ("uncoalesced", 750),
            ("divergence", 600),
        ];
        assert_eq!(of(50.0, 25.0, 40.0), all);
    }

    #[test]
    fn raw_counters_show_conflicts_too() {
        let raw = [("SQ_LDS_BANK_CONFLICT", 30.0), ("SQ_LDS_IDX_ACTIVE", 40.0)];
        assert_eq!(found(&raw), [("bank-conflicts", 750)]);
        assert_eq!(
            found(&[("SQ_LDS_BANK_CONFLICT", 0.0), ("SQ_LDS_IDX_ACTIVE", 0.0)]),
            []
        );
    }

    #[test]
    fn idle_lanes_gain_little_in_a_kernel_that_waits_for_memory() {
        let values = [("ActiveLaneShare", 25.0), ("MemoryShare", 90.0)];
        assert_eq!(found(&values), [("divergence", 100)]);
    }
}
