//! Instructions per OpenCL launch, counted by callgrind over a runtime that does nothing. Unlike
//! times, they are the same in every run and under any load.

use super::{Bench, figure, fresh_folder, quietly};
use crate::Result;
use crate::shell::{Execute, command, root, target};
use std::path::Path;

/// The difference between two runs leaves out what happens once.
const LAUNCHES: [u32; 2] = [10_000, 30_000];

pub fn opencl(bench: &Bench) -> Result {
    let (runtime, storm) = (target("bench/null_runtime.so"), target("bench/null_storm"));
    let source = |name| root().join("tests/programs").join(name);
    command("cc")
        .args(["-O2", "-shared", "-fPIC", "-o"])
        .args([&runtime, &source("null_runtime.c")])
        .run()?;
    command("cc")
        .args(["-O2", "-pthread", "-o"])
        .args([&storm, &source("launch_storm.c"), &runtime])
        .run()?;

    let untraced = per_launch(bench, &storm, None)?;
    println!("| wavemeter run | instructions added to a launch |\n|---|---|");
    for flags in [
        "--overhead 100",
        "--api-trace",
        "--sample 4096",
        "--selected-regions",
    ] {
        let added = per_launch(bench, &storm, Some(flags))? - untraced;
        println!("| {flags} | {added:.0} |");
    }
    Ok(())
}

fn per_launch(bench: &Bench, storm: &Path, flags: Option<&str>) -> Result<f64> {
    let count = |launches: u32| {
        let folder = fresh_folder()?;
        let mut run = command(flags.map_or("env".into(), |_| bench.artifact("wavemeter")));
        if let Some(flags) = flags {
            run.args(["run", "--no-host-samples"])
                .args(flags.split_whitespace())
                .arg("--");
        }
        run.args([
            "valgrind",
            "--tool=callgrind",
            "--callgrind-out-file=profile",
        ]);
        run.arg(storm).args([&launches.to_string(), "1"]);
        quietly(run.env("STORM_NOVERIFY", "1").current_dir(&folder))?;
        figure(&std::fs::read_to_string(folder.join("profile"))?, "totals")
    };
    let [few, many] = LAUNCHES;
    Ok((count(many)? - count(few)?) / f64::from(many - few))
}
