//! Instructions per HIP launch, counted by callgrind over the simulator.

use super::{Bench, figure, fresh_folder, quietly};
use crate::Result;
use crate::shell::{Execute, command, root, target};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const LAUNCHES: u32 = 1000;
/// Left out: what the runtime's own allocations cost depends on the state of the heap, and varies
/// by more than a tracer adds.
const ALLOCATOR: [&str; 4] = ["malloc", "free", "calloc", "_mid_memalign*"];

struct Variant {
    name: &'static str,
    /// Those of `wavemeter run`, if it runs under that.
    flags: Option<&'static [&'static str]>,
    arguments: Vec<OsString>,
}

pub fn instructions(bench: &Bench) -> Result {
    let variant = |name, flags, arguments| Variant {
        name,
        flags,
        arguments,
    };
    let back_to_back = || vec!["back-to-back".into()];
    let mut variants = vec![
        variant("untraced", None, back_to_back()),
        variant(
            "not timed",
            Some(&["--sample", "65536"][..]),
            back_to_back(),
        ),
        variant("untraced", None, vec![]),
        variant("empty callback", None, vec!["empty".into()]),
        variant("timed", Some(&["--overhead", "100"]), vec![]),
        variant("--api-trace", Some(&["--api-trace"]), vec![]),
    ];
    if let Some(library) = &bench.roctracer {
        let arguments = |mode: &str| vec![mode.into(), library.into()];
        variants.push(variant("roctracer, no ids", None, arguments("roctracer")));
        variants.push(variant("roctracer", None, arguments("roctracer-api")));
    }
    let program = build(bench)?;
    let rows = bench.interleave(&variants, |v| measure(bench, &program, v))?;
    // A launch that loses its core takes the long way through the tracer, which can only add.
    let least = |row: &Vec<f64>| row.iter().copied().fold(f64::INFINITY, f64::min);
    let counts = Vec::from_iter(rows.iter().map(least));

    let (untraced, empty) = (counts[2], counts[3]);
    println!(
        "{:20}{:>12}{:>8}{:>12}{:>14}",
        bench.stack, "per launch", "added", "over empty", "added / empty"
    );
    for (variant, count) in variants.iter().zip(&counts).skip(2) {
        let (added, own) = (count - untraced, (count - empty).max(0.0));
        let ratio = added / (empty - untraced);
        println!(
            "{:20}{count:12.0}{added:8.0}{own:12.0}{ratio:13.2}x",
            variant.name
        );
    }
    let (name, count) = (variants[1].name, counts[1]);
    println!("{name:20}{count:12.0}{:8.0}", count - counts[0]);
    Ok(())
}

fn build(bench: &Bench) -> Result<PathBuf> {
    let sysroot =
        PathBuf::from(quietly(bench.simulator(&bench.stack).arg("--print-sysroot"))?.trim_end());
    let program = target("bench/launch_cost");
    command("clang++")
        .arg(root().join("tests/programs/hip/launch_cost.hip"))
        .args([
            "-O2",
            "-std=c++17",
            "--offload-arch=gfx90a",
            "-nogpuinc",
            "-nogpulib",
        ])
        .args(["-fhip-new-launch-api", "-D__HIP_PLATFORM_AMD__", "-isystem"])
        .arg(sysroot.join("usr/include"))
        .arg("-L")
        .arg(sysroot.join("usr/lib/x86_64-linux-gnu"))
        .args(["-lamdhip64", "-Wl,--allow-shlib-undefined", "-o"])
        .arg(&program)
        .run()?;
    Ok(program)
}

fn measure(bench: &Bench, program: &Path, variant: &Variant) -> Result<f64> {
    let folder = fresh_folder()?;
    let mut run = bench.simulator(&bench.stack);
    run.current_dir(&folder).arg("--");
    if let Some(flags) = variant.flags {
        run.arg(bench.artifact("wavemeter"))
            .args(["run", "-d", "recording"])
            .args(flags)
            .arg("--");
    }
    run.args([
        "valgrind",
        "--tool=callgrind",
        "--instr-atstart=no",
        "--fair-sched=yes",
    ])
    .args(["--separate-threads=yes", "--callgrind-out-file=profile"])
    .args(ALLOCATOR.map(|function| format!("--toggle-collect={function}")))
    .arg("--collect-atstart=yes")
    .arg(program)
    .arg(LAUNCHES.to_string())
    .args(&variant.arguments);
    quietly(&mut run)?;

    // The launching thread's. ROCr's event thread spins after each batch, for as long as Valgrind lets it.
    let profile = std::fs::read_to_string(folder.join("profile-01"))?;
    Ok(figure(&profile, "totals")? / f64::from(LAUNCHES))
}
