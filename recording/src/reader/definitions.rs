//! Everything that events refer to by number.

use super::chunks::Record;
use super::{Skipped, Timeline};
use crate::format::tag;
use crate::{
    Clock, ClockPair, Device, DeviceId, Kernel, Labelled, Layout, LayoutId, NameId, Process, Queue,
    QueueId, Shape,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The definitions of one file. Any of them may be missing from a file that is incomplete.
#[derive(Debug, Default)]
pub struct Definitions {
    pub process: Process,
    pub devices: BTreeMap<DeviceId, Device>,
    pub queues: BTreeMap<QueueId, Queue>,
    pub layouts: BTreeMap<LayoutId, Layout>,
    /// Of two kernels with one name on one device, the one loaded last.
    pub kernels: FxHashMap<(NameId, DeviceId), Kernel>,
    pub warnings: Vec<String>,
    names: FxHashMap<NameId, Box<[u8]>>,
    labels: FxHashMap<Labelled, NameId>,
    pairs: FxHashMap<Clock, Vec<ClockPair>>,
    pub(super) shapes: FxHashMap<u32, Shape>,
}

impl Definitions {
    pub fn name(&self, id: NameId) -> Option<&[u8]> {
        self.names.get(&id).map(|name| &**name)
    }

    /// The name that the program gave to `subject`.
    pub fn label(&self, subject: Labelled) -> Option<&[u8]> {
        self.name(*self.labels.get(&subject)?)
    }

    pub fn first_pair(&self, clock: Clock) -> Option<&ClockPair> {
        self.pairs.get(&clock)?.first()
    }

    /// The conversion from `clock` to the host's time.
    pub fn timeline(&self, clock: Clock) -> Timeline {
        Timeline::new(self.pairs.get(&clock).map_or(&[], Vec::as_slice))
    }

    pub(super) fn add(&mut self, record: &Record<'_>) -> Result<(), Skipped> {
        match record.head.tag {
            tag::PROCESS => self.process = record.value()?,
            tag::NAME => self.names.extend([record.value()?]),
            tag::QUEUE => self.queues.extend([record.value::<(QueueId, Queue)>()?]),
            tag::LAYOUT => self.layouts.extend([record.value::<(LayoutId, Layout)>()?]),
            tag::SHAPE => self.shapes.extend([record.value::<(u32, Shape)>()?]),
            tag::LABEL => self.labels.extend([record.value::<(Labelled, NameId)>()?]),
            tag::WARNING => self.warnings.push(record.value()?),
            tag::DEVICE => {
                let (id, device) = record.value()?;
                fill_gaps(self.devices.entry(id).or_default(), device);
            }
            tag::KERNEL => {
                let kernel: Kernel = record.value()?;
                self.kernels.insert((kernel.name, kernel.device), kernel);
            }
            tag::CLOCK_PAIR => {
                let pair: ClockPair = record.value()?;
                self.pairs.entry(pair.clock).or_default().push(pair);
            }
            _ => return Err(Skipped::Unknown),
        }
        Ok(())
    }
}

fn fill_gaps(known: &mut Device, more: Device) {
    let texts = [
        (&mut known.name, more.name),
        (&mut known.arch, more.arch),
        (&mut known.vendor, more.vendor),
    ];
    for (known, more) in texts {
        if known.is_empty() {
            *known = more;
        }
    }
    known.node = known.node.or(more.node);
    for (key, value) in more.properties {
        if known.property(&key).is_none() {
            known.properties.push((key, value));
        }
    }
}
