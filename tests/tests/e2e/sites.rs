//! Launches are tied to the line that made them, or else to no line.

use serde_json::Value;
use wavemeter_tests::{Compile, Folder, Report, Run, python, repository};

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
    let libraries = kernels.map(|(name, line)| {
        let names = [format!("-DNAME=\"{name}\""), format!("-DLINE={line}")];
        source().args(names).library()
    });
    let run = Run::pocl(source().program()).args(libraries);
    let report = run.traced().succeed().report();
    for (name, line) in kernels {
        assert_eq!(site(&report, name)["line"], line);
    }
}
