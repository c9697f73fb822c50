//! `--from`, `--to`, `--kernel`, `--range` and `--skip-launches`.

use crate::{Made, assert_has, csv, succeed, wavemeter};
use serde_json::{Value, json};
use wavemeter_analysis::{Moment, Run, Slice};
use wavemeter_recording::HostTime;

/// Recorded by version 0.1.0: three `scale`, each in a range `step`, then one `shift`, in two passes.
const PASSES: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../tests/release/recordings/passes"
);

pub fn sliced(recording: &str, flags: &str) -> Value {
    let command = ["report", recording, "-f", "json"].into_iter();
    let arguments = Vec::from_iter(command.chain(flags.split(' ')));
    serde_json::from_str(&succeed(&arguments).stdout).unwrap()
}

fn each_kernel(report: &Value, pointer: &str) -> Value {
    let kernels = report["kernels"].as_array().unwrap().iter();
    let pairs = kernels.map(|it| (it["name"].as_str().unwrap(), it.pointer(pointer).cloned()));
    pairs.collect()
}

/// From 1 ms after the start: `a` for 5, 1 and 2 ms, then `b` for 3 and 4 ms.
fn timed() -> Made {
    let made = Made::plain();
    let mut process = made.process(1, 0, None);
    process.launch("a", 64, [5_000_000, 1_000_000, 2_000_000]);
    process.launch("b", 64, [3_000_000, 4_000_000]);
    made
}

#[test]
fn each_flag_keeps_its_part() {
    let made = timed();
    for (flags, totals) in [
        ("--to 7ms", json!({"a": 6_000_000})),
        ("--from 7ms", json!({"a": 2_000_000, "b": 7_000_000})),
        (
            "--from 0.002 --to 10000us",
            json!({"a": 3_000_000, "b": 3_000_000}),
        ),
        ("--kernel ^b", json!({"b": 7_000_000})),
        ("--skip-launches 1", json!({"a": 3_000_000, "b": 4_000_000})),
        ("--skip-launches 2 --kernel a|b", json!({"a": 2_000_000})),
    ] {
        let report = sliced(made.path(), flags);
        assert_eq!(each_kernel(&report, "/total_ns"), totals, "{flags}");
        assert_eq!(report["ledger"]["enqueued"], report["ledger"]["recorded"]);
    }
}

#[test]
fn the_last_moments_of_a_run_that_goes_on_can_be_read() {
    let made = timed();
    std::fs::remove_file(made.run.path().join("manifest.json")).unwrap();
    let report = sliced(made.path(), "--from -7.5ms");
    assert_eq!(each_kernel(&report, "/calls"), json!({"b": 2}));
    assert_eq!(report["run"]["slice"], "--from -0.0075s");
}

#[test]
fn the_last_moments_do_not_grow_while_they_are_read() {
    let made = Made::plain();
    std::fs::remove_file(made.run.path().join("manifest.json")).unwrap();
    let mut process = made.process(1, 0, None);
    process.launch("a", 64, [1_000_000; 10]);
    let (mut run, mut slice) = (Run::open(made.path()).unwrap(), Slice::default());
    slice.from = Some(Moment::BeforeEnd(3_000_000));
    run.narrow(slice).unwrap();
    process.now += 1000;
    process.launch("a", 64, [1_000_000; 10]);
    let report = run.report().unwrap();
    assert_eq!(report.kernels[0].timing.calls, 3);
    assert_eq!(report.time.unwrap().wall_ns / 1000, 3000);
}

#[test]
fn what_precedes_a_slice_of_a_large_run_is_not_read() {
    let made = Made::plain();
    std::fs::remove_file(made.run.path().join("manifest.json")).unwrap();
    let mut process = made.process(1, 0, None);
    let in_an_hour = HostTime::now().0 + 3_600_000_000_000;
    // It is dated into the slice, so it shows whether its chunk was read.
    process.now = in_an_hour - 100;
    process.launch("planted", 64, [10]);
    for _ in 0..300 {
        process.recorder.mark(&[b'x'; 128 << 10], 1, HostTime(1));
    }
    process.now = in_an_hour;
    process.launch("late", 64, [10]);
    let report = sliced(made.path(), "--from -1s");
    assert_eq!(each_kernel(&report, "/calls"), json!({"late": 1}));
}

#[test]
fn counters_of_every_pass_follow_their_launches() {
    for (flags, launches) in [
        ("--range step", json!({"scale": 3})),
        ("--range solve --skip-launches 1", json!({"scale": 2})),
        ("--kernel shi", json!({"shift": 1})),
        ("--from 1ns", json!({"scale": 3, "shift": 1})),
    ] {
        let report = sliced(PASSES, flags);
        for pointer in [
            "/calls",
            "/counted_launches/SQ_WAVES",
            "/counted_launches/SQ_BUSY_CYCLES",
        ] {
            assert_eq!(each_kernel(&report, pointer), launches, "{flags} {pointer}");
        }
    }
}

#[test]
fn exports_and_diff_take_slices() {
    let made = timed();
    let folder = made.folder.path().join("csv");
    let export = ["report", made.path(), "-f", "csv", "--kernel", "b", "-o"];
    succeed(&[&export[..], &[folder.to_str().unwrap()]].concat());
    assert_eq!(csv(&folder, "kernel_trace").len(), 1 + 2);
    assert_eq!(csv(&folder, "kernel_stats").len(), 1 + 1);

    let diff = succeed(&[
        "diff",
        made.path(),
        made.path(),
        "-f",
        "json",
        "--to",
        "7ms",
    ]);
    let diff = serde_json::from_str(&diff.stdout).unwrap();
    assert_eq!(each_kernel(&diff, "/new_calls"), json!({"a": 2}));
}

#[test]
fn a_slice_that_is_empty_or_impossible_says_so() {
    let made = timed();
    let empty = sliced(made.path(), "--range typo");
    assert_has(&empty["empty"], "no command is in the slice --range 'typo'");
    for (flags, cause) in [
        (
            &["--from", "2s", "--to", "1s"][..],
            "--from must be earlier",
        ),
        (&["--from", "soon"], "give a time such as"),
        (&["--kernel", "a("], "--kernel"),
    ] {
        let printed = wavemeter(&[&["report", made.path()], flags].concat(), &[]);
        assert_eq!(printed.code, Some(2));
        assert_has(printed.stderr, cause);
    }
}

#[test]
fn without_a_folder_the_default_one_is_read() {
    let printed = wavemeter(&["report"], &[("ROCPROF_OUTPUT_PATH", PASSES)]);
    assert_has(printed.stdout, "passes/run-0001");
}
