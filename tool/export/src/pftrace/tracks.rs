//! The rows of a trace. Each is described, after its parents, when it is first used.

use super::packets::{Fields, Packets};
use crate::titles;
use rustc_hash::FxHashMap;
use wavemeter_analysis::Context;
use wavemeter_recording::{Labelled, QueueId};

/// Machines reuse each other's pids, so each further machine's are moved up by Linux's largest.
const PIDS_PER_MACHINE: u32 = 1 << 22;

// Fields of a `TrackDescriptor`.
const NAME: u64 = 2;
const PROCESS: u64 = 3;
const THREAD: u64 = 4;
const COUNTER: u64 = 8;
const CHILD_ORDER: u64 = 11;
const RANK: u64 = 12;
const BY_RANK: u64 = 3;

/// A track within one process.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Track {
    Process,
    Thread(u32),
    /// The host samples of a thread.
    Samples(u32),
    /// A lane for ranges that do not nest on their thread.
    Ranges(usize),
    /// A lane for calls that do not, because others were made from within them.
    Calls(usize),
    Device(Option<usize>),
    Queue(QueueId, Option<usize>, usize),
    /// With its name and unit.
    Counter(Option<usize>, String, String),
}

#[derive(Default)]
pub struct Tracks {
    /// By the process's role, so that later passes' counters join the first pass's process.
    uuids: FxHashMap<(usize, Track), u64>,
    machines: FxHashMap<String, u32>,
    count: u64,
}

impl Tracks {
    pub fn uuid(&mut self, packets: &mut Packets, context: Context, track: Track) -> u64 {
        let key = (context.source.file.role, track);
        if let Some(uuid) = self.uuids.get(&key) {
            return *uuid;
        }
        let parent = match &key.1 {
            Track::Process => None,
            Track::Queue(_, device, _) | Track::Counter(device, ..) => Some(Track::Device(*device)),
            _ => Some(Track::Process),
        };
        let parent = parent.map(|parent| self.uuid(packets, context, parent));
        // A thread finds its process by the pid.
        let parent = parent.filter(|_| !matches!(key.1, Track::Thread(_)));
        let about = self.describe(context, &key.1);
        self.count += 1;
        packets.track(self.count, parent, &about);
        self.uuids.insert(key, self.count);
        self.count
    }

    /// A new track of the run as a whole. The viewer draws those of one name as one.
    pub fn global(&mut self, packets: &mut Packets, name: &str) -> u64 {
        self.count += 1;
        packets.track(self.count, None, Fields::default().text(NAME, name));
        self.count
    }

    fn describe(&mut self, context: Context, track: &Track) -> Fields {
        let process = &context.source.file.process;
        let machines = self.machines.len() as u32;
        let machine = *self
            .machines
            .entry(process.host.clone())
            .or_insert(machines);
        let shift = machine.wrapping_mul(PIDS_PER_MACHINE);
        let id = |id: u32| u64::from(id.wrapping_add(shift) & i32::MAX as u32);
        let mut about = Fields::default();
        match track {
            Track::Process => about.nested(PROCESS, |it| {
                let it = it.number(1, id(process.pid));
                let it = (process.command.iter()).fold(it, |it, word| it.text(2, word));
                it.text(6, &titles::process(context))
            }),
            Track::Thread(thread) => about.nested(THREAD, |it| {
                let it = it.number(1, id(process.pid)).number(2, id(*thread));
                let name = titles::label(context, Labelled::Thread(*thread));
                name.iter().fold(it, |it, name| it.text(5, name))
            }),
            Track::Samples(thread) => about.text(NAME, &format!("Samples of thread {thread}")),
            Track::Ranges(_) => about.text(NAME, "Overlapping ranges"),
            Track::Calls(_) => about.text(NAME, "Enclosing calls"),
            Track::Device(device) => about
                .text(NAME, &titles::device(context, *device))
                .number(CHILD_ORDER, BY_RANK),
            Track::Queue(id, ..) => about
                .text(NAME, &titles::queue(context, *id))
                .number(RANK, id.0.min(i32::MAX as u32).into()),
            // Below the queues.
            Track::Counter(_, name, unit) => about
                .text(NAME, name)
                .number(RANK, i32::MAX as u64)
                .nested(COUNTER, |it| it.text(6, unit)),
        };
        about
    }
}
