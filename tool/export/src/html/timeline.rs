//! The page's timeline, in bounded memory and size.
//!
//! Every record is kept until there are too many. From then on, time is cut into cells, and the
//! records of a track that are shorter than a cell and start in the same one are merged. Cells
//! double until few enough items are left. Long records stay exact throughout.

use crate::titles;
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer as _};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Serializer, Value as Json, json};
use wavemeter_analysis::{
    Call, Change, Class, Command, Context, Event, Extent, Report, Span, Status,
};
use wavemeter_metrics::{Output, Value};
use wavemeter_recording::{Class as CallClass, Labelled, QueueId};

/// With six numbers each, these take at most about 4 MB.
const MAX_ITEMS: usize = 100_000;
const MAX_TRACKS: usize = 2_000;
/// Longer than any run, and still exact in a JavaScript number.
const FOREVER: u64 = 1 << 53;

/// A track within one process, in the order in which they are shown.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Place {
    /// The thread, and whether it is for its calls or else its ranges.
    Thread(u32, bool),
    Queue(Option<usize>, u32),
    Memory(Option<usize>),
    Counter(Option<usize>, String),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Name {
    None,
    Subject(usize),
    /// With its colour.
    Function(usize, &'static str),
    Annotation(usize, &'static str),
}

#[derive(Clone, Copy)]
struct Item {
    span: Span,
    /// That of the largest among the merged.
    name: Name,
    count: u64,
    /// The sum of lengths or of values; for memory, the last value.
    value: f64,
    peak: f64,
}

struct Track {
    key: (usize, Place),
    process: String,
    title: String,
    unit: String,
    items: Vec<Item>,
}

#[derive(Default)]
pub struct Timeline {
    tracks: Vec<Track>,
    positions: FxHashMap<(usize, Place), usize>,
    /// In nanoseconds; 0 while nothing is merged.
    cell: u64,
    items: usize,
    records: u64,
    left_out: u64,
}

impl Item {
    /// Takes `next` in if both are short and start in one cell.
    #[inline]
    fn absorb(&mut self, next: &Self, cell: u64, place: &Place) -> bool {
        let is_short = |item: &Self| item.count > 1 || item.span.length() < cell;
        // A cell's length is a power of two.
        if (self.span.start ^ next.span.start) >= cell || !is_short(self) || !is_short(next) {
            return false;
        }
        self.span.start = self.span.start.min(next.span.start);
        self.span.end = self.span.end.max(next.span.end);
        self.count += next.count;
        self.value = match place {
            Place::Memory(_) => next.value,
            _ => self.value + next.value,
        };
        if next.peak > self.peak {
            (self.name, self.peak) = (next.name, next.peak);
        }
        true
    }
}

fn colour(call: &Call) -> &'static str {
    match call.class {
        _ if call.raw.detail.status != 0 => "failed",
        CallClass::Startup => "startup",
        CallClass::Build => "build",
        CallClass::Allocation => "allocation",
        CallClass::Transfer => "copy",
        CallClass::Launch => "launch",
        CallClass::Wait => "wait",
        _ => "other_calls",
    }
}

impl Timeline {
    #[inline]
    pub fn event(&mut self, context: Context, event: Event) {
        match event {
            Event::Command(command) => self.command(context, command),
            Event::Call(call) => {
                let name = Name::Function(call.function, colour(call));
                self.slice(
                    context,
                    Place::Thread(call.raw.thread, true),
                    call.span,
                    name,
                );
            }
            Event::Annotation(it) => {
                let (end, colour) = match it.extent {
                    Extent::Mark => (it.start, "mark"),
                    Extent::Until(end) => (end, "range"),
                    Extent::Open => (u64::MAX, "range"),
                };
                let (start, name) = (it.start, Name::Annotation(it.name, colour));
                self.slice(
                    context,
                    Place::Thread(it.thread, false),
                    Span { start, end },
                    name,
                );
            }
            Event::Memory(memory) if memory.change != Change::Left => {
                let (start, end, place) = (memory.time, memory.time, Place::Memory(memory.device));
                self.add(
                    context,
                    place,
                    "bytes",
                    Span { start, end },
                    (Name::None, memory.in_use as f64),
                );
            }
            Event::Counters(row) => {
                if let Some(span) = row.launch.span {
                    self.values(context, row.device, span, row.values);
                }
            }
            Event::Sample(sample) => {
                self.values(context, sample.device, sample.span, sample.values)
            }
            _ => {}
        }
    }

    #[inline]
    fn command(&mut self, context: Context, command: &Command) {
        if let Status::Timed { span, .. } = command.status {
            let place = Place::Queue(command.device, command.raw.shape.queue.0);
            self.slice(context, place, span, Name::Subject(command.subject));
        }
    }

    fn values(
        &mut self,
        context: Context,
        device: Option<usize>,
        span: Span,
        values: &[(&Output, Value)],
    ) {
        for (output, value) in values {
            if let Some(value) = crate::rocprof::real(*value) {
                let place = Place::Counter(device, output.name.clone());
                self.add(context, place, &output.unit, span, (Name::None, value));
            }
        }
    }

    #[inline]
    fn slice(&mut self, context: Context, place: Place, span: Span, name: Name) {
        self.add(
            context,
            place,
            "",
            span,
            (name, span.length().min(FOREVER) as f64),
        );
    }

    #[inline]
    fn add(
        &mut self,
        context: Context,
        place: Place,
        unit: &str,
        span: Span,
        (name, value): (Name, f64),
    ) {
        let key = (context.source.file.role, place);
        let position = match self.positions.get(&key) {
            Some(position) => *position,
            None if self.tracks.len() == MAX_TRACKS => return self.left_out += 1,
            None => self.add_track(context, key, unit),
        };
        let Track { key, items, .. } = &mut self.tracks[position];
        let (count, peak) = (1, value);
        let item = Item {
            span,
            name,
            count,
            value,
            peak,
        };
        self.records += 1;
        if !(items.last_mut()).is_some_and(|last| last.absorb(&item, self.cell, &key.1)) {
            items.push(item);
            self.items += 1;
        }
        if self.items > MAX_ITEMS {
            self.thin_out();
        }
    }

    fn add_track(&mut self, context: Context, key: (usize, Place), unit: &str) -> usize {
        let on = |device: &Option<usize>| match device {
            Some(device) if context.source.devices.len() > 1 => format!(", device {device}"),
            _ => String::new(),
        };
        let title = match &key.1 {
            Place::Thread(thread, calls) => {
                let name = titles::label(context, Labelled::Thread(*thread));
                let what = if *calls { "Calls" } else { "Ranges" };
                format!("{what}, {}", name.unwrap_or(format!("thread {thread}")))
            }
            Place::Queue(device, queue) => titles::queue(context, QueueId(*queue)) + &on(device),
            Place::Memory(device) => format!("Memory{}", on(device)),
            Place::Counter(device, name) => format!("{name}{}", on(device)),
        };
        // A later pass's counters belong to the first pass's process.
        let sibling = self.tracks.iter().find(|track| track.key.0 == key.0);
        let process = sibling
            .map(|track| track.process.clone())
            .unwrap_or_else(|| {
                let (name, pid) = (titles::process(context), context.source.file.process.pid);
                super::short(&format!("{name} (pid {pid})"), 80)
            });
        self.positions.insert(key.clone(), self.tracks.len());
        self.tracks.push(Track {
            key,
            process,
            title: super::short(&title, 80),
            unit: super::short(unit, 20),
            items: Vec::new(),
        });
        self.tracks.len() - 1
    }

    /// Leaves room for a quarter of the items, so that this is not needed again at once.
    fn thin_out(&mut self) {
        while self.items > MAX_ITEMS * 3 / 4 {
            self.items = 0;
            for Track { key, items, .. } in &mut self.tracks {
                // Long items would otherwise stand between short ones that belong together.
                let is_long = |item: &Item| item.count == 1 && item.span.length() >= self.cell;
                items.sort_by_key(|item| (is_long(item), item.span.start));
                items.dedup_by(|next, kept| kept.absorb(next, self.cell, &key.1));
                // Ranges that never end cannot be merged, so only the earliest are kept.
                if self.cell >= FOREVER && items.len() > MAX_ITEMS / 2 / MAX_TRACKS {
                    self.left_out += items.drain(MAX_ITEMS / 2 / MAX_TRACKS..).count() as u64;
                }
                items.shrink_to_fit();
                self.items += items.len();
            }
            if self.items > MAX_ITEMS * 3 / 4 {
                self.cell = (2 * self.cell).clamp(64, FOREVER);
            }
        }
    }

    /// `Timeline` in `page/script/types.d.ts`. Times count from `origin`.
    pub fn finish(
        mut self,
        report: &Report,
        origin: u64,
        window: Option<Span>,
    ) -> serde_json::Result<Box<RawValue>> {
        let items = || self.tracks.iter().flat_map(|track| &track.items);
        let first = items().map(|item| item.span.start).min().unwrap_or(origin);
        let ends = items().map(|it| {
            if it.span.end == u64::MAX {
                it.span.start
            } else {
                it.span.end
            }
        });
        let last = ends.max().unwrap_or(first);
        let origin = origin.min(first);
        let window = window.unwrap_or(Span {
            start: first,
            end: last,
        });
        let since = |time: u64| time.saturating_sub(origin).min(FOREVER);

        let mut weights = FxHashMap::<Name, f64>::default();
        items().for_each(|item| *weights.entry(item.name).or_default() += item.peak);
        let mut ranked = Vec::from_iter(weights);
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        let labels = FxHashMap::from_iter(report.kernels.iter().map(|it| (&*it.name, it.label())));
        let describe = |(name, _): &(Name, f64)| match *name {
            Name::None => json!(["", "other"]),
            Name::Function(it, colour) => json!([report.index.functions[it].name, colour]),
            Name::Annotation(it, colour) => json!([report.index.annotations[it], colour]),
            Name::Subject(it) => match &report.index.subjects[it] {
                it if it.class == Class::Kernel => {
                    json!([labels.get(&*it.name).unwrap_or(&&*it.name), "kernel"])
                }
                it if it.class == Class::Copy => json!([it.name, "copy"]),
                it => json!([it.name, "other"]),
            },
        };
        let names = super::cut(ranked.iter().map(describe), 700_000);
        let kept = names.items.len();
        let numbers = FxHashMap::from_iter(ranked.iter().take(kept).map(|it| it.0).zip(0..));

        drop((ranked, labels));
        self.tracks.sort_by(|a, b| a.key.cmp(&b.key));
        let tracks = self.tracks.iter_mut().map(|track| {
            // Enclosing items first, but a level's changes of one moment stay in their order.
            (track.items).sort_by_key(|item| (item.span.start, std::cmp::Reverse(item.span.end)));
            let kind = match track.key.1 {
                Place::Memory(_) => "level",
                Place::Counter(..) => "counter",
                _ => "slices",
            };
            let mut before = 0;
            let data = track.items.iter().flat_map(|item| {
                let end = if item.span.end == u64::MAX {
                    window.end.max(last)
                } else {
                    item.span.end
                };
                let (start, end) = (since(item.span.start), since(end));
                let [value, peak] = match kind {
                    "counter" => [item.value / item.count as f64, item.peak],
                    "slices" if item.count == 1 => [0.0; 2],
                    "slices" => [item.value, 0.0],
                    _ => [item.value, item.peak],
                };
                let name = numbers.get(&item.name).copied().unwrap_or(kept as u64);
                let step = start - std::mem::replace(&mut before, start);
                let whole = [step, end.saturating_sub(start), name, item.count].map(Json::from);
                whole.into_iter().chain([value, peak].map(compact))
            });
            let mut text = Vec::new();
            Serializer::new(&mut text).collect_seq(data)?;
            to_raw_value(&TrackData {
                process: &track.process,
                title: &track.title,
                kind,
                unit: &track.unit,
                data: serde_json::from_slice(&text)?,
            })
        });
        to_raw_value(&Data {
            span: [
                since(window.start),
                since(window.end).max(since(window.start) + 1),
            ],
            resolution: self.cell,
            records: self.records,
            names,
            tracks: tracks.collect::<Result<_, _>>()?,
            tracks_left_out: self.left_out,
        })
    }
}

#[derive(Serialize)]
struct Data {
    span: [u64; 2],
    resolution: u64,
    records: u64,
    names: super::Cut,
    tracks: Vec<Box<RawValue>>,
    tracks_left_out: u64,
}

#[derive(Serialize)]
struct TrackData<'a> {
    process: &'a str,
    title: &'a str,
    kind: &'a str,
    unit: &'a str,
    data: Box<RawValue>,
}

/// Whole numbers without a fraction, and others to five digits.
fn compact(value: f64) -> Json {
    match value.fract() == 0.0 && (0.0..FOREVER as f64).contains(&value) {
        true => (value as u64).into(),
        false => format!("{value:.4e}").parse().unwrap_or(0.0).into(),
    }
}
