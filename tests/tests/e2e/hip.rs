//! HIP tracing, on Debian's two HIP runtimes over the simulator.

use serde_json::json;
use std::collections::HashSet;
use std::fs;
use wavemeter_tests::{
    Compile, Folder, Ledger, Outcome, Report, Run, Stack, c_program, hip_scenario, library,
    rocm_libraries, stacks,
};

const SCALE_FLOAT: &str = "void demo::scale<float>(float*, float)";

fn scenario(stack: Stack, name: &str, number: u64) -> Run {
    hip_scenario("gfx90a", stack, name, number)
}

/// How many markers a runtime puts between streams is its own affair.
fn markers(report: &Report) -> u64 {
    let others = report.json["other_commands"].as_array().unwrap();
    others
        .iter()
        .map(|kind| kind["calls"].as_u64().unwrap())
        .sum()
}

#[track_caller]
pub fn assert_complete(report: &Report, kernels_and_copies: u64) {
    let all = kernels_and_copies + markers(report);
    assert_eq!(report.ledger, Ledger::complete(all), "{:#}", report.json);
    assert_eq!(report.json["impossible_timestamps"], 0);
}

/// The values of `key` in the lines of `--plugin log` that contain `text`.
fn logged<'a>(outcome: &'a Outcome, text: &str, key: &str) -> Vec<&'a str> {
    let lines = outcome.stderr.lines().filter(|line| line.contains(text));
    let words = lines.flat_map(str::split_whitespace);
    words.filter_map(|word| word.strip_prefix(key)).collect()
}

#[test]
fn launches_are_recorded_with_names_and_sizes_from_the_first_call_on() {
    let module = Compile::hip_scenarios(stacks()[0])
        .args([
            "--cuda-device-only",
            "-c",
            "-Wno-unused-command-line-argument",
        ])
        .program();
    for stack in stacks() {
        let run = scenario(stack, "launches", 3).env("CODE_OBJECT", &module);
        let report = run.traced().succeed().report();
        assert_complete(&report, 5);
        assert!(report.simulated);
        for (name, calls, grid, workgroup) in [
            ("tick", 3, [256, 1, 1], [64, 1, 1]),
            (SCALE_FLOAT, 1, [64, 12, 1], [32, 4, 1]),
            ("tock", 1, [640, 1, 1], [128, 1, 1]),
        ] {
            let kernel = report.kernel(name);
            assert_eq!(kernel.calls, calls);
            assert!(kernel.total_ns > 0);
            let sizes = &kernel.json["configurations"][0];
            assert_eq!(sizes["grid"], json!(grid));
            assert_eq!(sizes["workgroup"], json!(workgroup));
        }
    }
}

#[test]
fn copies_have_the_direction_and_size_that_the_program_asked_for() {
    for stack in stacks() {
        let report = scenario(stack, "copies", 0).traced().succeed().report();
        assert_complete(&report, 5);
        for (kind, calls, bytes) in [
            ("CopyHostToDevice", 2, (8 << 20) + 1000),
            ("CopyDeviceToDevice", 1, 8 << 20),
            ("CopyDeviceToHost", 1, 1000),
            ("FillBuffer", 1, 4096),
        ] {
            let copies = report.copy(kind);
            assert_eq!(
                (copies.calls, copies.bytes),
                (calls, bytes),
                "{kind} on {stack}"
            );
        }
        // Its call neither blocks nor uses pageable memory, and so has no record.
        let mut all = report.json["copies"].as_array().unwrap().iter();
        let within = all.find(|it| it["kind"] == "CopyDeviceToDevice").unwrap();
        assert_eq!(within["site"]["function"], "(anonymous namespace)::copies");
    }
}

#[test]
fn threads_get_their_own_streams_and_every_launch_its_own_id() {
    for stack in stacks() {
        let run = scenario(stack, "threads", 500).profile(["--plugin", "log"]);
        let outcome = run.succeed();
        assert_complete(&outcome.report(), 2000);
        let distinct = |key| HashSet::<&str>::from_iter(logged(&outcome, "name=tick", key));
        assert_eq!(distinct("id=").len(), 2000);
        assert!(!distinct("id=").contains("0"));
        assert_eq!(distinct("queue=").len(), 4);
    }
}

