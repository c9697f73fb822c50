//! The other tests rely on the harness to notice a hang, a leftover process or a lost command.

use std::time::Duration;
use wavemeter_tests::{Report, Run, c_program, client, wait_until};

#[test]
fn c_and_rust_clients_run_on_pocl() {
    let storm = Run::pocl(c_program("launch_storm.c")).args(["10", "2"]);
    storm.succeed().assert_stdout("result=ok");
    let launch = Run::pocl(client("basic::launch")).arg("3");
    launch.succeed().assert_stdout("launched 3");
}

#[test]
#[should_panic(expected = "ran past its time limit")]
fn a_hang_fails_the_test() {
    let sleep = Run::new("sleep").arg("600");
    sleep.time_limit(Duration::from_millis(50)).finish();
}

#[test]
fn descendants_end_with_the_run() {
    let running = Run::new("sh")
        .args(["-c", "sleep 600 & echo $!; wait"])
        .spawn();
    let stat = format!("/proc/{}/stat", running.wait_for("\n").stdout().trim());
    drop(running);
    wait_until("the grandchild has ended", || {
        std::fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z "))
    });
}

#[test]
#[should_panic(expected = "the ledger does not balance")]
fn a_lost_command_fails_the_test() {
    Report::parse(
        r#"{"simulated": false, "kernels": [], "copies": [], "warnings": [], "ledger":
            {"enqueued": 3, "recorded": 2, "failed": 0, "unfinished": 0, "dropped": 0}}"#,
    );
}
