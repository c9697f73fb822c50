//! Counts that are known beforehand: for each launch, over time, and in windows.

use crate::{Checks, GIB, GPU, known, with_drivers};
use wavemeter_tests::{Compile, Outcome, Run, repository};

const LARGE: f64 = (1 << 26) as f64;
const KERNELS: [(&str, f64); 3] = [("copy", LARGE), ("fma_loop", LARGE), ("few", 1024.0)];
/// Each scenario launches each kernel this often.
const LAUNCHES: usize = 4;

/// The values in the rows of a CSV file that have all of `cells`. No cell here holds a comma.
fn column(outcome: &Outcome, file: &str, cells: &[&str]) -> Vec<f64> {
    let text = outcome
        .folder
        .read(format!("out/x_{file}.csv"))
        .replace('"', "");
    let mut rows = text.lines().map(|line| Vec::from_iter(line.split(',')));
    let value = rows
        .next()
        .and_then(|header| header.iter().position(|&name| name == "Counter_Value"));
    let rows = rows.filter(|row| cells.iter().all(|cell| row.contains(cell)));
    rows.map(|row| row[value.unwrap()].parse().unwrap())
        .collect()
}

fn every_launch_is_right(scenario: &str) {
    // Only CDNA2 and later count FMAs alone, and all but a few of these instructions are FMAs.
    let fma = if GPU.is_nvidia {
        "sm__inst_executed_pipe_fma.sum"
    } else {
        "SQ_INSTS_VALU"
    };
    let counters = [GPU.waves(), fma, "FETCH_SIZE", "WRITE_SIZE"];
    let outcome = known(scenario)
        .profile(["-f", "csv", "-o", "x", "--pmc"])
        .profile(counters)
        .succeed();
    let mut checks = Checks::default();
    let mut each = |kernel, counter, expected: f64, percent| {
        let values = column(&outcome, "counter_collection", &[kernel, counter]);
        let what = format!("{kernel}, {counter}, worst of {} launches", values.len());
        let worst = values
            .iter()
            .max_by_key(|value| (*value - expected).abs() as u64);
        let worst = worst.filter(|_| values.len() == LAUNCHES);
        checks.near(&what, *worst.unwrap_or(&f64::NAN), expected, percent);
    };
    for (kernel, items) in KERNELS {
        each(kernel, GPU.waves(), items / GPU.wave_size, 0.0);
        if kernel != "copy" {
            each(kernel, fma, 1000.0 * items / GPU.wave_size, 1.0);
        }
    }
    each("copy", "FETCH_SIZE", GIB / 1024.0, 1.0);
    each("copy", "WRITE_SIZE", GIB / 1024.0, 1.0);
    for kernel in ["fma_loop", "few"] {
        let read = column(&outcome, "counter_collection", &[kernel, "FETCH_SIZE"]);
        let most = read.into_iter().fold(f64::NAN, f64::max);
        checks.that(
            most < 1024.0,
            format!("{kernel} reads at most {most:.0} KiB"),
        );
    }
    checks.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn launches_back_to_back() {
    every_launch_is_right("back_to_back");
}

#[test]
#[ignore = "needs a GPU"]
fn launches_from_several_queues() {
    every_launch_is_right("several_queues");
}

#[test]
#[ignore = "needs a GPU"]
fn launches_that_wait_for_the_program() {
    let run = known("held_by_the_program").profile(["--pmc", GPU.waves()]);
    let waves = run.succeed().report().kernel("few").counter(GPU.waves());
    assert_eq!(waves as f64, 41.0 * 1024.0 / GPU.wave_size);
}

#[test]
#[ignore = "needs a GPU"]
fn an_upload_at_first_use_is_not_the_kernels() {
    let run = known("first_use")
        .arg("2")
        .profile(["--pmc", "FETCH_SIZE", GPU.waves()]);
    let report = run.succeed().report();
    let mut checks = Checks::default();
    checks.near(
        "KiB read",
        report.kernel("copy").metric("FETCH_SIZE"),
        GIB / 4096.0,
        1.0,
    );
    checks.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn samples_over_time_add_up() {
    let mut checks = Checks::default();
    for interval in ["1ms", "25ms"] {
        let flags = [
            "-f",
            "csv",
            "-o",
            "x",
            "--pmc-interval",
            interval,
            "--pmc",
            "FETCH_SIZE",
        ];
        let outcome = known("back_to_back").profile(flags).succeed();
        let read = column(&outcome, "counter_samples", &["FETCH_SIZE"]);
        let what = format!("KiB read in {} samples of {interval}", read.len());
        checks.near(
            &what,
            read.iter().sum(),
            LAUNCHES as f64 * GIB / 1024.0,
            2.0,
        );
    }
    checks.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn windows_of_the_cl_amd_functions() {
    let source = |name| repository(format!("ocltst/{name}.cpp"));
    let others = ["check", "opencl", "perf_counters", "windows"].map(source);
    let ocltst = Compile::new(source("main"))
        .args(others)
        .args(["-O0", "-std=c++17", "-lOpenCL"]);
    let mut tests = vec!["DataIsNeverStale", "BeginRestarts", "WindowsBackToBack"];
    // On an AMD GPU it expects the simulator's values of events that no kernel determines.
    tests.extend(GPU.is_nvidia.then_some("OCLPerfCounters"));
    let run = with_drivers(Run::new(ocltst.program()))
        .attached()
        .args(["-d", "0"]);
    println!(
        "{}",
        run.args(tests.iter().flat_map(|test| ["-t", test]))
            .succeed()
            .stdout
    );
}
