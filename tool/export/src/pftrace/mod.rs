//! A native Perfetto trace, written packet by packet. Perfetto sorts by time when it loads.

mod lanes;
mod packets;
mod samples;
mod threads;
mod tracks;

use crate::{Exporter, Output};
use lanes::Lanes;
use packets::{Fields, Key, Packets, Phase, Table};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;
use threads::Thread;
use tracks::{Track, Tracks};
use wavemeter_analysis::text::dimensions;
use wavemeter_analysis::{Change, Command, Context, Event, Report, Run, Span, Status};
use wavemeter_metrics::Value;
use wavemeter_recording::{Geometry, QueueId};

/// How many kernels' names and sizes are kept encoded.
const REMEMBERED: usize = 1024;

pub struct Pftrace {
    packets: Packets,
    tracks: Tracks,
    interned: FxHashSet<(Table, u64)>,
    encoded: Vec<(Option<Appearance>, Fields)>,
    arrows: u64,
    process: ProcessState,
}

/// A command's subject, sizes and site.
type Appearance = (usize, Geometry, Option<usize>);

#[derive(Default)]
struct ProcessState {
    /// With the track of each lane.
    queues: FxHashMap<QueueId, (Lanes, Vec<u64>)>,
    threads: FxHashMap<u32, Thread>,
    charts: FxHashMap<u32, samples::Chart>,
    ranges: Lanes,
    calls: Lanes,
    /// The tracks of slices that were never closed. They end with the process's last event.
    open: Vec<u64>,
    /// Where each counter over time has its last value end.
    series_ends: FxHashMap<u64, u64>,
}

impl Pftrace {
    pub fn new(out: Output) -> Self {
        Self {
            packets: Packets::new(out),
            tracks: Tracks::default(),
            interned: FxHashSet::default(),
            encoded: vec![Default::default(); REMEMBERED],
            arrows: 0,
            process: ProcessState::default(),
        }
    }

    fn track(&mut self, context: Context, track: Track) -> u64 {
        self.tracks.uuid(&mut self.packets, context, track)
    }

    fn intern(&mut self, table: Table, id: usize, text: impl ToString) -> u64 {
        if self.interned.insert((table, id as u64)) {
            self.packets.intern(table, id as u64, &text.to_string());
        }
        id as u64
    }

    fn site(&mut self, context: Context, site: Option<usize>) -> Option<u64> {
        site.map(|site| self.intern(Table::Texts, site + 1, &context.index.sites[site]))
    }

    #[inline]
    fn command(&mut self, context: Context, command: &Command) {
        let Status::Timed { span, .. } = command.status else {
            return self.mark_fate(context, command);
        };
        let (raw, slot) = (&command.raw, command.subject % REMEMBERED);
        let appearance = (command.subject, raw.shape.geometry, command.site);
        if self.encoded[slot].0 != Some(appearance) {
            self.encoded[slot] = (Some(appearance), self.encode(context, appearance));
        }
        let arrow = self.start_arrow(context, command, span.start);
        let (lanes, tracks) = self.process.queues.entry(raw.shape.queue).or_default();
        let lane = lanes.place(span);
        while tracks.len() <= lane {
            let track = Track::Queue(raw.shape.queue, command.device, tracks.len());
            tracks.push(self.tracks.uuid(&mut self.packets, context, track));
        }
        (self.packets).event(Phase::Begin, span.start, tracks[lane], |event| {
            event.append(&self.encoded[slot].1);
            event.with_number(
                Key::Correlation,
                Some(raw.correlation).filter(|it| *it != 0),
            );
            event.with_number(Key::Bytes, raw.bytes);
            arrow.into_iter().fold(event, Fields::arrow_to)
        });
        self.packets.end(span.end, tracks[lane]);
    }

    fn encode(&mut self, context: Context, (subject, geometry, site): Appearance) -> Fields {
        let mut fields = Fields::default();
        // Functions have the even numbers.
        fields.interned_name(self.intern(Table::Names, 2 * subject + 3, context.name(subject)));
        let group = geometry.workgroup.map(u64::from);
        for (key, sizes) in [(Key::Grid, geometry.grid), (Key::Group, group)] {
            let text = (!sizes.contains(&0)).then(|| dimensions(sizes));
            fields.with_text(key, text.as_deref());
        }
        fields.with_interned(Key::Site, self.site(context, site));
        fields
    }

    /// Gives the track.
    fn value(&mut self, context: Context, track: Track, time: u64, value: Value) -> u64 {
        let track = self.track(context, track);
        match value {
            Value::Count(count) => {
                (self.packets).event(Phase::Counter, time, track, |it| it.count(count))
            }
            Value::Real(real) => {
                (self.packets).event(Phase::Counter, time, track, |it| it.real(real))
            }
            Value::Undefined => {}
        }
        track
    }

    fn end_process(&mut self, context: Context) {
        if context.source.file.pass == 0 {
            self.track(context, Track::Process);
            self.end_threads(context);
            self.end_charts();
        }
        let process = std::mem::take(&mut self.process);
        for (track, time) in process.series_ends {
            (self.packets).event(Phase::Counter, time, track, |it| it.count(0));
        }
        for track in process.open {
            self.packets.end(self.packets.latest, track);
        }
        self.packets.latest = 0;
    }
}

fn counter(device: Option<usize>, output: &wavemeter_metrics::Output) -> Track {
    Track::Counter(device, output.name.clone(), output.unit.clone())
}

impl Exporter for Pftrace {
    fn event(&mut self, context: Context, event: Event) -> io::Result<()> {
        match event {
            Event::Command(command) => self.command(context, command),
            Event::Call(call) => self.call(context, call),
            Event::Skipped(skipped) => self.skipped(context, skipped),
            Event::Annotation(annotation) => self.annotation(context, annotation),
            Event::HostSample(sample) => self.host_sample(context, sample),
            Event::Pause(pause) => self.pause(context, pause),
            Event::Memory(memory) if memory.change != Change::Left => {
                let track = Track::Counter(memory.device, "Memory in use".into(), "bytes".into());
                self.value(context, track, memory.time, Value::Count(memory.in_use));
            }
            Event::Counters(row) => {
                for (output, value) in row.values {
                    if let Some(span) = row.launch.span {
                        self.value(context, counter(row.device, output), span.start, *value);
                    }
                }
            }
            Event::Sample(sample) => {
                for (output, value) in sample.values {
                    let track = counter(sample.device, output);
                    let track = self.value(context, track, sample.span.start, *value);
                    let end = self.process.series_ends.entry(track).or_default();
                    *end = sample.span.end.max(*end);
                }
            }
            Event::End => self.end_process(context),
            _ => {}
        }
        self.packets.write_if_full()
    }

    /// A finding lies where it shows, or else over the whole run.
    fn finish(mut self: Box<Self>, _: &Run, report: &Report) -> io::Result<()> {
        let whole = report.time.as_ref().map(|time| time.window);
        for finding in &report.findings {
            let Span { start, end } = finding.span.or(whole).unwrap_or_default();
            let track = self.tracks.global(&mut self.packets, "Findings");
            let site = finding.site.as_ref().map(ToString::to_string);
            self.packets.event(Phase::Begin, start, track, |event| {
                event.name(&format!("{}: {}", finding.code, finding.subject));
                event.with_text(Key::Message, Some(&finding.message));
                event.with_text(Key::Remedy, Some(&finding.remedy));
                event.with_number(Key::Gain, Some(finding.gain_ns));
                event.with_text(Key::Site, site.as_deref())
            });
            self.packets.end(end.max(start), track);
        }
        self.packets.finish()
    }
}
