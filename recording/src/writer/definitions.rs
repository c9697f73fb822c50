//! Records that are written once and referred to by number, and other rare ones.

use super::lane::Lane;
use super::{MAX_TEXT, Recorder};
use crate::format::{chunk, header, tag};
use crate::{
    BootTime, Clock, ClockPair, Device, DeviceId, DeviceTime, HostTime, Kernel, Labelled, Layout,
    LayoutId, NameId, Queue, QueueId, Shape,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// Beyond this many shapes, geometry goes into each command, so that a program whose every launch
/// has a new size does not grow our tables.
const MAX_SHAPES: usize = 16 * 1024;

pub(super) struct Definitions {
    lane: Lane,
    names: FxHashMap<Box<[u8]>, NameId>,
    shapes: FxHashMap<Shape, u32>,
    nodes: FxHashMap<u32, DeviceId>,
    devices: u32,
    queues: u32,
    layouts: u32,
}

impl Definitions {
    pub fn new() -> Self {
        Self {
            lane: Lane::new(chunk::DEFINITIONS),
            names: FxHashMap::default(),
            shapes: FxHashMap::default(),
            nodes: FxHashMap::default(),
            devices: 0,
            queues: 0,
            layouts: 0,
        }
    }

    fn write(&mut self, recorder: &Recorder, tag: u8, value: &impl Serialize) -> bool {
        let written = self.lane.append_value(&recorder.storage, tag, value);
        if !written {
            recorder.count(header::DROPPED_OTHER, 1);
        }
        written
    }
}

fn next(counter: &mut u32) -> u32 {
    *counter += 1;
    *counter
}

/// These take a process-wide lock: keep the ids they return.
impl Recorder {
    fn define<T: Default>(&self, define: impl FnOnce(&mut Definitions) -> T) -> T {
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

    /// The number of `shape`, or `None` if the table or the disk is full.
    #[cold]
    pub(super) fn define_shape(&self, shape: &Shape) -> Option<u32> {
        self.define(|definitions| {
            if let Some(id) = definitions.shapes.get(shape) {
                return Some(*id);
            }
            if definitions.shapes.len() >= MAX_SHAPES && shape.geometry != Default::default() {
                return None;
            }
            let id = definitions.shapes.len() as u32 + 1;
            let record = (id, shape);
            let written = definitions
                .lane
                .append_value(&self.storage, tag::SHAPE, &record);
            written.then(|| *definitions.shapes.entry(*shape).or_insert(id))
        })
    }
}
