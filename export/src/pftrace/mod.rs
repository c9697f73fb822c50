//! A native Perfetto trace, written packet by packet. Perfetto sorts by time when it loads.

mod lanes;
mod proto;
mod tracks;

use crate::{Exporter, Output};
use lanes::{Lanes, Stack};
use prost::Message;
use proto::{Argument, Packet, TrackDescriptor, TrackEvent};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::{self, Write};
use tracks::{Track, describe};
use wavemeter_analysis::text::dimensions;
use wavemeter_analysis::{
    Annotation, Command, Context, CounterRow, Event, Extent, Index, Pause, Report, Run, Source,
    Span, Status,
};
use wavemeter_metrics::Value;
use wavemeter_recording::QueueId;

/// A longer name is written once and then referred to by number.
const LONGEST_INLINE_NAME: usize = 24;
pub struct Pftrace {
    out: Output,
    buffer: Vec<u8>,
    started: bool,
    /// By the process's role, so that later passes' counters join the first pass's process.
    tracks: FxHashMap<(usize, Track), u64>,
    hosts: FxHashMap<String, u32>,
    interned: FxHashSet<usize>,
    flows: u64,
    process: ProcessState,
}

#[derive(Default)]
struct ProcessState {
    queues: FxHashMap<QueueId, Lanes>,
    threads: FxHashMap<u32, Stack>,
    ranges: Lanes,
    /// The tracks of ranges that were never closed. They end with the process's last event.
    open: Vec<u64>,
    latest: u64,
}

fn event(kind: i32, track: u64) -> TrackEvent {
    TrackEvent {
        kind,
        track,
        ..TrackEvent::default()
    }
}

fn named(kind: i32, track: u64, name: impl Into<String>) -> TrackEvent {
    TrackEvent {
        name: name.into(),
        ..event(kind, track)
    }
}

impl Pftrace {
    pub fn new(out: Output) -> Self {
        Self {
            out,
            buffer: Vec::new(),
            started: false,
            tracks: FxHashMap::default(),
            hosts: FxHashMap::default(),
            interned: FxHashSet::default(),
            flows: 0,
            process: ProcessState::default(),
        }
    }

    fn write(&mut self, mut packet: Packet) -> io::Result<()> {
        packet.sequence = 1;
        if !std::mem::replace(&mut self.started, true) {
            packet.sequence_flags |= proto::STATE_CLEARED;
        }
        self.buffer.clear();
        proto::Trace {
            packet: Some(packet),
        }
        .encode(&mut self.buffer)?;
        self.out.write_all(&self.buffer)
    }

    fn emit(&mut self, time: u64, event: TrackEvent) -> io::Result<()> {
        self.process.latest = self.process.latest.max(time);
        self.write(Packet {
            timestamp: Some(time),
            sequence_flags: if event.name_id == 0 {
                0
            } else {
                proto::NEEDS_STATE
            },
            event: Some(event),
            ..Packet::default()
        })
    }

    /// The track's id. It is described, after its parents, when it is first used.
    fn track(&mut self, index: &Index, source: &Source, track: Track) -> io::Result<u64> {
        let key = (source.file.role, track);
        if let Some(uuid) = self.tracks.get(&key) {
            return Ok(*uuid);
        }
        let parent = match &key.1 {
            Track::Process => None,
            Track::Thread(_) | Track::Ranges(_) | Track::Device(_) => Some(Track::Process),
            Track::Queue(_, device, _) | Track::Counter(device, ..) => Some(Track::Device(*device)),
        };
        let parent = parent
            .map(|parent| self.track(index, source, parent))
            .transpose()?;
        let uuid = self.tracks.len() as u64 + 1;
        let hosts = self.hosts.len() as u32;
        let host = *self
            .hosts
            .entry(source.file.process.host.clone())
            .or_insert(hosts);
        let track = TrackDescriptor {
            uuid,
            parent: parent
                .filter(|_| !matches!(key.1, Track::Thread(_)))
                .unwrap_or(0),
            ..describe(index, source, &key.1, host)
        };
        self.tracks.insert(key, uuid);
        self.write(Packet {
            track: Some(Box::new(track)),
            ..Packet::default()
        })?;
        Ok(uuid)
    }

    /// The beginning of a command's slice.
    fn begin(&mut self, index: &Index, command: &Command, track: u64) -> io::Result<TrackEvent> {
        let name = &index.subjects[command.subject].name;
        let mut begin = event(proto::SLICE_BEGIN, track);
        begin.arguments = arguments(command);
        if name.len() <= LONGEST_INLINE_NAME {
            begin.name.clone_from(name);
            return Ok(begin);
        }
        begin.name_id = command.subject as u64 + 1;
        if self.interned.insert(command.subject) {
            let event_name = Some(proto::EventName {
                id: begin.name_id,
                name: name.clone(),
            });
            self.write(Packet {
                interned: Some(proto::InternedData { event_name }),
                sequence_flags: proto::NEEDS_STATE,
                ..Packet::default()
            })?;
        }
        Ok(begin)
    }
}

