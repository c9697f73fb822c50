//! The commands that have been created and not yet reported, found by the id in their record.

use super::api::CopyRequest;
use crate::process;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use wavemeter_activity::Op;
use wavemeter_recording::{Geometry, HostTime, Slot};

/// Consecutive calls go to different shards, so threads seldom meet.
const SHARDS: usize = 32;
/// Batches remembered per shard, for their records after the first.
const RECENT: usize = 64;

/// The id that we give the runtime for a call, and that comes back in its records: a guest's own
/// id if there is one, else our correlation id, with two flags on top.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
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
            thread: process::thread_id(),
            enqueued: HostTime::now(),
            ..Origin::default()
        }
    }
}

pub struct Waiting {
    pub op: Op,
    /// Stands for all the kernels of a batch, of which there may be none.
    pub batch: bool,
    pub origin: Origin,
    pub slot: Slot,
}

/// The commands of one call, oldest first. Most calls have one, which needs no allocation.
struct Commands {
    first: Waiting,
    more: VecDeque<Waiting>,
}

struct Shard {
    calls: FxHashMap<Key, Commands>,
    recent: [(Key, Origin); RECENT],
}

pub struct Pending(Vec<Mutex<Shard>>);

fn recent_index(key: Key) -> usize {
    key.0 as usize / SHARDS % RECENT
}

impl Pending {
    pub fn new() -> Self {
        let shard = || Shard {
            calls: FxHashMap::default(),
            recent: [Default::default(); RECENT],
        };
        Pending((0..SHARDS).map(|_| Mutex::new(shard())).collect())
    }

    fn shard(&self, key: Key) -> &Mutex<Shard> {
        &self.0[key.0 as usize % SHARDS]
    }

    #[inline]
    pub fn insert(&self, key: Key, command: Waiting) {
        let mut shard = self.shard(key).lock();
        if command.batch {
            shard.recent[recent_index(key)] = (key, command.origin);
        }
        match shard.calls.entry(key) {
            Entry::Occupied(call) => call.into_mut().more.push_back(command),
            Entry::Vacant(call) => {
                call.insert(Commands {
                    first: command,
                    more: VecDeque::new(),
                });
            }
        }
    }

    /// The oldest command of that call and operation.
    #[inline]
    pub fn take(&self, key: Key, op: Op) -> Option<Waiting> {
        let mut shard = self.shard(key).lock();
        let Entry::Occupied(mut entry) = shard.calls.entry(key) else {
            return None;
        };
        let call = entry.get_mut();
        let taken = if call.first.op == op {
            match call.more.pop_front() {
                Some(next) => std::mem::replace(&mut call.first, next),
                None => return Some(entry.remove().first),
            }
        } else {
            let position = call.more.iter().position(|command| command.op == op)?;
            call.more.remove(position)?
        };
        // A graph of copies alone has no kernel to claim the placeholder. If this one has kernels,
        // they are recorded as they come.
        if call.first.batch && call.more.is_empty() {
            entry.remove().first.slot.cancel();
        }
        Some(taken)
    }

    pub fn origin_of_batch(&self, key: Key) -> Option<Origin> {
        let (remembered, origin) = self.shard(key).lock().recent[recent_index(key)];
        (remembered == key && key != Key::default()).then_some(origin)
    }

    pub fn any_before(&self, time: HostTime) -> bool {
        let earlier = |call: &Commands| call.first.origin.enqueued < time;
        self.0
            .iter()
            .any(|shard| shard.lock().calls.values().any(earlier))
    }

    pub fn take_before(&self, time: HostTime) -> Vec<Waiting> {
        let mut taken = Vec::new();
        for shard in &self.0 {
            let calls = &mut shard.lock().calls;
            for (_, call) in calls.extract_if(|_, call| call.first.origin.enqueued < time) {
                taken.push(call.first);
                taken.extend(call.more);
            }
        }
        taken
    }
}
