//! Finds each process's samples in the file of the launcher that started it.

use super::stacks::Resolved;
use super::{HostSample, State};
use crate::warnings::Caveats;
use crate::{Index, Pause, Run, Source};
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use wavemeter_recording::HostTime;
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
    said: Vec<String>,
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
        self.read(run, source.file.rank(), caveats);
        if self.samples.machine != process.host {
            return Vec::new();
        }
        for note in &self.samples.notes {
            if note.pid.is_none_or(|pid| pid == process.pid) && !self.said.contains(&note.text) {
                self.said.push(note.text.clone());
                caveats.add(note.text.clone());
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

    fn read(&mut self, run: &Run, rank: Option<u32>, caveats: &mut Caveats) {
        // With `wavemeter run -- mpirun`, one launcher has sampled all the ranks.
        let own = Some(path_in(&run.folder.path, rank)).filter(|path| path.exists());
        let path = own.unwrap_or_else(|| path_in(&run.folder.path, None));
        if path == self.path {
            return;
        }
        let shown = path.display();
        self.samples = Samples::read(&path).unwrap_or_else(|error| {
            if !matches!(&error, ReadError::Io(_) if !path.exists()) {
                caveats.add(format!(
                    "host samples are left out: cannot read {shown}: {error}"
                ));
            }
            Samples::default()
        });
        if self.samples.is_damaged {
            caveats.add(format!(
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
