//! Checks AMD's counter values against what must be true of them. The hardware and aqlprofile
//! report no error when they miss a part of the chip or run out of bits.

use super::Study;
use crate::text::{count, some_of};
use crate::{Context, CounterRow, Event, Report};
use std::collections::{BTreeMap, BTreeSet};
use wavemeter_perfcounters::blocks::{Block, Family};
use wavemeter_recording::{Device, Geometry};

/// The SIMDs behind one of RDNA's SQ samples, which covers a work-group processor.
const SIMDS_PER_SAMPLE: u64 = 4;

#[derive(Default)]
pub struct Plausibility {
    /// By architecture, and by whether too few were counted.
    waves: BTreeMap<(String, bool), WrongWaves>,
    /// By architecture, and by whether a sample was seen to be full.
    overflows: BTreeMap<(String, bool), Overflows>,
}

#[derive(Default)]
struct WrongWaves {
    launches: Launches,
    counted: u128,
    expected: u128,
}

#[derive(Default)]
struct Overflows {
    launches: Launches,
    counters: BTreeSet<String>,
}

#[derive(Default)]
struct Launches {
    count: u64,
    subjects: BTreeSet<usize>,
}

impl Launches {
    fn add(&mut self, row: &CounterRow) {
        self.count += 1;
        self.subjects.insert(row.subject);
    }

    fn describe(&self, report: &Report) -> String {
        let labels = self.subjects.iter().map(|&it| report.label(it).to_owned());
        format!("{} ({})", count(self.count, "launch"), some_of(labels))
    }
}

impl Study for Plausibility {
    fn event(&mut self, context: Context, event: Event) {
        let Event::Counters(row) = event else { return };
        let (definitions, dispatch) = (context.source.definitions, row.dispatch);
        let layout = definitions.layouts.get(&dispatch.layout);
        let (Some(layout), Some(gpu)) = (layout, definitions.devices.get(&dispatch.device)) else {
            return;
        };
        let Some(family) = Family::of(&gpu.arch) else {
            return;
        };
        // RDNA runs a kernel in waves of either size, and only its descriptor tells which.
        let wave_size = row.code.map(|code| u64::from(code.wave_size));
        let wave_size = wave_size.or(gpu.property("wave_front_size").filter(|&size| size == 64));
        let expected = wave_size.and_then(|size| waves_of(dispatch.geometry, size));
        let full = u64::MAX >> (64 - family.sample_bits(Block::Sq));
        let (mut rest, mut overflows) = (&dispatch.samples[..], Vec::new());
        for counter in &layout.counters {
            let length = counter.instances as usize * counter.samples_per_instance as usize;
            let Some(samples) = rest.split_off(..length) else {
                return;
            };
            let name = counter.name.as_str();
            if let ("SQ_WAVES", Some(expected)) = (name, expected) {
                self.compare_waves(row, gpu, samples, expected);
            }
            if full < u64::MAX && ["SQ_", "SQC_", "SQ:"].iter().any(|sq| name.starts_with(sq)) {
                let is_full = samples.contains(&full);
                if is_full || most_in_a_sample(name, row, gpu, expected) > Some(full) {
                    overflows.push((is_full, name));
                }
            }
        }
        for is_full in [true, false] {
            let names = overflows.iter().filter(|it| it.0 == is_full);
            let names = Vec::from_iter(names.map(|it| it.1.to_owned()));
            if !names.is_empty() {
                let all = self.overflows.entry((gpu.arch.clone(), is_full));
                let all = all.or_default();
                all.launches.add(row);
                all.counters.extend(names);
            }
        }
    }

    fn finish(self: Box<Self>, report: &mut Report) {
        for ((arch, too_few), wrong) in self.waves {
            let cause = cause_of_wrong_waves(&arch, too_few);
            let share = 100.0 * wrong.counted as f64 / wrong.expected as f64;
            let (counted, expected) = (wrong.counted, wrong.expected);
            report.warnings.push(format!(
                "SQ_WAVES is {share:.0}% of the waves in the grid ({counted} of {expected}) for {} \
                 on {arch}: {cause}",
                wrong.launches.describe(report)
            ));
        }
        for ((arch, is_full), overflows) in self.overflows {
            let verb = if is_full { "did" } else { "can" };
            report.warnings.push(format!(
                "{} {verb} overflow the 32 bits that {arch} has for each sample, in {}: values \
                 that come from them may be too low. Count a shorter launch",
                some_of(overflows.counters),
                overflows.launches.describe(report)
            ));
        }
    }
}

