//! The OpenCL tracer, against the untraced program and against the floor: the program doing by
//! itself the least that any event-based tracer must do.

use super::{Bench, c_program, figure, fresh_folder, median, quietly, ratio};
use crate::Result;
use crate::shell::{command, root, target};
use std::path::Path;
use std::time::Instant;

const BLOCKED: u64 = 10_000;
const SYNCS: u64 = 5_000;

#[derive(Clone, Copy, PartialEq)]
enum Tracer {
    None,
    Floor,
    Wavemeter,
    Frugal,
    Everything,
    ApiTrace,
    Sampling,
    Counters,
    Paused,
    InterceptLayer,
}

impl Tracer {
    fn name(self) -> &'static str {
        match self {
            Self::None => "untraced",
            Self::Floor => "floor",
            Self::Wavemeter => "wavemeter",
            Self::ApiTrace => "wavemeter --api-trace",
            Self::Frugal => "wavemeter --overhead 1",
            Self::Everything => "wavemeter --overhead 100",
            Self::Counters => "wavemeter --pmc",
            Self::Sampling => "wavemeter --sample 64",
            Self::Paused => "wavemeter, paused",
            Self::InterceptLayer => "Intercept Layer",
        }
    }
}

/// What a program printed, and what its tracer wrote.
struct Outcome {
    printed: String,
    wall_ns: f64,
    bytes: u64,
    /// The commands recorded, if the tracer is ours and should have them all.
    recorded: Option<u64>,
    /// Its report, as JSON.
    report: String,
}

impl Outcome {
    fn complete(self, commands: u64) -> Result<Self> {
        match self.recorded {
            Some(recorded) if recorded != commands => {
                Err(format!("{recorded} of {commands} commands were recorded").into())
            }
            _ => Ok(self),
        }
    }
}

fn measure(bench: &Bench, tracer: Tracer, program: &Path, args: &[u64]) -> Result<Outcome> {
    measure_with(bench, tracer, &[program], args, &[])
}

/// `program` is an executable, or an interpreter and its script. Each of `switches` is set to 1.
fn measure_with(
    bench: &Bench,
    tracer: Tracer,
    program: &[&Path],
    args: &[u64],
    switches: &[&str],
) -> Result<Outcome> {
    let folder = fresh_folder()?;
    let wavemeter = || command(bench.artifact("wavemeter"));
    let under_wavemeter = |flags: &[&str]| {
        let mut run = wavemeter();
        run.args(["run", "-d"])
            .arg(&folder)
            .args(flags)
            .arg("--")
            .args(program);
        run
    };
    let mut run = match tracer {
        Tracer::None | Tracer::Floor => {
            let mut run = command(program[0]);
            run.args(&program[1..]);
            run
        }
        Tracer::Wavemeter => under_wavemeter(&[]),
        Tracer::ApiTrace => under_wavemeter(&["--api-trace"]),
        Tracer::Frugal => under_wavemeter(&["--overhead", "1"]),
        Tracer::Everything => under_wavemeter(&["--overhead", "100"]),
        Tracer::Counters => under_wavemeter(&["--pmc", &bench.counter]),
        Tracer::Sampling => under_wavemeter(&["--sample", "64"]),
        Tracer::Paused => under_wavemeter(&["--selected-regions"]),
        Tracer::InterceptLayer => {
            let mut run = command(bench.intercept_layer.as_ref().ok_or("no Intercept Layer")?);
            run.args(["--device-timing", "--chrome-device-timeline", "--dump-dir"]);
            run.arg(&folder).args(program);
            run
        }
    };
    run.env(
        "STORM_FLOOR",
        if tracer == Tracer::Floor { "1" } else { "0" },
    );
    run.envs(switches.iter().map(|name| (name, "1")));
    let start = Instant::now();
    let printed = quietly(
        run.args(args.iter().map(|arg| arg.to_string()))
            .arg(&bench.platform),
    )?;

    let wall_ns = start.elapsed().as_nanos() as f64;

    let (mut recorded, mut report) = (None, String::new());
    if tracer.name().starts_with("wavemeter") && tracer != Tracer::Paused {
        report = quietly(
            wavemeter()
                .arg("report")
                .arg(&folder)
                .args(["--format", "json"]),
        )?;
        recorded = Some(figure(&report, "recorded")? as u64);
    }
    Ok(Outcome {
        printed,
        wall_ns,
        bytes: size(&folder)?,
        recorded,
        report,
    })
}

fn size(path: &Path) -> Result<u64> {
    if !path.is_dir() {
        return Ok(path.metadata()?.len());
    }
    path.read_dir()?.map(|entry| size(&entry?.path())).sum()
}

/// Each variant's `key`, round by round.
fn column(rows: &[Vec<Outcome>], key: &str) -> Result<Vec<Vec<f64>>> {
    let rounds = |row: &Vec<Outcome>| row.iter().map(|run| figure(&run.printed, key)).collect();
    rows.iter().map(rounds).collect()
}

