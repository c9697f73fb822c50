//! What the embedded enable test and a counter window cost.

use super::{Bench, figure, median, quietly, ratio};
use crate::Result;
use crate::shell::{command, target};
use std::path::PathBuf;

/// Builds one of the CMake project's programs, given by its path in the build folder.
fn program(bench: &Bench, path: &str) -> Result<PathBuf> {
    let folder = target("bench/cmake");
    crate::cmake::build(&bench.profile, &folder, &[])?;
    quietly(command("ninja").arg("-C").arg(&folder).arg(path))?;
    Ok(folder.join(path))
}

fn print(names: &[&str], rows: &[Vec<f64>], decimals: usize) {
    for (name, row) in names.iter().zip(rows) {
        let (ns, ratio) = (median(row), ratio(row, &rows[0]));
        println!("{name:12}{ns:>12.decimals$} ns  {ratio}");
    }
}

pub fn is_enabled(bench: &Bench) -> Result {
    let program = program(bench, "cpp/tests/is-enabled")?;
    let variants = ["atomic", "engine"];
    let rows = bench.interleave(&variants, |variant| {
        figure(&quietly(command(&program).arg(variant))?, "cpu_ns")
    })?;
    print(&variants, &rows, 3);
    Ok(())
}

/// On forky only: trixie's stock End does not wait, and frees buffers that the GPU is using.
pub fn cycle(bench: &Bench) -> Result {
    let program = program(bench, "ocltst/cycle_bench")?;
    let library = bench.artifact("libwavemeter.so");
    let variants = ["stock", "attached"];
    let rows = bench.interleave(&variants, |&variant| {
        let mut run = bench.simulator("forky");
        // Without this the stock functions read zero.
        run.env("AQLPROFILE_READ_API", "0");
        if variant == "attached" {
            run.env("OPENCL_LAYERS", &library);
            run.env("HSA_TOOLS_LIB", format!("\"{}\"", library.display()));
        }
        figure(&quietly(run.arg("--").arg(&program))?, "cpu_ns")
    })?;
    print(&variants, &rows, 0);
    Ok(())
}
