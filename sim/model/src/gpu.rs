//! The GPUs on offer, each shaped like a real product.

/// A generation whose counter hardware differs from the others'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    /// Also gfx8, which is given the same counters.
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Gpu {
    pub name: &'static str,
    pub family: Family,
    /// The architecture as the driver spells it: major, minor and stepping, two digits each.
    pub target_version: u32,
    pub pci_device: u32,
    /// libdrm's `AMDGPU_FAMILY_*`.
    pub drm_family: u32,
    pub xccs: u32,
    /// Shader engines in each XCC.
    pub engines: u32,
    /// Shader arrays in each engine.
    pub arrays: u32,
    /// Compute units in the whole GPU.
    pub compute_units: u32,
    pub waves_per_simd: u32,
}

const VEGA: Gpu = Gpu {
    name: "gfx906",
    family: Family::Gfx9,
    target_version: 9_00_06,
    pci_device: 0x66a1,
    drm_family: 141,
    xccs: 1,
    engines: 4,
    arrays: 1,
    compute_units: 60,
    waves_per_simd: 10,
};

const NAVI: Gpu = Gpu {
    name: "gfx1030",
    family: Family::Gfx10,
    target_version: 10_03_00,
    pci_device: 0x73bf,
    drm_family: 143,
    xccs: 1,
    engines: 4,
    arrays: 2,
    compute_units: 80,
    waves_per_simd: 16,
};

/// The first GPUs that were on offer. [`Gpu::all`] gives every one.
pub static GPUS: [Gpu; 8] = [
    Gpu {
        name: "gfx803",
        target_version: 8_00_03,
        pci_device: 0x7300,
        drm_family: 130,
        compute_units: 64,
        ..VEGA
    },
    VEGA,
    Gpu {
        name: "gfx90a",
        target_version: 9_00_10,
        pci_device: 0x740f,
        engines: 8,
        compute_units: 104,
        waves_per_simd: 8,
        ..VEGA
    },
    Gpu {
        name: "gfx90c",
        target_version: 9_00_12,
        pci_device: 0x1636,
        drm_family: 142,
        engines: 1,
        compute_units: 8,
        ..VEGA
    },
    Gpu {
        name: "gfx942",
        target_version: 9_04_02,
        pci_device: 0x74a1,
        xccs: 8,
        compute_units: 304,
        waves_per_simd: 8,
        ..VEGA
    },
    NAVI,
    Gpu {
        name: "gfx1100",
        family: Family::Gfx11,
        target_version: 11_00_00,
        pci_device: 0x744c,
        drm_family: 145,
        engines: 6,
        compute_units: 96,
        ..NAVI
    },
    Gpu {
        name: "gfx1201",
        family: Family::Gfx12,
        target_version: 12_00_01,
        pci_device: 0x7550,
        drm_family: 152,
        compute_units: 64,
        ..NAVI
    },
];

static LATER_GPUS: [Gpu; 5] = [
    Gpu {
        name: "gfx908",
        target_version: 9_00_08,
        pci_device: 0x738c,
        engines: 8,
        compute_units: 120,
        ..VEGA
    },
    Gpu {
        name: "gfx950",
        target_version: 9_05_00,
        pci_device: 0x75a0,
        xccs: 8,
        compute_units: 256,
        waves_per_simd: 8,
        ..VEGA
    },
    Gpu {
        name: HARVESTED,
        family: Family::Gfx11,
        target_version: 11_00_01,
        pci_device: 0x7470,
        drm_family: 145,
        engines: 3,
        compute_units: 48,
        ..NAVI
    },
    Gpu {
        name: "gfx1151",
        family: Family::Gfx11,
        target_version: 11_05_01,
        pci_device: 0x1586,
        drm_family: 150,
        engines: 2,
        compute_units: 40,
        ..NAVI
    },
    Gpu {
        name: "gfx1200",
        family: Family::Gfx12,
        target_version: 12_00_00,
        pci_device: 0x7590,
        drm_family: 152,
        engines: 2,
        compute_units: 32,
        ..NAVI
    },
];

/// Shaped like the Radeon PRO W7700, which has 48 of its die's 60 compute units: here, each array
/// has one of its five workgroup processors fused off.
const HARVESTED: &str = "gfx1101";

impl Gpu {
    /// Every GPU on offer, oldest first.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        let mut all = Vec::from_iter(GPUS.iter().chain(&LATER_GPUS));
        all.sort_by_key(|gpu| gpu.target_version);
        all.into_iter()
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|gpu| gpu.name == name)
    }

    /// The compute units that each array has on the die, working or fused off.
    pub fn compute_unit_places(&self) -> u32 {
        self.compute_units_per_array() + if self.name == HARVESTED { 2 } else { 0 }
    }

    /// The place of the workgroup processor that an array lacks. Arrays count through all engines.
    pub fn fused_processor(&self, array: u32) -> Option<u32> {
        (self.name == HARVESTED).then(|| array % (self.compute_unit_places() / 2))
    }

    /// The width that compilers choose by default. A kernel's descriptor has the last word.
    pub fn wave_size(&self) -> u32 {
        if self.family == Family::Gfx9 { 64 } else { 32 }
    }

    pub fn simds_per_compute_unit(&self) -> u32 {
        if self.family == Family::Gfx9 { 4 } else { 2 }
    }

    pub fn compute_units_per_array(&self) -> u32 {
        (self.compute_units).div_ceil(self.xccs * self.engines * self.arrays)
    }

    /// gfx8 has no vendor packet: PM4 goes straight into a queue slot.
    pub fn takes_raw_pm4(&self) -> bool {
        self.target_version < 9_00_00
    }

    /// From gfx11 on, counters read zero unless the power level is `profile_standard`.
    pub fn needs_stable_power(&self) -> bool {
        self.family >= Family::Gfx11
    }
}

/// A GPU's position in `--gpu`, from which all its identifiers follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub usize);

impl Slot {
    pub const LIMIT: usize = 16;

    /// The topology node; node 0 is the CPU.
    pub fn node(self) -> usize {
        self.0 + 1
    }

    pub fn gpu_id(self) -> u32 {
        0x1234 + self.0 as u32
    }

    pub fn render_minor(self) -> usize {
        128 + self.0
    }

    pub fn pci_bus(self) -> usize {
        0xd0 + self.0
    }

    /// The device's folder in sysfs.
    pub fn pci_folder(self) -> String {
        format!("sys/bus/pci/devices/0000:{:02x}:00.0", self.pci_bus())
    }
}
