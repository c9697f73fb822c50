//! The rules of the `cl_amd` functions: `ocltst/` on AMD's unmodified runtime, with us attached.

use std::path::PathBuf;
use std::sync::LazyLock;
use wavemeter_tests::{Outcome, Run, repository, scratch, stacks};

/// How many tests run unless some are named.
const DEFAULT_TESTS: usize = 17;

pub static OCLTST: LazyLock<PathBuf> = LazyLock::new(|| {
    let build = scratch("ocltst");
    let cmake = || Run::new("cmake");
    let source = repository("ocltst");
    let configure = cmake().args(["-G", "Ninja", "-S"]).arg(source).arg("-B");
    configure.arg(&build).succeed();
    let compile = cmake().arg("--build").arg(&build);
    compile.args(["--target", "ocltst"]).succeed();
    build.join("ocltst")
});

fn attached(gpus: &str) -> Run {
    Run::sim(gpus, &*OCLTST).attached()
}

#[track_caller]
fn passes(run: Run, tests: usize) -> Outcome {
    let outcome = run.succeed();
    outcome.assert_stdout(&format!("\n{tests} passed, 0 failed\n"));
    outcome
}

#[test]
fn every_rule_holds_on_every_stack_for_wave64_and_wave32() {
    for stack in stacks() {
        for gpu in ["gfx90a", "gfx1100"] {
            passes(attached(gpu).stack(stack), DEFAULT_TESTS);
        }
    }
}

#[test]
fn the_rules_hold_while_commands_are_recorded() {
    let outcome = passes(Run::sim("gfx1030", &*OCLTST).traced(), DEFAULT_TESTS);
    let report = outcome.report();
    assert_eq!(report.ledger.unfinished, 0);
    assert_eq!(report.json["kernels"].as_array().map(Vec::len), Some(1));
}

#[test]
fn values_are_exact_on_every_gpu_and_come_from_the_right_one() {
    for stack in stacks() {
        let gpus = "gfx906 gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1151 gfx1200 gfx1201";
        let gpus = Vec::from_iter(gpus.split(' ').filter(|gpu| stack.knows(gpu)));
        let run = attached(&gpus.join(",")).args(["-t", "OCLPerfCounters", "-t", "TwoGpus"]);
        passes(run.stack(stack), 2 * gpus.len());
    }
}

#[test]
fn no_aqlprofile_and_an_unsupported_gpu_are_refused() {
    for stack in stacks() {
        for run in [attached("gfx90a").aqlprofile("none"), attached("gfx90c")] {
            passes(run.stack(stack).args(["-t", "CountersUnavailable"]), 1);
        }
    }
}

#[test]
fn a_clock_mode_is_undone_at_exit_or_honestly_refused() {
    for stack in stacks() {
        let run = attached("gfx90a").stack(stack);
        let permitted = run.clone().sim_args(["--summary", "summary"]);
        let outcome = passes(permitted.args(["-t", "ClockMode"]), 1);
        let summary = outcome.folder.read("summary");
        assert!(summary.contains("power_level.0 auto\n"), "{summary}");

        let forbidden = run.sim_args(["--power-read-only"]);
        passes(forbidden.args(["-t", "ClockModeNotPermitted"]), 1);
    }
}

/// AMD's own functions never submit the read packet, and so read zero.
#[test]
fn the_runner_counts_failures_and_the_stock_runtime_has_one() {
    let stock = Run::sim("gfx90a", &*OCLTST).args(["-t", "OCLPerfCounters", "-d", "0"]);
    let outcome = stock.finish();
    outcome.assert_stdout("FAILED");
    outcome.assert_stdout("0 passed, 1 failed");
    assert!(!outcome.status.success());
}

#[test]
fn the_runner_lists_its_tests_and_refuses_unknown_names() {
    let ocltst = || Run::new(&*OCLTST);
    let listing = ocltst().arg("-l").succeed().stdout;
    let by_default = listing.lines().filter(|line| !line.contains("by name"));
    assert_eq!(by_default.count(), DEFAULT_TESTS);

    let outcome = ocltst().args(["-t", "Nope"]).finish();
    outcome.assert_code(2).assert_stderr("no test Nope");
}
