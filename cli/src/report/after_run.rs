//! What `wavemeter run` does once the program has ended: the summary, and any exports.

use super::format::{Format, Target};
use super::{DEFAULT_TOP, placeholders, progress};
use crate::screen::Screen;
use crate::summary;
use anyhow::{Result, anyhow};
use clap::ValueEnum;
use std::path::Path;
use wavemeter_analysis::{Report, Run};
use wavemeter_recording::Rank;
use wavemeter_recording::folder::NewRun;

/// rocprofv3's.
const DEFAULT_PREFIX: &str = "%hostname%/%pid%";

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Exports {
    /// Also write the results in these formats, under the output folder
    #[arg(short = 'f', long, value_name = "FORMAT", num_args = 1.., value_delimiter = ',', ignore_case = true)]
    output_format: Vec<Format>,

    /// The prefix of those files' names, with placeholders such as %pid% and %rank%
    /// [default: %hostname%/%pid%]
    #[arg(short = 'o', long, value_name = "PREFIX")]
    output_file: Option<String>,
}

impl Exports {
    /// Takes from a job file what the command line leaves open.
    pub fn or_from_job(&mut self, formats: &[String], output_file: Option<&str>) -> Result<()> {
        let parse = |name: &String| {
            Format::from_str(name, true).map_err(|_| {
                anyhow!("unknown output format `{name}`; use csv, json, pftrace or table")
            })
        };
        if self.output_format.is_empty() {
            self.output_format = formats.iter().map(parse).collect::<Result<_>>()?;
        }
        self.output_file = self.output_file.take().or(output_file.map(String::from));
        Ok(())
    }

    /// Finds a bad placeholder before the program has spent its time.
    pub fn check(&self, command: &[String]) -> Result<()> {
        self.template().map_or(Ok(()), |template| {
            placeholders::expand(&template, command).map(drop)
        })
    }

    fn template(&self) -> Option<String> {
        self.output_file
            .clone()
            .or_else(|| std::env::var("ROCPROF_OUTPUT_FILE_NAME").ok())
    }

    /// Reads `recorded` once, writing every format, and returns the report.
    fn write(&self, recorded: &Run, prefix: &Path) -> Result<Report> {
        // A name with no format asks for files all the same.
        let default = self.output_format.is_empty() && self.output_file.is_some();
        let wanted =
            |format| self.output_format.contains(&format) || (default && format == Format::Csv);
        let target = Target::Prefix(prefix.into());
        let formats = Format::value_variants()
            .iter()
            .copied()
            .filter(|it| wanted(*it));
        let exporters = formats.map(|format| format.exporter(&target, Some(usize::MAX)));
        let mut exporters = exporters.collect::<Result<Vec<_>>>()?;
        let report = wavemeter_export::write(recorded, &mut exporters)?;
        if !exporters.is_empty() {
            crate::say(format_args!("wrote {}_*", prefix.display()));
        }
        Ok(report)
    }
}

/// Prints the summary of `run` on stderr and writes `exports` under `folder`.
///
/// In a parallel job, the rank that ends last does this for all. If the files' prefix differs from
/// rank to rank, each rank exports its own part instead.
pub fn after_run(run: &NewRun, exports: &Exports, folder: &Path, command: &[String]) -> Result<()> {
    let template = exports.template();
    let prefix = folder.join(placeholders::expand(
        template.as_deref().unwrap_or(DEFAULT_PREFIX),
        command,
    )?);
    let mut exports = Some(exports);
    let mut outcome = Ok(());
    if let Some(Rank { rank, size }) = Rank::from_env().filter(|rank| rank.size != 1) {
        let per_rank =
            template.is_some_and(|template| placeholders::is_per_rank(&template, command));
        if let Some(exports) = exports.take_if(|_| per_rank) {
            let mut own = Run::open(run.path())?;
            own.keep_rank(rank);
            outcome = exports.write(&own, &prefix).map(drop);
        }
        if !is_last(run, size)? {
            return outcome;
        }
    }
    let mut recorded = Run::open(run.path())?;
    progress::watch(&mut recorded);
    if let Ok(here) = std::env::current_dir()
        && let Ok(relative) = run.path().strip_prefix(here)
    {
        recorded.folder.path = relative.into();
    }
    let exported = exports
        .map(|exports| exports.write(&recorded, &prefix))
        .transpose();
    // An export that fails must not cost the summary too.
    let exported = exported.unwrap_or_else(|error| {
        outcome = Err(error);
        None
    });
    let report = exported.map_or_else(|| recorded.report(), Ok)?;
    let stderr = std::io::stderr();
    let summary = summary::render(&report, Screen::of(&stderr), DEFAULT_TOP);
    super::finish(stderr, &format!("\n{summary}"))?;
    outcome
}

/// Whether every rank has ended, and no other has taken on the summary.
fn is_last(run: &NewRun, size: u32) -> Result<bool> {
    let ended = run.mark_ended()?;
    Ok(match size {
        // Nobody can know who is last, so each rank reports what there is.
        0 => true,
        _ => ended >= size as usize && run.claim_summary()?,
    })
}
