//! `wavemeter report`, `wavemeter diff` and the summary after a run.

mod after_run;
pub mod diff;
mod format;
pub mod placeholders;
mod progress;

pub use after_run::{Exports, after_run};

use crate::screen::Screen;
use crate::summary;
use anyhow::{Result, bail};
use format::{Format, Target};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wavemeter_analysis::Run;

const DEFAULT_TOP: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The folder of `wavemeter run -d` (its newest run is taken), one run's folder, or one file
    #[arg(value_name = "DIR")]
    recording: PathBuf,

    #[arg(short, long, default_value = "table", ignore_case = true)]
    format: Format,

    /// The file to write; for csv, the folder to fill [default: stdout for table and json, else
    /// the run's folder]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// How many rows each table shows; 0 for all
    #[arg(long, value_name = "ROWS", default_value_t = DEFAULT_TOP)]
    top: usize,
}

pub fn execute(args: Args) -> Result<ExitCode> {
    let run = open(&args.recording)?;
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
    let target = target(&run, &args);
    let top = if args.top == 0 { usize::MAX } else { args.top };
    let exporter = args.format.exporter(&target, Some(top))?;
    let report = wavemeter_export::write(&run, &mut [exporter])?;
    if !args.format.is_text() {
        let mut notes = String::new();
        summary::caveats(&report, Screen::of(&io::stderr()), &mut notes);
        finish(io::stderr(), &notes)?;
        crate::say(match target {
            Target::Stdout => "wrote stdout".into(),
            Target::File(path) => format!("wrote {}", path.display()),
            Target::Prefix(prefix) => format!("wrote {}_*.csv", prefix.display()),
        });
    }
    Ok(ExitCode::SUCCESS)
}

fn target(run: &Run, args: &Args) -> Target {
    let path = match args.output.as_deref() {
        Some(path) if path == "-" => return Target::Stdout,
        Some(path) => path,
        None if args.format.is_text() => return Target::Stdout,
        None if run.folder.path.is_dir() => &run.folder.path,
        None => run.folder.path.parent().unwrap_or(&run.folder.path),
    };
    match args.format {
        Format::Csv => {
            let pid = run.files.first().map_or(0, |file| file.process.pid);
            Target::Prefix(path.join(pid.to_string()))
        }
        Format::Pftrace if path.is_dir() => Target::File(path.join("results.pftrace")),
        _ => Target::File(path.into()),
    }
}

/// Opens a recording, and says which run that is if there was a choice.
fn open(path: &Path) -> Result<Run> {
    let mut run = Run::open(path)?;
    progress::watch(&mut run);
    if run.folder.among > 1 {
        let (path, among) = (run.folder.path.display(), run.folder.among);
        crate::say(format_args!(
            "reading {path}, the newest of {among} runs; name another to read that"
        ));
    }
    Ok(run)
}

fn finish(mut out: impl Write, text: &str) -> io::Result<()> {
    out.write_all(text.as_bytes())?;
    out.flush()
}
