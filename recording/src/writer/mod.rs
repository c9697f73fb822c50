//! Writes one process's file.

mod definitions;
mod file;
mod lane;
mod slot;

pub use slot::{OpenRange, Slot};

use crate::format::{self, Head, chunk, command, header, state, tag};
use crate::{Command, DeviceTime, Dispatch, Fact, Geometry, HostTime, Pause, Process, Rank, Shape};
use definitions::Definitions;
use file::Storage;
use lane::{Lane, Place};
use rustc_hash::FxHashMap;
use slot::Open;
use std::cell::Cell;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use wavemeter_locks::{Mutex, MutexGuard, rank};

/// Threads take lanes in turn. A fixed number needs no thread-exit hook, and keeps memory flat in
/// a program that starts threads without end.
const LANES: usize = 64;
/// Longer names and annotations are cut.
const MAX_TEXT: usize = 256 * 1024;
const MAX_ARGUMENTS: usize = 256;

struct ThreadLane {
    lane: Lane,
    shapes: FxHashMap<Shape, u32>,
    last: Option<(Shape, u32)>,
}

/// Keeps neighbouring lanes off each other's cache lines.
#[repr(align(128))]
struct Padded(Mutex<rank::Lane, ThreadLane>);

/// The writer. Any thread may call any method, and none fails: what cannot be written is counted.
///
/// A record is in the page cache, and so survives the process, as soon as its call returns. In the
/// child of a fork, the parent's recorder and slots do nothing; the child creates its own.
pub struct Recorder {
    storage: Storage,
    definitions: Mutex<rank::Definitions, Definitions>,
    lanes: Box<[Padded; LANES]>,
}

impl Recorder {
    /// Starts a new file in `folder` for the calling process.
    pub fn create(folder: &Path) -> io::Result<Self> {
        let arguments = std::env::args_os().take(MAX_ARGUMENTS);
        let process = Process {
            pid: std::process::id(),
            parent: std::os::unix::process::parent_id(),
            host: crate::host_name(),
            rank: Rank::from_env(),
            command: arguments
                .map(|word| word.to_string_lossy().chars().take(256).collect())
                .collect(),
            started: HostTime::now(),
        };
        Self::create_for(folder, &process)
    }

    /// Starts a new file in `folder` on behalf of `process`.
    pub fn create_for(folder: &Path, process: &Process) -> io::Result<Self> {
        let stem = format!("{}-{}", process.host.replace('/', "_"), process.pid);
        let recorder = Self {
            storage: Storage::create(folder, &stem)?,
            definitions: Mutex::new(Definitions::new()),
            lanes: Box::new(std::array::from_fn(|_| {
                Padded(Mutex::new(ThreadLane {
                    lane: Lane::new(chunk::EVENTS),
                    shapes: FxHashMap::default(),
                    last: None,
                }))
            })),
        };
        recorder.write_definition(tag::PROCESS, process);
        recorder.pair_system_clocks();
        Ok(recorder)
    }

    pub fn path(&self) -> &Path {
        &self.storage.path
    }

    /// Records that `command` was enqueued.
    #[inline]
    pub fn enqueue(&self, command: &Command) -> Slot {
        Slot(self.write_command(command, state::OPEN, [0, 0], Open::new))
    }

    /// Records a command that is first seen when it has already run.
    #[inline]
    pub fn completed(&self, command: &Command, start: DeviceTime, end: DeviceTime) {
        self.write_command(command, state::DONE, [start.0, end.0], |_| ());
    }

    /// Records a command that is counted but not timed.
    #[inline]
    pub fn untimed(&self, command: &Command) {
        self.write_command(command, state::UNTIMED, [0, 0], |_| ());
    }

    /// Completes a command whose name, queue or size was not known when it was enqueued.
    #[inline]
    pub fn complete_as(
        &self,
        slot: Slot,
        shape: &Shape,
        bytes: Option<u64>,
        start: DeviceTime,
        end: DeviceTime,
    ) {
        let (Some(open), Some(mut lane)) = (slot.0, self.lane()) else {
            return;
        };
        let id = self.shape_id(&mut lane, shape);
        drop(lane);
        let head = open.head();
        let done = |value| Head {
            state: state::DONE,
            value,
            ..head
        };
        match (id, usize::from(head.words) - command::START, bytes) {
            (Some(id), 2, None) => open.finish(done(id), command::START, &[start.0, end.0]),
            (Some(id), 3, _) => {
                let bytes = bytes.unwrap_or(command::UNKNOWN_BYTES);
                open.finish(done(id), command::START, &[start.0, end.0, bytes]);
            }
            _ => self.complete_elsewhere(open, shape, bytes, start, end),
        }
    }

    /// For a command that no longer fits its slot.
    #[cold]
    fn complete_elsewhere(
        &self,
        open: Open,
        shape: &Shape,
        bytes: Option<u64>,
        start: DeviceTime,
        end: DeviceTime,
    ) {
        let (thread, correlation) = format::unpack_origin(open.get(command::ORIGIN));
        let command = Command {
            shape: *shape,
            correlation,
            thread,
            enqueued: HostTime(open.get(command::ENQUEUED)),
            bytes,
        };
        self.completed(&command, start, end);
        Slot(Some(open)).cancel();
    }

