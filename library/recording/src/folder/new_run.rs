//! A run's directory as the launcher makes and writes it.

use super::{ALL_MANIFESTS, PASS_PREFIX, RUN_PREFIX, Run, create_private, manifests_in, numbered};
use crate::{Job, Manifest, sharing, writers};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Spaces that a manifest keeps for each pass that has yet to end.
const ROOM_FOR_AN_EXIT: usize = 64;
/// btrfs keeps a smaller file with its metadata, where it cannot be overwritten on a full disk.
const BLOCK: usize = 4096;
/// Holds [`Job::key`], by which ranks find their run.
pub const JOB_FILE: &str = "job";

/// A run's directory, claimed by this process. No earlier run is ever touched.
#[derive(Debug)]
pub struct NewRun {
    path: PathBuf,
    /// The same directory, whatever it is renamed to.
    directory: File,
    manifest: String,
}

impl NewRun {
    /// Makes the next run in `folder`, or joins the one that another rank of `job` has made.
    /// Success shows that the directory is writable.
    pub fn create(folder: &Path, job: Option<&Job>) -> io::Result<Self> {
        let distance = |key: &str, _: &Path| job.is_some_and(|job| job.key == key).then_some(0);
        Self::join(folder, job, distance, |_| Ok(()))
    }

    /// Like [`Self::create`], for keys that need not be equal. Given a run's key and directory,
    /// `distance` says whether it may be `job`'s. The nearest is joined, and of those the oldest.
    ///
    /// `enter` is called on a directory before other ranks can see this one's manifest in it. If it
    /// fails with `AlreadyExists`, the place is taken.
    pub fn join(
        folder: &Path,
        job: Option<&Job>,
        distance: impl Fn(&str, &Path) -> Option<u32>,
        mut enter: impl FnMut(&Path) -> io::Result<()>,
    ) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let folder = folder.canonicalize()?;
        let manifest = match job {
            Some(job) => format!("manifest-{}.json", job.rank.rank),
            None => "manifest.json".into(),
        };
        let mut claim = |run: &Path| {
            enter(run)?;
            // Not empty, so that on a full disk no run appears and hides the ones before it.
            File::create_new(run.join(&manifest))?.write_all(b"{}")
        };
        loop {
            let runs = numbered(&folder, RUN_PREFIX)?;
            let mut ours = Vec::from_iter(runs.iter().filter_map(|(_, path)| {
                let its = job.and_then(|_| fs::read_to_string(path.join(JOB_FILE)).ok())?;
                Some((distance(&its, path)?, path))
            }));
            ours.sort_by_key(|(distance, _)| *distance);
            for (_, path) in ours
                .into_iter()
                .filter(|(_, path)| has_place(path, &manifest))
            {
                match claim(path) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                    claimed => return claimed.and_then(|()| Self::at(path.clone(), manifest)),
                }
            }
            let number = runs.last().map_or(Some(1), |(last, _)| last.checked_add(1));
            let number = number.ok_or_else(|| io::Error::other("its run numbers are used up"))?;
            let path = folder.join(format!("{RUN_PREFIX}{number:04}"));
            let fill = |draft: &Path| {
                job.map_or(Ok(()), |job| fs::write(draft.join(JOB_FILE), &job.key))?;
                claim(draft)
            };
            if publish(&path, fill)? {
                return Self::at(path, manifest);
            }
        }
    }

    fn at(path: PathBuf, manifest: String) -> io::Result<Self> {
        let directory = File::open(&path)?;
        Ok(Self {
            path,
            directory,
            manifest,
        })
    }

    /// The run's directory, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Finds the directory again if it has been renamed.
    pub fn follow(&mut self) {
        let present = fs::read_link(format!("/proc/self/fd/{}", self.directory.as_raw_fd()));
        if let Some(present) = present.ok().filter(|path| path.is_dir()) {
            self.path = present;
        }
    }

    /// Makes the directory of pass `number`, from 1: the value for [`super::OUTPUT_VARIABLE`].
    pub fn pass(&self, number: usize) -> io::Result<PathBuf> {
        let path = self.pass_path(number);
        fs::create_dir_all(&path)?;
        Ok(path)
    }

    pub fn pass_path(&self, number: usize) -> PathBuf {
        self.path.join(format!("{PASS_PREFIX}{number}"))
    }

    /// Replaces this process's manifest, in one step if there is room for a second copy.
    pub fn write_manifest(&self, manifest: &Manifest) -> io::Result<()> {
        let mut json = serde_json::to_vec_pretty(manifest)?;
        let open_passes = manifest
            .passes
            .iter()
            .filter(|pass| pass.exit.is_none())
            .count();
        if open_passes > 0 {
            let room = json.len() + open_passes * ROOM_FOR_AN_EXIT;
            json.resize(room.next_multiple_of(BLOCK), b' ');
        }
        let path = self.path.join(&self.manifest);
        if replace(&path, &json).is_ok() {
            return Ok(());
        }
        // The disk has filled up, but the old manifest's blocks are still ours.
        let file = File::options().write(true).open(path)?;
        json.resize(json.len().max(file.metadata()?.len() as usize), b' ');
        file.write_all_at(&json, 0)
    }

    /// How many ranks have joined the run, or 0 once their manifests are merged.
    pub fn ranks(&self) -> io::Result<usize> {
        Ok(manifests_in(&self.path)?.len())
    }

    /// Makes one file of the ranks' manifests. All ranks must have ended.
    pub fn merge_manifests(&self) -> io::Result<()> {
        let paths = manifests_in(&self.path)?;
        let read = |path| io::Result::Ok(serde_json::from_slice(&fs::read(path)?)?);
        let all: Vec<Manifest> = paths.iter().map(read).collect::<Result<_, _>>()?;
        if !all.is_empty() {
            replace(&self.path.join(ALL_MANIFESTS), &serde_json::to_vec(&all)?)?;
        }
        paths.iter().try_for_each(fs::remove_file)
    }

    /// This process's manifest, and the files from its machine. No other rank's is opened.
    pub fn own_part(&self) -> io::Result<Run> {
        let manifest = serde_json::from_slice(&fs::read(self.path.join(&self.manifest))?)?;
        let mut run = Run {
            path: self.path.clone(),
            among: 1,
            manifests: vec![manifest],
            ..Run::default()
        };
        run.find_passes()?;
        let machine = crate::host_name();
        for files in &mut run.passes {
            files.retain(|file| writers::is_from(file, &machine));
        }
        Ok(run)
    }
}

