//! What each finding says against what its fix saves. These fail if the two differ.

use super::{Bench, c_program};
use crate::shell::{Execute, command, root, target};
use crate::{Result, setup};
use std::path::PathBuf;
use std::process::Command;

const LIBRARIES: &str = "tests/programs/findings/libraries";
/// Each source there with its compiler and libraries.
pub const PROGRAMS: [(&str, &str, &[&str]); 4] = [
    ("clblast.c", "cc", &["-lclblast"]),
    ("clfft.c", "cc", &["-lclFFT", "-lm"]),
    ("boost.cpp", "c++", &[]),
    ("viennacl.cpp", "c++", &[]),
];

pub fn compiler(source: &str, name: &str) -> Command {
    let mut compiler = command(name);
    compiler.args(["-Wall", "-Wextra", "-Werror"]);
    compiler.arg(root().join(LIBRARIES).join(source));
    compiler
}

pub fn twins(bench: &Bench) -> Result {
    measure(bench, &[c_program("findings/twins")?]).run()
}

pub fn libraries(bench: &Bench) -> Result {
    let mut programs = vec![root().join(LIBRARIES).join("scripts.py")];
    for (source, name, libraries) in PROGRAMS {
        let program = programs.push_mut(target("bench").join(source).with_extension(""));
        let mut compiler = compiler(source, name);
        compiler.args(["-O1", "-g1", "-o"]).arg(program);
        compiler.args(libraries).arg("-lOpenCL").run()?;
    }
    let requirements = format!("{LIBRARIES}/requirements.txt");
    let python = setup::environment("bench/python", &requirements)?;
    let rest = std::env::var_os("PATH").unwrap_or_default();
    let path = [python.with_file_name("")].into_iter();
    let path = std::env::join_paths(path.chain(std::env::split_paths(&rest)))?;
    measure(bench, &programs).env("PATH", path).run()
}

fn measure(bench: &Bench, programs: &[PathBuf]) -> Command {
    let mut measure = command("python3");
    measure
        .arg(root().join("tests/programs/findings/measure.py"))
        .arg(bench.artifact("wavemeter"))
        .args(["--rounds", &bench.rounds.to_string()])
        .args(["--only", &bench.workload, "--twins"])
        .args(programs)
        .env("TWINS_PLATFORM", &bench.platform);
    measure
}
