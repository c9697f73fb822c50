//! The page's timeline, in bounded memory and size.
//!
//! Every record is kept until there are too many. From then on, time is cut into cells, and the
//! records of a track that are shorter than a cell and start in the same one are merged. Cells
//! double until few enough items are left. Long records stay exact throughout.

mod data;
mod records;
mod track;

pub use data::side_by_side;

use super::cut::short;
use crate::titles;
use rustc_hash::FxHashMap;
use track::{Item, Name, Record, Topic, Track};
use wavemeter_analysis::{Change, Command, Context, Event, Extent, Report, Span, Status};
use wavemeter_metrics::{Output, Value};
use wavemeter_recording::{Labelled, QueueId};

const MAX_ITEMS: usize = 100_000;
const MAX_TRACKS: usize = 2_000;
/// Of more processes than this, the first few are kept and those that had most to do.
const MAX_PROCESSES: usize = 48;
const FIRST_PROCESSES: usize = 8;
/// Longer than any run, and still exact in a JavaScript number.
const FOREVER: u64 = 1 << 53;

#[derive(Default)]
struct ProcessTracks {
    role: usize,
    title: String,
    pid: u32,
    rank: Option<u32>,
    /// When it exited, if it ran its exit handlers.
    exited: Option<u64>,
    workload: u64,
    tracks: Vec<Track>,
    positions: FxHashMap<Topic, usize>,
}

#[derive(Default)]
pub struct PageTimeline {
    processes: Vec<ProcessTracks>,
    /// The process whose events are coming, unless it is left out.
    present: Option<usize>,
    /// In nanoseconds; 0 while nothing is merged.
    cell: u64,
    tracks: usize,
    items: usize,
    records: u64,
    records_left_out: u64,
    processes_left_out: u64,
}

impl PageTimeline {
    #[inline]
    pub fn event(&mut self, context: Context, event: Event) {
        match event {
            Event::Begin => self.begin_process(context),
            Event::Command(command) => self.command(context, command),
            Event::Call(call) => {
                let item = Item::slice(
                    call.span,
                    Name::Function(call.function, records::colour(call)),
                );
                let record = || Some(Record::of_call(context, call));
                self.add(
                    context,
                    Topic::Thread(call.raw.thread, true),
                    "",
                    item,
                    record,
                );
            }
            Event::Skipped(it) => {
                let (item, record) = (Item::slice(it.span, Name::Skipped), || {
                    Some(Record::of_skipped(&it))
                });
                self.add(context, Topic::Thread(it.thread, true), "", item, record);
            }
            Event::Annotation(it) => {
                let (end, colour) = match it.extent {
                    Extent::Mark => (it.start, "mark"),
                    Extent::Until(end) => (end, "range"),
                    Extent::Open => (Item::OPEN, "unfinished"),
                };
                let span = Span::at(it.start).reaching(end);
                let item = Item::slice(span, Name::Annotation(it.name, colour));
                let record = || (end == Item::OPEN).then(|| Record::noting("never closed".into()));
                self.add(context, Topic::Thread(it.thread, false), "", item, record);
            }
            Event::Memory(memory) if memory.change != Change::Left => {
                let item = Item::new(Span::at(memory.time), Name::None, memory.in_use as f64);
                self.add(context, Topic::Memory(memory.device), "bytes", item, || {
                    None
                });
            }
            // Only the latest level before a slice reaches into it.
            Event::Bordering(Event::Memory(memory)) if memory.change != Change::Left => {
                if let Some(track) = self.track(context, Topic::Memory(memory.device), "bytes") {
                    let item = Item::new(Span::at(memory.time), Name::None, memory.in_use as f64);
                    let is_first = std::mem::replace(&mut track.items, vec![item]).is_empty();
                    self.items += usize::from(is_first);
                }
            }
            Event::Bordering(event) => self.event(context, *event),
            Event::Counters(row) => {
                if let Some(span) = row.launch.span {
                    self.values(context, row.device, span, row.values);
                }
            }
            Event::Sample(it) => self.values(context, it.device, it.span, it.values),
            _ => {}
        }
    }

