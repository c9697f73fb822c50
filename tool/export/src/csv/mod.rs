//! rocprofv3's CSV files, with its columns in its order.

mod agents;
mod results;
mod rows;
mod set;
mod sheet;
mod stats;
mod untimed;

pub use results::RocprofResults;

use crate::output::Draft;
use crate::{Exporter, Names, Share};
use rows::Rows;
use rustc_hash::FxHashMap;
use set::Set;
use sheet::{Form, Sheet};
use std::io;
use std::path::{Path, PathBuf};
use wavemeter_analysis::{Context, Event, Report, Run, RunFile};

/// What a file is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Kernels,
    Copies,
    Markers,
    Calls,
    Allocations,
    Counters,
    /// The statistics of the other topics.
    Stats,
}

/// Where the rows of one process go.
#[derive(Clone, Debug)]
pub struct Destination {
    /// The start of the files' names. Processes with the same one share their files.
    pub prefix: PathBuf,
    /// The counter values that belong there, if not all do.
    pub counters: Option<Share>,
}

type Places = dyn Fn(&RunFile) -> Vec<Destination>;

pub struct Csv {
    places: Box<Places>,
    /// `None` for our own layout: every file, and our columns after rocprofv3's.
    topics: Option<Vec<Topic>>,
    rows: Rows,
    sets: Vec<Set>,
    by_prefix: FxHashMap<PathBuf, usize>,
    /// The sets of each process, by its role, so that later passes join the first.
    by_role: FxHashMap<usize, Vec<usize>>,
    current: Vec<usize>,
}

impl Csv {
    /// One set of files for all processes.
    pub fn new(prefix: &Path, names: Names) -> Self {
        let place = Destination {
            prefix: prefix.into(),
            counters: None,
        };
        let only = place.clone();
        let mut csv = Self::as_rocprofv3(move |_| vec![only.clone()], Vec::new(), names);
        csv.topics = None;
        csv.set(place);
        csv
    }

    /// Only rocprofv3's columns, only the files of `topics`, and none without a row.
    pub fn as_rocprofv3(
        places: impl Fn(&RunFile) -> Vec<Destination> + 'static,
        topics: Vec<Topic>,
        names: Names,
    ) -> Self {
        Self {
            places: Box::new(places),
            topics: Some(topics),
            rows: Rows::new(names),
            sets: Vec::new(),
            by_prefix: FxHashMap::default(),
            by_role: FxHashMap::default(),
            current: Vec::new(),
        }
    }

    fn set(&mut self, place: Destination) -> usize {
        let known = self.by_prefix.entry(place.prefix.clone());
        *known.or_insert_with(|| {
            self.sets.push(Set::new(place, self.topics.clone()));
            self.sets.len() - 1
        })
    }

    fn begin(&mut self, file: &RunFile) {
        if !self.by_role.contains_key(&file.role) {
            let places = (self.places)(file).into_iter();
            let sets = places.map(|place| self.set(place)).collect();
            self.by_role.insert(file.role, sets);
        }
        self.current.clone_from(&self.by_role[&file.role]);
    }
}

impl Exporter for Csv {
    fn event(&mut self, context: Context, event: Event) -> io::Result<()> {
        if let Event::Begin = event {
            self.begin(context.source.file);
        }
        let mut sets = self.current.iter();
        sets.try_for_each(|set| self.rows.add(&mut self.sets[*set], context, event))
    }

    /// No file appears until all are whole. An earlier export's file that this one lacks goes.
    fn finish(self: Box<Self>, _: &Run, report: &Report) -> io::Result<()> {
        let mut files = Vec::new();
        for set in self.sets {
            if self.topics.is_none() {
                files.push(findings(&set.place.prefix, report)?);
            }
            files.extend(set.close(report, self.rows.names)?);
        }
        files.into_iter().try_for_each(|file| match file {
            Ok(draft) => draft.publish(),
            Err(stale) => std::fs::remove_file(stale).or(Ok(())),
        })
    }
}

fn findings(prefix: &Path, report: &Report) -> io::Result<Result<Draft, PathBuf>> {
    let form = Form {
        kind: "findings",
        columns: "Code,Subject,Gain_Ns,Site,Message,Remedy",
        ours: "",
    };
    let mut sheet = Sheet::new(prefix, &form, false);
    for finding in &report.findings {
        let site = finding.site.as_ref().map(ToString::to_string);
        sheet.row(
            |row| {
                row.text(finding.code).text(&finding.subject);
                row.number(finding.gain_ns).text(&site.unwrap_or_default());
                row.text(&finding.message).text(&finding.remedy)
            },
            |row| row,
        )?;
    }
    sheet.close(true)
}
