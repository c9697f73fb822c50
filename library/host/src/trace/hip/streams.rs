//! The program's streams and events, and what waits for what.
//!
//! A stream is in order, so all that was enqueued on it is named by the id of its latest command.
//! The null stream and a device's blocking streams also wait for each other without being asked.

use super::devices::HipDevice;
use crate::os;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::{Edge, QueueId};

/// `hipStreamLegacy`, another name for the null stream, and `hipStreamPerThread`.
pub const LEGACY: usize = 1;
pub const PER_THREAD: usize = 2;
/// A wait for more streams than this names those that were used last.
const MAX_EDGES: usize = 32;

/// The driver's node and the runtime's number for a queue, as a record gives them.
pub type HardwareQueue = (i32, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Null,
    Blocking,
    NonBlocking,
}

/// What a handle means. The reserved handles depend on the device and the thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum StreamName {
    Null(i32),
    PerThread(i32, u32),
    Created(usize),
}

impl StreamName {
    fn new(handle: usize, ordinal: i32) -> Self {
        match handle {
            0 | LEGACY => Self::Null(ordinal),
            PER_THREAD => Self::PerThread(ordinal, os::thread_id()),
            _ => Self::Created(handle),
        }
    }
}

pub struct Stream {
    /// Unlike the handle, it is never used again.
    pub serial: usize,
    pub handle: usize,
    /// The thread that first used it. No other can name a [`PER_THREAD`] stream.
    pub thread: u32,
    pub device: &'static HipDevice,
    pub sort: Sort,
    pub is_gone: AtomicBool,
    /// Only a record tells this.
    pub queue: OnceLock<(HardwareQueue, QueueId)>,
    pub batch: super::reports::Batch,
    latest: AtomicU64,
    /// The implicit waits for commands up to this id have been recorded.
    followed: AtomicU64,
    /// The events that its next command has to wait for.
    waits: Mutex<rank::HipWaits, Vec<Edge>>,
    has_waits: AtomicBool,
}

impl Stream {
    /// The call with that id has made a command.
    #[inline(always)]
    pub fn advance(&self, id: u64) {
        self.latest.store(id, Relaxed);
        match self.sort {
            Sort::Null => self.device.null_latest.store(id, Relaxed),
            Sort::Blocking => self.device.blocking_latest.store(id, Relaxed),
            Sort::NonBlocking => {}
        }
    }

    #[inline]
    pub fn latest(&self) -> u64 {
        self.latest.load(Relaxed)
    }

    /// The latest command that its next one would newly wait for without being asked.
    #[inline(always)]
    pub fn implied(&self) -> Option<u64> {
        let latest = match self.sort {
            Sort::Null => self.device.blocking_latest.load(Relaxed),
            Sort::Blocking => self.device.null_latest.load(Relaxed),
            Sort::NonBlocking => 0,
        };
        (latest > self.followed.load(Relaxed)).then_some(latest)
    }

    pub fn queue_id(&self) -> Option<QueueId> {
        self.queue.get().map(|(_, id)| *id)
    }

    pub fn wait_for(&self, edges: &[Edge]) {
        let mut waits = self.waits.lock();
        for edge in edges {
            if !waits.contains(edge) && *edge != Edge::Command(self.latest()) {
                waits.push(*edge);
            }
        }
        // Commands that are only counted take none of them.
        let surplus = waits.len().saturating_sub(MAX_EDGES);
        waits.drain(..surplus);
        self.has_waits.store(!waits.is_empty(), Relaxed);
    }
}

/// Where an event was last recorded.
#[derive(Clone)]
pub struct Mark {
    pub stream: Arc<Stream>,
    /// The stream's latest command at that time.
    pub latest: u64,
    pub edges: Vec<Edge>,
}

#[derive(Default)]
pub struct Streams {
    live: Mutex<rank::HipStreams, FxHashMap<StreamName, Arc<Stream>>>,
    events: Mutex<rank::HipEvents, FxHashMap<usize, Mark>>,
    made: AtomicUsize,
}

impl Streams {
    pub fn find(&self, handle: usize, ordinal: i32) -> Option<Arc<Stream>> {
        let name = StreamName::new(handle, ordinal);
        self.live.lock().get(&name).cloned()
    }

    /// `sort` is for a stream that is neither reserved nor known yet.
    pub fn get(&self, handle: usize, device: &'static HipDevice, sort: Sort) -> Arc<Stream> {
        let name = StreamName::new(handle, device.ordinal);
        let (handle, sort) = match name {
            StreamName::Null(_) => (0, Sort::Null),
            StreamName::PerThread(..) => (handle, Sort::Blocking),
            StreamName::Created(_) => (handle, sort),
        };
        let new = || {
            Arc::new(Stream {
                serial: self.made.fetch_add(1, Relaxed),
                handle,
                thread: os::thread_id(),
                device,
                sort,
                is_gone: AtomicBool::new(false),
                queue: OnceLock::new(),
                batch: Default::default(),
                latest: AtomicU64::new(0),
                followed: AtomicU64::new(0),
                waits: Mutex::default(),
                has_waits: AtomicBool::new(false),
            })
        };
        self.live.lock().entry(name).or_insert_with(new).clone()
    }

    pub fn get_null(&self, device: &'static HipDevice) -> Arc<Stream> {
        self.get(0, device, Sort::Null)
    }

