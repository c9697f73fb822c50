//! A GPU as the kernel driver and OpenCL know it.

use super::{ATTACHMENT, Gpu};
use crate::trace::opencl::api::{self, Functions, Handle};
use crate::trace::opencl::next;
use std::fs;
use std::ptr::null_mut;
use wavemeter_recording::Device;

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

const CL_DEVICE_VENDOR_ID: u32 = 0x1001;
const CL_DEVICE_PLATFORM: u32 = 0x1031;
const CL_DEVICE_TOPOLOGY_AMD: u32 = 0x4037;
const CL_DEVICE_TYPE_GPU: u64 = 1 << 2;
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
///
/// # Safety
/// `device` is alive.
pub unsafe fn gpu_of_opencl_device(device: Handle) -> Option<&'static Gpu> {
    let gpus = &ATTACHMENT.get()?.gpus;
    // SAFETY: the caller's promise; the platform's other devices live as long.
    unsafe {
        let own = location(device)?;
        // OpenCL does not give the PCI domain. GPUs that differ only in that come in ROCr's order.
        let twins = siblings(device)
            .into_iter()
            .filter(|&other| location(other) == Some(own));
        let twins_before = twins.take_while(|&other| other != device).count();
        gpus.iter()
            .filter(|gpu| gpu.hsa.pci.location == own)
            .nth(twins_before)
    }
}

/// # Safety
/// `device` is alive.
unsafe fn location(device: Handle) -> Option<u32> {
    let query = Functions::clGetDeviceInfo;
    // SAFETY: the caller's promise, and the sizes of these two answers.
    let topology: [u8; 24] = unsafe {
        api::info(query, device, CL_DEVICE_VENDOR_ID)
            .ok()
            .filter(|&vendor: &u32| vendor == AMD)?;
        api::info(query, device, CL_DEVICE_TOPOLOGY_AMD).ok()?
    };
    let [.., bus, slot, function] = topology.map(u32::from);
    Some(bus << 8 | slot << 3 | function)
}

/// # Safety
/// `device` is alive.
unsafe fn siblings(device: Handle) -> Vec<Handle> {
    let mut devices = vec![null_mut(); 256];
    let mut count = 0;
    // SAFETY: the caller's promise, and the list has the room that it is said to have.
    unsafe {
        if let Ok(platform) = api::info(Functions::clGetDeviceInfo, device, CL_DEVICE_PLATFORM) {
            let (room, list) = (devices.len() as u32, devices.as_mut_ptr());
            next().clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, room, list, &mut count);
        }
    }
    devices.truncate(count as usize);
    devices
}