fn cause_of_wrong_waves(arch: &str, too_few: bool) -> &'static str {
    match (too_few, Family::of(arch)) {
        (true, Some(Family::Gfx11 | Family::Gfx12)) => {
            "aqlprofile misses some work-group processors of a chip on which others are \
             switched off, so every SQ counter is low by about as much"
        }
        (true, _) => "not all of the GPU was read, so other counters may be low too",
        (false, _) => {
            "another process used the GPU, or waves were saved and restored, so other \
             counters are high too. Count on an idle GPU"
        }
    }
}

impl Plausibility {
    fn compare_waves(&mut self, row: &CounterRow, gpu: &Device, samples: &[u64], expected: u64) {
        let counted: u128 = samples.iter().copied().map(u128::from).sum();
        let expected = u128::from(expected);
        // The evaluator warns of a zero, which has other causes.
        if counted != expected && counted != 0 {
            let wrong = self.waves.entry((gpu.arch.clone(), counted < expected));
            let wrong = wrong.or_default();
            wrong.launches.add(row);
            wrong.counted += counted;
            wrong.expected += expected;
        }
    }
}

/// Each work-group has whole waves of its own, and the groups at the grid's edges may be smaller.
fn waves_of(geometry: Geometry, wave_size: u64) -> Option<u64> {
    // The kinds of group so far, as how many there are and their work-items.
    let mut kinds = vec![(1u64, 1u64)];
    for (grid, group) in geometry.grid.into_iter().zip(geometry.workgroup) {
        let group = u64::from(group);
        let along = [(grid.checked_div(group)?, group), (1, grid % group)];
        let both = |&(groups, items): &(u64, u64)| {
            along.map(|(n, size)| Some((groups.checked_mul(n)?, items.checked_mul(size)?)))
        };
        kinds = kinds.iter().flat_map(both).collect::<Option<_>>()?;
    }
    let add = |sum: u64, (groups, items): (u64, u64)| {
        sum.checked_add(groups.checked_mul(items.div_ceil(wave_size))?)
    };
    kinds
        .into_iter()
        .try_fold(0, add)
        .filter(|&waves| waves > 0)
}

/// The most that one sample of an SQ counter could have counted during the launch.
fn most_in_a_sample(name: &str, row: &CounterRow, gpu: &Device, waves: Option<u64>) -> Option<u64> {
    let span = row.launch.span.and(Some(row.dispatch))?;
    let nanoseconds = span.end.0.checked_sub(span.start.0)?;
    let cycles = nanoseconds.saturating_mul(gpu.property("max_engine_clk_fcompute")?) / 1000;
    let slots = SIMDS_PER_SAMPLE.saturating_mul(gpu.property("max_waves_per_simd")?);
    let counts_each_wave = ["SQ_WAVE_CYCLES", "SQ_WAIT_", "SQ_ACCUM_PREV"];
    let in_a_cycle = match name {
        _ if name.starts_with("SQ_WAVES") => return waves,
        "SQ_CYCLES" | "SQ_BUSY_CYCLES" => 1,
        _ if counts_each_wave.iter().any(|it| name.starts_with(it)) => slots,
        _ => SIMDS_PER_SAMPLE,
    };
    Some(cycles.saturating_mul(in_a_cycle.min(waves.unwrap_or(u64::MAX))))
}

#[test]
fn waves_are_counted_group_by_group() {
    let waves = |grid, workgroup| waves_of(Geometry { grid, workgroup }, 64);
    assert_eq!(waves([1 << 20, 1, 1], [256, 1, 1]), Some(16384));
    assert_eq!(waves([100, 1, 1], [10, 1, 1]), Some(10));
    // One group of 16x16, two edges of 4x16 and a corner of 4x4.
    assert_eq!(waves([20, 20, 1], [16, 16, 1]), Some(4 + 1 + 1 + 1));
    assert_eq!(waves([64, 1, 1], [0, 0, 0]), None);
    assert_eq!(waves([u64::MAX; 3], [1; 3]), None);
}
