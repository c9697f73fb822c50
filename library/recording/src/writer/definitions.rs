//! Records that are written once and referred to by number, and other rare ones.

use super::lane::Lane;
use super::{MAX_TEXT, Recorder};
use crate::format::{WORD, chunk, header, tag};
use crate::{
    BootTime, Clock, ClockPair, Device, DeviceId, DeviceTime, Function, FunctionId, HostTime,
    Kernel, KernelProperties, Labelled, Layout, LayoutId, Module, ModuleId, NameId, Queue, QueueId,
    Shape, Site, SiteId, TimingCost,
};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::VecDeque;
use std::hash::Hash;

/// Beyond this many shapes, geometry goes into each command, so that a program whose every launch
/// has a new size does not grow our tables.
const MAX_SHAPES: usize = 16 * 1024;
/// Recursion can make any number of sites. As the room for them runs out, new ones keep only their
/// inner frames, one for each [`SITES_A_FRAME`] places that are left, and so become alike.
const MAX_SITES: usize = 64 * 1024;
const SITES_A_FRAME: usize = 256;
/// What a record's length can express.
const MAX_PAYLOAD: usize = (u16::MAX as usize - 1) * WORD;
/// How many definitions may wait for the file to grow again.
const MAX_WAITING: usize = 64 * 1024;

pub(super) struct Definitions {
    pub lane: Lane,
    /// Tags and payloads for which there was no room. Their ids are in use, so they are kept.
    waiting: VecDeque<(u8, Vec<u8>)>,
    names: FxHashMap<Box<[u8]>, NameId>,
    shapes: FxHashMap<Shape, u32>,
    functions: FxHashMap<String, u32>,
    modules: FxHashMap<Module, u32>,
    sites: FxHashMap<Site, u32>,
    nodes: FxHashMap<u32, DeviceId>,
    devices: u32,
    queues: u32,
    layouts: u32,
}

impl Definitions {
    pub fn new() -> Self {
        Self {
            lane: Lane::new(chunk::DEFINITIONS),
            waiting: VecDeque::new(),
            names: FxHashMap::default(),
            shapes: FxHashMap::default(),
            functions: FxHashMap::default(),
            modules: FxHashMap::default(),
            sites: FxHashMap::default(),
            nodes: FxHashMap::default(),
            devices: 0,
            queues: 0,
            layouts: 0,
        }
    }

    /// The header counts a definition as dropped for as long as it waits.
    fn write(&mut self, recorder: &Recorder, tag: u8, value: &impl Serialize) {
        let storage = &recorder.storage;
        while let Some((tag, payload)) = self.waiting.front()
            && self.lane.append_payload(storage, *tag, payload)
        {
            self.waiting.pop_front();
            recorder.count(header::DROPPED_OTHER, u64::MAX);
        }
        if self.waiting.is_empty() && self.lane.append_value(storage, tag, value) {
            return;
        }
        recorder.count(header::DROPPED_OTHER, 1);
        let payload = postcard::to_stdvec(value).ok();
        let payload = payload.filter(|payload| payload.len() <= MAX_PAYLOAD);
        if self.waiting.len() < MAX_WAITING {
            self.waiting.extend(payload.map(|payload| (tag, payload)));
        }
    }

    /// The number of `key` in `table`. If it is new there, `value` is written under that number.
    fn intern<K: Clone + Eq + Hash>(
        &mut self,
        recorder: &Recorder,
        table: fn(&mut Self) -> &mut FxHashMap<K, u32>,
        key: &K,
        (tag, value): (u8, &impl Serialize),
    ) -> u32 {
        let table = table(self);
        if let Some(id) = table.get(key) {
            return *id;
        }
        let id = table.len() as u32 + 1;
        table.insert(key.clone(), id);
        self.write(recorder, tag, &(id, value));
        id
    }
}

fn next(counter: &mut u32) -> u32 {
    *counter += 1;
    *counter
}

/// These take a process-wide lock: keep the ids they return.
impl Recorder {
    pub(super) fn define<T: Default>(&self, define: impl FnOnce(&mut Definitions) -> T) -> T {
        if self.inherited() {
            return T::default();
        }
        define(&mut self.definitions.lock())
    }

    pub(super) fn write_definition(&self, tag: u8, value: &impl Serialize) {
        self.define(|definitions| definitions.write(self, tag, value));
    }

    /// Interns `text`, which need not be UTF-8.
    pub fn name(&self, text: &[u8]) -> NameId {
        let text = &text[..text.len().min(MAX_TEXT)];
        self.define(|definitions| {
            if let Some(id) = definitions.names.get(text) {
                return *id;
            }
            let id = NameId(definitions.names.len() as u32 + 1);
            definitions.write(self, tag::NAME, &(id, text));
            definitions.names.insert(text.into(), id);
            id
        })
    }

