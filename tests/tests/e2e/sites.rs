//! Launches are tied to the line that made them, or else to no line.

use serde_json::Value;
use wavemeter_tests::{Compile, Folder, Outcome, Report, Run, c_program, python, repository};

const KERNELS: [&str; 2] = ["first", "second"];

/// The one site of a kernel's three launches.
fn site(report: &Report, kernel: &str) -> Value {
    let [site] = &report.kernel(kernel).json["sites"].as_array().unwrap()[..] else {
        panic!("{}", report.json["kernels"])
    };
    assert_eq!(site["calls"], 3);
    site.clone()
}

fn assert_lines(report: &Report, source: &str) {
    let text = std::fs::read_to_string(repository("tests/programs/sites").join(source)).unwrap();
    for kernel in KERNELS {
        let line = 1 + text
            .lines()
            .position(|line| line.ends_with(&format!("launches {kernel}")))
            .unwrap();
        let site = site(report, kernel);
        assert_eq!(
            (&site["function"], &site["line"]),
            (&"solve".into(), &line.into()),
            "{site}"
        );
        assert!(site["file"].as_str().unwrap().ends_with(source), "{site}");
    }
}

fn assert_no_lines(report: &Report, function: &str) {
    let [first, second] = KERNELS.map(|kernel| site(report, kernel));
    assert!(
        first["function"].as_str().unwrap().starts_with(function),
        "{first}"
    );
    assert!(first["line"].is_null() && first["address"].as_str().unwrap().starts_with("app+0x"));
    assert_ne!(first["address"], second["address"]);
}

fn program(optimization: &str) -> std::path::PathBuf {
    Compile::new("sites/wrapped.cpp")
        .args([optimization, "-lOpenCL"])
        .program()
}

/// Runs a copy of the program that `script` has changed.
fn run_after(script: &str) -> Folder {
    let folder = Folder::new();
    std::fs::copy(program("-O2"), folder.join("app")).unwrap();
    Run::new("sh")
        .args(["-ec", script])
        .in_folder(&folder)
        .succeed();
    Run::pocl("./app").in_folder(&folder).traced().succeed();
    folder
}

#[test]
fn the_bindings_are_passed_over_whether_inlined_or_not() {
    for optimization in ["-O0", "-O2"] {
        assert_lines(
            &Run::pocl(program(optimization)).traced().succeed().report(),
            "wrapped.cpp",
        );
    }
}

#[test]
fn debugging_information_is_found_where_it_was_split_off_to() {
    let split = "objcopy --only-keep-debug app app.debug; strip app; objcopy --add-gnu-debuglink app.debug app";
    assert_lines(&run_after(split).report("out"), "wrapped.cpp");
}

#[test]
fn a_stripped_or_rebuilt_program_gives_no_line() {
    assert_no_lines(&run_after("strip --strip-debug app").report("out"), "solve");
    assert_no_lines(&run_after("strip app").report("out"), "app+0x");
    for script in ["true", "objcopy --remove-section .note.gnu.build-id app"] {
        let folder = run_after(script);
        assert_lines(&folder.report("out"), "wrapped.cpp");
        std::fs::copy(program("-O0"), folder.join("app")).unwrap();
        assert_no_lines(&folder.report("out"), "app+0x");
    }
}

#[test]
fn python_gives_the_line_of_the_script() {
    let run = Run::pocl(python()).arg(repository("tests/programs/sites/script.py"));
    assert_lines(
        &run.env("PYOPENCL_NO_CACHE", "1")
            .traced()
            .succeed()
            .report(),
        "script.py",
    );
}

#[test]
fn a_library_at_the_addresses_of_a_closed_one_has_its_own_lines() {
    let source = || Compile::new("sites/reopened.c").args(["-lOpenCL"]);
    let kernels = [("tick", 100), ("tock", 200)];
    let libraries = kernels.map(|(_, line)| source().args([format!("-DLINE={line}")]).library());
    let run = Run::pocl(source().program()).args(libraries);
    let report = run.traced().succeed().report();
    for (name, line) in kernels {
        assert_eq!(site(&report, name)["line"], line);
    }
}

fn path(name: &str) -> Outcome {
    Run::pocl(c_program("sites/paths.c"))
        .arg(name)
        .traced()
        .succeed()
}

fn sites(report: &Report, kernel: &str) -> Vec<Value> {
    report.kernel(kernel).json["sites"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn callers_are_kept_and_told_apart_although_alloca_puts_them_at_one_depth() {
    let report = path("one_level").report();
    for (kernel, caller) in [("tick", "shallow"), ("tock", "deep")] {
        let site = site(&report, kernel);
        let path = [&site, &site["callers"][0], &site["callers"][1]];
        assert_eq!(
            path.map(|it| &it["function"]),
            ["wrapper", "levelled", caller]
        );
    }
}

#[test]
fn a_new_path_needs_hardly_more_of_a_fibres_stack_than_a_known_one() {
    let outcome = path("on_fibre");
    let used = Vec::from_iter(outcome.stdout.lines().map(|it| it.parse::<u64>().unwrap()));
    // Unwinding on the fibre would take over 5 KiB.
    assert!(used[0] < used[1] + 2500, "{used:?}");
    let sites = sites(&outcome.report(), "tick");
    assert_eq!(
        sites
            .iter()
            .map(|it| it["calls"].as_u64().unwrap())
            .sum::<u64>(),
        3
    );
    assert!(
        sites.iter().all(|it| it["function"] == "wrapper"),
        "{sites:?}"
    );
}

#[test]
fn a_kernels_program_is_traced_to_its_build() {
    let outcome = path("two_programs");
    let report = outcome.report();
    let builds = report.json["programs"].as_array().unwrap();
    assert_eq!(builds.len(), 2);
    for (options, build) in builds
        .iter()
        .map(|it| (it["options"].as_str().unwrap(), it))
    {
        let hash = &build["program"].as_str().unwrap()[..6];
        assert!(options.starts_with("-DSTEP=") && build["site"]["line"].is_u64());
        outcome.assert_stderr(&format!("program {hash}: built in two_programs (paths.c:"));
        outcome.assert_stderr(options);
    }
}

#[test]
fn python_code_that_is_compiled_again_has_its_new_lines() {
    let run = Run::pocl(python()).arg(repository("tests/programs/sites/recompiled.py"));
    let report = run
        .env("PYOPENCL_NO_CACHE", "1")
        .traced()
        .succeed()
        .report();
    let mut lines = Vec::from_iter(
        sites(&report, "first")
            .iter()
            .map(|it| it["line"].as_u64().unwrap()),
    );
    lines.sort_unstable();
    assert_eq!(lines, Vec::from_iter(101..108));
}

#[test]
fn a_library_is_passed_over_wherever_it_is_installed() {
    let source = || Compile::new("sites/reopened.c").args(["-lOpenCL"]);
    let folder = Folder::new();
    let library = std::fs::read(source().args(["-DLINE=100"]).library()).unwrap();
    folder.write("spack/.spack/spec.json", "{}");
    let libraries = ["spack/lib/libblas.so", "libown.so"].map(|it| folder.write(it, &library));
    let report = Run::pocl(source().program())
        .args(libraries)
        .traced()
        .succeed()
        .report();
    assert_eq!(site(&report, "tick")["function"], "main");
    assert_eq!(site(&report, "tock")["function"], "run");
}
