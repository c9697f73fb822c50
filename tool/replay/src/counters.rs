//! A launch's counters and verdict, from `wavemeter run --pmc` on a worker that only launches.

use crate::worker::{Setup, dependent};
use anyhow::{Context, Result, bail};
use std::collections::BTreeMap;
use std::process::Stdio;
use wavemeter_analysis::report::Number;
use wavemeter_analysis::{Bound, Run};

/// The first launch compiles and warms up, and is not counted.
const LAUNCHES: u32 = 4;

#[derive(Default)]
pub struct Counted {
    /// For one launch.
    pub counters: BTreeMap<String, f64>,
    pub bound: Option<Bound>,
}

pub fn count(mut setup: Setup, kernel: &str, names: &[String]) -> Result<Counted> {
    setup.launches = Some(LAUNCHES);
    let (directory, worker) = (tempfile::tempdir()?, setup.command_line()?);
    let mut run = dependent(&worker[0]);
    run.args([
        "run",
        "--kernel-iteration-range",
        &format!("2-{LAUNCHES}"),
        "--pmc",
    ])
    .args(names);
    run.arg("-d").arg(directory.path()).arg("--").args(&worker);
    let output = run.stdin(Stdio::null()).output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let mut messages = said
            .lines()
            .filter_map(|line| line.strip_prefix("wavemeter: "));
        bail!("{}", messages.next_back().unwrap_or(said.trim()));
    }
    let report = Run::open(directory.path())?.report()?;
    let kernel = report
        .kernel(kernel)
        .context("the launch was not recorded")?;
    let values = &kernel.values;
    let counters = values.counters.iter().filter_map(|(name, number)| {
        let value = match *number {
            Number::Sum(sum) => {
                sum as f64 / *values.counted_launches.get(name).filter(|it| **it > 0)? as f64
            }
            Number::Mean(mean) => mean,
            Number::Undefined => None?,
        };
        Some((name.clone(), value))
    });
    let counters = BTreeMap::from_iter(counters);
    if counters.is_empty() {
        bail!(
            "{}",
            report
                .warnings
                .first()
                .map_or("this device has none of them", String::as_str)
        );
    }
    Ok(Counted {
        counters,
        bound: kernel.bound.as_deref().cloned(),
    })
}

impl Counted {
    /// Puts an exact count of floating-point operations in place of the estimate.
    pub fn set_flops(&mut self, flops: u64, launch_ns: u64) {
        let flops = flops as f64;
        self.counters.remove("FlopsEstimate");
        self.counters.insert("Flops".into(), flops);
        let Some(bound) = &mut self.bound else {
            return;
        };
        if let Some(rate) = &mut bound.arithmetic {
            (rate.per_second, rate.estimated) = (1e9 * flops / launch_ns.max(1) as f64, false);
            rate.share = rate.peak_per_second.map(|peak| rate.per_second / peak);
        }
        let bytes = self
            .counters
            .get("MemoryBytes")
            .filter(|bytes| **bytes > 0.0);
        bound.intensity = bytes.map(|bytes| flops / bytes);
    }
}
