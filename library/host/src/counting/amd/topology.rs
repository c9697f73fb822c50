//! A GPU as the kernel driver and OpenCL know it.

use super::{Attachment, Gpu};
use wavemeter_hsa::topology::Node;
use wavemeter_opencl as cl;
use wavemeter_opencl::sys::{CL_DEVICE_TOPOLOGY_AMD, CL_DEVICE_TYPE_GPU};
use wavemeter_recording::Device;

const AMD: u32 = 0x1002;

pub fn describe(gpu: &wavemeter_hsa::Gpu) -> Device {
    let node = gpu.node();
    let bandwidth = node
        .as_ref()
        .and_then(|node| bandwidth(&gpu.arch, node, &node.memory()?));
    let mut properties = node.unwrap_or_default().properties;
    properties.extend(bandwidth.map(|bytes| ("memory_bytes_per_second".into(), bytes)));
    Device {
        name: gpu.product.clone(),
        arch: gpu.arch.clone(),
        node: Some(gpu.node_id),
        properties,
        vendor: "AMD".into(),
    }
}

/// The peak of a whole card's own memory. The driver does not say how many transfers a clock of it
/// has, so that goes by the kind of memory that each chip is built with.
fn bandwidth(arch: &str, node: &Node, memory: &Node) -> Option<u64> {
    let transfers = match arch {
        "gfx900" | "gfx906" | "gfx908" | "gfx90a" => 2,
        "gfx940" | "gfx941" | "gfx942" | "gfx950" if node.get("num_xcc")? >= 6 => 4,
        "gfx1030" | "gfx1031" | "gfx1032" | "gfx1034" => 16,
        "gfx1100" | "gfx1101" | "gfx1102" | "gfx1200" | "gfx1201" => 16,
        _ => return None,
    };
    let bytes = memory.get("width")? / 8 * memory.get("mem_clk_max")? * 1_000_000 * transfers;
    (bytes > 0).then_some(bytes)
}

/// The GPU behind a device of AMD's OpenCL runtime.
pub fn find(attachment: &'static Attachment, device: cl::Device<'_>) -> Option<&'static Gpu> {
    let gpus = &attachment.gpus;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bandwidths_are_those_of_the_data_sheets_and_a_partition_or_an_apu_has_none() {
        let gigabytes = |arch, xccs: u32, bits: u32, megahertz: u32| {
            let node = Node::parse(1, &format!("num_xcc {xccs}"));
            let memory = Node::parse(1, &format!("width {bits}\nmem_clk_max {megahertz}"));
            bandwidth(arch, &node, &memory).map(|bytes| bytes / 1_000_000_000)
        };
        assert_eq!(gigabytes("gfx908", 1, 4096, 1200), Some(1228));
        assert_eq!(gigabytes("gfx942", 8, 8192, 1300), Some(5324));
        assert_eq!(gigabytes("gfx1100", 1, 384, 1250), Some(960));
        assert_eq!(gigabytes("gfx942", 1, 8192, 1300), None);
        assert_eq!(gigabytes("gfx1151", 1, 256, 1000), None);
    }
}
