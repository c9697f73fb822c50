//! Each finding on a real runtime: a program with the problem, and its fixed twin.
//!
//! What a fix saves is a matter of speed, which `cargo xtask bench gains` measures.

use serde_json::{Value, json};
use std::sync::LazyLock;
use wavemeter_tests::{Folder, Report, Run, c_program, python, repository};

const TWINS: &str = "findings/twins.c";
const ATTEMPTS: usize = 3;

fn on_pocl(arguments: &[&str]) -> Report {
    // The runtime's cache is filled once, so that compiling does not outweigh each problem.
    static WARM: LazyLock<()> = LazyLock::new(|| {
        for code in ["failed-call", "small-grid"] {
            Run::pocl(c_program(TWINS)).arg(code).succeed();
        }
    });
    let _quiet = crate::docs::CROWDED.read();
    LazyLock::force(&WARM);
    Run::pocl(c_program(TWINS))
        .args(arguments)
        .traced()
        .succeed()
        .report()
}

fn finding<'a>(report: &'a Report, code: &str) -> Option<&'a Value> {
    let mut findings = report.json["findings"].as_array().unwrap().iter();
    findings.find(|finding| finding["code"] == code)
}

/// Returns the finding, whose message has `text`.
///
/// A finding depends on shares of time, which other work on the machine can shift for a while. A
/// rule that is wrong fails every attempt.
#[track_caller]
fn assert_only_the_problem_raises(name: &str, text: &str) -> Value {
    let attempts = std::iter::repeat_with(|| attempt(name, text));
    let mut failures = Vec::new();
    let found = (attempts.take(ATTEMPTS)).find_map(|it| it.map_err(|why| failures.push(why)).ok());
    found.unwrap_or_else(|| panic!("{}", failures.join("\n")))
}

fn attempt(name: &str, text: &str) -> Result<Value, String> {
    let (problem, twin) = (on_pocl(&[name]), on_pocl(&[name, "fixed"]));
    let code = name.split('/').next().unwrap();
    for report in [&problem, &twin] {
        let time = &report.json["time"];
        let idle = time["idle_ns"].as_object().unwrap().values();
        let sum: u64 = idle
            .chain([&time["device_busy_ns"]])
            .map(|ns| ns.as_u64().unwrap())
            .sum();
        assert_eq!([&time["wall_ns"], &report.json["run"]["wall_ns"]], [sum; 2]);
    }
    if let Some(raised) = finding(&twin, code) {
        return Err(format!("the twin raises {raised:#}"));
    }
    let says_it = |finding: &&Value| finding["message"].as_str().unwrap().contains(text);
    let found = finding(&problem, code).filter(says_it).cloned();
    found.ok_or_else(|| format!("no {code} with `{text}` in {:#}", problem.json["findings"]))
}

#[track_caller]
fn assert_points_at(finding: &Value, text: &str) {
    let source = std::fs::read_to_string(repository("tests/programs").join(TWINS)).unwrap();
    let number = finding["site"]["line"].as_u64().expect("a line") as usize;
    let line = source.lines().nth(number - 1).unwrap();
    assert!(line.contains(text), "{line} for {finding:#}");
}

#[test]
fn repeated_build() {
    let finding = assert_only_the_problem_raises("repeated-build", "10 builds repeated");
    assert_points_at(&finding, "clBuildProgram");
}

#[test]
fn a_repeated_build_includes_what_a_library_does_on_its_line() {
    let script = Run::pocl(python()).arg(repository("tests/programs/findings/generated.py"));
    let report = script.traced().succeed().report();
    let gain_ns = finding(&report, "repeated-build").unwrap()["gain_ns"].as_u64();
    let idle = &report.json["time"]["idle_ns"];
    let [building, own] = ["build", "program"].map(|it| idle[it].as_u64().unwrap());
    assert!(gain_ns > Some(own / 2), "{gain_ns:?} {idle}");
    assert!(gain_ns <= Some(own + building), "{gain_ns:?} {idle}");
}

#[test]
fn slow_build_includes_what_first_launches_compile() {
    assert_only_the_problem_raises("slow-build", "of it at first launches");
}

#[test]
fn allocation_churn() {
    let finding = assert_only_the_problem_raises("allocation-churn", "again 9 times, 64.0 MiB");
    assert_points_at(&finding, "clCreateBuffer");
}

#[test]
fn pages_that_fault_in_after_the_last_allocation_count_too() {
    assert_only_the_problem_raises("allocation-churn/ahead", "again 9 times, 64.0 MiB");
}

#[test]
fn leak() {
    assert_only_the_problem_raises("leak", "never freed 40 of 40");
}

#[test]
fn wait_per_launch() {
    assert_points_at(
        &assert_only_the_problem_raises("wait-per-launch", "clFinish"),
        "if (!fixed) CHECK(clFinish",
    );
}

