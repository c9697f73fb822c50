//! rocprofv3's files in place of a recording.

use super::format::Target;
use anyhow::{Result, bail};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use wavemeter_analysis::{Error, Run};
use wavemeter_import::{Import, ImportedRun};
use wavemeter_recording::{folder, reader::ReadError};

/// Converts the newest `most` runs at `path`, unless it holds a recording of ours.
pub fn convert(path: &Path, most: usize) -> Result<Option<Import>> {
    // This spares a job's thousands of files being opened twice.
    if path.is_dir() && folder::Run::open(path).is_ok_and(|run| !run.passes.is_empty()) {
        return Ok(None);
    }
    let is_foreign = match Run::open(path) {
        _ if path.extension().is_some_and(|its| its == folder::EXTENSION) => false,
        Err(Error::Empty(_)) => true,
        Err(Error::File { cause, .. }) => path.is_file() && !matches!(cause, ReadError::Version(_)),
        _ => false,
    };
    match is_foreign {
        true => Ok(wavemeter_import::convert(path, most)?),
        false => Ok(None),
    }
}

/// The run, under the name of the file that it came from.
pub fn open(imported: &ImportedRun, among: usize) -> Result<Run> {
    let mut run = Run::open(&imported.recording)?;
    (run.folder.path, run.folder.among) = (imported.source.clone(), among);
    Ok(run)
}

/// Our files are named like rocprofv3's, and must not replace those that they are made from.
pub fn spare_sources(import: &Import, target: &Target) -> Result<()> {
    let identity = |path: &Path| {
        Path::new(".")
            .join(path)
            .metadata()
            .ok()
            .map(|it| (it.dev(), it.ino()))
    };
    let is_same = |a: &Path, b: &Path| identity(a).is_some() && identity(a) == identity(b);
    let is_at_risk = |source: &&std::path::PathBuf| match target {
        Target::Stdout => false,
        Target::File(path) => is_same(path, source),
        Target::Prefix(prefix) => is_same(&prefix.with_file_name(""), &source.with_file_name("")),
    };
    if let Some(source) = import.files.iter().find(is_at_risk) {
        bail!(
            "that could overwrite {}; give -o another path",
            source.display()
        );
    }
    Ok(())
}
