//! HIP's host calls, and what they add to its commands.

use crate::hip::assert_complete;
use serde_json::{Value, json};
use wavemeter_tests::{Compile, Ledger, Report, Run, Stack, python, stacks};

fn calls(stack: Stack, scenario: &str) -> Run {
    calls_on("gfx90a", stack, scenario)
}

fn calls_on(gpus: &str, stack: Stack, scenario: &str) -> Run {
    let compiler = (stack != Stack::Trixie).then_some("-lhiprtc");
    let program = Compile::new("hip/calls.hip").for_hip(stack).args(compiler);
    Run::sim(gpus, program.program()).stack(stack).arg(scenario)
}

fn with_plugin(run: Run) -> Run {
    run.profile(["--plugin".into(), Compile::new("plugins/calls.c").library()])
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[track_caller]
fn row<'a>(report: &'a Report, list: &str, name: &str) -> &'a Value {
    let found = rows(&report.json[list]).find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {:#}", report.json[list]))
}

#[test]
fn calls_have_their_class_status_and_size_on_every_release() {
    for stack in stacks() {
        let outcome = with_plugin(calls(stack, "everyday")).succeed();
        for (times, line) in [
            (1, "hipMalloc allocation status=0 bytes=1048576 memory=1"),
            (
                1,
                "hipMallocPitch allocation status=0 bytes=1048576 memory=1",
            ),
            (1, "hipMalloc3D allocation status=0 bytes=2097152 memory=1"),
            (1, "hipFree allocation status=0 bytes=4194304 memory=1"),
            (1, "hipHostFree allocation status=0 bytes=16777216 memory=1"),
            (1, "hipMemcpy transfer status=0 bytes=100 memory=0"),
            (2, "hipStreamSynchronize wait status=0 bytes=0 memory=0"),
            (1, "hipStreamQuery other status=0 bytes=0 memory=0"),
            (1, "hipMalloc allocation status=2 bytes=0 memory=0"),
            (3, "hipGetLastError other status=0 bytes=0 memory=0"),
            (1, "hipSetDevice other status=101 bytes=0 memory=0"),
            (1, "hipSetDevice other status=0 bytes=0 memory=0"),
        ] {
            let seen = outcome.stdout.lines().filter(|seen| *seen == line);
            assert_eq!(seen.count(), times, "{line} on {stack}: {outcome}");
        }
        let report = outcome.report();
        assert_complete(&report, 11 + 3);
        assert_eq!(report.copy("CopyHostToDevice").bytes, 100 + 200);
        assert_eq!(report.copy("CopyDeviceToHost").bytes, 400);

        assert_eq!(row(&report, "calls", "hipLaunchKernel")["calls"], 11);
        outcome.assert_stdout("hipLaunchKernel build");
        let failure = row(&report, "failed_calls", "hipMalloc");
        assert_eq!(failure["error"], "hipErrorOutOfMemory");
        let memory = &report.json["memory"];
        assert_eq!(memory["peak_bytes"], 8 << 20);
        assert_eq!(memory["live_at_exit_bytes"], 1 << 20);
        let sizes = &report.kernel("tick").json["configurations"][0];
        assert_eq!(sizes["resources"]["lds_bytes"], 32768, "{stack}");
        assert_eq!(sizes["occupancy"]["limited_by"], "LDS");
    }
}

#[test]
fn a_hang_names_the_call_that_the_thread_was_in() {
    let report = calls(stacks()[0], "hangs").traced().finish().report();
    row(&report, "open_calls", "hipDeviceSynchronize");
}

#[test]
fn compiling_at_run_time_is_a_build_and_its_failure_has_the_logs_first_error() {
    let report = calls(stacks()[0], "compiles").traced().succeed().report();
    let builds = row(&report, "calls", "hiprtcCompileProgram");
    assert_eq!(
        (&builds["calls"], &builds["errors"]),
        (&json!(7), &json!(1))
    );
    let failure = row(&report, "failed_calls", "hiprtcCompileProgram");
    assert_eq!(failure["error"], "HIPRTC_ERROR_COMPILATION");
    let note = failure["note"].as_str().unwrap();
    assert!(note.contains("undeclared identifier 'missing'"), "{note}");
    let mut findings = rows(&report.json["findings"]);
    assert!(findings.any(|finding| finding["code"] == "repeated-build"));
}

