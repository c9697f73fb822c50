//! What is added up for one kernel or kind of command.

use crate::model::{
    Configuration, Imbalance, Kernel, KernelOnDevice, Number, Occupancy, Operation, Resources,
    Timing, Values,
};
use crate::stats::{Durations, Moments};
use crate::{Command, CounterRow, Index, Status, Subject};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use wavemeter_metrics::{Output, Value};
use wavemeter_recording::Geometry;

/// A kernel's first so many distinct launch sizes are kept.
const MAX_CONFIGURATIONS: usize = 16;

#[derive(Default)]
pub struct Totals {
    pub calls: u64,
    pub unfinished: u64,
    pub failures: BTreeMap<i32, u64>,
    untimed: u64,
    durations: Durations,
    bytes: Option<u64>,
    unknown_sizes: u64,
    /// Bytes and time of the calls for which both are known.
    transfer: (u128, u128),
    counters: Counters,
    devices: BTreeMap<usize, OnDevice>,
    ranks: BTreeMap<u32, u64>,
    /// Sizes as the program asked for them, and as the GPU got them. The second are complete, but
    /// are there only when counters are collected.
    enqueued: Vec<(Setup, Seen)>,
    dispatched: Vec<(Setup, Seen)>,
}

#[derive(Default)]
struct OnDevice {
    calls: u64,
    total_ns: u64,
    counters: Counters,
}

#[derive(PartialEq)]
struct Setup {
    device: usize,
    geometry: Geometry,
    lds_and_scratch: Option<(u32, u32)>,
}

struct Seen {
    launches: u64,
    code: Option<wavemeter_metrics::Resources>,
}

#[derive(Default)]
struct Counters(BTreeMap<String, CounterTotal>);

#[derive(Default)]
struct CounterTotal {
    derived: bool,
    launches: u64,
    sum: u128,
    defined: Moments,
}

impl Counters {
    fn add(&mut self, values: &[(&Output, Value)]) {
        for (output, value) in values {
            let total = match self.0.get_mut(&output.name) {
                Some(total) => total,
                None => self.0.entry(output.name.clone()).or_default(),
            };
            total.derived |= output.is_metric() || matches!(value, Value::Real(_));
            total.launches += 1;
            match *value {
                Value::Count(count) => {
                    total.sum += u128::from(count);
                    total.defined.add(count as f64);
                }
                Value::Real(real) => total.defined.add(real),
                Value::Undefined => {}
            }
        }
    }

    fn finish(self) -> Values {
        let mut values = Values::default();
        for (name, total) in self.0 {
            let number = match total.derived {
                _ if total.defined.count == 0 => Number::Undefined,
                true => Number::Mean(total.defined.mean),
                false => Number::Sum(total.sum),
            };
            values.counters.insert(name.clone(), number);
            values.counted_launches.insert(name.clone(), total.launches);
            values.per_launch.insert(name, total.defined);
        }
        values
    }
}

#[inline]
fn note(list: &mut Vec<(Setup, Seen)>, setup: Setup, code: Option<wavemeter_metrics::Resources>) {
    match list.iter().position(|(known, _)| *known == setup) {
        Some(at) => list[at].1.launches += 1,
        None if list.len() < MAX_CONFIGURATIONS => list.push((setup, Seen { launches: 1, code })),
        None => {}
    }
}

impl Totals {
    /// Adds a command that ran.
    #[inline]
    pub fn add(&mut self, command: &Command, rank: Option<u32>) {
        self.calls += 1;
        self.untimed += u64::from(command.status == Status::Untimed);
        match command.raw.bytes {
            Some(bytes) => self.bytes = Some(bytes.saturating_add(self.bytes.unwrap_or(0))),
            None => self.unknown_sizes += 1,
        }
        let mut time = 0;
        if let Status::Timed { duration, .. } = command.status {
            time = duration;
            self.durations.add(duration);
            if let Some(bytes) = command.raw.bytes {
                self.transfer.0 += u128::from(bytes);
                self.transfer.1 += u128::from(duration);
            }
        }
        if let Some(rank) = rank {
            let total = self.ranks.entry(rank).or_default();
            *total = total.saturating_add(time);
        }
        if let Some(device) = command.device {
            let on_device = self.devices.entry(device).or_default();
            on_device.calls += 1;
            on_device.total_ns = on_device.total_ns.saturating_add(time);
            let setup = Setup {
                device,
                geometry: command.raw.shape.geometry,
                lds_and_scratch: None,
            };
            note(&mut self.enqueued, setup, command.code);
        }
    }