#[test]
fn graph_launches_are_counted_exactly_even_if_the_program_does_not_wait() {
    for stack in stacks() {
        let outcome = scenario(stack, "graphs", 20)
            .profile(["--plugin", "log"])
            .succeed();
        let report = outcome.report();
        assert_complete(&report, 20 * 7);
        assert_eq!(report.kernel("tick").calls, 20 * 3);
        assert_eq!(report.kernel("tock").calls, 20 * 3);
        let ids = logged(&outcome, "name=tick", "id=");
        assert_eq!(
            HashSet::<&str>::from_iter(ids).len(),
            20,
            "one id for each launch"
        );
    }
}

#[test]
fn a_program_that_only_polls_or_just_returns_loses_nothing() {
    for stack in stacks() {
        assert_complete(
            &scenario(stack, "polls", 50).traced().succeed().report(),
            50,
        );
        let run = scenario(stack, "abandons", 50).profile(["--plugin", "log"]);
        let outcome = run.succeed();
        assert_complete(&outcome.report(), 150);
        let ids = logged(&outcome, "Marker id=", "id=");
        assert!(
            !ids.is_empty(),
            "a blocking stream waits for the null stream"
        );
        assert!(!ids.contains(&"0"), "collecting the records added markers");
    }
}

#[test]
fn worker_threads_may_deliver_the_records() {
    let run = scenario(stacks()[0], "abandons", 50).env("AMD_DIRECT_DISPATCH", "0");
    assert_complete(&run.traced().succeed().report(), 150);
}

#[test]
fn commands_belong_to_the_device_that_ran_them() {
    let run = hip_scenario("gfx90a,gfx1030", stacks()[0], "second_device", 5);
    let report = run.traced().succeed().report();
    assert_complete(&report, 5);
    let device = report.kernel("tick").json["devices"][0]["device"].as_u64();
    assert_eq!(
        report.json["devices"][device.unwrap() as usize]["arch"],
        "gfx1030"
    );
}

#[track_caller]
fn assert_two_kernels_in_flight(report: &Report) {
    assert_eq!(report.kernel("tick").calls, 4);
    assert_eq!((report.ledger.unfinished, report.ledger.dropped), (2, 0));
    let unfinished = report.json["unfinished"].to_string();
    assert!(unfinished.contains("sim_wait"), "{unfinished}");
    assert!(unfinished.contains("demo::scale<int>"), "{unfinished}");
}

#[test]
fn the_kernels_in_flight_are_named_after_sigkill() {
    for stack in stacks() {
        assert_two_kernels_in_flight(&scenario(stack, "killed", 4).traced().finish().report());
    }
}

/// HIP 6.4 itself waits for ever at such an exit, traced or not.
#[test]
fn a_kernel_that_never_ends_does_not_keep_the_program_from_exiting() {
    let report = scenario(Stack::Trixie, "stuck", 4)
        .traced()
        .succeed()
        .report();
    assert_two_kernels_in_flight(report.assert_warns("still running"));
}

#[test]
fn fork_exec_and_system_lose_and_repeat_nothing() {
    let report = scenario(stacks()[0], "children", 10)
        .traced()
        .succeed()
        .report();
    assert_complete(&report, 50);
    assert_eq!(markers(&report), 0, "the end of a stream is no command");
    assert_eq!(report.json["processes"].as_array().unwrap().len(), 4);
}

#[test]
fn pausing_goes_by_when_a_command_was_enqueued() {
    for stack in stacks() {
        let report = scenario(stack, "pauses", 10).traced().succeed().report();
        assert_complete(&report, 20);
        assert_eq!(report.kernel("tick").calls, 20);
    }
    let selected = scenario(stacks()[0], "pauses", 10).profile(["--selected-regions"]);
    assert_complete(&selected.succeed().report(), 10);
}

#[test]
fn a_runtime_opened_privately_is_traced_even_if_hsa_was_running() {
    let scenarios = Compile::hip_scenarios(stacks()[0]).library();
    let run = Run::sim("gfx90a", c_program("hip/opens_later.c")).arg(scenarios);
    assert_complete(&run.clone().traced().succeed().report(), 7);
    assert_complete(&run.arg("opencl").traced().succeed().report(), 7);
}

#[test]
fn a_runtime_that_starts_in_a_constructor_ahead_of_ours_is_traced() {
    let stack = stacks()[0];
    let early = Compile::new("hip/starts_early.c")
        .with_rocm(stack)
        .args(["-lamdhip64"]);
    let program = Compile::new("hip/opens_later.c")
        .with_rocm(stack)
        .args(["-lOpenCL", "-Wl,--no-as-needed"])
        .args([early.library()]);
    let run = Run::sim("gfx90a", program.program()).arg(Compile::hip_scenarios(stack).library());
    let report = run.traced().succeed().report();
    assert_complete(&report, 8);
    assert_eq!(report.copy("FillBuffer").bytes, 256);
}

