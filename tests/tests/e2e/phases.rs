//! What a real program was doing: its ranges, and the call that it hangs in.

use serde_json::json;
use wavemeter_tests::{Run, Signal, c_program, wait_until};

fn phases(scenario: &str) -> Run {
    Run::pocl(c_program("findings/phases.c")).arg(scenario)
}

#[test]
fn a_range_owns_the_device_time_of_its_launches() {
    let report = phases("ranges").traced().succeed().report();
    let device_ns = |name: &str| {
        let mut ranges = report.json["ranges"].as_array().unwrap().iter();
        ranges.find(|it| it["name"] == name).unwrap()["device_ns"].clone()
    };
    let [tock, tick] = ["tock", "tick"].map(|name| report.kernel(name).total_ns);
    assert_eq!(
        ["enqueues", "waits", "all"].map(device_ns),
        [tock, tick, tock + tick]
    );
}

#[test]
fn a_run_with_renamed_kernels_stays_renamed() {
    let report = phases("ranges")
        .profile(["--kernel-rename"])
        .succeed()
        .report();
    assert_eq!(
        ["enqueues", "waits"].map(|name| report.kernel(name).calls),
        [3, 1]
    );
}

#[test]
fn launches_that_cannot_be_renamed_are_warned_of_and_the_remedy_works() {
    let flags = ["--kernel-rename", "--sample", "2", "--api-trace"];
    let warning = "rows named after ranges are too low";
    let counted = phases("ranges").profile(&flags[..3]).succeed();
    counted.assert_stderr("--kernel-rename needs a record");
    let recorded = phases("ranges").profile(flags).succeed();
    assert!(
        !recorded.report().json["warnings"]
            .to_string()
            .contains(warning)
    );
    assert_eq!(recorded.report().kernel("enqueues").calls, 3);
}

#[test]
fn a_hang_names_its_call_while_it_lasts_and_after_the_kill() {
    let running = phases("hang").traced().spawn();
    running.wait_for("launched");
    wait_until("the report shows the call", || {
        running.folder().report("out").json["open_calls"][0]["name"] == "clFinish"
    });
    running.signal_group(Signal::TERM);
    let out = running.finish();
    out.assert_stderr("was last in clFinish, called from hang (phases.c:");
    assert_eq!(
        out.report().json["unfinished"],
        json!([{"name": "tick", "count": 1}])
    );
}
