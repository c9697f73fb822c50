//! Signals, pipes and input pass through `wavemeter run` as if it were not there.

use wavemeter_tests::{Run, Running, Signal, artifact, c_program, wait_until};

/// Two passes, with no need for a GPU.
const REPLAYED: &str = "--arch gfx90a --pmc GRBM_COUNT,GRBM_GUI_ACTIVE,GRBM_CP_BUSY";

fn listener(first: &str) -> Running {
    let running = Run::new(c_program("signals.c")).arg(first).traced().spawn();
    running.wait_for("ready");
    running
}

/// Ends the listener, and gives the signals that it got. The launcher takes them in turn, so any
/// second copy has come before the last real-time signal does.
fn heard(running: Running) -> Vec<String> {
    // SAFETY: the process is our child, and has not been reaped.
    unsafe { libc::kill(running.pid().as_raw_pid(), libc::SIGRTMAX()) };
    let last = format!("got {}=0", libc::SIGRTMAX());
    running.wait_for(&last).signal(Signal::USR2);
    let out = running.finish();
    let lines = out.assert_code(0).stdout.lines().skip(1);
    lines
        .filter(|line| *line != last)
        .map(String::from)
        .collect()
}

fn bash(script: &str) -> Run {
    let run = Run::new("bash").args(["-c", script]);
    run.env("W", artifact("wavemeter"))
        .env("REPLAYED", REPLAYED)
}

#[test]
fn a_signal_to_the_group_arrives_once() {
    for first in ["", "group"] {
        let running = listener(first);
        let real_time = libc::SIGRTMIN();
        // Real-time signals queue, so two copies cannot pass for one.
        // SAFETY: the group is our child's, which has not been reaped.
        unsafe { libc::killpg(running.pid().as_raw_pid(), real_time) };
        running.wait_for("got").signal_group(Signal::TERM);
        running.wait_for("got 15");
        assert_eq!(heard(running), [&format!("got {real_time}=0"), "got 15=0"]);
    }
}

#[test]
fn a_signal_to_the_launcher_arrives_with_its_value() {
    let running = listener("");
    running.signal(Signal::WINCH);
    running.wait_for("got 28");
    let value = libc::sigval {
        sival_ptr: std::ptr::without_provenance_mut(42),
    };
    // SAFETY: the process is our child, and has not been reaped.
    unsafe { libc::sigqueue(running.pid().as_raw_pid(), libc::SIGRTMIN(), value) };
    assert_eq!(
        heard(running),
        ["got 28=0", &format!("got {}=42", libc::SIGRTMIN())]
    );
}

#[test]
fn a_search_for_wavemeter_by_name_finds_only_the_launcher() {
    let running = listener("");
    let pid = running.pid().as_raw_pid();
    let read = |path: String| std::fs::read_to_string(path).unwrap();
    let children = read(format!("/proc/{pid}/task/{pid}/children"));
    assert_eq!(children.split_whitespace().count(), 2);
    for child in children.split_whitespace() {
        wait_until("the sentinel has its own name", || {
            let names =
                read(format!("/proc/{child}/comm")) + &read(format!("/proc/{child}/cmdline"));
            !names.contains("wavemeter\n") && !names.contains("wavemeter\0")
        });
    }
}

#[test]
fn a_signal_to_the_programs_parent_reaches_the_launchers() {
    let script = r#"trap 'echo told; kill -USR2 $!' USR1; "$W" run -- "$0" parent & wait; wait"#;
    bash(script)
        .arg(c_program("signals.c"))
        .succeed()
        .assert_stdout("told");
}

#[test]
fn killing_the_launcher_ends_the_program() {
    let running = listener("");
    running.signal(Signal::KILL);
    // This returns once nobody holds the output open.
    assert_eq!(running.finish().stdout.lines().count(), 1);
}

#[test]
fn any_inherited_pipe_ends_when_the_program_closes_it() {
    let script = r#"mkfifo go
        "$W" run -- sh -c 'echo out >&7; exec 7>&-; read x <go' 7>&1 >/dev/null | { cat; echo >go; }"#;
    assert_eq!(bash(script).succeed().stdout, "out\n");
}

#[test]
fn every_pass_reads_the_same_piped_input() {
    let script = r#"seq 30000 | cksum; seq 30000 | "$W" run $REPLAYED -- cksum"#;
    let out = bash(script).succeed();
    let sums = Vec::from_iter(out.stdout.lines());
    assert_eq!(sums, [sums[0]; 3]);
}

#[test]
fn piped_input_that_no_pass_reads_is_left_for_the_next_reader() {
    // The second pass reads one line more than the first.
    let script = r#"seq 4 | { "$W" run $REPLAYED -- sh -c \
        'read a; test -e again && read b; touch again; echo "pass $a$b"'; cat; }"#;
    assert_eq!(bash(script).succeed().stdout, "pass 1\npass 12\n3\n4\n");
}