    /// Describes a device. Every description with the same node id gets the same id.
    pub fn device(&self, device: &Device) -> DeviceId {
        self.define(|definitions| {
            let mut fresh = || DeviceId(next(&mut definitions.devices));
            let id = match device.node {
                Some(node) => *definitions.nodes.entry(node).or_insert_with(fresh),
                None => fresh(),
            };
            definitions.write(self, tag::DEVICE, &(id, device));
            id
        })
    }

    pub fn queue(&self, queue: &Queue) -> QueueId {
        self.define(|definitions| {
            let id = QueueId(next(&mut definitions.queues));
            definitions.write(self, tag::QUEUE, &(id, queue));
            id
        })
    }

    pub fn layout(&self, layout: &Layout) -> LayoutId {
        self.define(|definitions| {
            let id = LayoutId(next(&mut definitions.layouts));
            definitions.write(self, tag::LAYOUT, &(id, layout));
            id
        })
    }

    pub fn kernel(&self, kernel: &Kernel) {
        self.write_definition(tag::KERNEL, kernel);
    }

    pub fn kernel_properties(&self, kernel: &KernelProperties) {
        self.write_definition(tag::KERNEL_PROPERTIES, kernel);
    }

    /// The latest for a device holds. The default device stands for all that have none of their own.
    pub fn timing_cost(&self, device: DeviceId, cost: TimingCost) {
        self.write_definition(tag::TIMING_COST, &(device, cost));
    }

    /// Functions with one name get one id.
    pub fn function(&self, function: &Function) -> FunctionId {
        FunctionId(self.define(|all| {
            all.intern(
                self,
                |all| &mut all.functions,
                &function.name,
                (tag::FUNCTION, function),
            )
        }))
    }

    pub fn module(&self, module: &Module) -> ModuleId {
        ModuleId(
            self.define(|all| {
                all.intern(self, |all| &mut all.modules, module, (tag::MODULE, module))
            }),
        )
    }

    pub fn site(&self, site: &Site) -> SiteId {
        SiteId(self.define(|all| {
            if let Some(id) = all.sites.get(site) {
                return *id;
            }
            let room = MAX_SITES - all.sites.len();
            let mut site = site.clone();
            site.frames.truncate(1 + room / SITES_A_FRAME);
            site.script.truncate(1 + room / SITES_A_FRAME);
            match room {
                0 => all.sites.get(&site).copied().unwrap_or_default(),
                _ => all.intern(self, |all| &mut all.sites, &site, (tag::SITE, &site)),
            }
        }))
    }

    /// Notes a file of a runtime that the process has loaded, such as ROCr or aqlprofile.
    pub fn runtime_file(&self, path: &std::path::Path) {
        self.write_definition(tag::RUNTIME_FILE, &path.to_string_lossy());
    }

    /// Gives a thread, device or queue the name that the program chose.
    pub fn label(&self, subject: Labelled, text: &[u8]) {
        self.write_definition(tag::LABEL, &(subject, self.name(text)));
    }

    pub fn warning(&self, text: &str) {
        self.write_definition(tag::WARNING, &text);
    }

    /// Says that `clock` read `reading` at `host`. About one pair a second follows any drift.
    pub fn clock_pair(&self, clock: Clock, reading: DeviceTime, host: HostTime) {
        let pair = ClockPair {
            clock,
            reading,
            host,
        };
        self.write_definition(tag::CLOCK_PAIR, &pair);
    }

    pub(super) fn pair_system_clocks(&self) {
        self.pair_with(Clock::Boottime, || BootTime::now().0);
        self.pair_with(Clock::Realtime, crate::unix_ns);
    }

    /// Of a few tries, keeps the one with the least delay between its two readings.
    fn pair_with(&self, clock: Clock, read: fn() -> u64) {
        let tries = (0..3).map(|_| (HostTime::now(), read()));
        if let Some((host, reading)) =
            tries.min_by_key(|(host, reading)| reading.wrapping_sub(host.0) as i64)
        {
            self.clock_pair(clock, DeviceTime(reading), host);
        }
    }

    /// The number of `shape`, or `None` if the table is full.
    #[cold]
    pub(super) fn define_shape(&self, shape: &Shape) -> Option<u32> {
        let ring = self.storage.ring.get();
        let most = ring.map_or(MAX_SHAPES, |ring| ring.most_shapes.min(MAX_SHAPES));
        self.define(|all| {
            if all.shapes.len() >= most && shape.geometry != Default::default() {
                return all.shapes.get(shape).copied();
            }
            Some(all.intern(self, |all| &mut all.shapes, shape, (tag::SHAPE, shape)))
        })
    }
}
