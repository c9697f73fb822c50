//! What a kernel holds while it runs, and how many of its waves therefore fit on a SIMD.
//!
//! The descriptor's fields and the register files' sizes are those of LLVM's AMDGPU back end.

use std::fmt;

/// The fields of a kernel descriptor that tell its resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Descriptor {
    pub rsrc1: u32,
    pub rsrc2: u32,
    pub rsrc3: u32,
    pub code_properties: u16,
    pub group_segment_bytes: u32,
    pub private_segment_bytes: u32,
}

/// Registers are counted as the descriptor reserves them, which is in steps of 4 to 16.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources {
    pub vgprs: u32,
    pub accum_vgprs: u32,
    pub sgprs: u32,
    /// Static LDS of one work-group.
    pub lds_bytes: u32,
    /// Scratch memory of one work-item.
    pub scratch_bytes: u32,
    pub wave_size: u32,
    /// Waves that one SIMD's register files hold.
    waves_by_vgprs: u32,
    waves_by_sgprs: u32,
    /// Compute units that a work-group may spread over.
    units: u32,
    lds_granule: u32,
}

/// The resource that runs out first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limiter {
    /// Every wave slot can be filled.
    None,
    Vgprs,
    Sgprs,
    Lds,
    WorkGroupSize,
}

/// The most waves that can be resident, given a grid large enough to supply them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Occupancy {
    pub waves_per_simd: f64,
    pub max_waves_per_simd: u32,
    pub limiter: Limiter,
}

/// An NVIDIA multiprocessor has so many schedulers, each like a SIMD, and a warp so many lanes.
pub const SCHEDULERS: u32 = 4;
pub const WARP: u32 = 32;
/// A work-group of several waves takes one of a compute unit's barriers.
const BARRIERS_PER_CU: u64 = 16;
const SGPRS_PER_SIMD: u32 = 800;
/// RDNA GPUs with half as many vector registers again.
const LARGE_REGISTER_FILE: [&str; 5] = ["1100", "1101", "1151", "1200", "1201"];

impl Resources {
    /// `None` for an architecture whose descriptors we do not know.
    pub fn decode(arch: &str, descriptor: &Descriptor) -> Option<Self> {
        let target = arch.split(':').next()?.strip_prefix("gfx")?;
        let vgpr_blocks = (descriptor.rsrc1 & 0x3f) + 1;
        let sgprs = ((descriptor.rsrc1 >> 6 & 0xf) / 2 + 1) * 16;
        let gcn = Self {
            vgprs: vgpr_blocks * 4,
            accum_vgprs: 0,
            sgprs,
            lds_bytes: descriptor.group_segment_bytes,
            scratch_bytes: descriptor.private_segment_bytes,
            wave_size: 64,
            // 256 registers in blocks of 4, or 512 in blocks of 8.
            waves_by_vgprs: 64 / vgpr_blocks,
            waves_by_sgprs: SGPRS_PER_SIMD / sgprs,
            units: 1,
            lds_granule: if target == "950" { 1280 } else { 512 },
        };
        Some(match target.as_bytes() {
            // One file serves both kinds of register, and the descriptor says where it is cut.
            b"90a" | [b'9', b'4' | b'5', _] => {
                let vgprs = ((descriptor.rsrc3 & 0x3f) + 1) * 4;
                let accum_vgprs = (vgpr_blocks * 8).saturating_sub(vgprs);
                Self {
                    vgprs,
                    accum_vgprs,
                    ..gcn
                }
            }
            b"908" => Self {
                accum_vgprs: gcn.vgprs,
                ..gcn
            },
            [b'8' | b'9', _, _] => gcn,
            [b'1', b'0' | b'1', _, _] | [b'1', b'2', b'0', _] => {
                let wave_size = if descriptor.code_properties & 1 << 10 != 0 {
                    32
                } else {
                    64
                };
                let (file, granule) = match target {
                    _ if LARGE_REGISTER_FILE.contains(&target) => (1536, 24),
                    _ if target.starts_with("101") => (1024, 8),
                    _ => (1024, 16),
                };
                // Counted in 32-lane registers, of which a wave of 64 takes two for each of its own.
                let taken = (vgpr_blocks * 8).next_multiple_of(granule);
                let wgp_mode = descriptor.rsrc1 >> 29 & 1;
                Self {
                    vgprs: vgpr_blocks * 8 * 32 / wave_size,
                    sgprs: 128,
                    wave_size,
                    waves_by_vgprs: file / taken,
                    waves_by_sgprs: u32::MAX,
                    units: 1 + wgp_mode,
                    ..gcn
                }
            }
            _ => return None,
        })
    }

