//! The program's descriptors, threads, signals and status are as without us.

use wavemeter_tests::{Compile, Ledger, Run, Signal, artifact, c_program, library, stacks};

fn scenario(name: &str) -> Run {
    Run::pocl(c_program("guest.c")).arg(name)
}

/// What `script` prints when `$W` is nothing, and when it is `wavemeter run --`.
fn alone_and_traced(script: &str) -> [String; 2] {
    let traced = format!("{} run --", artifact("wavemeter").display());
    ["", &traced].map(|wrapper| {
        Run::pocl("bash")
            .args(["-c", script])
            .env("W", wrapper)
            .succeed()
            .stdout
    })
}

#[test]
fn no_warning_lands_in_a_file_that_took_the_number_of_stderr() {
    let under_run = scenario("closes_stderr").traced().succeed();
    assert_eq!(
        under_run.stderr.matches("too many files are open").count(),
        1,
        "{under_run}"
    );
    let by_hand = scenario("closes_stderr")
        .env("LD_PRELOAD", library())
        .env("WAVEMETER_OUTPUT", "out");
    for out in [under_run, by_hand.succeed()] {
        assert_eq!(out.folder.read("data.txt"), "result\n");
        assert!(out.report().ledger.dropped > 0);
    }
}

#[test]
fn kernels_keep_their_names_when_room_returns() {
    let report = scenario("room_returns").traced().succeed().report();
    for name in ["first", "second"] {
        assert_eq!(
            report
                .kernel(&format!("{name}_with_a_name_of_ordinary_length"))
                .calls,
            1000
        );
    }
}

#[test]
fn thread_sanitizer_finds_nothing_in_us() {
    let program = Compile::new("guest.c")
        .compiler("gcc")
        .args(["-fsanitize=thread", "-lOpenCL"]);
    // The sanitizer of gcc 12 cannot cope with every layout that the kernel may choose.
    let run = Run::pocl("setarch")
        .arg("-R")
        .arg(program.program())
        .arg("threads");
    let out = run.traced().succeed();
    assert!(!out.stderr.contains("ThreadSanitizer"), "{out}");
    assert_eq!(out.report().ledger, Ledger::complete(2049));
}

#[test]
fn our_threads_end_with_the_last_of_the_program() {
    // This device has no threads of its own.
    let run = scenario("main_thread_leaves").env("POCL_DEVICES", "basic");
    assert_eq!(run.traced().succeed().report().ledger, Ledger::complete(1));
}

#[test]
fn a_thread_is_not_cancelled_in_our_recording_or_counting() {
    let over_time = ["--pmc", "task-clock", "--pmc-interval", "1ms"];
    for flags in [&[][..], &["--max-size", "1M"], &over_time[..2], &over_time] {
        let report = scenario("cancels").profile(flags).succeed().report();
        assert_eq!(report.ledger, Ledger::complete(2));
    }
}

#[test]
fn signal_dispositions_and_closed_streams_are_inherited() {
    let script = r#"
        signals() { $W grep -E '^Sig(Ign|Blk)' /proc/self/status 2>/dev/null; }
        signals; (trap '' PIPE XFSZ HUP CHLD; signals)
        (trap '' PIPE; $W yes 2>/dev/null | true; echo "${PIPESTATUS[0]}")
        $W /bin/echo hi >&- 2>/dev/null; echo $?
        $W sh -c 'ls /proc/$$/fd' <&- 2>&-"#;
    let [alone, traced] = alone_and_traced(script);
    assert!(alone.contains("\n1\n1\n"), "{alone}");
    assert_eq!(traced, alone);
}

#[test]
fn a_pipe_ends_when_the_program_closes_it() {
    let script =
        r#"mkfifo go; $W sh -c 'echo out; exec >&-; read x <go' 2>/dev/null | { cat; echo >go; }"#;
    assert_eq!(alone_and_traced(script), ["out\n", "out\n"]);
}

#[test]
fn any_signal_that_would_end_us_reaches_the_program() {
    let script = "trap 'exit 9' ALRM; echo ready; while sleep 0.05; do :; done";
    let running = Run::new("sh").args(["-c", script]).traced().spawn();
    running.wait_for("ready").signal(Signal::ALARM);
    running.finish().assert_code(9);
}

#[test]
fn a_recording_that_is_emptied_under_the_program_is_named_as_its_end() {
    let running = scenario("serves").traced().spawn();
    running.wait_for("ready");
    Run::new("sh")
        .args(["-c", "chmod u+w out/*/*/*.wmr; truncate -s 0 out/*/*/*.wmr"])
        .in_folder(running.folder())
        .succeed();
    running.send("1\n");
    running.finish().assert_stderr("killed by signal 7");
}

#[test]
fn our_records_never_land_in_a_file_that_dup2_put_in_place_of_ours() {
    let flags = ["--pmc", "task-clock", "--pmc-interval", "100us"];
    scenario("takes_low_numbers").profile(flags).succeed();
}

#[test]
fn a_queue_is_refused_as_it_would_be_without_our_profiling() {
    for stack in stacks() {
        let run = Run::sim("gfx90a", c_program("counted_launches.c")).stack(stack);
        let run = run.arg("queue_flags");
        assert_eq!(run.clone().traced().succeed().stdout, run.succeed().stdout);
    }
}
