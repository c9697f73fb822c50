//! `--pmc-interval`: counters over time, in one run and with kernels left to overlap.

use anyhow::{Result, bail, ensure};
use std::time::Duration;
use wavemeter_metrics::{Job, Mode, Output, Schedule};
use wavemeter_perfcounters::nvidia::SHORTEST_INTERVAL;
use wavemeter_recording::plan::Filter;

const LONGEST: Duration = Duration::from_secs(60);

pub fn parse(text: &str) -> Result<Duration> {
    let interval = crate::duration::parse(text).map_err(anyhow::Error::msg)?;
    let is_sensible = (SHORTEST_INTERVAL..=LONGEST).contains(&interval);
    ensure!(is_sensible, "give a time from 100us to 60s, such as 1ms");
    Ok(interval)
}

/// Samples belong to no launch, so nothing that chooses launches can apply.
pub fn check(jobs: &[Job]) -> Result<()> {
    let has_names = jobs
        .iter()
        .flat_map(|job| &job.sets)
        .any(|set| !set.is_empty());
    ensure!(
        has_names,
        "--pmc-interval needs counters; add --pmc, such as `--pmc memory-bandwidth`"
    );
    for Job { filter, mode, .. } in jobs {
        let of_devices = Filter {
            gpus: filter.gpus.clone(),
            ..Filter::default()
        };
        ensure!(
            *filter == of_devices && *mode == Mode::Replay,
            "--pmc-interval samples the whole device, so it goes with neither kernel filters nor --rotate"
        );
    }
    Ok(())
}

/// Keeps the first pass. A preset may lose members, but a name that was typed must fit.
pub fn fit_one_run(schedule: &mut Schedule, jobs: &[Job]) -> Result<()> {
    let outputs = &mut schedule.selection.outputs;
    let left_out = Vec::from_iter(outputs.extract_if(.., |output| output.passes != [0]));
    let mut names = Vec::from_iter(left_out.iter().map(|Output { name, .. }| name.as_str()));
    names.dedup();
    let mut requests = jobs.iter().flat_map(|job| job.sets.iter().flatten());
    if requests
        .any(|request| names.contains(&request.name.split(":device=").next().unwrap_or_default()))
    {
        bail!(
            "--pmc-interval runs the program once, and {} cannot be counted together with the rest; \
             sample them in another run",
            names.join(", ")
        );
    }
    if !names.is_empty() {
        let notes = &mut schedule.selection.notes;
        notes.retain(|note| !note.contains("its value combines"));
        notes.push(format!(
            "{} cannot be sampled in the same run, and are left out.",
            names.join(", ")
        ));
    }
    schedule.passes.truncate(1);
    Ok(())
}
