//! Runs that were sampled, paused or kept within a size, and their slices.

use crate::script::{MS, Script, at};
use crate::slices::sliced;
use crate::{Made, assert_has, geometry, json, succeed, wavemeter};
use serde_json::{Value, json};
use wavemeter_recording::{Device, Exit, HostTime, Kind, Manifest, Pass, unix_ns};

const LIMIT: u64 = 1 << 20;

fn untimed(one: &Script, name: &str, launches: i64) {
    let shape = one.shape(Kind::KERNEL, name);
    let tally = one.writer.recorder.untimed_tally(&shape, None);
    tally.unwrap().add(launches);
}

fn pause(one: &Script, paused: bool, us: u64) {
    one.writer.recorder.pause_at(paused, 0, HostTime(at(us)));
}

fn number(report: &Value, pointer: &str) -> u64 {
    let number = report.pointer(pointer).and_then(Value::as_u64);
    number.unwrap_or_else(|| panic!("no {pointer} in {report}"))
}

/// A run within [`LIMIT`]. The writer dates its chunks by the real clock, so `write` gets a time
/// that is after all of them, and so in the kept stretch.
fn limited(write: impl FnOnce(&mut Script, u64)) -> Made {
    let made = Made::plain();
    let mut one = made.script(0, None);
    one.writer.recorder.limit_size(LIMIT);
    write(&mut one, HostTime::now().0 / 1000 + 3_600_000 * MS);
    made
}

/// Writes over every earlier record.
fn flood(one: &Script) {
    (0..2 * LIMIT / 1024).for_each(|_| one.writer.recorder.mark(&[b'x'; 1024], 1, HostTime(1)));
}

/// One launch of 10 µs is timed in each millisecond, and waited for. Nine more are counted.
fn sampled(period: u32) -> Made {
    let made = Made::plain();
    let mut one = made.script(0, None);
    one.detail.period = period;
    one.range("early", [0, 25 * MS - 1]);
    for start in (0..100).map(|ms| ms * MS) {
        one.kernel("k", [start, start, start + 10]);
        one.call("clFinish", [start, start + MS]);
    }
    untimed(&one, "k", 900);
    made
}

#[test]
fn a_slice_of_a_sampled_run_is_a_marked_estimate() {
    // With `--overhead`, and with `--sample`.
    for made in [sampled(10), sampled(0)] {
        for (flags, launches, busy_us) in [
            ("--to 25ms", 250, 2500),
            ("--from 25ms", 750, 7500),
            ("--range early", 250, 10_000),
        ] {
            let report = sliced(made.path(), flags);
            let figures = ["calls", "estimated_calls", "estimated_total_ns"];
            assert_eq!(
                figures.map(|key| number(&report["kernels"][0], &format!("/{key}"))),
                [launches / 10, launches, launches * 10_000],
                "{flags}"
            );
            assert!(number(&report, "/kernels/0/estimated_error_ns") > 0);
            assert!(number(&report, "/time/device_busy_ns").abs_diff(1000 * busy_us) < 5);
            assert_eq!(report["time"]["estimated"], true);
            assert_eq!(report["findings"], json!([]));
            assert_has(&report["warnings"], "the run was sampled");
        }
        let summary = succeed(&["report", made.path(), "--to", "25ms"]).stdout;
        assert_has(summary, "~250  ~2.50 ms");
        let page = crate::page::page(&made, &["--to", "25ms"]);
        assert_eq!(
            page["totals"]["launches"],
            json!({"value": 250, "mark": "~"})
        );
        let by_name = sliced(made.path(), "--kernel k");
        assert_eq!(by_name["kernels"], json(made.path())["kernels"]);
    }
}

#[test]
fn a_slice_of_a_large_sampled_run_goes_by_the_period() {
    let made = Made::plain();
    let mut one = made.script(0, None);
    one.detail.period = 8;
    (0..90).for_each(|_| one.kernel("k", [0, 0, 10]));
    (0..300).for_each(|_| one.writer.recorder.mark(&[b'x'; 128 << 10], 1, HostTime(1)));
    let late = HostTime::now().0 / 1000 + 3_600_000 * MS;
    (0..10).for_each(|_| one.kernel("k", [late, late, late + 10]));
    untimed(&one, "k", 700);
    let report = sliced(made.path(), &format!("--from {}us", late - MS));
    assert_eq!(report["kernels"][0]["estimated_calls"], 80);
}

