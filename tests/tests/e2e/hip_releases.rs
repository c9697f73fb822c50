//! What HIP 7 added, on HIP 7.2 itself and behind a shim that makes it look like 7.15.

use crate::hip::assert_complete;
use serde_json::json;
use std::fs;
use wavemeter_tests::{Compile, Folder, Report, Run, Stack, rocm_libraries};

fn program() -> Compile {
    Compile::new("hip/newer_calls.hip").for_hip(Stack::Rocm7)
}

fn assert_launches_have_sizes(report: &Report) {
    assert_eq!(report.warnings, [""; 0]);
    for (name, grid, workgroup) in [
        ("tick", [192, 4, 1], [64, 2, 1]),
        ("tock", [640, 1, 1], [128, 1, 1]),
    ] {
        let sizes = &report.kernel(name).json["configurations"][0];
        assert_eq!(sizes["grid"], json!(grid));
        assert_eq!(sizes["workgroup"], json!(workgroup));
    }
}

#[test]
fn launches_with_a_configuration_have_sizes_and_a_batch_is_its_copies() {
    let run = Run::sim("gfx90a", program().program()).stack(Stack::Rocm7);
    let report = run.traced().succeed().report();
    assert_complete(&report, 2 + 3);
    assert_launches_have_sizes(&report);
    assert_eq!(report.copy("CopyDeviceToDevice").bytes, 6000);
}

#[test]
fn a_graphs_kernel_keeps_its_row_although_hip_7_demangles_its_name() {
    let run = Run::sim("gfx90a", program().program()).stack(Stack::Rocm7);
    let report = run
        .arg("graph")
        .profile(["--pmc", "SQ_WAVES"])
        .succeed()
        .report();
    let [kernel] = &report.kernels[..] else {
        panic!("{:#?}", report.kernels);
    };
    assert_eq!((kernel.calls, kernel.counter("SQ_WAVES")), (2, 2));
}

#[test]
fn a_graphs_kernel_that_hip_7_does_not_report_is_counted_without_a_time() {
    for arguments in [&["graph", "host"][..], &["graph", "host", "nodes"]] {
        let run = Run::sim("gfx90a", program().program()).stack(Stack::Rocm7);
        let report = run.args(arguments).traced().succeed().report();
        report.assert_warns("kernels on both sides of a host function");
        let sized = report.kernel("void sized<(unsigned int)1>(int*)");
        assert_eq!((sized.calls, &sized.json["timed_calls"]), (2, &json!(1)));
        // HIP gives it the time of the kernel that it leaves out.
        assert_eq!(report.kernel("tick").json["timed_calls"], 0);
    }
}

/// The folder has the shim, and must last as long as the run.
fn behind_shim(source: &str) -> (Run, Folder) {
    let (name, alias) = ("libamdhip64.so.7", "libamdhip72.so.7");
    let mut runtime = fs::read(rocm_libraries(Stack::Rocm7).join(name)).unwrap();
    let soname = memchr::memmem::find(&runtime, name.as_bytes()).unwrap();
    runtime[soname..][..alias.len()].copy_from_slice(alias.as_bytes());
    let folder = Folder::new();
    let runtime = folder.write(alias, runtime);
    let shim = Compile::new("hip/as_7_15.cpp")
        .with_rocm(Stack::Rocm7)
        .args([&format!("-Wl,--no-as-needed,-soname,{name}")])
        .args([&runtime]);
    folder.write(name, fs::read(shim.library()).unwrap());

    let first = [folder.path().join(name), runtime];
    let program = Compile::new(source).args(first).for_hip(Stack::Rocm7);
    let run = Run::sim("gfx90a", program.program()).stack(Stack::Rocm7);
    (run.env("LD_LIBRARY_PATH", folder.path()), folder)
}

#[test]
fn a_graphs_shuffled_times_are_put_back_in_a_chain_and_are_unknown_among_branches() {
    let (run, _folder) = behind_shim("hip/facts.hip");
    let report = run.clone().arg("chain").traced().succeed().report();
    assert!(report.kernel("sim_sleep").total_ns >= 60_000_000);
    assert_eq!(report.warnings, [""; 0]);

    let report = run.arg("branches").traced().succeed().report();
    report.assert_warns("each other's times");
    let tick = report.kernel("tick");
    assert_eq!((tick.calls, &tick.json["timed_calls"]), (2, &json!(0)));
}

#[test]
fn a_release_after_7_2_gets_full_records() {
    let (run, _folder) = behind_shim("hip/newer_calls.hip");
    let outcome = run.profile(["--plugin", "log"]).succeed();
    let report = outcome.report();
    assert_complete(&report, 2 + 1);
    assert_launches_have_sizes(&report);
    let batch = report.copy("BatchCopyBuffer");
    assert_eq!((batch.calls, batch.bytes), (1, 6000));
    let others = report.json["other_commands"].to_string();
    assert!(others.contains("StreamWrite"), "{others}");
    assert!(!others.contains("InternalMarker"), "{others}");
    assert!(!outcome.stderr.contains(" id=0 "), "{}", outcome.stderr);
}
