//! `wavemeter diff` tells a change from noise.

use crate::{Made, assert_has, succeed, wavemeter};
use serde_json::{Value, json};
use wavemeter_recording::{Command, DeviceTime, Exit, Kind, Manifest, Pass, Shape};
use wavemeter_recording::{HostTime, Module, Process, Recorder};

/// 200 launches of `k` of about `typical` nanoseconds, give or take 10%.
fn noisy(typical: u64, seed: u64) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(seed);
    Vec::from_iter((0..200).map(|_| random.u64(typical * 9 / 10..=typical * 11 / 10)))
}

fn run_of(durations: &[u64]) -> Made {
    let made = Made::plain();
    made.process(1, 1, None)
        .launch("k", 64, durations.iter().copied());
    made
}

/// The verdict, and whether `--fail-over` failed.
fn judge(old: &[u64], new: &[u64], limit: &str) -> (String, bool) {
    let (old, new) = (run_of(old), run_of(new));
    let printed = wavemeter(
        &[
            "diff",
            old.path(),
            new.path(),
            "--format",
            "json",
            "--fail-over",
            limit,
        ],
        &[],
    );
    let diff: Value = serde_json::from_str(&printed.stdout).unwrap();
    assert!(matches!(printed.code, Some(0 | 1)));
    (
        diff["kernels"][0]["verdict"].as_str().unwrap().into(),
        printed.code == Some(1),
    )
}

#[test]
fn only_a_slowdown_beyond_both_noise_and_limit_fails() {
    let old = noisy(10_000, 1);
    let with_outlier = [noisy(10_000, 2), vec![50_000_000]].concat();
    let some_slow = [&noisy(10_000, 2)[..150], &noisy(100_000, 3)[..50]].concat();
    let cases = [
        (noisy(10_000, 2), "0", "within_noise", false),
        (noisy(10_400, 2), "1", "within_noise", false),
        (with_outlier, "5", "within_noise", false),
        (noisy(13_000, 2), "20", "slower", true),
        (noisy(13_000, 2), "40%", "slower", false),
        (noisy(5_000, 2), "0", "faster", false),
        (some_slow, "100", "slower", true),
    ];
    for (new, limit, verdict, fails) in cases {
        assert_eq!(judge(&old, &new, limit), (verdict.into(), fails), "{new:?}");
    }
}

#[test]
fn a_few_launches_are_judged_by_their_range() {
    assert_eq!(
        judge(&[100, 150, 200], &[120, 190, 210], "5"),
        ("within_noise".into(), false)
    );
    assert_eq!(
        judge(&[100, 150, 200], &[300, 310, 900], "5"),
        ("slower".into(), true)
    );
    assert_eq!(judge(&[100], &[200], "50"), ("unknown".into(), false));
}

#[test]
fn counters_and_kernels_that_come_and_go_are_shown() {
    let [old, new] = [("gone", 10), ("fresh", 15)].map(|(kernel, waves)| {
        let made = Made::new(
            1,
            json!([{"name": "SQ_WAVES", "arch": "gfx942", "passes": [0]}]),
        );
        let mut process = made.process(1, 1, None);
        process.launch(kernel, 64, [5]);
        process.launch("k", 64, [100; 2]);
        (1..=2).for_each(|launch| process.count("k", launch, launch, &[("SQ_WAVES", [waves; 2])]));
        made
    });
    let table = succeed(&["diff", old.path(), new.path()]).stdout;
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    for row in [
        "fresh 0 -> 1 - - - - added",
        "gone 1 -> 0 - - - - removed",
        "k SQ_WAVES 20.00 30.00 +50.0%",
    ] {
        assert_has(&words, row);
    }
}

#[test]
fn a_gate_with_nothing_to_compare_does_not_pass() {
    let (old, new) = (run_of(&[100]), Made::plain());
    let printed = wavemeter(&["diff", old.path(), new.path(), "--fail-over", "5"], &[]);
    assert_eq!(printed.code, Some(2));
    assert_has(printed.stderr, "no timed kernel in common");
}

