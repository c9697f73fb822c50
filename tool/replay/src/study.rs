//! The steps of `wavemeter replay`, in order.

use crate::compare::{Comparison, Outputs};
use crate::counters::{self, Counted};
use crate::includes::{Gathered, Search};
use crate::model::{Replay, Speedup, Trial, padded};
use crate::speedup::{median, usual_range};
use crate::store::{self, Stored};
use crate::worker::{Build, Change, Facts, Request, Runtime, Setup, Tried, Worker};
use crate::{advice, groups, lines};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tempfile::TempDir;
use wavemeter_capture::{Language, Value};
use wavemeter_opencl::sys::CL_MEM_READ_ONLY;
use wavemeter_recording::secrets;

/// No further group size is begun after this.
const SEARCH_TIME: Duration = Duration::from_secs(20);

/// So many of the fastest sizes get a thorough trial, until one of them beats the noise.
const FINALISTS: usize = 3;

/// Every combination of a source, options and a group is a variant.
#[derive(Default)]
pub struct Options {
    pub device: Option<usize>,
    pub pmc: Vec<String>,
    pub sources: Vec<PathBuf>,
    pub options: Vec<String>,
    pub groups: Vec<Vec<usize>>,
    /// Collect the verdict and the lines even though there are variants to try.
    pub always_explains: bool,
}

struct Variant {
    change: Change,
    source: Option<String>,
    options: String,
}

struct Study<'a> {
    stored: &'a Stored,
    progress: &'a mut dyn FnMut(&str),
    setup: Setup,
    worker: Worker,
    facts: Facts,
    replay: Replay,
    /// The outputs that are set to zero for a second check of each variant.
    cleared: Vec<usize>,
}

/// `progress` is told of each step as it begins.
pub fn study(stored: &Stored, options: &Options, progress: &mut dyn FnMut(&str)) -> Result<Replay> {
    let (capture, setup) = (&stored.capture, Setup::of(stored, options.device));
    let (variants, _sources) = variants(stored, options)?;
    progress("building");
    let mut worker = Worker::new(setup.clone());
    let facts = worker.ask::<Facts>(Request::Facts);
    let facts = facts.with_context(|| format!("cannot replay {}", capture.kernel))?;
    let replay = Replay {
        kernel: capture.kernel.clone(),
        device: facts.device.clone(),
        captured_on: capture.device.clone(),
        global: padded(&capture.global),
        group: capture.group.as_deref().map(padded),
        original_ns: capture.original_ns,
        run: capture.run.clone(),
        is_search: variants.is_empty(),
        ..Replay::default()
    };
    let cleared = Vec::new();
    let mut study = Study {
        stored,
        progress,
        setup,
        worker,
        facts,
        replay,
        cleared,
    };
    if let Err(error) = study.replay_unchanged() {
        study.replay.outputs = Comparison::failed(error);
        return Ok(study.replay);
    }
    let explains = variants.is_empty() || options.always_explains;
    if explains || !options.pmc.is_empty() {
        study.count(&options.pmc)?;
    }
    if explains {
        study.find_lines();
    }
    match variants.is_empty() {
        true => study.search_groups(),
        false => study.try_all(&variants),
    }
    let mut replay = study.replay;
    let right = replay
        .variants
        .iter()
        .filter(|trial| is_right(&replay.outputs, trial));
    let gains =
        right.filter_map(|trial| Some((trial.speedup.filter(Speedup::beats_noise)?, trial)));
    replay.best = gains
        .max_by(|a, b| a.0.speedup.total_cmp(&b.0.speedup))
        .map(|it| it.1.clone());
    replay.advice = advice::advise(&replay, stored);
    Ok(replay)
}

/// Rounding is excused only in a launch whose own results vary by rounding.
fn is_right(unchanged: &Comparison, trial: &Trial) -> bool {
    let may_round = unchanged.outputs == Outputs::Unstable && trial.outputs.agrees();
    trial.doubt.is_none() && (trial.outputs.outputs == Outputs::Identical || may_round)
}

