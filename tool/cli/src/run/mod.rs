//! `wavemeter run`: plans the passes, runs the program once for each, and reports.

mod attach;
mod child;
pub mod env;
mod flags;
mod inherited;
mod job;
mod passes;
pub mod processes;
pub mod rocprof;
mod timetable;
mod watch;

use crate::{report, say};
use anyhow::Result;
use passes::Passes;
use report::Remarks;
use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wavemeter_analysis::text::describe;
use wavemeter_metrics::Schedule;
use wavemeter_metrics::input::Input;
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
    args.exports.layout.jobs = rocprof::executions(&file, &schedule.selection);
    args.flags.window.selected_regions |= input.selected_regions;
    let variables = args.flags.variables()?;
    let folder = output_folder(args.output_directory.as_deref(), &input, &command)?;
    // Unless it is given a folder, rocprofv3 writes its files into the working one.
    let is_chosen = chosen_folder(args.output_directory.as_deref(), &input).is_some();
    let files = match args.exports.layout.is_rocprofv3() && !is_chosen {
        true => Path::new("."),
        false => &folder,
    };

    let passes = schedule.passes.len().max(1);
    let (run, member, manifest) = begin(&folder, &command, passes, &input, &schedule)?;
    args.flags.tracing.note(run.path())?;
    watch::tell_outer_run(&command, run.path());
    let after_run = |remarks: Option<&Remarks>| {
        let report = || report::after_run(&run, &args.exports, files, &command, remarks);
        // Whatever becomes of our report, the exit status is the program's.
        catch_unwind(AssertUnwindSafe(report))
            .unwrap_or_else(|_| {
                let run = run.path().display();
                anyhow::bail!(
                    "the summary failed by a fault of ours; the recording is kept in {run}"
                )
            })
            .inspect_err(|error| say(format_args!("{error:#}")))
            .is_ok()
    };
    if let Some(member) = &member {
        member.post_deputy(|| _ = after_run(Some(&Remarks::default())));
    }
    let passes = Passes {
        program: &args.program,
        variables,
        schedule: &schedule,
        timetable: args.flags.window.timetable(),
        run: &run,
        manifest,
    };
    let mut ending = passes.execute()?;
    if !schedule.passes.is_empty() {
        ending
            .remarks
            .said
            .extend_from_slice(&schedule.selection.notes);
    }
    let sums_up = member
        .as_ref()
        .is_none_or(|member| member.sums_up(&run, &ending).unwrap_or(true));
    if ending.has_started || member.is_some() {
        let failed = !after_run(sums_up.then_some(&ending.remarks));
        if failed && matches!(ending.exit, Exit::Signal(_)) {
            say(format_args!("the program {}", describe(ending.exit)));
        }
    } else {
        // An empty run would hide the one before it from `report`.
        _ = std::fs::remove_dir_all(run.path());
    }
    member.into_iter().for_each(|member| member.leave(sums_up));
    Ok(child::imitate(ending.exit))
}

/// The folder of runs: from the command line, the job file or rocprofv3's variable.
fn chosen_folder(given: Option<&Path>, input: &Input) -> Option<PathBuf> {
    (given.map(PathBuf::from))
        .or_else(|| input.output_directory.as_ref().map(PathBuf::from))
        .or_else(|| crate::rocm::variable("ROCPROF_OUTPUT_PATH"))
}

fn output_folder(given: Option<&Path>, input: &Input, command: &[String]) -> Result<PathBuf> {
    let folder = chosen_folder(given, input).unwrap_or_else(|| DEFAULT_FOLDER.into());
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
) -> Result<(NewRun, Option<job::Member>, Manifest)> {
    let mut manifest = Manifest::new(command.to_vec());
    manifest.passes = vec![Pass::default(); passes];
    let mut notes = schedule.selection.notes.clone();
    if !schedule.passes.is_empty() {
        manifest.counters = serde_json::to_value(&schedule.selection)?;
    } else if !command.is_empty() {
        // Why nothing is counted is said once, in the summary.
        manifest.warnings.append(&mut notes);
    }
    let run = job::begin(folder, command);
    let run = run.and_then(|run| run.0.write_manifest(&manifest).map(|()| run));
    let (run, member) = run.map_err(|error| {
        anyhow::anyhow!(
            "cannot record in {}: {error}. Choose a writable folder with -d",
            folder.display()
        )
    })?;
    input.notes.iter().chain(&notes).for_each(say);
    Ok((run, member, manifest))
}