/// The diff as JSON, and whether `--fail-over 10` failed.
fn gate(old: &Made, new: &Made, flags: &[&str]) -> (Value, bool) {
    let command = ["diff", old.path(), new.path(), "-f", "json"];
    let printed = wavemeter(&[&command, flags, &["--fail-over", "10"]].concat(), &[]);
    assert!(matches!(printed.code, Some(0 | 1)), "{}", printed.stderr);
    let diff = serde_json::from_str(&printed.stdout).unwrap();
    (diff, printed.code == Some(1))
}

/// One folder, with a run for each wall time and duration of `k`.
fn several(runs: &[(u64, u64)]) -> Made {
    let all = Made::plain();
    for (number, (wall_ns, duration)) in (2..).zip(runs.iter().copied()) {
        let one = run_of(&[1000 * duration; 20]);
        let exit = Some(Exit::Code(0));
        let manifest = Manifest {
            command: vec!["app".into()],
            passes: vec![Pass { exit, wall_ns }],
            ..Manifest::default()
        };
        one.run.write_manifest(&manifest).unwrap();
        let place = all.folder.path().join(format!("run-{number:04}"));
        std::fs::rename(one.run.path(), place).unwrap();
    }
    all
}

#[test]
fn the_spread_between_runs_is_the_noise() {
    let kernel = |durations: [u64; 5]| several(&durations.map(|ns| (1_000_000, ns)));
    // Each run is steady in itself, so its launches alone would convict the newest.
    let (old, new) = (
        kernel([900, 1300, 1100, 1400, 1000]),
        kernel([1000, 1200, 900, 1100, 1400]),
    );
    let (diff, fails) = gate(&old, &new, &[]);
    assert_eq!(
        (&diff["kernels"][0]["verdict"], fails),
        (&json!("within_noise"), false)
    );
    assert_eq!(
        diff["old_runs"], 5,
        "the folder's run of another command stays out"
    );
    assert!(gate(&old, &new, &["--runs", "1"]).1);

    // One disturbed run does not hide a slowdown.
    let (old, new) = (
        kernel([1000, 1010, 990, 1600, 1005]),
        kernel([1200, 1190, 1215, 1205, 1180]),
    );
    assert_eq!(gate(&old, &new, &[]).0["regressions"], json!(["k"]));
    assert_eq!(gate(&new, &old, &[]).0["verdict"], "faster");
}

#[test]
fn wall_time_is_judged_only_with_several_runs() {
    let wall = |ms: [u64; 3]| several(&ms.map(|ms| (ms * 1_000_000, 1000)));
    let (old, new) = (wall([100, 102, 99]), wall([150, 149, 153]));
    let (diff, fails) = gate(&old, &new, &[]);
    assert_eq!((&diff["verdict"], fails), (&json!("slower"), true));
    assert_eq!(diff["regressions"], json!(["(wall time)"]));
    let (diff, fails) = gate(&old, &new, &["--runs", "1"]);
    assert_eq!((&diff["unknown"], fails), (&json!(["(wall time)"]), false));
    assert_eq!(diff["verdict"], "unknown");
}

#[test]
fn a_changed_grid_is_no_slowdown() {
    let launched = |launches: &[(u64, usize, u64)]| {
        let made = Made::plain();
        let mut process = made.process(1, 1, None);
        for (items, calls, ns) in launches {
            process.launch("k", *items, vec![*ns; *calls]);
        }
        made
    };
    let old = launched(&[(64, 160, 1000)]);
    for (new, overall) in [
        ((1024, 10, 9000), "faster"),
        ((1024, 160, 20_000), "resized"),
    ] {
        let (diff, fails) = gate(&old, &launched(&[new]), &[]);
        assert_eq!(
            (&diff["kernels"][0]["verdict"], fails),
            (&json!("resized"), false)
        );
        assert_eq!(diff["verdict"], overall);
    }
    // A few launches of another size do not excuse the usual ones.
    let new = launched(&[(64, 160, 2500), (4096, 2, 1000)]);
    assert_eq!(gate(&old, &new, &[]).0["regressions"], json!(["k"]));
}

