//! `--overhead` on OpenCL: every launch is counted, and long ones are all timed.

use wavemeter_tests::{Ledger, Run, c_program, wavemeter};

#[test]
fn long_kernels_are_all_timed_and_short_ones_are_estimated() {
    let program = Run::pocl(c_program("mixed_lengths.c")).arg("20");
    let report = program.profile(["--overhead", "0.5"]).succeed().report();
    assert_eq!(report.ledger, Ledger::complete(20 * 501));
    assert_eq!(report.kernel("lasting").json["timed_calls"], 20);
    let brief = report.kernel("brief");
    let figure = |key: &str| {
        brief.json[key]
            .as_u64()
            .unwrap_or_else(|| panic!("no {key}"))
    };
    assert_eq!(brief.calls, 8000);
    assert!((16..8000).contains(&figure("timed_calls")));
    assert!(figure("estimated_total_ns") > brief.total_ns && figure("estimated_error_ns") > 0);
}

#[test]
fn every_launch_is_counted_after_a_kill() {
    let program = Run::pocl(c_program("opencl_calls.c")).arg("killed_in_storm");
    let report = program.profile(["--overhead", "0.1"]).finish().report();
    assert_eq!((report.ledger.enqueued, report.ledger.dropped), (20_000, 0));
    assert!(report.kernel("tick").json["timed_calls"].as_u64() < Some(10_000));
}

#[test]
fn a_refused_launch_among_counted_ones_is_an_error_and_no_command() {
    let program = Run::pocl(c_program("opencl_calls.c")).arg("refused_in_storm");
    let report = program.profile(["--overhead", "0.1"]).succeed().report();
    assert_eq!(report.ledger, Ledger::complete(10_000));
    let mut calls = report.json["calls"].as_array().unwrap().iter();
    let launches = calls
        .find(|it| it["name"] == "clEnqueueNDRangeKernel")
        .unwrap();
    assert_eq!([&launches["calls"], &launches["errors"]], [10_100, 100]);
    assert_eq!(launches["estimated"], true);
}

#[test]
fn a_budget_that_makes_no_sense_is_refused() {
    for percent in ["0", "101", "NaN", "five"] {
        let refused = wavemeter(["run", "--overhead", percent, "--", "true"]).finish();
        refused.assert_code(2).assert_stderr("give a percentage");
    }
}
