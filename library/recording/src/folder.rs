//! Where recordings lie: `DIR/run-0001/pass-1/HOST-PID-0.wmr`, with `manifest.json` in the run's
//! directory. Each rank of a job has a `manifest-RANK.json`, until all become one `manifests.json`.

mod new_run;

pub use new_run::{JOB_FILE, NewRun};

use crate::Manifest;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// Names the directory that takes a process's file.
pub const OUTPUT_VARIABLE: &str = crate::variables::OUTPUT;
pub const EXTENSION: &str = "wmr";
const RUN_PREFIX: &str = "run-";
const PASS_PREFIX: &str = "pass-";
const MAX_PASSES: u64 = 65_536;
/// The manifests of a job whose ranks have all ended, as a list.
const ALL_MANIFESTS: &str = "manifests.json";

/// Makes a directory, and any that lead to it, that only its owner can enter.
pub fn create_private(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
}

/// The files of a run that exists.
#[derive(Debug, Default)]
pub struct Run {
    pub path: PathBuf,
    /// How many runs there were to choose from.
    pub among: usize,
    /// In order of rank. There is none if the processes were started by hand.
    pub manifests: Vec<Manifest>,
    /// Manifests that could not be read, with the reason.
    pub unreadable: Vec<(PathBuf, io::Error)>,
    /// The processes' files, for each pass that began.
    pub passes: Vec<Vec<PathBuf>>,
}

/// The runs that `folder` holds, the oldest first.
pub fn runs(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let runs = numbered(folder, RUN_PREFIX)?.into_iter();
    Ok(runs.map(|(_, path)| path).collect())
}

impl Run {
    /// Opens a folder of runs (the newest is taken), a run, a folder of files, or one file.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut run = Self {
            path: path.into(),
            among: 1,
            ..Self::default()
        };
        if !path.metadata()?.is_dir() {
            run.passes.push(vec![path.into()]);
            return Ok(run);
        }
        let loose = with_extension(path, EXTENSION)?;
        let runs = numbered(path, RUN_PREFIX)?;
        if let Some((_, newest)) = runs.last() {
            run.among = runs.len() + usize::from(!loose.is_empty());
            if loose.iter().all(|file| modified(file) < modified(newest)) {
                run.path.clone_from(newest);
                return run.load();
            }
        }
        if loose.is_empty() {
            return run.load();
        }
        run.passes.push(loose);
        Ok(run)
    }

    /// The [`crate::switch`] of each rank that may still be running.
    pub fn switches(&self) -> Vec<PathBuf> {
        let switches = numbered(&self.path, crate::switch::PREFIX).unwrap_or_default();
        switches.into_iter().map(|(_, path)| path).collect()
    }

    fn load(mut self) -> io::Result<Self> {
        self.find_passes()?;
        self.read_manifests()?;
        Ok(self)
    }

    fn find_passes(&mut self) -> io::Result<()> {
        for (number, folder) in numbered(&self.path, PASS_PREFIX)? {
            // A pass that is missing keeps its place, since counters are planned by position.
            if (1..=MAX_PASSES).contains(&number) {
                self.passes.resize(number as usize - 1, Vec::new());
                self.passes.push(with_extension(&folder, EXTENSION)?);
            }
        }
        Ok(())
    }

    fn read_manifests(&mut self) -> io::Result<()> {
        for path in manifests_in(&self.path)? {
            let read = fs::read(&path).and_then(|bytes| match bytes.is_empty() {
                // The rank has claimed its place and written nothing yet.
                true => Ok(Manifest::default()),
                false => Ok(serde_json::from_slice(&bytes)?),
            });
            match read {
                Ok(manifest) => self.manifests.push(manifest),
                Err(error) => self.unreadable.push((path, error)),
            }
        }
        // This comes second, as the last rank may be merging them just now.
        let path = self.path.join(ALL_MANIFESTS);
        match fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
            Ok(all) => (self.manifests, self.unreadable) = (all, Vec::new()),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => self.unreadable.push((path, error)),
        }
        self.manifests = self.manifests.drain(..).map(Manifest::masked).collect();
        self.manifests.sort_by_key(|manifest| manifest.rank);
        Ok(())
    }
}

/// The manifests that are files of their own.
fn manifests_in(run: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = with_extension(run, "json")?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("manifest") && name != ALL_MANIFESTS
    });
    Ok(paths)
}

fn modified(path: &Path) -> Option<std::time::SystemTime> {
    path.metadata()
        .and_then(|metadata| metadata.modified())
        .ok()
}

fn with_extension(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        // The listing has the type, which spares a shared file system a call for each file.
        let is_file = || entry.file_type().is_ok_and(|it| it.is_file()) || path.is_file();
        if path.extension().is_some_and(|its| its == extension) && is_file() {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

/// The entries of `folder` that are named `prefix` and a number, in order of that number.
fn numbered(folder: &Path, prefix: &str) -> io::Result<Vec<(u64, PathBuf)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let number = name
            .to_str()
            .and_then(|name| name.strip_prefix(prefix)?.parse().ok());
        found.extend(number.map(|number| (number, entry.path())));
    }
    found.sort();
    Ok(found)
}
