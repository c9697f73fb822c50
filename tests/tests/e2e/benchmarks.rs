//! The commands that measure still run, at a size that measures nothing. No time is asserted.
//! The `hip` suite is left out: Valgrind cannot run where the simulator has no mount namespace.

use std::time::Duration;
use wavemeter_tests::{Run, artifact};

#[test]
fn each_suite_prints_its_table() {
    let suites = [
        "storm",
        "floor",
        "mixed",
        "host",
        "pmc",
        "sync",
        "delay",
        "footprint",
        "enabled",
        "cycle",
        "ranks",
    ];
    let bench = Run::pocl(artifact("xtask")).arg("bench").args(suites);
    let sizes = ["--from", "debug", "--rounds", "1", "--launches", "100"];
    let outcome = bench
        .args(sizes)
        .time_limit(Duration::from_secs(1200))
        .succeed();
    for row in [
        "| 4 threads | wavemeter, paused |",
        "| waits | floor |",
        "| pyopencl | wavemeter --overhead 1 |",
        "| lasting | ",
        "| C, on every core | ",
        "| with --pmc task-clock |",
        "| tracer | µs a launch and wait |",
        "| 100 | ",
        "| wavemeter | 100 |",
        "\nengine ",
        "\nattached ",
        "| 16 | 23440 | 1 |",
        "| 1 | 1000 | 1 |",
    ] {
        outcome.assert_stdout(row);
    }
}
