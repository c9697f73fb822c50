//! `--pmc-interval`: counters over time, in one run and with kernels left to overlap.

use anyhow::{Result, ensure};
use std::time::Duration;
use wavemeter_metrics::catalogue::Preset;
use wavemeter_metrics::{Catalogue, Job, Mode, Output, Request, Schedule, Selection, plan};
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
            "--pmc-interval samples the whole device, so it cannot be combined with \
             kernel filters or --rotate"
        );
    }
    Ok(())
}

/// Plans one run. A preset may lose members, but a name that was typed must fit.
pub fn plan_one_run(jobs: &[Job], catalogues: &[Catalogue]) -> Result<Schedule> {
    let mut schedule = plan(jobs, catalogues)?;
    let mut names = left_out(&schedule);
    let mut typed = jobs.to_vec();
    for set in typed.iter_mut().flat_map(|job| &mut job.sets) {
        set.retain(|request| Preset::named(bare(request)).is_none());
    }
    let mut requests = typed.iter().flat_map(|job| job.sets.iter().flatten());
    if requests.any(|request| names.iter().any(|name| name == bare(request))) {
        // Members may have taken their place, so those come in afterwards, one at a time.
        let all = std::mem::replace(&mut schedule, plan(&typed, catalogues)?);
        names = left_out(&schedule);
        ensure!(
            names.is_empty(),
            "--pmc-interval runs the program once, and {} cannot be counted together with the rest; \
             sample them in another run",
            names.join(", ")
        );
        for Output { name, .. } in all.selection.outputs {
            if names.contains(&name) || schedule.selection.outputs().any(|it| it.name == name) {
                continue;
            }
            let (mut more, location) = (typed.clone(), None);
            more[0].sets.push(vec![Request {
                name: name.clone(),
                location,
            }]);
            match plan(&more, catalogues) {
                Ok(fuller) if left_out(&fuller).is_empty() => (typed, schedule) = (more, fuller),
                _ => names.push(name),
            }
        }
    }
    if !names.is_empty() {
        let of_left_out = schedule.selection.split_notes();
        let Selection { outputs, notes, .. } = &mut schedule.selection;
        outputs.retain(|output| output.passes == [0]);
        notes.retain(|note| !of_left_out.contains(note));
        notes.push(format!(
            "{} cannot be sampled in the same run, and are left out.",
            names.join(", ")
        ));
    }
    schedule.passes.truncate(1);
    Ok(schedule)
}

fn bare(request: &Request) -> &str {
    request.name.split(":device=").next().unwrap_or_default()
}

/// The names that need a later pass.
fn left_out(schedule: &Schedule) -> Vec<String> {
    let mut names = Vec::new();
    for Output { name, passes, .. } in schedule.selection.outputs() {
        if *passes != [0] && !names.contains(name) {
            names.push(name.clone());
        }
    }
    names
}