#[test]
fn the_compiler_is_found_only_where_it_is_loaded_and_is_seen_through_its_handle() {
    let script = "from ctypes import *
assert not hasattr(CDLL(None), 'hiprtcCreateProgram')
compiler = CDLL('libhiprtc.so.6')
assert compiler.hiprtcCreateProgram(byref(c_void_p()), b'int x;', b'x.hip', 0, None, None) == 0";
    let run = Run::sim("gfx90a", python()).stack(Stack::Forky);
    let report = run.args(["-c", script]).traced().succeed().report();
    assert_eq!(row(&report, "calls", "hiprtcCreateProgram")["calls"], 1);
}

#[test]
fn kernels_of_one_name_are_told_apart_by_their_code() {
    let stack = Stack::Forky;
    let namesake = |step| Compile::new("hip/namesake.hip").for_hip(stack).args([step]);
    let steps = ["-DSTEP=1", "-DSTEP=2"];
    let device_only = ["-DMODULE", "--cuda-device-only", "-c", "-Qunused-arguments"];
    let modules = steps.map(|step| namesake(step).args(device_only).program());
    let libraries = steps.map(|step| namesake(step).library());
    let program = Compile::new("hip/namesakes.hip")
        .for_hip(stack)
        .args(libraries);
    let run = Run::sim("gfx90a", program.program())
        .stack(stack)
        .args(modules);
    let report = run.traced().succeed().report();
    for (name, expected) in [
        ("step", &[1, 3][..]),
        ("own_step(int*)", &[1, 2]),
        ("tick", &[3]),
    ] {
        let variants = rows(&report.kernel(name).json["variants"]);
        let mut calls = Vec::from_iter(variants.map(|it| it["calls"].as_u64().unwrap()));
        calls.sort();
        assert_eq!(calls, expected, "{name}");
    }
    let sizes = &report.kernel("step").json["configurations"][0];
    assert_eq!(sizes["resources"]["lds_bytes"], 512);
}

#[test]
fn a_budget_times_some_launches_and_counts_them_all_even_after_sigkill() {
    let flags = ["--overhead", "0.1"];
    for stack in stacks() {
        let report = calls(stack, "storms").profile(flags).succeed().report();
        assert_complete(&report, 3000);
        let timed = report.kernel("tick").json["timed_calls"].as_u64().unwrap();
        assert!((2000..2700).contains(&timed), "{timed} on {stack}");
    }
    let killed = calls(stacks()[0], "storms").arg("killed").profile(flags);
    assert_eq!(killed.finish().report().ledger.enqueued, 3000);
}

#[test]
fn an_untimed_launch_counts_for_the_device_of_its_stream() {
    let run = calls_on("gfx90a,gfx90a", Stack::Forky, "two_devices");
    let report = run.profile(["--overhead", "0.1"]).succeed().report();
    let variants = rows(&report.kernel("tick").json["variants"]);
    let mut calls =
        Vec::from_iter(variants.map(|it| [&it["device"], &it["calls"]].map(Value::as_u64)));
    calls.sort();
    assert_eq!(calls, [[0, 1000].map(Some), [1, 2000].map(Some)]);
}

#[test]
fn a_library_at_the_addresses_of_a_closed_one_has_its_own_kernels() {
    let names = ["one", "two"];
    for stack in stacks() {
        let source = || Compile::new("hip/reopened.hip").for_hip(stack);
        let libraries = names.map(|name| source().args([format!("-DNAME={name}")]).library());
        for flags in [&[][..], &["--overhead", "0.1"]] {
            let run = Run::sim("gfx90a", source().program()).stack(stack);
            let report = run.args(&libraries).profile(flags).succeed().report();
            let calls = names.map(|name| report.kernel(name).calls);
            assert_eq!(calls, [500; 2], "{stack} {flags:?}");
        }
    }
}

#[test]
fn a_stream_may_end_in_any_way_before_it_is_reported_even_in_a_pause() {
    let program = Compile::new("hip/ends_streams.hip").for_hip(Stack::Rocm7);
    let poison = "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0";
    for way in ["thread", "reset", "destroy"] {
        for (flags, launches) in [(&[][..], 1000), (&["--selected-regions"], 0)] {
            let run = Run::sim("gfx90a", program.clone().program()).stack(Stack::Rocm7);
            let run = run.arg(way).env("GLIBC_TUNABLES", poison);
            let ledger = run.profile(flags).succeed().report().ledger;
            assert_eq!(ledger, Ledger::complete(launches), "{way}");
        }
    }
}
