//! The host's threads are sampled from outside, and blamed for the time that they held a device back.

use serde_json::Value;
use std::path::PathBuf;
use wavemeter_tests::{Compile, Folder, Outcome, Report, Run};
use wavemeter_tests::{artifact, c_program, python, repository, tool, wavemeter};

/// The functions of the planted programs, in the order in which they print their times.
const WAYS: [(&str, &[&str]); 4] = [
    ("compute", &["running", "descheduled"]),
    ("doze", &["sleep"]),
    ("receive", &["pipe"]),
    ("take_lock", &["lock"]),
];
const MS: f64 = 1e6;

fn planted(optimization: &str) -> PathBuf {
    let source = Compile::new("host/planted.cpp");
    source.args([optimization, "-lOpenCL"]).program()
}

fn scene(name: &str) -> Run {
    Run::pocl(c_program("host/scenes.c")).arg(name)
}

/// `wavemeter run`, after `prefix`, with none of root's powers.
fn unprivileged(prefix: &[PathBuf]) -> Run {
    let run = match rustix::process::geteuid().is_root() {
        true => Run::pocl(tool("setpriv")).args(["--bounding-set=-all", "--inh-caps=-all"]),
        false => Run::pocl("env"),
    };
    let run = run.args(prefix).arg(artifact("wavemeter"));
    run.args(["run", "-d", "out", "--"])
}

/// The sum of `key` over the stacks that pass through `function`, in one of `states` or in any.
fn sum(report: &Report, key: &str, function: &str, states: &[&str]) -> f64 {
    let passes = |stack: &&Value| {
        let mut frames = stack["frames"].as_array().unwrap().iter();
        (function.is_empty() || frames.any(|frame| frame["function"] == function))
            && (states.is_empty() || states.iter().any(|state| stack["state"] == *state))
    };
    let stacks = report.json["host_stacks"].as_array().unwrap().iter();
    stacks
        .filter(passes)
        .map(|it| it[key].as_f64().unwrap())
        .sum()
}

/// For each way, the time that the program measured and the time that its samples give.
fn measured_and_sampled(outcome: &Outcome, report: &Report) -> [(f64, f64); 4] {
    let mut printed = outcome.stdout.lines().map(|it| it.parse().unwrap());
    WAYS.map(|(function, states)| {
        // After any wait, a thread may have to wait for a core too.
        let states = [states, &["descheduled"]].concat();
        (
            printed.next().unwrap(),
            sum(report, "idle_ns", function, &states),
        )
    })
}

#[track_caller]
fn assert_near((measured, sampled): (f64, f64), outcome: &Outcome) {
    assert!(
        (sampled - measured).abs() <= measured / 10.0,
        "{sampled} ns are sampled for {measured}; {outcome}"
    );
}

fn finding<'a>(report: &'a Report, code: &str) -> &'a Value {
    let mut all = report.json["findings"].as_array().unwrap().iter();
    let found = all.find(|it| it["code"] == code);
    found.unwrap_or_else(|| panic!("no {code} in {}", report.json["findings"]))
}

#[test]
fn planted_times_in_cpp_are_found_by_an_ordinary_user_and_bystanders_are_not_blamed() {
    // The program is a child of a shell, and fails if a call of its is interrupted.
    let run = unprivileged(&[]).args(["sh", "-c", "\"$0\" 1 1000; exit $?"]);
    let outcome = run.arg(planted("-O2")).succeed();
    let report = outcome.report();
    for times in measured_and_sampled(&outcome, &report) {
        assert_near(times, &outcome);
    }
    for bystander in ["bystander", "serve"] {
        assert_eq!(sum(&report, "idle_ns", bystander, &[]), 0.0);
        assert!(sum(&report, "busy_ns", bystander, &[]) > 4000.0 * MS);
    }
    assert!(report.warnings.is_empty(), "{:?}", report.warnings);
    let gap = finding(&report, "idle-gap");
    assert_eq!(gap["site"]["function"], "churn", "{gap}");
    assert_eq!(gap["site"]["callers"][0]["function"], "compute", "{gap}");
    assert_eq!(gap["is_upper_bound"], true, "{gap}");
    outcome
        .assert_stderr("  churn (planted.cpp:")
        .assert_stderr("was computing");

    let folded = wavemeter(["report", "out", "--format", "folded"]);
    let folded = folded.in_folder(&outcome.folder).succeed().stdout;
    let asleep = folded.lines().filter_map(|line| {
        let (stack, microseconds) = line.rsplit_once(' ').unwrap();
        let is_it = stack.starts_with("[device idle];") && stack.ends_with(";[sleep]");
        let is_it = is_it && stack.find(";main (") < stack.find(";doze (planted.cpp:");
        is_it.then(|| microseconds.parse::<f64>().unwrap() * 1e3)
    });
    assert_near(
        (sum(&report, "idle_ns", "doze", &["sleep"]), asleep.sum()),
        &outcome,
    );
}

