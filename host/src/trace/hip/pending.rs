//! The commands that have been created and not yet reported, found by the id in their record.

use super::api::CopyRequest;
use super::ids::Name;
use crate::os;
use parking_lot::{Mutex, MutexGuard};
use std::collections::VecDeque;
use wavemeter_activity::Op;
use wavemeter_recording::{Geometry, HostTime, Slot};

/// Consecutive calls go to different buckets, so threads seldom meet and buckets stay short.
const BUCKETS: usize = 1024;

/// The id that we give the runtime for a call, and that comes back in its records: a guest's own
/// id if there is one, else our correlation id, with two flags on top.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Key(pub u64);

impl Key {
    const PAUSED: u64 = 1 << 63;
    const OURS: u64 = 1 << 62;
    const ID: u64 = Key::OURS - 1;

    #[inline]
    pub fn new(correlation: u64, guest: Option<u64>, paused: bool) -> Key {
        let id = guest.filter(|id| (1..=Key::ID).contains(id));
        Key(id.unwrap_or(correlation | Key::OURS) | if paused { Key::PAUSED } else { 0 })
    }

    pub fn paused(self) -> bool {
        self.0 & Key::PAUSED != 0
    }

    pub fn correlation(self) -> Option<u64> {
        (self.0 & Key::OURS != 0).then_some(self.0 & Key::ID)
    }

    pub fn guest_id(self) -> u64 {
        self.correlation().map_or(self.0 & Key::ID, |_| 0)
    }
}

/// What we learned at the API call, and the record will not say.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub correlation: u64,
    pub thread: u32,
    pub enqueued: HostTime,
    pub geometry: Geometry,
    pub copy: Option<CopyRequest>,
}

impl Origin {
    #[inline]
    pub fn now(correlation: u64) -> Origin {
        Origin {
            correlation,
            thread: os::thread_id(),
            enqueued: HostTime::now(),
            ..Origin::default()
        }
    }
}

pub struct Waiting {
    pub key: Key,
    pub op: Op,
    /// Stands for all the kernels of a batch, of which there may be none.
    pub batch: bool,
    pub name: Option<&'static Name>,
    pub origin: Origin,
    pub slot: Slot,
}

struct Bucket {
    /// Oldest first, which is nearly always the next to be reported.
    commands: VecDeque<Waiting>,
    /// Outlives its placeholder, for the batch's other records.
    last_batch: Option<(Key, Origin)>,
}

pub struct Pending(Vec<Mutex<Bucket>>);

impl Pending {
    pub fn new() -> Self {
        let bucket = |_| {
            Mutex::new(Bucket {
                commands: VecDeque::with_capacity(1),
                last_batch: None,
            })
        };
        Pending((0..BUCKETS).map(bucket).collect())
    }

    #[inline]
    fn bucket(&self, key: Key) -> MutexGuard<'_, Bucket> {
        self.0[key.0 as usize % BUCKETS].lock()
    }

    #[inline]
    pub fn insert(&self, command: Waiting) {
        let mut bucket = self.bucket(command.key);
        if command.batch {
            bucket.last_batch = Some((command.key, command.origin));
        }
        bucket.commands.push_back(command);
    }

    /// The oldest command of that call and operation.
    #[inline]
    pub fn take(&self, key: Key, op: Op) -> Option<Waiting> {
        let commands = &mut self.bucket(key).commands;
        let wanted = |command: &Waiting| command.key == key && command.op == op;
        if op == Op::Dispatch && commands.front().is_some_and(wanted) {
            return commands.pop_front();
        }
        let taken = commands.remove(commands.iter().position(wanted)?);
        // A graph of copies alone has no kernel to claim the placeholder. If this one has kernels,
        // they are recorded as they come.
        let mut rest = (0..commands.len()).filter(|&at| commands[at].key == key);
        if let (Some(last), None) = (rest.next(), rest.next())
            && commands[last].batch
        {
            commands.remove(last)?.slot.cancel();
        }
        taken
    }

    pub fn origin_of_batch(&self, key: Key) -> Option<Origin> {
        let (remembered, origin) = self.bucket(key).last_batch?;
        (remembered == key).then_some(origin)
    }

    pub fn any_before(&self, time: HostTime) -> bool {
        let earlier = |command: &Waiting| command.origin.enqueued < time;
        self.0
            .iter()
            .any(|bucket| bucket.lock().commands.iter().any(earlier))
    }

    pub fn take_before(&self, time: HostTime) -> Vec<Waiting> {
        let mut taken = Vec::new();
        for bucket in &self.0 {
            let commands = &mut bucket.lock().commands;
            let earlier = |command: &Waiting| command.origin.enqueued < time;
            let (before, after): (VecDeque<_>, _) = commands.drain(..).partition(earlier);
            taken.extend(before);
            *commands = after;
        }
        taken
    }
}
