//! Where the time went, calls, device memory and ranges.

use crate::executor::Executor;
use crate::script::{MS, at};
use crate::{Made, assert_has, json, succeed, wavemeter};
use serde_json::{Value, json};
use wavemeter_recording::{
    Command, Device, DeviceTime, Edge, HostTime, Kind, Rank, SiteId, Traits,
};

/// The parts that are not zero, in microseconds. They must add up.
#[track_caller]
fn parts(made: &Made) -> Value {
    let time = &json(made.path())["time"];
    let mut parts = time["idle_ns"].as_object().unwrap().clone();
    parts.insert("busy".into(), time["device_busy_ns"].clone());
    let sum: u64 = parts.values().map(|ns| ns.as_u64().unwrap()).sum();
    assert_eq!(time["wall_ns"], sum);
    let us = parts
        .into_iter()
        .map(|(key, ns)| (key, ns.as_u64().unwrap() / 1000));
    us.filter(|(_, us)| *us > 0).collect()
}

#[test]
fn each_idle_moment_belongs_to_what_held_back_the_next_command() {
    let made = Made::plain();
    let one = made.script(0, None);
    one.call("clCreateContext", [5, 10]);
    one.call("clBuildProgram", [10, 110]);
    one.allocate(1, 64, [110, 117]);
    one.copy(1 << 20, [120, 124, 130]);
    one.call("clEnqueueWriteBuffer", [120, 132]);
    one.kernel("k", [140, 150, 200]);
    one.short_calls("clEnqueueNDRangeKernel", 1, 2);
    one.call("clFinish", [145, 203]);
    one.call("clGetEventInfo", [203, 204]);
    let expected = json!({"startup": 10, "build": 100, "allocation": 7, "transfer": 6, "launch": 10,
        "wait": 3, "other_calls": 1, "program": 11, "busy": 56});
    assert_eq!(parts(&made), expected);
    let first = json!({"name": "clBuildProgram", "calls": 1, "total_ns": 100_000, "errors": 0});
    assert_eq!(json(made.path())["calls"][0], first);
}

#[test]
fn the_time_of_several_devices_is_their_mean() {
    let made = Made::plain();
    let [mut one, mut two] = [0, 1].map(|rank| made.script(rank, Some(Rank { rank, size: 2 })));
    one.call("clFinish", [0, 1000]);
    one.thread = 2;
    one.call("clBuildProgram", [100, 300]);
    one.kernel("k", [500, 500, 700]);
    two.call("clBuildProgram", [200, 400]);
    two.move_to(&Device {
        node: Some(2),
        ..Device::default()
    });
    two.kernel("k", [600, 600, 800]);
    assert_eq!(
        parts(&made),
        json!({"startup": 100, "build": 200, "program": 350, "busy": 200, "wait": 150})
    );
    assert_eq!(json(made.path())["time"]["any_device_busy_ns"], 300_000);
}

#[test]
fn short_calls_take_their_share_of_the_time_between_calls() {
    let made = Made::plain();
    let one = made.script(0, None);
    one.kernel("k", [0, 0, 500]);
    one.kernel("k", [1000, 1000, 1000]);
    one.short_calls("clGetEventInfo", 100, 2);
    assert_eq!(
        parts(&made),
        json!({"busy": 500, "other_calls": 100, "program": 400})
    );
}

#[test]
fn launch_calls_of_several_threads_are_not_spread_over_a_later_sleep() {
    let made = Made::plain();
    let mut one = made.script(0, None);
    for thread in 1..=4 {
        one.thread = thread;
        (0..100).for_each(|n| one.kernel("k", [n / 10 * 1000 + n % 10; 3]));
        one.short_calls("clEnqueueNDRangeKernel", 100, 90);
    }
    one.call("clFinish", [9900, 9900]);
    one.call("clFinish", [109_900, 109_900]);
    let parts = parts(&made);
    assert!(
        parts["launch"].as_u64() > Some(8 * MS) && parts["program"].as_u64() >= Some(100 * MS),
        "{parts}"
    );
}

