//! Writes a run in the formats that other programs read. Any number of them share one pass.

mod csv;
mod json;
mod output;
mod pftrace;

pub use csv::Csv;
pub use json::{Json, to_json};
pub use output::{Output, create, with_suffix};
pub use pftrace::Pftrace;

use std::io;
use wavemeter_analysis::{Context, Event, Report, Run};

/// The writer of one format.
pub trait Exporter {
    /// False for a format that is made from the report alone.
    fn needs_events(&self) -> bool {
        true
    }

    fn event(&mut self, _context: Context, _event: Event) -> io::Result<()> {
        Ok(())
    }

    fn finish(&mut self, report: &Report) -> io::Result<()>;
}

/// Reads `run` once for all `exporters`.
pub fn write(run: &Run, exporters: &mut [Box<dyn Exporter>]) -> io::Result<Report> {
    let report = match exporters.iter().any(|its| its.needs_events()) {
        true => run.read(|context, event| {
            let mut all = exporters.iter_mut();
            all.try_for_each(|exporter| exporter.event(context, event))
        })?,
        false => run.report()?,
    };
    for exporter in exporters {
        exporter.finish(&report)?;
    }
    Ok(report)
}
