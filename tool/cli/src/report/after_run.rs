//! What `wavemeter run` does once the program has ended: the summary, and any exports.

use super::format::{Format, Style, Target};
use super::layout::{LayoutArgs, NameArgs};
use super::{placeholders, progress};
use crate::screen::Screen;
use crate::summary;
use anyhow::{Result, anyhow, bail};
use clap::ValueEnum;
use std::path::{Path, PathBuf};
use wavemeter_analysis::text::count;
use wavemeter_analysis::{Report, Run};
use wavemeter_export::{Exporter, RocprofResults};
use wavemeter_recording::folder::NewRun;
use wavemeter_recording::{Rank, is_being_written, sharing};

/// rocprofv3's.
const DEFAULT_PREFIX: &str = "%hostname%/%pid%";
/// In the run of a job, this file holds the prefix that its exports were given.
const EXPORTS_NAME: &str = "exports";

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Exports {
    /// Also write the results in these formats, under the output directory
    #[arg(short = 'f', long, value_name = "FORMAT", num_args = 1.., value_delimiter = ',', ignore_case = true)]
    output_format: Vec<Format>,

    /// The prefix of those files' names, with placeholders such as %pid% and %rank%
    /// [default: %hostname%/%pid%]. NAME.csv is that file, as rocprof writes it
    #[arg(short = 'o', long, value_name = "PREFIX")]
    output_file: Option<String>,

    #[command(flatten)]
    pub layout: LayoutArgs,

    #[command(flatten)]
    names: NameArgs,
}

impl Exports {
    /// Takes from a job file what the command line leaves open.
    pub fn or_from_job(&mut self, formats: &[String], output_file: Option<&str>) -> Result<()> {
        let parse = |name: &String| {
            Format::from_str(name, true).map_err(|_| {
                anyhow!(
                    "unknown output format `{name}`; use csv, html, json, pftrace, rocpd, rocprof or table"
                )
            })
        };
        if self.output_format.is_empty() {
            self.output_format = formats.iter().map(parse).collect::<Result<_>>()?;
        }
        self.output_file = self.output_file.take().or(output_file.map(String::from));
        Ok(())
    }

    /// Whether the user asked for a trace, which should have every launch.
    pub fn wants_trace(&self) -> bool {
        !self.formats().is_empty() || self.layout.wants_files()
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

    /// `rocprof -o x.csv` names a file, where rocprofv3 and we take a prefix.
    fn names_rocprofs_file(&self) -> bool {
        let name = self
            .output_file
            .as_deref()
            .filter(|_| !self.layout.is_rocprofv3());
        name.and_then(|name| Format::of_name(name.as_ref())) == Some(Format::Rocprof)
    }

    /// A name, a layout or a trace of calls with no format asks for files all the same.
    fn formats(&self) -> Vec<Format> {
        let is_rocprof = self.names_rocprofs_file();
        let has_prefix = self.output_file.is_some() && !is_rocprof;
        let implied = has_prefix || self.layout.is_rocprofv3() || self.layout.wants_calls();
        let wanted = |format: &Format| match &self.output_format[..] {
            _ if is_rocprof && *format == Format::Rocprof => true,
            [] => implied && *format == Format::Csv,
            formats => formats.contains(format),
        };
        let all = Format::value_variants().iter().copied();
        all.filter(wanted).collect()
    }

    /// The writers of `format`: one, or in rocprofv3's layout one for each job's folder.
    fn exporters(&self, format: Format, run: &Run, to: &Folder) -> Result<Vec<Box<dyn Exporter>>> {
        let (top, names) = (Some(usize::MAX), self.names.names());
        let at = |prefix, counters| {
            format.exporter(
                &Target::Prefix(prefix),
                Style {
                    top,
                    names,
                    counters,
                },
            )
        };
        match run.files.first().filter(|_| self.layout.is_rocprofv3()) {
            None if format == Format::Rocprof && self.names_rocprofs_file() => {
                Ok(vec![Box::new(RocprofResults::new(&to.name, names))])
            }
            None => Ok(vec![at(to.prefix.clone(), None)?]),
            Some(_) if format == Format::Csv => {
                let csv = self.layout.csv(run, to.path, &to.template, names)?;
                Ok(vec![Box::new(csv)])
            }
            Some(first) => {
                let places = self.layout.places(to.path, &to.template, first)?;
                places
                    .into_iter()
                    .map(|place| at(place.prefix, place.counters))
                    .collect()
            }
        }
    }

    /// Reads `run` once, writing every format that can be written, and returns the report.
    fn write(&self, run: &Run, to: &Folder, failures: &mut Vec<String>) -> Result<Report> {
        let mut exporters = Vec::new();
        for format in self.formats() {
            match self.exporters(format, run, to) {
                Ok(more) => exporters.extend(more),
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        let begun = exporters.len();
        let (report, errors) = wavemeter_export::write_all(run, exporters)?;
        match begun - errors.len() {
            0 => {}
            _ if self.layout.is_rocprofv3() => crate::say(format_args!(
                "wrote rocprofv3's files under {}, except any without a row",
                to.path.display()
            )),
            _ if self.names_rocprofs_file() => {
                let (name, stats) = (to.name.display(), RocprofResults::stats_path(&to.name));
                let more = (begun > 1).then(|| format!(", and {}_*", to.prefix.display()));
                let more = more.unwrap_or_default();
                crate::say(format_args!("wrote {name} and {}{more}", stats.display()));
            }
            _ => crate::say(format_args!("wrote {}_*", to.prefix.display())),
        }
        failures.extend(errors.iter().map(ToString::to_string));
        Ok(report)
    }
}

/// Where the files go.
struct Folder<'a> {
    path: &'a Path,
    template: String,
    /// The template with its placeholders filled in.
    name: PathBuf,
    prefix: PathBuf,
}

/// What the launcher knows of the run's warnings.
#[derive(Default)]
pub struct Remarks {
    /// The user has seen these.
    pub said: Vec<String>,
    /// These hold only at this moment, and so are in no file.
    pub unsaid: Vec<String>,
}

impl Remarks {
    fn amend(&self, report: &mut Report) {
        // The cause that the recordings suggest for their emptiness may not be the true one.
        let guess = report.empty.take_if(|_| !self.unsaid.is_empty());
        let warnings = &mut report.warnings;
        warnings.retain(|text| !self.said.contains(text) && Some(text) != guess.as_ref());
        warnings.extend_from_slice(&self.unsaid);
        if !self.said.is_empty() {
            let said = count(self.said.len() as u64, "more warning");
            warnings.push(format!("see {said} above"));
        }
    }
}

/// The exports of a run, which go under `folder`, and its summary.
///
/// In a parallel job, one rank sums up and exports for all. If the files' prefix differs from rank
/// to rank, each rank exports its own part instead.
pub struct AfterRun<'a> {
    pub exports: &'a Exports,
    pub folder: &'a Path,
    pub command: &'a [String],
}

impl AfterRun<'_> {
    pub fn export_own_part(&self, run: &NewRun) -> Result<()> {
        let Some(rank) = job_rank().filter(|_| self.is_per_rank()) else {
            return Ok(());
        };
        let mut own = Run::of(run.own_part()?)?;
        own.keep_launched_by(rank);
        let mut failures = Vec::new();
        self.exports
            .write(&own, &self.destination(run)?, &mut failures)?;
        conclude(run, &failures)
    }