#[test]
fn a_first_launch_that_starts_late_was_being_built() {
    let made = Made::plain();
    let one = made.script(0, None);
    for start in [0, 100 * MS] {
        one.kernel("k", [start, start + 90 * MS, start + 100 * MS]);
        one.call("clFinish", [start, start + 100 * MS]);
    }
    assert_eq!(
        parts(&made),
        json!({"build": 90 * MS, "launch": 90 * MS, "busy": 20 * MS})
    );
}

#[test]
fn asking_for_a_binary_may_be_building() {
    let made = Made::plain();
    let one = made.script(0, None);
    one.call("clGetProgramInfo", [0, 5]);
    one.call("clGetProgramInfo", [5, 5 + 50 * MS]);
    assert_eq!(parts(&made), json!({"other_calls": 5, "build": 50 * MS}));
}

#[test]
fn a_first_launch_behind_a_user_event_was_held_back_by_the_thread_that_set_it() {
    let made = Made::plain();
    let mut one = Executor::new(made.script(0, None));
    let command = Command {
        shape: one.script.shape(Kind::KERNEL, "gated"),
        thread: 1,
        enqueued: HostTime(at(0)),
        ..Command::default()
    };
    let [start, end] = [90 * MS + 1, 100 * MS].map(|us| DeviceTime(at(us)));
    (one.script.writer.recorder).completed(&command, &[Edge::Command(77)], start, end);
    one.script.call("clFinish", [0, 100 * MS]);
    one.script.thread = 2;
    one.call("clCreateBuffer", 90 * MS, |_| {});
    one.call("clSetUserEventStatus", 0, |it| {
        (it.traits, it.subject) = (Traits::SIGNALS, 77)
    });
    assert_eq!(
        parts(&made),
        json!({"allocation": 90 * MS, "launch": 1, "busy": 10 * MS - 1})
    );
}

#[test]
fn a_pause_is_no_gap_and_ends_with_the_next_process_that_records() {
    let made = Made::plain();
    let [one, two] = [0, 1_000_000_000].map(|number| made.script(number, None));
    one.call("clCreateContext", [0, 0]);
    one.kernel("k", [0, 0, MS]);
    for (paused, ms) in [(true, 1), (false, 601), (true, 602)] {
        one.writer
            .recorder
            .pause_at(paused, 0, HostTime(at(ms * MS)));
    }
    one.kernel("k", [601 * MS, 601 * MS, 602 * MS]);
    two.kernel("k", [1010 * MS, 1010 * MS, 1011 * MS]);
    let report = json(made.path());
    assert_eq!(report["time"]["paused_ns"], 998_000_000);
    assert_eq!(report["findings"], json!([]));
}

#[test]
fn time_with_an_unfinished_command_is_not_called_idle() {
    let made = Made::plain();
    let mut one = Executor::new(made.script(0, None));
    one.launch("k", 10 * MS);
    one.finish();
    let command = Command {
        shape: one.script.shape(Kind::KERNEL, "hangs"),
        thread: 1,
        enqueued: HostTime(at(one.now)),
        ..Command::default()
    };
    let _unfinished = one.script.writer.recorder.enqueue(&command, &[]);
    one.compute(400 * MS);
    one.call("clGetEventInfo", 0, |_| {});
    let report = json(made.path());
    assert_eq!(report["time"]["idle_ns"]["unknown"], 400_000_000);
    assert_eq!(report["incomplete"][0]["coverage"], "unfinished");
    assert_eq!(report["findings"], json!([]));
    let summary = succeed(&["report", made.path()]).stdout;
    assert_has(&summary, "unknown, a command did not finish");
    assert_has(&summary, ">=10.0 ms");
}

