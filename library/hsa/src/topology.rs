//! The nodes of AMD's kernel driver (KFD), read from sysfs without starting a runtime.

use crate::Gpu;
use std::fs;
use std::path::Path;

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

/// A CPU or a GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub id: u32,
    /// Under the driver's names, such as `simd_count`, and `gpu_id`.
    pub properties: Vec<(String, u64)>,
}

/// The nodes that this process may read, in the driver's order. None without the driver.
pub fn nodes() -> Vec<Node> {
    nodes_in(Path::new(NODES))
}

fn nodes_in(folder: &Path) -> Vec<Node> {
    let folders = (0..).map(|id| (id, folder.join(id.to_string())));
    // A container's device rules leave the folder of a node that it may not use, but close its files.
    let read = |(id, folder): (u32, std::path::PathBuf)| {
        let properties = fs::read_to_string(folder.join("properties")).ok()?;
        let gpu_id = fs::read_to_string(folder.join("gpu_id")).unwrap_or_default();
        Some(Node::parse(id, &format!("{properties}\ngpu_id {gpu_id}")))
    };
    let present = folders.take_while(|(_, folder)| fs::metadata(folder).is_ok());
    present.filter_map(read).collect()
}

impl Node {
    /// From the text of a `properties` file.
    pub fn parse(id: u32, text: &str) -> Self {
        let property = |line: &str| {
            let (key, value) = line.split_once(' ')?;
            Some((key.to_owned(), value.trim().parse().ok()?))
        };
        let properties = text.lines().filter_map(property).collect();
        Self { id, properties }
    }

    pub fn get(&self, key: &str) -> Option<u64> {
        let (_, value) = self.properties.iter().find(|(name, _)| name == key)?;
        Some(*value)
    }

    pub fn is_gpu(&self) -> bool {
        self.get("simd_count").is_some_and(|simds| simds > 0)
    }

    /// The properties of the node's first memory bank, such as `width` and `mem_clk_max`.
    pub fn memory(&self) -> Option<Self> {
        let path = format!("{NODES}/{}/mem_banks/0/properties", self.id);
        Some(Self::parse(self.id, &fs::read_to_string(path).ok()?))
    }
}

impl Gpu {
    /// The GPU in the driver's topology.
    pub fn node(&self) -> Option<Node> {
        // ROCr skips nodes that the process may not open, so its node id can be lower than sysfs's.
        nodes().into_iter().find(|node| {
            node.id >= self.node_id
                && node.get("location_id") == Some(self.pci.location.into())
                && node.get("domain") == Some(self.pci.domain.into())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_node_is_passed_over_and_a_missing_one_ends_the_list() {
        let folder = tempfile::tempdir().unwrap();
        for node in ["0", "1", "2", "4"] {
            fs::create_dir(folder.path().join(node)).unwrap();
        }
        let write = |file, text| fs::write(folder.path().join(file), text).unwrap();
        write("0/properties", "simd_count 0\nname cpu\n");
        write("2/properties", "simd_count 416\nfw_version 186\n");
        write("2/gpu_id", "51234\n");
        write("4/properties", "simd_count 4\n");
        let nodes = nodes_in(folder.path());
        let facts = |node: &Node| (node.id, node.is_gpu(), node.get("gpu_id"));
        assert_eq!(
            Vec::from_iter(nodes.iter().map(facts)),
            [(0, false, None), (2, true, Some(51234))]
        );
        assert_eq!(nodes[1].get("fw_version"), Some(186));
    }
}
