//! The formats, and the one place that chooses a writer for each.

use crate::screen::Screen;
use crate::summary;
use anyhow::{Context, Result, bail};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use wavemeter_analysis::{Report, Run};
use wavemeter_export::{
    Csv, Exporter, Folded, Html, Json, Names, Output, Pftrace, Rocpd, RocprofResults, Share,
    with_suffix,
};

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// The summary
    Table,
    /// Everything in the summary and more, for programs
    Json,
    /// rocprofv3's files and columns
    Csv,
    /// A trace for the Perfetto viewer
    Pftrace,
    /// One page for a browser, with the findings, a timeline and the kernels
    Html,
    /// rocprofv3's SQLite database
    Rocpd,
    /// The older rocprof's NAME.csv and NAME.stats.csv
    Rocprof,
    /// The host's sampled stacks, for flame graph tools
    Folded,
}

/// Where a format goes.
pub enum Target {
    Stdout,
    File(PathBuf),
    /// The start of the files' names, to which each format adds its own ending.
    Prefix(PathBuf),
}

/// What the flags say about a format's contents.
pub struct Style {
    /// How many rows a table shows, if not as many as fit one screen.
    pub top: Option<usize>,
    pub names: Names,
    /// The counter values that a database gets, if not all.
    pub counters: Option<Share>,
}

impl Format {
    /// Text goes to stdout unless it is sent elsewhere.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Table | Self::Json | Self::Folded)
    }

    /// The format that a file of this name is expected to have.
    pub fn of_name(path: &Path) -> Option<Self> {
        Some(
            match &*path.extension()?.to_string_lossy().to_ascii_lowercase() {
                "folded" => Self::Folded,
                "json" => Self::Json,
                "csv" => Self::Rocprof,
                "pftrace" | "perfetto-trace" => Self::Pftrace,
                "html" | "htm" => Self::Html,
                "db" | "rocpd" | "sqlite" => Self::Rocpd,
                _ => return None,
            },
        )
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Table => "txt",
            Self::Json => "json",
            Self::Folded => "folded",
            Self::Csv | Self::Rocprof => "csv",
            Self::Pftrace => "pftrace",
            Self::Html => "html",
            Self::Rocpd => "db",
        }
    }

    pub fn exporter(self, target: &Target, style: Style) -> Result<Box<dyn Exporter>> {
        let path = match target {
            Target::Stdout => None,
            Target::File(path) => Some(path.clone()),
            Target::Prefix(it) => Some(with_suffix(it, &format!("_results.{}", self.extension()))),
        };
        let output = || match &path {
            Some(path) => Ok(Output::create(path)?),
            None if !self.is_text() && io::stdout().is_terminal() => {
                bail!("this format is not for a terminal; redirect it, or give -o a file")
            }
            None => Ok(Output::stdout()),
        };
        Ok(match (self, target) {
            (Self::Table, _) => Box::new(Table {
                out: output()?,
                screen: match target {
                    Target::Stdout => Screen::of(&io::stdout()),
                    _ => Screen::file(),
                },
                top: style.top,
            }),
            (Self::Json, _) => Box::new(Json(output()?)),
            (Self::Folded, _) => Box::new(Folded(output()?)),
            (Self::Csv, Target::Prefix(prefix)) => Box::new(Csv::new(prefix, style.names)),
            (Self::Csv, _) => bail!("csv is several files; give -o a directory"),
            (Self::Pftrace, _) => Box::new(Pftrace::new(output()?)),
            (Self::Html, _) => Box::new(Html::new(output()?)),
            (Self::Rocprof, _) => {
                let path = path.context(
                    "the rocprof format writes two files; give -o a name such as results.csv",
                )?;
                Box::new(RocprofResults::new(&path, style.names))
            }
            (Self::Rocpd, _) => {
                let path = path.context("rocpd is a database; give -o a file")?;
                Box::new(Rocpd::create(&path, style.names, style.counters)?)
            }
        })
    }
}

struct Table {
    out: Output,
    screen: Screen,
    top: Option<usize>,
}

impl Exporter for Table {
    fn needs_events(&self) -> bool {
        false
    }

    fn finish(mut self: Box<Self>, _: &Run, report: &Report) -> io::Result<()> {
        let text = summary::render(report, self.screen, self.top);
        self.out.write_all(text.as_bytes())?;
        self.out.finish()
    }
}
