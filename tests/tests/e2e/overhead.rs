//! Sampling on OpenCL: every launch is counted, long ones are all timed, and errors are honest.

use wavemeter_tests::{Ledger, Report, Run, c_program, wavemeter};

#[test]
fn long_kernels_are_all_timed_and_short_ones_are_estimated() {
    let program = Run::pocl(c_program("mixed_lengths.c")).arg("20");
    // Long enough to pay for what timing costs in a debug build.
    let program = program.env("MIXED_LASTING", "30000000");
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
    let mut calls = report.json["calls"].as_array().unwrap().iter();
    let set = calls.find(|it| it["name"] == "clSetKernelArg").unwrap();
    assert_eq!(set["calls"], 20 * 501 + 5);
    assert_eq!(set["estimated"], true);
    assert!(figure("estimated_total_ns") > brief.total_ns && figure("estimated_error_ns") > 0);
}

#[test]
fn copies_that_are_only_counted_have_their_bytes() {
    let program = Run::pocl(c_program("../../examples/heat.c"));
    let report = program.profile(["--sample", "16"]).succeed().report();
    let writes = report.copy("CopyHostToDevice");
    assert_eq!([writes.calls, writes.bytes], [40_960, 4 * 40_960]);
    assert!(report.json["untimed"].as_u64() > Some(40_000));
}

#[test]
fn kernels_that_are_made_for_each_launch_keep_their_names() {
    let program = Run::pocl(c_program("opencl_commands.c")).arg("kernel_for_each_launch");
    let report = program.profile(["--sample", "16"]).succeed().report();
    assert_eq!(
        ["tick", "tock"].map(|it| report.kernel(it).calls),
        [3000, 2000]
    );
    assert!(report.json["untimed"].as_u64() > Some(4000));
}

/// In a debug build, most of a tiny launch is ours. Only a part of the short calls is measured, and
/// that leaves out the time in which the thread has no core.
#[test]
fn our_own_time_is_measured_whether_launches_are_timed_or_counted() {
    for (flags, least) in [(["--overhead", "100"], 0.3), (["--sample", "4096"], 0.03)] {
        let run = storm(50_000);
        let time = &run.profile(flags).succeed().report().json["time"];
        let ns = |value: &serde_json::Value| value.as_f64().unwrap();
        let before = ns(&time["idle_ns"]["startup"]) + ns(&time["idle_ns"]["build"]);
        let (ours, all) = (ns(&time["tracing_ns"]), ns(&time["wall_ns"]) - before);
        assert!(ours > least * all, "{flags:?}: {time}");
    }
}

/// PoCL's profiling cannot be turned off, so the launches that are only counted pay for it too.
#[test]
fn a_planted_cost_of_the_runtimes_profiling_is_found_and_taken_out() {
    for flags in [["--overhead", "100"], ["--sample", "8"]] {
        let run = Run::pocl(c_program("costly_profiling.c")).args(["8000", "100"]);
        let report = run.profile(flags).succeed().report();
        assert_eq!(
            report.ledger.recorded, 8000,
            "the probe's commands are ours"
        );
        let time = &report.json["time"];
        // It is 800 ms. A debug build's own code adds to that.
        assert!(
            time["tracing_ns"].as_u64() > Some(700_000_000),
            "{flags:?}: {time}"
        );
    }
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
}

#[test]
fn a_budget_that_makes_no_sense_is_refused() {
    for percent in ["0", "101", "NaN", "five"] {
        let refused = wavemeter(["run", "--overhead", percent, "--", "true"]).finish();
        refused.assert_code(2).assert_stderr("give a percentage");
    }
}

fn storm(launches: u64) -> Run {
    Run::pocl(c_program("launch_storm.c")).args([&launches.to_string(), "1"])
}

fn timed(report: &Report, kernel: &str) -> u64 {
    report.kernel(kernel).json["timed_calls"].as_u64().unwrap()
}

