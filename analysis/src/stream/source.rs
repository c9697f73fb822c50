//! One process's file while it is read: its numbers become the run's, and its clocks one clock.

use super::join::WaitingRow;
use crate::model::Resources;
use crate::{Annotation, Command, Extent, Index, Pause, RunFile, Span, Status, text};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use wavemeter_metrics::Descriptor;
use wavemeter_recording::reader::{self, Definitions, Header, Outcome, Timeline};
use wavemeter_recording::{
    Clock, ClockPair, DeviceId, DeviceTime, Dispatch, HostTime, Kind, NameId,
};

/// No command runs for a month. A longer one has a wrapped or uninitialised timestamp.
const LONGEST_COMMAND_NS: u64 = 30 * 24 * 3600 * 1_000_000_000;

/// The process whose events are being read.
pub struct Source<'a> {
    pub file: &'a RunFile,
    pub header: Header,
    pub definitions: &'a Definitions,
    pub devices: FxHashMap<DeviceId, usize>,
    /// What to add to this machine's time to get the run's.
    shift: i64,
    subjects: FxHashMap<(Kind, NameId), usize>,
    timelines: FxHashMap<Clock, Timeline>,
    code: FxHashMap<(NameId, DeviceId), Option<wavemeter_metrics::Resources>>,
}

/// Relates machines through their wall clocks. Each machine keeps one shift, so that its processes stay
/// exactly in step even if the wall clock is adjusted.
#[derive(Default)]
pub struct MachineClocks {
    first: Option<i64>,
    shifts: FxHashMap<String, i64>,
}

impl MachineClocks {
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
    pub(super) fn new(
        file: &'a RunFile,
        header: Header,
        definitions: &'a Definitions,
        index: &mut Index,
        machines: &mut MachineClocks,
    ) -> Self {
        Self {
            file,
            header,
            definitions,
            devices: index.add_devices(definitions),
            shift: machines.shift(definitions),
            subjects: FxHashMap::default(),
            timelines: FxHashMap::default(),
            code: FxHashMap::default(),
        }
    }

    /// A time of this process, on the run's clock.
    pub fn time(&self, host: HostTime) -> u64 {
        host.0.saturating_add_signed(self.shift)
    }

    #[inline]
    pub(super) fn command(
        &mut self,
        command: wavemeter_recording::Command,
        outcome: Outcome,
        index: &mut Index,
    ) -> Command {
        let shape = &command.shape;
        let queue = self.definitions.queues.get(&shape.queue);
        let (device, clock) = queue
            .map(|queue| (queue.device, queue.clock))
            .unwrap_or_default();
        let enqueued = Some(command.enqueued).filter(|time| time.0 != 0);
        Command {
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
            raw: command,
        }
    }

    pub(super) fn row(&mut self, dispatch: Dispatch, index: &mut Index) -> WaitingRow {
        let [start, end] = [dispatch.start, dispatch.end].map(|time| DeviceTime(time.0));
        WaitingRow {
            subject: self.subject(Kind::KERNEL, dispatch.name, index),
            device: self.devices.get(&dispatch.device).copied(),
            span: self.span(Clock::Boottime, start, end, None),
            dispatch: Dispatch {
                samples: Cow::Owned(dispatch.samples.into_owned()),
                ..dispatch
            },
        }
    }

    pub(super) fn annotation<'t>(&self, raw: reader::Annotation<'t>) -> Annotation<'t> {
        let start = self.time(raw.start);
        Annotation {
            text: str::from_utf8(raw.text)
                .map_or_else(|_| text::decode(raw.text).into(), Cow::from),
            thread: raw.thread,
            start,
            extent: match raw.extent {
                reader::Extent::Mark => Extent::Mark,
                reader::Extent::Until(end) => Extent::Until(self.time(end).max(start)),
                reader::Extent::Open => Extent::Open,
            },
        }
    }

    pub(super) fn pause(&self, raw: wavemeter_recording::Pause) -> Pause {
        Pause {
            paused: raw.paused,
            thread: raw.thread,
            time: self.time(raw.time),
        }
    }

    #[inline]
    pub(super) fn subject(&mut self, kind: Kind, name: NameId, index: &mut Index) -> usize {
        let subject = || index.subject(kind, self.definitions.name(name));
        *self.subjects.entry((kind, name)).or_insert_with(subject)
    }

    /// `None` if the times are impossible. A device clock with no pair is anchored so that its
    /// first command starts when it was `enqueued`.
    #[inline]
    pub(super) fn span(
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
    pub(super) fn code(
        &mut self,
        name: NameId,
        device: DeviceId,
    ) -> Option<wavemeter_metrics::Resources> {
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
