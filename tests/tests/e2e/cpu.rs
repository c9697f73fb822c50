//! perf_event counters on PoCL. These are real measurements of real kernels.

use wavemeter_tests::{Ledger, Outcome, Run, artifact, c_program, tool};

const INVALID_VALUE: i64 = -30;
const INVALID_OPERATION: i64 = -59;

/// More workers than this machine may have cores, so that work is spread over several.
fn on_pocl(run: Run) -> Run {
    run.env("POCL_MAX_PTHREAD_COUNT", "4")
}

fn scenario(name: &str) -> Run {
    on_pocl(Run::pocl(c_program("cpu_counters.c")).arg(name))
}

/// As an ordinary user. For root that means with no capabilities, which is what perf_event checks.
fn unprivileged(name: &str) -> Run {
    if !rustix::process::geteuid().is_root() {
        return scenario(name);
    }
    let drop_all = Run::pocl(tool("setpriv")).args(["--bounding-set=-all", "--inh-caps=-all"]);
    on_pocl(drop_all.arg(c_program("cpu_counters.c")).arg(name))
}

fn numbers(outcome: &Outcome) -> Vec<i64> {
    let words = outcome.stdout.split_whitespace();
    words.map(|word| word.parse().unwrap()).collect()
}

/// The workers also take a few faults on their own code, stacks and heaps.
#[track_caller]
fn assert_faults(counted: u64, pages: u64) {
    println!("{counted} faults for {pages} pages");
    assert!((pages..pages + 256).contains(&counted));
}

fn paranoia() -> i32 {
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
    level.unwrap().trim().parse().unwrap()
}

#[test]
fn a_first_touch_of_16384_pages_reads_that_many_faults() {
    // Without the cache, a worker compiles the kernel at this launch. That must not be counted.
    let run = scenario("first_touch").env("POCL_KERNEL_CACHE", "0");
    let report = run
        .profile(["--pmc", "page-faults", "task-clock"])
        .succeed()
        .report();
    assert_faults(report.kernel("large").counter("page-faults"), 16384);
    assert!(report.kernel("large").counter("task-clock") > 16384 * 50);
    assert_eq!(report.ledger, Ledger::complete(1));
    assert!(
        !report.simulated && report.warnings.is_empty(),
        "{report:?}"
    );
}

#[test]
fn kernels_of_many_queues_are_told_apart() {
    let run = scenario("many_queues").profile(["--pmc", "page-faults"]);
    let report = run.succeed().report();
    assert_faults(report.kernel("large").counter("page-faults"), 4 * 4096);
    assert_faults(report.kernel("small").counter("page-faults"), 4 * 1024);
    assert_eq!(report.ledger, Ledger::complete(8));
}

#[test]
fn copies_stay_out_of_kernels_counts() {
    let run = scenario("copies").profile(["--pmc", "page-faults"]);
    let report = run.succeed().report();
    assert_faults(report.kernel("small").counter("page-faults"), 32 * 1024);
    assert!(report.warnings.is_empty(), "{report:?}");
}

#[test]
fn filtered_kernels_stay_out_of_the_others_counts() {
    let filter = [
        "--kernel-include-regex",
        "small",
        "--kernel-iteration-range",
        "2-3",
    ];
    let run = scenario("many_queues").profile(["--pmc", "page-faults"]);
    let report = run.profile(filter).succeed().report();
    assert_faults(report.kernel("small").counter("page-faults"), 2 * 1024);
    assert!(report.kernel("large").counters.is_empty());
    assert_eq!(report.ledger, Ledger::complete(8));
}

#[test]
fn blocked_failed_and_refused_launches_behave_as_without_counters() {
    let bare = scenario("obstacles").succeed();
    let counted = scenario("obstacles")
        .profile(["--pmc", "page-faults"])
        .succeed();
    assert_eq!(counted.stdout, bare.stdout);
    let report = counted.report();
    assert_faults(report.kernel("large").counter("page-faults"), 4096);
    assert_faults(report.kernel("small").counter("page-faults"), 1024);
    assert_eq!((report.ledger.recorded, report.ledger.failed), (2, 1));
}

