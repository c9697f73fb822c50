//! Writes `PageTimeline` of `page/script/types.d.ts`.

use super::track::{Item, Name, Record, Topic, Track};
use super::{FOREVER, PageTimeline, ProcessTracks};
use crate::html::cut::{Cut, Numbering, short};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Number, Value as Json, json};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use wavemeter_analysis::course::{DeviceTime, Piece};
use wavemeter_analysis::report::{Cause, Coverage};
use wavemeter_analysis::{Class, Report, Span, text};
use wavemeter_recording::Edge;

const NAME_BYTES: usize = 500_000;
const SITE_BYTES: usize = 400_000;
const TEXT_BYTES: usize = 200_000;
/// Of each side of a comparison.
const COMPARED_DEVICES: usize = 8;

#[derive(Serialize)]
pub struct TimelineData {
    span: [u64; 2],
    resolution: u64,
    records: u64,
    records_left_out: u64,
    processes_left_out: u64,
    names: Cut,
    sites: Cut,
    texts: Cut,
    processes: Vec<Json>,
    devices: Vec<DeviceData>,
    critical: Vec<[u64; 6]>,
    tracks: Vec<Box<RawValue>>,
}

#[derive(Serialize)]
struct DeviceData {
    id: usize,
    title: String,
    periods: Vec<Vec<u64>>,
    incomplete: Vec<(Coverage, u64, u64)>,
}

#[derive(Serialize)]
struct TrackData<'a> {
    process: usize,
    title: &'a str,
    kind: &'a str,
    unit: &'a str,
    /// The queue's or the thread's.
    id: Option<u32>,
    device: Option<usize>,
    in_order: bool,
    data: Vec<Number>,
    records: Vec<Vec<u64>>,
}

/// Gives numbers to what the items refer to.
struct Writer<'a> {
    report: &'a Report,
    origin: u64,
    names: Numbering<Name>,
    sites: Numbering<usize>,
    texts: Numbering<String>,
}

fn since(origin: u64, time: u64) -> u64 {
    time.saturating_sub(origin).min(FOREVER)
}

impl PageTimeline {
    /// Times count from `origin`. Items are merged further until they fit `room` bytes.
    pub fn finish(
        mut self,
        report: &Report,
        origin: u64,
        window: Span,
        room: usize,
    ) -> serde_json::Result<Box<RawValue>> {
        self.close(report, window);
        loop {
            let data = to_raw_value(&self.data(report, origin, window)?)?;
            if data.get().len() <= room || self.items == 0 {
                return Ok(data);
            }
            self.thin_out(self.items * 3 / 4);
        }
    }

    /// Adds the commands and calls that never ended, and ends all such items with their process.
    fn close(&mut self, report: &Report, window: Span) {
        for process in &mut self.processes {
            let end = process.exited.unwrap_or(window.end);
            for track in &mut process.tracks {
                let before = track.items.len();
                if let Some((mut item, count)) = track.unfinished.take() {
                    let ends = track
                        .items
                        .iter()
                        .map(|it| it.span.end)
                        .filter(|_| track.is_in_order);
                    item.span.start = ends.filter(|it| *it <= end).fold(item.span.start, u64::max);
                    item.record.get_or_insert_default().note = match count - 1 {
                        0 => "did not finish".into(),
                        more => format!(
                            "did not finish, nor did {}",
                            text::count(more, "later command")
                        ),
                    };
                    track.items.push(item);
                }
                let open = report.open_calls.iter().filter(|it| {
                    (it.pid, it.rank, &Topic::Thread(it.thread, true))
                        == (process.pid, process.rank, &track.topic)
                });
                track.items.extend(open.filter_map(|call| {
                    let function = report
                        .index
                        .functions
                        .iter()
                        .position(|it| it.name == call.name)?;
                    let start = window
                        .end
                        .saturating_sub(call.before_end_ns.filter(|_| report.run.slice.is_none())?);
                    let mut item = Item::slice(
                        Span::at(start).reaching(end),
                        Name::Function(function, "unfinished"),
                    );
                    item.record = Some(Box::new(Record {
                        site: report
                            .index
                            .sites
                            .iter()
                            .position(|it| Some(&**it) == call.site.as_ref()),
                        ..Record::noting("never returned".into())
                    }));
                    Some(item)
                }));
                for item in track
                    .items
                    .iter_mut()
                    .filter(|it| it.span.end == Item::OPEN)
                {
                    item.span.end = end.max(item.span.start);
                }
                self.items += track.items.len() - before;
            }
            process.tracks.sort_by(|a, b| a.topic.cmp(&b.topic));
        }
    }

