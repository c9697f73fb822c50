//! `cargo xtask bench`: what the product costs, as ratios between variants of one run.
//!
//! Variants take turns within each round and a ratio is formed per round, so that a machine whose
//! speed wanders affects both sides alike.

mod counters;
pub mod gains;
mod hip;
mod instructions;
mod opencl;
mod ranks;

use crate::Result;
use crate::shell::{Execute, cargo, command, root, step, target};
use std::path::PathBuf;
use std::process::Command;

type Suite = fn(&Bench) -> Result;

const SUITES: &[(&str, &str, Suite)] = &[
    ("storm", "cost per OpenCL launch", opencl::storm),
    ("floor", "cost of timing every launch", opencl::floor),
    (
        "instructions",
        "instructions per OpenCL launch",
        instructions::opencl,
    ),
    ("mixed", "accuracy of sampling", opencl::mixed),
    ("gains", "what each finding's fix saves", gains::twins),
    ("libraries", "the same in others' code", gains::libraries),
    ("host", "cost of host samples", host),
    ("pmc", "cost of counting a launch", opencl::counted),
    (
        "sync",
        "cost of a wait beside a blocked queue",
        opencl::sync,
    ),
    ("delay", "time to disk when nobody waits", opencl::delay),
    ("footprint", "disk and memory per launch", opencl::footprint),
    ("hip", "instructions per HIP launch", hip::instructions),
    ("enabled", "IsEnabled when embedded", counters::is_enabled),
    ("cycle", "CPU time of a counter window", counters::cycle),
    ("ranks", "reading large runs on more cores", ranks::report),
];

const USAGE: &str = "\
usage: cargo xtask bench [SUITE...] [OPTIONS]

  --rounds N              interleaved rounds (9)
  --launches N            launches in each run of the storm; it also scales ranks (1000000)
  --platform TEXT         the OpenCL platform whose name contains TEXT (the first)
  --workload TEXT         only the workloads and cases whose name contains TEXT
  --counter NAME          what the suite pmc counts (task-clock)
  --intercept-layer PATH  also measure `cliloader` of Intel's OpenCL Intercept Layer
  --stack NAME            the simulator's stack for HIP, trixie or forky (trixie)
  --roctracer PATH        also measure a libroctracer64.so built for that stack
  --from PROFILE          use target/PROFILE as it is, instead of building in release mode

suites (all by default):";

pub struct Bench {
    profile: String,
    rounds: usize,
    launches: u64,
    platform: String,
    workload: String,
    counter: String,
    intercept_layer: Option<PathBuf>,
    stack: String,
    roctracer: Option<PathBuf>,
}

pub fn run(args: &[&str]) -> Result {
    let mut bench = Bench {
        profile: "release".into(),
        rounds: 9,
        launches: 1_000_000,
        platform: String::new(),
        workload: String::new(),
        counter: "task-clock".into(),
        intercept_layer: None,
        stack: "trixie".into(),
        roctracer: None,
    };
    let (mut build, mut chosen) = (true, Vec::new());
    let mut args = args.iter().copied();
    while let Some(arg) = args.next() {
        let mut value = || args.next().ok_or(format!("{arg} needs a value"));
        match arg {
            "--rounds" => bench.rounds = count(arg, value()?)? as usize,
            "--launches" => bench.launches = count(arg, value()?)?,
            "--platform" => bench.platform = value()?.into(),
            "--workload" => bench.workload = value()?.into(),
            "--counter" => bench.counter = value()?.into(),
            "--intercept-layer" => bench.intercept_layer = Some(std::path::absolute(value()?)?),
            "--stack" => bench.stack = value()?.into(),
            "--roctracer" => bench.roctracer = Some(std::path::absolute(value()?)?),
            "--from" => (bench.profile, build) = (value()?.into(), false),
            _ if SUITES.iter().any(|(name, ..)| *name == arg) => chosen.push(arg),
            _ => {
                let suites = SUITES
                    .iter()
                    .map(|(name, what, _)| format!("\n  {name:24}{what}"));
                let suites: String = suites.collect();
                return Err(format!("cannot understand `{arg}`\n\n{USAGE}{suites}").into());
            }
        }
    }
    if build {
        crate::setup::packages("test")?;
        crate::build()?;
        if chosen.is_empty() || chosen.contains(&"ranks") {
            cargo("build --locked --release -p wavemeter-recording --examples").run()?;
        }
    }
    std::fs::create_dir_all(target("bench"))?;
    for (name, what, suite) in SUITES {
        if chosen.is_empty() || chosen.contains(name) {
            step(&format!("Measuring {what}"));
            suite(&bench)?;
        }
    }
    Ok(())
}

