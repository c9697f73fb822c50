//! Opens a run, and works out which process of each pass is which.

mod extent;
mod machines;
mod slice;

pub(crate) use slice::{Bounds, Order};
pub use slice::{Moment, Slice};

pub use machines::is_collective;

use crate::{Span, parallel};
use extent::RunExtent;
use machines::Machines;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use wavemeter_metrics::Selection;
use wavemeter_recording::reader::{ReadError, Reader};
use wavemeter_recording::{Clock, Fact, HostTime, Manifest, Process, Rank, folder};

/// A file of up to so many bytes is read at once. Chunk by chunk, it takes a hundred system calls.
const SMALL_FILE: u64 = 256 << 10;

pub(crate) trait Bytes: Read + Seek + Send {}
impl<T: Read + Seek + Send> Bytes for T {}
pub(crate) type FileReader = Reader<Box<dyn Bytes>>;

/// Why a run cannot be read at all.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open {path}; give the directory of `wavemeter run -d`: {cause}")]
    Folder { path: PathBuf, cause: io::Error },
    #[error("{0} holds no recording; make one with `wavemeter run -d {0} -- PROGRAM`")]
    Empty(PathBuf),
    #[error("cannot read {path}: {cause}")]
    File { path: PathBuf, cause: ReadError },
    #[error("no process of this run has {what} {wanted}; {}", if known.is_empty() { "none has any".into() } else { format!("there are {known}") })]
    NoSuchProcess {
        what: &'static str,
        wanted: u32,
        known: String,
    },
    #[error("the slice ends before it begins; --from must be earlier than --to")]
    Backwards,
    #[error(
        "the records of that interval were overwritten, under --max-size or on a full disk; they were kept from {} after the start",
        crate::text::time(*.0)
    )]
    WrittenOver(u64),
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// One `wavemeter run`: all its passes, ranks and processes.
pub struct Run {
    pub folder: folder::Run,
    pub selection: Selection,
    /// By pass, then by rank, then in order of starting.
    pub files: Vec<RunFile>,
    /// What had to be left out.
    pub warnings: Vec<String>,
    /// Gives each kernel the name of the innermost range that it was launched in.
    pub kernel_rename: bool,
    pub(crate) bounds: Option<Bounds>,
    /// The flags that [`Run::narrow`] was given.
    pub(crate) flags: Option<String>,
    machines: Machines,
    extent: RunExtent,
    progress: Option<Box<dyn Fn(u64, u64)>>,
}

/// The file of one process.
pub struct RunFile {
    pub path: PathBuf,
    pub bytes: u64,
    /// From 0.
    pub pass: usize,
    /// Equal for a process and its counterparts in other passes.
    pub role: usize,
    pub process: Process,
    /// When the process ran its exit handlers, on its own clock.
    pub finished: Option<HostTime>,
    /// What to add to its times to get the run's.
    pub shift: i64,
    /// Whether its times can be compared with the first machine's.
    pub(crate) is_aligned: bool,
    /// If the run lasts longer on a machine that they cannot be compared with: its part on this clock.
    pub(crate) period: Option<Span>,
    has_collectives: bool,
    /// The wall clock's reading when its machine's own clock was zero.
    boot_unix_ns: Option<u64>,
    kept_from: Option<u64>,
}

impl Run {
    /// A file of this name in a run's folder turns on `kernel_rename` whenever the run is opened.
    pub const KERNEL_RENAME: &str = "kernel-rename";