#[test]
fn a_stretch_has_only_its_own_launch_calls() {
    let made = Made::plain();
    let one = made.script(0, None);
    (0..100).for_each(|n| one.kernel("k", [10 * n, 10 * n + 5, 10 * n + 10]));
    one.short_calls("clEnqueueNDRangeKernel", 100, 5);
    one.call("clFinish", [10 * MS, 10 * MS]);
    let time = &sliced(made.path(), "--from 5ms")["time"];
    assert_eq!(time["idle_ns"]["program"], time["wall_ns"]);
}

#[test]
fn untimed_launches_did_not_run_during_a_pause() {
    let made = Made::plain();
    let one = made.script(0, None);
    one.kernel("k", [0, 0, 100]);
    untimed(&one, "k", 5);
    pause(&one, true, MS);
    pause(&one, false, 100 * MS);
    one.call("clFinish", [100 * MS, 100 * MS]);
    let report = json(made.path());
    let figures = ["device_busy_ns", "paused_ns", "idle_ns/program"];
    let figures = figures.map(|key| (number(&report, &format!("/time/{key}")) + 500) / 1000);
    assert_eq!(figures, [600, 99 * MS, 99 * MS + 400]);
    succeed(&["report", made.path()]);
}

#[test]
fn an_estimate_is_no_longer_than_the_run_allows() {
    let made = Made::plain();
    let one = made.script(0, None);
    one.kernel("k", [0, 0, 1]);
    one.kernel("k", [1, 1, 100 * MS]);
    untimed(&one, "k", 1000);
    let (exit, wall_ns) = (Some(Exit::Code(0)), 1_000_000_000);
    let manifest = Manifest {
        started_unix_ns: unix_ns(),
        passes: vec![Pass { exit, wall_ns }],
        ..Manifest::default()
    };
    made.run.write_manifest(&manifest).unwrap();
    let report = json(made.path());
    let figures = ["estimated_total_ns", "estimated_error_ns"];
    assert_eq!(
        figures.map(|key| &report["kernels"][0][key]),
        [wall_ns, 900_000_000]
    );
}

#[test]
fn a_sample_that_was_written_over_still_stands_for_its_own_launches() {
    let made = limited(|one, late| {
        for (items, period, us, more) in [(64, 64, 1, 630), (64, 128, 0, 100), (8, 1, 1000, 0)] {
            (one.geometry, one.detail.period) = (geometry(items), period);
            (0..10)
                .filter(|_| us > 0)
                .for_each(|_| one.kernel("k", [0, 0, us]));
            untimed(one, "k", more);
        }
        flood(one);
        one.copy(64, [late, late, late + 7]);
    });
    let report = json(made.path());
    assert_eq!(report["kernels"][0]["estimated_total_ns"], 10_740_000);
    assert_eq!(report["time"]["device_busy_ns"], 7000);
}

/// Of 1000 launches of `k`, all but the last 100 are written over.
fn written_over(us: u64) -> Made {
    limited(|one, late| {
        (0..900).for_each(|_| one.kernel("k", [0, 0, us]));
        flood(one);
        (late..late + 100).for_each(|at| one.kernel("k", [at, at, at + us]));
    })
}

#[test]
fn a_slice_says_what_it_has_of_records_that_were_written_over() {
    let made = written_over(10);
    for (flags, calls, warning) in [
        (
            "--kernel k",
            1000,
            "totals of commands and calls cover the whole run",
        ),
        (
            "--skip-launches 1",
            99,
            "the slice is taken from the kept records",
        ),
        ("--from 0", 100, "nothing from before then"),
    ] {
        let report = sliced(made.path(), flags);
        assert_eq!(report["kernels"][0]["total_ns"], calls * 10_000, "{flags}");
        assert_has(&report["warnings"], warning);
        assert!(number(&report, "/kept_from_ns") > 0);
    }
    let early = wavemeter(&["report", made.path(), "--to", "1ms"], &[]);
    assert_eq!(early.code, Some(2));
    assert_has(early.stderr, "they were kept from");
}

#[test]
fn a_diff_counts_the_work_of_launches_without_a_record() {
    let diff = |old: &Made, new: &Made| {
        let (old, new) = (old.path(), new.path());
        let printed = wavemeter(&["diff", old, new, "-f", "json", "--fail-over", "10"], &[]);
        let mut diff: Value = serde_json::from_str(&printed.stdout).unwrap();
        (printed.code, diff["kernels"][0].take())
    };
    let (code, kernel) = diff(&sampled(10), &written_over(60));
    assert_eq!((code, &kernel["verdict"]), (Some(1), &json!("slower")));
    let items = &kernel["work_items"];
    assert_eq!([&items["old"], &items["new"]], [(1000 << 20) as f64; 2]);
}

