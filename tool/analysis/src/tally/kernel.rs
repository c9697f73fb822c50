//! Makes one kernel of the report from the totals of its variants.

use super::counters::Counters;
use super::totals::{Local, MAX_CONFIGURATIONS, Setup, Sums, Totals};
use crate::report::{self, Configuration, Imbalance, Kernel, KernelOnDevice, KernelSite};
use crate::report::{Occupancy, Resources};
use crate::{Index, Variant};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use wavemeter_metrics::{SCHEDULERS, WARP};
use wavemeter_recording::Geometry;

/// A variant's position in the index, and its totals.
pub type Part = (usize, Box<Totals>);

/// `parts` is not empty. `ranks` is the number of ranks that left a recording.
pub fn kernel(owned: Vec<Part>, index: &Index, ranks: usize) -> Kernel {
    let parts = &owned[..];
    let subject = &index.subjects[index.variants[parts[0].0].subject];
    let (sums, values) = merged(parts);
    let timing = Arc::new(sums.into_timing());
    let mut by_device = BTreeMap::<usize, Vec<&Part>>::new();
    let mut by_rank = BTreeMap::<u32, u64>::new();
    for part in parts {
        if let Some(device) = index.variants[part.0].device {
            by_device.entry(device).or_default().push(part);
        }
        for (rank, time) in &part.1.ranks {
            let total = by_rank.entry(*rank).or_default();
            *total = total.saturating_add(*time);
        }
    }
    let mut devices = Vec::with_capacity(by_device.len());
    devices.extend(by_device.into_iter().map(|(device, parts)| {
        let several;
        let (sums, values) = match parts[..] {
            [(_, only)] => (&only.sums, values_of(only)),
            _ => {
                several = merged(parts);
                (&several.0, several.1.clone())
            }
        };
        KernelOnDevice {
            device,
            calls: sums.calls,
            total_ns: sums.total_ns(),
            estimated_total_ns: sums.estimated_total_ns(),
            values,
        }
    }));
    let (configurations, sites) = (configurations(parts, index), sites(parts, index));
    // A job has a variant for each of thousands of devices, so their durations are moved.
    let is_alone = parts.len() == 1;
    let variant = |(id, totals): Part| report::Variant {
        id,
        device: index.variants[id].device,
        program: index.variants[id].program,
        values: if is_alone {
            values.clone()
        } else {
            values_of(&totals)
        },
        timing: if is_alone {
            timing.clone()
        } else {
            Arc::new(totals.sums.into_timing())
        },
        critical_ns: 0,
        bound: None,
    };
    let mut variants = Vec::from_iter(owned.into_iter().map(variant));
    variants.sort_by_key(|it| (Reverse(it.timing.weight()), it.device, it.program));
    Kernel {
        name: subject.name.clone(),
        symbol: subject.symbol.clone(),
        label: None,
        timing,
        values,
        critical_ns: None,
        differs_between_passes: false,
        imbalance: imbalance(by_rank.into_iter(), ranks).map(Box::new),
        devices: devices.into(),
        configurations: configurations.into(),
        variants: variants.into(),
        sites: sites.into(),
        bound: None,
    }
}

fn values_of(totals: &Totals) -> Arc<report::Values> {
    let counters = totals.rare.as_ref().map(|rare| &rare.counters);
    counters.unwrap_or(&Counters::default()).values()
}

pub fn merged<'a>(parts: impl IntoIterator<Item = &'a Part>) -> (Sums, Arc<report::Values>) {
    let (mut sums, mut counters) = (Sums::default(), Counters::default());
    for (_, totals) in parts {
        sums.merge(&totals.sums);
        totals
            .rare
            .iter()
            .for_each(|rare| counters.merge(&rare.counters));
    }
    (sums, counters.values())
}

pub fn sites(parts: &[Part], index: &Index) -> Vec<KernelSite> {
    let mut totals = BTreeMap::<usize, (u64, u64)>::new();
    for (site, calls, time) in parts.iter().flat_map(|(_, totals)| &totals.sites) {
        let total = totals.entry(*site).or_default();
        *total = (total.0 + calls, total.1.saturating_add(*time));
    }
    let mut paths = Vec::from_iter(totals);
    paths.sort_by_key(|(_, (calls, total_ns))| Reverse((*total_ns, *calls)));
    // A place is listed once, with the callers of the path that has the most time.
    let mut places = BTreeMap::new();
    let is_lower_bound = parts.iter().any(|(_, totals)| totals.sums.is_sampled());
    for (site, (calls, total_ns)) in paths {
        let site = &index.sites[site];
        let place = places.entry((&site.function, &site.file, site.line, &site.address));
        let place = place.or_insert_with(|| KernelSite {
            site: site.clone(),
            calls: 0,
            total_ns: 0,
            is_lower_bound,
        });
        place.calls += calls;
        place.total_ns = place.total_ns.saturating_add(total_ns);
    }
    let mut sites = Vec::from_iter(places.into_values());
    sites.sort_by_key(|site| Reverse((site.total_ns, site.calls)));
    sites
}

