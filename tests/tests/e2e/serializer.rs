//! Per-dispatch counters while queues compete, die, stall and fail: AMD's runtimes on the simulator.

use std::collections::HashSet;
use std::path::PathBuf;
use wavemeter_sim_model::{Gpu, Launch, expected};
use wavemeter_tests::{
    Compile, Ledger, Outcome, Report, Run, Stack, client, stacks, stress_seed, stress_size,
    wavemeter,
};

/// GRBM sees the work of every queue, so it is wrong whenever two kernels overlap.
const COUNTERS: [&str; 3] = ["--pmc", "SQ_WAVES", "GRBM_COUNT"];

pub fn counted(report: &Report, kernel: &str) -> u64 {
    report.kernel(kernel).json["counted_launches"]["SQ_WAVES"]
        .as_u64()
        .unwrap_or(0)
}

#[track_caller]
pub fn assert_exact(report: &Report, arch: &str, kernel: &str, groups: u32, launches: u64) {
    let gpu = Gpu::named(arch).unwrap();
    let launch = Launch {
        grid: [64 * groups, 1, 1],
        workgroup: [64, 1, 1],
        wave_size: gpu.wave_size(),
    };
    let found = ["SQ_WAVES", "GRBM_COUNT"].map(|counter| report.kernel(kernel).counter(counter));
    let each = [
        u64::from(64 * groups / gpu.wave_size()),
        expected(gpu, 3, 0, 0, &launch)[0],
    ];
    assert_eq!(
        found,
        each.map(|value| value * launches),
        "{kernel} on {arch}"
    );
    assert_eq!(counted(report, kernel), launches, "{kernel} on {arch}");
}

fn compete(arch: &str, stack: Stack, threads: u32, queues_each: u64, launches: u64) -> Outcome {
    let numbers = [threads.into(), queues_each, launches, stress_seed()];
    let outcome = Run::sim(arch, client("serialized::queues"))
        .args(numbers.map(|number| number.to_string()))
        .stack(stack)
        .env("GPU_MAX_HW_QUEUES", "8")
        .profile(COUNTERS)
        .succeed();
    let report = outcome.report();
    assert_eq!(report.ledger, Ledger::complete(report.ledger.enqueued));
    assert_eq!(
        (report.kernels.len(), report.simulated),
        (threads as usize, true)
    );
    for n in 0..threads {
        assert_eq!(report.kernel(&format!("k{n}")).calls, launches);
        assert_exact(&report, arch, &format!("k{n}"), n + 1, launches);
    }
    outcome
}

#[test]
fn eight_queues_launching_at_once_are_counted_exactly_on_wave64_and_wave32() {
    for stack in stacks() {
        for arch in ["gfx90a", "gfx1100"] {
            compete(arch, stack, 8, 1, 30);
        }
    }
}

#[test]
fn sixteen_threads_on_32_queues_keep_exact_counts_and_their_correlation_ids() {
    let launches = stress_size(25, 2000);
    let outcome = compete("gfx1030", stacks()[0], 16, 2, launches);
    assert_rows_match_launches(&outcome, 16 * launches as usize);
}

/// There are that many counter rows, each with the id, the name and the thread of a traced launch.
#[track_caller]
pub fn assert_rows_match_launches(outcome: &Outcome, rows: usize) {
    wavemeter(["report", "out", "--format", "csv", "-o", "csv"])
        .in_folder(&outcome.folder)
        .succeed();
    let launches = |kind: &str| -> HashSet<Vec<String>> {
        let files = std::fs::read_dir(outcome.folder.join("csv"))
            .unwrap()
            .map(|file| file.unwrap().path());
        let file = files
            .into_iter()
            .find(|path| path.to_string_lossy().ends_with(kind))
            .unwrap();
        let text = std::fs::read_to_string(file).unwrap();
        let mut rows = text.lines().map(|line| line.split(',').collect::<Vec<_>>());
        let header = rows.next().unwrap();
        let column = |name: &str| {
            header
                .iter()
                .position(|title| title.trim_matches('"') == name)
                .unwrap()
        };
        let columns = ["Correlation_Id", "Kernel_Name", "Thread_Id"].map(column);
        rows.map(|row| {
            columns
                .iter()
                .map(|&column| row[column].to_owned())
                .collect()
        })
        .collect()
    };
    let counted = launches("counter_collection.csv");
    assert_eq!(counted, launches("kernel_trace.csv"));
    assert_eq!(counted.len(), rows);
}