#[test]
fn launch_bound() {
    let finding = assert_only_the_problem_raises("launch-bound", "Launches such as work");
    assert_eq!(finding["subject"], "work");
    assert_points_at(&finding, "clEnqueueNDRangeKernel");
}

#[test]
fn tiny_transfers() {
    assert_only_the_problem_raises("tiny-transfers", "Copies of 64 B");
}

#[test]
fn transfer_bound() {
    assert_only_the_problem_raises("transfer-bound", "Copying 3.75 GiB");
}

#[test]
fn idle_gap() {
    assert_only_the_problem_raises("idle-gap", "idle_gap was sleeping");
}

#[test]
fn failed_call() {
    let finding = assert_only_the_problem_raises(
        "failed-call",
        "failed 5 times with CL_INVALID_WORK_GROUP_SIZE",
    );
    assert_points_at(&finding, "/* refused */");
    assert_eq!(finding["subject"], "clEnqueueNDRangeKernel");
}

#[test]
fn small_grid() {
    assert_only_the_problem_raises("small-grid", "each is launched with 1 work-group,");
}

#[test]
fn a_poll_is_a_wait() {
    assert_only_the_problem_raises("wait-per-launch/polls", "clGetEventInfo waited after");
}

#[test]
fn no_overlap() {
    let finding = assert_only_the_problem_raises("no-overlap", "Host and device take turns");
    assert_points_at(&finding, "/* takes turns */");
}

#[test]
fn repeated_upload() {
    let finding = assert_only_the_problem_raises("repeated-upload", "the buffer already held");
    assert_points_at(&finding, "clEnqueueWriteBuffer(queue, table");
}

#[test]
fn object_churn_on_rusticl() {
    let [problem, twin] = [&["object-churn"][..], &["object-churn", "fixed"]].map(|arguments| {
        Run::rusticl(c_program(TWINS))
            .args(arguments)
            .traced()
            .succeed()
            .report()
    });
    let found = finding(&problem, "object-churn").expect("the finding");
    assert!(
        found["message"]
            .as_str()
            .unwrap()
            .contains("makes an object anew in a loop"),
        "{found:#}"
    );
    assert_eq!(finding(&twin, "object-churn"), None);
}

#[test]
fn group_size_on_a_cpu_and_as_the_runtime_chose_it() {
    assert_only_the_problem_raises("group-size", "has groups of 1 work-item,");
    assert_only_the_problem_raises("group-size/prime", "has a global size of 1000003");
}

#[test]
fn hot_kernel() {
    let finding = assert_only_the_problem_raises("hot-kernel", "20 launches of");
    assert!(
        finding["remedy"]
            .as_str()
            .unwrap()
            .contains("wavemeter capture --kernel '^work$' --")
    );
}

#[test]
fn a_thread_that_builds_unused_programs_is_not_blamed() {
    let report = on_pocl(&["idle-gap/bystander"]);
    let idle = &report.json["time"]["idle_ns"];
    assert!(idle["program"].as_u64() > Some(600_000_000), "{idle}");
    assert!(
        finding(&report, "idle-gap").is_some() && finding(&report, "repeated-build").is_none(),
        "{:#}",
        report.json["findings"]
    );
}

/// The program takes a fifth of a second, and its fixed version next to none.
#[test]
fn the_measurement_of_gains_fails_on_both_sides() {
    let folder = Folder::new();
    let case = json!({"nap": {"code": "idle-gap", "slow": "sleep 0.2", "fixed": "true"}});
    folder.write("cases.json", case.to_string());
    let stand_in = folder.write("wavemeter", "#!/bin/sh\ncat report.json\n");
    Run::new("chmod").arg("+x").arg(&stand_in).succeed();
    for (code, gain_ns, is_upper_bound, verdict) in [
        ("idle-gap", 1_000, false, "FAILED: too low"),
        ("idle-gap", 60_000_000_000u64, false, "FAILED: too high"),
        ("idle-gap", 60_000_000_000, true, "FAILED: too high"),
        (
            "leak",
            200_000_000,
            false,
            "FAILED: the first finding is leak",
        ),
    ] {
        let finding = json!({"code": code, "gain_ns": gain_ns, "is_upper_bound": is_upper_bound});
        folder.write(
            "report.json",
            json!({"findings": [finding], "time": {"untraced_ns": 0}}).to_string(),
        );
        let script = Run::new("python3").arg(repository("tests/programs/findings/measure.py"));
        let outcome = script
            .arg(&stand_in)
            .args(["--cases", "cases.json", "--rounds", "3"])
            .in_folder(&folder)
            .finish();
        assert!(outcome.stdout.trim().ends_with(verdict), "{outcome}");
        assert!(!outcome.status.success());
    }
}
