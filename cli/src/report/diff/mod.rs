//! `wavemeter diff`: what changed between two runs, and whether it stands out from the noise.
//!
//! A kernel's time has changed if either of two tests says so. Medians ignore the outliers of a
//! busy machine; means notice a slowdown of only some launches.

mod change;

use crate::screen::{self, BAD, CAUTION, Cell, Column, DIM, GOOD, Screen};
use crate::summary::row;
use anyhow::{Result, bail};
use change::Change;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use wavemeter_analysis::model::{Kernel, Report};
use wavemeter_analysis::text::some_of;

#[derive(clap::Args)]
pub struct Args {
    /// The recording to compare against
    old: PathBuf,

    /// The recording to judge
    new: PathBuf,

    /// Exit with status 1 if a kernel's time per launch grew by more than this, beyond noise
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_over: Option<f64>,

    #[arg(long, value_parser = ["table", "json"], default_value = "table")]
    format: String,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("give a number that is not negative, such as 5")
}

#[derive(Serialize)]
struct Diff {
    old: String,
    new: String,
    kernels: Vec<KernelDiff>,
    /// The kernels that fail `--fail-over`.
    regressions: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct KernelDiff {
    name: String,
    old_calls: u64,
    new_calls: u64,
    verdict: Verdict,
    /// Nanoseconds per launch, by the statistic that gave the verdict.
    time: Option<Change>,
    statistic: &'static str,
    /// Means per launch.
    counters: BTreeMap<String, Change>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Slower,
    Faster,
    WithinNoise,
    Added,
    Removed,
    NotTimed,
}

fn compare(name: &str, old: Option<&Kernel>, new: Option<&Kernel>) -> KernelDiff {
    let calls = |kernel: Option<&Kernel>| kernel.map_or(0, |kernel| kernel.timing.calls);
    let mut diff = KernelDiff {
        name: name.into(),
        old_calls: calls(old),
        new_calls: calls(new),
        verdict: if old.is_some() {
            Verdict::Removed
        } else {
            Verdict::Added
        },
        time: None,
        statistic: "median",
        counters: BTreeMap::new(),
    };
    let (Some(old), Some(new)) = (old, new) else {
        return diff;
    };
    diff.time = Change::of_medians(&old.timing, &new.timing);
    let means = Change::of_means(&old.timing.durations.moments, &new.timing.durations.moments);
    if let (Some(medians), Some(mut means)) = (diff.time, means) {
        // With many launches the mean is so exact that any drift between runs would count.
        let drift = medians
            .noise_percent
            .map(|percent| percent / 100.0 * medians.old);
        means.significant &= (means.new - means.old).abs() > drift.unwrap_or(0.0);
        let worse = means.growth() > medians.growth().map(|percent| 2.0 * percent);
        if worse || (means.significant && !medians.significant) {
            (diff.time, diff.statistic) = (Some(means), "mean");
        }
    }
    diff.verdict = match diff.time {
        None => Verdict::NotTimed,
        Some(time) if !time.significant => Verdict::WithinNoise,
        Some(time) if time.new > time.old => Verdict::Slower,
        Some(_) => Verdict::Faster,
    };
    let counters = old
        .values
        .per_launch
        .iter()
        .filter_map(|(counter, before)| {
            Some((
                counter.clone(),
                Change::of_means(before, new.values.per_launch.get(counter)?)?,
            ))
        });
    diff.counters = counters.collect();
    diff
}

fn diff(old: &Report, new: &Report, limit: Option<f64>) -> Diff {
    fn by_name(report: &Report) -> BTreeMap<&str, &Kernel> {
        report
            .kernels
            .iter()
            .map(|kernel| (kernel.name.as_str(), kernel))
            .collect()
    }
    let (before, after) = (by_name(old), by_name(new));
    let removed = old
        .kernels
        .iter()
        .filter(|kernel| !after.contains_key(&*kernel.name));
    let names = new
        .kernels
        .iter()
        .chain(removed)
        .map(|kernel| kernel.name.as_str());
    let kernels: Vec<_> = names
        .map(|name| compare(name, before.get(name).copied(), after.get(name).copied()))
        .collect();
    let over = |kernel: &&KernelDiff| {
        limit.is_some() && kernel.time.and_then(|time| time.growth()) > limit
    };
    let mut warnings = Vec::new();
    for (side, report) in [("old", old), ("new", new)] {
        warnings.extend(
            report
                .simulated
                .then(|| format!("the {side} run's GPU is simulated")),
        );
        warnings.extend(
            report
                .warnings
                .iter()
                .map(|warning| format!("{side} run: {warning}")),
        );
    }
    let used = |report: &Report| {
        let names = report
            .devices
            .iter()
            .filter(|its| its.busy_ns.is_some())
            .map(|its| its.name.clone());
        some_of(names.collect::<std::collections::BTreeSet<_>>())
    };
    if used(old) != used(new) && old.empty.is_none() && new.empty.is_none() {
        warnings.push(format!(
            "the runs used different devices: {} and {}",
            used(old),
            used(new)
        ));
    }
    if old.counters.is_empty() != new.counters.is_empty() {
        warnings.push(
            "only one run collected counters, which changes how kernels are scheduled".into(),
        );
    }
    Diff {
        old: old.run.path.clone(),
        new: new.run.path.clone(),
        regressions: kernels
            .iter()
            .filter(over)
            .map(|kernel| kernel.name.clone())
            .collect(),
        kernels,
        warnings,
    }
}

fn change_cells(screen: Screen, change: Option<Change>, show: impl Fn(f64) -> String) -> [Cell; 4] {
    let Some(change) = change else {
        return [None, None, None, None].map(Cell::from);
    };
    let percent = change
        .change_percent
        .map_or("from 0".into(), |percent| format!("{percent:+.1}%"));
    let noise = change
        .noise_percent
        .map(|percent| format!("{}{percent:.1}%", screen.glyph("±", "+-")));
    [
        show(change.old).into(),
        show(change.new).into(),
        Cell::new(
            if change.significant {
                screen::BOLD
            } else {
                DIM
            },
            percent,
        ),
        Cell::new(DIM, noise.unwrap_or("unknown".into())),
    ]
}

fn render(diff: &Diff, screen: Screen, limit: Option<f64>) -> String {
    let mut out = String::new();
    screen.paragraph(&mut out, screen::BOLD, "old:", &diff.old);
    screen.paragraph(&mut out, screen::BOLD, "new:", &diff.new);
    let change_columns = || {
        [
            Column::optional("Old", 1),
            Column::optional("New", 1),
            Column::new("Change"),
            Column::optional("Noise", 2),
        ]
    };
    let mut columns = vec![Column::new("Kernel"), Column::optional("Calls", 3)];
    columns.extend(change_columns());
    columns.push(Column::new("Time per launch").left());
    let rows = diff.kernels.iter().map(|kernel| {
        let (old, new) = (kernel.old_calls, kernel.new_calls);
        let mut cells = vec![if old == new {
            new.into()
        } else {
            format!("{old} {} {new}", screen.glyph("→", "->")).into()
        }];
        cells.extend(change_cells(screen, kernel.time, |ns| screen.time(ns)));
        let by_mean = if kernel.statistic == "mean" {
            " (mean)"
        } else {
            ""
        };
        cells.push(match kernel.verdict {
            Verdict::Slower => Cell::new(BAD, format!("slower{by_mean}")),
            Verdict::Faster => Cell::new(GOOD, format!("faster{by_mean}")),
            Verdict::WithinNoise => Cell::new(DIM, "within noise"),
            Verdict::Added => Cell::new(CAUTION, "added"),
            Verdict::Removed => Cell::new(CAUTION, "removed"),
            Verdict::NotTimed => Cell::new(DIM, "not timed"),
        });
        row(&kernel.name, cells)
    });
    screen.table(&mut out, &columns, &rows.collect::<Vec<_>>());

    let mut columns = vec![
        Column::new("Kernel"),
        Column::new("Counter per launch").left(),
    ];
    columns.extend(change_columns());
    let mut rows = Vec::new();
    for kernel in &diff.kernels {
        rows.extend(kernel.counters.iter().map(|(name, change)| {
            let cells = [name.clone().into()].into_iter().chain(change_cells(
                screen,
                Some(*change),
                screen::real,
            ));
            row(&kernel.name, cells.collect())
        }));
    }
    if !rows.is_empty() {
        screen.table(&mut out, &columns, &rows);
    }
    if limit.is_some() || !diff.warnings.is_empty() {
        out.push('\n');
    }
    for warning in &diff.warnings {
        screen.paragraph(&mut out, CAUTION, "warning:", warning);
    }
    match (limit, some_of(diff.regressions.iter().cloned())) {
        (None, _) => {}
        (Some(limit), names) if names.is_empty() => {
            screen.paragraph(
                &mut out,
                GOOD,
                "passed:",
                &format!("no kernel is slower by more than both {limit}% and its noise"),
            );
        }
        (Some(limit), names) => screen.paragraph(
            &mut out,
            BAD,
            "failed:",
            &format!("more than {limit}% slower: {names}"),
        ),
    }
    out
}

pub fn execute(args: Args) -> Result<ExitCode> {
    let read = |path| anyhow::Ok(super::open(path)?.report()?);
    let diff = diff(&read(&args.old)?, &read(&args.new)?, args.fail_over);
    // A gate that compared nothing must not pass.
    if args.fail_over.is_some() && diff.kernels.iter().all(|kernel| kernel.time.is_none()) {
        bail!(
            "{} and {} have no timed kernel in common, so --fail-over has nothing to judge; \
             `wavemeter report` shows what each holds",
            diff.old,
            diff.new
        );
    }
    let stdout = std::io::stdout();
    let text = match args.format.as_str() {
        "json" => wavemeter_export::to_json(&diff)?,
        _ => render(&diff, Screen::of(&stdout), args.fail_over),
    };
    // The verdict stands even if nobody reads to the end.
    match super::finish(stdout, &text) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::from(u8::from(!diff.regressions.is_empty()))),
    }
}
