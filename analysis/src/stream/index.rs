//! Each file numbers names and devices for itself. This numbers them for the whole run.

use crate::text;
use rustc_hash::FxHashMap;
use wavemeter_activity::Op;
use wavemeter_recording::reader::Definitions;
use wavemeter_recording::{Device, DeviceId, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Kernel,
    Copy,
    Other,
}

/// What a row of a report is about: a kernel, or a kind of other command.
#[derive(Debug)]
#[non_exhaustive]
pub struct Subject {
    pub class: Class,
    pub name: String,
    pub symbol: String,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct KnownDevice {
    pub machine: String,
    pub device: Device,
}

impl KnownDevice {
    pub fn title(&self) -> String {
        match (&self.device.name, self.device.node) {
            (name, Some(node)) if name.is_empty() => format!("GPU at node {node}"),
            (name, _) => name.clone(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Index {
    pub subjects: Vec<Subject>,
    pub devices: Vec<KnownDevice>,
    subject_ids: FxHashMap<(Class, String), usize>,
    device_ids: FxHashMap<(String, Identity), usize>,
}

/// What makes a device the same in two processes of one machine.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Identity {
    Node(u32),
    /// The name, and the position among a process's devices of that name.
    Named(String, usize),
}

impl Index {
    pub(crate) fn subject(&mut self, kind: Kind, symbol: Option<&[u8]>) -> usize {
        let runtime_kind = wavemeter_activity::Kind(kind.0);
        let class = match runtime_kind.op() {
            _ if kind.is_kernel() => Class::Kernel,
            Some(Op::Copy) => Class::Copy,
            _ => Class::Other,
        };
        let symbol = symbol.filter(|symbol| class == Class::Kernel && !symbol.is_empty());
        let name = match symbol {
            Some(symbol) => text::demangle(symbol),
            None if kind == Kind::KERNEL => "(unnamed kernel)".into(),
            None => runtime_kind.to_string(),
        };
        *self
            .subject_ids
            .entry((class, name))
            .or_insert_with_key(|(_, name)| {
                self.subjects.push(Subject {
                    class,
                    name: name.clone(),
                    symbol: text::decode(symbol.unwrap_or_default()),
                });
                self.subjects.len() - 1
            })
    }

    /// Adds a file's devices, and returns their positions in [`Self::devices`].
    pub(crate) fn add_devices(&mut self, definitions: &Definitions) -> FxHashMap<DeviceId, usize> {
        let machine = &definitions.process.host;
        let mut namesakes = FxHashMap::<&str, usize>::default();
        let mut positions = FxHashMap::default();
        for (id, device) in &definitions.devices {
            let identity = device.node.map(Identity::Node).unwrap_or_else(|| {
                let seen = namesakes.entry(&device.name).or_default();
                *seen += 1;
                Identity::Named(device.name.clone(), *seen)
            });
            let known = || KnownDevice {
                machine: machine.clone(),
                device: device.clone(),
            };
            let position = *self
                .device_ids
                .entry((machine.clone(), identity))
                .or_insert_with(|| {
                    self.devices.push(known());
                    self.devices.len() - 1
                });
            if self.devices[position].device.properties.len() < device.properties.len() {
                self.devices[position] = known();
            }
            positions.insert(*id, position);
        }
        positions
    }
}
