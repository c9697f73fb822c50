//! Opens a run, and works out which process of each pass is which.

use anyhow::{Context, Result, bail};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use wavemeter_metrics::Selection;
use wavemeter_recording::Process;
use wavemeter_recording::folder::Run;
use wavemeter_recording::reader::{ReadError, Reader};

pub struct Input {
    pub run: Run,
    pub selection: Selection,
    /// By pass, then by rank, then in order of starting.
    pub files: Vec<InputFile>,
    /// What had to be left out.
    pub warnings: Vec<String>,
}

pub struct InputFile {
    pub path: PathBuf,
    pub bytes: u64,
    /// From 0.
    pub pass: usize,
    /// Equal for a process and its counterparts in other passes.
    pub role: usize,
    pub process: Process,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let run = Run::open(path).with_context(|| {
            format!(
                "cannot open {}; give the folder of `wavemeter run -d`",
                path.display()
            )
        })?;
        if run.passes.is_empty() && run.manifests.is_empty() && run.unreadable.is_empty() {
            bail!(
                "{0} holds no recording; make one with `wavemeter run -d {0} -- PROGRAM`",
                path.display()
            );
        }
        let left_out = |path: &Path, why: &dyn std::fmt::Display| {
            format!("cannot read {}: {why}", path.display())
        };
        let mut warnings: Vec<_> = run
            .unreadable
            .iter()
            .map(|(path, error)| left_out(path, error))
            .collect();
        let mut files = Vec::new();
        for (pass, paths) in run.passes.iter().enumerate() {
            for path in paths {
                match InputFile::peek(path, pass) {
                    Ok(file) => files.push(file),
                    Err(error) => warnings.push(left_out(path, &error)),
                }
            }
        }
        if let Some(first) = warnings.first().filter(|_| files.is_empty()) {
            bail!("{first}");
        }
        assign_roles(&mut files);

        let stored = run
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
        Ok(Self {
            selection: selection.unwrap_or_default(),
            run,
            files,
            warnings,
        })
    }

    /// Leaves out every other rank's part.
    pub fn keep_rank(&mut self, rank: u32) {
        let is_it =
            |its: Option<wavemeter_recording::Rank>| its.is_some_and(|its| its.rank == rank);
        self.files.retain(|file| is_it(file.process.rank));
        self.run.manifests.retain(|manifest| is_it(manifest.rank));
        // What remains is no longer a job whose other ranks could be missing.
        let ranks = self
            .files
            .iter_mut()
            .filter_map(|file| file.process.rank.as_mut());
        ranks.for_each(|rank| rank.size = 0);
    }
}

impl InputFile {
    fn peek(path: &Path, pass: usize) -> Result<Self, ReadError> {
        let file = File::open(path)?;
        Ok(Self {
            path: path.into(),
            bytes: file.metadata()?.len(),
            pass,
            role: 0,
            process: Reader::new(file)?.definitions.process,
        })
    }

    pub fn rank(&self) -> Option<u32> {
        self.process.rank.map(|rank| rank.rank)
    }
}

/// Pids change from pass to pass. Processes are matched by rank and command line, and those that
/// share both by the order in which they started.
fn assign_roles(files: &mut [InputFile]) {
    files.sort_by_key(|file| (file.pass, file.rank(), file.process.started));
    // A command line that changes between passes, say by a temporary name, cannot tell them apart.
    let commands = |pass| {
        let of_pass = files.iter().filter(|file| file.pass == pass);
        of_pass
            .map(|file| &file.process.command)
            .collect::<std::collections::BTreeSet<_>>()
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