    /// A later pass's counters belong to the first pass's process.
    fn begin_process(&mut self, context: Context) {
        let (source, file) = (context.source, context.source.file);
        if file.pass == 0 {
            let (name, pid) = (titles::process(context), file.process.pid);
            self.processes.push(ProcessTracks {
                role: file.role,
                title: short(&format!("{name} (pid {pid})"), 80),
                pid,
                rank: file.rank(),
                exited: file.finished.map(|time| source.time(time)),
                ..ProcessTracks::default()
            });
        }
        self.present = self.processes.iter().rposition(|it| it.role == file.role);
    }

    /// The process of the first pass that began last has ended.
    pub fn end_process(&mut self, context: Context, workload: u64) {
        // The call that a thread never returned from has no record, and is added at the end.
        let open = context.source.definitions.open_calls.iter();
        for call in open.filter(|_| context.source.file.finished.is_none()) {
            self.track(context, Topic::Thread(call.thread, true), "");
        }
        self.present = None;
        self.processes.pop_if(|it| it.tracks.is_empty());
        if let Some(process) = self
            .processes
            .last_mut()
            .filter(|it| it.role == context.source.file.role)
        {
            process.workload = workload;
        }
        let later = self
            .processes
            .iter()
            .enumerate()
            .skip(FIRST_PROCESSES)
            .rev();
        if let Some((least, _)) = later.min_by_key(|(_, it)| it.workload)
            && self.processes.len() > MAX_PROCESSES
        {
            let tracks = self.processes.remove(least).tracks;
            self.items -= tracks.iter().map(|it| it.items.len()).sum::<usize>();
            self.tracks -= tracks.len();
            self.processes_left_out += 1;
        }
    }

    #[inline]
    fn command(&mut self, context: Context, command: &Command) {
        let topic = Topic::Queue(command.device, command.raw.shape.queue.0);
        let (span, colour) = match (command.status, command.enqueued) {
            (Status::Timed { span, .. }, _) => (span, None),
            (Status::Failed(_), Some(time)) => (Span::at(time), Some("failed")),
            (Status::Unfinished, Some(time)) => {
                return self.unfinished(context, topic, command, time);
            }
            _ => return,
        };
        let item = Item::slice(span, Name::Subject(command.subject, colour));
        let is_apart = self.add(context, topic, "", item, || {
            Some(Record::of_command(command))
        });
        // The page draws a short call from its command, on a track that may have nothing else.
        if is_apart && command.enqueued.is_some() {
            self.track(context, Topic::Thread(command.raw.thread, true), "");
        }
    }

