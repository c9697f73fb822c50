//! The counter blocks of each GPU. Numbers, limits and register addresses are those that AMD's
//! aqlprofile uses when sysfs offers no register bases.

use crate::{Family, Gpu};

pub const GRBM: u32 = 3;
pub const SPI: u32 = 5;
pub const SQ: u32 = 6;
/// A second name for SQ's registers.
pub const SQCS: u32 = 7;
pub const SX: u32 = 9;
pub const ATC: u32 = 21;
pub const RPB: u32 = 24;

/// What each instance of a block has one copy of, and so yields one sample for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// The instance is a die, and lies outside all XCCs.
    Die,
    Xcc,
    Engine,
    Array,
    WorkgroupProcessor,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub id: u32,
    pub name: &'static str,
    pub instances: u32,
    pub scope: Scope,
    /// Each counter's event register.
    pub selects: &'static [u32],
    /// The low words of the first two counters' results. Further ones follow at the same distance.
    results: [u32; 2],
    /// From a result's low word to its high one, if there is one.
    pub high: Option<i32>,
    /// Set where a block runs by a register of its own, and shows one counter at a time.
    pub control: Option<u32>,
    /// The bits of an event's number that reach the hardware.
    pub event_mask: u32,
    /// Further bits in an event register.
    pub select_flags: u32,
    /// Where not zero, instances have registers of their own, this far apart.
    pub instance_stride: u32,
    /// aqlprofile starts CP_PERFMON_CNTL only if one of a profile's blocks asks for it.
    pub starts_perfmon: bool,
    /// The block counts only for the shader stages that SQ_PERFCOUNTER_CTRL names.
    pub follows_stages: bool,
}

impl Block {
    fn new(id: u32, name: &'static str, selects: &'static [u32], result: u32) -> Self {
        Self {
            id,
            name,
            instances: 1,
            scope: Scope::Xcc,
            selects,
            results: [result, result + 2],
            high: Some(1),
            control: None,
            event_mask: 0x3ff,
            select_flags: 0,
            instance_stride: 0,
            starts_perfmon: true,
            follows_stages: false,
        }
    }

    fn times(self, instances: u32) -> Self {
        Self { instances, ..self }
    }

