//! However an OpenCL program waits and however it ends, its commands are accounted for.

use wavemeter_tests::{Ledger, Run, Signal, c_program, wait_until};

fn on_pocl(args: &[&str]) -> Run {
    Run::pocl(c_program("opencl_lifecycle.c"))
        .args(args)
        .traced()
}

fn on_amd(args: &[&str]) -> Run {
    Run::sim("gfx90a", c_program("opencl_lifecycle.c"))
        .args(args)
        .traced()
}

const RUNTIMES: [fn(&[&str]) -> Run; 2] = [on_pocl, on_amd];

fn ledger(recorded: u64, failed: u64, unfinished: u64) -> Ledger {
    Ledger {
        enqueued: recorded + failed + unfinished,
        recorded,
        failed,
        unfinished,
        dropped: 0,
    }
}

#[test]
fn commands_are_on_disk_when_a_wait_returns() {
    for runtime in RUNTIMES {
        for (wait, commands) in [
            ("finish", 10),
            ("wait_event", 10),
            ("blocking_read", 11),
            ("poll_status", 10),
        ] {
            let killed = runtime(&[wait, "kill"]).finish();
            assert!(!killed.status.success(), "{killed}");
            assert_eq!(
                killed.report().ledger,
                Ledger::complete(commands),
                "{killed}"
            );
        }
    }
}

#[test]
fn commands_that_nobody_waits_for_reach_the_disk_while_the_program_runs() {
    for runtime in RUNTIMES {
        let program = runtime(&["never_waits", "stay"]).spawn();
        program.wait_for("staying");
        wait_until("the launches to be recorded", || {
            program.folder().report("out").ledger == Ledger::complete(10)
        });
        program.finish().assert_code(0);
    }
}

#[test]
fn a_program_that_only_uses_callbacks_and_releases_nothing_is_complete_at_exit() {
    for runtime in RUNTIMES {
        let report = runtime(&["callback"]).succeed().report();
        assert_eq!(report.ledger, Ledger::complete(10));
    }
}

#[test]
fn commands_blocked_for_ever_are_named_however_the_program_ends() {
    let endings = ["return", "_exit", "kill", "segv"];
    let runs = endings.map(|ending| (on_pocl(&["blocked", ending]), ending));
    for (run, ending) in runs.into_iter().chain([(on_amd(&["blocked"]), "return")]) {
        let outcome = run.finish();
        assert_eq!(
            outcome.status.success(),
            matches!(ending, "return" | "_exit"),
            "{outcome}"
        );
        let report = outcome.report();
        assert_eq!(report.ledger, ledger(10, 0, 3), "{outcome}");
        assert_eq!(report.kernel("tick").calls, 10);
        report.assert_warns("tock");
    }
}

#[test]
fn a_blocking_call_that_never_returns_is_unfinished() {
    let program = on_pocl(&["finish", "stay"]).spawn();
    program.wait_for("staying");
    let folder = program.folder().clone();
    program.finish();
    // The folder now holds a run, so that the next one can be watched from its start.
    let program = on_pocl(&["blocked_read"]).in_folder(&folder).spawn();
    wait_until("the read to be enqueued", || {
        folder.report("out").ledger == ledger(10, 0, 1)
    });
    program.signal_group(Signal::INT);
    assert_eq!(program.finish().report().ledger, ledger(10, 0, 1));
}

#[test]
fn a_command_whose_dependency_fails_is_counted_as_failed() {
    for runtime in RUNTIMES {
        assert_eq!(
            runtime(&["fails", "_exit"]).succeed().report().ledger,
            ledger(10, 1, 0)
        );
    }
}

#[test]
fn commands_overtake_a_blocked_one_on_an_out_of_order_queue() {
    let report = on_pocl(&["out_of_order", "_exit"]).succeed().report();
    assert_eq!(report.ledger, ledger(10, 0, 1));
}

#[test]
fn threads_may_share_a_queue_and_queues_may_go_with_work_in_flight() {
    for runtime in RUNTIMES {
        for (scenario, commands) in [("shared_queue", 2000), ("short_queues", 200)] {
            let report = runtime(&[scenario, "_exit"]).succeed().report();
            assert_eq!(report.ledger, Ledger::complete(commands), "{scenario}");
        }
    }
}

#[test]
fn fork_exec_and_system_lose_and_repeat_nothing() {
    for (scenario, commands) in [("children", 40), ("replace", 20)] {
        let report = on_pocl(&[scenario]).succeed().report();
        assert_eq!(report.ledger, Ledger::complete(commands), "{scenario}");
        assert_eq!(report.kernel("tick").calls, commands);
    }
}

#[test]
fn a_command_allocates_nothing_once_its_queue_is_warm() {
    let outcome = on_pocl(&["allocate"]).succeed();
    let counts = Vec::from_iter(
        outcome
            .stdout
            .lines()
            .map(|line| line.parse::<u32>().unwrap()),
    );
    assert!(
        counts[0] > 0,
        "the first commands allocate, and that must be seen"
    );
    // What is left is the growth of the file and the pairing of clocks, not one per command.
    assert!(counts[1] < 10, "{outcome}");
    assert_eq!(outcome.report().ledger, Ledger::complete(400));
}
