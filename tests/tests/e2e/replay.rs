//! `wavemeter capture` and `wavemeter replay`, on PoCL, which computes, and over the simulator.

use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use wavemeter_tests::{
    Compile, Folder, Outcome, Run, Signal, artifact, c_program, python, repository, stacks, tool,
    wait_until, wavemeter,
};

const CAPTURE: &str = "wavemeter-capture";
const FIRST: [&str; 4] = ["--kernel", ".", "--launch", "1"];
const BINARY_SEARCH: &str = "int at = 0; for (int step = count / 2; step; step /= 2) at += step * (sorted[at + step] <= wanted);";
const LINEAR_SEARCH: &str = "int at = 0;\n  while (sorted[at] < wanted) at++;";

fn capture(folder: &Folder, flags: &[&str], scenario: &str) -> Outcome {
    capturing(Run::pocl(artifact("wavemeter")), flags, scenario)
        .in_folder(folder)
        .finish()
}

fn capturing(wavemeter: Run, flags: &[&str], scenario: &str) -> Run {
    let run = wavemeter.arg("capture").args(flags).arg("--");
    run.arg(c_program("captured.c")).arg(scenario)
}

fn entries(folder: &Folder) -> Vec<String> {
    let entries = folder.path().read_dir().unwrap();
    Vec::from_iter(entries.map(|it| it.unwrap().file_name().to_string_lossy().into()))
}

/// Captures in one run, which must print what the program prints without wavemeter.
fn captured(scenario: &str) -> Folder {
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

fn manifest(folder: &Folder) -> Value {
    serde_json::from_str(&folder.read(format!("{CAPTURE}/capture.json"))).unwrap()
}

fn replay(folder: &Folder, flags: &[&str]) -> Value {
    let outcome = wavemeter(["replay", "--format", "json"])
        .args(flags)
        .in_folder(folder)
        .succeed();
    serde_json::from_str(&outcome.stdout).unwrap()
}

/// Replays with a variant that changes nothing, which skips the counters and the search.
fn quick(folder: &Folder) -> Value {
    let replayed = replay(folder, &["--options", ""]);
    assert_eq!(replayed["outputs"], "identical", "{replayed:#}");
    replayed
}

fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| &item[key])
        .collect()
}

#[test]
fn every_kind_of_argument_replays_and_numpy_reads_the_memory() {
    let folder = captured("arguments");
    let stored = manifest(&folder);
    // The two sub-buffers overlap, and the rest of their parent is left out.
    assert_eq!(each(&stored["memory"], "size"), [12288, 16384, 128]);
    assert_eq!(stored["arguments"][1]["offset"], 4096);
    assert_eq!(
        each(&stored["memory"], "after"),
        [&json!("out.after.npy"), &Value::Null, &Value::Null]
    );
    let mode = fs::metadata(folder.join(CAPTURE))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o700);
    quick(&folder);
    let script = "import numpy; a = numpy.load('wavemeter-capture/hidden.npy'); print(a.dtype, a.shape, a[5])";
    let read = Run::new(python())
        .args(["-c", script])
        .in_folder(&folder)
        .succeed();
    assert_eq!(read.stdout, "uint32 (4096,) 16\n");

    for (scenario, kind) in [("images", "image"), ("svm", "svm")] {
        let folder = captured(scenario);
        assert_eq!(manifest(&folder)["memory"][0]["kind"], kind);
        quick(&folder);
    }
}

#[test]
fn a_linked_program_replays_elsewhere_without_its_headers() {
    let folder = captured("linked");
    fs::remove_dir_all(folder.join("headers")).unwrap();
    fs::rename(folder.join(CAPTURE), folder.join("moved \"here\"")).unwrap();
    folder.write("moved \"here\"/on_disk.h", "#define EXTRA 0.50001f\n");
    let replayed = replay(&folder, &["moved \"here\""]);
    assert_eq!(replayed["outputs"], "identical");
    // `real` is a typedef, and only the compiler knows that it may be compared as a float.
    let edited = &replayed["variants"][0];
    assert_eq!(
        (&edited["source"], &edited["outputs"]),
        (&json!("on_disk.h"), &json!("close"))
    );
    assert_eq!(replayed["best"], Value::Null);
}

#[test]
fn a_launch_behind_a_user_event_is_saved_at_its_own_moment() {
    let folder = captured("gated");
    let second = |name| {
        let bytes = fs::read(folder.join(CAPTURE).join(name)).unwrap();
        u32::from_le_bytes(bytes[132..136].try_into().unwrap())
    };
    assert_eq!(
        ["from.npy", "to.npy", "to.after.npy"].map(second),
        [7, 4, 11]
    );
}

