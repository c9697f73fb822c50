//! `--replay-mode kernel`. Results are checked on PoCL, which executes kernels, and counters on the
//! simulator and on the stand-in for an NVIDIA GPU, where they are the same in every run.

use crate::nvidia::on_stand_in;
use wavemeter_tests::{Folder, Ledger, Report, Run, c_program, hip_scenario, stacks, wavemeter};

const REPLAY: [&str; 2] = ["--replay-mode", "kernel"];

fn on_pocl(scenarios: &str) -> Run {
    Run::pocl(c_program("replayed.c")).args(scenarios.split(' '))
}

/// Runs with two groups of the CPU's counters, and checks that the program prints what it does
/// without wavemeter.
fn on_cpu(scenarios: &str) -> Report {
    let folder = Folder::new();
    folder.write(
        "two.yaml",
        "jobs: [{pmc_groups: [[task-clock], [page-faults]]}]",
    );
    let run = on_pocl(scenarios).in_folder(&folder).profile(REPLAY);
    let outcome = run.profile(["-i", "two.yaml"]).succeed();
    assert_eq!(outcome.stdout, on_pocl(scenarios).succeed().stdout);
    outcome.report()
}

/// The kernel's launches, and how many of them each group counted.
fn launches(report: &Report, kernel: &str) -> (u64, [u64; 2]) {
    let kernel = report.kernel(kernel);
    let counted = |name| kernel.json["counted_launches"][name].as_u64().unwrap_or(0);
    (kernel.calls, ["task-clock", "page-faults"].map(counted))
}

#[test]
fn results_stay_the_same_and_every_launch_gets_every_group() {
    let report = on_cpu("shapes threads out_of_order svm image");
    assert_eq!(launches(&report, "step_on"), (24, [24; 2]));
    assert_eq!(launches(&report, "mix_in"), (3, [3; 2]));
    assert_eq!(report.json["run"]["passes"], 1);
    assert!(!report.warnings.concat().contains("replay"), "{report:?}");
}

#[test]
fn a_launch_that_cannot_be_replayed_runs_once_and_is_named() {
    let report = on_cpu("gated prints");
    report.assert_warns("waits for a user event");
    report.assert_warns("its program calls printf");
    let (calls, counted) = launches(&report, "step_on");
    assert_eq!((calls, counted.iter().sum::<u64>()), (4, 5));
}

/// The two reports have the same values for each kernel, and the first took several runs.
#[track_caller]
fn assert_same_counters(separate: &Report, replayed: &Report, names: &[&str]) {
    assert!(separate.json["run"]["passes"].as_u64() > Some(1));
    assert_eq!(replayed.json["run"]["passes"], 1);
    assert_eq!(replayed.ledger, Ledger::complete(separate.ledger.enqueued));
    for kernel in &separate.kernels {
        let same = replayed.kernel(&kernel.name);
        assert_eq!(
            same.json["counted_launches"],
            kernel.json["counted_launches"]
        );
        for name in names {
            assert_eq!(same.metric(name), kernel.metric(name), "{name}");
        }
    }
}

#[test]
fn amds_counters_equal_those_of_separate_runs() {
    // The last one alone needs two groups, and several of the others share inputs.
    let names = [
        "SQ_WAVES",
        "L2CacheHit",
        "FETCH_SIZE",
        "WRITE_SIZE",
        "VALUInsts",
        "Flops",
    ];
    for stack in stacks() {
        let run = Run::sim("gfx90a", c_program("replayed.c")).stack(stack);
        let run = run
            .args(["shapes", "threads"])
            .profile(["--pmc"])
            .profile(names);
        let run = run.profile(["--kernel-iteration-range", "2-3"]);
        let replayed = run.clone().profile(REPLAY).succeed().report();
        assert_same_counters(&run.succeed().report(), &replayed, &names);
    }
}

#[test]
fn nvidias_counters_equal_those_of_separate_runs() {
    let names = ["sm__warps_launched.sum", "sm__inst_executed_pipe_fma.sum"];
    let run = on_stand_in(on_pocl("shapes"))
        .profile(["--pmc"])
        .profile(names);
    let replayed = run.clone().profile(REPLAY).succeed();
    assert_eq!(replayed.stdout, on_pocl("shapes").succeed().stdout);
    assert_same_counters(&run.succeed().report(), &replayed.report(), &names);
}

#[test]
fn hip_and_global_variables_are_refused_with_the_remedy() {
    let (stack, names) = (
        *stacks().last().unwrap(),
        ["--pmc", "FETCH_SIZE", "L2CacheHit", "WRITE_SIZE"],
    );
    let run = hip_scenario("gfx90a", stack, "storm", 3).profile(REPLAY);
    let report = run.profile(names).succeed().report();
    let kernel = report.assert_warns("use --rotate").kernel("tick");
    assert_eq!((kernel.calls, kernel.counters.len()), (3, 0));

    let run = Run::sim("gfx90a", c_program("replayed.c")).stack(stack);
    let run = run.arg("variable").profile(REPLAY).profile(names);
    run.succeed().report().assert_warns("has global variables");

    let both = wavemeter(["run", "--rotate", "2"]).args(REPLAY);
    let refused = both.args(["--pmc", "task-clock", "--", "true"]).finish();
    refused.assert_stderr("neither --rotate nor --pmc-interval");
}