    fn data(
        &mut self,
        report: &Report,
        origin: u64,
        window: Span,
    ) -> serde_json::Result<TimelineData> {
        let mut writer = Writer::new(report, origin);
        // The names with most time come first, since the last may not fit.
        let mut weights = FxHashMap::<Name, f64>::default();
        for item in self
            .processes
            .iter()
            .flat_map(|it| &it.tracks)
            .flat_map(|it| &it.items)
        {
            *weights.entry(item.name).or_default() += item.peak;
        }
        let mut ranked = Vec::from_iter(weights);
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        for (name, _) in ranked {
            writer.names.of(name);
        }

        let (mut tracks, mut devices) = (Vec::new(), BTreeSet::new());
        for (position, process) in self.processes.iter_mut().enumerate() {
            let threads =
                process
                    .tracks
                    .iter()
                    .zip(1..)
                    .filter_map(|(track, at)| match track.topic {
                        Topic::Thread(thread, true) => Some((thread, at)),
                        _ => None,
                    });
            let threads = FxHashMap::from_iter(threads);
            for track in &mut process.tracks {
                // Enclosing items first, but a level's changes of one moment stay in their order.
                (track.items).sort_by_key(|item| (item.span.start, Reverse(item.span.end)));
                let data = writer.track(position, track, &threads);
                devices.extend(data.device);
                tracks.push(to_raw_value(&data)?);
            }
        }
        if self.processes_left_out == 0 {
            devices.extend((0..report.devices.len()).take(super::MAX_TRACKS));
        }
        let process = |it: &ProcessTracks| json!({"title": it.title, "rank": it.rank, "pid": it.pid, "end": since(origin, it.exited.unwrap_or(window.end))});
        // A margin before the records that were kept shows that the rest was overwritten.
        let overwritten = report.kept_from_ns.filter(|_| report.run.slice.is_none());
        let margin = overwritten.map_or(0, |_| window.length() / 10);
        Ok(TimelineData {
            span: [window.start.saturating_sub(margin), window.end].map(|it| since(origin, it)),
            resolution: self.cell,
            records: self.records,
            records_left_out: self.records_left_out,
            processes_left_out: self.processes_left_out,
            processes: self.processes.iter().map(process).collect(),
            devices: devices
                .into_iter()
                .filter_map(|it| device(report, it, origin))
                .collect(),
            critical: writer.critical(),
            tracks,
            ..writer.finish()
        })
    }
}

impl<'a> Writer<'a> {
    fn new(report: &'a Report, origin: u64) -> Self {
        let (names, sites, texts) = Default::default();
        Self {
            report,
            origin,
            names,
            sites,
            texts,
        }
    }

