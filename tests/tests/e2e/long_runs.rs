//! Servers and long jobs: recording for a while, from outside, or within a size.

use wavemeter_tests::{Ledger, Run, Running, c_program, wait_until, wavemeter};

fn server(flags: &[&str]) -> Running {
    let running = Run::pocl(c_program("guest.c"))
        .arg("serves")
        .profile(flags)
        .spawn();
    running.wait_for("ready");
    running
}

fn serve(server: &Running, launches: u32, total: u32) {
    server.send(&format!("{launches}\n"));
    server.wait_for(&format!("total {total}\n"));
}

#[test]
fn a_running_program_is_paused_and_resumed_from_outside() {
    let server = server(&["--delay", "1h"]);
    let command = |name| wavemeter([name, "out"]).in_folder(server.folder());
    serve(&server, 1, 1);
    command("resume").succeed();
    serve(&server, 10, 11);
    command("pause").succeed();
    serve(&server, 100, 111);
    command("resume").succeed();
    serve(&server, 1000, 1111);
    let too_late = command("pause");
    assert_eq!(server.finish().report().ledger, Ledger::complete(1010));
    too_late
        .finish()
        .assert_code(2)
        .assert_stderr("no program is running");
}

#[test]
fn a_run_that_was_killed_cannot_be_paused() {
    let server = server(&[]);
    server.signal_group(wavemeter_tests::Signal::KILL);
    let out = server.finish();
    wait_until("the program's end", || {
        let paused = wavemeter(["pause", "out"]).in_folder(&out.folder).finish();
        paused.stderr.contains("no program is running")
    });
}

#[test]
fn the_clock_starts_and_stops_the_recording() {
    let periods = [
        "-P",
        "1:1:2",
        "1:3600000:1",
        "--collection-period-unit",
        "msec",
    ];
    for (flags, is_paused) in [
        (&["--delay", "1ms"][..], false),
        (&["--duration", "1ms"], true),
        (&periods, false),
    ] {
        let server = server(flags);
        let word = || std::fs::read(server.folder().join("out/run-0001/switch-0")).unwrap();
        wait_until("the last change", || word()[0] & 1 == u8::from(is_paused));
        serve(&server, 5, 5);
        assert_eq!(
            server.finish().report().ledger,
            Ledger::complete(if is_paused { 0 } else { 5 })
        );
    }
}

#[test]
fn a_limit_on_the_size_keeps_exact_totals_even_after_a_kill() {
    let server = server(&["--max-size", "1M"]);
    (1..=60).for_each(|round| serve(&server, 1000, round * 1000));
    server.signal_group(wavemeter_tests::Signal::KILL);
    let out = server.finish();
    let files = std::fs::read_dir(out.folder.join("out/run-0001/pass-1")).unwrap();
    assert!(
        files
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum::<u64>()
            <= 1 << 20
    );
    let report = out.report();
    assert_eq!(
        (report.ledger, report.kernel("tick").calls),
        (Ledger::complete(60_000), 60_000)
    );
    report.assert_warns("--max-size");
}

#[test]
fn a_size_or_period_that_makes_no_sense_is_refused() {
    for (flag, value, remedy) in [
        ("--max-size", "10", "1M"),
        ("--max-size", "lots", "500M"),
        ("--max-size", "-1", "500M"),
        ("--delay", "-1", "1.5s"),
        ("--duration", "0", "above 0"),
        ("-P", "1:2", "10:5:1"),
    ] {
        wavemeter(["run", flag, value, "--", "true"])
            .finish()
            .assert_code(2)
            .assert_stderr(remedy);
    }
}