#[test]
fn a_long_run_is_sampled_by_default_unless_a_flag_asks_for_a_trace() {
    let sampled = storm(150_000).traced().succeed().report();
    assert_eq!(sampled.ledger, Ledger::complete(150_002));
    assert!((1_999..150_000).contains(&timed(&sampled, "tick")));
    sampled.assert_warns("`wavemeter run --overhead 100` times all");
    let tight = |launches| storm(launches).profile(["--overhead", "0.001"]);
    assert_eq!(timed(&tight(1_998).succeed().report(), "tick"), 1_999);
    assert!(timed(&tight(3_000).succeed().report(), "tick") < 3_000);
    for flags in ["-f json", "--kernel-trace", "--kernel-rename"] {
        let program = Run::pocl("printenv").arg("WAVEMETER_OVERHEAD");
        assert_eq!(program.profile(flags.split(' ')).succeed().stdout, "100\n");
    }
}

#[test]
fn env_has_every_launch_timed_if_a_flag_asks_for_a_trace() {
    for (flags, is_asked) in [
        ("env", false),
        ("env --kernel-trace", true),
        ("env --memory-copy-trace --kernel-trace --stats", true),
        ("env --plugin perfetto", true),
        ("env --kernel-trace --overhead 2", false),
    ] {
        let printed = wavemeter(flags.split(' ')).succeed().stdout;
        let times_all = printed.contains("WAVEMETER_OVERHEAD='100'");
        assert_eq!(times_all, is_asked, "{flags}");
    }
}

#[test]
fn an_export_of_a_sampled_run_says_what_it_lacks_and_counters_are_never_sampled() {
    let outcome = storm(300).profile(["--sample", "10"]).succeed();
    assert!((29..=32).contains(&timed(&outcome.report(), "tick")));
    let export = wavemeter(["report", "out", "-f", "pftrace", "-o", "trace"]);
    let export = export.in_folder(&outcome.folder).succeed();
    export.assert_stderr("have only the timed ones");
    let trace = std::fs::read(outcome.folder.join("trace")).unwrap();
    assert!(memchr::memmem::find(&trace, b"commands were only counted").is_some());
    let counted = storm(50).profile(["--sample", "10", "--pmc", "task-clock"]);
    assert_eq!(timed(&counted.succeed().report(), "tick"), 51);
}

/// The program times every launch itself, on a queue that it profiles.
#[test]
fn a_rare_long_launch_lies_within_the_stated_error() {
    let program = Run::pocl(c_program("mixed_lengths.c")).arg("12");
    let program = program
        .env("MIXED_TRUTH", "1")
        .env("MIXED_RARE", "300000000");
    let outcome = program.profile(["--overhead", "0.01"]).succeed();
    let truth = outcome
        .stdout
        .lines()
        .find_map(|it| it.strip_prefix("brief="));
    let truth: u64 = truth.unwrap().parse().unwrap();
    let report = outcome.report();
    let figure = |key: &str| report.kernel("brief").json[key].as_u64().unwrap();
    let (estimate, error) = (figure("estimated_total_ns"), figure("estimated_error_ns"));
    assert!(
        truth.abs_diff(estimate) <= error,
        "{truth}: {estimate} ±{error}"
    );
}

/// There, profiling is turned off for the commands that are not timed.
#[test]
fn bursts_have_their_times_on_amds_runtime_with_the_programs_own_events() {
    let program = Run::sim("gfx90a", c_program("launch_storm.c")).args(["800", "2"]);
    let program = program.env("STORM_WAIT", "1").env("STORM_NOVERIFY", "1");
    let report = program.profile(["--sample", "2"]).succeed().report();
    assert_eq!(report.ledger, Ledger::complete(1_604));
    assert!(timed(&report, "tick").abs_diff(802) < 50);
    assert_eq!(report.json["impossible_timestamps"], 0);
}
