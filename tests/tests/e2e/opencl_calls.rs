//! What is recorded of an OpenCL program's calls: totals, failures, memory, programs and devices.

use serde_json::Value;
use wavemeter_tests::{Ledger, Report, Run, c_program};

fn on_pocl(scenario: &str) -> Run {
    Run::pocl(c_program("opencl_calls.c")).arg(scenario)
}

fn list(value: &Value) -> &[Value] {
    value
        .as_array()
        .unwrap_or_else(|| panic!("no list: {value}"))
}

#[track_caller]
fn named<'a>(report: &'a Report, key: &str, name: &str) -> &'a Value {
    let found = list(&report.json[key]).iter().find(|it| it["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {}", report.json[key]))
}

#[test]
fn memory_is_freed_with_its_last_reference_and_its_last_view() {
    let report = on_pocl("memory").traced().succeed().report();
    let memory = &report.json["memory"];
    assert_eq!(
        [&memory["peak_bytes"], &memory["live_at_exit_bytes"]],
        [3004, 204]
    );
    assert_eq!(named(&report, "calls", "clReleaseMemObject")["calls"], 3);
    assert_eq!(named(&report, "calls", "clEnqueueSVMFree")["calls"], 1);
    assert_eq!(report.ledger, Ledger::complete(1));
}

#[test]
fn kernels_of_one_name_are_told_apart_by_source_and_options_in_every_run() {
    let variants = || {
        let report = on_pocl("variants").traced().succeed().report();
        let variants = list(&report.kernel("k").json["variants"]).iter();
        let mut found =
            Vec::from_iter(variants.map(|it| (it["calls"].as_u64(), it["program"].to_string())));
        found.sort();
        found
    };
    let first = variants();
    assert!(
        first
            .iter()
            .map(|(calls, _)| *calls)
            .eq([1, 1, 2].map(Some)),
        "{first:?}"
    );
    assert_eq!(first, variants());
}

#[test]
fn local_memory_is_that_of_each_launchs_arguments() {
    let program = Run::sim("gfx90a", c_program("opencl_calls.c")).arg("local_memory");
    let report = program.traced().succeed().report();
    let sizes = list(&report.kernel("stage").json["configurations"]).iter();
    let mut bytes = Vec::from_iter(sizes.map(|it| it["resources"]["lds_bytes"].as_u64()));
    bytes.sort();
    assert_eq!(bytes, [4096, 32768].map(Some));
}

#[test]
fn the_parts_of_a_device_are_named_apart() {
    let program = on_pocl("parts").env("POCL_MAX_PTHREAD_COUNT", "2");
    let devices = program.traced().succeed().report().json["devices"].to_string();
    assert!(
        devices.contains("(sub-device 0)") && devices.contains("(sub-device 1)"),
        "{devices}"
    );
}

#[test]
fn errors_are_the_programs_own_and_are_reported_by_name() {
    let alone = on_pocl("errors").succeed().stdout;
    for flags in [&[][..], &["--api-trace"], &["--sample", "3"]] {
        let outcome = on_pocl("errors").profile(flags).succeed();
        assert_eq!(outcome.stdout, alone, "{flags:?}");
        let report = outcome.report();
        assert_eq!(report.ledger, Ledger::complete(1), "{flags:?}");
        let launches = named(&report, "calls", "clEnqueueNDRangeKernel");
        assert_eq!([&launches["calls"], &launches["errors"]], [43, 42]);
        let findings = report.json["findings"].to_string();
        assert!(
            findings.contains("40 times with CL_INVALID_WORK_GROUP_SIZE"),
            "{findings}"
        );
        assert!(!findings.contains("clGetDeviceInfo"), "{findings}");
        let build = named(&report, "failed_calls", "clBuildProgram");
        assert_eq!(build["error"], "CL_BUILD_PROGRAM_FAILURE");
        assert!(build["note"].to_string().contains("nowhere"), "{build}");
    }
}
