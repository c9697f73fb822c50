//! How the report of a large job scales with its ranks and with the cores that read it.

use super::{Bench, figure, fresh_folder, median, quietly, ratio};
use crate::Result;
use crate::shell::{Execute, cargo, command};
use std::time::Instant;

/// With 4,096 ranks, these come to six million commands.
const LAUNCHES_PER_RANK: u64 = 1_465;

pub fn report(bench: &Bench) -> Result {
    let profile = if bench.profile == "debug" {
        "dev"
    } else {
        &bench.profile
    };
    cargo("build --locked --workspace --example synthesize_job --profile")
        .arg(profile)
        .run()?;
    let cores = std::thread::available_parallelism()?.get();
    let cores = Vec::from_iter([1, 2, 4, 16].into_iter().filter(|count| *count <= cores));
    println!("| ranks | commands | cores | seconds | against one core | peak MB |");
    println!("|---|---|---|---|---|---|");
    for ranks in [256, 4_096] {
        let (folder, commands) = (fresh_folder()?, ranks * LAUNCHES_PER_RANK);
        let mut synthesize = command(bench.artifact("examples/synthesize_job"));
        quietly(
            synthesize
                .arg(&folder)
                .args([ranks, LAUNCHES_PER_RANK].map(|it| it.to_string())),
        )?;
        let peak = folder.join("peak");
        let rows = bench.interleave(&cores, |cores| {
            let mut report = command("time");
            report.args(["-f", "peak_kib=%M", "-o"]).arg(&peak);
            report.args(["taskset", "-c", &format!("0-{}", cores - 1)]);
            report
                .arg(bench.artifact("wavemeter"))
                .arg("report")
                .arg(&folder);
            let start = Instant::now();
            let summary = quietly(&mut report)?;
            let seconds = start.elapsed().as_secs_f64();
            if !summary
                .replace(',', "")
                .contains(&format!("= {commands} recorded"))
            {
                return Err(format!("the report lacks commands:\n{summary}").into());
            }
            Ok((
                seconds,
                figure(&std::fs::read_to_string(&peak)?, "peak_kib")? * 1.024e-3,
            ))
        })?;
        let seconds = |row: &[(f64, f64)]| Vec::from_iter(row.iter().map(|it| it.0));
        for (cores, row) in cores.iter().zip(&rows) {
            let (time, share) = (
                median(&seconds(row)),
                ratio(&seconds(row), &seconds(&rows[0])),
            );
            let peak = row.iter().map(|it| it.1).fold(0.0, f64::max);
            println!("| {ranks} | {commands} | {cores} | {time:.2} | {share} | {peak:.0} |");
        }
    }
    Ok(())
}