#[test]
fn a_launch_is_counted_if_it_was_enqueued_outside_a_pause() {
    let cycles = stress_size(100, 20_000);
    let run = Run::sim("gfx90a", client("serialized::paused")).arg(cycles.to_string());
    let report = run.profile(COUNTERS).succeed().report();
    assert_eq!(
        (report.kernels.len(), report.ledger),
        (1, Ledger::complete(cycles))
    );
    assert_exact(&report, "gfx90a", "k1", 2, cycles);
}

#[test]
fn the_watchdog_names_kernels_that_wait_on_each_other_and_lets_them_go() {
    // A loaded machine may delay the first kernel past the second, and then nothing waits.
    let run = |head_start: &str| {
        let run = Run::sim("gfx90a", client("serialized::mutual_wait")).arg(head_start);
        run.env("WAVEMETER_WATCHDOG_MS", "200")
            .profile(COUNTERS)
            .succeed()
            .report()
    };
    let mut attempts = ["100", "1000", "10000"].into_iter().map(run);
    let report = attempts
        .find(|report| counted(report, "sim_set") == 0)
        .unwrap();
    report.assert_warns("sim_set has waited 200 ms for sim_wait");
    assert_eq!(
        (counted(&report, "sim_wait"), report.ledger),
        (0, Ledger::complete(4))
    );
    assert_exact(&report, "gfx90a", "quick", 1, 1);
}

#[test]
fn counters_are_on_disk_when_a_wait_returns_and_an_endless_kernel_does_not_hold_up_exit() {
    for how in ["exit", "_exit"] {
        let outcome = Run::sim("gfx90a", client("serialized::leave"))
            .arg(how)
            .profile(COUNTERS)
            .finish();
        let report = outcome.assert_code(7).report();
        assert_eq!(
            (report.ledger.recorded, report.ledger.unfinished),
            (2, 2),
            "{how}"
        );
        assert_exact(&report, "gfx90a", "quick", 1, 1);
    }
}

#[test]
fn without_aqlprofile_the_program_is_traced_and_the_remedy_is_named() {
    for stack in stacks() {
        let run = Run::sim("gfx90a", client("basic::launch"))
            .arg("3")
            .stack(stack);
        let outcome = run.aqlprofile("none").profile(COUNTERS).succeed();
        let report = outcome.assert_stdout("launched 3").report();
        for part in [
            "libhsa-amd-aqlprofile64.so",
            "LD_LIBRARY_PATH (",
            "hsa-amd-aqlprofile package",
        ] {
            report.assert_warns(part);
        }
        assert_eq!(report.warnings.len(), 1, "{outcome}");
        assert_eq!(
            (report.kernel("idle").calls, counted(&report, "idle")),
            (3, 0)
        );
    }
}

