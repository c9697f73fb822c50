//! What `wavemeter capture` refuses, and that a capture or replay which is cut short leaves nothing.

use std::os::unix::process::ExitStatusExt;
use wavemeter_tests::{
    Compile, Folder, Outcome, Run, Signal, artifact, c_program, repository, stacks, tool,
    wait_until,
};

pub const CAPTURE: &str = "wavemeter-capture";
pub const FIRST: [&str; 4] = ["--kernel", ".", "--launch", "1"];

pub fn capture(folder: &Folder, flags: &[&str], scenario: &str) -> Outcome {
    capturing(Run::pocl(artifact("wavemeter")), flags, scenario)
        .in_folder(folder)
        .finish()
}

pub fn capturing(wavemeter: Run, flags: &[&str], scenario: &str) -> Run {
    let run = wavemeter.arg("capture").args(flags).arg("--");
    run.arg(c_program("captured.c")).arg(scenario)
}

pub fn entries(folder: &Folder) -> Vec<String> {
    let entries = folder.path().read_dir().unwrap();
    Vec::from_iter(entries.map(|it| it.unwrap().file_name().to_string_lossy().into()))
}

/// Captures in one run, which must print what the program prints without wavemeter.
pub fn captured(scenario: &str) -> Folder {
    let folder = Folder::new();
    folder.write("headers/on_disk.h", "#define EXTRA 0.5f\n");
    let outcome = capture(&folder, &FIRST, scenario);
    let plain = Run::pocl(c_program("captured.c"))
        .arg(scenario)
        .in_folder(&folder)
        .finish();
    assert_eq!(
        (outcome.status, &outcome.stdout),
        (plain.status, &plain.stdout),
        "{outcome}"
    );
    outcome.assert_stderr("saved launch 1");
    folder
}

#[test]
fn what_cannot_be_captured_is_refused_by_name_and_leaves_nothing() {
    let folder = Folder::new();
    let layer = Compile::new("sharing_layer.c").library();
    for (flags, scenario, cause) in [
        (
            &FIRST[..],
            "svm_with_pointers",
            "add: its data holds SVM pointers",
        ),
        (&FIRST, "svm_with_atomics", "argument 0 is SVM with atomics"),
        (&FIRST, "system_svm", "argument 0 is system SVM"),
        (&FIRST, "system_svm_allowed", "add: it uses system SVM"),
        (&FIRST, "system_svm_named", "names system SVM"),
        (&FIRST, "nvidia_buffer", "1 is memory that an extension"),
        (&FIRST, "no_items", "this launch has no work-items"),
        (&FIRST, "abandoned", "the program ended before the launch"),
        (&[], "abandoned", "before any kernel was timed"),
        (&[], "cancelled", "the program's commands failed"),
        (&["-o", "."], "svm", "would replace the working directory"),
        (&FIRST, "opengl", "argument 1 is shared with OpenGL"),
        (&FIRST, "mipmap", "odd: it uses a mipmapped"),
        (
            &[&FIRST[..], &["--max-size", "1K"]].concat(),
            "svm",
            "reach 32768 bytes",
        ),
        (&["--kernel", ".", "--launch", "2"], "svm", "only 1 launch"),
        (&["--kernel", "nope"], "svm", "the program launched add"),
        (&["--kernel", "("], "svm", "not a regular expression"),
        (&["-o", "/usr"], "svm", "exists and is not a capture"),
    ] {
        let run = capturing(Run::pocl(artifact("wavemeter")), flags, scenario);
        let outcome = run.env("OPENCL_LAYERS", &layer).in_folder(&folder).finish();
        outcome.assert_code(2).assert_stderr(cause);
    }
    assert_eq!(entries(&folder), [""; 0]);
}

#[test]
fn a_launch_that_is_cancelled_does_not_end_the_program() {
    let outcome = capture(&Folder::new(), &FIRST, "cancelled");
    outcome
        .assert_stdout("still here")
        .assert_stderr("add: the launch failed with");
}

#[test]
fn a_full_disk_is_named_at_each_step() {
    let script = r#"mkdir small && mount -t tmpfs -o "size=$0" none small && cd small &&
        { "$@"; ls -A; }"#;
    for (size, cause) in [
        ("4k", "; choose another -o: No space left"),
        ("16k", "no room to record a launch"),
        ("64k", "cannot write its memory: No space left"),
    ] {
        let run = Run::pocl(tool("unshare"))
            .args(["--map-root-user", "--mount", "sh", "-c", script, size])
            .arg(artifact("wavemeter"));
        let outcome = capturing(run, &FIRST, "svm").succeed();
        assert!(!outcome.assert_stderr(cause).stdout.contains("wavemeter"));
    }
}

#[test]
fn device_queues_pipes_and_hip_are_refused_on_amds_runtime() {
    let command = || Run::sim("gfx90a", artifact("wavemeter"));
    for (scenario, code, said) in [
        (
            "given_queue",
            2,
            "argument 1 is a queue for device-side enqueue",
        ),
        (
            "default_queue",
            2,
            "may use the default queue for device-side enqueue",
        ),
        ("unused_queue", 0, "saved launch 1"),
        ("piped", 2, "argument 1 is a pipe"),
    ] {
        let outcome = capturing(command(), &FIRST, scenario).finish();
        outcome.assert_code(code).assert_stderr(said);
    }
    for flags in [&[][..], &FIRST] {
        let program = Compile::hip_scenarios(stacks()[0]).program();
        let run = command().arg("capture").args(flags).arg("--").arg(program);
        let outcome = run.args(["storm", "3"]).finish();
        outcome.assert_code(2).assert_stderr("it is a HIP kernel");
        assert_eq!(entries(&outcome.folder), [""; 0]);
    }
}

#[test]
fn a_signal_leaves_nothing_behind() {
    let command = || Run::pocl(artifact("wavemeter"));
    for signal in [Signal::INT, Signal::TERM] {
        let running = capturing(command(), &FIRST, "endless_replay").spawn();
        running.wait_for("checking that it replays");
        match signal == Signal::INT {
            true => running.signal_group(signal),
            false => running.signal(signal),
        }
        let outcome = running.finish();
        assert_eq!(outcome.status.signal(), Some(signal.as_raw()), "{outcome}");
        assert_eq!(entries(&outcome.folder), [""; 0]);
    }

    let (folder, fixture) = (
        Folder::new(),
        repository("tool/replay/tests/fixtures/version-1-linked"),
    );
    let source = Folder::new();
    let endless = "kernel void scale(volatile global float *x) { while (*x || !*x) {} }";
    let run = command()
        .arg("replay")
        .arg(fixture)
        .args(["-o", "page.html", "--source"]);
    let run = run
        .arg(source.write("endless.cl", endless))
        .env("TMPDIR", folder.path());
    let running = run.in_folder(&folder).spawn();
    wait_until("the variant has a directory", || {
        let is_filled = |name: &String| folder.join(name).read_dir().is_ok_and(|it| it.count() > 0);
        entries(&folder).iter().any(is_filled)
    });
    running.signal_group(Signal::INT);
    assert_eq!(running.finish().status.signal(), Some(Signal::INT.as_raw()));
    assert_eq!(entries(&folder), [""; 0]);
}
