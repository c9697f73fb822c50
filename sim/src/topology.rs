//! Writes the simulated `/sys` and `/dev`, in the formats of Linux's amdgpu driver.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use wavemeter_sim_model::{Family, Gpu, Slot};

const TOPOLOGY: &str = "sys/devices/virtual/kfd/kfd/topology";
const FIRST_SIMD: u64 = 0x8000_1000;

/// What the user may choose for all GPUs.
pub struct Settings<'a> {
    /// At the start. By default, whatever lets the GPU count.
    pub power_level: Option<&'a str>,
    pub power_read_only: bool,
    pub firmware: u32,
    pub memory_bytes: u64,
}

pub fn write(root: &Path, gpus: &[&Gpu], settings: &Settings) -> io::Result<()> {
    let tree = Tree(root);
    tree.file("dev/kfd", "", 0o666)?;
    tree.text("sys/module/amdgpu/initstate", "live\n")?;
    tree.link("sys/class/kfd/kfd", "../../devices/virtual/kfd/kfd")?;
    tree.text(&format!("{TOPOLOGY}/generation_id"), "1\n")?;
    let platform = [("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)];
    tree.table(&format!("{TOPOLOGY}/system_properties"), &platform)?;
    tree.cpu_node(gpus.len())?;
    for (index, gpu) in gpus.iter().enumerate() {
        tree.gpu_node(gpu, Slot(index), settings)?;
        tree.pci_device(gpu, Slot(index), settings)?;
    }
    Ok(())
}

/// ROCr finds an NPU by its device node alone.
pub fn add_npu(root: &Path) -> io::Result<()> {
    Tree(root).file("dev/accel/accel0", "", 0o666)
}

struct Tree<'a>(&'a Path);

impl Tree<'_> {
    fn cpu_node(&self, gpus: usize) -> io::Result<()> {
        // SAFETY: a query with no arguments to get wrong.
        let cores = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
        let node = format!("{TOPOLOGY}/nodes/0");
        self.text(&format!("{node}/gpu_id"), "0\n")?;
        self.text(&format!("{node}/name"), "\n")?;
        let properties = [
            ("cpu_cores_count", cores as u64),
            ("simd_count", 0),
            ("mem_banks_count", 1),
            ("caches_count", 0),
            ("io_links_count", gpus as u64),
            ("cpu_core_id_base", 0),
            ("gfx_target_version", 0),
            ("max_engine_clk_ccompute", 3000),
        ];
        self.table(&format!("{node}/properties"), &properties)?;
        self.memory_bank(&node, 0, 16 << 30, (64, 1600))?;
        (0..gpus).try_for_each(|index| self.io_link(index, 0, Slot(index).node()))
    }

    fn gpu_node(&self, gpu: &Gpu, slot: Slot, settings: &Settings) -> io::Result<()> {
        const DOORBELLS_OF_64_BITS: u64 = 2 << 12;
        // Without this, ROCr 6.4 never closes the driver, and a second hsa_init fails.
        const DEBUG_FIRMWARE: u64 = 1 << 29;
        const PUBLIC_VRAM: u64 = 1;
        let node = format!("{TOPOLOGY}/nodes/{}", slot.node());
        self.text(&format!("{node}/gpu_id"), &format!("{}\n", slot.gpu_id()))?;
        self.text(
            &format!("{node}/name"),
            &format!("Simulated {}\n", gpu.name),
        )?;
        let properties = [
            ("cpu_cores_count", 0),
            (
                "simd_count",
                (gpu.compute_units * gpu.simds_per_compute_unit()).into(),
            ),
            ("mem_banks_count", 1),
            ("caches_count", 2),
            ("io_links_count", 1),
            ("simd_id_base", FIRST_SIMD),
            ("max_waves_per_simd", gpu.waves_per_simd.into()),
            ("lds_size_in_kb", 64),
            ("wave_front_size", gpu.wave_size().into()),
            ("array_count", (gpu.xccs * gpu.engines * gpu.arrays).into()),
            ("simd_arrays_per_engine", gpu.arrays.into()),
            ("cu_per_simd_array", gpu.compute_unit_places().into()),
            ("simd_per_cu", gpu.simds_per_compute_unit().into()),
            ("max_slots_scratch_cu", 32),
            ("gfx_target_version", gpu.target_version.into()),
            ("vendor_id", 0x1002),
            ("device_id", gpu.pci_device.into()),
            ("location_id", (slot.pci_bus() as u64) << 8),
            ("domain", 0),
            ("drm_render_minor", slot.render_minor() as u64),
            ("hive_id", 0),
            ("num_sdma_engines", 2),
            ("num_sdma_queues_per_engine", 8),
            ("num_cp_queues", 24),
            ("max_engine_clk_fcompute", 1700),
            ("fw_version", settings.firmware.into()),
            ("capability", DOORBELLS_OF_64_BITS | DEBUG_FIRMWARE),
            ("sdma_fw_version", 100),
            ("unique_id", 1_234_567 + slot.0 as u64),
            ("num_xcc", gpu.xccs.into()),
        ];
        self.table(&format!("{node}/properties"), &properties)?;
        // HBM2 or GDDR6, as on a typical card of the family.
        let bus = if gpu.family == Family::Gfx9 {
            (4096, 1600)
        } else {
            (256, 1250)
        };
        self.memory_bank(&node, PUBLIC_VRAM, settings.memory_bytes, bus)?;
        for (index, kibibytes) in [(0, 16), (1, 8192)] {
            let cache = [
                ("processor_id_low", FIRST_SIMD),
                ("level", index + 1),
                ("size", kibibytes),
                ("cache_line_size", 64),
                ("type", 9),
            ];
            self.table(&format!("{node}/caches/{index}/properties"), &cache)?;
        }
        self.io_link(0, slot.node(), 0)
    }

    fn memory_bank(
        &self,
        node: &str,
        kind: u64,
        bytes: u64,
        (bits, megahertz): (u64, u64),
    ) -> io::Result<()> {
        let bank = [
            ("heap_type", kind),
            ("size_in_bytes", bytes),
            ("flags", 0),
            ("width", bits),
            ("mem_clk_max", megahertz),
        ];
        self.table(&format!("{node}/mem_banks/0/properties"), &bank)
    }

    fn io_link(&self, index: usize, from: usize, to: usize) -> io::Result<()> {
        const PCI_EXPRESS: u64 = 2;
        let link = [
            ("type", PCI_EXPRESS),
            ("node_from", from as u64),
            ("node_to", to as u64),
            ("weight", 20),
            // In MB/s. ROCm SMI needs both.
            ("min_bandwidth", 312),
            ("max_bandwidth", 32_000),
            ("flags", 1),
        ];
        self.table(
            &format!("{TOPOLOGY}/nodes/{from}/io_links/{index}/properties"),
            &link,
        )
    }

    fn pci_device(&self, gpu: &Gpu, slot: Slot, settings: &Settings) -> io::Result<()> {
        let folder = slot.pci_folder();
        let default = if gpu.needs_stable_power() {
            "profile_standard"
        } else {
            "auto"
        };
        self.file(
            &format!("{folder}/power_dpm_force_performance_level"),
            &format!("{}\n", settings.power_level.unwrap_or(default)),
            if settings.power_read_only {
                0o444
            } else {
                0o644
            },
        )?;
        for (name, text) in [
            ("vendor", "0x1002\n"),
            ("device", &format!("{:#06x}\n", gpu.pci_device)),
            ("product_name", &format!("Simulated {}\n", gpu.name)),
            ("pp_dpm_sclk", "0: 500Mhz \n1: 1275Mhz *\n2: 1700Mhz \n"),
            ("pp_dpm_mclk", "0: 400Mhz \n1: 1200Mhz *\n2: 1600Mhz \n"),
        ] {
            self.text(&format!("{folder}/{name}"), text)?;
        }
        for node in [
            format!("card{}", slot.0),
            format!("renderD{}", slot.render_minor()),
        ] {
            self.file(&format!("dev/dri/{node}"), "", 0o666)?;
            // ROCm SMI finds a render node's card here.
            fs::create_dir_all(self.0.join(format!("{folder}/drm/{node}")))?;
            self.link(
                &format!("sys/class/drm/{node}/device"),
                &format!("../../../../{folder}"),
            )?;
        }
        Ok(())
    }

    fn table(&self, path: &str, rows: &[(&str, u64)]) -> io::Result<()> {
        let lines = rows.iter().map(|(key, value)| format!("{key} {value}\n"));
        self.text(path, &lines.collect::<String>())
    }

    fn text(&self, path: &str, text: &str) -> io::Result<()> {
        self.file(path, text, 0o444)
    }

    fn file(&self, path: &str, text: &str, mode: u32) -> io::Result<()> {
        self.make_parent(path)?;
        fs::write(self.0.join(path), text)?;
        fs::set_permissions(self.0.join(path), Permissions::from_mode(mode))
    }

    fn link(&self, path: &str, target: &str) -> io::Result<()> {
        self.make_parent(path)?;
        symlink(target, self.0.join(path))
    }

    fn make_parent(&self, path: &str) -> io::Result<()> {
        self.0
            .join(path)
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
    }
}
