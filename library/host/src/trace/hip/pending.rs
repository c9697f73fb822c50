//! The commands that have been created and not yet reported, found by the id in their record.

use super::arguments::CopyRequest;
use super::ledger::Announced;
use super::repeats::Repeat;
use std::collections::VecDeque;
use wavemeter_activity::Op;
use wavemeter_locks::{Mutex, MutexGuard, rank};
use wavemeter_recording::{Geometry, HostTime, Shape, Slot};

/// Consecutive calls go to different buckets, so threads seldom meet and buckets stay short.
const BUCKETS: usize = 1024;

/// The id that we give the runtime for a call, and that comes back in its records: the other tool's
/// own id if there is one, else our correlation id, with flags on top.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(pub u64);

impl Key {
    const PAUSED: u64 = 1 << 63;
    const OURS: u64 = 1 << 62;
    const LAUNCH: u64 = 1 << 61;
    const ID: u64 = Key::LAUNCH - 1;

    #[inline]
    pub fn new(correlation: u64, other_tools: Option<u64>, paused: bool) -> Key {
        let id = other_tools.filter(|id| (1..=Key::ID).contains(id));
        Key(id.unwrap_or(correlation | Key::OURS) | if paused { Key::PAUSED } else { 0 })
    }

    /// For a call that launches one kernel, which is counted whether or not a record comes.
    #[inline]
    pub fn of_launch(self) -> Key {
        Key(self.0 | Key::LAUNCH)
    }

    pub fn is_of_launch(self) -> bool {
        self.0 & Key::LAUNCH != 0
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

/// What we learned at the API call, and the record will not say.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub correlation: u64,
    pub thread: u32,
    pub enqueued: HostTime,
    pub geometry: Geometry,
    pub detail: Shape,
    pub copy: Option<CopyRequest>,
}

pub struct Waiting {
    pub key: Key,
    pub op: Op,
    /// Its record may never come: it stands for the kernels of a batch, of which there may be none,
    /// or its call failed.
    pub tentative: bool,
    pub known: Known,
    pub slot: Slot,
}

pub enum Known {
    Repeat {
        repeat: &'static Repeat,
        correlation: u64,
        thread: u32,
        enqueued: HostTime,
    },
    Single(Box<Announced>),
}

impl Known {
    pub fn origin(&self) -> Origin {
        match *self {
            Known::Single(ref command) => command.origin,
            Known::Repeat {
                repeat,
                correlation,
                thread,
                enqueued,
            } => Origin {
                correlation,
                thread,
                enqueued,
                geometry: repeat.request.geometry,
                detail: repeat.request.detail(repeat.kernel.program),
                copy: None,
            },
        }
    }
}

struct Bucket {
    /// Oldest first, which is nearly always the next to be reported.
    commands: VecDeque<Waiting>,
    /// The batch whose records are coming in. Only the first of them finds an entry.
    batch: Option<(Key, Origin)>,
}

pub struct Pending(Box<[Mutex<rank::HipPending, Bucket>; BUCKETS]>);

impl Pending {
    pub fn new() -> Self {
        let buckets = Vec::from_iter((0..BUCKETS).map(|_| {
            let commands = VecDeque::with_capacity(1);
            Mutex::new(Bucket {
                commands,
                batch: None,
            })
        }));
        Pending(buckets.try_into().ok().expect("it has that length"))
    }

    #[inline]
    fn bucket(&self, key: Key) -> MutexGuard<'_, rank::HipPending, Bucket> {
        self.0[key.0 as usize % BUCKETS].lock()
    }

    #[inline(always)]
    pub fn insert(&self, command: Waiting) {
        self.bucket(command.key).commands.push_back(command);
    }

    /// The oldest command of that call and operation. `cancel` gets the slot of one that will not come.
    #[inline(always)]
    pub fn take(&self, key: Key, op: Op, cancel: impl FnOnce(Slot)) -> Option<Waiting> {
        let mut bucket = self.bucket(key);
        let is_next = |next: &Waiting| next.key == key && next.op == op && !next.tentative;
        match op == Op::Dispatch && bucket.commands.front().is_some_and(is_next) {
            true => bucket.commands.pop_front(),
            false => Self::search(&mut bucket, key, op, cancel),
        }
    }

    #[inline(never)]
    fn search(bucket: &mut Bucket, key: Key, op: Op, cancel: impl FnOnce(Slot)) -> Option<Waiting> {
        let commands = &mut bucket.commands;
        let wanted = |command: &Waiting| command.key == key && command.op == op;
        let taken = commands.remove(commands.iter().position(wanted)?)?;
        if taken.tentative {
            bucket.batch = Some((key, taken.known.origin()));
        }
        // A graph of copies alone has no kernel to claim its entry. If this one has kernels, they
        // are recorded as they come.
        let mut rest = (0..commands.len()).filter(|&at| commands[at].key == key);
        if let (Some(last), None) = (rest.next(), rest.next())
            && commands[last].tentative
            && commands[last].op == Op::Dispatch
        {
            let unclaimed = commands.remove(last)?;
            bucket.batch = Some((key, unclaimed.known.origin()));
            cancel(unclaimed.slot);
        }
        Some(taken)
    }

    pub fn origin_of_batch(&self, key: Key) -> Option<Origin> {
        let (remembered, origin) = self.bucket(key).batch?;
        (remembered == key).then_some(origin)
    }

    /// The call failed, perhaps before it enqueued the commands that it had made.
    pub fn doubt(&self, key: Key) {
        let commands = &mut self.bucket(key).commands;
        let of_call = commands.iter_mut().filter(|command| command.key == key);
        of_call.for_each(|command| command.tentative = true);
    }

    pub fn any_before(&self, time: HostTime) -> bool {
        let earlier = |command: &Waiting| command.known.origin().enqueued < time;
        self.0
            .iter()
            .any(|bucket| bucket.lock().commands.iter().any(earlier))
    }

    /// Takes the slots of those commands, each with whether it is tentative. The other entries stay,
    /// so that a record which comes after all is not taken for a new command.
    pub fn give_up_before(&self, time: HostTime) -> Vec<(Slot, bool)> {
        let mut slots = Vec::new();
        for bucket in self.0.iter() {
            bucket.lock().commands.retain_mut(|command| {
                let is_overdue = command.known.origin().enqueued < time;
                if is_overdue {
                    slots.push((std::mem::take(&mut command.slot), command.tentative));
                }
                !(is_overdue && command.tentative)
            });
        }
        slots
    }
}
