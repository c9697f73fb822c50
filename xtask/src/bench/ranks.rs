//! How the report of a large job, and of one large file, scales with the cores that read it.

use super::{Bench, figure, fresh_folder, median, quietly, ratio};
use crate::Result;
use crate::shell::command;
use std::time::Instant;

/// With 4,096 ranks, these come to six million commands.
const LAUNCHES_PER_RANK: u64 = 1_465;

pub fn report(bench: &Bench) -> Result {
    let ranks = (4_096 * bench.launches / 1_000_000).max(16);
    let launches = (10 * bench.launches).next_multiple_of(4);
    let cores = allowed_cores()?;
    let counts = Vec::from_iter([16, 8, 4, 2, 1].into_iter().filter(|it| *it <= cores.len()));
    println!("| processes | commands | cores | seconds | against one core | peak MB |");
    println!("|---|---|---|---|---|---|");
    for (writer, sizes, processes, commands) in [
        (
            "synthesize_job",
            &[ranks, LAUNCHES_PER_RANK][..],
            ranks,
            ranks * LAUNCHES_PER_RANK,
        ),
        ("synthesize", &[launches], 1, launches),
    ] {
        let folder = fresh_folder()?;
        let mut synthesize = command(bench.artifact("examples").join(writer));
        quietly(
            synthesize
                .arg(&folder)
                .args(sizes.iter().map(u64::to_string)),
        )?;
        let (peak, first) = (folder.join("peak"), std::cell::OnceCell::new());
        // One file keeps no more than four threads busy.
        let counts = &counts[counts.partition_point(|it| processes == 1 && *it > 4)..];
        let rows = bench.interleave(counts, |count| {
            let mut report = command("time");
            report.args(["-f", "peak_kib=%M", "-o"]).arg(&peak);
            report.args(["taskset", "-c", &cores[..*count].join(",")]);
            report.arg(bench.artifact("wavemeter"));
            let start = Instant::now();
            let summary = quietly(report.args(["report", "--top", "0"]).arg(&folder))?;
            let seconds = start.elapsed().as_secs_f64();
            if !summary.contains(&format!("= {commands} recorded")) {
                return Err(format!("the report lacks commands:\n{summary}").into());
            }
            if *first.get_or_init(|| summary.clone()) != summary {
                return Err(format!("the report differs on {count} cores").into());
            }
            let peak_kib = figure(&std::fs::read_to_string(&peak)?, "peak_kib")?;
            Ok((seconds, peak_kib * 1.024e-3))
        })?;
        let seconds = |row: &[(f64, f64)]| Vec::from_iter(row.iter().map(|it| it.0));
        for (count, row) in counts.iter().zip(&rows).rev() {
            let (time, share) = (
                median(&seconds(row)),
                ratio(&seconds(row), &seconds(&rows[rows.len() - 1])),
            );
            let peak = row.iter().map(|it| it.1).fold(0.0, f64::max);
            println!("| {processes} | {commands} | {count} | {time:.2} | {share} | {peak:.0} |");
        }
    }
    Ok(())
}

/// In a container or a batch job, their numbers need not begin at 0.
fn allowed_cores() -> Result<Vec<String>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let mut lines = status.lines();
    let list = lines.find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    let mut cores = Vec::new();
    for range in list.unwrap_or("0-15").trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend((first.parse::<u32>()?..=last.parse()?).map(|it| it.to_string()));
    }
    cores.truncate(std::thread::available_parallelism()?.get());
    Ok(cores)
}