#[test]
fn one_run_a_side_does_not_convict_a_tiny_or_minor_kernel() {
    let run = |tiny: u64, minor: u64| {
        let made = run_of(&[10_000_000; 10]);
        let mut process = made.process(1, 2, None);
        process.launch("tiny", 64, [tiny; 10]);
        process.launch("minor", 64, [minor; 10]);
        made
    };
    let (diff, fails) = gate(&run(300, 20_000), &run(550, 40_000), &[]);
    assert_eq!(
        (&diff["unknown"], fails),
        (&json!(["minor", "tiny"]), false)
    );
    assert_eq!(diff["kernels"][2]["verdict"], "within_noise");
}

#[test]
fn more_copies_are_a_slowdown_though_no_kernel_changed() {
    let (old, new) = (run_of(&[1000; 10]), Made::plain());
    let mut process = new.process(1, 1, None);
    process.launch("k", 64, [1000; 10]);
    let upload = Command {
        shape: Shape {
            kind: Kind(0x11F4),
            queue: process.queue,
            ..Shape::default()
        },
        bytes: Some(16 << 20),
        ..Command::default()
    };
    for start in (1..=80).map(|number| number * 5_000_000) {
        (process.recorder).completed(
            &upload,
            &[],
            DeviceTime(start),
            DeviceTime(start + 3_000_000),
        );
    }
    let printed = wavemeter(&["diff", old.path(), new.path(), "--fail-over", "10"], &[]);
    let words = printed
        .stdout
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert_eq!(printed.code, Some(1), "{words}");
    for part in [
        "slower: time in kernels",
        "1.25 GiB more was copied",
        "slower: (copies)",
    ] {
        assert_has(&words, part);
    }
}

#[test]
fn sides_with_nothing_to_compare_are_not_called_equal() {
    let made = run_of(&noisy(1000, 1));
    let diff = succeed(&[
        "diff",
        made.path(),
        made.path(),
        "-f",
        "json",
        "--kernel",
        "typo",
    ]);
    let diff: Value = serde_json::from_str(&diff.stdout).unwrap();
    assert_eq!(diff["verdict"], "unknown");
}

#[test]
fn light_launches_do_not_hide_a_slowdown_of_heavy_ones_of_the_same_name() {
    // The heavy ones differ in their program, whose source was edited, or else in their grid.
    for (programs, items) in [([7, 8], 64), ([1, 1], 4096)] {
        let [old, new] = [(programs[0], 9000), (programs[1], 18_000)].map(|(program, heavy_us)| {
            let made = Made::plain();
            let mut one = made.script(0, None);
            one.detail.program = 1;
            one.geometry = crate::geometry(64);
            (0..300).for_each(|n| one.kernel("k", [0, n * 100, n * 100 + 80 + n % 7]));
            (one.detail.program, one.geometry) = (program, crate::geometry(items));
            for start in (2..12).map(|n| n * 20_000) {
                one.kernel("k", [0, start, start + heavy_us]);
            }
            made
        });
        let (diff, fails) = gate(&old, &new, &[]);
        let row = ["verdict", "compared_calls"].map(|key| &diff["kernels"][0][key]);
        assert_eq!((json!(row), fails), (json!(["slower", 10]), true));
        let table = succeed(&["diff", new.path(), old.path()]).stdout;
        assert_has(table, "faster, in 10 calls");
    }
}

#[test]
fn a_program_that_broke_off_is_not_faster() {
    let [old, new] = [(50, Exit::Code(0)), (5, Exit::Signal(6))].map(|(launches, exit)| {
        let (made, exit) = (run_of(&vec![100_000; launches]), Some(exit));
        let wall_ns = 200_000 * launches as u64;
        let manifest = Manifest {
            passes: vec![Pass { exit, wall_ns }],
            ..Manifest::default()
        };
        made.run.write_manifest(&manifest).unwrap();
        made
    });
    let table = succeed(&["diff", old.path(), new.path()]).stdout;
    assert_has(table, "unknown: the old program");
    let gated = wavemeter(&["diff", old.path(), new.path(), "--fail-over", "10"], &[]);
    assert_eq!(gated.code, Some(2));
    assert_has(gated.stderr, "the new one was killed by signal 6");
    assert!(!gate(&new, &old, &[]).1, "mending a crash is no slowdown");
}

