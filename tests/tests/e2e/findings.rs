//! Each finding on a real runtime: a program with the problem, and its mended twin.
//!
//! What mending gains is a matter of speed, which `tests/programs/findings/measure.py` measures.

use serde_json::Value;
use std::sync::LazyLock;
use wavemeter_tests::{Report, Run, c_program, repository};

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
fn assert_only_the_problem_raises(code: &str, text: &str) -> Value {
    let attempts = std::iter::repeat_with(|| attempt(code, text));
    let mut failures = Vec::new();
    let found = (attempts.take(ATTEMPTS)).find_map(|it| it.map_err(|why| failures.push(why)).ok());
    found.unwrap_or_else(|| panic!("{}", failures.join("\n")))
}

fn attempt(code: &str, text: &str) -> Result<Value, String> {
    let (problem, twin) = (on_pocl(&[code]), on_pocl(&[code, "mended"]));
    for report in [&problem, &twin] {
        let time = &report.json["time"];
        let idle = time["idle_ns"].as_object().unwrap().values();
        let sum: u64 = idle
            .chain([&time["device_busy_ns"]])
            .map(|ns| ns.as_u64().unwrap())
            .sum();
        assert_eq!([&time["wall_ns"], &report.json["run"]["wall_ns"]], [sum; 2]);
    }
    // Any program may wait long for its build.
    let raised = twin.json["findings"].as_array().unwrap().iter();
    let raised = Vec::from_iter(raised.filter(|it| it["code"] != "slow-build"));
    if !raised.is_empty() {
        return Err(format!("the twin raises {raised:#?}"));
    }
    let says_it = |finding: &&Value| finding["message"].as_str().unwrap().contains(text);
    let found = finding(&problem, code).filter(says_it).cloned();
    found.ok_or_else(|| format!("no {code} with `{text}` in {:#}", problem.json))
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
    let finding = assert_only_the_problem_raises("repeated-build", "built 11 times");
    assert_points_at(&finding, "clBuildProgram");
}

#[test]
fn slow_build_includes_what_first_launches_compile() {
    assert_only_the_problem_raises("slow-build", "of it at first launches");
}

#[test]
fn allocation_churn() {
    let finding = assert_only_the_problem_raises("allocation-churn", "again 10 times, 64.0 MiB");
    assert_points_at(&finding, "clCreateBuffer");
}

#[test]
fn leak() {
    assert_only_the_problem_raises("leak", "never freed 41 of 41");
}

#[test]
fn wait_per_launch() {
    assert_points_at(
        &assert_only_the_problem_raises("wait-per-launch", "clFinish"),
        "if (!mended) CHECK(clFinish",
    );
}

#[test]
fn launch_bound() {
    let finding = assert_only_the_problem_raises("launch-bound", "launch");
    assert_eq!(finding["subject"], "work");
    assert_points_at(&finding, "clEnqueueNDRangeKernel");
}

#[test]
fn tiny_transfers() {
    assert_only_the_problem_raises("tiny-transfers", "10000 copies of 64 B");
}

#[test]
fn transfer_bound() {
    assert_only_the_problem_raises("transfer-bound", "Copying 1.25 GiB");
}

#[test]
fn idle_gap() {
    assert_only_the_problem_raises("idle-gap", "between work and work");
}

#[test]
fn failed_call() {
    let finding = assert_only_the_problem_raises(
        "failed-call",
        "failed 5 times with CL_INVALID_WORK_GROUP_SIZE",
    );
    assert_points_at(&finding, "/* refused */");
}

#[test]
fn small_grid() {
    assert_only_the_problem_raises("small-grid", "each is launched with 1 work-group,");
}
