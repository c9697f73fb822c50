//! Turns rocprofv3's CSV, JSON and rocpd files into temporary recordings, which the analysis then
//! reads like any other.
//!
//! - **A file is known by its contents**, and a column by its name, since both vary by release.
//! - **Records pass through a temporary database.** It sorts them and joins each command to its
//!   call and its counters, so memory grows with distinct names and not with records.
//! - **Nothing is invented.** These files have no wait lists, call sites or exit status, so the
//!   recordings have none.
//! - **Not read:** calls of HSA and RCCL, allocations, PC samples and thread traces.

mod counters;
mod csv;
mod database;
mod files;
mod json;
mod kernels;
mod rows;
mod runs;
mod stage;
mod write;

use files::Format;
use stage::Stage;
use std::path::{Path, PathBuf};

/// The directory, beside the files, that reports of them go to. It is never imported from.
pub const REPORTS: &str = "wavemeter-reports";

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {path}: {cause}")]
pub struct Error {
    path: PathBuf,
    cause: String,
}

impl Error {
    fn at<E: ToString>(path: &Path) -> impl FnOnce(E) -> Self {
        |cause| Self {
            path: path.into(),
            cause: cause.to_string(),
        }
    }
}

/// The recordings last as long as this does.
pub struct Import {
    /// The oldest first.
    pub runs: Vec<ImportedRun>,
    /// How many runs the files hold.
    pub among: usize,
    /// Every file that was read.
    pub files: Vec<PathBuf>,
    _directory: tempfile::TempDir,
}

pub struct ImportedRun {
    pub recording: PathBuf,
    /// One of the files that it came from.
    pub source: PathBuf,
}

/// Converts the newest `most` runs in a directory, or the one that a file belongs to. Gives `None`
/// for a directory that has no file of rocprofv3's.
pub fn convert(path: &Path, most: usize) -> std::result::Result<Option<Import>, Error> {
    let groups = files::find(path)?;
    if groups.is_empty() {
        return Ok(None);
    }
    let mut stage = Stage::new().map_err(Error::at(path))?;
    for group in &groups {
        stage.begin_group(group);
        for (file, format) in &group.files {
            match format {
                Format::Csv(header) => csv::read(file, header, &mut stage),
                Format::Json => json::read(file, &mut stage),
                Format::Database => database::read(file, &mut stage),
            }
            .map_err(Error::at(file))?;
        }
    }
    let mut finish = || -> Result<Import> {
        stage.close()?;
        let all = runs::group(&stage.processes);
        if all.is_empty() {
            return Err("it holds no launch, copy, HIP call or range; \
                        give rocprofv3 --kernel-trace or --runtime-trace"
                .into());
        }
        let directory = tempfile::tempdir()?;
        let newest = all[all.len().saturating_sub(most)..].iter();
        let runs = newest.map(|passes| write::run(&stage, passes, directory.path()));
        let files = groups.iter().flat_map(|group| &group.files);
        Ok(Import {
            runs: runs.collect::<Result<_>>()?,
            among: all.len(),
            files: files.map(|(path, _)| path.clone()).collect(),
            _directory: directory,
        })
    };
    finish().map(Some).map_err(Error::at(path))
}
