//! The OpenCL tracer: every call is counted, by every way in, and the program cannot tell.

use std::path::PathBuf;
use wavemeter_tests::{
    Compile, Folder, Ledger, Report, Run, c_program, client, library, python, repository, stacks,
    wavemeter,
};

fn commands() -> PathBuf {
    c_program("opencl_commands.c")
}

/// Runs `program` with and without the tracer, which must make no difference to its output.
#[track_caller]
fn unnoticed(program: Run) -> Report {
    let (bare, traced) = (program.clone().succeed(), program.traced().succeed());
    assert_eq!(traced.stdout, bare.stdout);
    traced.report()
}

const GROUPS: [&str; 7] = [
    "buffers", "images", "svm", "markers", "kernels", "refused", "queues",
];

#[track_caller]
fn assert_every_group(report: &Report, further_commands: u64) {
    assert_eq!(
        report.ledger,
        Ledger::complete(10 + 8 + 6 + 4 + 8 + 12 + further_commands)
    );
    assert_eq!(report.kernel("tick").calls, 4 + 12);
    assert_eq!(report.kernel("tock").calls, 3);
    for (kind, calls, bytes) in [
        ("CopyHostToDevice", 1, 1024),
        ("CopyDeviceToHost", 2, 256 + 4),
        ("CopyDeviceToDevice", 1, 100),
        ("CopyHostToDevice2D", 1, 64),
        ("CopyDeviceToHost2D", 1, 64),
        ("CopyDeviceToDevice2D", 1, 64),
        ("FillBuffer", 1, 1024),
        ("WriteImage", 1, 1024),
        ("ReadImage", 1, 1024),
        ("FillImage", 1, 1024),
        ("CopyImage", 1, 32),
        ("CopyImageToBuffer", 1, 1024),
        ("CopyBufferToImage", 1, 32),
        ("SvmMemcpy", 1, 64),
        ("SvmMemFill", 1, 1024),
    ] {
        let copies = report.copy(kind);
        assert_eq!((copies.calls, copies.bytes), (calls, bytes), "{kind}");
    }
}

#[test]
fn every_call_is_counted_and_unnoticed_on_pocl() {
    let report = unnoticed(Run::pocl(commands()).args(GROUPS).arg("native"));
    assert_every_group(&report, 1);
    assert!(!report.simulated);
    assert!(report.kernel("tick").total_ns > 0);
    assert_eq!(report.warnings, [""; 0]);
}

#[test]
fn every_call_is_counted_and_unnoticed_on_amds_runtime() {
    for stack in stacks() {
        let program = Run::sim("gfx1030", commands()).stack(stack);
        let report = unnoticed(program.args(GROUPS).arg("wait_for_events"));
        assert_every_group(&report, 2);
        assert!(report.simulated);
    }
}

#[test]
fn profiling_that_the_program_switches_stays_its_own() {
    let report = unnoticed(Run::sim("gfx90a", commands()).arg("toggled"));
    assert_eq!(report.kernel("tick").json["timed_calls"], 4);
}

#[test]
fn an_enqueue_function_that_is_not_traced_is_named() {
    let report = unnoticed(Run::sim("gfx90a", commands()).arg("unknown_extension"));
    report.assert_warns("clEnqueueWaitSignalAMD");
}

#[test]
fn a_launch_has_its_sizes_and_lies_between_the_programs_own_clock_readings() {
    for program in [Run::pocl(commands()), Run::sim("gfx90a", commands())] {
        let outcome = program.arg("placed").traced().succeed();
        let export = wavemeter(["report", "out", "--format", "csv", "-o", "csv"]);
        export.in_folder(&outcome.folder).succeed();
        let pid = &outcome.report().json["processes"][0]["pid"];
        let trace = outcome.folder.read(format!("csv/{pid}_kernel_trace.csv"));
        let [names, values] = [0, 1].map(|row| trace.lines().nth(row).unwrap().split(','));
        let row = Vec::from_iter(names.zip(values));
        let column = |name: &str| -> u64 {
            let found = row
                .iter()
                .find(|(other, _)| other.trim_matches('"') == name);
            found.unwrap().1.parse().unwrap()
        };
        let size = |of| ["X", "Y", "Z"].map(|axis| column(&format!("{of}_Size_{axis}")));
        assert_eq!([size("Grid"), size("Workgroup")], [[8, 6, 1], [4, 2, 1]]);

        const DRIFT_NS: u64 = 1_000_000;
        let (before, after) = outcome.stdout.trim().split_once('\n').unwrap();
        let window = before.parse().unwrap()..after.parse::<u64>().unwrap() + DRIFT_NS;
        assert!(
            window.contains(&column("Start_Timestamp")),
            "{window:?}\n{trace}"
        );
        assert!(
            window.contains(&column("End_Timestamp")),
            "{window:?}\n{trace}"
        );
    }
}

#[test]
fn functions_looked_up_by_name_are_traced() {
    let report = unnoticed(Run::pocl(commands()).arg("command_buffer"));
    assert_eq!(report.ledger, Ledger::complete(3));
}