fn arguments(command: &Command) -> Vec<Argument> {
    let geometry = command.raw.shape.geometry;
    let numbers = [
        (
            "correlation",
            Some(command.raw.correlation).filter(|id| *id != 0),
        ),
        ("bytes", command.raw.bytes),
    ];
    let numbers = numbers
        .into_iter()
        .filter(|(_, number)| number.is_some())
        .map(|(name, number)| Argument {
            name: name.into(),
            number,
            text: String::new(),
        });
    let sizes = [
        ("grid", geometry.grid),
        ("group", geometry.workgroup.map(u64::from)),
    ];
    let sizes = sizes
        .into_iter()
        .filter(|(_, sizes)| !sizes.contains(&0))
        .map(|(name, sizes)| Argument {
            name: name.into(),
            number: None,
            text: dimensions(sizes),
        });
    numbers.chain(sizes).collect()
}

impl Pftrace {
    fn command(&mut self, index: &Index, source: &Source, command: &Command) -> io::Result<()> {
        let (queue, thread) = (command.raw.shape.queue, command.raw.thread);
        let origin = match command.enqueued {
            Some(time) if thread != 0 => {
                Some((time, self.track(index, source, Track::Thread(thread))?))
            }
            _ => None,
        };
        let fate = match command.status {
            Status::Timed { span, .. } => {
                let lane = self.process.queues.entry(queue).or_default().place(span);
                let track = self.track(index, source, Track::Queue(queue, command.device, lane))?;
                let mut begin = self.begin(index, command, track)?;
                if let Some((time, thread)) = origin {
                    self.flows += 1;
                    let mut enqueue = named(proto::INSTANT, thread, "enqueue");
                    (enqueue.flow, begin.terminating_flow) = (Some(self.flows), Some(self.flows));
                    // Perfetto drops an arrow that points back in time, as clock error can make it.
                    self.emit(time.min(span.start), enqueue)?;
                }
                self.emit(span.start, begin)?;
                return self.emit(span.end, event(proto::SLICE_END, track));
            }
            Status::Impossible => "impossible timestamps".into(),
            Status::Untimed => "not timed".into(),
            Status::Failed(code) => format!("failed with {code}"),
            Status::Unfinished => "unfinished".into(),
            Status::Lost => "dropped".into(),
        };
        let Some((time, thread)) = origin else {
            return Ok(());
        };
        let name = &index.subjects[command.subject].name;
        self.emit(
            time,
            named(proto::INSTANT, thread, format!("{name} ({fate})")),
        )
    }

    fn counters(&mut self, index: &Index, source: &Source, counted: &CounterRow) -> io::Result<()> {
        let Some(span) = counted.launch.span else {
            return Ok(());
        };
        for (output, value) in counted.values {
            let (count, real) = match *value {
                Value::Count(count) => match i64::try_from(count) {
                    Ok(count) => (Some(count), None),
                    Err(_) => (None, Some(count as f64)),
                },
                Value::Real(real) => (None, Some(real)),
                Value::Undefined => continue,
            };
            let track = Track::Counter(counted.device, output.name.clone(), output.unit.clone());
            let sample = event(proto::COUNTER, self.track(index, source, track)?);
            self.emit(
                span.start,
                TrackEvent {
                    count,
                    real,
                    ..sample
                },
            )?;
        }
        Ok(())
    }

    fn annotation(
        &mut self,
        index: &Index,
        source: &Source,
        annotation: &Annotation,
    ) -> io::Result<()> {
        let (name, start) = (&*annotation.text, annotation.start);
        let mut track = Track::Thread(annotation.thread);
        let end = match annotation.extent {
            Extent::Mark => {
                let track = self.track(index, source, track)?;
                return self.emit(start, named(proto::INSTANT, track, name));
            }
            Extent::Until(end) => end,
            Extent::Open => u64::MAX,
        };
        let span = Span { start, end };
        if !self
            .process
            .threads
            .entry(annotation.thread)
            .or_default()
            .admit(span)
        {
            track = Track::Ranges(self.process.ranges.place(span));
        }
        let track = self.track(index, source, track)?;
        self.emit(start, named(proto::SLICE_BEGIN, track, name))?;
        if annotation.extent == Extent::Open {
            self.process.open.push(track);
            return Ok(());
        }
        self.emit(end, event(proto::SLICE_END, track))
    }

    fn pause(&mut self, index: &Index, source: &Source, pause: Pause) -> io::Result<()> {
        let track = if pause.thread == 0 {
            Track::Process
        } else {
            Track::Thread(pause.thread)
        };
        let track = self.track(index, source, track)?;
        let name = if pause.paused {
            "recording paused"
        } else {
            "recording resumed"
        };
        self.emit(pause.time, named(proto::INSTANT, track, name))
    }

    fn end(&mut self, index: &Index, source: &Source) -> io::Result<()> {
        if source.file.pass == 0 {
            self.track(index, source, Track::Process)?;
        }
        for track in std::mem::take(&mut self.process.open) {
            self.emit(self.process.latest, event(proto::SLICE_END, track))?;
        }
        self.process = ProcessState::default();
        Ok(())
    }
}

impl Exporter for Pftrace {
    fn event(&mut self, context: Context, event: Event) -> io::Result<()> {
        let (index, source) = (context.index, context.source);
        match event {
            Event::Command(command) => self.command(index, source, command),
            Event::Counters(row) => self.counters(index, source, row),
            Event::Annotation(annotation) => self.annotation(index, source, annotation),
            Event::Pause(pause) => self.pause(index, source, pause),
            Event::End => self.end(index, source),
            _ => Ok(()),
        }
    }

    fn finish(mut self: Box<Self>, _: &Run, _: &Report) -> io::Result<()> {
        // An empty file is not a trace.
        self.write(Packet::default())?;
        self.out.finish()
    }
}