    pub fn add_counters(&mut self, first_pass: bool, counted: &CounterRow) {
        self.counters.add(counted.values);
        let Some(device) = counted.device else {
            return;
        };
        self.devices
            .entry(device)
            .or_default()
            .counters
            .add(counted.values);
        if first_pass {
            let dispatch = counted.dispatch;
            let setup = Setup {
                device,
                geometry: dispatch.geometry,
                lds_and_scratch: Some((dispatch.lds_bytes, dispatch.scratch_bytes)),
            };
            note(&mut self.dispatched, setup, counted.code);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.calls == 0 && self.counters.0.is_empty()
    }

    pub fn into_operation(self, subject: &Subject) -> Operation {
        let (bytes, ns) = self.transfer;
        Operation {
            kind: subject.name.clone(),
            bytes: self.bytes,
            calls_of_unknown_size: self.unknown_sizes,
            bytes_per_second: (ns > 0).then(|| bytes as f64 * 1e9 / ns as f64),
            timing: Timing::new(self.calls, self.untimed, self.durations),
        }
    }

    /// `ranks` is the number of ranks that left a recording.
    pub fn into_kernel(self, subject: &Subject, index: &Index, ranks: usize) -> Kernel {
        let mut setups = if self.dispatched.is_empty() {
            self.enqueued
        } else {
            self.dispatched
        };
        setups.sort_by_key(|(_, seen)| Reverse(seen.launches));
        let devices = self
            .devices
            .into_iter()
            .map(|(device, totals)| KernelOnDevice {
                device,
                calls: totals.calls,
                total_ns: totals.total_ns,
                values: totals.counters.finish(),
            });
        Kernel {
            name: subject.name.clone(),
            symbol: subject.symbol.clone(),
            timing: Timing::new(self.calls, self.untimed, self.durations),
            values: self.counters.finish(),
            differs_between_passes: false,
            bound: None,
            imbalance: imbalance(self.ranks.into_iter(), ranks),
            devices: devices.collect(),
            configurations: setups
                .iter()
                .map(|(setup, seen)| configuration(setup, seen, index))
                .collect(),
        }
    }
}

fn configuration(setup: &Setup, seen: &Seen, index: &Index) -> Configuration {
    let Geometry { grid, workgroup } = setup.geometry;
    let workgroup = Some(workgroup).filter(|sizes| !sizes.contains(&0));
    let resources = seen.code.map(Resources::from).map(|mut resources| {
        if let Some(both) = setup.lds_and_scratch {
            (resources.lds_bytes, resources.scratch_bytes) = both;
        }
        resources
    });
    let occupancy = || {
        let items = workgroup?.into_iter().try_fold(1, u32::checked_mul)?;
        let properties = &index.devices[setup.device].device.properties;
        let occupancy = seen
            .code?
            .occupancy(properties, items, resources?.lds_bytes)?;
        Some(Occupancy {
            percent: occupancy.percent(),
            waves_per_simd: occupancy.waves_per_simd,
            max_waves_per_simd: occupancy.max_waves_per_simd,
            limited_by: occupancy.limiter.to_string(),
        })
    };
    Configuration {
        device: setup.device,
        launches: seen.launches,
        grid: Some(grid).filter(|sizes| !sizes.contains(&0)),
        workgroup,
        resources,
        occupancy: occupancy(),
    }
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