fn launch(
    bench: &Bench,
    tracer: Tracer,
    storm: &Path,
    launches: u64,
    threads: u64,
) -> Result<Outcome> {
    let each = launches.div_ceil(threads);
    measure(bench, tracer, storm, &[each, threads])?.complete(threads * (each + 2))
}

fn with_rival(bench: &Bench, tracers: &[Tracer]) -> Vec<Tracer> {
    let rival = bench
        .intercept_layer
        .as_ref()
        .map(|_| Tracer::InterceptLayer);
    tracers.iter().copied().chain(rival).collect()
}

pub fn storm(bench: &Bench) -> Result {
    use Tracer::{Frugal, Paused, Wavemeter};
    compare(
        bench,
        &[Tracer::None, Wavemeter, Frugal, Paused],
        bench.launches,
    )
}

pub fn floor(bench: &Bench) -> Result {
    use Tracer::{ApiTrace, Everything, Floor};
    let tracers = with_rival(bench, &[Tracer::None, Floor, Everything, ApiTrace]);
    compare(bench, &tracers, bench.launches.div_ceil(8))
}

/// One thread, four threads, a wait for each launch's own event, and a pyopencl loop. The first of
/// `tracers` is none.
fn compare(bench: &Bench, tracers: &[Tracer], launches: u64) -> Result {
    let storm = c_program("launch_storm")?;
    let python = std::env::var_os("PYTHON").map_or(target("python/bin/python"), Into::into);
    let script = root().join("tests/programs/small_operations.py");
    // The slower workloads get fewer launches, so that all take about as long.
    let [all, quarter, third, tenth] = [1, 4, 3, 10].map(|part| launches.div_ceil(part));
    let workloads: [(_, &[&Path], &[u64], &[&str], _); _] = [
        ("1 thread", &[&storm], &[all, 1], &[], all + 2),
        ("4 threads", &[&storm], &[quarter, 4], &[], 4 * quarter + 8),
        ("waits", &[&storm], &[third, 1], &["STORM_WAIT"], third + 2),
        ("pyopencl", &[&python, &script], &[tenth], &[], tenth + 4),
    ];
    println!(
        "| workload | tracer | wall µs | to untraced | to floor | CPU µs | to untraced | to floor \
         | untraced_ns, to the truth |\n|---|---|---|---|---|---|---|---|---|"
    );
    for (name, program, args, switches, commands) in workloads {
        if !name.contains(&bench.workload) {
            continue;
        }
        let mut tracers = tracers.to_vec();
        // The script has no floor of its own.
        tracers.retain(|it| program.len() == 1 || *it != Tracer::Floor);
        let rows = bench.interleave(&tracers, |tracer| {
            measure_with(bench, *tracer, program, args, switches)?.complete(commands)
        })?;
        let clocks = [column(&rows, "e2e_ns")?, column(&rows, "cpu_ns")?];
        let truth = Vec::from_iter(rows[0].iter().map(|run| run.wall_ns));
        let floor = tracers.iter().position(|it| *it == Tracer::Floor);
        for (index, tracer) in tracers.iter().enumerate() {
            let [wall, cpu] = clocks.each_ref().map(|times| {
                let to = |base: usize| ratio(&times[index], &times[base]);
                let micros = median(&times[index]) / 1e3;
                format!(
                    "{micros:.2} | {} | {}",
                    to(0),
                    floor.map(to).unwrap_or_default()
                )
            });
            let estimates = rows[index]
                .iter()
                .map(|run| figure(&run.report, "untraced_ns"));
            let estimates = estimates.collect::<Result<Vec<_>>>();
            let estimate = estimates.map(|it| ratio(&it, &truth)).unwrap_or_default();
            println!(
                "| {name} | {} | {wall} | {cpu} | {estimate} |",
                tracer.name()
            );
        }
    }
    Ok(())
}

/// How far a sampled kernel's total is from what the program itself measured in the same run.
pub fn mixed(bench: &Bench) -> Result {
    let program = c_program("mixed_lengths")?;
    let rounds = bench.launches.div_ceil(2000);
    // With the program's own profiling on, timing costs too little for a budget to sample.
    let rows = bench.interleave(&[Tracer::Sampling], |tracer| {
        let outcome = measure_with(bench, *tracer, &[&program], &[rounds], &["MIXED_TRUTH"]);
        outcome?.complete(501 * rounds)
    })?;
    println!(
        "| kernel | mean µs | timed | total, to the truth | stated error | runs inside it |\n\
         |---|---|---|---|---|---|"
    );
    for name in ["brief", "rhythm", "phases", "lasting"] {
        // The first of `keys` that the kernel has, round by round.
        let of = |keys: &[&str]| {
            Vec::from_iter(rows[0].iter().map(|run| {
                let totals = kernel_totals(&run.report, name).unwrap_or_default();
                keys.iter()
                    .find_map(|key| figure(totals, key).ok())
                    .unwrap_or(0.0)
            }))
        };
        let (truth, calls) = (&column(&rows, name)?[0], median(&of(&["calls"])));
        let (totals, errors) = (
            of(&["estimated_total_ns", "total_ns"]),
            of(&["estimated_error_ns"]),
        );
        // A total from a single timed launch states no error.
        let stated = (0..truth.len()).filter(|run| errors[*run] > 0.0);
        let is_inside = |run: &usize| (totals[*run] - truth[*run]).abs() <= errors[*run];
        println!(
            "| {name} | {:.1} | {:.1}% | {} | {:.1}% | {} of {} |",
            median(truth) / calls / 1e3,
            100.0 * median(&of(&["timed_calls"])) / calls,
            ratio(&totals, truth),
            100.0 * median(&errors) / median(truth),
            stated.clone().filter(is_inside).count(),
            stated.count(),
        );
    }
    Ok(())
}

