//! Finding launches among samples that a real NVIDIA GPU gave.

use std::ops::RangeBounds;
use wavemeter_perfcounters::nvidia::{Attribution, Counted, Sample, Series, Unclear};

const SAMPLES: &str = include_str!("data/h200-samples.txt");
const ALL: usize = 5;

/// Attributes some of a section's samples, with the first `columns` of the recorded series.
fn attribute(
    section: &str,
    rows: impl RangeBounds<usize>,
    columns: usize,
) -> Result<Counted, Unclear> {
    let names = SAMPLES.lines().find(|line| !line.starts_with('#')).unwrap();
    let series = Vec::from_iter(names.split(' ').take(columns).map(Series::parse));
    let lines = SAMPLES.lines().skip_while(|line| *line != section).skip(1);
    let lines = lines.take_while(|line| !line.is_empty()).enumerate();
    let mut attribution = Attribution::new(&series, 0.0);
    for (_, line) in lines.filter(|(row, _)| rows.contains(row)) {
        let numbers = Vec::from_iter(line.split(' ').map(|word| word.parse::<f64>().unwrap()));
        attribution.add(&Sample::new(
            numbers[0] as u64,
            numbers[1] as u64,
            &numbers[2..],
        ));
    }
    attribution.finish()
}

#[track_caller]
fn assert_near(measured: f64, expected: f64) {
    assert!(
        (measured / expected - 1.0).abs() < 0.01,
        "{measured} for {expected}"
    );
}

#[test]
fn each_kernel_gets_its_known_counts() {
    let sums = |section| attribute(section, .., ALL).unwrap().sums;
    assert_eq!(sums("fma_loop")[..2], [1000 << 21, 1 << 21]);
    assert_eq!(sums("few")[..2], [32_000, 32]);
    assert_eq!(sums("copy")[1], 1 << 21);
    assert_near(sums("copy")[2] as f64, f64::from(1 << 30));
}

#[test]
fn rates_leave_out_the_idle_part_of_a_sample() {
    // It takes 3 µs of a sample of 200.
    let few = attribute("few", .., ALL).unwrap();
    assert!((2000..4000).contains(&few.busy_ns), "{few:?}");
    let copy = attribute("copy", .., ALL).unwrap();
    for counted in [&few, &copy] {
        // The data sheet's 4.8 TB/s.
        assert_near(counted.sums[3] as f64 / counted.busy_ns as f64, 4800.0);
    }
    let percent_of_peak = 100.0 * 2.0 * f64::from(1 << 30) / copy.sums[3] as f64;
    assert_near(copy.sums[4] as f64 / copy.busy_ns as f64, percent_of_peak);
}

#[test]
fn samples_that_cannot_be_told_apart_give_a_cause() {
    assert_eq!(
        attribute("copy, then few", .., ALL),
        Err(Unclear::SeveralKernels)
    );
    assert_eq!(attribute("copy", 2.., ALL), Err(Unclear::BusyEdge));
    assert_eq!(attribute("copy", ..4, ALL), Err(Unclear::BusyEdge));
    assert_eq!(attribute("copy", ..2, ALL), Err(Unclear::NotSeen));
}

#[test]
fn a_copy_beside_a_kernel_spoils_only_counters_of_memory() {
    assert_eq!(
        attribute("a read, then few", .., ALL),
        Err(Unclear::Traffic)
    );
    assert_eq!(
        attribute("a read, then few", .., 2).unwrap().sums,
        [32_000, 32]
    );
}
