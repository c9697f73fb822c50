//! The names of the files that `wavemeter run` writes: ours, or exactly rocprofv3's.

use super::placeholders;
use anyhow::Result;
use std::path::{Path, PathBuf};
use wavemeter_analysis::{Run, RunFile};
use wavemeter_export::csv::{Destination, Topic};
use wavemeter_export::{Csv, Names, Share};

/// One execution that rocprofv3 would have made. We may have served several with one.
#[derive(Clone, Debug)]
pub struct Job {
    /// Such as `pmc_1` or `pass_2`; empty for counters from the command line.
    pub folder: String,
    pub counters: Share,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    /// One set of files for all processes and passes
    Wavemeter,
    /// That tool's directories, files and columns, for scripts that expect them
    Rocprofv3,
}

/// What rocprofv3's tracing switches ask for.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum Files {
    Kernels,
    Copies,
    Markers,
    Calls,
    Allocations,
    Stats,
}

#[derive(clap::Args, Clone, Debug, Default)]
pub struct NameArgs {
    /// In csv and rocpd, name kernels without namespaces, template arguments and parameters
    #[arg(short = 'T', long)]
    truncate_kernels: bool,

    /// In csv and rocpd, name kernels as their code object does
    #[arg(short = 'M', long)]
    mangled_kernels: bool,
}

impl NameArgs {
    pub fn names(&self) -> Names {
        match self {
            _ if self.mangled_kernels => Names::Mangled,
            _ if self.truncate_kernels => Names::Truncated,
            _ => Names::Demangled,
        }
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
pub struct LayoutArgs {
    /// How the files are arranged [default: wavemeter]
    #[arg(long)]
    layout: Option<Layout>,

    /// With --layout rocprofv3, write only these
    #[arg(long, hide = true, value_delimiter = ',')]
    files: Vec<Files>,

    #[arg(skip)]
    pub jobs: Vec<Job>,
}

impl LayoutArgs {
    pub fn is_rocprofv3(&self) -> bool {
        self.layout == Some(Layout::Rocprofv3)
    }

    /// Whether any of rocprofv3's tracing switches was given.
    pub fn wants_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Whether one of rocprofv3's switches asked for the calls or the allocations.
    pub fn wants_calls(&self) -> bool {
        self.files.contains(&Files::Calls) || self.files.contains(&Files::Allocations)
    }

    /// With no switch and no counter, rocprofv3 would write nothing; we then write everything.
    fn topics(&self, counted: bool) -> Vec<Topic> {
        let all = !counted && self.files.iter().all(|files| *files == Files::Stats);
        let topics = [
            (Files::Kernels, Topic::Kernels),
            (Files::Copies, Topic::Copies),
            (Files::Markers, Topic::Markers),
            (Files::Calls, Topic::Calls),
            (Files::Allocations, Topic::Allocations),
            (Files::Stats, Topic::Stats),
        ];
        let asked = topics.into_iter();
        let asked = asked.filter(|(files, _)| all || self.files.contains(files));
        let asked = asked.map(|(_, topic)| topic);
        asked.chain([Topic::Counters]).collect()
    }

    /// Where the files of `file`'s process go. rocprofv3 runs inside each process, so its
    /// placeholders are that process's own.
    pub fn places(
        &self,
        folder: &Path,
        template: &str,
        file: &RunFile,
    ) -> Result<Vec<Destination>> {
        let name = PathBuf::from(placeholders::expand_for(template, &file.process)?);
        let place = |job: Option<&Job>| Destination {
            prefix: folder.join(job.map_or("", |job| &job.folder)).join(&name),
            counters: (job.filter(|_| self.jobs.len() > 1)).map(|job| job.counters.clone()),
        };
        Ok(match &self.jobs[..] {
            [] => vec![place(None)],
            jobs => jobs.iter().map(Some).map(place).collect(),
        })
    }

    pub fn csv(&self, run: &Run, folder: &Path, template: &str, names: Names) -> Result<Csv> {
        let mut places = std::collections::HashMap::new();
        for file in run.files.iter().rev() {
            places.insert(file.role, self.places(folder, template, file)?);
        }
        let topics = self.topics(run.selection.outputs().next().is_some());
        let places = move |file: &RunFile| places[&file.role].clone();
        Ok(Csv::as_rocprofv3(places, topics, names))
    }
}
