//! `small-grid`, `group-size`, `low-occupancy` and `spills`: a launch cannot fill its device.

use crate::report::Configuration;
use crate::text::{bytes, count, dimensions};
use wavemeter_recording::Device;
use wavemeter_recording::plan::CPU_ARCH;

/// Well-tuned kernels trade occupancy for registers down to about here.
const LOW_OCCUPANCY: f64 = 0.25;
const LEAST_IDLE_LANES: f64 = 0.2;
const LEAST_SCRATCH_BYTES: u64 = 16;
/// A GPU's SIMD needs about this many waves before more stop helping. A compute unit has four SIMDs.
const WAVES_TO_FILL_A_SIMD: f64 = 4.0;
const WAVES_TO_FILL_A_UNIT: f64 = 4.0 * WAVES_TO_FILL_A_SIMD;
/// The floats in a vector of AVX, for a CPU device that does not say.
const CPU_LANES: u64 = 8;
/// A work-item that runs longer on a CPU has a loop of its own, which may well use the lanes.
const LONGEST_ITEM_NS: u64 = 1000;

/// One size of launch, and where it ran.
pub struct SizedLaunch<'a> {
    pub sizes: &'a Configuration,
    pub device: &'a Device,
    /// How many kernels ran on the device at a time.
    pub concurrency: f64,
    pub private_bytes: Option<u64>,
}

/// The share of a launch's time that may be wasted, the evidence, and the remedy.
pub type Waste = (f64, String, &'static str);
pub type Rule = fn(&SizedLaunch) -> Option<Waste>;

/// Each with whether its share is only an upper bound, which counters would have to refine.
pub const RULES: [(&str, Rule, bool); 4] = [
    ("small-grid", small_grid, false),
    ("group-size", group_size, false),
    ("low-occupancy", low_occupancy, true),
    ("spills", spills, true),
];

impl SizedLaunch<'_> {
    fn is_cpu(&self) -> bool {
        self.device.arch == CPU_ARCH
    }

    fn units(&self) -> Option<u64> {
        let property = |name| self.device.property(name);
        let by_simds = || property("simd_count")?.checked_div(property("simd_per_cu")?);
        property("compute_units").or_else(by_simds)
    }

    /// How many work-items run in step. A CPU has no such number.
    fn wave(&self) -> Option<u64> {
        let own = self.sizes.resources.map(|it| u64::from(it.wave_size));
        let wave = own.or(self.device.property("wave_front_size"));
        wave.filter(|wave| (1..=1024).contains(wave) && !self.is_cpu())
    }
}

fn small_grid(launch: &SizedLaunch) -> Option<Waste> {
    let units = launch.units()?;
    let items = launch.sizes.grid?.into_iter().fold(1, u64::saturating_mul);
    // A runtime that chooses the group size can at best make a group of each wave.
    let waves = items.div_ceil(launch.wave().unwrap_or(1));
    let groups = launch.sizes.groups().unwrap_or(waves);
    let filled = match launch.is_cpu() {
        true => groups as f64 / units as f64,
        false => (waves as f64 / WAVES_TO_FILL_A_UNIT).min(groups as f64) / units as f64,
    };
    let size = match launch.sizes.groups() {
        Some(groups) => count(groups, "work-group"),
        None => count(items, "work-item"),
    };
    (groups as f64 * launch.concurrency < 0.75 * units as f64).then(|| {
        (
            1.0 - filled * launch.concurrency,
            format!("is launched with {size}, and the device has {units} compute units"),
            "Spread the work over more work-groups, or put several problems into one launch.",
        )
    })
}

