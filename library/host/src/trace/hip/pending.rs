//! The commands that have been created and not yet reported, found by the id in their record.

use super::arguments::CopyRequest;
use super::ids::Kernel;
use super::streams::Stream;
use crate::session::commands::Timed;
use std::collections::VecDeque;
use std::sync::Arc;
use wavemeter_activity::Op;
use wavemeter_locks::{Mutex, MutexGuard, rank};
use wavemeter_recording::{BootTime, HostTime, Slot};

/// Consecutive calls go to different buckets, so threads seldom meet and buckets stay short.
const BUCKETS: usize = 1024;

/// The id that we give the runtime for a call, and that comes back in its records: the other tool's
/// own id if there is one, else our correlation id, with flags on top.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key(pub u64);

impl Key {
    const PAUSED: u64 = 1 << 63;
    const OURS: u64 = 1 << 62;
    const ANNOUNCED: u64 = 1 << 61;
    const GRAPH: u64 = 1 << 60;
    const ID: u64 = Key::GRAPH - 1;

    #[inline]
    pub fn new(correlation: u64, other_tools: Option<u64>, paused: bool) -> Key {
        let id = other_tools.filter(|id| (1..=Key::ID).contains(id));
        Key(id.unwrap_or(correlation | Key::OURS) | if paused { Key::PAUSED } else { 0 })
    }

    /// For a call whose kernels and copies are counted whether or not a record comes.
    #[inline]
    pub fn announced(self) -> Key {
        Key(self.0 | Key::ANNOUNCED)
    }

    pub fn is_announced(self) -> bool {
        self.0 & Key::ANNOUNCED != 0
    }

    pub fn of_graph(self) -> Key {
        Key(self.0 | Key::GRAPH)
    }

    #[inline]
    pub fn is_of_graph(self) -> bool {
        self.0 & Key::GRAPH != 0
    }

    pub fn paused(self) -> bool {
        self.0 & Key::PAUSED != 0
    }

    pub fn correlation(self) -> Option<u64> {
        (self.0 & Key::OURS != 0).then_some(self.0 & Key::ID)
    }

    pub fn other_tools_id(self) -> u64 {
        self.correlation().map_or(self.0 & Key::ID, |_| 0)
    }
}

/// A command, with what its call told and its record will not.
pub struct Waiting {
    pub key: Key,
    pub op: Op,
    /// Its call failed, so its record may never come.
    pub is_doubtful: bool,
    pub correlation: u64,
    pub enqueued: HostTime,
    pub timed: Timed,
    pub kernel: Option<&'static Kernel>,
    pub copy: Option<Box<WaitingCopy>>,
    pub stream: Arc<Stream>,
    pub slot: Slot,
}

pub struct WaitingCopy {
    pub request: CopyRequest,
    /// When a call that waits for it began and, once it has, returned.
    pub within: Option<(BootTime, Option<BootTime>)>,
    pub is_pageable: bool,
}

/// Oldest first, which is nearly always the next to be reported.
type Bucket = VecDeque<Waiting>;

pub struct Pending(Box<[Mutex<rank::HipPending, Bucket>; BUCKETS]>);

impl Pending {
    pub fn new() -> Self {
        let buckets = Vec::from_iter((0..BUCKETS).map(|_| Mutex::default()));
        Pending(buckets.try_into().ok().expect("it has that length"))
    }

    #[inline]
    fn bucket(&self, key: Key) -> MutexGuard<'_, rank::HipPending, Bucket> {
        self.0[key.0 as usize % BUCKETS].lock()
    }

    #[inline(always)]
    pub fn insert(&self, command: Waiting) {
        let mut bucket = self.bucket(command.key);
        if bucket.capacity() == 0 {
            bucket.reserve_exact(1);
        }
        bucket.push_back(command);
    }

    /// The oldest command of that call and operation.
    #[inline(always)]
    pub fn take(&self, key: Key, op: Op) -> Option<Waiting> {
        let mut bucket = self.bucket(key);
        match bucket.iter().position(|it| it.key == key && it.op == op)? {
            0 => bucket.pop_front(),
            later => bucket.remove(later),
        }
    }

    /// Changes the commands of that call which are still waiting.
    pub fn update(&self, key: Key, change: impl FnMut(&mut Waiting)) {
        let mut bucket = self.bucket(key);
        bucket
            .iter_mut()
            .filter(|it| it.key == key)
            .for_each(change);
    }

    pub fn any_before(&self, time: HostTime) -> bool {
        let earlier = |command: &Waiting| command.enqueued < time;
        self.0.iter().any(|it| it.lock().iter().any(earlier))
    }

    /// Takes the slots of those commands, each with whether it is doubtful. The entries stay, so
    /// that a record which comes after all is not taken for a new command.
    pub fn give_up_before(&self, time: HostTime) -> Vec<(Slot, bool)> {
        let mut slots = Vec::new();
        for bucket in self.0.iter() {
            for command in bucket.lock().iter_mut().filter(|it| it.enqueued < time) {
                slots.push((std::mem::take(&mut command.slot), command.is_doubtful));
            }
        }
        slots
    }
}