    /// Counts commands that were enqueued but have no slot.
    pub fn dropped(&self, commands: u64) {
        self.count(header::DROPPED_COMMANDS, commands);
    }

    /// Records one launch's counter values.
    pub fn dispatch(&self, dispatch: &Dispatch<'_>) {
        if let Some(mut lane) = self.lane()
            && !lane
                .lane
                .append_value(&self.storage, tag::DISPATCH, dispatch)
        {
            self.count(header::DROPPED_DISPATCHES, 1);
        }
    }

    pub fn mark(&self, text: &[u8], thread: u32, time: HostTime) {
        self.annotate(tag::MARK, text, thread, time);
    }

    pub fn range(&self, text: &[u8], thread: u32, start: HostTime) -> OpenRange {
        OpenRange(self.annotate(tag::RANGE, text, thread, start))
    }

    /// Records a pause or a resume of `thread`, or of the process if that is 0.
    pub fn pause(&self, paused: bool, thread: u32) {
        self.note(if paused { Fact::Paused } else { Fact::Resumed });
        let pause = Pause {
            paused,
            thread,
            time: HostTime::now(),
        };
        if let Some(mut lane) = self.lane()
            && !lane.lane.append_value(&self.storage, tag::PAUSE, &pause)
        {
            self.count(header::DROPPED_OTHER, 1);
        }
    }

    pub fn note(&self, fact: Fact) {
        if !self.inherited() {
            self.storage.header.words()[header::FACTS]
                .fetch_or(1 << fact as u32, Ordering::Relaxed);
        }
    }

    /// Marks a clean end. Records that arrive later, from other exit handlers, are still kept.
    pub fn finish(&self) {
        self.pair_system_clocks();
        self.note(Fact::Finished);
    }

    #[inline]
    fn inherited(&self) -> bool {
        self.storage.header.inherited()
    }

    fn count(&self, word: usize, amount: u64) {
        if !self.inherited() {
            self.storage.header.words()[word].fetch_add(amount, Ordering::Relaxed);
        }
    }

    /// The calling thread's lane. After a fork there is none: its lock may be held for ever.
    #[inline]
    fn lane(&self) -> Option<MutexGuard<'_, rank::Lane, ThreadLane>> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static LANE: Cell<usize> = const { Cell::new(LANES) });
        if self.inherited() {
            return None;
        }
        let index = LANE.with(|lane| {
            if lane.get() == LANES {
                lane.set(THREADS.fetch_add(1, Ordering::Relaxed) % LANES);
            }
            lane.get()
        });
        Some(self.lanes[index].0.lock())
    }

    #[inline(always)]
    fn shape_id(&self, lane: &mut ThreadLane, shape: &Shape) -> Option<u32> {
        match &lane.last {
            Some((last, id)) if last == shape => Some(*id),
            _ => self.look_up_shape(lane, shape),
        }
    }

    #[inline(never)]
    fn look_up_shape(&self, lane: &mut ThreadLane, shape: &Shape) -> Option<u32> {
        let id = match lane.shapes.get(shape) {
            Some(id) => *id,
            None => *lane
                .shapes
                .entry(*shape)
                .insert_entry(self.define_shape(shape)?)
                .get(),
        };
        lane.last = Some((*shape, id));
        Some(id)
    }

    #[inline]
    fn write_command<T>(
        &self,
        command: &Command,
        state: u8,
        [start, end]: [u64; 2],
        written: impl FnOnce(Place<'_>) -> T,
    ) -> Option<T> {
        let mut lane = self.lane()?;
        let shape = &command.shape;
        let mut words = [0; command::MAX_WORDS];
        words[command::ORIGIN] = format::pack_origin(command.thread, command.correlation);
        words[command::ENQUEUED] = command.enqueued.0;
        words[command::START] = start;
        words[command::END] = end;
        words[command::BYTES] = command.bytes.unwrap_or(command::UNKNOWN_BYTES);
        let sized = command.bytes.is_some() || !shape.kind.is_kernel();
        let mut length = command::BYTES + usize::from(sized);
        let id = self.shape_id(&mut lane, shape).or_else(|| {
            words[command::GEOMETRY..].copy_from_slice(&format::pack_geometry(shape.geometry));
            length = command::MAX_WORDS;
            let geometry = Geometry::default();
            self.shape_id(&mut lane, &Shape { geometry, ..*shape })
        });
        let place = id.and_then(|value| {
            let head = Head {
                tag: tag::COMMAND,
                state,
                words: 0,
                value,
            };
            lane.lane
                .append(&self.storage, head, &words[1..length], &[])
        });
        if place.is_none() {
            self.dropped(1);
        }
        place.map(written)
    }

    fn annotate(&self, tag: u8, text: &[u8], thread: u32, time: HostTime) -> Option<Open> {
        let text = &text[..text.len().min(MAX_TEXT)];
        let head = Head {
            tag,
            state: state::OPEN,
            words: 0,
            value: text.len() as u32,
        };
        let mut fixed = [0; format::annotation::TEXT];
        fixed[format::annotation::THREAD] = thread.into();
        fixed[format::annotation::START] = time.0;
        let mut lane = self.lane()?;
        let place = lane.lane.append(&self.storage, head, &fixed[1..], text);
        if place.is_none() {
            self.count(header::DROPPED_OTHER, 1);
        }
        place.map(Open::new)
    }
}
