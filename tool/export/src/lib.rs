//! Writes a run in the formats that other programs read.
//!
//! ```
//! use wavemeter_analysis::Run;
//! use wavemeter_export::{Output, Pftrace, write};
//!
//! # let recording = concat!(env!("CARGO_MANIFEST_DIR"), "/../../library/recording/tests/fixtures/version-1");
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("app.pftrace");
//! let run = Run::open(recording)?;
//! write(&run, Box::new(Pftrace::new(Output::create(&path)?)))?;
//! # assert!(path.metadata()?.len() > 1000);
//! # Ok::<_, std::io::Error>(())
//! ```
//!
//! - **One pass** serves any number of formats, and none keeps the records in memory.
//! - **A file is whole or absent**, whatever goes wrong.
//! - **The program's text stays text** in a spreadsheet, a page, a query and a terminal.

mod agent;
pub mod csv;
mod folded;
mod html;
mod json;
mod output;
mod pftrace;
mod rocpd;
mod rocprof;
mod share;
mod titles;

pub use csv::{Csv, RocprofResults};
pub use folded::Folded;
pub use html::{Html, write_diff_page};
pub use json::{Json, to_json};
pub use output::{Output, with_suffix};
pub use pftrace::Pftrace;
pub use rocpd::Rocpd;
pub use rocprof::Names;
pub use share::Share;

use std::io;
use wavemeter_analysis::{Context, Error, Event, Report, Run};

/// The writer of one format.
pub trait Exporter {
    /// False for a format that is made from the report alone.
    fn needs_events(&self) -> bool {
        true
    }

    fn event(&mut self, _context: Context, _event: Event) -> io::Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>, run: &Run, report: &Report) -> io::Result<()>;
}

/// Stops at the first error.
pub fn write(run: &Run, mut exporter: Box<dyn Exporter>) -> io::Result<Report> {
    let report = match exporter.needs_events() {
        true => run.read(|context, event| exporter.event(context, event))?,
        false => run.report()?,
    };
    exporter.finish(run, &report)?;
    Ok(report)
}

/// Reads `run` once for all `exporters`. One that fails costs neither the others nor the report,
/// and its error comes back beside that.
pub fn write_all(
    run: &Run,
    mut exporters: Vec<Box<dyn Exporter>>,
) -> Result<(Report, Vec<io::Error>), Error> {
    let mut errors = Vec::new();
    let report = match exporters.iter().any(|its| its.needs_events()) {
        true => run.read(|context, event| {
            exporters.retain_mut(|exporter| {
                let written = exporter.event(context, event);
                written.map_err(|error| errors.push(error)).is_ok()
            });
            Ok::<_, Error>(())
        })?,
        false => run.report()?,
    };
    let finished = exporters.into_iter().map(|it| it.finish(run, &report));
    errors.extend(finished.filter_map(Result::err));
    Ok((report, errors))
}
