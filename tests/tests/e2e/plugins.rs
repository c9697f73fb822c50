//! The plugin host, through the built library.

use std::path::PathBuf;
use wavemeter_tests::{
    Compile, Ledger, Run, artifact, c_program, hip_scenario, library, repository, stacks,
};

fn probe(kind: &str) -> PathBuf {
    Compile::new("plugins/probe.c")
        .args([format!("-D{kind}")])
        .library()
}

fn c_example() -> PathBuf {
    Compile::new(repository("examples/plugin.c")).library()
}

/// `threads * (launches + 1)` kernels, then `threads` reads of 4 bytes.
fn storm(launches: u32, threads: u32) -> Run {
    Run::pocl(c_program("launch_storm.c")).args([launches.to_string(), threads.to_string()])
}

fn with_plugins(run: Run, plugins: impl IntoIterator<Item = PathBuf>) -> Run {
    plugins
        .into_iter()
        .fold(run, |run, plugin| run.profile(["--plugin".into(), plugin]))
}

#[test]
fn the_examples_and_the_built_in_log_all_see_an_opencl_program() {
    let plugins = [c_example(), artifact("libslowest.so"), "log".into()];
    let outcome = with_plugins(storm(9, 2), plugins).succeed();
    outcome
        .assert_stderr("tally: 20 kernels")
        .assert_stderr("tally: 2 copies of 8 bytes")
        .assert_stderr("slowest: clEnqueueNDRangeKernel ns: 20 launches")
        .assert_stderr("slowest: tick ns: 20 launches");
    assert_eq!(outcome.stderr.matches(" name=tick\n").count(), 20);
    assert_eq!(outcome.report().ledger, Ledger::complete(22));
}

#[test]
fn the_examples_get_records_and_counter_values_of_a_hip_program() {
    let run = hip_scenario("gfx90a", stacks()[0], "storm", 3).profile(["--pmc", "SQ_WAVES"]);
    let outcome = with_plugins(run, [c_example(), artifact("libslowest.so")]).succeed();
    outcome
        .assert_stderr("tally: 3 kernels")
        .assert_stderr("tally: 1 waits")
        .assert_stderr("slowest: tick SQ_WAVES: 3 launches, at most 4\n");
    assert_eq!(
        outcome.stderr.matches("tally: tick SQ_WAVES=4\n").count(),
        3
    );
}

#[test]
fn a_hip_callback_that_wants_only_copies_works_for_opencl_and_hip_with_no_recording() {
    let attach = |run: Run| {
        run.attached()
            .env("WAVEMETER_PLUGINS", probe("HIP_CALLBACK"))
    };
    let outcome = attach(storm(5, 1)).succeed();
    outcome
        .assert_stdout("CopyDeviceToHost bytes=4 timed=1\n")
        .assert_stdout("records=1\n");
    assert_eq!(outcome.folder.path().read_dir().unwrap().count(), 0);

    attach(hip_scenario("gfx90a", stacks()[0], "copies", 0))
        .succeed()
        .assert_stdout("CopyDeviceToDevice bytes=8388608 timed=1\n")
        .assert_stdout("records=5\n");
}

#[test]
fn plugins_that_cannot_run_are_named_and_left_out() {
    let refused = [
        (PathBuf::from("/nowhere/missing.so"), "No such file"),
        (repository("LICENSE"), "invalid ELF header"),
        ("libm.so.6".into(), "does not export wavemeter_plugin_entry"),
        (probe("FUTURE"), "built for plugin ABI 2"),
        (probe("SHORT"), "too short"),
        (probe("FAILS"), "failed to start: no licence"),
    ];
    let list = refused.iter().map(|(path, _)| path.clone());
    let list = std::env::join_paths(list.chain([c_example(), c_example()])).unwrap();
    let outcome = storm(4, 1)
        .attached()
        .env("WAVEMETER_PLUGINS", list)
        .succeed();
    for (path, reason) in refused {
        let name = format!("plugin {} is left out", path.display());
        let line = outcome.stderr.lines().find(|line| line.contains(&name));
        assert!(
            line.is_some_and(|line| line.contains(reason)),
            "{name}: {outcome}"
        );
    }
    outcome.assert_stderr("tally: 5 kernels");
    assert_eq!(
        outcome.stdout.lines().count(),
        1,
        "a refused plugin ran: {outcome}"
    );
}

#[test]
fn a_callback_may_unsubscribe_itself_and_warn() {
    let outcome = with_plugins(storm(5, 1), [probe("ONE_SHOT")]).succeed();
    outcome
        .assert_stdout("unsubscribed=1\n")
        .assert_stdout("records=1\n");
    outcome.report().assert_warns("the probe has left");
}

#[test]
fn a_thousand_unsubscriptions_during_a_storm_leave_no_call_behind_and_lose_no_record() {
    let hip = hip_scenario("gfx90a", stacks()[0], "threads", 3000);
    for run in [storm(2999, 4), hip] {
        let outcome = with_plugins(run, [probe("CHURN")]).succeed();
        outcome.assert_stdout("cycles=1000 late=0 records=12000\n");
        assert_eq!(outcome.report().kernel("tick").calls, 12_000);
    }
}

#[test]
fn the_library_is_idle_in_a_process_that_uses_no_gpu() {
    let script = "ls /proc/$$/task | wc -l; grep SigCgt /proc/self/status; ls -A";
    let bare = Run::new("sh").args(["-c", script]);
    let preloaded = bare
        .clone()
        .env("LD_PRELOAD", library())
        .env("WAVEMETER_OUTPUT", ".");
    let outcome = preloaded.env("WAVEMETER_PLUGINS", c_example()).succeed();
    assert_eq!(outcome.stdout, bare.succeed().stdout);
    assert_eq!(outcome.stderr, "");
    assert_eq!(outcome.folder.path().read_dir().unwrap().count(), 0);
}