#[test]
fn the_source_of_a_cached_binary_is_found_if_either_run_had_it() {
    let folder = Folder::new();
    capture(&folder, &[], "cached").assert_code(0);
    assert!(
        folder
            .read(format!("{CAPTURE}/kernel.cl"))
            .contains("void add")
    );
    let second = capture(&folder, &[], "cached");
    second
        .assert_stderr("only a binary")
        .assert_stderr("the earlier capture is now");
    assert!(folder.join("wavemeter-capture.1/kernel.cl").is_file());
    assert_eq!(
        replay(&folder, &["--group", "32"])["variants"][0]["outputs"],
        "identical"
    );
    for (flags, cause) in [
        (["--options", "-w"], "captured as a binary"),
        (["--group", "2,2"], "more dimensions than the launch's 1"),
        (["--device", "9"], "there is no device 9"),
    ] {
        let refused = wavemeter(["replay"]).args(flags).in_folder(&folder);
        refused.finish().assert_code(2).assert_stderr(cause);
    }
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

#[test]
fn a_launch_is_replayed_at_the_pace_that_it_had() {
    let folder = Folder::new();
    let [queued, beside_work, beside_sleep] = ["2", "3", "4"].map(|launch| {
        capture(&folder, &["--launch", launch], "paced").assert_code(0);
        ["idle_ns", "busy_ns", "uploaded_bytes"]
            .map(|key| manifest(&folder)["pace"][key].as_u64().unwrap())
    });
    let idle = [queued, beside_work, beside_sleep].map(|[idle, _, bytes]| (idle, bytes));
    assert_eq!(idle, [(0, 0), (20_000_000, 0), (20_000_000, 4)]);
    // These are CPU times, which other jobs do not change.
    assert!(
        beside_work[1] > 5 * beside_sleep[1],
        "{beside_work:?} {beside_sleep:?}"
    );

    let run = Run::pocl(artifact("wavemeter")).args(["replay", "--options", ""]);
    let report = run.traced().in_folder(&folder).succeed().report();
    let (launches, idle) = (
        report.kernel("steps").calls,
        &report.json["time"]["idle_ns"],
    );
    let idle: u64 = idle
        .as_object()
        .unwrap()
        .values()
        .flat_map(Value::as_u64)
        .sum();
    // Only the few launches whose outputs are checked have no pause.
    assert!(
        launches > 17 && idle > (launches - 8) * 20_000_000,
        "{launches} {idle}"
    );
    // Guards and the other buffer are multiples of 16 KiB, so the rest is the input of one word.
    let copies = report.json["copies"].as_array().unwrap();
    let uploads = copies.iter().find(|it| it["kind"] == "CopyHostToDevice");
    let words = uploads.unwrap()["bytes"].as_u64().unwrap() % 16384 / 4;
    assert!(words >= launches - 8, "{launches} {words}");
}

#[test]
#[ignore = "needs PoCL 7; run `cargo xtask pocl7`"]
fn pocl7_gives_lines_and_has_variables_and_unified_memory_refused() {
    let command = || Run::pocl7(artifact("wavemeter"));
    let folder = capturing(command(), &[], "search").succeed().folder;
    let run = command().args(["replay", "--format", "json"]);
    let replayed: Value = serde_json::from_str(&run.in_folder(&folder).succeed().stdout).unwrap();
    let line = &replayed["lines"][0];
    assert!(
        line["line"] == 5 && line["share"].as_f64() > Some(0.8),
        "{replayed:#}"
    );
    for launch in ["1", "2"] {
        let outcome = capturing(command(), &["--launch", launch], "variables").finish();
        outcome
            .assert_code(2)
            .assert_stderr("variables at program scope");
    }
    let outcome = capturing(command(), &FIRST, "unified_memory").finish();
    outcome.assert_code(2).assert_stderr("unified memory");
}

#[test]
fn the_slowest_kernel_is_chosen_and_only_a_right_variant_is_recommended() {
    let folder = Folder::new();
    capture(&folder, &[], "search").assert_stderr("of 4 of find");
    let original = folder.read(format!("{CAPTURE}/kernel.cl"));
    let variants = [
        ("right", BINARY_SEARCH, "identical", ""),
        // The outputs were right before the launch, so this is caught only by clearing them.
        ("idle", "int at; return;", "differ", "found["),
        (
            "overrun",
            &format!("{BINARY_SEARCH} found[4096 + 9] = 1;"),
            "failed",
            "outside of found",
        ),
        (
            "crash",
            "int at = ((volatile global int *)found)[1L << 44];",
            "failed",
            "crashed",
        ),
        (
            "hang",
            "int at = 0; while (*(volatile global uint *)sorted) {}",
            "failed",
            "stopped after",
        ),
        ("typo", "int at = oops;", "failed", "kernel.cl:4"),
    ];
    let mut flags = Vec::new();
    for (name, search, ..) in variants {
        // As Notepad saves it.
        let text = original
            .replace(LINEAR_SEARCH, search)
            .replace('\n', "\r\n");
        folder.write(name, format!("\u{feff}{text}"));
        flags.extend(["--source", name]);
    }
    let replayed = replay(&folder, &flags);
    for ((name, _, outputs, cause), trial) in variants
        .iter()
        .zip(replayed["variants"].as_array().unwrap())
    {
        assert_eq!(
            (&trial["source"], &trial["outputs"]),
            (&json!(name), &json!(outputs)),
            "{trial}"
        );
        assert!(
            trial["cause"].as_str().unwrap_or("").contains(cause),
            "{trial}"
        );
    }
    let (best, run) = (&replayed["best"], &replayed["run"]);
    assert_eq!(
        (&best["source"], &run["launches"]),
        (&json!("right"), &json!(4)),
        "{replayed:#}"
    );
    let number = |value: &Value| value.as_f64().unwrap();
    let saved = number(&best["saves_ns"]) / number(&run["critical_ns"]);
    assert!(saved > 0.5 && saved < 1.0, "{replayed:#}");

    let flags = ["replay", "--format", "html", "--source", "right"];
    wavemeter(flags).in_folder(&folder).succeed();
    let page = folder.read(format!("{CAPTURE}/replay.html"));
    assert!(page.contains("&lt;/td&gt;&lt;script&gt;") && !page.contains("<script"));
    assert!(page.contains("Use right: this launch is"), "{page}");
}

#[test]
fn a_reduction_keeps_its_group_size() {
    let folder = captured("reduction");
    let replayed = replay(&folder, &[]);
    assert_eq!(
        each(&replayed["variants"], "outputs"),
        ["failed"; 2],
        "{replayed:#}"
    );
    assert_eq!(replayed["best"], Value::Null);
    assert!(
        replayed["counters"]["cpus-utilized"].as_f64() > Some(0.0),
        "{replayed:#}"
    );
    assert_eq!(replayed["functions"][0]["name"], "partial", "{replayed:#}");
}

#[test]
fn a_launch_that_differs_from_itself_is_called_unstable() {
    let folder = Folder::new();
    capture(&folder, &FIRST, "unstable").assert_stderr("unstable");
    let screen = wavemeter(["replay", "--group", "32"])
        .in_folder(&folder)
        .succeed();
    screen
        .assert_stdout("outputs  unstable: to[")
        .assert_stdout("Keep the kernel as it is");
}

/// Release 0.2.0 wrote the last two, and a build before it the first. Never write them again.
#[test]
fn captures_of_version_1_still_replay() {
    for name in ["version-1", "version-1-arguments", "version-1-linked"] {
        let fixture = repository("tool/replay/tests/fixtures").join(name);
        let replayed = replay(
            &Folder::new(),
            &[fixture.to_str().unwrap(), "--options", ""],
        );
        assert_eq!(replayed["outputs"], "identical", "{name}");
        assert!(replayed["original_ns"].is_u64() && replayed["run"]["launches"].is_u64());
    }
}

#[test]
fn launches_of_programs_that_others_wrote_replay() {
    let filters = "format=yuv420p,hwupload,avgblur_opencl=2,sobel_opencl,hwdownload,format=yuv420p";
    let ffmpeg = format!(
        "-nostdin -v error -init_hw_device opencl=cl -filter_hw_device cl -f lavfi -i \
         testsrc=size=128x96 -frames:v 2 -vf {filters} -f null -"
    );
    let script = repository("tests/programs/pyopencl_sum.py");
    for (kernel, program, arguments) in [
        ("sobel", tool("ffmpeg"), Vec::from_iter(ffmpeg.split(' '))),
        ("stage1", python(), vec![script.to_str().unwrap()]),
    ] {
        let run = wavemeter(["capture", "--kernel", kernel, "--launch", "1", "--"]);
        let outcome = run.arg(program).args(arguments).succeed();
        quick(&outcome.folder);
    }
}

/// The simulator runs no kernel, so this shows the calls to be right, and nothing of the outputs.
#[test]
fn amds_runtime_takes_the_calls_and_gives_counters() {
    let (folder, command) = (Folder::new(), || Run::sim("gfx90a", artifact("wavemeter")));
    capturing(command(), &FIRST, "reduction")
        .in_folder(&folder)
        .succeed()
        .assert_stderr("saved launch 1 of partial");
    let run = command().args(["replay", "--format", "json", "--pmc", "SQ_WAVES"]);
    let replayed: Value = serde_json::from_str(&run.in_folder(&folder).succeed().stdout).unwrap();
    assert_eq!(replayed["counters"]["SQ_WAVES"], 64.0);
    let notes = replayed["notes"].to_string();
    assert!(notes.contains("no lines: sampling an AMD GPU"), "{notes}");
    assert!(notes.contains("this launch changes no memory"), "{notes}");
}
