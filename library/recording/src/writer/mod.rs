//! Writes one process's file.

mod calls;
mod commands;
mod definitions;
mod descriptor;
mod file;
mod lane;
mod ring;
mod slot;
mod tally;

pub use slot::{CallEnd, OpenRange, OpenSkip, Slot};
pub use tally::{CallTally, ThreadTally, UntimedTally};

use crate::format::{self, Head, chunk, header, state, tag};
use crate::{Dispatch, Fact, HostTime, Interval, Pause, Process, Rank, Shape};
use definitions::Definitions;
use file::Storage;
use lane::Lane;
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
const MAX_ANCESTORS: usize = 3;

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

fn parent_of(pid: u32) -> Option<u32> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before it may hold any bytes. The state follows, and then the parent.
    let rest = stat.rsplit(|it| *it == b')').next()?;
    str::from_utf8(rest)
        .ok()?
        .split_whitespace()
        .nth(1)?
        .parse()
        .ok()
}

impl Recorder {
    /// Starts a new file in `folder` for the calling process.
    pub fn create(folder: &Path) -> io::Result<Self> {
        let arguments = std::env::args_os().take(MAX_ARGUMENTS);
        let mut command = Vec::from_iter(arguments.map(|word| word.to_string_lossy().into()));
        crate::secrets::mask_command(&mut command);
        let parent = std::os::unix::process::parent_id();
        let ancestors = std::iter::successors(parent_of(parent), |it| parent_of(*it));
        let process = Process {
            pid: std::process::id(),
            parent,
            ancestors: ancestors.take(MAX_ANCESTORS).collect(),
            host: crate::host_name(),
            rank: Rank::from_env(),
            command: Vec::from_iter(command.iter().map(|word| word.chars().take(256).collect())),
            started: HostTime::now(),
        };
        Self::create_for(folder, &process)
    }

    /// Starts a new file in `folder` on behalf of `process`.
    pub fn create_for(folder: &Path, process: &Process) -> io::Result<Self> {
        Self::create_imported(folder, process).inspect(Self::pair_system_clocks)
    }

    /// The same for a process that ran elsewhere, to which this machine's clocks do not apply.
    pub fn create_imported(folder: &Path, process: &Process) -> io::Result<Self> {
        let stem = crate::writers::stem(&process.host, process.pid);
        let recorder = Self {
            storage: Storage::create(folder, &stem, process.rank.map_or(1, |it| it.size))?,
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
        Ok(recorder)
    }

    /// Keeps the file at about `bytes` by writing over the oldest events. Call it before any.
    pub fn limit_size(&self, bytes: u64) {
        self.storage.ring.get_or_init(|| {
            self.count(header::SIZE_LIMIT, bytes);
            Box::new(ring::Ring::new(bytes))
        });
    }

    /// Leaves it to the report to say that the file could not grow.
    pub fn keep_quiet(&self) {
        self.storage.is_quiet.store(true, Ordering::Relaxed);
    }

    pub fn path(&self) -> &Path {
        &self.storage.path
    }

    /// Records one launch's counter values.
    pub fn dispatch(&self, dispatch: &Dispatch<'_>) {
        self.write_event(tag::DISPATCH, dispatch, header::DROPPED_DISPATCHES);
    }

    pub fn interval(&self, interval: &Interval<'_>) {
        self.write_event(tag::INTERVAL, interval, header::DROPPED_OTHER);
    }

    pub fn mark(&self, text: &[u8], thread: u32, time: HostTime) {
        self.annotate(tag::MARK, text, thread, time);
    }

    pub fn range(&self, text: &[u8], thread: u32, start: HostTime) -> OpenRange {
        OpenRange(self.annotate(tag::RANGE, text, thread, start))
    }

    /// Begins an interval in which `thread`'s commands are only counted.
    pub fn skip(&self, thread: u32, start: HostTime) -> OpenSkip {
        use format::skipped::{END, START, THREAD, WORDS};
        let head = Head {
            tag: tag::SKIPPED,
            state: state::DONE,
            words: 0,
            value: 0,
        };
        let mut words = [0; WORDS];
        (words[THREAD], words[START], words[END]) = (thread.into(), start.0, start.0);
        self.lane().map_or_else(OpenSkip::default, |mut lane| {
            let place = lane.lane.append(&self.storage, head, &words[1..], &[]);
            if place.is_none() {
                self.count(header::DROPPED_OTHER, 1);
            }
            OpenSkip::new(place)
        })
    }

    pub fn tracing_time(&self, time: &crate::TracingTime) {
        self.write_event(tag::TRACING_TIME, time, header::DROPPED_OTHER);
    }

    /// Records a pause or a resume of `thread`, or of the process if that is 0.
    pub fn pause(&self, paused: bool, thread: u32) {
        self.pause_at(paused, thread, HostTime::now());
    }

    pub fn pause_at(&self, paused: bool, thread: u32, time: HostTime) {
        self.note(if paused { Fact::Paused } else { Fact::Resumed });
        let pause = Pause {
            paused,
            thread,
            time,
        };
        self.write_event(tag::PAUSE, &pause, header::DROPPED_OTHER);
    }

    /// If there is no room, the header's word `dropped` counts it.
    fn write_event(&self, tag: u8, value: &impl serde::Serialize, dropped: usize) {
        if let Some(mut lane) = self.lane()
            && !lane.lane.append_value(&self.storage, tag, value)
        {
            self.count(dropped, 1);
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
        if !self.inherited() {
            self.storage.update_sum();
            self.storage.release();
        }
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
    #[inline(always)]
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