#[test]
fn a_slice_has_the_figures_of_its_own_interval() {
    let made = Made::plain();
    let mut one = Executor::new(made.script(0, None));
    one.build(1, 50 * MS);
    one.launch("k", 100 * MS);
    one.finish();
    let slice = [
        "report",
        made.path(),
        "-f",
        "json",
        "--from",
        "40ms",
        "--to",
        "60ms",
    ];
    let report: Value = serde_json::from_str(&succeed(&slice).stdout).unwrap();
    let time = &report["time"];
    assert_eq!(
        [
            &time["wall_ns"],
            &time["idle_ns"]["build"],
            &time["device_busy_ns"]
        ],
        [20_000_000, 10_000_000, 9_991_000]
    );
}

#[test]
fn a_device_has_a_share_of_the_run_and_not_of_its_own_span() {
    let made = Made::plain();
    let one = made.script(0, None);
    one.kernel("k", [1000 * MS, 1000 * MS, 1000 * MS + 200]);
    one.call("clFinish", [2000 * MS, 2000 * MS]);
    assert_has(succeed(&["report", made.path()]).stdout, "200 us  0.01%");
    assert_has(
        succeed(&["report", made.path(), "--top", "9"]).stdout,
        "200 us       0.01%",
    );
}

#[test]
fn a_process_that_did_not_finish_names_the_call_of_each_thread() {
    let made = Made::plain();
    let one = made.script(0, None);
    one.kernel("k", [0, 0, 1]);
    for (thread, name) in [(7, "clFinish"), (8, "clBuildProgram")] {
        let tally = one.writer.recorder.thread_tally();
        tally.set_thread(thread);
        tally.set_call(one.function(name), HostTime(at(5)), SiteId::default());
    }
    let report = json(made.path());
    assert_has(&report["warnings"], "thread 7 was last in clFinish");
    assert_has(&report["warnings"], "thread 8 was last in clBuildProgram");
    assert_eq!(report["open_calls"][1]["thread"], 8);
}

#[test]
fn the_peak_of_memory_is_over_threads_and_processes() {
    let made = Made::plain();
    let [mut one, two, three] = [0, 1, 2].map(|number| made.script(number, None));
    // The free is in the file before its allocation, and its address is given out again.
    one.free(1, [30, 31]);
    one.thread = 2;
    one.allocate(1, 100, [0, 10]);
    one.allocate(1, 8, [29, 32]);
    two.allocate(1, 50, [15, 20]);
    two.call("clFinish", [20, 40]);
    // What a process leaves is gone with it.
    three.call_with("clCreateBuffer", [50, 54], |detail| {
        (detail.traits, detail.bytes) = (Traits::ALLOCATES | Traits::UPLOADS, 120);
    });
    let report = json(made.path());
    let memory = ["peak_bytes", "live_at_exit_bytes"].map(|key| &report["memory"][key]);
    assert_eq!(memory, [150, 178]);
    let upload = ["kind", "calls", "bytes"].map(|key| &report["copies"][0][key]);
    assert_eq!(json!(upload), json!(["CopyHostToDeviceAtCreation", 1, 120]));
    assert_eq!(report["ledger"]["enqueued"], 0);
}

#[test]
fn the_peak_of_memory_is_that_of_each_device() {
    let made = Made::plain();
    let mut one = made.script(0, None);
    for (node, bytes) in [(2, 100), (3, 70)] {
        one.move_to(&Device {
            node: Some(node),
            ..Device::default()
        });
        one.call_with("clCreateBuffer", [0, 1], |it| {
            (it.traits, it.subject, it.bytes) = (Traits::ALLOCATES, bytes, bytes);
            it.device = one.writer.device;
        });
    }
    let report = json(made.path());
    let devices = report["devices"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(devices.filter_map(|it| it["peak_bytes"].as_u64())),
        [100, 70]
    );
    assert_eq!(
        ["peak_bytes", "live_at_exit_bytes"].map(|key| &report["memory"][key]),
        [100, 170]
    );
}