/// The variants that the user asked for, with the directories that hold their sources.
fn variants(stored: &Stored, options: &Options) -> Result<(Vec<Variant>, Vec<TempDir>)> {
    let (capture, edited) = (&stored.capture, stored.edited());
    let (mut builds, mut directories) = (Vec::new(), Vec::new());
    let mut add = |name: String, source: Option<&Path>| {
        let directory = directories.push_mut(tempfile::tempdir()?).path();
        builds.push((Some(name), changed_build(stored, source, directory)?));
        anyhow::Ok(())
    };
    for source in &options.sources {
        add(source.display().to_string(), Some(source))?;
    }
    if options.sources.is_empty() && !edited.is_empty() {
        add(edited.join(" and "), None)?;
    }
    if builds.is_empty() {
        if options.options.is_empty() && options.groups.is_empty() {
            return Ok(Default::default());
        }
        ensure!(
            options.options.is_empty() || capture.program.units[0].language != Language::Binary,
            "--options cannot change a kernel that was captured as a binary; give --source too"
        );
        builds.push((None, Build::original(stored)));
    }

    let dimensions = capture.global.len();
    let mut groups = Vec::new();
    for group in &options.groups {
        let group = padded(group).map(|size| size as usize);
        ensure!(
            group[dimensions..].iter().all(|size| *size == 1),
            "--group has more dimensions than the launch's {dimensions}"
        );
        groups.push(Some(group[..dimensions].to_vec()));
    }
    if groups.is_empty() {
        groups.push(capture.group.clone());
    }
    let none = [String::new()];
    let added = if options.options.is_empty() {
        &none[..]
    } else {
        &options.options
    };
    let mut variants = Vec::new();
    for (source, build) in builds {
        for (options, group) in added
            .iter()
            .flat_map(|it| groups.iter().map(move |group| (it, group)))
        {
            let (build, group) = (build.clone().with_options(options), group.clone());
            variants.push(Variant {
                change: Change { build, group },
                source: source.clone(),
                options: secrets::mask(options).into(),
            });
        }
    }
    Ok((variants, directories))
}

/// The capture's sources as the user has edited them, with `source` in place of the first.
fn changed_build(stored: &Stored, source: Option<&Path>, directory: &Path) -> Result<Build> {
    let mut program = stored.capture.program.clone();
    for original in stored.originals().read_dir()? {
        let original = original?;
        std::fs::copy(original.path(), directory.join(original.file_name()))?;
    }
    let mut gathered = Gathered::new(directory);
    // The capture's headers keep their names, so that a new one cannot take the place of one.
    let headers = program.headers.iter();
    gathered.headers = headers
        .map(|it| Ok((it.clone(), stored.directory.canonicalize()?.join(it))))
        .collect::<Result<_>>()?;
    let search = Search::new(&program.units[0].options, Path::new("."));
    for name in store::sources(&program).filter(|it| stored.edited().contains(&it.as_str())) {
        gathered.add(name, &stored.directory.join(name), &search)?;
    }
    if let Some(source) = source {
        (program.units[0].file, program.units[0].language) = ("kernel.cl".into(), Language::Source);
        program.units[0].constants.clear();
        gathered.add("kernel.cl", source, &search)?;
    }
    program.headers = gathered.headers.into_iter().map(|(name, _)| name).collect();
    let directory = std::path::absolute(directory)?;
    Ok(Build { directory, program })
}