#[test]
fn kernels_that_wait_for_each_other_are_named_and_let_go() {
    let run = scenario("handshake").env("WAVEMETER_WATCHDOG_MS", "50");
    let report = run.profile(["--pmc", "page-faults"]).succeed().report();
    report.assert_warns("answer has waited 50 ms for await");
    for kernel in ["await", "answer"] {
        assert!(report.kernel(kernel).counters.is_empty(), "{kernel}");
    }
    assert_faults(report.kernel("small").counter("page-faults"), 1024);
}

#[test]
fn a_window_counts_the_kernels_between_begin_and_end() {
    let outcome = scenario("window").attached().succeed();
    let [faults, nanoseconds] = numbers(&outcome)[..] else {
        panic!("{outcome}")
    };
    assert_faults(faults as u64, 16384);
    assert!(nanoseconds > 16384 * 50);
}

#[test]
fn another_queues_kernel_in_a_window_gets_a_warning() {
    let outcome = scenario("other_queue").traced().succeed();
    outcome.report().assert_warns("another queue's commands");
    assert_eq!(outcome.report().ledger, Ledger::complete(1));
}

#[test]
fn an_ordinary_user_gets_a_counter_or_the_setting_that_forbids_it() {
    let outcome = unprivileged("creation").attached().succeed();
    let [faults, bad_event, bad_block, switches, cycles] = numbers(&outcome)[..] else {
        panic!("{outcome}")
    };
    assert_eq!((bad_event, bad_block), (INVALID_VALUE, INVALID_VALUE));
    for (status, needed) in [(faults, 2), (switches, 1)] {
        // Only Debian's and Ubuntu's kernels give levels above 2 a meaning of their own.
        if paranoia() <= needed || needed == 2 && status == 0 {
            assert_eq!(status, 0, "{outcome}");
        } else {
            assert_eq!(status, INVALID_OPERATION);
            outcome.assert_stderr(&format!("sysctl kernel.perf_event_paranoid={needed}"));
        }
    }
    let refused = outcome.stderr.contains("cannot count cycles: ");
    assert_eq!(cycles, if refused { INVALID_OPERATION } else { 0 });
}

#[test]
fn every_event_gives_a_count_or_a_cause_and_never_a_zero() {
    for event in ["context-switches", "cycles", "instructions", "cache-misses"] {
        let outcome = scenario("many_queues").profile(["--pmc", event]).finish();
        if outcome.status.success() {
            assert!(outcome.report().kernel("large").counter(event) > 0);
        } else {
            outcome.assert_stderr(&format!("cannot count {event}: "));
        }
    }
}

#[test]
fn a_device_without_worker_threads_is_timed_but_not_counted() {
    let run = scenario("first_touch").env("POCL_DEVICES", "basic");
    let report = run.profile(["--pmc", "page-faults"]).succeed().report();
    report.assert_warns("the program's own threads");
    assert!(report.kernel("large").counters.is_empty());
    assert_eq!(report.ledger, Ledger::complete(1));
}

/// The refusal names `cause`, comes at once, and leaves the program and `doctor` in good order.
fn assert_only_timed(on: fn(std::path::PathBuf) -> Run, cause: &str) {
    let run = on(c_program("launch_storm.c")).args(["3", "1"]);
    let run = run.time_limit(std::time::Duration::from_secs(25));
    let report = run.profile(["--pmc", "task-clock"]).succeed().report();
    let kernel = report.assert_warns(cause).kernel("tick");
    assert_eq!((kernel.calls, kernel.counters.len()), (4, 0));
    let doctor = on(artifact("wavemeter")).arg("doctor").succeed();
    doctor.assert_stdout("no counters");
}

#[test]
fn rusticl_is_timed_but_not_counted() {
    assert_only_timed(Run::rusticl, "it runs no native kernels");
}

#[test]
#[ignore = "cargo xtask intel"]
fn intels_runtime_is_timed_but_not_counted() {
    assert_only_timed(Run::intel, "the program's own threads");
}