fn nested_ranges() -> Made {
    let made = Made::plain();
    let mut one = made.script(0, None);
    one.range("outer", [0, 50]);
    one.range("inner", [10, 20]);
    one.range("inner", [12, 14]);
    one.kernel("a", [13, 100, 400]);
    one.kernel("a", [30, 400, 420]);
    one.range("waits", [60, 500]);
    one.command(Kind::MARKER, "", None, [61, 61, 420]);
    // A graph's kernel is recorded when it ends.
    one.kernel("b", [15, 420, 421]);
    one.thread = 2;
    one.kernel("a", [13, 421, 426]);
    made
}

#[test]
fn a_range_owns_the_device_time_of_what_its_thread_enqueued_in_it() {
    let report = json(nested_ranges().path());
    let ranges = report["ranges"].as_array().unwrap().iter();
    let ranges =
        Vec::from_iter(ranges.map(|it| ["name", "commands", "device_ns"].map(|key| &it[key])));
    let expected = json!([
        ["waits", 0, 0],
        ["outer", 3, 321_000],
        ["inner", 2, 301_000]
    ]);
    assert_eq!(json!(ranges), expected);
}

#[test]
fn kernels_can_take_the_name_of_the_innermost_range() {
    let made = nested_ranges();
    let printed = succeed(&["report", made.path(), "--kernel-rename", "-f", "json"]);
    let report: Value = serde_json::from_str(&printed.stdout).unwrap();
    let kernels = report["kernels"].as_array().unwrap().iter();
    let kernels = Vec::from_iter(kernels.map(|it| ["name", "total_ns"].map(|key| &it[key])));
    assert_eq!(
        json!(kernels),
        json!([["inner", 301_000], ["outer", 20_000], ["a", 5_000]])
    );
}

#[test]
fn a_summary_with_much_to_say_fits_one_screen() {
    let made = Made::plain();
    let one = made.script(0, None);
    one.writer.recorder.note(wavemeter_recording::Fact::Edges);
    for n in 0..200 {
        let start = n * 40 * MS;
        one.range(&format!("phase {}", n % 9), [start, start + 30 * MS]);
        one.call_with("clBuildProgram", [start, start + 10 * MS], |it| {
            it.subject = 1 + n / 2
        });
        one.allocate(n, 1 << 20, [start + 10 * MS, start + 14 * MS]);
        let copy = start + 14 * MS;
        one.copy(1 << 20, [copy, copy, copy + 5 * MS]);
        one.kernel(
            &format!("kernel_{}", n % 40),
            [copy + 5 * MS, copy + 5 * MS, copy + 9 * MS],
        );
        one.call("clFinish", [copy, copy + 10 * MS]);
    }
    let summary = wavemeter(&["report", made.path()], &[("COLUMNS", "100")]).stdout;
    assert!(summary.lines().count() < 40, "{summary}");
    let order = [
        "Where the time went",
        "idle-gap:",
        "leak:",
        "\nKernel ",
        "\nCall ",
        "ledger:",
    ];
    assert!(
        order
            .map(|part| summary.find(part).expect(&summary))
            .is_sorted()
    );
    assert_eq!(summary.matches("to gain").count(), 2, "{summary}");
    let whole = succeed(&["report", made.path(), "--top", "0"]).stdout;
    assert_eq!(whole.matches("to gain").count() + 1, made.findings().len());
}

#[test]
fn calls_share_the_percentages_of_domains_only_if_all_have_records() {
    for (unrecorded, domains) in [(0, 2), (1, 1)] {
        let made = Made::plain();
        let one = made.script(0, None);
        one.kernel("k", [0, 0, 10]);
        one.call("clFinish", [0, 100]);
        one.short_calls("clEnqueueNDRangeKernel", unrecorded, 1);
        let rows = crate::csv(&made.csv(), "domain_stats");
        assert_eq!(rows.len(), 1 + domains, "{rows:?}");
    }
}