impl Study<'_> {
    fn replay_unchanged(&mut self) -> Result<()> {
        (self.progress)("checking the outputs");
        self.replay.outputs = self.worker.ask(Request::Verify)?;
        (self.progress)("timing");
        let (times, overrun): (Vec<u64>, Option<String>) = self.worker.ask(Request::Time)?;
        self.replay.replay_range_ns = usual_range(times.clone());
        self.replay.replay_ns = median(times);
        self.replay.notes.extend(self.replay.explain_time());
        let overrun = overrun.map(|name| format!("the unchanged launch writes outside of {name}"));
        self.replay.notes.extend(overrun);
        Ok(())
    }

    /// It fails only for counters that the user named.
    fn count(&mut self, named: &[String]) -> Result<()> {
        let is_gpu = matches!(self.facts.runtime, Runtime::Nvidia | Runtime::AmdGpu);
        let default = [if is_gpu {
            "speed-of-light"
        } else {
            "occupancy"
        }
        .to_owned()];
        let names = if named.is_empty() {
            &default[..]
        } else {
            named
        };
        (self.progress)("counting");
        let mut counted = match counters::count(self.setup.clone(), &self.replay.kernel, names) {
            Ok(counted) => counted,
            Err(error) if named.is_empty() => {
                self.replay.notes.push(format!("no counters: {error:#}"));
                Counted::default()
            }
            Err(error) => return Err(error),
        };
        if self.facts.runtime == Runtime::Nvidia && counted.counters.contains_key("FlopsEstimate") {
            (self.progress)("counting floating-point operations");
            match Worker::new(self.setup.clone()).ask(Request::CountFlops) {
                Ok(flops) => counted.set_flops(flops, self.replay.replay_ns.unwrap_or(0)),
                Err(error) => self
                    .replay
                    .notes
                    .push(format!("FLOPs are estimated: {error:#}")),
            }
        }
        if !is_gpu && named.is_empty() {
            let note = "no verdict: only NVIDIA's and AMD's GPUs count their use of their peaks";
            self.replay.notes.push(note.into());
        }
        (self.replay.counters, self.replay.bound) = (counted.counters, counted.bound);
        Ok(())
    }

    fn find_lines(&mut self) {
        (self.progress)("sampling");
        let (runtime, time) = (self.facts.runtime, self.replay.replay_ns.unwrap_or(0));
        match lines::profile(self.stored, runtime, &mut self.worker, time) {
            Ok(profile) => {
                (self.replay.lines, self.replay.functions) = (profile.lines, profile.functions);
                self.replay.notes.extend(profile.note);
            }
            Err(error) => self.replay.notes.push(format!("no lines: {error:#}")),
        }
    }

    fn find_outputs(&mut self) {
        (self.progress)("finding the outputs");
        let capture = &self.stored.capture;
        for (at, memory) in capture.memory.iter().enumerate() {
            let arguments = capture.arguments.iter();
            let mut its = arguments
                .filter(|it| matches!(it.value, Value::Memory { memory, .. } if memory == at));
            let is_input = memory.flags & CL_MEM_READ_ONLY != 0
                || its.all(|it| it.type_name.starts_with("const "));
            // A kernel may crash on a cleared input, which only shows that it is an input.
            if !is_input && self.worker.ask(Request::Overwrites(at)).unwrap_or(false) {
                self.cleared.push(at);
            }
        }
    }

    /// Why no variant's outputs would show that it is right.
    fn blind_spot(&self) -> Option<&'static str> {
        let changes_memory = self
            .stored
            .capture
            .memory
            .iter()
            .any(|it| it.after.is_some());
        match self.replay.outputs.outputs {
            _ if !changes_memory && self.cleared.is_empty() => {
                Some("this launch changes no memory, so equal outputs prove nothing")
            }
            _ if self.replay.outputs.agrees() => None,
            Outputs::Unstable => Some("the unchanged launch gives other outputs each time"),
            _ => Some("the unchanged launch does not give the captured outputs"),
        }
    }

    /// Local memory has no guards, and programs size it for their own group.
    fn may_outgrow_local_memory(&self, group: Option<&[usize]>, local_bytes: u64) -> bool {
        let is_larger = match (group, &self.stored.capture.group) {
            (Some(group), Some(own)) => group.iter().zip(own).any(|(new, old)| new > old),
            (group, _) => group.is_some(),
        };
        // NVIDIA gives 1 byte for a kernel that has none.
        let has_local = self
            .stored
            .capture
            .arguments
            .iter()
            .any(|it| matches!(it.value, Value::Local { size } if size != 8));
        is_larger && (local_bytes > 1 || has_local) && local_bytes <= self.facts.local_bytes
    }

    fn try_one(&mut self, variant: &Variant, thorough: bool) -> Trial {
        let group = variant.change.group.as_deref();
        let mut trial = Trial {
            group: group.map(padded),
            options: variant.options.clone(),
            source: variant.source.clone(),
            ..Trial::default()
        };
        (self.progress)(&format!("trying {}", self.replay.describe_trial(&trial)));
        let (change, cleared) = (variant.change.clone(), self.cleared.clone());
        let tried: Tried = match self.worker.ask(Request::Try {
            change,
            cleared,
            thorough,
        }) {
            Ok(tried) => tried,
            Err(error) => {
                return Trial {
                    outputs: Comparison::failed(error),
                    ..trial
                };
            }
        };
        trial.outputs = tried.outputs;
        if !trial.outputs.agrees() {
            // It may also have written far outside its buffers.
            self.worker.restart();
            return trial;
        }
        trial.time_ns = median(tried.pairs.iter().map(|[_, time]| *time));
        trial.speedup = Speedup::of(&tried.pairs);
        let outgrows = self.may_outgrow_local_memory(group, tried.local_bytes);
        let outgrows = outgrows
            .then_some("a larger group may write past its local memory, which cannot be checked");
        trial.doubt = self.blind_spot().or(outgrows).map(String::from);
        let run = self
            .replay
            .run
            .as_ref()
            .filter(|_| self.replay.device == self.replay.captured_on);
        let original = self.replay.original_ns;
        trial.saves_ns = run
            .zip(trial.speedup)
            .map(|(run, it)| it.saves_ns(run, original));
        trial
    }

    fn try_all(&mut self, variants: &[Variant]) {
        self.find_outputs();
        self.replay.variants = variants.iter().map(|it| self.try_one(it, true)).collect();
    }

    fn search_groups(&mut self) {
        let (capture, facts) = (&self.stored.capture, &self.facts);
        let mut groups =
            groups::candidates(&capture.global, &facts.largest_group, facts.most_items);
        groups.retain(|group| Some(group) != capture.group.as_ref());
        groups.retain(|group| !self.may_outgrow_local_memory(Some(group), facts.local_bytes));
        let obstacle = if facts.group_is_fixed {
            Some("the kernel requires this one")
        } else if groups.is_empty() {
            Some("none suits the grid and the kernel's local memory")
        } else {
            self.find_outputs();
            self.blind_spot()
        };
        if let Some(obstacle) = obstacle {
            return self
                .replay
                .notes
                .push(format!("no other group size was tried: {obstacle}"));
        }
        let variant = |group| Variant {
            change: Change {
                build: Build::original(self.stored),
                group: Some(group),
            },
            source: None,
            options: String::new(),
        };
        let (variants, began) = (
            Vec::from_iter(groups.into_iter().map(variant)),
            Instant::now(),
        );
        let in_time = variants
            .iter()
            .take_while(|_| began.elapsed() < SEARCH_TIME);
        let mut trials = Vec::from_iter(in_time.map(|variant| self.try_one(variant, false)));
        if trials.len() < variants.len() {
            let (tried, all) = (trials.len(), variants.len());
            self.replay.notes.push(format!(
                "there was time for {tried} of {all} group sizes; --group tries others"
            ));
        }
        // The fastest of many is partly the luckiest, so it counts only once it is measured anew.
        let gain = |trial: &Trial| {
            let speedup = trial
                .speedup
                .filter(|_| is_right(&self.replay.outputs, trial));
            speedup.map_or(0.0, |it| it.speedup)
        };
        let mut order = Vec::from_iter((0..trials.len()).filter(|at| gain(&trials[*at]) > 1.0));
        order.sort_by(|a, b| gain(&trials[*b]).total_cmp(&gain(&trials[*a])));
        let mut is_settled = false;
        for (rank, at) in order.into_iter().enumerate() {
            let looks_faster = trials[at].speedup.is_some_and(|it| it.beats_noise());
            if !is_settled && (rank < FINALISTS || looks_faster) {
                trials[at] = self.try_one(&variants[at], true);
                is_settled = trials[at].speedup.is_some_and(|it| it.beats_noise());
            }
        }
        self.replay.variants = trials;
    }
}
