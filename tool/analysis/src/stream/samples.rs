//! Finds each process's samples in the file of the launcher that started it.

use crate::HostSample;
use crate::events::stacks::Resolved;
use crate::host::State;
use crate::warnings::Caveats;
use crate::{Index, Pause, Run, Source};
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::PathBuf;
use wavemeter_recording::{HostTime, Process};
use wavemeter_sampler::{ReadError, Sample, Samples, path_in};

const STARTING_NS: u64 = 5_000_000;
/// No run lasts a year.
const LONGEST_NS: u64 = 1 << 55;

/// When each program began, by rank and pid. An `exec` gives one pid several.
type Starts = FxHashMap<(Option<u32>, u32), Vec<u64>>;

#[derive(Default)]
pub struct SampleFiles {
    /// The file that was last read. A launcher's processes come one after another.
    path: PathBuf,
    samples: Samples,
    starts: Option<Starts>,
    said: FxHashSet<String>,
}

impl SampleFiles {
    /// The samples of the process that is being read, in order of time.
    pub fn of_process(
        &mut self,
        run: &Run,
        source: &Source,
        pauses: &mut [Pause],
        index: &mut Index,
        caveats: &mut Caveats,
    ) -> Vec<HostSample> {
        let process = &source.file.process;
        let is_found = launchers(run, process).into_iter().any(|rank| {
            self.read(path_in(&run.folder.path, rank), caveats);
            let Samples {
                machine, samples, ..
            } = &self.samples;
            *machine == process.host && samples.iter().any(|it| it.pid == process.pid)
        });
        if !is_found {
            return Vec::new();
        }
        for note in &self.samples.notes {
            if note.pid.is_none_or(|pid| pid == process.pid) {
                say_once(note.text.clone(), &mut self.said, caveats);
            }
        }
        let life = self.life(run, source);
        pauses.sort_by_key(|pause| pause.time);
        // A process that starts paused can say so only when its recording begins.
        if let Some(first) = pauses.first_mut().filter(|it| it.paused && it.thread == 0)
            && first.time.saturating_sub(source.time(process.started)) < STARTING_NS
        {
            first.time = 0;
        }
        let is_paused = |sample: &HostSample| {
            let before = &pauses[..pauses.partition_point(|pause| pause.time < sample.time)];
            let mut its = before
                .iter()
                .rev()
                .filter(|it| it.thread == 0 || it.thread == sample.thread);
            its.next().is_some_and(|pause| pause.paused)
        };
        let is_its = |it: &&Sample| it.pid == process.pid && life.contains(&it.time);
        let its = Vec::from_iter(self.samples.samples.iter().filter(is_its));
        let mut resolved = Resolved::new(&self.samples, its.iter().map(|it| it.stack), index);
        let mut samples = Vec::from_iter(its.into_iter().filter_map(|sample| {
            let stack = resolved.stack(sample.stack, index);
            let known = &index.stacks[stack];
            let state = match sample.state {
                // Copying from the page cache keeps a thread running.
                State::Running if known.is_in_file_call() => State::File,
                state => state,
            };
            let is_kernels = known.kernel.is_some() && state <= State::Descheduled;
            let is_wanted = !known.is_runtimes || is_kernels || sample.thread == sample.pid;
            is_wanted.then_some(HostSample {
                thread: sample.thread,
                time: source.time(HostTime(sample.time)),
                ns: sample.ns.min(LONGEST_NS),
                stack,
                state,
                is_steady: sample.is_steady,
            })
        }));
        samples.retain(|sample| !is_paused(sample));
        samples.sort_by_key(|sample| sample.time);
        samples
    }

    fn read(&mut self, path: PathBuf, caveats: &mut Caveats) {
        if path == self.path {
            return;
        }
        let shown = path.display();
        let mut say = |text| say_once(text, &mut self.said, caveats);
        self.samples = Samples::read(&path).unwrap_or_else(|error| {
            if !matches!(&error, ReadError::Io(_) if !path.exists()) {
                say(format!(
                    "host samples are left out: cannot read {shown}: {error}"
                ));
            }
            Samples::default()
        });
        if self.samples.is_damaged {
            say(format!(
                "some host samples are left out, as {shown} is damaged"
            ));
        }
        self.path = path;
    }

    /// The times that belong to this recording, of all that its pid has.
    fn life(&mut self, run: &Run, source: &Source) -> std::ops::Range<u64> {
        let starts = self.starts.get_or_insert_with(|| {
            let mut starts = FxHashMap::<_, Vec<u64>>::default();
            for file in run.files.iter().filter(|file| file.pass == 0) {
                let key = (file.rank(), file.process.pid);
                starts.entry(key).or_default().push(file.process.started.0);
            }
            starts
        });
        let process = &source.file.process;
        let all = starts.get(&(source.file.rank(), process.pid));
        let (all, own) = (all.map_or(&[][..], |all| all), process.started.0);
        let start = if all.iter().any(|it| *it < own) {
            own
        } else {
            0
        };
        start
            ..all
                .iter()
                .copied()
                .filter(|it| *it > own)
                .min()
                .unwrap_or(u64::MAX)
    }
}

/// The ranks of the launchers that may have started `process`. One of another rank may have, as
/// with `wavemeter run -- mpirun` or `srun wavemeter run -- torchrun`.
fn launchers(run: &Run, process: &Process) -> Vec<Option<u32>> {
    let all = &run.folder.manifests;
    let own = all.binary_search_by_key(&process.rank, |it| it.rank).ok();
    let own = own.filter(|at| all[*at].host == process.host);
    let candidates = own.map_or(&all[..], |at| &all[at..=at]).iter();
    let near = candidates.filter(|it| it.host == process.host);
    near.map(|it| it.rank.map(|rank| rank.rank)).collect()
}

fn say_once(text: String, said: &mut FxHashSet<String>, caveats: &mut Caveats) {
    if said.insert(text.clone()) {
        caveats.add(text);
    }
}
