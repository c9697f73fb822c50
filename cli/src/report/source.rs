//! One process's file while it is read: its numbers become the run's, and its clocks one clock.

use super::index::Index;
use super::input::InputFile;
use super::model::Resources;
use rustc_hash::FxHashMap;
use wavemeter_metrics::{Descriptor, Output, Value};
use wavemeter_recording::reader::{Definitions, Header, Outcome, Timeline};
use wavemeter_recording::{
    Clock, ClockPair, Command, DeviceId, DeviceTime, Dispatch, HostTime, Kind, NameId,
};

/// No command runs for a month. A longer one has a wrapped or uninitialised timestamp.
const LONGEST_COMMAND_NS: u64 = 30 * 24 * 3600 * 1_000_000_000;

/// A stretch of the run's time base: nanoseconds of the first host's `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// `duration` is on the device's own clock, as the runtime gave it.
    Timed {
        span: Span,
        duration: u64,
    },
    Impossible,
    Untimed,
    Failed(i32),
    Unfinished,
    Lost,
}

/// A command in the run's terms.
pub struct Activity {
    pub command: Command,
    pub status: Status,
    pub subject: usize,
    pub device: Option<usize>,
    pub enqueued: Option<u64>,
    pub code: Option<wavemeter_metrics::Resources>,
}

/// What identifies a launch. Values from later passes are shown under the first pass's.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub index: u64,
    pub correlation: u64,
    pub pid: u32,
    pub thread: u32,
    pub span: Option<Span>,
}

/// One launch's counter values in the run's terms.
pub struct Counted<'a> {
    pub dispatch: &'a Dispatch<'a>,
    pub launch: Launch,
    pub subject: usize,
    pub device: Option<usize>,
    pub code: Option<wavemeter_metrics::Resources>,
    pub values: &'a [(&'a Output, Value)],
}

pub struct Source<'a> {
    pub file: &'a InputFile,
    pub header: Header,
    pub definitions: &'a Definitions,
    pub devices: FxHashMap<DeviceId, usize>,
    /// What to add to this host's time to get the run's.
    shift: i64,
    subjects: FxHashMap<(Kind, NameId), usize>,
    timelines: FxHashMap<Clock, Timeline>,
    code: FxHashMap<(NameId, DeviceId), Option<wavemeter_metrics::Resources>>,
}

/// Relates hosts through their wall clocks. Each host keeps one shift, so that its processes stay
/// exactly in step even if the wall clock is adjusted.
#[derive(Default)]
pub struct HostClocks {
    first: Option<i64>,
    shifts: FxHashMap<String, i64>,
}

impl HostClocks {
    fn shift(&mut self, definitions: &Definitions) -> i64 {
        let Some(wall) = definitions.first_pair(Clock::Realtime) else {
            return 0;
        };
        let boot = wall.reading.0.wrapping_sub(wall.host.0) as i64;
        let shift = boot.wrapping_sub(*self.first.get_or_insert(boot));
        *self
            .shifts
            .entry(definitions.process.host.clone())
            .or_insert(shift)
    }
}

impl<'a> Source<'a> {
    pub fn new(
        file: &'a InputFile,
        header: Header,
        definitions: &'a Definitions,
        index: &mut Index,
        hosts: &mut HostClocks,
    ) -> Self {
        Self {
            file,
            header,
            definitions,
            devices: index.add_devices(definitions),
            shift: hosts.shift(definitions),
            subjects: FxHashMap::default(),
            timelines: FxHashMap::default(),
            code: FxHashMap::default(),
        }
    }

    pub fn time(&self, host: HostTime) -> u64 {
        host.0.saturating_add_signed(self.shift)
    }

    #[inline]
    pub fn activity(&mut self, command: Command, outcome: Outcome, index: &mut Index) -> Activity {
        let shape = &command.shape;
        let queue = self.definitions.queues.get(&shape.queue);
        let (device, clock) = queue
            .map(|queue| (queue.device, queue.clock))
            .unwrap_or_default();
        let enqueued = Some(command.enqueued).filter(|time| time.0 != 0);
        Activity {
            status: match outcome {
                Outcome::Ran { start, end } => match self.span(clock, start, end, enqueued) {
                    Some(span) => Status::Timed {
                        span,
                        duration: end.0 - start.0,
                    },
                    None => Status::Impossible,
                },
                Outcome::Untimed => Status::Untimed,
                Outcome::Failed(code) => Status::Failed(code),
                Outcome::Unfinished => Status::Unfinished,
                Outcome::Lost => Status::Lost,
            },
            subject: self.subject(shape.kind, shape.name, index),
            device: self.devices.get(&device).copied(),
            enqueued: enqueued.map(|time| self.time(time)),
            code: self.code(shape.name, device),
            command,
        }
    }

    #[inline]
    pub fn subject(&mut self, kind: Kind, name: NameId, index: &mut Index) -> usize {
        let subject = || index.subject(kind, self.definitions.name(name));
        *self.subjects.entry((kind, name)).or_insert_with(subject)
    }

    /// `None` if the times are impossible. A device clock with no pair is anchored so that its
    /// first command starts when it was `enqueued`.
    #[inline]
    pub fn span(
        &mut self,
        clock: Clock,
        start: DeviceTime,
        end: DeviceTime,
        enqueued: Option<HostTime>,
    ) -> Option<Span> {
        if start.0 == 0 || end.0.checked_sub(start.0)? > LONGEST_COMMAND_NS {
            return None;
        }
        let timeline = self.timelines.entry(clock).or_insert_with(|| {
            let anchor = enqueued.filter(|_| matches!(clock, Clock::Device(_)));
            match (self.definitions.first_pair(clock), anchor) {
                (None, Some(host)) => Timeline::new(&[ClockPair {
                    clock,
                    reading: start,
                    host,
                }]),
                _ => self.definitions.timeline(clock),
            }
        });
        let [start, end] = [start, end].map(|time| timeline.to_host(time));
        Some(Span {
            start: self.time(start),
            end: self.time(end),
        })
    }

    /// What the kernel's descriptor says that it needs.
    #[inline]
    pub fn code(&mut self, name: NameId, device: DeviceId) -> Option<wavemeter_metrics::Resources> {
        *self.code.entry((name, device)).or_insert_with(|| {
            let kernel = self.definitions.kernels.get(&(name, device))?;
            let descriptor = Descriptor {
                rsrc1: kernel.compute_pgm_rsrc1,
                rsrc2: kernel.compute_pgm_rsrc2,
                rsrc3: kernel.compute_pgm_rsrc3,
                code_properties: kernel.kernel_code_properties,
                group_segment_bytes: kernel.group_segment_size,
                private_segment_bytes: kernel.private_segment_size,
            };
            let arch = &self.definitions.devices.get(&device)?.arch;
            wavemeter_metrics::Resources::decode(arch, &descriptor)
        })
    }
}

impl From<wavemeter_metrics::Resources> for Resources {
    fn from(code: wavemeter_metrics::Resources) -> Self {
        Self {
            vgprs: code.vgprs,
            accum_vgprs: code.accum_vgprs,
            sgprs: code.sgprs,
            lds_bytes: code.lds_bytes,
            scratch_bytes: code.scratch_bytes,
            wave_size: code.wave_size,
        }
    }
}
