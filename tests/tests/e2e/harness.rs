//! The other tests rely on the harness to notice a hang, a leftover process or a lost command.

use std::time::Duration;
use wavemeter_tests::{Run, c_program, client, wait_until, wavemeter};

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
fn a_lost_command_fails_the_test() {
    let storm = Run::pocl(c_program("launch_storm.c")).args(["2000", "1"]);
    let out = storm.traced().succeed();
    let whole = out.report().ledger;
    for file in out.folder.join("out/run-0001/pass-1").read_dir().unwrap() {
        let file = std::fs::File::options()
            .write(true)
            .open(file.unwrap().path())
            .unwrap();
        file.set_len(file.metadata().unwrap().len() / 2).unwrap();
    }
    let summary = wavemeter(["report", "out"])
        .in_folder(&out.folder)
        .succeed();
    summary.assert_stdout(&format!(
        "does not balance: the program enqueued {} commands",
        whole.enqueued
    ));
    let failure =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| out.folder.report("out")))
            .unwrap_err();
    let message = failure.downcast_ref::<String>().unwrap();
    assert!(message.contains("the ledger does not balance"), "{message}");
}
