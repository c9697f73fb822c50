//! Captured launches under `wavemeter replay`, on PoCL, which computes, and over the simulator.

use crate::capture::{CAPTURE, FIRST, capture, captured, capturing};
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use wavemeter_tests::{Folder, Run, artifact, python, repository, tool, wavemeter};

const BINARY_SEARCH: &str = "int at = 0; for (int step = count / 2; step; step /= 2) at += step * (sorted[at + step] <= wanted);";
const LINEAR_SEARCH: &str = "int at = 0;\n  while (sorted[at] < wanted) at++;";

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
fn a_launch_that_had_new_images_is_replayed_after_one_with_others() {
    let [same, new] = ["2", "3"].map(|launch| {
        let folder = Folder::new();
        capture(&folder, &["--launch", launch], "frames").assert_code(0);
        let run = Run::pocl(artifact("wavemeter")).args(["replay", "--options", ""]);
        let outcome = run.traced().in_folder(&folder).succeed();
        assert!(outcome.stdout.contains("outputs  identical"), "{outcome}");
        let copies = outcome.report().json["calls"].to_string();
        (
            manifest(&folder)["pace"]["has_new_images"] == true,
            copies.contains("clEnqueueCopyImage\""),
        )
    });
    assert_eq!([same, new], [(false, false), (true, true)]);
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
