//! Our formulas on counters that real GPUs gave for a copy of 8 MiB in 16384 waves.

use crate::schedule;
use wavemeter_metrics::{Column, Evaluator, Value};

const MEASURED: &str = include_str!("measured-copy.csv");
const COPIED: f64 = (8 << 20) as f64;

fn measured(arch: &str, name: &str) -> Option<u64> {
    let rows = MEASURED.lines().filter(|line| !line.starts_with('#'));
    let mut rows = rows.map(|line| line.split(',').collect::<Vec<_>>());
    let column = rows.next()?.iter().position(|label| *label == arch)?;
    let row = rows.find(|row| row[0].trim_end_matches("_sum") == name)?;
    row[column].parse().ok()
}

/// `None` if an input was not measured on that GPU, and is not among `assumed`.
fn value_with(arch: &str, metric: &str, assumed: &[(&str, u64)]) -> Option<f64> {
    let get = |name: &str| {
        let assumed = assumed.iter().find(|pair| pair.0 == name);
        assumed.map(|pair| pair.1).or_else(|| measured(arch, name))
    };
    let properties = [
        ("simd_count", get("compute_units").map(|units| 4 * units)),
        ("simd_per_cu", Some(4)),
        ("wave_front_size", Some(64)),
        ("max_engine_clk_fcompute", get("max_engine_mhz")),
        ("memory_bytes_per_second", get("memory_bytes_per_second")),
    ];
    let properties = properties.map(|(name, value)| Some((name.to_owned(), value?)));
    let properties: Vec<_> = properties.into_iter().flatten().collect();
    let schedule = schedule(arch, metric).unwrap();
    let mut evaluator = Evaluator::new(&schedule.selection);
    let mut value = None;
    for (pass, plan) in (0..).zip(&schedule.passes) {
        let counters = &plan.groups(arch)?[0];
        let columns = counters.iter().map(|counter| Column {
            name: counter.name.clone(),
            instances: 1,
            samples_per_instance: 1,
        });
        let layout = evaluator.layout((pass, 0), arch, &properties, columns);
        let samples: Option<Vec<_>> = counters.iter().map(|counter| get(&counter.name)).collect();
        let values = evaluator.evaluate(layout, &0, &samples?, get("duration_ns"));
        value = value.or(values.first().map(|(_, value)| *value));
    }
    match value? {
        Value::Real(value) => Some(value),
        other => panic!("{metric} on {arch} is {other:?}"),
    }
}

fn value(arch: &str, metric: &str) -> f64 {
    value_with(arch, metric, &[]).unwrap_or_else(|| panic!("{metric} has no value on {arch}"))
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!(
        (value / expected - 1.0).abs() < 0.005,
        "{value} is not {expected}"
    );
}

#[test]
fn the_copy_reads_8_mib() {
    for arch in ["gfx908", "gfx90a", "gfx942"] {
        assert_near(value(arch, "FETCH_SIZE") * 1024.0, COPIED);
    }
}

/// The MI350's reads were not measured by size, but there is one for every 128 bytes.
#[test]
fn gfx950_weighs_reads_by_their_size() {
    assert_eq!(value_with("gfx950", "FETCH_SIZE", &[]), None);
    let reads = measured("gfx950", "TCC_EA0_RDREQ").unwrap();
    let sizes = [("TCC_EA0_RDREQ_128B", reads), ("TCC_EA0_RDREQ_64B", 0)];
    let value = |metric| value_with("gfx950", metric, &sizes).unwrap();
    assert_near(value("FETCH_SIZE") * 1024.0, COPIED);
    assert_near(value("MemoryBytes"), 2.0 * COPIED);
    assert_near(value("BANDWIDTH_EA") * 64716.0, 2.0 * COPIED);
}

