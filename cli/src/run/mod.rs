//! `wavemeter run`: plans the passes, runs the program once for each, and reports.

mod attach;
mod child;
pub mod env;
mod flags;
pub mod rocprof;

use crate::{report, say};
use anyhow::{Context, Result};
use child::Supervisor;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;
use wavemeter_metrics::Schedule;
use wavemeter_metrics::input::Input;
use wavemeter_recording::folder::NewRun;
use wavemeter_recording::plan::Plan;
use wavemeter_recording::{Exit, Job, Manifest, Pass};

const DEFAULT_FOLDER: &str = "wavemeter-out";

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Where runs are kept; takes placeholders such as %job% [default: wavemeter-out]
    #[arg(short = 'd', long, value_name = "DIR")]
    output_directory: Option<PathBuf>,

    #[command(flatten)]
    exports: report::Exports,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    program: Vec<OsString>,

    #[command(flatten)]
    flags: flags::Flags,
}

pub fn execute(mut args: Args) -> Result<ExitCode> {
    let command: Vec<String> = args
        .program
        .iter()
        .map(|a| a.to_string_lossy().into())
        .collect();
    let file = args.flags.counters.file()?;
    if !file.flags.is_empty() {
        args = rocprof::with_flags(&file.flags)?;
    }
    let input = args.flags.counters.merged(&file.input)?;
    let schedule = args.flags.counters.schedule(&input)?;
    args.exports
        .or_from_job(&input.output_formats, input.output_file.as_deref())?;
    args.exports.check(&command)?;
    args.flags.window.selected_regions |= input.selected_regions;
    let variables = args.flags.variables()?;
    let folder = output_folder(args.output_directory.as_deref(), &input, &command)?;

    let passes = schedule.passes.len().max(1);
    let (run, mut manifest) = begin(&folder, &command, passes, &input, &schedule)?;
    let stdin = Stdin::remember();
    if passes > 1 {
        announce_replay(
            &schedule.passes,
            &stdin,
            manifest.rank.is_some_and(|rank| rank.size != 1),
        );
    }
    let mut supervisor = Supervisor::new();
    let mut outcome = Exit::Code(0);
    for index in 0..passes {
        let plan = schedule.passes.get(index);
        if passes > 1 {
            say(format_args!(
                "pass {} of {passes}: {}",
                index + 1,
                describe(&schedule, index)
            ));
            stdin.rewind();
        }
        let mut program = Command::new(&args.program[0]);
        program.args(&args.program[1..]);
        for (name, value) in variables
            .iter()
            .chain(&attach::prepare_pass(&run, index + 1, plan)?)
        {
            match value {
                Some(value) => program.env(name, value),
                None => program.env_remove(name),
            };
        }
        let started = Instant::now();
        let exit = match supervisor.run(program) {
            Ok(exit) => exit,
            Err(error) if index == 0 => return Ok(never_started(&run, &manifest, &error)),
            Err(error) => return Err(error).context(format!("cannot run {} again", command[0])),
        };
        let wall_ns = started.elapsed().as_nanos() as u64;
        manifest.passes[index] = Pass {
            exit: Some(exit),
            wall_ns,
        };
        if let Err(error) = run.write_manifest(&manifest) {
            say(format_args!(
                "cannot note the program's exit in {}: {error}",
                run.path().display()
            ));
        }
        if exit != Exit::Code(0) {
            outcome = exit;
        }
        if supervisor.interrupted() || matches!(exit, Exit::Signal(_)) {
            break;
        }
    }
    drop(supervisor);
    if let Err(error) = report::after_run(&run, &args.exports, &folder, &command) {
        say(format_args!("{error:#}"));
    }
    Ok(child::imitate(outcome))
}

/// The folder of runs: from the command line, the job file or rocprofv3's variable.
fn output_folder(given: Option<&Path>, input: &Input, command: &[String]) -> Result<PathBuf> {
    let folder = (given.map(PathBuf::from))
        .or_else(|| input.output_directory.as_ref().map(PathBuf::from))
        .or_else(|| {
            std::env::var_os("ROCPROF_OUTPUT_PATH")
                .filter(|p| !p.is_empty())
                .map(PathBuf::from)
        })
        .unwrap_or_else(|| DEFAULT_FOLDER.into());
    match folder.to_str() {
        Some(text) => Ok(report::placeholders::expand(text, command)?.into()),
        None => Ok(folder),
    }
}

/// Claims a run in `folder` and writes its manifest, which proves the folder writable.
fn begin(
    folder: &Path,
    command: &[String],
    passes: usize,
    input: &Input,
    schedule: &Schedule,
) -> Result<(NewRun, Manifest)> {
    let mut manifest = Manifest::new(command.to_vec());
    manifest.passes = vec![Pass::default(); passes];
    if !schedule.passes.is_empty() {
        manifest.counters = serde_json::to_value(&schedule.selection)?;
    }
    let run = NewRun::create(folder, Job::from_env().as_ref());
    let run = run.and_then(|run| run.write_manifest(&manifest).map(|()| run));
    let run = run.map_err(|error| {
        anyhow::anyhow!(
            "cannot record in {}: {error}. Choose a writable folder with -d",
            folder.display()
        )
    })?;
    input
        .notes
        .iter()
        .chain(&schedule.selection.notes)
        .for_each(say);
    Ok((run, manifest))
}

/// The statuses are a shell's. An empty run is removed, lest `report` take it for the newest.
fn never_started(run: &NewRun, manifest: &Manifest, error: &io::Error) -> ExitCode {
    say(format_args!(
        "cannot start {}: {error}",
        manifest.command[0]
    ));
    if manifest.rank.is_none() {
        _ = std::fs::remove_dir_all(run.path());
    }
    ExitCode::from(if error.kind() == ErrorKind::NotFound {
        127
    } else {
        126
    })
}

fn announce_replay(passes: &[Plan], stdin: &Stdin, is_parallel: bool) {
    let reason = match passes.iter().all(|plan| plan.filter == passes[0].filter) {
        true => "--rotate collects them in one",
        false => "jobs with different filters cannot share one",
    };
    say(format_args!(
        "these counters need {} runs of the program ({reason})",
        passes.len()
    ));
    if matches!(stdin, Stdin::Pipe) {
        say("standard input is a pipe, so what one run reads the next will not see");
    }
    if is_parallel {
        say("most MPI libraries cannot start twice in one launch; if pass 2 fails, use --rotate");
    }
}

/// What pass `index` is for.
fn describe(schedule: &Schedule, index: usize) -> String {
    const SHOWN: usize = 4;
    let outputs = schedule
        .selection
        .outputs()
        .filter(|o| o.passes.contains(&(index as u32)));
    let names: std::collections::BTreeSet<_> = outputs.map(|output| output.name.as_str()).collect();
    let shown = names
        .iter()
        .copied()
        .take(SHOWN)
        .collect::<Vec<_>>()
        .join(" ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Our standard input, which every pass should find as the first did.
enum Stdin {
    File { position: u64 },
    Pipe,
    Other,
}

impl Stdin {
    fn remember() -> Self {
        use rustix::fs::{FileType, fstat, tell};
        match fstat(io::stdin()).map(|about| FileType::from_raw_mode(about.st_mode)) {
            Ok(FileType::RegularFile) => {
                tell(io::stdin()).map_or(Self::Other, |position| Self::File { position })
            }
            Ok(FileType::Fifo) => Self::Pipe,
            _ => Self::Other,
        }
    }

    fn rewind(&self) {
        if let Self::File { position } = *self {
            _ = rustix::fs::seek(io::stdin(), rustix::fs::SeekFrom::Start(position));
        }
    }
}