fn configurations(parts: &[Part], index: &Index) -> Vec<Configuration> {
    let mut all = Vec::with_capacity(parts.len());
    for (variant, totals) in parts {
        let dispatched = totals.rare.as_ref().map(|rare| &rare.dispatched);
        let setups = dispatched
            .filter(|it| !it.is_empty())
            .unwrap_or(&totals.enqueued);
        // The sizes share the variant's estimate, which knows that first launches are not typical.
        let sums = &totals.sums;
        let guess_ns = |it: &Setup| {
            let mean_ns = [sums.mean_ns(), it.times.mean][usize::from(it.times.count > 0)];
            mean_ns * it.launches.saturating_sub(it.times.count) as f64
        };
        let scale = match sums.is_sampled() {
            true => sums.estimate.0 / setups.iter().map(guess_ns).sum::<f64>().max(1.0),
            false => 1.0,
        };
        all.extend(setups.iter().filter_map(|it| {
            let is_known = sums.is_sampled() || it.times.count > 0;
            let untimed_ns = guess_ns(it) * scale * f64::from(is_known);
            configuration(it, (sums, untimed_ns), *variant, index)
        }));
    }
    all.sort_by_key(|configuration| Reverse(configuration.launches));
    // Beyond the limit, a variant still keeps its most frequent.
    let mut shown = rustc_hash::FxHashSet::default();
    let mut position = 0..;
    all.retain(|it| shown.insert(it.variant) | (position.next() < Some(MAX_CONFIGURATIONS)));
    all
}

fn configuration(
    setup: &Setup,
    (sums, untimed_ns): (&Sums, f64),
    variant: usize,
    index: &Index,
) -> Option<Configuration> {
    let Variant { device, code, .. } = &index.variants[variant];
    let (device, code) = ((*device)?, code.as_deref());
    let Geometry { grid, workgroup } = setup.geometry;
    let resources = code.map(|code| {
        let mut resources = Resources::from(*code);
        match setup.local {
            Local::Added(lds) => resources.lds_bytes = resources.lds_bytes.saturating_add(lds),
            Local::Whole { lds, scratch } => {
                (resources.lds_bytes, resources.scratch_bytes) = (lds, scratch)
            }
        }
        resources
    });
    let estimated = sums.is_sampled() && setup.times.count < setup.launches;
    let mut configuration = Configuration {
        device,
        variant,
        launches: setup.launches,
        total_ns: (setup.times.mean * setup.times.count as f64 + untimed_ns).round() as u64,
        estimated,
        grid: Some(grid).filter(|sizes| !sizes.contains(&0)),
        workgroup: Some(workgroup).filter(|sizes| !sizes.contains(&0)),
        resources,
        occupancy: None,
    };
    configuration.occupancy = occupancy(&configuration, setup.local, index);
    Some(configuration)
}

fn occupancy(launch: &Configuration, local: Local, index: &Index) -> Option<Box<Occupancy>> {
    let (device, variant) = (
        &index.devices[launch.device].device,
        &index.variants[launch.variant],
    );
    let items = launch.group_items()?;
    let (allowed, lds_bytes, wave_size, simds) = match (&variant.code, local) {
        (Some(code), _) => {
            let bytes = launch.resources?.lds_bytes;
            let allowed = code.occupancy(&device.properties, items, bytes)?;
            (
                allowed,
                bytes,
                code.wave_size,
                device.property("simd_count"),
            )
        }
        (None, Local::Added(arguments)) => {
            let bytes = variant.local_bytes?.saturating_add(arguments);
            let capability = device.property("compute_capability")?;
            let allowed = wavemeter_metrics::Occupancy::by_shared_memory(capability, items, bytes)?;
            let units = device.property("compute_units");
            let simds = units.map(|it| it.saturating_mul(SCHEDULERS.into()));
            (allowed, bytes, WARP, simds)
        }
        (None, Local::Whole { .. }) => return None,
    };
    let supplied = launch.groups().zip(simds.filter(|simds| *simds > 0));
    let supplied = supplied
        .map(|(groups, simds)| groups as f64 * f64::from(items.div_ceil(wave_size)) / simds as f64);
    let (waves_per_simd, limited_by) = match supplied {
        Some(waves) if waves < allowed.waves_per_simd => (waves, Occupancy::GRID.into()),
        _ => (allowed.waves_per_simd, allowed.limiter.to_string()),
    };
    Some(Box::new(Occupancy {
        percent: 100.0 * waves_per_simd / f64::from(allowed.max_waves_per_simd),
        waves_per_simd,
        max_waves_per_simd: allowed.max_waves_per_simd,
        limited_by,
        allowed_waves_per_simd: allowed.waves_per_simd,
        allowed_by: allowed.limiter.to_string(),
        supplied_waves_per_simd: supplied,
        lds_bytes,
    }))
}

/// `times` has the time of each rank that has any; the others, up to `ranks`, count as idle.
pub fn imbalance(times: impl Iterator<Item = (u32, u64)>, ranks: usize) -> Option<Imbalance> {
    let mut total = 0.0;
    let times = times.inspect(|(_, time)| total += *time as f64);
    let (slowest_rank, most) = times.min_by_key(|(_, time)| Reverse(*time))?;
    (ranks > 1 && most > 0).then(|| Imbalance {
        slowest_rank,
        percent: 100.0 * (most as f64 * ranks as f64 / total - 1.0),
    })
}
