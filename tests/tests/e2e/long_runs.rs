//! Servers and long jobs: recording for a while, from outside, or within a size.

use std::time::Duration;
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

/// A server that has outlived its launcher.
fn daemon(flags: &[&str]) -> Running {
    let daemon = Run::pocl("sh").args(["-c", r#"exec 3<&0; "$0" serves <&3 &"#]);
    let daemon = daemon.arg(c_program("guest.c")).profile(flags).spawn();
    daemon.wait_for("ready").wait_for("still running");
    daemon
}

#[test]
fn the_clock_starts_and_stops_the_recording_of_a_daemon() {
    let periods = [
        "-P",
        "1:1:2",
        "300:3600000:1",
        "--collection-period-unit",
        "msec",
    ];
    let cases = [
        (&["--delay", "300ms"][..], 5),
        (&["--delay", "1h"], 0),
        (&["--duration", "300ms"], 0),
        (&periods, 5),
    ];
    let daemons = cases.map(|(flags, launches)| (daemon(flags), launches));
    std::thread::sleep(Duration::from_millis(310));
    for (daemon, launches) in daemons {
        serve(&daemon, 5, 5);
        assert_eq!(daemon.finish().report().ledger, Ledger::complete(launches));
    }
}

#[test]
fn a_daemon_can_be_paused_and_its_time_counts() {
    let daemon = daemon(&[]);
    let command = |name| wavemeter([name, "out"]).in_folder(daemon.folder());
    serve(&daemon, 1, 1);
    command("pause").succeed();
    serve(&daemon, 10, 11);
    command("resume").succeed();
    // The program makes no call during this pause.
    command("pause").succeed();
    std::thread::sleep(Duration::from_millis(500));
    command("resume").succeed();
    serve(&daemon, 100, 111);
    let report = daemon.finish().report();
    assert_eq!(report.ledger, Ledger::complete(101));
    let ns = |pointer| report.json.pointer(pointer).unwrap().as_u64().unwrap();
    assert!(
        ns("/time/paused_ns") >= 500_000_000,
        "{:#}",
        report.json["time"]
    );
    assert!(ns("/time/wall_ns").min(ns("/run/wall_ns")) > ns("/time/paused_ns"));
    assert!(ns("/time/device_busy_ns") > 0);
}

#[test]
fn nested_resumes_are_counted_on_request() {
    let script = "import ctypes; roctx = ctypes.CDLL(None)
for call in 'Resume Resume Pause inner Pause outer'.split():
    if call.islower(): roctx.roctxMarkA(call.encode())
    else: getattr(roctx, 'roctxProfiler' + call)(0)";
    for (switch, marks) in [("on", 1), ("off", 0)] {
        let flags = ["--selected-regions", "--selected-regions-ref-count", switch];
        let report = Run::new("python3")
            .args(["-c", script])
            .profile(flags)
            .succeed()
            .report();
        assert_eq!(report.json["marks"].as_array().unwrap().len(), marks);
    }
}

#[test]
fn a_limit_on_the_size_keeps_exact_totals_even_after_a_kill() {
    let server = server(&["--max-size", "1M", "--overhead", "100"]);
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