/// Each gap is shorter than the interval between samples, so the shares are only statistical.
/// Without optimization, every frame needs the frame pointer that `/proc` does not give.
#[test]
fn many_short_gaps_count_as_one_long_one_does() {
    let run = Run::pocl(planted("-O0")).args(["300", "600"]);
    let outcome = run.traced().succeed();
    let report = outcome.report();
    let times = measured_and_sampled(&outcome, &report);
    let slack = times
        .iter()
        .map(|(measured, _)| measured / 10.0)
        .sum::<f64>();
    for ((function, states), (measured, sampled)) in WAYS.into_iter().zip(times) {
        // On a busy machine each gap grows by a wait for a core, which no stack can be given to.
        let planted = if function == "compute" { 1200.0 } else { 600.0 } * MS;
        let with_a_core = sum(&report, "idle_ns", function, &states[..1]);
        let is_right = sampled > planted - slack && with_a_core < measured + slack;
        assert!(
            is_right && sampled > 0.0,
            "{function} in {times:?}; {outcome}"
        );
    }
    let mut stacks = report.json["host_stacks"].as_array().unwrap().iter();
    let asleep = stacks.find(|it| it["state"] == "sleep").unwrap()["frames"].as_array();
    let own = asleep.unwrap().iter().filter(|it| it["line"].is_u64());
    assert_eq!(
        Vec::from_iter(own.map(|it| &it["function"])),
        ["doze", "main"]
    );
}

fn planted_script() -> [PathBuf; 3] {
    [
        python(),
        repository("tests/programs/host/planted.py"),
        "1000".into(),
    ]
}

#[test]
fn planted_times_in_a_python_thread_are_found_with_their_lines() {
    let outcome = unprivileged(&[]).args(planted_script()).succeed();
    let report = outcome.report();
    for times in measured_and_sampled(&outcome, &report) {
        assert_near(times, &outcome);
    }
    // The main thread is to blame only for the start and the end of the run.
    assert!(sum(&report, "idle_ns", "serve", &["sleep"]) < 100.0 * MS);
    let script = std::fs::read_to_string(&planted_script()[1]).unwrap();
    let line = |comment| 1 + script.lines().position(|it| it.ends_with(comment)).unwrap();
    let mut functions = report.json["host_functions"].as_array().unwrap().iter();
    let doze = functions.find(|it| it["activity"] == "sleeping").unwrap();
    assert_eq!(
        (&doze["function"], &doze["line"]),
        (&"doze".into(), &line("the sleep").into())
    );
    // ctypes releases the interpreter's lock, and this is not the main thread.
    assert_eq!(
        report.kernel("tick").json["sites"][0]["line"],
        line("launches tick")
    );
}

#[test]
fn without_perf_event_blocked_stacks_and_python_remain_and_it_is_said_once() {
    let confined = Compile::new("host/confined.c").program();
    let outcome = unprivileged(&[confined.clone(), "refuse".into()]);
    let outcome = outcome.args(planted_script()).succeed();
    for times in measured_and_sampled(&outcome, &outcome.report()) {
        assert_near(times, &outcome);
    }
    assert_eq!(outcome.stderr.matches("PERFMON").count(), 1, "{outcome}");

    let run = unprivileged(&[confined, "kill".into()]);
    let report = run
        .arg(c_program("host/scenes.c"))
        .arg("sleeps")
        .succeed()
        .report();
    report.assert_warns("perf_event was refused");
    assert!(sum(&report, "idle_ns", "exposed", &["sleep"]) > 200.0 * MS);
}

#[test]
fn a_process_that_may_not_be_read_is_still_timed() {
    let run = unprivileged(&[]).arg(c_program("host/scenes.c"));
    let report = run.arg("secretive").succeed().report();
    report.assert_warns("SYS_PTRACE");
    assert!(sum(&report, "idle_ns", "", &["other"]) > 200.0 * MS);
}

#[test]
fn reading_that_never_blocks_is_still_reading() {
    let program = c_program("host/scenes.c");
    for run in [
        unprivileged(&[]).arg(program).arg("reads"),
        scene("reads").traced(),
    ] {
        let outcome = run.succeed();
        let reading = sum(&outcome.report(), "idle_ns", "", &["file"]);
        assert!(reading > 150.0 * MS, "{reading}; {outcome}");
    }
}

#[test]
fn a_stopped_thread_is_not_taken_to_be_reading() {
    // Under a shell, so that wavemeter does not stop with it.
    let run = Run::pocl("sh").args(["-c", "\"$0\" stopped; exit $?"]);
    let outcome = run.arg(c_program("host/scenes.c")).traced().succeed();
    let blocked = sum(&outcome.report(), "idle_ns", "stopped", &["other"]);
    assert!(blocked > 200.0 * MS, "{blocked}; {outcome}");
}

