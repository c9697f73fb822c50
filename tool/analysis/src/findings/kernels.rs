//! `small-grid`, `group-size`, `low-occupancy` and `spills`: a launch cannot fill its device.

use super::Finding;
use crate::Report;
use crate::model::{Configuration, Kernel, Time};
use crate::text::{bytes, count};
use wavemeter_recording::Device;
use wavemeter_recording::plan::CPU_ARCH;

/// A shorter launch is mostly the cost of starting it, whatever its shape.
const LEAST_LAUNCH_NS: u64 = 20_000;
/// Well-tuned kernels trade occupancy for registers down to about here.
const LOW_OCCUPANCY: f64 = 0.25;
const LEAST_IDLE_LANES: f64 = 0.2;
const LEAST_SCRATCH_BYTES: u64 = 16;
/// A GPU's compute unit needs about this many waves before more stop helping.
const WAVES_TO_FILL_A_UNIT: u64 = 16;

/// One size of launch, and where it ran.
struct Launch<'a> {
    sizes: &'a Configuration,
    device: &'a Device,
    /// How many kernels ran on the device at a time.
    concurrency: f64,
    private_bytes: Option<u64>,
}

/// The share of a launch's time that may be wasted, the evidence, and the remedy.
type Waste = (f64, String, &'static str);
type Rule = fn(&Launch) -> Option<Waste>;

const RULES: [(&str, Rule); 4] = [
    ("small-grid", small_grid),
    ("group-size", group_size),
    ("low-occupancy", low_occupancy),
    ("spills", spills),
];

pub fn rules(report: &Report) -> Vec<Finding> {
    let wall = report.time.as_ref().map_or(0, Time::watched_ns);
    let heavy = report
        .kernels
        .iter()
        .take_while(|it| it.timing.weight() >= wall / 50);
    let each = heavy
        .take(100)
        .flat_map(|kernel| RULES.map(|rule| apply(report, kernel, rule)));
    each.flatten().collect()
}

fn apply(report: &Report, kernel: &Kernel, (code, rule): (&'static str, Rule)) -> Option<Finding> {
    let long = kernel.configurations.iter();
    let long = long.filter(|it| it.total_ns / it.launches.max(1) >= LEAST_LAUNCH_NS);
    let wasted = long.filter_map(|sizes| {
        let work = *report.evidence.timeline.work_ns.get(sizes.device)?;
        let busy = report.devices[sizes.device].busy_ns?;
        let launch = Launch {
            sizes,
            device: &report.index.devices[sizes.device].device,
            concurrency: (work as f64 / busy.max(1) as f64).max(1.0),
            private_bytes: report.index.variants[sizes.variant]
                .spilled_bytes
                .map(u64::from),
        };
        let (share, message, remedy) = rule(&launch)?;
        let ns = (report.evidence.stretch).kept(sizes.total_ns, sizes.variant, sizes.grid);
        Some((
            sizes.device,
            (ns as f64 * share / launch.concurrency) as u64,
            message,
            remedy,
        ))
    });
    let wasted = Vec::from_iter(wasted);
    // Devices work side by side, so the run gains what the worst of them does.
    let on = |device| {
        wasted
            .iter()
            .filter(|it| it.0 == device)
            .fold(0u64, |sum, it| sum.saturating_add(it.1))
    };
    let (device, _, message, remedy) = wasted
        .iter()
        .max_by_key(|(device, gain, ..)| (on(*device), *gain))?;
    Some(Finding {
        code,
        subject: kernel.name.to_string(),
        gain_ns: on(*device),
        message: format!("{} {message}.", kernel.label()),
        remedy: (*remedy).into(),
        ..Finding::default()
    })
}

impl Launch<'_> {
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

fn small_grid(launch: &Launch) -> Option<Waste> {
    let units = launch.units()?;
    let items = launch.sizes.grid?.into_iter().fold(1, u64::saturating_mul);
    // A runtime that chooses the group size can at best make a group of each wave.
    let waves = items.div_ceil(launch.wave().unwrap_or(1));
    let groups = launch.sizes.groups().unwrap_or(waves);
    let filled = match launch.is_cpu() {
        true => groups as f64 / units as f64,
        false => (waves as f64 / WAVES_TO_FILL_A_UNIT as f64).min(groups as f64) / units as f64,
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

fn group_size(launch: &Launch) -> Option<Waste> {
    let (items, wave) = (u64::from(launch.sizes.group_items()?), launch.wave()?);
    let idle = 1.0 - items as f64 / items.next_multiple_of(wave) as f64;
    (idle >= LEAST_IDLE_LANES && launch.sizes.groups()? > 1).then(|| {
        let (items, percent) = (count(items, "work-item"), 100.0 * idle);
        (
            idle,
            format!(
                "has groups of {items} and waves of {wave}, so {percent:.0}% of the lanes are idle"
            ),
            "Make the group size a multiple of the wave size, such as 256.",
        )
    })
}

fn low_occupancy(launch: &Launch) -> Option<Waste> {
    let (occupancy, needs) = (launch.sizes.occupancy.as_ref()?, launch.sizes.resources?);
    let (cause, remedy) = match occupancy.limited_by.as_str() {
        "LDS" => (
            format!("{} of LDS for each group", bytes(needs.lds_bytes.into())),
            "Use less local memory, or share it among more work-items.",
        ),
        "VGPRs" => (
            format!("{} vector registers", needs.vgprs + needs.accum_vgprs),
            "Keep fewer values alive: unroll less, split the kernel, or state its launch bounds.",
        ),
        _ => return None,
    };
    let percent = occupancy.percent;
    (percent < 100.0 * LOW_OCCUPANCY).then(|| {
        let message =
            format!("takes {cause}, so only {percent:.0}% of the wave slots can be filled");
        (1.0 - percent / 100.0, message, remedy)
    })
}

fn spills(launch: &Launch) -> Option<Waste> {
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
