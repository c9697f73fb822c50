//! Tracing under abuse. `WAVEMETER_STRESS=long` runs these at full size.

use rustix::process::{Pid, kill_process};
use std::thread::sleep;
use std::time::Duration;
use wavemeter_tests::{Ledger, Run, Signal, client, stress_seed, stress_size, wavemeter};

/// The sum of the batches on the lines that start with `word`.
fn launches(stdout: &str, word: &str) -> u64 {
    let batches = stdout.lines().filter_map(|line| line.strip_prefix(word));
    batches.map(|n| n.trim().parse::<u64>().unwrap()).sum()
}

#[test]
fn sigkill_at_any_moment_loses_nothing_that_was_waited_for() {
    let mut random = fastrand::Rng::with_seed(stress_seed());
    for round in 0..stress_size(8, 200) {
        let storm = client("stress::endless");
        let run = match round % 8 {
            3 | 6 => Run::sim("gfx90a", storm),
            2 | 7 => Run::pocl(storm).profile(["--pmc", "task-clock"]),
            4 => Run::pocl(storm).profile(["--api-trace", "--max-size", "1M"]),
            5 => Run::pocl(storm).profile(["--overhead", "5"]),
            _ => Run::pocl(storm),
        };
        let running = run.arg(random.u64(..).to_string()).traced().spawn();
        // Some kills land while the runtime starts, some as the first commands are enqueued.
        let (moment, spread) =
            [("\n", 150_000), ("begin", 2000), ("done", 50_000)][round as usize % 3];
        running.wait_for(moment);
        sleep(Duration::from_micros(random.u64(..spread)));
        if random.bool() {
            running.signal_group(Signal::KILL);
        } else {
            let pid = running.stdout().lines().next().unwrap().parse().unwrap();
            kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
        }

        let outcome = running.finish();
        let report = outcome.report();
        let ledger = report.ledger;
        let [begun, done] = ["begin", "done"].map(|word| launches(&outcome.stdout, word));
        let case = format!("round {round}: {done} of {begun} done, {ledger:?}");
        assert!(
            done <= ledger.recorded && ledger.enqueued <= begun,
            "{case}"
        );
        assert_eq!((ledger.failed, ledger.dropped), (0, 0), "{case}");
        let calls: u64 = report.kernels.iter().map(|kernel| kernel.calls).sum();
        assert_eq!(calls, ledger.recorded, "{case}");
    }
}

#[test]
fn peak_memory_is_the_same_at_ten_times_the_launches() {
    let launches = stress_size(200_000, 1_000_000);
    let run = Run::pocl(client("stress::memory")).arg(launches.to_string());
    let outcome = run.traced().succeed();
    assert_eq!(outcome.report().ledger, Ledger::complete(launches));
    let mut peaks = outcome
        .stdout
        .lines()
        .map(|kib| kib.parse::<u64>().unwrap());
    let (early, late) = (peaks.next().unwrap(), peaks.next().unwrap());
    println!("peak resident memory: {early} KiB, then {late} KiB");
    assert!(late < early + 2048, "{early} KiB grew to {late} KiB");
}

#[test]
fn pausing_during_a_storm_leaves_out_exactly_the_paused_launches() {
    let cycles = stress_size(200, 10_000);
    let storm = client("stress::pausing");
    let pocl = Run::pocl(storm.clone());
    let counted = pocl.clone().profile(["--pmc", "task-clock"]);
    let limited = pocl.clone().profile(["--api-trace", "--max-size", "1M"]);
    for run in [pocl, counted, limited, Run::sim("gfx90a", storm)] {
        let run = run.args([stress_seed(), cycles].map(|number| number.to_string()));
        let outcome = run.traced().succeed();
        let report = outcome.report();
        assert_eq!(report.kernel("shown").calls, cycles);
        let storm = report.kernel("storm").calls;
        assert!(storm <= outcome.stdout.trim().parse().unwrap(), "{outcome}");
        assert_eq!(report.ledger, Ledger::complete(storm + cycles));
    }
}

#[test]
fn threads_forks_and_a_full_disk_leave_the_count_exact() {
    const PLENTY: u64 = 1 << 40;
    let rounds = stress_size(2, 40);
    let cases: [(&[&str], u64); 5] = [
        (&["--overhead", "0.1"], PLENTY),
        (&["--overhead", "5", "--max-size", "1M"], PLENTY),
        (&["--api-trace", "--max-size", "1M"], PLENTY),
        (&["--api-trace", "--max-size", "1M"], 200_000),
        (&["--overhead", "0.1"], 20_000),
    ];
    for (flags, room) in cases {
        let run = Run::pocl(client("stress::crowd")).args([rounds, room].map(|it| it.to_string()));
        let outcome = run.profile(flags).succeed();
        let (launches, report) = (
            outcome.stdout.trim().parse::<u64>().unwrap(),
            outcome.report(),
        );
        let (ledger, case) = (report.ledger, format!("{flags:?} in {room}: {outcome}"));
        assert_eq!(ledger.enqueued, launches, "{case}");
        assert_eq!(ledger.recorded + ledger.dropped, launches, "{case}");
        assert_eq!(ledger.dropped == 0, room == PLENTY, "{case}");
        assert_eq!(report.kernel("storm").calls, ledger.recorded, "{case}");
    }
}

#[test]
fn pauses_from_outside_and_reports_do_not_disturb_a_storm() {
    for flags in [["--overhead", "0.1"], ["--max-size", "1M"]] {
        let storm = Run::pocl(client("stress::endless")).arg(stress_seed().to_string());
        let running = storm.profile(flags).spawn();
        running.wait_for("done");
        let command = |words: &[&str]| wavemeter(words).in_folder(running.folder()).succeed();
        for _ in 0..stress_size(3, 40) {
            command(&["pause", "out"]);
            command(&["resume", "out"]);
            command(&["report", "out", "--from", "-50ms"]);
        }
        let pid = running.stdout().lines().next().unwrap().parse().unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
        let outcome = running.finish();
        let (report, begun) = (outcome.report(), launches(&outcome.stdout, "begin"));
        let ledger = report.ledger;
        assert!(
            (1..=begun).contains(&ledger.enqueued),
            "{ledger:?} of {begun}"
        );
        assert_eq!(report.kernel("storm").calls, ledger.recorded);
    }
}