/// The part of a JSON report that has a kernel's calls and total time.
fn kernel_totals<'a>(report: &'a str, name: &str) -> Option<&'a str> {
    let (_, kernels) = report.split_once("\"kernels\":")?;
    let (_, kernel) = kernels.split_once(&format!("\"name\": \"{name}\""))?;
    Some(kernel.split_once("\"mean_ns\"")?.0)
}

/// What `--pmc` adds to a launch.
pub fn counted(bench: &Bench) -> Result {
    let program = c_program("launch_storm")?;
    let launches = bench.launches.div_ceil(1000);
    let rows = bench.interleave(&[Tracer::Everything, Tracer::Counters], |tracer| {
        launch(bench, *tracer, &program, launches, 1)
    })?;
    let value = format!("\"{}\":", bench.counter);
    if rows[1].iter().any(|run| !run.report.contains(&value)) {
        return Err(format!(
            "{} was not counted; name another with --counter",
            bench.counter
        )
        .into());
    }
    let times = column(&rows, "e2e_ns")?;
    let [timed, counted] = [0, 1].map(|row| median(&times[row]) / 1e3);
    println!(
        "| wall µs a launch | with --pmc {} | added |\n|---|---|---|",
        bench.counter
    );
    println!("| {timed:.1} | {counted:.1} | {:.1} |", counted - timed);
    Ok(())
}

pub fn sync(bench: &Bench) -> Result {
    let program = c_program("sync_cost")?;
    let tracers = with_rival(bench, &[Tracer::None, Tracer::Everything]);
    let variants = Vec::from_iter(
        tracers
            .iter()
            .flat_map(|tracer| [(*tracer, 0), (*tracer, BLOCKED)]),
    );
    let rows = bench.interleave(&variants, |&(tracer, blocked)| {
        // The rival looks at every blocked command on every wait.
        let syncs = if tracer == Tracer::InterceptLayer {
            SYNCS / 10
        } else {
            SYNCS
        };
        measure(bench, tracer, &program, &[syncs, blocked])?.complete(1 + syncs + blocked)
    })?;
    println!(
        "| tracer | µs a launch and wait | with {BLOCKED} blocked | ratio |\n|---|---|---|---|"
    );
    for (tracer, pair) in tracers.iter().zip(column(&rows, "sync_ns")?.chunks(2)) {
        let [alone, beside] = [0, 1].map(|side| median(&pair[side]) / 1e3);
        println!(
            "| {} | {alone:.1} | {beside:.1} | {} |",
            tracer.name(),
            ratio(&pair[1], &pair[0])
        );
    }
    Ok(())
}

pub fn footprint(bench: &Bench) -> Result {
    let program = c_program("launch_storm")?;
    println!("| tracer | launches | bytes a launch | peak MiB |\n|---|---|---|---|");
    for tracer in with_rival(
        bench,
        &[
            Tracer::None,
            Tracer::Wavemeter,
            Tracer::Everything,
            Tracer::ApiTrace,
        ],
    ) {
        for launches in [bench.launches.div_ceil(10), bench.launches] {
            let outcome = launch(bench, tracer, &program, launches, 1)?;
            let bytes = outcome.bytes as f64 / launches as f64;
            let peak = figure(&outcome.printed, "peak_kib")? / 1024.0;
            println!(
                "| {} | {launches} | {bytes:.1} | {peak:.1} |",
                tracer.name()
            );
        }
    }
    Ok(())
}

pub fn delay(bench: &Bench) -> Result {
    const LAUNCHES: u64 = 10;
    let program = c_program("unattended")?;
    let lifetimes = [60, 80, 100];
    let rows = bench.interleave(&lifetimes, |ms| {
        measure(bench, Tracer::Wavemeter, &program, &[LAUNCHES, *ms])
    })?;
    println!("| ms after the launches | runs with all on disk |\n|---|---|");
    for (ms, row) in lifetimes.iter().zip(rows) {
        let complete = row.iter().filter(|run| run.recorded == Some(1 + LAUNCHES));
        println!("| {ms} | {} of {} |", complete.count(), row.len());
    }
    Ok(())
}