#[test]
fn a_finding_gains_only_what_lies_in_the_kept_stretch() {
    let hours = |hours: u64| hours * 3_600_000 * MS;
    let made = limited(|one, late| {
        one.move_to(&Device {
            arch: wavemeter_recording::plan::CPU_ARCH.into(),
            properties: vec![("compute_units".into(), 2)],
            ..Device::default()
        });
        one.geometry = geometry(64);
        one.kernel("k", [0, 0, hours(8)]);
        flood(one);
        one.kernel("k", [late, late, late + hours(2)]);
        one.call("clFinish", [late, late + hours(2)]);
    });
    assert_eq!(
        made.findings()[..2],
        [
            ("small-grid".into(), hours(1)),
            ("hot-kernel".into(), hours(2))
        ]
    );
}

#[test]
fn a_file_that_outgrew_its_limit_says_so() {
    let made =
        limited(|one, _| (0..10).for_each(|n| _ = one.writer.recorder.name(&[n; 128 << 10])));
    assert_has(
        &json(made.path())["warnings"],
        "over the 1.00 MiB of --max-size",
    );
}

#[test]
fn memory_across_a_pause_is_a_lower_bound_or_unknown() {
    let memory = |write: fn(&Script)| {
        let made = Made::plain();
        write(&made.script(0, None));
        let report = json(made.path());
        let figures = ["peak_bytes", "live_at_exit_bytes"].map(|key| &report["memory"][key]);
        (json!(figures), succeed(&["report", made.path()]).stdout)
    };
    // The first buffer may have been freed in the pause.
    let (figures, summary) = memory(|one| {
        one.allocate(1, 100, [0, 1]);
        pause(one, true, 2);
        pause(one, false, 3);
        one.allocate(2, 60, [4, 5]);
    });
    assert_eq!(figures, json!([100, null]));
    assert_has(
        summary,
        "at least 100 B at the peak, unknown at exit: recording was paused",
    );
    let (figures, summary) = memory(|one| {
        pause(one, true, 0);
        pause(one, false, 3);
        one.free(1, [4, 5]);
    });
    assert_eq!(figures, json!([null, null]));
    assert_has(summary, "memory: unknown: recording was paused");
}

#[test]
fn waiting_behind_a_launch_without_a_record_is_not_building() {
    let build_ms = |before: fn(&mut Script)| {
        let made = Made::plain();
        let mut one = made.script(0, None);
        before(&mut one);
        one.kernel("new", [10, 500 * MS, 501 * MS]);
        one.call("clFinish", [10, 501 * MS]);
        json(made.path())["time"]["idle_ns"]["build"]
            .as_u64()
            .unwrap()
            / 1_000_000
    };
    assert_eq!(build_ms(|one| one.kernel("k", [0, 0, 1])), 499);
    let paused = build_ms(|one| {
        pause(one, true, 1);
        pause(one, false, 5);
    });
    let sampled = build_ms(|one| {
        one.kernel("k", [0, 0, 1]);
        untimed(one, "k", 9);
    });
    let budgeted = build_ms(|one| {
        one.detail.period = 10;
        one.kernel("k", [0, 0, 1]);
        untimed(one, "k", 9);
    });
    assert_eq!([paused, sampled, budgeted], [0; 3]);
}

#[test]
fn a_pause_is_not_the_programs_gap_in_any_format() {
    for thread in [0, 1] {
        let made = Made::plain();
        let one = made.script(0, None);
        // This launch was enqueued before the pause, and starts in it.
        one.kernel("k", [0, 20, 30]);
        (one.writer.recorder).pause_at(true, thread, HostTime(at(10)));
        one.call("clFinish", [2000 * MS, 2000 * MS]);
        assert_eq!(made.findings(), []);
        if thread == 0 {
            let page = succeed(&["report", made.path(), "-f", "html", "-o", "/dev/stdout"]).stdout;
            assert_has(page, "recording was paused");
            let diff = succeed(&["diff", made.path(), made.path()]).stdout;
            assert_has(&diff, "unknown: paused");
            assert_has(&diff, "partly paused");
        }
    }
}

#[test]
fn one_late_launch_after_a_pause_does_not_make_the_waits_slow() {
    let made = Made::plain();
    let one = made.script(0, None);
    pause(&one, true, 0);
    pause(&one, false, 1);
    one.kernel("k", [10, 50 * MS, 50 * MS + 600]);
    one.call("clFinish", [10, 50 * MS + 600]);
    for start in (1..20).map(|n| 50 * MS + n * 610) {
        one.kernel("k", [start, start, start + 600]);
        one.call("clFinish", [start, start + 610]);
    }
    assert_eq!(made.findings(), [("hot-kernel".into(), 12 * MS)]);
}