    fn per(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    fn event_bits(self, bits: u32) -> Self {
        Self {
            event_mask: (1 << bits) - 1,
            ..self
        }
    }

    fn flags(self, select_flags: u32) -> Self {
        Self {
            select_flags,
            ..self
        }
    }

    fn second_result(self, result: u32) -> Self {
        Self {
            results: [self.results[0], result],
            ..self
        }
    }

    fn high(self, high: Option<i32>) -> Self {
        Self { high, ..self }
    }

    fn staged(self) -> Self {
        Self {
            follows_stages: true,
            ..self
        }
    }

    fn starting(self, starts_perfmon: bool) -> Self {
        Self {
            starts_perfmon,
            ..self
        }
    }

    /// The layout of the memory system's blocks.
    fn controlled_by(self, control: u32) -> Self {
        let block = Self {
            control: Some(control),
            results: [self.results[0]; 2],
            ..self
        };
        block.event_bits(8).flags(ENABLED)
    }

    pub fn select(&self, instance: u32, counter: usize) -> u32 {
        self.selects[counter] + instance * self.instance_stride
    }

    /// The low word of a counter's result.
    pub fn result(&self, instance: u32, counter: usize) -> u32 {
        let [first, second] = self.results;
        let offset = second.wrapping_sub(first).wrapping_mul(counter as u32);
        first.wrapping_add(offset) + instance * self.instance_stride
    }

    /// How many engines, arrays in each, and workgroup processors in each of those have a copy.
    pub fn shape(&self, gpu: &Gpu) -> [u32; 3] {
        let extent = |scope, extent| if self.scope >= scope { extent } else { 1 };
        [
            extent(Scope::Engine, gpu.engines),
            extent(Scope::Array, gpu.arrays),
            extent(
                Scope::WorkgroupProcessor,
                gpu.compute_units_per_array().div_ceil(2),
            ),
        ]
    }

    /// Like [`Self::shape`], with the workgroup processors that are fused off.
    pub fn places(&self, gpu: &Gpu) -> [u32; 3] {
        let [engines, arrays, processors] = self.shape(gpu);
        match self.scope {
            Scope::WorkgroupProcessor => [engines, arrays, gpu.compute_unit_places().div_ceil(2)],
            _ => [engines, arrays, processors],
        }
    }

    /// Which working copy answers at a place in an array. Arrays count through all engines. At a
    /// place that is fused off, AMD found that a neighbour does (ROCm/rocm-systems, pull request 5943).
    pub fn copy_at(&self, gpu: &Gpu, array: u32, place: u32) -> u32 {
        let first = array * self.shape(gpu)[2];
        match gpu.fused_processor(array) {
            Some(fused) if self.scope == Scope::WorkgroupProcessor && place >= fused => {
                first + place.saturating_sub(1)
            }
            _ => first + place,
        }
    }

    pub fn samples_per_xcc(&self, gpu: &Gpu) -> u32 {
        self.shape(gpu).iter().product()
    }

    /// The samples of one instance.
    pub fn samples(&self, gpu: &Gpu) -> u32 {
        if self.scope == Scope::Die {
            1
        } else {
            gpu.xccs * self.samples_per_xcc(gpu)
        }
    }
}

const ENABLED: u32 = 1 << 28;
const SQ_DENSE: &[u32] = &[
    0xd9c0, 0xd9c1, 0xd9c2, 0xd9c3, 0xd9c4, 0xd9c5, 0xd9c6, 0xd9c7,
];
const SQ_SPARSE: &[u32] = &[
    0xd9c0, 0xd9c2, 0xd9c4, 0xd9c6, 0xd9c8, 0xd9ca, 0xd9cc, 0xd9ce,
];
const SPI_SELECTS: &[u32] = &[0xd980, 0xd981, 0xd982, 0xd983, 0xd988, 0xd989];
const GDS_SELECTS: &[u32] = &[0xda80, 0xda81, 0xda82, 0xda83];
const SX_SELECTS: &[u32] = &[0xda40, 0xda41, 0xda42, 0xda43];
const TA_SELECTS: &[u32] = &[0xdac0, 0xdac2];
const TD_SELECTS: &[u32] = &[0xdb00, 0xdb02];
const TCP_SELECTS: &[u32] = &[0xdb40, 0xdb42, 0xdb44, 0xdb45];
const L2_SELECTS: &[u32] = &[0xdb80, 0xdb82, 0xdb84, 0xdb85];
const L2_ARBITER_SELECTS: &[u32] = &[0xdb90, 0xdb92, 0xdb94, 0xdb95];
const GCR_SELECTS: &[u32] = &[0xdd60, 0xdd62];

impl Gpu {
    /// Empty for a GPU that aqlprofile does not know.
    pub fn blocks(&self) -> Vec<Block> {
        if self.name == "gfx90c" {
            return Vec::new();
        }
        let grbm_bits = if self.family == Family::Gfx12 { 10 } else { 6 };
        let mut blocks = vec![
            Block::new(0, "CPC", &[0xd809, 0xd803], 0xd006).second_result(0xd004),
            Block::new(1, "CPF", &[0xd807, 0xd805], 0xd00a).second_result(0xd008),
            Block::new(GRBM, "GRBM", &[0xd840, 0xd841], 0xd040)
                .second_result(0xd043)
                .event_bits(grbm_bits),
        ];
        blocks.extend(match self.family {
            Family::Gfx9 => gfx9(self),
            Family::Gfx10 | Family::Gfx11 => gfx10_and_11(self),
            Family::Gfx12 => gfx12(self),
        });
        blocks.retain(|block| !self.takes_raw_pm4() || block.control.is_none());
        blocks
    }
}

fn spi(selects: &'static [u32]) -> Block {
    Block::new(SPI, "SPI", selects, 0xd181)
        .high(Some(-1))
        .per(Scope::Engine)
}

fn sq_per_workgroup_processor() -> Block {
    Block::new(SQ, "SQ", SQ_SPARSE, 0xd1c0)
        .high(None)
        .event_bits(9)
        .per(Scope::WorkgroupProcessor)
}

fn gfx9(gpu: &Gpu) -> Vec<Block> {
    use Scope::{Die, Engine};
    const VM_L2_SELECTS: &[u32] = &[
        0xdd4c, 0xdd4d, 0xdd4e, 0xdd4f, 0xdd50, 0xdd51, 0xdd52, 0xdd53,
    ];
    let (arbiters, channels, memory_ports, dies) = match gpu.name {
        "gfx803" | "gfx906" => (2, 16, 16, 1),
        "gfx942" | "gfx950" => (32, 16, 32, 4),
        _ => (32, 32, 32, 1),
    };
    let sq = |id, name| {
        Block::new(id, name, SQ_DENSE, 0xd1c0)
            .event_bits(9)
            .flags(0x0f0f_f000)
            .per(Engine)
    };
    let on_each_die = |block: Block| block.per(Die).times(dies).starting(false);
    vec![
        // aqlprofile programs event 0 into GDS and SX, whichever was asked for.
        Block::new(2, "GDS", GDS_SELECTS, 0xd280).event_bits(0),
        Block::new(4, "GRBM_SE", &[0xd842, 0xd843, 0xd844, 0xd845], 0xd045).event_bits(6),
        spi(SPI_SELECTS),
        sq(SQ, "SQ"),
        sq(SQCS, "SQ_CS"),
        Block::new(SX, "SX", SX_SELECTS, 0xd240)
            .event_bits(0)
            .per(Engine),
        Block::new(10, "TA", TA_SELECTS, 0xd2c0)
            .event_bits(8)
            .times(16)
            .per(Engine)
            .staged(),
        Block::new(11, "TCA", L2_ARBITER_SELECTS, 0xd390)
            .times(arbiters)
            .staged(),
        Block::new(12, "TCC", L2_SELECTS, 0xd380)
            .times(channels)
            .staged(),
        Block::new(13, "TCP", TCP_SELECTS, 0xd340)
            .times(16)
            .per(Engine)
            .staged(),
        Block::new(14, "TD", TD_SELECTS, 0xd300)
            .event_bits(8)
            .times(16)
            .per(Engine)
            .staged(),
        Block::new(19, "MCVML2", VM_L2_SELECTS, 0xd508).controlled_by(0xdd54),
        on_each_die(
            Block::new(ATC, "ATC", &[0xc3e, 0xc3f, 0xc40, 0xc41], 0xc43).controlled_by(0xc42),
        ),
        Block::new(22, "ATCL2", &[0xdd40, 0xdd41], 0xd500).controlled_by(0xdd42),
        Block::new(23, "GCEA", &[0x2afe, 0x2aff], 0x2afc)
            .controlled_by(0x2700)
            .times(memory_ports),
        on_each_die(
            Block::new(RPB, "RPB", &[0xd03, 0xd04, 0xd05, 0xd06], 0xd01).controlled_by(0xd07),
        ),
    ]
}

fn gfx10_and_11(gpu: &Gpu) -> Vec<Block> {
    use Scope::{Array, Engine};
    let is_gfx11 = gpu.family == Family::Gfx11;
    let channels = if gpu.name == "gfx1151" { 4 } else { 32 };
    let level_1 = |block: Block| {
        block
            .times(if is_gfx11 { 4 } else { 8 })
            .per(Array)
            .staged()
    };
    let level_2 = |block: Block| block.times(channels).staged().starting(is_gfx11);
    let gus = Block::new(31, "GUS", &[0xde03, 0xde04], 0xd642).second_result(0xd640);
    let mut blocks = vec![
        Block::new(2, "GDS", GDS_SELECTS, 0xd280),
        spi(SPI_SELECTS),
        Block::new(SX, "SX", SX_SELECTS, 0xd240).per(Engine),
        Block::new(10, "TA", TA_SELECTS, 0xd2c0)
            .times(16)
            .per(Engine)
            .staged(),
        Block::new(23, "GCEA", &[0xda03, 0xda04], 0xd262)
            .controlled_by(0xda05)
            .times(16),
        level_1(Block::new(
            26,
            "GL1A",
            &[0xddc0, 0xddc2, 0xddc3, 0xddc4],
            0xd5c0,
        )),
        level_1(Block::new(
            27,
            "GL1C",
            &[0xdba0, 0xdba2, 0xdba3, 0xdba4],
            0xd3a0,
        )),
        level_2(Block::new(28, "GL2A", L2_ARBITER_SELECTS, 0xd390)),
        level_2(Block::new(29, "GL2C", L2_SELECTS, 0xd380)),
        Block::new(30, "GCR", GCR_SELECTS, 0xd520)
            .staged()
            .starting(false),
        gus.event_bits(8).flags(ENABLED).starting(false),
    ];
    if is_gfx11 {
        blocks.push(sq_per_workgroup_processor());
        blocks.push(
            Block::new(13, "TCP", TCP_SELECTS, 0xd340)
                .times(16)
                .per(Array),
        );
    } else {
        blocks.push(
            Block::new(SQ, "SQ", SQ_DENSE, 0xd1c0)
                .event_bits(9)
                .flags(0xf000)
                .per(Engine),
        );
    }
    blocks
}

fn gfx12(gpu: &Gpu) -> Vec<Block> {
    use Scope::{Array, WorkgroupProcessor};
    let (channels, memory_ports) = if gpu.name == "gfx1200" {
        (16, 18)
    } else {
        (32, 36)
    };
    let texture = |block: Block| block.times(2).per(WorkgroupProcessor).staged();
    let sdma = Block::new(25, "SDMA", &[0xde24, 0xde26], 0xd662).times(2);
    vec![
        spi(&[0xd980, 0xd981, 0xd982, 0xd983, 0xd984, 0xd985]),
        sq_per_workgroup_processor(),
        texture(Block::new(10, "TA", TA_SELECTS, 0xd2c0)),
        texture(Block::new(13, "TCP", TCP_SELECTS, 0xd340)),
        texture(Block::new(14, "TD", TD_SELECTS, 0xd300)),
        Block::new(23, "GCEA", &[0xda00, 0xda02], 0xd260).times(memory_ports),
        Block {
            instance_stride: 0xc,
            ..sdma
        },
        Block::new(26, "GL1A", &[0xddc0, 0xddc2, 0xddc4, 0xddc6], 0xd5c0)
            .per(Array)
            .staged(),
        Block::new(27, "GL1C", &[0xdba0, 0xdba2, 0xdba4, 0xdba6], 0xd3a0)
            .times(4)
            .per(Array)
            .staged(),
        Block::new(28, "GL2A", &[0xdb90, 0xdb92, 0xdb94, 0xdb96], 0xd390)
            .times(4)
            .staged(),
        Block::new(29, "GL2C", &[0xdb80, 0xdb82, 0xdb84, 0xdb86], 0xd380)
            .times(channels)
            .staged(),
        Block::new(30, "GCR", GCR_SELECTS, 0xd520).staged(),
    ]
}