    fn track<'t>(
        &mut self,
        process: usize,
        track: &'t Track,
        threads: &FxHashMap<u32, u64>,
    ) -> TrackData<'t> {
        let (kind, id, device) = match track.topic {
            Topic::Queue(device, id) => ("queue", Some(id), device),
            Topic::Thread(id, true) => ("calls", Some(id), None),
            Topic::Thread(id, false) => ("ranges", Some(id), None),
            Topic::Memory(_) => ("level", None, None),
            Topic::Counter(..) => ("counter", None, None),
        };
        let (mut data, mut before) = (Vec::new(), 0);
        for item in &track.items {
            let [start, end] = [item.span.start, item.span.end].map(|it| since(self.origin, it));
            let [value, peak] = match kind {
                "counter" => [item.value / item.count as f64, item.peak],
                "level" => [item.value, item.peak],
                _ if item.count == 1 => [0.0; 2],
                _ => [item.value, 0.0],
            };
            let step = start - std::mem::replace(&mut before, start);
            let whole = [
                step,
                end.saturating_sub(start),
                self.names.of(item.name),
                item.count,
            ];
            data.extend(
                whole
                    .map(Number::from)
                    .into_iter()
                    .chain([value, peak].map(compact)),
            );
        }
        let mut records = Vec::from_iter(track.items.iter().map(|item| self.record(item, threads)));
        while records.pop_if(|it| it.is_empty()).is_some() {}
        TrackData {
            process,
            title: &track.title,
            kind,
            unit: &track.unit,
            id,
            device,
            in_order: track.is_in_order,
            data,
            records,
        }
    }

    /// References and sizes count from 1, so that 0 is none and can be left off the end.
    fn record(&mut self, item: &Item, threads: &FxHashMap<u32, u64>) -> Vec<u64> {
        let Some(record) = &item.record else {
            return Vec::new();
        };
        let sizes = [
            ("grid", record.geometry.grid),
            ("group", record.geometry.workgroup.map(u64::from)),
        ];
        let sizes = sizes.iter().filter(|(_, sizes)| !sizes.contains(&0));
        let sizes = Vec::from_iter(
            sizes.map(|(name, sizes)| format!("{name} {}", text::dimensions(*sizes))),
        );
        let [sizes, note] = [sizes.join(", "), record.note.clone()].map(|text| {
            if text.is_empty() {
                0
            } else {
                self.texts.of(text) + 1
            }
        });
        let site = record.site.map_or(0, |it| self.sites.of(it) + 1);
        let bytes = record.bytes.map_or(0, |it| it.min(FOREVER) + 1);
        let mut numbers = vec![site, sizes, bytes, note];
        if item.count == 1 {
            let call = record.call.and_then(|(thread, span)| {
                Some([
                    *threads.get(&thread)?,
                    item.span.start.saturating_sub(span.start),
                    span.length(),
                ])
            });
            numbers.push(record.id % FOREVER);
            numbers.extend(call.unwrap_or_default());
            numbers.extend(record.edges.iter().flat_map(|edge| match *edge {
                Edge::Command(id) => [id % FOREVER, 1],
                Edge::Implicit(id) => [id % FOREVER, 2],
                Edge::Queue(queue) => [queue.0.into(), 3],
            }));
        }
        while numbers.pop_if(|it| *it == 0).is_some() {}
        numbers
    }

    fn critical(&mut self) -> Vec<[u64; 6]> {
        let pieces = self.report.course.critical.all.iter().rev();
        Vec::from_iter(pieces.filter_map(|Piece { span, count, time }| {
            let variant = self.report.index.variants.get(time.longest.1)?;
            let name = self.names.of(Name::Subject(variant.subject, None));
            let ns = if *count > 1 { time.ns } else { 0 };
            Some([
                since(self.origin, span.start),
                span.length(),
                name,
                *count,
                ns,
                variant.device? as u64,
            ])
        }))
    }

    /// A timeline that is empty but for what has been numbered.
    fn finish(self) -> TimelineData {
        let (index, kernels) = (&self.report.index, &self.report.kernels);
        let ids = FxHashMap::from_iter(kernels.iter().map(|it| &*it.name).zip(0usize..));
        let describe = |name: &Name| match *name {
            Name::None => json!(["", "other"]),
            Name::Skipped => json!(["not timed", "sampled"]),
            Name::Function(it, colour) => json!([index.functions[it].name, colour]),
            Name::Annotation(it, colour) => json!([index.annotations[it], colour]),
            Name::Subject(it, colour) => {
                let subject = &index.subjects[it];
                let usual = match subject.class {
                    Class::Kernel => "kernel",
                    Class::Copy => "copy",
                    Class::Other => "other",
                };
                match ids
                    .get(&*subject.name)
                    .filter(|_| subject.class == Class::Kernel)
                {
                    Some(id) => json!([kernels[*id].label(), colour.unwrap_or(usual), id]),
                    None => json!([subject.name, colour.unwrap_or(usual)]),
                }
            }
        };
        TimelineData {
            span: [0, 1],
            resolution: 0,
            records: 0,
            records_left_out: 0,
            processes_left_out: 0,
            names: Cut::first(self.names.all.iter().map(describe), NAME_BYTES),
            sites: Cut::first(
                self.sites.all.iter().map(|it| json!(index.sites[*it])),
                SITE_BYTES,
            ),
            texts: Cut::first(self.texts.all.iter().map(|it| json!(it)), TEXT_BYTES),
            processes: Vec::new(),
            devices: Vec::new(),
            critical: Vec::new(),
            tracks: Vec::new(),
        }
    }
}

