//! HIP's devices, which calls name by ordinal and records by the driver's node.

use super::{call, runtime};
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64};
use wavemeter_hsa::{AgentCache, Runtime};
use wavemeter_recording::{Device, DeviceId, Recorder};

/// Eight GPUs of eight partitions each, and as many again.
const ORDINALS: usize = 128;

#[derive(Default)]
pub struct HipDevice {
    pub ordinal: c_int,
    /// The default if it could not be found.
    pub id: DeviceId,
    /// Whether the program has given it a command.
    pub is_used: AtomicBool,
    /// The ids of the latest command on its null stream, and on any of its blocking streams.
    pub null_latest: AtomicU64,
    pub blocking_latest: AtomicU64,
}

pub struct Devices {
    recorder: Option<&'static Recorder>,
    all: [OnceLock<HipDevice>; ORDINALS],
}

impl Devices {
    pub fn new(recorder: Option<&'static Recorder>) -> Self {
        let all = [const { OnceLock::new() }; ORDINALS];
        Self { recorder, all }
    }

    /// `ordinal` is one that HIP has accepted.
    pub fn get(&self, ordinal: c_int) -> &HipDevice {
        self.all[ordinal as usize % ORDINALS].get_or_init(|| HipDevice {
            ordinal,
            id: self.identify(ordinal).unwrap_or_default(),
            ..HipDevice::default()
        })
    }

    pub fn known(&self) -> impl Iterator<Item = &HipDevice> {
        self.all.iter().filter_map(OnceLock::get)
    }

    /// `HIP_VISIBLE_DEVICES` can put the GPUs in any order, so this goes by the PCI address.
    fn identify(&self, ordinal: c_int) -> Option<DeviceId> {
        let recorder = self.recorder?;
        let address = call::hidden(|| runtime()?.pci_address(ordinal))?;
        let agents = AgentCache::new(Runtime::loaded().ok()?).ok()?;
        let mut gpus = agents.gpus().iter();
        let node = Some(gpus.find(|gpu| gpu.pci.to_string() == address)?.node_id);
        Some(recorder.device(&Device {
            node,
            ..Device::default()
        }))
    }
}