#[test]
fn each_failure_in_turn_costs_only_counters_and_is_named() {
    let calls = ["hsa.alloc", "hsa.access", "hsa.signal"].map(String::from);
    let library = ["validate_event", "start", "read", "stop", "iterate_data"]
        .map(|call| format!("aqlprofile.{call}"));
    for call in calls.iter().chain(&library) {
        let fail = |nth: &u64| {
            let (outcome, summary) = hsa("run", 3).failing(call, *nth).summarised();
            if outcome.stderr.starts_with("lifecycle: line") {
                // The program makes its own signals after all of ours.
                return false;
            }
            let report = outcome.assert_code(0).report();
            let launches = report
                .kernels
                .first()
                .map_or(0, |_| counted(&report, "counted"));
            assert_eq!(
                [&summary["live.hsa.alloc"], &summary["live.hsa.signal"]],
                ["0"; 2],
                "{call}:{nth}"
            );
            if launches > 0 {
                assert_exact(&report, "gfx90a", "counted", 3, launches);
            }
            let named = report
                .warnings
                .iter()
                .any(|warning| warning.contains(" failed with "));
            assert!(launches == 3 || named, "{call}:{nth}: {outcome}");
            summary["injected"] != "0"
        };
        assert!((1..).take_while(fail).count() > 0, "{call} is never called");
    }
}

fn code_object() -> PathBuf {
    let flags = [
        "--target=amdgcn-amd-amdhsa",
        "-mcpu=gfx90a",
        "-nogpulib",
        "-Qunused-arguments",
    ];
    Compile::new("hsa/kernels.cl")
        .compiler("clang")
        .args(flags)
        .program()
}

pub fn hsa_alone(stack: Stack, scenario: &str, count: u64) -> Run {
    let program = Compile::new("hsa/lifecycle.c")
        .with_rocm(stack)
        .args(["-lhsa-runtime64"])
        .program();
    Run::sim("gfx90a", program)
        .stack(stack)
        .arg(code_object())
        .args([scenario, &count.to_string()])
}

pub fn hsa_on(stack: Stack, scenario: &str, count: u64) -> Run {
    hsa_alone(stack, scenario, count).profile(
        COUNTERS
            .into_iter()
            .chain(["--kernel-exclude-regex", "uncounted"]),
    )
}

fn hsa(scenario: &str, count: u64) -> Run {
    hsa_on(stacks()[0], scenario, count)
}

#[test]
fn a_ring_overflows_behind_a_kernel_that_waits_for_the_program() {
    for stack in stacks() {
        let report = hsa_on(stack, "overflow", 30)
            .env("WAVEMETER_WATCHDOG_MS", "300")
            .succeed()
            .report();
        assert_exact(&report, "gfx90a", "counted", 3, 30);
    }
}

#[test]
fn tiny_rings_wrap_around_and_counting_goes_on_after_a_restart_of_hsa_without_a_leak() {
    let count = stress_size(100, 20_000);
    for stack in stacks() {
        let (outcome, summary) = hsa_on(stack, "restart", count).summarised();
        let report = outcome.assert_code(0).report();
        assert_exact(&report, "gfx90a", "counted", 3, 2 * count);
        assert_eq!(
            [&summary["live.hsa.alloc"], &summary["live.hsa.signal"]],
            ["0"; 2]
        );
    }
}

#[test]
fn a_queue_destroyed_while_it_holds_the_gpu_or_the_barrier_strands_nobody() {
    let count = stress_size(5, 200);
    let (outcome, summary) = hsa("destroy", count)
        .env("WAVEMETER_WATCHDOG_MS", "1000000")
        .summarised();
    let report = outcome.assert_code(0).report();
    assert_exact(&report, "gfx90a", "counted", 3, 2 * count);
    report.assert_warns("its queue was destroyed before it finished");
    assert_eq!(
        [&summary["live.hsa.alloc"], &summary["live.hsa.signal"]],
        ["0"; 2]
    );
}

#[test]
fn work_in_flight_at_shut_down_is_still_counted() {
    let report = hsa("shut-down", 3).succeed().report();
    assert_exact(&report, "gfx90a", "counted", 3, 3);
}

#[test]
fn a_queue_drains_and_is_destroyed_after_counting_has_ended() {
    let outcome = hsa("late", 3).succeed();
    let report = outcome.assert_stdout("drained after").report();
    report.assert_warns("counting stopped before it finished");
}