/// Each part has a program, a number of launches of `k`, and their microseconds.
fn of_parts(parts: &[(u64, u64, u64)]) -> Made {
    let made = Made::plain();
    let mut one = made.script(0, None);
    for (program, launches, us) in parts {
        one.detail.program = *program;
        (0..*launches).for_each(|_| one.kernel("k", [0, 0, *us]));
    }
    made
}

#[test]
fn edited_programs_are_paired_by_their_launches_and_the_worst_part_counts() {
    let old = of_parts(&[(1, 30, 3000), (2, 5, 20_000)]);
    assert!(!gate(&old, &of_parts(&[(4, 5, 20_000), (3, 30, 3000)]), &[]).1);
    let (diff, fails) = gate(&old, &of_parts(&[(1, 30, 3150), (2, 5, 23_000)]), &[]);
    assert_eq!(
        (&diff["kernels"][0]["compared_calls"], fails),
        (&json!(5), true)
    );
}

#[test]
fn earlier_versions_in_a_folder_do_not_hide_a_slowdown_of_the_newest() {
    let kernel = |durations: &[u64]| several(&Vec::from_iter(durations.iter().map(|ns| (1, *ns))));
    let old = kernel(&[1000; 5]);
    let (diff, fails) = gate(&old, &kernel(&[1000, 1000, 1000, 1000, 1000, 4000]), &[]);
    assert_eq!((&diff["new_runs"], fails), (&json!(1), true));
    let (diff, fails) = gate(&old, &kernel(&[1000, 1000, 4000, 1000, 1000]), &[]);
    assert_eq!((&diff["new_runs"], fails), (&json!(5), false));
}

#[test]
fn a_step_in_the_series_of_runs_starts_a_new_version() {
    let runs = |us: &[u64]| several(&Vec::from_iter(us.iter().map(|us| (1, *us))));
    let earlier = [1000, 1010, 990, 1005, 995, 1000, 1020, 985, 1000, 1010];
    let old = runs(&earlier[..5]);
    let new = runs(&[&earlier[..], &[1400, 1390, 1415]].concat());
    let (diff, fails) = gate(&old, &new, &[]);
    assert_eq!((&diff["new_runs"], fails), (&json!(3), true));
    let said = succeed(&["diff", old.path(), new.path()]).stderr;
    assert_has(said, "leaving out 10 earlier runs: the times took a step");

    // One run cannot tell a new version from a disturbance.
    let new = runs(&[&earlier[..], &[1400]].concat());
    let said = succeed(&["diff", old.path(), new.path()]).stderr;
    assert_has(said, "the newest run's times differ from the others'");
}

#[test]
fn a_rebuilt_program_starts_a_new_version_however_small_the_change() {
    let new = several(&[(1, 1000), (1, 1000), (1, 1000), (1, 1050)]);
    for (run, build_id) in (2..).zip([1, 1, 1, 2]) {
        let pass = new.folder.path().join(format!("run-{run:04}/pass-1"));
        let recorder = Recorder::create_for(&pass, &Process::default()).unwrap();
        recorder.module(&Module {
            path: "/app".into(),
            build_id: vec![build_id],
            ..Module::default()
        });
    }
    let said = succeed(&["diff", new.path(), new.path()]).stderr;
    assert_has(
        said,
        "leaving out 3 earlier runs: the program has been rebuilt",
    );
}

#[test]
fn a_run_that_was_recorded_in_part_is_not_faster() {
    let window = |launches: usize, ns: u64| {
        let made = Made::plain();
        let mut process = made.process(1, 1, None);
        process.launch("k", 64, vec![ns; launches]);
        (process.recorder).pause_at(true, 0, HostTime(process.now));
        made
    };
    let whole = run_of(&[100_000; 500]);
    for (old, new, verdict, fails) in [
        (&whole, window(200, 100_000), "unknown", false),
        (&whole, window(200, 150_000), "unknown", true),
        (
            &window(300, 100_000),
            window(200, 100_000),
            "unknown",
            false,
        ),
        (&window(200, 150_000), window(200, 100_000), "faster", false),
    ] {
        let (diff, failed) = gate(old, &new, &[]);
        assert_eq!((&diff["verdict"], failed), (&json!(verdict), fails));
    }
}
