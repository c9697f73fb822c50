//! `wavemeter report`, `wavemeter diff` and the summary after a run.

mod after_run;
pub mod diff;
mod format;
mod imported;
mod layout;
pub mod placeholders;
mod progress;
mod slice;

pub use after_run::{AfterRun, Exports, Remarks};

use crate::screen::Screen;
use crate::summary;
use anyhow::{Context, Result, bail};
use format::{Format, Style, Target};
pub use layout::Job;
use layout::NameArgs;
use slice::SliceArgs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wavemeter_analysis::Run;
use wavemeter_export::RocprofResults;
use wavemeter_import::Import;

const DEFAULT_TOP: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The directory of `wavemeter run -d` (its newest run is taken), one run or file in it, or
    /// rocprofv3's CSV, JSON or rocpd output [default: $ROCPROF_OUTPUT_PATH, else wavemeter-out]
    #[arg(value_name = "DIR")]
    recording: Option<PathBuf>,

    /// [default: as the name of -o says, else table]
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,

    /// The file to write; for csv, the directory to fill [default: stdout for table and json, else
    /// the run's directory]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// How many rows each table shows; 0 for all [default: as many as fit one screen]
    #[arg(long, value_name = "ROWS")]
    top: Option<usize>,

    /// Give each kernel the name of the innermost range that it was launched in
    #[arg(long)]
    kernel_rename: bool,

    #[command(flatten)]
    names: NameArgs,

    #[command(flatten)]
    slice: SliceArgs,
}

impl Args {
    fn format(&self) -> Format {
        let named = self.output.as_deref().filter(|path| !path.is_dir());
        (self.format.or(named.and_then(Format::of_name))).unwrap_or(Format::Table)
    }
}

pub fn execute(args: Args) -> Result<ExitCode> {
    let path = args.recording.clone().unwrap_or_else(default_folder);
    let import = imported::convert(&path, 1)?;
    let mut run = open(&path, import.as_ref())?;
    let recorded = |path: &&PathBuf| {
        path.extension()
            .is_some_and(|its| its == wavemeter_recording::folder::EXTENSION)
    };
    if let Some(path) = args.output.as_ref().filter(recorded) {
        bail!(
            "{} is named like a recording, and those are never overwritten; choose another name",
            path.display()
        );
    }
    let target = target(&run, &args, import.is_some())?;
    if let Some(import) = &import {
        imported::spare_sources(import, &target)?;
        if let (Format::Rocprof, Target::File(path)) = (args.format(), &target) {
            imported::spare_sources(import, &Target::File(RocprofResults::stats_path(path)))?;
        }
    }
    let style = Style {
        top: args.top.map(rows),
        names: args.names.names(),
        counters: None,
    };
    let exporter = args.format().exporter(&target, style)?;
    run.kernel_rename |= args.kernel_rename;
    run.narrow(args.slice.slice())?;
    let report = wavemeter_export::write(&run, exporter)?;
    if !args.format().is_text() {
        let mut notes = String::new();
        summary::caveats(&report, Screen::of(&io::stderr()), &mut notes);
        finish(io::stderr(), &notes)?;
        crate::say(match target {
            Target::Stdout => "wrote stdout".into(),
            Target::File(path) => format!("wrote {}", path.display()),
            Target::Prefix(prefix) => format!("wrote {}_*.csv", prefix.display()),
        });
    }
    // Freeing a large job's report would take a tenth of the time.
    std::mem::forget(report);
    Ok(ExitCode::SUCCESS)
}

fn target(run: &Run, args: &Args, is_imported: bool) -> Result<Target> {
    let reports = run.folder.path.with_file_name(wavemeter_import::REPORTS);
    let path = match args.output.as_deref() {
        Some(path) if path == "-" => return Ok(Target::Stdout),
        Some(path) => path,
        None if args.format().is_text() => return Ok(Target::Stdout),
        None if is_imported => {
            let advice = || format!("cannot make {}; give -o", reports.display());
            std::fs::create_dir_all(&reports).with_context(advice)?;
            &reports
        }
        None if run.folder.path.is_dir() => &run.folder.path,
        None => run.folder.path.parent().unwrap_or(&run.folder.path),
    };
    Ok(match args.format() {
        Format::Csv => {
            let pid = run.files.first().map_or(0, |file| file.process.pid);
            Target::Prefix(path.join(pid.to_string()))
        }
        format if path.is_dir() => {
            Target::File(path.join("results").with_extension(format.extension()))
        }
        _ => Target::File(path.into()),
    })
}

/// Opens a recording, and says which run that is if there was a choice.
fn open(path: &Path, import: Option<&Import>) -> Result<Run> {
    let mut run = match import {
        Some(import) => imported::open(&import.runs[0], import.among)?,
        None => Run::open(path)?,
    };
    progress::watch(&mut run);
    if run.folder.among > 1 {
        let (path, among) = (run.folder.path.display(), run.folder.among);
        crate::say(format_args!(
            "reading {path}, the newest of {among} runs; name another to read that"
        ));
    }
    Ok(run)
}

/// Where `run` records and `report` looks, if neither is told.
pub fn default_folder() -> PathBuf {
    let chosen = std::env::var_os("ROCPROF_OUTPUT_PATH").filter(|path| !path.is_empty());
    chosen.map_or("wavemeter-out".into(), PathBuf::from)
}

/// The value of `--top` as a number of rows.
fn rows(top: usize) -> usize {
    if top == 0 { usize::MAX } else { top }
}

fn finish(mut out: impl Write, text: &str) -> io::Result<()> {
    out.write_all(text.as_bytes())?;
    out.flush()
}