/// `None` for a device that had no work.
fn device(report: &Report, id: usize, origin: u64) -> Option<DeviceData> {
    let known = report.devices.get(id).filter(|it| it.busy_ns.is_some())?;
    // Its length and count, then each kind of time that it has, in the order of `PERIODS` in rows.js.
    let period = |Piece { span, count, time }: &Piece<DeviceTime>| {
        let amounts = time
            .working
            .into_iter()
            .chain(Cause::ALL.map(|it| time.idle[it]));
        let amounts = (0..).zip(amounts).filter(|(_, ns)| *ns > 0);
        [span.length(), *count]
            .into_iter()
            .chain(amounts.flat_map(<[u64; 2]>::from))
            .collect()
    };
    let pieces = &report.course.devices.get(id)?.all;
    let start = vec![since(origin, pieces.first()?.span.start)];
    let incomplete = report.incomplete.iter().filter(|it| it.device == id);
    let has_others = report.devices.iter().any(|it| it.host != known.host);
    let machine = if has_others {
        format!(" on {}", known.host)
    } else {
        String::new()
    };
    Some(DeviceData {
        id,
        title: short(&format!("Device {id}{machine}: {}", known.name), 120),
        periods: [start]
            .into_iter()
            .chain(pieces.iter().map(period))
            .collect(),
        incomplete: Vec::from_iter(incomplete.map(|it| {
            (
                it.coverage,
                since(origin, it.span.start),
                since(origin, it.span.end),
            )
        })),
    })
}

/// The devices of an old and a new run, each from the start of its own interval.
pub fn side_by_side(reports: [&Report; 2]) -> TimelineData {
    let mut data = Writer::new(reports[0], 0).finish();
    for (side, report) in ["Old", "New"].into_iter().zip(reports) {
        let window = report
            .time
            .as_ref()
            .map_or_else(Span::default, |it| it.window);
        data.span[1] = data.span[1].max(window.length().min(FOREVER));
        let devices = (0..report.devices.len()).filter_map(|id| device(report, id, window.start));
        for mut device in devices.take(COMPARED_DEVICES) {
            (device.id, device.title) =
                (data.devices.len(), format!("{side} run, {}", device.title));
            data.devices.push(device);
        }
    }
    data
}

/// Whole numbers without a fraction, and others to five digits.
fn compact(value: f64) -> Number {
    match value.fract() == 0.0 && (0.0..FOREVER as f64).contains(&value) {
        true => (value as u64).into(),
        false => (format!("{value:.4e}")
            .parse()
            .ok()
            .and_then(Number::from_f64))
        .unwrap_or(0.into()),
    }
}