    /// Opens a folder of runs (the newest is taken), one run's folder, or one process's file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let folder = folder::Run::open(path).map_err(|cause| Error::Folder {
            path: path.into(),
            cause,
        })?;
        if folder.passes.is_empty() && folder.manifests.is_empty() && folder.unreadable.is_empty() {
            return Err(Error::Empty(path.into()));
        }
        Self::of(folder)
    }

    /// Opens the files that `folder` lists.
    pub fn of(mut folder: folder::Run) -> Result<Self, Error> {
        let left_out = |path, cause| Error::File { path, cause };
        let unreadable = folder.unreadable.drain(..);
        let mut errors = Vec::from_iter(unreadable.map(|(path, why)| left_out(path, why.into())));
        let mut files = Vec::new();
        for (pass, paths) in folder.passes.iter().enumerate() {
            let peeked = parallel::map(paths, |path| RunFile::peek(path, pass));
            for (path, file) in paths.iter().zip(peeked) {
                match file {
                    Ok(file) => files.push(file),
                    Err(cause) => errors.push(left_out(path.clone(), cause)),
                }
            }
        }
        if files.is_empty() && !errors.is_empty() {
            return Err(errors.swap_remove(0));
        }
        let mut warnings = Vec::from_iter(errors.iter().map(Error::to_string));
        assign_roles(&mut files);
        let (machines, guess) = Machines::of(&files, &folder.manifests);
        warnings.extend(guess);
        files.iter_mut().for_each(|file| machines.place(file));

        let stored = folder
            .manifests
            .iter()
            .map(|manifest| &manifest.counters)
            .find(|value| !value.is_null());
        let selection = stored.map(|value| serde_json::from_value(value.clone()));
        let selection = selection.transpose().unwrap_or_else(|error| {
            warnings.push(format!(
                "cannot read the run's metrics, so raw counters are shown: {error}"
            ));
            None
        });
        let mut run = Self {
            machines,
            extent: RunExtent::default(),
            flags: None,
            selection: selection.unwrap_or_default(),
            files,
            warnings,
            kernel_rename: folder.path.join(Self::KERNEL_RENAME).exists(),
            folder,
            bounds: None,
            progress: None,
        };
        run.measure();
        Ok(run)
    }

    /// `tell` gets the bytes read so far and the bytes in all. They are equal only at the end.
    pub fn on_progress(&mut self, tell: impl Fn(u64, u64) + 'static) {
        self.progress = Some(Box::new(tell));
    }

    pub(crate) fn progress(&self, done: u64, total: u64) {
        if let Some(tell) = &self.progress {
            tell(done, total);
        }
    }

    /// The machines that could not be aligned with another, if there are several.
    pub(crate) fn unaligned_machines(&self) -> BTreeSet<String> {
        let hosts = |is_aligned| {
            let files = self.files.iter().filter(|it| it.is_aligned == is_aligned);
            BTreeSet::from_iter(files.map(|it| &it.process.host))
        };
        let (aligned, mut apart) = (hosts(true), hosts(false));
        apart.extend(aligned.iter().filter(|_| aligned.len() == 1));
        let is_alone = apart.len() == 1 && aligned.len() < 2;
        (apart.into_iter().filter(|_| !is_alone).cloned()).collect()
    }

    /// Of one machine's files, keeps those that the launcher of `rank` started. If the program is a
    /// launcher itself, as in `srun wavemeter run -- torchrun`, its processes have ranks of their own.
    pub fn keep_launched_by(&mut self, rank: Rank) {
        let is_anothers = |its: Rank| its.size == rank.size && its != rank;
        let has_others = (self.files.iter()).any(|file| file.process.rank.is_some_and(is_anothers));
        self.keep_files(|file| !has_others || file.process.rank == Some(rank));
    }

    /// Leaves out the other processes, and the launchers that started none of these.
    pub(crate) fn keep_files(&mut self, keep: impl Fn(&RunFile) -> bool) {
        self.files.retain(keep);
        let started_one = |manifest: &Manifest| {
            self.files
                .iter()
                .any(|file| match (manifest.rank, file.process.rank) {
                    (Some(launcher), Some(its)) if launcher.size == its.size => launcher == its,
                    _ => manifest.host == file.process.host,
                })
        };
        if self.folder.manifests.iter().any(started_one) {
            self.folder.manifests.retain(started_one);
        }
        // What remains is no longer a job whose other ranks could be missing.
        let ranks = self
            .files
            .iter_mut()
            .filter_map(|file| file.process.rank.as_mut());
        ranks.for_each(|rank| rank.size = 0);
        self.measure();
    }
}

impl RunFile {
    fn peek(path: &Path, pass: usize) -> Result<Self, ReadError> {
        let (reader, bytes) = open(path)?;
        let (header, definitions) = (reader.header, reader.definitions);
        let wall = definitions.first_pair(Clock::Realtime);
        let has_collectives = definitions.names().any(is_collective);
        // A process pairs its clocks once more as it exits.
        let last_pair = definitions.last_pair(Clock::Realtime).map(|pair| pair.host);
        Ok(Self {
            path: path.into(),
            bytes,
            boot_unix_ns: wall.and_then(|pair| pair.reading.0.checked_sub(pair.host.0)),
            kept_from: header.kept_from.map(|time| time.0),
            pass,
            role: 0,
            shift: 0,
            is_aligned: true,
            period: None,
            finished: last_pair.filter(|_| header.has(Fact::Finished)),
            has_collectives,
            process: definitions.process,
        })
    }

    pub(crate) fn reader(&self) -> Result<FileReader, ReadError> {
        Ok(open(&self.path)?.0)
    }

    pub fn rank(&self) -> Option<u32> {
        self.process.rank.map(|rank| rank.rank)
    }
}

/// Also gives the file's length.
fn open(path: &Path) -> Result<(FileReader, u64), ReadError> {
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    if length > SMALL_FILE {
        return Ok((Reader::new(Box::new(file) as _)?, length));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok((Reader::new(Box::new(Cursor::new(bytes)) as _)?, length))
}

/// Pids change from pass to pass. Processes are matched by rank and command line, and those that
/// share both by the order in which they started.
fn assign_roles(files: &mut [RunFile]) {
    files.sort_by_key(|file| (file.pass, file.rank(), file.process.started));
    // A command line that changes between passes, say by a temporary name, cannot tell them apart.
    let commands = |pass| {
        let of_pass = files.iter().filter(|file| file.pass == pass);
        of_pass
            .map(|file| &file.process.command)
            .collect::<BTreeSet<_>>()
    };
    let last = files.last().map_or(0, |file| file.pass);
    let stable = (1..=last).all(|pass| commands(pass).is_subset(&commands(0)));
    let mut seen = FxHashMap::default();
    let mut roles = FxHashMap::default();
    for file in files {
        let kind = (file.rank(), stable.then(|| file.process.command.clone()));
        let position = seen.entry((file.pass, kind.clone())).or_insert(0);
        *position += 1;
        let next = roles.len();
        file.role = *roles.entry((kind, *position)).or_insert(next);
    }
}