#[test]
fn a_thread_that_switches_often_is_not_seen_only_as_it_wakes() {
    let outcome = scene("switches").traced().succeed();
    let report = outcome.report();
    let [long, short] = ["exchange", "after_waking"].map(|it| sum(&report, "idle_ns", it, &[]));
    assert!(long > 900.0 * MS, "{long} of 1.8 s; {outcome}");
    assert!(short < long / 8.0, "{short} against {long}; {outcome}");
}

#[test]
fn a_wait_for_a_core_is_blamed_on_the_function_that_yields() {
    let program = c_program("host/scenes.c");
    for run in [
        unprivileged(&[]).arg(program).arg("yields"),
        scene("yields").traced(),
    ] {
        let outcome = run.succeed();
        let report = outcome.report();
        let times = Vec::from_iter(outcome.stdout.lines().map(|it| it.parse::<f64>().unwrap()));
        for (function, measured) in [("give_way", times[0]), ("crunch", times[1])] {
            let sampled = sum(&report, "idle_ns", function, &[]);
            assert!(
                (sampled - measured).abs() < (times[0] + times[1]) / 10.0,
                "{sampled} ns of {function} are sampled; {outcome}"
            );
        }
        outcome.assert_stderr("waiting for a core");
    }
}

#[test]
fn work_behind_a_kernel_is_not_blamed_and_the_kernels_functions_are_named() {
    let outcome = scene("behind_kernel").traced().succeed();
    let report = outcome.report();
    let [idle, busy] = ["idle_ns", "busy_ns"].map(|key| sum(&report, key, "hidden", &["sleep"]));
    assert!(
        busy > 250.0 * MS && idle < busy / 2.0,
        "{idle} and {busy}; {outcome}"
    );
    assert!(sum(&report, "idle_ns", "exposed", &["sleep"]) > 200.0 * MS);
    let hottest = &report.json["kernel_functions"]["powers"][0];
    assert!(
        hottest["name"].as_str().unwrap().contains("pow"),
        "{hottest}"
    );
    assert!(
        hottest["name"] != "powers" && hottest["share"].as_f64() > Some(0.5),
        "{hottest}"
    );
    assert_eq!(
        sum(&report, "busy_ns", "_pocl_kernel_powers_workgroup", &[]),
        0.0
    );
}

#[test]
fn diff_and_perfetto_name_the_function() {
    let folder = Folder::new();
    for name in ["sleeps", "quick"] {
        let run = wavemeter(["run", "-d", name, "--"]).arg(c_program("host/scenes.c"));
        run.arg(name).in_folder(&folder).succeed();
    }
    let diff = wavemeter(["diff", "sleeps", "quick"]).in_folder(&folder);
    diff.succeed().assert_stdout("exposed, sleeping");

    let export = wavemeter(["report", "sleeps", "-f", "pftrace", "-o", "trace"]);
    export.in_folder(&folder).succeed();
    let asleep =
        "SELECT max(dur) > 200e6 FROM slice WHERE name = 'exposed' AND category = 'host sample'";
    let query =
        Run::new(python()).args(["-B".into(), repository("tests/programs/query_perfetto.py")]);
    query
        .args(["trace", asleep])
        .in_folder(&folder)
        .succeed()
        .assert_stdout("[[[1]]]");
}

#[test]
fn nothing_is_sampled_when_it_is_off_or_paused() {
    for flag in ["--no-host-samples", "--delay=1000s"] {
        let outcome = scene("sleeps").profile([flag]).succeed();
        assert_eq!(
            outcome.report().json["host_stacks"],
            Value::Array(Vec::new())
        );
        let folded = wavemeter(["report", "out", "-f", "folded"]).in_folder(&outcome.folder);
        folded.finish().assert_stderr("no host samples");
    }
    let report = scene("sleeps")
        .profile(["--selected-regions"])
        .succeed()
        .report();
    assert_eq!(sum(&report, "busy_ns", "exposed", &[]), 0.0);
}

#[test]
fn a_damaged_file_of_samples_costs_only_the_samples() {
    let outcome = scene("quick").traced().succeed();
    outcome
        .folder
        .write("out/run-0001/samples.wms", "something else");
    let report = outcome.report();
    report.assert_warns("not a file of host samples");
    assert_eq!(report.kernel("tick").calls, 1);
}

#[test]
fn ranks_have_their_samples_whether_their_launcher_has_that_rank_or_another() {
    let rank = |rank| {
        [
            format!("OMPI_COMM_WORLD_RANK={rank}"),
            "OMPI_COMM_WORLD_SIZE=2".into(),
        ]
    };
    let program = [c_program("host/scenes.c"), "sleeps".into()];
    let within = Run::pocl("env").args(rank(1)).args(&program).traced();
    let around = Run::pocl("env")
        .args(rank(0))
        .args(["OMPI_COMM_WORLD_SIZE=1"]);
    let around = around
        .arg(artifact("wavemeter"))
        .args(["run", "-d", "out", "--"]);
    for run in [within, around.args(&program)] {
        let report = run.succeed().report();
        assert!(sum(&report, "idle_ns", "exposed", &["sleep"]) > 200.0 * MS);
    }
}
