//! What the counters count.

use crate::blocks::{Block, GRBM, SQ, SQCS, Scope};
use crate::{Family, Gpu};

const SQ_WAVES: u32 = 4;
const SQ_ACCUM_PREV: u32 = 1;

/// The geometry of one kernel launch, which is all that counter values depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// Work-items in each dimension.
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
    pub wave_size: u32,
}

impl Launch {
    /// Each work-group fills whole waves, and those at the grid's edges may be smaller.
    pub fn waves(&self) -> u64 {
        // Along one axis: how many groups there are of which size.
        let groups = |axis: usize| {
            let (grid, group) = (u64::from(self.grid[axis]), u64::from(self.workgroup[axis]));
            [(grid / group, group), (1, grid % group)]
        };
        let mut waves = 0u64;
        for x in groups(0) {
            for y in groups(1) {
                for z in groups(2) {
                    let each = (x.1 * y.1 * z.1).div_ceil(self.wave_size.into());
                    waves = waves.wrapping_add((x.0 * y.0).wrapping_mul(z.0 * each));
                }
            }
        }
        waves
    }
}

/// What one launch adds to sample `index` of `samples`.
///
/// SQ_WAVES totals the launch's waves. Any other event totals
/// `waves * (event + 1) + 1000 * (block + 1) + 100000 * instance`, so that mixing two up shows.
/// The total is split among the samples in the ratio 1 : 2 : 3 ..., except that GRBM is a clock,
/// of which every XCC sees the whole.
pub fn sample(
    block: &Block,
    instance: u32,
    event: u32,
    waves: u64,
    index: u32,
    samples: u32,
) -> u64 {
    let id = if block.id == SQCS { SQ } else { block.id };
    let event = event & block.event_mask;
    let total = match (id, event) {
        (SQ, SQ_WAVES) => u128::from(waves),
        _ => {
            u128::from(waves) * u128::from(event + 1)
                + u128::from(1000 * (id + 1) + 100_000 * instance)
        }
    };
    let weights = |count: u32| u128::from(count * (count + 1));
    let before = |index| total * weights(index) / weights(samples);
    (if id == GRBM {
        total
    } else {
        before(index + 1) - before(index)
    }) as u64
}

/// The samples that aqlprofile reports for one launch, in the order XCC, engine, array, workgroup
/// processor. `block` is aqlprofile's number. For several launches, add these up.
///
/// # Panics
/// If the GPU has no such block or instance.
pub fn expected(gpu: &Gpu, block: u32, instance: u32, event: u32, launch: &Launch) -> Vec<u64> {
    let blocks = gpu.blocks();
    let found = blocks
        .iter()
        .find(|known| known.id == block && instance < known.instances);
    let block = found.unwrap_or_else(|| panic!("{} has no block {block}[{instance}]", gpu.name));
    // For a block of one instance per array, aqlprofile names no array and so rereads the first.
    let rereads = block.scope == Scope::Array && block.instances == 1;
    let (samples, processors) = (block.samples(gpu), block.shape(gpu)[2]);
    (0..samples)
        .map(|index| {
            if rereads {
                index - index % gpu.arrays
            } else {
                index
            }
        })
        // It reads each array's first places, as many as work on average, fused off or not.
        .map(|index| block.copy_at(gpu, index / processors, index % processors))
        .map(|copy| sample(block, instance, event, launch.waves(), copy, samples))
        .collect()
}

/// If `event` sums the counter in the register before it over time, what it multiplies that by.
///
/// A level stays for 16 cycles. `SQ_ACCUM_PREV_HIRES` adds it in each, and on gfx9 `SQ_ACCUM_PREV`
/// in every fourth. Later GPUs have only the second, which aqlprofile uses for both resolutions.
pub fn accumulation(gpu: &Gpu, block: &Block, event: u32) -> Option<u64> {
    let high_resolution = match gpu.name {
        "gfx908" => 158,
        "gfx90a" => 185,
        "gfx942" => 184,
        "gfx950" => 200,
        _ if gpu.family == Family::Gfx9 => return None,
        _ => SQ_ACCUM_PREV,
    };
    match event & block.event_mask {
        _ if ![SQ, SQCS].contains(&block.id) => None,
        event if event == high_resolution => Some(16),
        SQ_ACCUM_PREV => Some(4),
        _ => None,
    }
}

/// The samples of the SQ event `adder`, in the register after that of the SQ event `event`.
///
/// # Panics
/// If `adder` sums nothing on this GPU.
pub fn expected_sum(gpu: &Gpu, event: u32, adder: u32, launch: &Launch) -> Vec<u64> {
    let sq = gpu.blocks().into_iter().find(|block| block.id == SQ);
    let factor = sq.and_then(|sq| accumulation(gpu, &sq, adder));
    let factor = factor.unwrap_or_else(|| panic!("event {adder} sums nothing on {}", gpu.name));
    let levels = expected(gpu, SQ, 0, event, launch).into_iter();
    levels.map(|level| level.wrapping_mul(factor)).collect()
}
