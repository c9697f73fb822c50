//! `wavemeter run`: plans the passes, runs the program once for each, and reports.

mod attach;
pub mod child;
pub mod env;
mod flags;
mod host_samples;
mod inherited;
mod input;
mod job;
mod passes;
pub mod processes;
pub mod quiet;
pub mod rocprof;
mod sentinel;
mod watch;

use crate::{report, say};
use anyhow::Result;
use passes::Passes;
use report::{AfterRun, Remarks};
use std::ffi::OsString;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wavemeter_analysis::text::describe;
use wavemeter_metrics::Schedule;
use wavemeter_metrics::input::InputFile;
use wavemeter_recording::folder::NewRun;
use wavemeter_recording::{Exit, Manifest, Pass};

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

    /// Do not sample the stacks of the program's threads
    #[arg(long)]
    no_host_samples: bool,
}

pub fn execute(mut args: Args) -> Result<ExitCode> {
    let words = args
        .program
        .iter()
        .map(|word| word.to_string_lossy().into());
    let mut manifest = Manifest::new(words.collect());
    // Messages and file names get the command without its secrets, too.
    let command = manifest.command.clone();
    let file = args.flags.counters.file()?;
    if !file.flags.is_empty() {
        args = rocprof::with_flags(&file.flags)?;
    }
    let input = args.flags.counters.merged(&file)?;
    let schedule = args.flags.counters.schedule(&input)?;
    args.exports
        .or_from_job(&input.output_formats, input.output_file.as_deref())?;
    args.exports.check(&command)?;
    args.exports.layout.jobs = rocprof::executions(&file, &schedule.selection);
    args.flags.window.selected_regions |= input.selected_regions;
    args.flags.cost.wants_trace = args.exports.wants_trace();
    let variables = args.flags.variables()?;
    let folder = output_folder(args.output_directory.as_deref(), &input, &command)?;
    // Unless it is given a folder, rocprofv3 writes its files into the working one.
    let is_chosen = chosen_folder(args.output_directory.as_deref(), &input).is_some();
    let files = match args.exports.layout.is_rocprofv3() && !is_chosen {
        true => Path::new("."),
        false => &folder,
    };

    let passes = schedule.passes.len().max(1);
    manifest.passes = vec![Pass::default(); passes];
    let (mut run, member) = begin(&folder, &mut manifest, &input, &schedule)?;
    args.flags.tracing.note(run.path())?;
    watch::tell_outer_run(&command, run.path());
    let after_run = AfterRun {
        exports: &args.exports,
        folder: files,
        command: &command,
    };
    if let Some(member) = &member {
        let sum_up = || _ = attempt(&run, || after_run.sum_up(&run, &Remarks::default()));
        member.post_deputy(run.path(), sum_up);
    }
    let passes = Passes {
        program: &args.program,
        variables,
        schedule: &schedule,
        periods: args.flags.window.periods(),
        host_sampling: (!args.no_host_samples).then_some(host_samples::HostSampling {
            max_size: args.flags.window.max_size,
            rank: manifest.rank.map(|it| it.rank),
        }),
        run: &mut run,
        manifest,
    };
    let mut ending = passes.execute()?;
    if !schedule.passes.is_empty() {
        ending
            .remarks
            .said
            .extend_from_slice(&schedule.selection.notes);
    }
    let sum_up = || {
        let has_failed = !attempt(&run, || after_run.sum_up(&run, &ending.remarks));
        if has_failed && matches!(ending.exit, Exit::Signal(_)) {
            say(format_args!("the program {}", describe(ending.exit)));
        }
    };
    match member {
        Some(member) => {
            attempt(&run, || after_run.export_own_part(&run));
            if let Some(summary) = member.end(&run, &ending) {
                sum_up();
                summary.finish(run.path());
            }
            // The deputy must not see this rank go before that.
            drop(member);
        }
        None if ending.has_started => sum_up(),
        // An empty run would hide the one before it from `report`.
        None => _ = std::fs::remove_dir_all(run.path()),
    }
    Ok(child::imitate(ending.exit))
}

/// Whether `report` succeeded. Whatever becomes of it, the exit status is the program's.
fn attempt(run: &NewRun, report: impl FnOnce() -> Result<()>) -> bool {
    let done = catch_unwind(AssertUnwindSafe(report)).unwrap_or_else(|_| {
        let run = run.path().display();
        anyhow::bail!(
            "the summary failed because of a bug in wavemeter; the recording is kept in {run}"
        )
    });
    done.inspect_err(|error| say(format_args!("{error:#}")))
        .is_ok()
}

/// Makes a whole file appear at `path`, unless another rank has put one there.
pub fn write_once(path: &Path, contents: &[u8]) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    // The run's directory is private, and a program that runs as another user must read its plan.
    let mut draft = tempfile::Builder::new();
    draft.permissions(Permissions::from_mode(0o644));
    let mut draft = draft.tempfile_in(path.parent().unwrap_or(path))?;
    draft.write_all(contents)?;
    match draft.persist_noclobber(path) {
        Err(failure) if !path.exists() => Err(failure.error),
        _ => Ok(()),
    }
}

/// The folder of runs: from the command line, the job file or rocprofv3's variable.
fn chosen_folder(given: Option<&Path>, input: &InputFile) -> Option<PathBuf> {
    (given.map(PathBuf::from))
        .or_else(|| input.output_directory.as_ref().map(PathBuf::from))
        .or_else(|| crate::rocm::variable("ROCPROF_OUTPUT_PATH"))
}

fn output_folder(given: Option<&Path>, input: &InputFile, command: &[String]) -> Result<PathBuf> {
    let folder = chosen_folder(given, input).unwrap_or_else(|| DEFAULT_FOLDER.into());
    match folder.to_str() {
        Some(text) => Ok(report::placeholders::expand(text, command)?.into()),
        None => Ok(folder),
    }
}

/// Claims a run in `folder` and writes its manifest, which proves the folder writable.
fn begin(
    folder: &Path,
    manifest: &mut Manifest,
    input: &InputFile,
    schedule: &Schedule,
) -> Result<(NewRun, Option<job::Member>)> {
    let mut notes = schedule.selection.notes.clone();
    if !schedule.passes.is_empty() {
        manifest.counters = serde_json::to_value(&schedule.selection)?;
    } else if !manifest.command.is_empty() {
        // Why nothing is counted is said once, in the summary.
        manifest.warnings.append(&mut notes);
    }
    let run = job::begin(folder, &manifest.command);
    let run = run.and_then(|run| run.0.write_manifest(manifest).map(|()| run));
    let (run, member) = run.map_err(|error| {
        anyhow::anyhow!(
            "cannot record in {}: {error}. Choose a writable directory with -d",
            folder.display()
        )
    })?;
    input.notes.iter().chain(&notes).for_each(say);
    Ok((run, member))
}
