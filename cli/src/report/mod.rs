//! `wavemeter report`, `wavemeter diff` and the summary after a run.
//!
//! [`input`] finds a run's files, [`walk`] streams their records once, [`tally`] adds them up into
//! a [`model::Report`], and [`csv`] and [`pftrace`] write each record as it passes.

mod busy;
mod csv;
pub mod diff;
mod export;
mod index;
mod input;
mod model;
mod passes;
mod pftrace;
pub mod placeholders;
mod progress;
mod screen;
mod source;
mod stats;
mod table;
mod tally;
mod text;
mod totals;
mod walk;
mod warnings;

pub use export::{Exports, after_run};

use anyhow::{Result, bail};
use input::Input;
use screen::Screen;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use walk::{Sink, walk};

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

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    /// The summary
    Table,
    /// Everything in the summary and more, for programs
    Json,
    /// rocprofv3's files and columns
    Csv,
    /// A trace for the Perfetto viewer
    Pftrace,
}

pub fn execute(args: Args) -> Result<ExitCode> {
    let input = open(&args.recording)?;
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
    match args.format {
        Format::Table | Format::Json => print(&input, &args)?,
        Format::Csv | Format::Pftrace => export(&input, &args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print(input: &Input, args: &Args) -> Result<()> {
    let report = walk(input, &mut [])?;
    let file = args.output.as_deref().filter(|path| *path != "-");
    let screen = if file.is_some() {
        Screen::file()
    } else {
        Screen::of(&io::stdout())
    };
    let text = match args.format {
        Format::Json => json(&report)?,
        _ => table::render(
            &report,
            screen,
            if args.top == 0 { usize::MAX } else { args.top },
        ),
    };
    Ok(match file {
        Some(path) => finish(create(path)?, &text),
        None => finish(io::stdout(), &text),
    }?)
}

fn export(input: &Input, args: &Args) -> Result<()> {
    let run = &input.run.path;
    let home = if run.is_dir() {
        run
    } else {
        run.parent().unwrap_or(run)
    };
    let (sink, written): (Box<dyn Sink>, PathBuf) = match (args.format, args.output.as_deref()) {
        (Format::Csv, Some(path)) if path == "-" => bail!("csv is several files; give -o a folder"),
        (Format::Csv, folder) => {
            let pid = input.files.first().map_or(0, |file| file.process.pid);
            let prefix = folder.unwrap_or(home).join(pid.to_string());
            (
                Box::new(csv::Csv::new(&prefix)?),
                with_suffix(&prefix, "_*.csv"),
            )
        }
        (_, Some(path)) if path == "-" => {
            if io::stdout().is_terminal() {
                bail!("a trace is binary; redirect it, or give -o a file");
            }
            (
                Box::new(pftrace::Pftrace::new(Box::new(
                    BufWriter::new(io::stdout()),
                ))),
                "stdout".into(),
            )
        }
        (_, path) => {
            let path = path.unwrap_or(home);
            let path = if path.is_dir() {
                path.join("results.pftrace")
            } else {
                path.into()
            };
            (
                Box::new(pftrace::Pftrace::new(Box::new(create(&path)?))),
                path,
            )
        }
    };
    let report = walk(input, &mut [sink])?;
    let mut notes = String::new();
    let screen = Screen::of(&io::stderr());
    table::caveats(&report, screen, &mut notes);
    finish(io::stderr(), &notes)?;
    crate::say(format_args!("wrote {}", written.display()));
    Ok(())
}

/// Opens a recording, and says which run that is if there was a choice.
fn open(path: &Path) -> Result<Input> {
    let input = Input::open(path)?;
    if input.run.among > 1 {
        let (run, among) = (input.run.path.display(), input.run.among);
        crate::say(format_args!(
            "reading {run}, the newest of {among} runs; name another to read that"
        ));
    }
    Ok(input)
}

fn json(value: &impl serde::Serialize) -> Result<String> {
    let mut safe = String::new();
    // JSON lets some characters through that a terminal would obey.
    for c in serde_json::to_string_pretty(value)?.chars() {
        match c {
            '\x7f'.. if text::is_active(c) => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => safe.push(c),
        }
    }
    Ok(safe + "\n")
}

fn with_suffix(prefix: &Path, suffix: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// An output file whose errors name it.
struct Output {
    file: File,
    path: PathBuf,
}

fn cannot_write(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(
        error.kind(),
        format!("cannot write {}: {error}", path.display()),
    )
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file
            .write(bytes)
            .map_err(|error| cannot_write(&self.path, &error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Makes an output file, and the folders that lead to it.
fn create(path: &Path) -> io::Result<BufWriter<Output>> {
    let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let file = made
        .and_then(|()| File::create(path))
        .map_err(|error| cannot_write(path, &error))?;
    let path = path.into();
    Ok(BufWriter::with_capacity(1 << 16, Output { file, path }))
}

fn finish(mut out: impl Write, text: &str) -> io::Result<()> {
    out.write_all(text.as_bytes())?;
    out.flush()
}
