//! roctx, NVTX and Kokkos annotations. Their effect on commands is tested with each API.

use std::collections::BTreeMap;
use wavemeter_tests::{Compile, Report, Run, python, stacks};

fn counts<'a>(report: &'a Report, list: &str, count: &str) -> BTreeMap<&'a str, u64> {
    let rows = report.json[list].as_array().unwrap().iter();
    rows.map(|row| (row["name"].as_str().unwrap(), row[count].as_u64().unwrap()))
        .collect()
}

fn assert_annotations(report: &Report) {
    let ranges = [("across threads", 1), ("inner", 3), ("outer", 1)];
    assert_eq!(counts(report, "ranges", "calls"), ranges.into());
    let marks = [("", 1), ("in the child", 1), ("step", 3)];
    assert_eq!(counts(report, "marks", "count"), marks.into());
    assert!(counts(report, "ranges", "total_ns")["outer"] >= 20_000_000);
    assert_eq!(report.json["processes"].as_array().unwrap().len(), 2);
}

#[test]
fn annotations_are_recorded_and_still_reach_the_programs_own_library() {
    let program = Compile::new("roctx.c")
        .with_rocm(stacks()[0])
        .args(["-lroctx64"]);
    let outcome = Run::sim("gfx90a", program.program()).traced().succeed();
    assert_annotations(&outcome.report());
    outcome.assert_stdout("overheard=19\n");
}

#[test]
fn annotations_need_no_roctx_library() {
    let program = Compile::new("roctx.c").args(["-DUNLINKED"]).program();
    assert_annotations(&Run::new(program).traced().succeed().report());
}

#[test]
fn roctx_is_seen_through_the_handle_of_its_library() {
    let script = "import ctypes; ctypes.CDLL('libroctx64.so.4').roctxMarkA(b'by handle')";
    let run = Run::sim("gfx90a", python()).args(["-c", script]);
    let report = run.traced().succeed().report();
    assert_eq!(counts(&report, "marks", "count"), [("by handle", 1)].into());
}

/// Built with NVIDIA's own headers.
fn nvtx_program() -> Run {
    let find =
        "from importlib.metadata import distribution as d; print(d('nvidia-nvtx').locate_file(''))";
    let packages = Run::new(python()).args(["-c", find]).succeed().stdout;
    let headers = format!("{}/nvidia/cu13/include", packages.trim_end());
    Run::new(
        Compile::new("nvtx.c")
            .args(["-isystem", &headers])
            .program(),
    )
}

#[test]
fn nvtx_ranges_are_recorded_in_every_form_and_domain() {
    let outcome = nvtx_program().traced().succeed();
    outcome.assert_stdout("depths 0 0 1 1 0 0\n");
    let report = outcome.report();
    let ranges = [
        ("narrow", 2),
        ("solver:event", 1),
        ("solver:registered", 1),
        ("wïde", 2),
    ];
    assert_eq!(counts(&report, "ranges", "calls"), ranges.into());
    let marks = [("event", 1), ("narrow", 1), ("solver:event", 1)];
    assert_eq!(counts(&report, "marks", "count"), marks.into());
}

/// Debian's Kokkos is from before `KOKKOS_TOOLS_LIBS` got that name.
fn kokkos_program() -> Run {
    let program = Compile::new("kokkos.cpp")
        .args(["-O0", "-g0", "-isystem", "/usr/include/trilinos"])
        .args(["-ltrilinos_kokkoscore"]);
    let start = r#"KOKKOS_PROFILE_LIBRARY=${KOKKOS_PROFILE_LIBRARY:-$KOKKOS_TOOLS_LIBS} exec "$0""#;
    Run::new("sh").args(["-c", start]).arg(program.program())
}

#[test]
fn kokkos_labels_become_ranges_without_making_it_wait_for_the_device() {
    let outcome = kokkos_program().traced().succeed();
    outcome.assert_stdout("sum=4950 fences=0\n");
    let report = outcome.report();
    let ranges = counts(&report, "ranges", "calls");
    let expected = [("step", 3), ("fill", 3), ("sum", 3), ("section", 2)];
    for (name, calls) in expected.into_iter().chain([("deep_copy a to b", 1)]) {
        assert_eq!(ranges.get(name), Some(&calls), "{name} in {ranges:?}");
    }
    assert_eq!(counts(&report, "marks", "count"), [("done", 1)].into());
}

#[test]
fn a_tool_that_the_user_has_named_keeps_its_place() {
    let tool = Compile::new("own_range_tool.c").library();
    for (program, variable, says) in [
        (nvtx_program(), "NVTX_INJECTION64_PATH", "own NVTX tool"),
        (kokkos_program(), "KOKKOS_TOOLS_LIBS", "own Kokkos tool"),
        (
            kokkos_program(),
            "KOKKOS_PROFILE_LIBRARY",
            "own Kokkos tool",
        ),
    ] {
        let outcome = program.env(variable, &tool).traced().succeed();
        outcome.assert_stdout(says);
        outcome.assert_stderr(&format!("ranges go to the tool in {variable}"));
    }
}