    /// `properties` are the device's, and `lds_bytes` includes what the launch adds to the static
    /// amount. `None` if a property is missing or the work-group is empty.
    pub fn occupancy(
        &self,
        properties: &[(String, u64)],
        workgroup_size: u32,
        lds_bytes: u32,
    ) -> Option<Occupancy> {
        let property = |name: &str| {
            let (_, value) = properties.iter().find(|(key, _)| key == name)?;
            u16::try_from(*value).ok().filter(|&value| value > 0)
        };
        let max_waves_per_simd = u32::from(property("max_waves_per_simd")?);
        let units = u64::from(self.units);
        let simds = u64::from(property("simd_per_cu")?) * units;
        let lds_size = u64::from(property("lds_size_in_kb")?) * 1024 * units;
        let waves = u64::from(workgroup_size.div_ceil(self.wave_size));
        let lds_taken = u64::from(lds_bytes).next_multiple_of(self.lds_granule.into());

        // Whole work-groups that each resource admits. On a tie, the first is named.
        let groups_within = |per_simd: u32| (u64::from(per_simd) * simds).checked_div(waves);
        let barriers = if waves > 1 {
            BARRIERS_PER_CU * units
        } else {
            u64::MAX
        };
        let (limiter, groups) = [
            (
                Limiter::WorkGroupSize,
                groups_within(max_waves_per_simd)?.min(barriers),
            ),
            (
                Limiter::Lds,
                lds_size.checked_div(lds_taken).unwrap_or(u64::MAX),
            ),
            // After LDS, which wins a tie: newer compilers ask for all the registers that LDS leaves.
            (Limiter::Vgprs, groups_within(self.waves_by_vgprs)?),
            (Limiter::Sgprs, groups_within(self.waves_by_sgprs)?),
        ]
        .into_iter()
        .min_by_key(|&(_, groups)| groups)?;
        let is_full = groups * waves == u64::from(max_waves_per_simd) * simds;
        Some(Occupancy {
            waves_per_simd: (groups * waves) as f64 / simds as f64,
            max_waves_per_simd,
            limiter: if is_full { Limiter::None } else { limiter },
        })
    }
}

impl Occupancy {
    /// On an NVIDIA GPU of compute capability `capability`, such as 90, if local memory is a limit.
    /// OpenCL does not tell a kernel's registers. The sizes are from the CUDA Programming Guide.
    pub fn by_shared_memory(capability: u64, workgroup_size: u32, bytes: u32) -> Option<Self> {
        let (most_warps, kib): (u32, u64) = match capability {
            50 | 60 => (64, 64),
            52 | 61 | 70 => (64, 96),
            75 => (32, 64),
            80 => (64, 164),
            86 | 89 | 120 | 121 => (48, 100),
            90 | 100 | 103 => (64, 228),
            _ => return None,
        };
        let taken = match capability {
            // The driver keeps 1 KiB for itself in each block.
            80.. => (u64::from(bytes) + 1024).next_multiple_of(128),
            _ => u64::from(bytes).next_multiple_of(256),
        };
        let warps = (kib << 10).checked_div(taken)? * u64::from(workgroup_size.div_ceil(WARP));
        (1..most_warps.into()).contains(&warps).then(|| Self {
            waves_per_simd: warps as f64 / f64::from(SCHEDULERS),
            max_waves_per_simd: most_warps / SCHEDULERS,
            limiter: Limiter::Lds,
        })
    }

    pub fn percent(&self) -> f64 {
        100.0 * self.waves_per_simd / f64::from(self.max_waves_per_simd)
    }
}

impl fmt::Display for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Vgprs => "VGPRs",
            Self::Sgprs => "SGPRs",
            Self::Lds => "LDS",
            Self::WorkGroupSize => "work-group size",
        })
    }
}
