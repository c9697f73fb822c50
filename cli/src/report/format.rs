//! The formats, and the one place that chooses a writer for each.

use super::DEFAULT_TOP;
use crate::screen::Screen;
use crate::summary;
use anyhow::{Result, bail};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use wavemeter_analysis::Report;
use wavemeter_export::{Csv, Exporter, Json, Pftrace, create, with_suffix};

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
}

/// Where a format goes.
pub enum Target {
    Stdout,
    File(PathBuf),
    /// The start of the files' names, to which each format adds its own ending.
    Prefix(PathBuf),
}

impl Format {
    /// Text goes to stdout unless it is sent elsewhere.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Table | Self::Json)
    }

    /// A table shows its `top` rows.
    pub fn exporter(self, target: &Target, top: Option<usize>) -> Result<Box<dyn Exporter>> {
        let stream = |extension| -> Result<Box<dyn Write>> {
            let file = |path: &Path| Ok(Box::new(create(path)?) as _);
            match target {
                Target::Stdout if !self.is_text() && io::stdout().is_terminal() => {
                    bail!("a trace is binary; redirect it, or give -o a file")
                }
                Target::Stdout => Ok(Box::new(BufWriter::new(io::stdout()))),
                Target::File(path) => file(path),
                Target::Prefix(it) => file(&with_suffix(it, &format!("_results.{extension}"))),
            }
        };
        Ok(match (self, target) {
            (Self::Table, _) => Box::new(Table {
                out: stream("txt")?,
                screen: match target {
                    Target::Stdout => Screen::of(&io::stdout()),
                    _ => Screen::file(),
                },
                top: top.unwrap_or(DEFAULT_TOP),
            }),
            (Self::Json, _) => Box::new(Json(stream("json")?)),
            (Self::Csv, Target::Prefix(prefix)) => Box::new(Csv::new(prefix)?),
            (Self::Csv, _) => bail!("csv is several files; give -o a folder"),
            (Self::Pftrace, _) => Box::new(Pftrace::new(stream("pftrace")?)),
        })
    }
}

struct Table {
    out: Box<dyn Write>,
    screen: Screen,
    top: usize,
}

impl Exporter for Table {
    fn needs_events(&self) -> bool {
        false
    }

    fn finish(&mut self, report: &Report) -> io::Result<()> {
        let text = summary::render(report, self.screen, self.top);
        super::finish(&mut self.out, &text)
    }
}
