//! However a program finds or probes for an API, it gets the answer that it would get alone.

use std::ffi::OsStr;
use std::path::PathBuf;
use wavemeter_tests::{Compile, Ledger, Report, Run, repository};

/// A library built from `tests/programs/lookup/SOURCE`, with `more` for the compiler.
fn library(source: &str, more: &[&dyn AsRef<OsStr>]) -> PathBuf {
    let compile = Compile::new(format!("lookup/{source}")).args(["-Wl,--no-as-needed"]);
    compile.args(more.iter().map(|arg| arg.as_ref())).library()
}

/// A library with a loader inside, whose symbols it exports, as in LightGBM's wheel.
fn with_own_loader(platform: &str, binding: &str) -> PathBuf {
    let loader = repository("tests/programs/null_runtime.c");
    library(
        "user.c",
        &[&loader, &format!("-DPLATFORM=\"{platform}\""), &binding],
    )
}

fn opening(libraries: &[&dyn AsRef<OsStr>]) -> Run {
    let opener = Compile::new("lookup/opener.c").program();
    Run::pocl(opener).args(libraries.iter().map(|arg| arg.as_ref()))
}

/// What `program` prints, with and without us.
#[track_caller]
fn same_as_alone(program: Run) -> (String, Report) {
    let (alone, traced) = (program.clone().succeed(), program.traced().succeed());
    assert_eq!(traced.stdout, alone.stdout);
    (alone.stdout, traced.report())
}

#[test]
fn each_private_library_reaches_its_own_loader_and_is_traced() {
    let (stdout, report) = same_as_alone(opening(&[
        &with_own_loader("first", "-Wl,-z,lazy"),
        &library("user.c", &[&"-lOpenCL"]),
        &with_own_loader("second", "-Wl,-z,now"),
    ]));
    let platforms = ["first", "Portable Computing Language", "second"];
    let expected = platforms.map(|name| format!("platform {name}, status 0\n"));
    assert_eq!(stdout, expected.concat());
    assert_eq!(report.ledger, Ledger::complete(9));
}

#[test]
fn a_global_loader_comes_before_a_librarys_own() {
    let own = with_own_loader("first", "-Wl,-z,lazy");
    let (stdout, report) = same_as_alone(opening(&[&"+libOpenCL.so.1", &own]));
    assert!(stdout.contains("Portable"), "{stdout}");
    assert_eq!(report.ledger, Ledger::complete(3));
}

#[test]
fn a_library_without_start_files_still_reaches_its_own_loader() {
    let (_, report) = same_as_alone(opening(&[&with_own_loader("first", "-nostartfiles")]));
    assert_eq!(report.ledger, Ledger::complete(3));
}

#[test]
fn a_wrapper_around_a_loader_has_its_commands_recorded_once() {
    let wrapped = library("user.c", &[&repository("tests/programs/lookup/wrapper.c")]);
    let (_, report) = same_as_alone(opening(&[&wrapped]));
    assert_eq!(report.ledger, Ledger::complete(3));
}

#[test]
fn a_probe_finds_nothing_where_the_program_has_nothing() {
    let prober = library("prober.c", &[]);
    for program in [
        Run::pocl(
            Compile::new("lookup/prober.c")
                .args(["-DPROGRAM"])
                .program(),
        ),
        Run::pocl(
            Compile::new("lookup/prober.c")
                .args(["-DPROGRAM", "-pg"])
                .program(),
        ),
        opening(&[&prober]),
        opening(&[&"libOpenCL.so.1", &prober]),
    ] {
        let nothing = "weak: 0 0 0 0 0 0\ndefault: 0 0 0\nnext: 0 0 0\nprogram: 0 0 0\n";
        assert_eq!(same_as_alone(program).0, nothing);
    }
}

#[test]
fn a_probe_finds_a_loader_in_the_scopes_that_have_one() {
    let prober = library("prober.c", &[]);
    // Here only the library that needs the prober also needs the loader.
    let sibling = library("opener.c", &[&prober, &"-lOpenCL"]);
    for (program, in_program) in [
        (opening(&[&library("prober.c", &[&"-lOpenCL"])]), 0),
        (opening(&[&sibling]), 0),
        (opening(&[&"+libOpenCL.so.1", &prober]), 1),
    ] {
        let (stdout, _) = same_as_alone(program);
        assert!(
            stdout.starts_with("weak: 1 1 1 0 0 0\ndefault: 1 0 0\n"),
            "{stdout}"
        );
        let ending = format!("program: {in_program} 0 0\n1 platform\n1 platform\n");
        assert!(stdout.ends_with(&ending), "{stdout}");
    }
}