/// Runs `program` with the library named in `variables` only.
fn entered_by(variables: &[&str], program: Run) -> (String, Report) {
    let folder = Folder::new();
    let output = folder.join("out");
    std::fs::create_dir(&output).unwrap();
    let program = program.env("WAVEMETER_OUTPUT", output);
    let program = variables
        .iter()
        .fold(program, |run, name| run.env(name, library()));
    (program.succeed().stdout, folder.report("out"))
}

const WAYS_IN: [&[&str]; 3] = [
    &["OPENCL_LAYERS"],
    &["LD_PRELOAD"],
    &["OPENCL_LAYERS", "LD_PRELOAD"],
];

#[test]
fn each_way_in_records_a_command_once() {
    for variables in WAYS_IN {
        let storm = Run::pocl(c_program("launch_storm.c")).args(["1500", "2"]);
        let (stdout, report) = entered_by(variables, storm);
        assert!(stdout.contains("result=ok"), "{stdout}");
        assert_eq!(report.ledger, Ledger::complete(3004), "{variables:?}");
        assert_eq!(report.kernel("tick").calls, 3002);
    }
}

#[test]
fn another_layer_sees_the_programs_calls_from_above_or_below() {
    let other = Compile::new("counting_layer.c").library();
    for layers in [[library(), other.clone()], [other, library()]] {
        let storm = Run::pocl(c_program("launch_storm.c")).args(["5", "1"]);
        let storm = storm.env("OPENCL_LAYERS", std::env::join_paths(layers).unwrap());
        let (stdout, report) = entered_by(&["LD_PRELOAD"], storm);
        assert_eq!(stdout.matches("layer: clFinish").count(), 2);
        assert_eq!(report.ledger, Ledger::complete(7));
    }
}

#[test]
fn each_way_in_reaches_the_loader_inside_pyopencl() {
    for variables in WAYS_IN {
        let script = Run::pocl(python()).arg(repository("tests/programs/pyopencl_double.py"));
        let (stdout, report) = entered_by(variables, script.env("PYOPENCL_NO_CACHE", "1"));
        assert_eq!(stdout, format!("sum {}, properties 0\n", 32 * 255 * 128));
        assert_eq!(report.ledger, Ledger::complete(7), "{variables:?}");
        assert_eq!(report.kernel("twice").calls, 5);
    }
}

#[test]
fn each_way_in_reaches_a_loader_that_is_opened_at_run_time() {
    for variables in WAYS_IN {
        let (_, report) = entered_by(variables, Run::pocl(client("basic::launch")).arg("7"));
        assert_eq!(report.ledger, Ledger::complete(7), "{variables:?}");
    }
}

#[test]
fn the_cuda_toolkits_loader_is_reached_although_it_ignores_layers() {
    let find = "import nvidia.cu13 as cuda; print(cuda.__path__[0] + '/lib', end='')";
    let folder = Run::new(python()).args(["-c", find]).succeed().stdout;
    let linked = Run::pocl(c_program("launch_storm.c")).args(["5", "1"]);
    let opened = Run::pocl(client("basic::launch")).arg("7");
    for program in [linked, opened] {
        let program = program
            .env("LD_LIBRARY_PATH", &folder)
            .env("OCL_ICD_FILENAMES", "libpocl.so.2");
        let output = Folder::new();
        let as_layer = program.clone().env("OPENCL_LAYERS", library());
        as_layer.env("WAVEMETER_OUTPUT", output.path()).succeed();
        assert_eq!(
            output.path().read_dir().unwrap().count(),
            0,
            "this loader has layers now"
        );
        assert_eq!(
            program.traced().succeed().report().ledger,
            Ledger::complete(7)
        );
    }
}

#[test]
fn a_program_that_finds_no_platform_is_told_so() {
    let no_vendors = Folder::new();
    let program = Run::pocl(commands()).env("OCL_ICD_VENDORS", no_vendors.path());
    let outcome = program.traced().finish();
    outcome
        .assert_code(1)
        .assert_stderr("found no OpenCL platform");
}

#[test]
fn a_program_that_times_itself_shares_its_events() {
    let storm = Run::pocl(c_program("launch_storm.c")).args(["1500", "2"]);
    let report = storm.env("STORM_FLOOR", "1").traced().succeed().report();
    assert_eq!(report.ledger, Ledger::complete(3004));
}

#[test]
fn sampling_counts_every_launch_and_times_each_kernel() {
    let program = Run::pocl(commands()).args(["kernels", "queues"]);
    let bare = program.clone().succeed();
    let sampled = program.profile(["--sample", "3"]).succeed();
    assert_eq!(sampled.stdout, bare.stdout);
    let report = sampled.report();
    assert_eq!(report.ledger, Ledger::complete(20));
    let timed = [("tick", 16), ("tock", 3)].map(|(name, calls)| {
        assert_eq!(report.kernel(name).calls, calls);
        report.kernel(name).json["timed_calls"].as_u64().unwrap()
    });
    // The first of each kind on each queue, and one in three of the others, wherever they fall.
    assert!(timed[0] >= 2 && timed[1] >= 1, "{timed:?}");
    assert!((7..19).contains(&(timed[0] + timed[1])), "{timed:?}");
}