    #[cold]
    fn unfinished(&mut self, context: Context, topic: Topic, command: &Command, time: u64) {
        self.track(context, Topic::Thread(command.raw.thread, true), "");
        let Some(track) = self.track(context, topic, "") else {
            return;
        };
        let name = Name::Subject(command.subject, Some("unfinished"));
        let mut item = Item::slice(Span::at(time).reaching(Item::OPEN), name);
        item.record = Some(Box::new(Record::of_command(command)));
        track.unfinished = Some(match track.unfinished.take() {
            Some((earlier, count)) if earlier.span.start <= time => (earlier, count + 1),
            later => (item, later.map_or(1, |(_, count)| count + 1)),
        });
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
                let (topic, item) = (
                    Topic::Counter(device, output.name.clone()),
                    Item::new(span, Name::None, value),
                );
                self.add(context, topic, &output.unit, item, || None);
            }
        }
    }

    /// Returns whether the item stays apart from others. `record` is made only if it is needed.
    #[inline]
    fn add(
        &mut self,
        context: Context,
        topic: Topic,
        unit: &str,
        item: Item,
        record: impl FnOnce() -> Option<Record>,
    ) -> bool {
        let cell = self.cell;
        let Some(Track { topic, items, .. }) = self.track(context, topic, unit) else {
            self.records_left_out += u64::from(self.present.is_some());
            return false;
        };
        let is_apart = !(items.last_mut()).is_some_and(|last| last.absorb(&item, cell, topic));
        if is_apart {
            items.push(item);
        }
        if let Some(last) = items.last_mut().filter(|it| it.record.is_none()) {
            last.record = record().map(Box::new);
        }
        self.records += 1;
        self.items += usize::from(is_apart);
        if self.items > MAX_ITEMS {
            // This leaves room, so that it is not needed again at once.
            self.thin_out(MAX_ITEMS * 3 / 4);
        }
        is_apart
    }

    #[inline]
    fn track(&mut self, context: Context, topic: Topic, unit: &str) -> Option<&mut Track> {
        let process = &mut self.processes[self.present?];
        let position = match process.positions.get(&topic) {
            Some(position) => *position,
            None if self.tracks == MAX_TRACKS => return None,
            None => {
                self.tracks += 1;
                process
                    .positions
                    .insert(topic.clone(), process.tracks.len());
                process.tracks.push(new_track(context, topic, unit));
                process.tracks.len() - 1
            }
        };
        Some(&mut process.tracks[position])
    }

    fn thin_out(&mut self, most: usize) {
        while self.items > most {
            self.items = 0;
            for track in self.processes.iter_mut().flat_map(|it| &mut it.tracks) {
                track.merge(self.cell);
                // Ranges that never end cannot be merged, so only the earliest are kept.
                let share = most / MAX_TRACKS;
                if self.cell >= FOREVER && track.items.len() > share {
                    self.records_left_out += track.items.drain(share..).count() as u64;
                }
                self.items += track.items.len();
            }
            if self.items > most {
                self.cell = (2 * self.cell).clamp(64, FOREVER);
            }
        }
    }

    /// The interval that the report is about, or else that of the items.
    pub fn window(&self, report: &Report, run_start: u64) -> Span {
        let tracks = self.processes.iter().flat_map(|it| &it.tracks);
        let spans = tracks.flat_map(|it| &it.items).map(|it| it.span);
        let start = spans.clone().map(|it| it.start).min().unwrap_or(run_start);
        let last = spans
            .map(|it| {
                if it.end == Item::OPEN {
                    it.start
                } else {
                    it.end
                }
            })
            .max();
        let reported = report
            .time
            .as_ref()
            .map(|it| it.window)
            .filter(|it| it.length() > 0);
        reported.unwrap_or(Span::lasting(start, 1).reaching(last.unwrap_or(0)))
    }
}

#[cold]
fn new_track(context: Context, topic: Topic, unit: &str) -> Track {
    let on = |device: &Option<usize>| match device {
        Some(device) if context.source.devices.len() > 1 => format!(", device {device}"),
        _ => String::new(),
    };
    let title = match &topic {
        Topic::Thread(thread, calls) => {
            let name = titles::label(context, Labelled::Thread(*thread));
            let what = if *calls { "calls" } else { "ranges" };
            format!("{}, {what}", name.unwrap_or(format!("Thread {thread}")))
        }
        Topic::Queue(device, queue) => titles::queue(context, QueueId(*queue)) + &on(device),
        Topic::Memory(device) => format!("Memory{}", on(device)),
        Topic::Counter(device, name) => format!("{name}{}", on(device)),
    };
    let queues = &context.source.definitions.queues;
    Track {
        is_in_order: match topic {
            Topic::Queue(_, id) => queues.get(&QueueId(id)).is_none_or(|it| !it.out_of_order),
            _ => false,
        },
        topic,
        title: short(&title, 80),
        unit: short(unit, 20),
        items: Vec::new(),
        unfinished: None,
    }
}