fn count(flag: &str, text: &str) -> Result<u64> {
    let count = text.parse().ok().filter(|count| *count > 0);
    Ok(count.ok_or(format!("{flag} takes a whole number from 1, not `{text}`"))?)
}

impl Bench {
    fn artifact(&self, name: &str) -> PathBuf {
        target(&self.profile).join(name)
    }

    fn simulator(&self, stack: &str) -> Command {
        let mut simulator = command(self.artifact("wavemeter-sim"));
        simulator.args(["--stack", stack]);
        simulator
    }

    /// Measures each variant once a round, after a round that warms caches. The result has a row
    /// for each variant.
    fn interleave<V, M>(
        &self,
        variants: &[V],
        measure: impl Fn(&V) -> Result<M>,
    ) -> Result<Vec<Vec<M>>> {
        let mut rows = Vec::from_iter(variants.iter().map(|_| Vec::new()));
        measure(&variants[0])?;
        for round in 0..self.rounds {
            // The order rotates, so that no variant always follows the same one.
            for index in (0..variants.len()).map(|turn| (turn + round) % variants.len()) {
                rows[index].push(measure(&variants[index])?);
            }
        }
        Ok(rows)
    }
}

fn host(bench: &Bench) -> Result {
    command("python3")
        .arg(root().join("tests/programs/host/cost.py"))
        .args([bench.artifact("wavemeter"), c_program("host/steps")?])
        .args(["--rounds", &bench.rounds.to_string()])
        .args(["--seconds", &(bench.launches as f64 / 1e6).to_string()])
        .args(["--workload", &bench.workload])
        .run()
}

/// Builds `tests/programs/NAME.c` against the OpenCL loader.
fn c_program(name: &str) -> Result<PathBuf> {
    let program = target("bench").join(name.replace('/', "-"));
    let source = root().join(format!("tests/programs/{name}.c"));
    let mut cc = command("cc");
    cc.args(["-O2", "-pthread", "-o"])
        .args([&program, &source])
        .arg("-lOpenCL")
        .run()?;
    Ok(program)
}

/// An empty folder for one run's output.
fn fresh_folder() -> Result<PathBuf> {
    let folder = target("bench/out");
    if folder.exists() {
        std::fs::remove_dir_all(&folder)?;
    }
    std::fs::create_dir(&folder)?;
    Ok(folder)
}

/// The standard output of `command`. Its standard error is shown only if it fails.
fn quietly(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{command:?} failed ({}):\n{said}", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// The first number after `key` in `text`, as in `key=1` or `"key": 1`.
fn figure(text: &str, key: &str) -> Result<f64> {
    let mut words = text.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
    let value = words
        .find(|word| *word == key)
        .and_then(|_| words.find(|word| !word.is_empty()));
    Ok(value
        .and_then(|value| value.parse().ok())
        .ok_or(format!("no {key} in: {text}"))?)
}

/// The lower quartile, the median and the upper quartile.
fn quartiles(values: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    [1, 2, 3]
        .map(|quarter| (values[last * quarter / 4] + values[(last * quarter).div_ceil(4)]) / 2.0)
}

fn median(values: &[f64]) -> f64 {
    quartiles(values.iter().copied())[1]
}

/// The median of the ratios of each round, with their quartiles.
fn ratio(values: &[f64], baseline: &[f64]) -> String {
    let [low, median, high] = quartiles(values.iter().zip(baseline).map(|(a, b)| a / b));
    format!("{median:.2}x ({low:.2}-{high:.2})")
}