#[test]
fn the_library_can_be_attached_to_a_runtime_that_is_already_running() {
    let run = scenario(stacks()[0], "attaches_late", 6).env("LATE_LIBRARY", library());
    let report = run
        .env("WAVEMETER_OUTPUT", ".")
        .succeed()
        .folder
        .report(".");
    assert_complete(&report, 6);
    assert_eq!(report.kernel("tock").calls, 6);
}

#[test]
fn an_unknown_release_is_traced_without_ids_and_says_so_once() {
    let name = "libamdhip64.so.6";
    let mut runtime = fs::read(rocm_libraries(Stack::Forky).join(name)).unwrap();
    let (real, future) = (60_443_484u32.to_le_bytes(), 990_100_000u32.to_le_bytes());
    let places: Vec<_> = memchr::memmem::find_iter(&runtime, &real).collect();
    for at in places {
        runtime[at..at + 4].copy_from_slice(&future);
    }
    let folder = Folder::new();
    folder.write(name, runtime);
    let run = scenario(Stack::Forky, "abandons", 5).env("LD_LIBRARY_PATH", folder.path());
    let outcome = run.profile(["--plugin", "log"]).succeed();
    let report = outcome.report();
    report.assert_warns("HIP 99.1 is not a release that this wavemeter knows");
    assert_eq!(outcome.stderr.matches("HIP 99.1").count(), 1);
    assert_complete(&report, 15);
    assert_eq!(logged(&outcome, "KernelExecution", "id="), ["0"; 15]);
}

fn with_other_tool(stack: Stack, enters: &str) -> Outcome {
    let folder = Folder::new();
    let tool = Compile::new("hip/other_tool.cpp")
        .with_rocm(stack)
        .args(["-lamdhip64"]);
    let tool = folder.write("libroctracer64.so.4", fs::read(tool.library()).unwrap());
    let run = scenario(stack, "other_tool", 10)
        .in_folder(&folder)
        .traced();
    run.env("OTHER_TOOL", tool)
        .env("TOOL_ENTERS", enters)
        .succeed()
}

#[test]
fn another_tracer_keeps_its_ids_hooks_and_records_and_so_do_we() {
    for stack in stacks() {
        for (enters, n) in [("linked", 10), ("roctracer", 10), ("early", 30)] {
            let outcome = with_other_tool(stack, enters);
            outcome.assert_stdout(&format!("entered={n} left={n} kernels={n} unwanted=0"));
            assert_complete(&outcome.report(), 30);
        }
    }
}

#[test]
fn a_stream_is_destroyed_only_after_its_reports() {
    for stack in stacks() {
        let run = scenario(stack, "brief_streams", 190).traced();
        assert_complete(&run.succeed().report(), 1900);
    }
}

#[test]
fn a_tracer_that_uses_dlsym_shares_the_slot_and_one_that_gets_past_us_is_reported() {
    let by_handle = with_other_tool(stacks()[0], "handle");
    assert_complete(&by_handle.assert_stdout("kernels=20").report(), 30);

    let outcome = with_other_tool(stacks()[0], "version");
    outcome.assert_stdout("kernels=20");
    let report = outcome.report();
    assert_complete(report.assert_warns("replaced wavemeter's HIP callback"), 10);
}

#[test]
fn counters_are_collected_for_launches_and_graphs() {
    for stack in stacks() {
        let counted = |name, number| {
            let run = scenario(stack, name, number).profile(["--pmc", "SQ_WAVES"]);
            run.succeed().report()
        };
        let report = counted("threads", 25);
        assert_complete(&report, 100);
        assert_eq!(report.kernel("tick").counter("SQ_WAVES"), 100 * 4);

        let report = counted("graphs", 5);
        assert_complete(&report, 5 * 7);
        assert_eq!(report.kernel("tick").counter("SQ_WAVES"), 5 * 3 * 4);
        assert_eq!(report.kernel("tock").counter("SQ_WAVES"), 5 * 3);
        for marker in report.json["other_commands"].as_array().unwrap() {
            let longest = marker["max_ns"].as_u64().unwrap_or(0);
            assert!(longest < 10_000, "it waited for our turns: {marker}");
        }
    }
}