    /// Prints the summary on stderr.
    pub fn sum_up(&self, run: &NewRun, remarks: &Remarks) -> Result<()> {
        let mut recorded = Run::open(run.path())?;
        progress::watch(&mut recorded);
        if let Ok(here) = std::env::current_dir()
            && let Ok(relative) = run.path().strip_prefix(here)
        {
            recorded.folder.path = relative.into();
        }
        let mut failures = Vec::new();
        let mut report = match self.is_per_rank() {
            true => recorded.report()?,
            false => (self.exports).write(&recorded, &self.destination(run)?, &mut failures)?,
        };
        // A process that was killed has left its file write-protected.
        for file in recorded.files.iter().filter(|file| file.finished.is_none()) {
            if !is_being_written(&file.path, &file.process) {
                sharing::unprotect(&file.path);
            }
        }
        remarks.amend(&mut report);
        let stderr = std::io::stderr();
        let summary = summary::render(&report, Screen::of(&stderr), None);
        super::finish(stderr, &format!("\n{summary}"))?;
        conclude(run, &failures)
    }

    fn is_per_rank(&self) -> bool {
        let template = self.exports.template().filter(|_| job_rank().is_some());
        template.is_some_and(|template| placeholders::is_per_rank(&template, self.command))
    }

    fn destination(&self, run: &NewRun) -> Result<Folder<'_>> {
        let template = self.exports.template().unwrap_or(DEFAULT_PREFIX.into());
        let mut name = placeholders::expand(&template, self.command)?;
        // A rank that starts late sums the job up again, and its files must replace the first ones.
        if job_rank().is_some() && !self.is_per_rank() && !self.exports.formats().is_empty() {
            let kept = run.path().join(EXPORTS_NAME);
            _ = crate::run::write_once(&kept, name.as_bytes());
            name = std::fs::read_to_string(kept).unwrap_or(name);
        }
        Ok(Folder {
            path: self.folder,
            prefix: self.folder.join(&name),
            name: name.into(),
            template,
        })
    }
}

fn job_rank() -> Option<Rank> {
    Rank::from_env().filter(|rank| rank.size != 1)
}

fn conclude(run: &NewRun, failures: &[String]) -> Result<()> {
    if !failures.is_empty() {
        let (failures, run) = (failures.join("; "), run.path().display());
        bail!(
            "{failures}. The recording is kept: `wavemeter report {run} -f FORMAT -o PATH` tries again"
        );
    }
    Ok(())
}
