//! The plan's counter groups on a CPU device, and their way into the recording.

use super::launch::Launch;
use super::workers;
use crate::session::plugins::{CountedDispatch, publish_counters};
use crate::session::{self, PerProcess};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use wavemeter_hsa::Packets;
use wavemeter_opencl::Device;
use wavemeter_perfcounters::cpu::{self, CpuBackend};
use wavemeter_perfcounters::{Backend, Error, Measurement, Place, Result};
use wavemeter_recording::plan::{Counter, Source};
use wavemeter_recording::{BootTime, DeviceId, Dispatch, Layout, LayoutCounter, LayoutId};

static DEVICES: PerProcess<Mutex<BTreeMap<usize, &'static [Group]>>> = PerProcess::new();

pub fn forget() {
    DEVICES.forget();
}

/// One measurement serves every launch, since kernels take turns.
pub struct Group {
    planned: &'static [Counter],
    layout: LayoutId,
    threads: Vec<u32>,
    state: Mutex<State>,
}

struct State {
    measurement: Box<dyn Measurement>,
    started: Result<BootTime>,
}

/// The groups of `planned` on a device; none, after a warning, if it cannot count them.
pub fn on_device(
    device: Device<'_>,
    id: DeviceId,
    planned: &'static [Vec<Counter>],
) -> &'static [Group] {
    let open = || -> Result<Vec<Group>> {
        let threads = workers::find(device)?;
        let backend = CpuBackend::new(threads.clone());
        let group = |(planned, position): (&'static Vec<Counter>, u32)| {
            let selectors: Vec<_> = planned.iter().map(selector).collect::<Result<_>>()?;
            let state = State {
                measurement: backend.prepare(&selectors)?,
                started: Err(Error::NeverRan("Begin")),
            };
            Ok(Group {
                planned,
                layout: layout(id, position, planned),
                threads: threads.clone(),
                state: Mutex::new(state),
            })
        };
        planned.iter().zip(0..).map(group).collect()
    };
    let mut devices = DEVICES.get_or_init(Mutex::default).lock();
    devices.entry(device.id()).or_insert_with(|| {
        let groups = open().inspect_err(|error| {
            session::current().warn_cannot_count(format!("{error}. Its kernels are only timed."))
        });
        groups.unwrap_or_default().leak()
    })
}

fn selector(counter: &Counter) -> Result<wavemeter_perfcounters::Selector> {
    match counter.source {
        Source::Perf { kind, config } => Ok(cpu::selector(kind, config)),
        _ => Err(Error::Unavailable(format!(
            "{} is not a counter of a CPU",
            counter.name
        ))),
    }
}

fn layout(device: DeviceId, group: u32, planned: &[Counter]) -> LayoutId {
    let describe = |counter: &Counter| LayoutCounter {
        name: counter.name.clone(),
        first_instance: 0,
        instances: 1,
        samples_per_instance: 1,
    };
    let counters = planned.iter().map(describe).collect();
    let layout = Layout {
        device,
        group,
        counters,
    };
    let recorded = session::recorder().map(|recorder| recorder.layout(&layout));
    recorded.unwrap_or_default()
}

impl Group {
    pub fn is_worker(&self, thread: u32) -> bool {
        self.threads.contains(&thread)
    }

    /// Counts from zero, also if it is counting already.
    pub fn start(&self) {
        let mut state = self.state.lock();
        let started = state
            .measurement
            .start(Place::default(), &mut Packets::new());
        state.started = started.map(|()| BootTime::now());
    }

    /// The counts since [`Self::start`], and when that was.
    pub fn read(&self) -> Result<(BootTime, Vec<u64>)> {
        let mut state = self.state.lock();
        state.measurement.stop(&mut Packets::new())?;
        let mut counts = vec![0; self.planned.len()];
        state.measurement.totals(&mut counts)?;
        Ok((state.started.clone()?, counts))
    }

    /// Passes on a launch that has just ended, with its counts or the reason why it has none.
    pub fn record(&self, launch: &Launch, read: std::result::Result<(BootTime, Vec<u64>), String>) {
        let Some(pick) = launch.pick.get() else {
            return;
        };
        let end = BootTime::now();
        let (start, counts) = read
            .as_ref()
            .map_or((end, &[][..]), |(start, counts)| (*start, counts));
        if let Some(recorder) = session::recorder() {
            recorder.dispatch(&Dispatch {
                name: recorder.name(&launch.name),
                device: launch.queue.device,
                queue: launch.queue.index,
                thread: launch.thread,
                index: pick.index,
                launch: pick.launch,
                correlation: launch.correlation,
                geometry: launch.geometry,
                start,
                end,
                layout: self.layout,
                samples: counts.into(),
                cause: read
                    .as_ref()
                    .err()
                    .map(|cause| recorder.name(cause.as_bytes())),
                ..Dispatch::default()
            });
        }
        if read.is_ok() {
            let dispatch = CountedDispatch {
                kernel_name: &launch.name,
                device_id: launch.queue.device_number,
                queue_id: launch.queue.index,
                correlation_id: launch.correlation,
                dispatch_index: pick.index,
                begin_ns: start.0,
                end_ns: end.0,
                grid: launch.geometry.grid.map(|size| size as u32),
                workgroup: launch.geometry.workgroup,
            };
            let names = self.planned.iter().map(|counter| counter.name.as_str());
            publish_counters(&dispatch, names.zip(counts.chunks(1)));
        }
    }
}
