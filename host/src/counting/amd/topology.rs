//! A GPU as the kernel driver and OpenCL know it.

use super::{ATTACHMENT, Gpu};
use std::fs;
use wavemeter_opencl as cl;
use wavemeter_opencl::sys::{CL_DEVICE_TOPOLOGY_AMD, CL_DEVICE_TYPE_GPU};
use wavemeter_recording::Device;

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

const AMD: u32 = 0x1002;

pub(super) fn describe(gpu: &wavemeter_hsa::Gpu) -> Device {
    // ROCr skips nodes that the process may not open, so its node id can be lower than sysfs's.
    let nodes = (gpu.node_id..).map_while(|node| {
        let gpu_id = fs::read_to_string(format!("{NODES}/{node}/gpu_id"));
        fs::exists(format!("{NODES}/{node}"))
            .ok()?
            .then(|| properties(node, &gpu_id.unwrap_or_default()))
    });
    let is_it = |properties: &Vec<(String, u64)>| {
        let has = |key, value: u32| {
            properties
                .iter()
                .any(|(k, v)| k == key && *v == u64::from(value))
        };
        has("location_id", gpu.pci.location) && has("domain", gpu.pci.domain)
    };
    Device {
        name: gpu.product.clone(),
        arch: gpu.arch.clone(),
        node: Some(gpu.node_id),
        properties: nodes.into_iter().find(is_it).unwrap_or_default(),
        vendor: "AMD".into(),
    }
}

fn properties(node: u32, gpu_id: &str) -> Vec<(String, u64)> {
    let text = fs::read_to_string(format!("{NODES}/{node}/properties")).unwrap_or_default();
    let pairs = text
        .lines()
        .filter_map(|line| line.split_once(' '))
        .chain([("gpu_id", gpu_id)]);
    pairs
        .filter_map(|(key, value)| Some((key.to_owned(), value.trim().parse().ok()?)))
        .collect()
}

/// The GPU behind a device of AMD's OpenCL runtime.
pub fn gpu_of_opencl_device(device: cl::Device<'_>) -> Option<&'static Gpu> {
    let gpus = &ATTACHMENT.get()?.gpus;
    let own = location(device)?;
    // OpenCL does not give the PCI domain. GPUs that differ only in that come in ROCr's order.
    let platform = device.platform().unwrap_or_default();
    let siblings = platform.devices(CL_DEVICE_TYPE_GPU).unwrap_or_default();
    let twins = siblings
        .iter()
        .filter(|&&other| location(other) == Some(own));
    let twins_before = twins.take_while(|&&other| other != device).count();
    gpus.iter()
        .filter(|gpu| gpu.hsa.pci.location == own)
        .nth(twins_before)
}

fn location(device: cl::Device<'_>) -> Option<u32> {
    device.vendor_id().ok().filter(|&vendor| vendor == AMD)?;
    let topology: [u8; 24] = device.info(CL_DEVICE_TOPOLOGY_AMD).ok()?;
    let [.., bus, slot, function] = topology.map(u32::from);
    Some(bus << 8 | slot << 3 | function)
}
