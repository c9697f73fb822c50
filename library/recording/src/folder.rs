//! Where recordings lie: `DIR/run-0001/pass-1/HOST-PID-0.wmr`, with `manifest.json` in the run's
//! folder, or one `manifest-RANK.json` for each rank of a parallel job.

use crate::{Job, Manifest};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Names the folder that takes a process's file.
pub const OUTPUT_VARIABLE: &str = crate::variables::OUTPUT;
pub const EXTENSION: &str = "wmr";
const RUN_PREFIX: &str = "run-";
const PASS_PREFIX: &str = "pass-";
/// Spaces that a manifest keeps for each pass that has yet to end.
const ROOM_FOR_AN_EXIT: usize = 64;
const MAX_PASSES: u64 = 65_536;
/// Holds [`Job::key`], by which ranks find their run.
const JOB_FILE: &str = "job";
/// The extension of the file that says that a rank's program has ended.
pub const ENDED: &str = "ended";
const SUMMARY_CLAIM: &str = "summarized";

/// A run's folder, claimed by this process. No earlier run is ever touched.
#[derive(Debug)]
pub struct NewRun {
    path: PathBuf,
    manifest: PathBuf,
}

impl NewRun {
    /// Makes the next run in `folder`, or joins the one that another rank of `job` has made.
    /// Success shows that the folder is writable.
    pub fn create(folder: &Path, job: Option<&Job>) -> io::Result<Self> {
        Self::join(folder, job, |key, _| {
            job.is_some_and(|job| job.key == key).then_some(0)
        })
    }

    /// Like [`Self::create`], for keys that need not be equal. Given a run's key and folder,
    /// `distance` says whether it may be `job`'s. The nearest is joined, and of those the oldest.
    pub fn join(
        folder: &Path,
        job: Option<&Job>,
        distance: impl Fn(&str, &Path) -> Option<u32>,
    ) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let folder = folder.canonicalize()?;
        let manifest = match job {
            Some(job) => format!("manifest-{}.json", job.rank.rank),
            None => "manifest.json".into(),
        };
        let key = job.map_or("", |job| &job.key);
        loop {
            let runs = numbered(&folder, RUN_PREFIX)?;
            let mut ours = Vec::from_iter(runs.iter().filter_map(|(_, path)| {
                let its = job.and_then(|_| fs::read_to_string(path.join(JOB_FILE)).ok())?;
                Some((distance(&its, path)?, path))
            }));
            ours.sort_by_key(|(distance, _)| *distance);
            for (_, path) in ours {
                // If this rank has been here already, it is now running a later command.
                match fs::File::create_new(path.join(&manifest)) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                    claimed => return claimed.map(|_| Self::at(path.clone(), &manifest)),
                }
            }
            let number = runs.last().map_or(Some(1), |(last, _)| last.checked_add(1));
            let number = number.ok_or_else(|| io::Error::other("its run numbers are used up"))?;
            let path = folder.join(format!("{RUN_PREFIX}{number:04}"));
            if publish(&path, &manifest, key)? {
                return Ok(Self::at(path, &manifest));
            }
        }
    }

    fn at(path: PathBuf, manifest: &str) -> Self {
        let manifest = path.join(manifest);
        Self { path, manifest }
    }

    /// Whether `path`, in a run's folder, is a manifest.
    pub fn is_manifest(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("manifest") && name.ends_with(".json")
    }

    /// The run's folder, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the folder of pass `number`, from 1: the value for [`OUTPUT_VARIABLE`].
    pub fn pass(&self, number: usize) -> io::Result<PathBuf> {
        let path = self.path.join(format!("{PASS_PREFIX}{number}"));
        fs::create_dir_all(&path)?;
        Ok(path)
    }

    /// Replaces this process's manifest, in one step if there is room for a second copy.
    pub fn write_manifest(&self, manifest: &Manifest) -> io::Result<()> {
        let mut json = serde_json::to_vec_pretty(manifest)?;
        let open_passes = manifest
            .passes
            .iter()
            .filter(|pass| pass.exit.is_none())
            .count();
        json.resize(json.len() + open_passes * ROOM_FOR_AN_EXIT, b' ');
        let draft = self.manifest.with_extension("draft");
        if fs::write(&draft, &json).is_ok() {
            return fs::rename(draft, &self.manifest);
        }
        // The disk has filled up, but the old manifest's blocks are still ours.
        _ = fs::remove_file(draft);
        let file = fs::File::options().write(true).open(&self.manifest)?;
        file.write_all_at(&json, 0)?;
        file.set_len(json.len() as u64)
    }

    /// Notes that this rank has run all that it will, and returns how many ranks have.
    pub fn mark_ended(&self) -> io::Result<usize> {
        fs::write(self.manifest.with_extension(ENDED), "")?;
        Ok(with_extension(&self.path, ENDED)?.len())
    }

    /// True for only one of the ranks that ask.
    pub fn claim_summary(&self) -> io::Result<bool> {
        match fs::File::create_new(self.path.join(SUMMARY_CLAIM)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            claimed => claimed.map(|_| true),
        }
    }
}

/// Makes the folder `path` appear with its job key already inside. Of several ranks that try at
/// once, one succeeds, since a rename never replaces a folder that has files.
fn publish(path: &Path, manifest: &str, key: &str) -> io::Result<bool> {
    let (host, now) = (crate::host_name(), crate::unix_ns());
    let thread = rustix::thread::gettid().as_raw_nonzero();
    let draft = path.with_file_name(format!(".draft-{host}-{thread}-{now}"));
    fs::create_dir(&draft)?;
    // Not empty, so that on a full disk no run appears and hides the ones before it.
    let published = fs::write(draft.join(manifest), "{}")
        .and_then(|()| match key {
            "" => Ok(()),
            key => fs::write(draft.join(JOB_FILE), key),
        })
        .and_then(|()| fs::rename(&draft, path));
    let Err(error) = published else {
        return Ok(true);
    };
    fs::remove_dir_all(&draft)?;
    match error.kind() {
        ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists => Ok(false),
        _ => Err(error),
    }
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

    /// The [`crate::switch`] of each rank.
    pub fn switches(&self) -> Vec<PathBuf> {
        let switches = numbered(&self.path, crate::switch::PREFIX).unwrap_or_default();
        switches.into_iter().map(|(_, path)| path).collect()
    }

    fn load(mut self) -> io::Result<Self> {
        for (number, folder) in numbered(&self.path, PASS_PREFIX)? {
            // A pass that is missing keeps its place, since counters are planned by position.
            if (1..=MAX_PASSES).contains(&number) {
                self.passes.resize(number as usize - 1, Vec::new());
                self.passes.push(with_extension(&folder, EXTENSION)?);
            }
        }
        for path in with_extension(&self.path, "json")? {
            if !NewRun::is_manifest(&path) {
                continue;
            }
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
        self.manifests.sort_by_key(|manifest| manifest.rank);
        Ok(self)
    }
}

fn modified(path: &Path) -> Option<std::time::SystemTime> {
    path.metadata()
        .and_then(|metadata| metadata.modified())
        .ok()
}

fn with_extension(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|its| its == extension) && path.is_file());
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