#[test]
fn the_copy_writes_8_mib_where_l2_does_not_hold_writes_back() {
    for arch in ["gfx942", "gfx950"] {
        assert_eq!(value(arch, "WRITE_SIZE") * 1024.0, COPIED);
    }
    assert_near(value("gfx942", "MemoryBytes"), 2.0 * COPIED);
    assert_near(value("gfx942", "BANDWIDTH_EA") * 2494642.0, 2.0 * COPIED);
}

#[test]
fn the_copy_is_nearer_to_the_peak_of_memory_than_to_that_of_arithmetic() {
    // The vendor's figures: 23.1 TFLOP/s for the MI100, and 22.6 for half an MI250.
    for (arch, bandwidth, flops, share) in [
        ("gfx908", 1229, 23071.0, 60.1),
        ("gfx90a", 1638, 22630.0, 53.2),
    ] {
        let peak = [("memory_bytes_per_second", bandwidth * 1_000_000_000)];
        assert_near(value_with(arch, "MemoryShare", &peak).unwrap(), share);
        assert_near(value(arch, "FlopsPeak"), flops);
        assert!((1.0..10.0).contains(&value(arch, "ComputeShareIssue")));
    }
    assert_eq!(value("gfx90a", "Flops"), 0.0);
    assert_eq!(value("gfx908", "FlopsEstimate"), 163840.0 * 64.0);
}

#[test]
fn a_fused_multiply_add_in_every_slot_is_the_peak() {
    // 104 compute units for 27744 cycles, each starting one wave's instruction in every cycle.
    let fma = [("SQ_INSTS_VALU_FMA_F32", 104 * 27744)];
    assert_near(value_with("gfx90a", "ComputeShare", &fma).unwrap(), 100.0);
    assert_near(
        value_with("gfx90a", "Flops", &fma).unwrap(),
        22630.0 * 16320.0,
    );
}

/// A GEMM of 10 ms that keeps the matrix units busy, while the chip drops to half its top clock.
#[test]
fn a_kernel_at_its_best_is_at_the_peak_whatever_the_clock() {
    let cycles = 8_500_000;
    let gemm = [
        ("duration_ns", 10_000_000),
        ("GRBM_GUI_ACTIVE", cycles),
        ("SQ_VALU_MFMA_BUSY_CYCLES", 104 * 4 * cycles),
        ("SQ_INSTS_VALU_FMA_F32", 104 * cycles),
    ];
    let value = |metric| value_with("gfx90a", metric, &gemm).unwrap();
    assert_near(value("ComputeShareMatrix"), 100.0);
    assert_near(value("ComputeShare"), 100.0);
    assert_near(value("EngineClock"), 850.0);
    assert_near(value("FlopsPeak"), 22630.0 / 2.0);
}

/// GRBM counted 41,616 cycles round a copy of 16 microseconds, which would be 2.55 GHz.
#[test]
fn the_cycles_round_a_short_launch_are_not_taken_for_its_own() {
    assert_near(value("gfx90a", "EngineClock"), 1700.0);
}

#[test]
fn the_copy_is_coalesced_and_does_not_diverge() {
    for arch in ["gfx908", "gfx90a", "gfx942", "gfx950"] {
        assert_eq!(value(arch, "Wavefronts"), 16384.0);
        assert_eq!(value(arch, "CoalescingShare"), 100.0, "{arch}");
        assert_eq!(value(arch, "ActiveLaneShare"), 100.0, "{arch}");
    }
}

#[test]
fn speed_of_light_takes_three_runs_at_most() {
    for arch in [
        "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1151", "gfx1200",
    ] {
        let schedule = schedule(arch, "speed-of-light").unwrap();
        assert!(
            schedule.passes.len() <= 3,
            "{arch}: {}",
            schedule.passes.len()
        );
        for wanted in ["MemoryBytes", "MemoryShare", "Flops", "ComputeShare"] {
            let mut names = schedule.selection.outputs().map(|output| &output.name);
            let is_it = |name: &String| name.trim_end_matches("Estimate") == wanted;
            assert!(names.any(is_it), "{wanted} on {arch}");
        }
    }
}