fn group_size(launch: &SizedLaunch) -> Option<Waste> {
    let grid = launch.sizes.grid?;
    let (lanes, unit) = match launch.is_cpu() {
        // A CPU's runtime makes a vectorized loop of a group's work-items.
        true => (
            launch
                .device
                .property("wave_front_size")
                .unwrap_or(CPU_LANES),
            "vectors",
        ),
        false => (launch.wave()?, "waves"),
    };
    let most = launch.device.property("max_work_group_size").unwrap_or(256);
    let chosen = launch.sizes.group_items().map(u64::from);
    let items = chosen.unwrap_or_else(|| largest_group(grid, most));
    let used = match chosen.is_some() && !launch.is_cpu() {
        true => items as f64 / items.next_multiple_of(lanes.max(1)) as f64,
        false => items as f64 / lanes as f64,
    };
    // With few work-items, small groups are what spreads them over the device.
    let all = grid.into_iter().fold(1, u64::saturating_mul);
    let units = launch.units()?;
    let has_enough = all >= lanes.saturating_mul(units);
    let mean_ns = launch.sizes.total_ns / launch.sizes.launches.max(1);
    let has_loops = launch.is_cpu() && mean_ns / all.max(1) > LONGEST_ITEM_NS / units.max(1);
    (1.0 - used >= LEAST_IDLE_LANES && has_enough && !has_loops).then(|| {
        let (items, percent) = (count(items, "work-item"), 100.0 * (1.0 - used));
        let idle = format!("{unit} have {lanes} lanes, so {percent:.0}% of them are idle");
        match chosen {
            Some(_) => (
                1.0 - used,
                format!("has groups of {items}, and {idle}"),
                "Make the group size a multiple of the number of lanes, such as 256.",
            ),
            None => (
                1.0 - used,
                format!(
                    "has a global size of {}, which only groups of {items} divide, and {idle}",
                    dimensions(grid)
                ),
                "Round the global size up to a multiple of 256, and check the index in the kernel.",
            ),
        }
    })
}

/// The most work-items that a runtime can put in a group: each of its sizes must divide the grid's.
fn largest_group(grid: [u64; 3], most: u64) -> u64 {
    grid.into_iter().fold(1, |items, size| {
        let mut sizes = (1..=(most.min(1 << 16) / items).min(size)).rev();
        items * sizes.find(|it| size.is_multiple_of(*it)).unwrap_or(1)
    })
}

fn low_occupancy(launch: &SizedLaunch) -> Option<Waste> {
    let occupancy = launch.sizes.occupancy.as_ref()?;
    let (cause, remedy) = match occupancy.limited_by.as_str() {
        "LDS" => (
            format!(
                "{} of local memory for each group",
                bytes(occupancy.lds_bytes.into())
            ),
            "Use less local memory, or share it among more work-items.",
        ),
        "VGPRs" => (
            (launch.sizes.resources)
                .map(|it| format!("{} vector registers", it.vgprs + it.accum_vgprs))?,
            "Keep fewer values alive: unroll less, split the kernel, or state its launch bounds.",
        ),
        _ => return None,
    };
    // The grid runs in rounds. Each takes as long as it would with the waves that fill a SIMD.
    let (percent, waves) = (occupancy.percent, occupancy.waves_per_simd);
    let all = occupancy.supplied_waves_per_simd.unwrap_or(waves);
    let share = 1.0 - all.max(WAVES_TO_FILL_A_SIMD) / ((all / waves).ceil() * WAVES_TO_FILL_A_SIMD);
    (percent < 100.0 * LOW_OCCUPANCY).then(|| {
        let message =
            format!("takes {cause}, so only {percent:.0}% of the wave slots can be filled");
        (share, message, remedy)
    })
}

fn spills(launch: &SizedLaunch) -> Option<Waste> {
    let scratch = launch.sizes.resources.map(|it| u64::from(it.scratch_bytes));
    let scratch = scratch
        .or(launch.private_bytes)
        .filter(|_| !launch.is_cpu())?;
    // Only counters could tell how much of the time the scratch memory takes.
    (scratch >= LEAST_SCRATCH_BYTES).then(|| {
        (
            1.0,
            format!("keeps {} for each work-item in scratch memory, not in registers", bytes(scratch)),
            "Index private arrays with constants or make them smaller, and keep fewer values alive.",
        )
    })
}
