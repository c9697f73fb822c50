//! Counters beside launches that fail, race or pile up, and beside a program that takes our
//! descriptors.

use crate::serializer::{assert_rows_match_launches, counted};
use wavemeter_tests::{Ledger, Program, Run, Stack, c_program, stacks};

fn program() -> Program {
    c_program("counted_launches.c").into()
}

fn on_gpu(stack: Stack, scenario: &str) -> Run {
    Run::sim("gfx90a", program()).stack(stack).arg(scenario)
}

fn on_cpu(scenario: &str) -> Run {
    Run::pocl(program())
        .arg(scenario)
        .profile(["--pmc", "task-clock"])
}

#[test]
fn a_launch_that_fails_through_its_wait_list_gives_its_identity_to_no_other() {
    let on_gpus = stacks()
        .into_iter()
        .map(|stack| on_gpu(stack, "failed_wait").profile(["--pmc", "SQ_WAVES"]));
    for run in on_gpus.chain([on_cpu("failed_wait")]) {
        let outcome = run.succeed();
        let report = outcome.report();
        assert_eq!(
            (report.kernels.len(), report.ledger.failed),
            (1, 1),
            "{outcome}"
        );
        assert_rows_match_launches(&outcome, 2);
    }
}

#[test]
fn threads_that_share_a_queue_and_a_grid_each_get_their_own_rows() {
    let outcome = on_gpu(stacks()[0], "one_queue")
        .profile(["--pmc", "SQ_WAVES"])
        .succeed();
    assert_rows_match_launches(&outcome, 800);
}

#[test]
fn a_refused_launch_leaves_nothing_waiting_on_a_cpu_device() {
    let outcome = on_cpu("refused").succeed();
    assert_rows_match_launches(outcome.assert_stdout("status -54"), 2);
}

#[test]
fn descriptors_that_the_program_has_taken_over_are_left_alone_and_counting_goes_on() {
    let outcome = on_cpu("reused_descriptors").succeed();
    let report = outcome
        .assert_stdout("0 bytes taken, 900 files open")
        .report();
    let tick = report.kernel("tick");
    assert_eq!(tick.json["counted_launches"]["task-clock"], 10);
    assert!(
        (1..10_000_000_000).contains(&tick.counter("task-clock")),
        "{outcome}"
    );
}

#[test]
fn a_program_that_stays_a_full_ring_ahead_runs_to_its_end_traced_or_counted() {
    let stack = *stacks().last().unwrap();
    let run = |scenario| on_gpu(stack, scenario).env("ROC_AQL_QUEUE_SIZE", "64");
    let report = run("backlog").traced().succeed().report();
    assert_eq!(report.ledger, Ledger::complete(3000));
    let report = run("slow_backlog")
        .profile(["--pmc", "SQ_WAVES"])
        .succeed()
        .report();
    assert_eq!(counted(&report, "sim_sleep"), 60);
}

#[test]
fn windows_whose_end_fails_use_the_same_few_buffers() {
    let (outcome, summary) = on_gpu(stacks()[0], "failed_ends").attached().summarised();
    outcome.assert_code(0).assert_stdout("1 wave");
    // Each of the 41 windows needs two.
    assert!(
        summary["hsa.alloc"].parse::<u32>().unwrap() < 20,
        "{summary:?}"
    );
}