/// A rank that has been in `run` already is now running a later command. And in a shared directory,
/// another user could have made a run with our key.
fn has_place(run: &Path, manifest: &str) -> bool {
    let is_ours = |it: fs::Metadata| it.uid() == rustix::process::geteuid().as_raw();
    // In this order, since the merged file appears before the others go.
    let has_been = run.join(manifest).exists() || run.join(ALL_MANIFESTS).exists();
    !has_been && run.symlink_metadata().is_ok_and(is_ours)
}

fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("draft");
    let replaced = fs::write(&draft, contents).and_then(|()| fs::rename(&draft, path));
    replaced.inspect_err(|_| _ = fs::remove_file(draft))
}

/// Makes the directory `path` appear with its first files already inside. Of several ranks that try
/// at once, one succeeds, since a rename never replaces a directory that has files.
fn publish(path: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<bool> {
    let (host, now) = (crate::host_name(), crate::unix_ns());
    let thread = rustix::thread::gettid().as_raw_nonzero();
    let draft = path.with_file_name(format!(".draft-{host}-{thread}-{now}"));
    create_private(&draft)?;
    sharing::avoid_copy_on_write(&File::open(&draft)?);
    let Err(error) = fill(&draft).and_then(|()| fs::rename(&draft, path)) else {
        return Ok(true);
    };
    let removed = fs::remove_dir_all(&draft);
    match error.kind() {
        // NFS keeps a directory for as long as `fill` has a file open in it.
        ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists => Ok(false),
        _ => removed.and(Err(error)),
    }
}