    pub fn matching(&self, wanted: impl Fn(&Stream) -> bool) -> Vec<Arc<Stream>> {
        let live = self.live.lock();
        live.values().filter(|it| wanted(it)).cloned().collect()
    }

    /// The streams of a device that have had a command.
    pub fn of_device(&self, ordinal: i32) -> Vec<Arc<Stream>> {
        self.matching(|stream| stream.device.ordinal == ordinal && stream.latest() != 0)
    }

    pub fn remove(&self, stream: &Stream) {
        let name = match stream.handle {
            PER_THREAD => StreamName::PerThread(stream.device.ordinal, stream.thread),
            handle => StreamName::new(handle, stream.device.ordinal),
        };
        stream.is_gone.store(true, Relaxed);
        self.live.lock().remove(&name);
    }

    /// What the stream's next command waits for, apart from the stream's own order. They count as
    /// recorded from now on.
    #[inline(always)]
    pub fn take_edges(&self, stream: &Stream) -> Vec<Edge> {
        match stream.has_waits.load(Relaxed) || stream.implied().is_some() {
            true => self.take_some_edges(stream),
            false => Vec::new(),
        }
    }

    #[inline(never)]
    fn take_some_edges(&self, stream: &Stream) -> Vec<Edge> {
        let implied = stream.implied();
        let mut edges = self.implicit_edges(stream);
        implied.inspect(|latest| stream.followed.store(*latest, Relaxed));
        let mut waits = stream.waits.lock();
        edges.append(&mut waits);
        stream.has_waits.store(false, Relaxed);
        edges
    }

    fn implicit_edges(&self, stream: &Stream) -> Vec<Edge> {
        match (stream.implied(), stream.sort) {
            (None, _) => Vec::new(),
            (Some(_), Sort::Null) => {
                let followed = stream.followed.load(Relaxed);
                let is_news = |other: &Stream| {
                    (other.sort, other.device.ordinal) == (Sort::Blocking, stream.device.ordinal)
                        && other.latest() > followed
                };
                latest_of(&self.matching(is_news), Edge::Implicit)
            }
            (Some(latest), _) => vec![Edge::Implicit(latest)],
        }
    }

    /// All that has to finish before the stream is idle. `implicit` adds what a new command on it
    /// would wait for without being asked.
    pub fn front(&self, stream: &Stream, implicit: bool) -> Vec<Edge> {
        let own = Some(stream.latest()).filter(|id| *id != 0);
        let mut edges = Vec::from_iter(own.map(Edge::Command));
        if implicit {
            edges.extend(self.implicit_edges(stream));
        }
        if stream.has_waits.load(Relaxed) {
            edges.extend(stream.waits.lock().iter());
        }
        edges
    }

    pub fn record_event(&self, event: usize, stream: Arc<Stream>) {
        let (latest, edges) = (stream.latest(), self.front(&stream, true));
        let mark = Mark {
            stream,
            latest,
            edges,
        };
        self.events.lock().insert(event, mark);
    }

    pub fn event(&self, event: usize) -> Option<Mark> {
        self.events.lock().get(&event).cloned()
    }

    pub fn forget_event(&self, event: usize) {
        self.events.lock().remove(&event);
    }
}

/// An edge to the latest command of each stream.
pub fn latest_of(streams: &[Arc<Stream>], edge: fn(u64) -> Edge) -> Vec<Edge> {
    let ids = streams.iter().map(|stream| stream.latest());
    let mut ids = Vec::from_iter(ids.filter(|id| *id != 0));
    ids.sort_unstable_by_key(|id| Reverse(*id));
    ids.into_iter().take(MAX_EDGES).map(edge).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use Edge::{Command, Implicit};

    /// The null stream, a blocking one and a non-blocking one.
    fn three() -> (Streams, [Arc<Stream>; 3]) {
        let (streams, device) = (Streams::default(), &*Box::leak(Box::default()));
        let sorts = [
            (0, Sort::Null),
            (8, Sort::Blocking),
            (16, Sort::NonBlocking),
        ];
        let all = sorts.map(|(handle, sort)| streams.get(handle, device, sort));
        (streams, all)
    }

    #[test]
    fn the_null_stream_and_blocking_streams_wait_for_each_other_once_for_each_command() {
        let (streams, [null, blocking, free]) = three();
        blocking.advance(1);
        free.advance(2);
        assert_eq!(streams.take_edges(&null), [Implicit(1)]);
        null.advance(3);
        assert_eq!(streams.take_edges(&null), []);
        assert_eq!(streams.take_edges(&free), []);
        assert_eq!(streams.take_edges(&blocking), [Implicit(3)]);
        assert_eq!(streams.take_edges(&blocking), []);
    }

    #[test]
    fn an_event_passes_on_what_its_stream_has_yet_to_wait_for() {
        let (streams, [_, blocking, free]) = three();
        blocking.advance(1);
        streams.record_event(100, blocking.clone());
        blocking.advance(2);
        free.wait_for(&streams.event(100).unwrap().edges);
        streams.record_event(101, free.clone());
        assert_eq!(streams.event(101).unwrap().edges, [Command(1)]);
        assert_eq!(streams.take_edges(&free), [Command(1)]);
        assert_eq!(streams.front(&free, true), []);
    }
}
