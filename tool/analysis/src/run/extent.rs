//! When a run began and ended, on the clock of its events.

use super::{Run, RunFile};
use crate::parallel;
use wavemeter_recording::HostTime;
use wavemeter_recording::reader::{Entry, Extent, ReadError};

#[derive(Clone, Copy, Default)]
pub(super) struct RunExtent {
    start: u64,
    end: Option<u64>,
    wall_ns: Option<u64>,
}

impl Run {
    /// When the program was started.
    pub fn start(&self) -> u64 {
        self.extent.start
    }

    /// When the first pass ended in its last rank, if the launchers saw that. If a daemon or a
    /// background child went on, it is the time of the last record.
    pub fn end(&self) -> Option<u64> {
        self.extent.end
    }

    /// How long the first pass took in its slowest rank, if it has ended.
    pub fn wall_ns(&self) -> Option<u64> {
        self.extent.wall_ns
    }

    /// If records were overwritten: the time from which every process still has all its own.
    pub fn kept_from(&self) -> Option<u64> {
        let files = self.files.iter().filter(|file| file.pass == 0);
        files
            .filter_map(|file| Some(file.kept_from?.saturating_add_signed(file.shift)))
            .max()
    }

    /// Call it whenever the files or the manifests have changed.
    pub(super) fn measure(&mut self) {
        let manifests = &self.folder.manifests;
        let wall_of = |at: usize| {
            let pass = manifests[at]
                .passes
                .first()
                .filter(|pass| pass.exit.is_some());
            pass.map(|pass| pass.wall_ns)
        };
        let wall_ns = (0..manifests.len()).filter_map(wall_of).max();
        let Some(first) = self.files.first() else {
            self.extent = RunExtent {
                wall_ns,
                ..RunExtent::default()
            };
            return;
        };
        // The clock of a machine that recorded nothing is unknown. But a single launcher's program
        // may have given its machine another name.
        let launches = Vec::from_iter(manifests.iter().enumerate().filter_map(|(at, manifest)| {
            let host = if manifests.len() == 1 {
                &first.process.host
            } else {
                &manifest.host
            };
            Some((self.machines.start(manifest, host)?, wall_of(at)))
        }));
        let launched = launches.iter().map(|(start, _)| *start).min();
        let ends = launches
            .iter()
            .filter_map(|(start, wall)| Some(start.saturating_add((*wall)?)));
        let ended = ends.max();
        let overrun = ended.map_or(0, |ended| self.last_record_from(ended) - ended);
        let start = first.process.started.0.saturating_add_signed(first.shift);
        let start = start.min(launched.unwrap_or(start));
        let length = ended
            .zip(launched)
            .map(|(ended, launched)| ended - launched + overrun);
        self.extent = RunExtent {
            start,
            end: length.map(|length| start.saturating_add(length)),
            wall_ns: wall_ns.map(|wall| wall.saturating_add(overrun)),
        };
    }

    /// The time of the first pass's last record, or `time` if that is later.
    fn last_record_from(&self, time: u64) -> u64 {
        let own_time = |file: &RunFile| HostTime(time.saturating_sub_signed(file.shift));
        let may_be_later = |file: &&RunFile| file.finished.is_none_or(|it| it > own_time(file));
        let files = Vec::from_iter(
            self.files
                .iter()
                .filter(|file| file.pass == 0)
                .filter(may_be_later),
        );
        let times = parallel::map(&files, |file| {
            Some((file.last_record(own_time(file))?.0).saturating_add_signed(file.shift))
        });
        times.into_iter().flatten().fold(time, u64::max)
    }
}

impl RunFile {
    /// The time of the last record in the chunks that were still open at `from`.
    pub(super) fn last_record(&self, from: HostTime) -> Option<HostTime> {
        let (mut reader, mut last) = (self.reader().ok()?, None);
        reader.events.skip_before(from);
        let mut note = |entry: Entry| {
            last = last.max(match entry {
                Entry::Command(command, ..) => Some(command.enqueued.max(command.returned)),
                Entry::Call(call, _) => Some(call.end),
                Entry::Skipped(skipped) => Some(skipped.end),
                Entry::Annotation(annotation) => match annotation.extent {
                    Extent::Until(end) => Some(end),
                    _ => Some(annotation.start),
                },
                _ => None,
            });
            Ok::<_, ReadError>(())
        };
        while (reader.events.next_entries(&reader.definitions, &mut note)).ok()? {}
        last
    }
}
