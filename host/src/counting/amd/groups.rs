//! The plan's counter groups on one GPU: their packets, and their way into the recording.

use super::Gpu;
use super::kernels::Kernel;
use super::launches::Origin;
use crate::counting::selection::Pick;
use crate::session::plugins::{CountedDispatch, publish_counters};
use crate::session::{self, warn};
use parking_lot::Mutex;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use wavemeter_hsa::{Packet, QueueId};
use wavemeter_perfcounters::blocks::{Block, Event};
use wavemeter_perfcounters::gpu::{GpuCounters, PerfCounterProfile};
use wavemeter_perfcounters::{Error, Result};
use wavemeter_recording::plan::{Counter, Source};
use wavemeter_recording::{BootTime, Dispatch, Geometry, Layout, LayoutCounter, LayoutId};

/// A launch that is being counted.
pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub pick: Pick,
    pub origin: Origin,
    pub queue: QueueId,
    pub geometry: Geometry,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
}

/// One buffer serves every launch: kernels take turns, and each is decoded before the next starts.
pub struct Group {
    gpu: &'static Gpu,
    profile: Mutex<PerfCounterProfile>,
    pub start: Vec<Packet>,
    pub stop: Vec<Packet>,
    /// In the order of the recorded samples.
    events: Vec<Event>,
    counters: Vec<LayoutCounter>,
    layout: LayoutId,
}

impl Group {
    pub fn new(
        gpu: &'static Gpu,
        hardware: &Arc<GpuCounters>,
        position: u32,
        planned: &[Counter],
    ) -> Result<Self> {
        let events: Vec<_> = planned.iter().map(events_of).collect::<Result<_>>()?;
        let profile = PerfCounterProfile::new(hardware, events.concat())?;
        let describe = |(counter, events): (&Counter, &Vec<Event>)| LayoutCounter {
            name: counter.name.clone(),
            first_instance: events[0].instance,
            instances: events.len() as u32,
            samples_per_instance: profile.samples(events[0]).len() as u32,
        };
        let counters = planned.iter().zip(&events).map(describe).collect();
        let layout = Layout {
            device: gpu.id,
            group: position,
            counters,
        };
        Ok(Self {
            gpu,
            start: profile.start_packets().into(),
            stop: profile.stop_packets().into(),
            profile: Mutex::new(profile),
            events: events.concat(),
            layout: session::recorder()
                .map(|recorder| recorder.layout(&layout))
                .unwrap_or_default(),
            counters: layout.counters,
        })
    }

    /// Replaces `samples` with those of the launch that has just finished.
    pub fn read(&self, samples: &mut Vec<u64>) -> std::result::Result<(), String> {
        let mut profile = self.profile.lock();
        if let Err(error) = profile.decode() {
            warn(format!("some launches have no counters: {error}"));
            return Err(error.to_string());
        }
        samples.clear();
        samples.extend(self.events.iter().flat_map(|&event| profile.samples(event)));
        Ok(())
    }

    /// Records a launch with its samples, or with the reason why it has none.
    pub fn record(
        &self,
        launch: &Launch,
        time: Range<u64>,
        samples: std::result::Result<&[u64], &str>,
    ) {
        let Some(recorder) = session::recorder() else {
            return;
        };
        recorder.dispatch(&Dispatch {
            name: launch.kernel.id,
            device: self.gpu.id,
            queue: launch.queue.0,
            thread: launch.origin.thread,
            index: launch.pick.index,
            launch: launch.pick.launch,
            correlation: launch.origin.correlation,
            geometry: launch.geometry,
            lds_bytes: launch.lds_bytes,
            scratch_bytes: launch.scratch_bytes,
            start: BootTime(time.start),
            end: BootTime(time.end),
            layout: self.layout,
            samples: Cow::Borrowed(samples.unwrap_or_default()),
            cause: samples.err().map(|cause| recorder.name(cause.as_bytes())),
        });
    }

    pub fn publish(&self, launch: &Launch, time: Range<u64>, mut samples: &[u64]) {
        let dispatch = CountedDispatch {
            kernel_name: &launch.kernel.name,
            device_id: self.gpu.hsa.node_id as i32,
            queue_id: launch.queue.0,
            correlation_id: launch.origin.correlation,
            dispatch_index: launch.pick.index,
            begin_ns: time.start,
            end_ns: time.end,
            grid: launch.geometry.grid.map(|size| size as u32),
            workgroup: launch.geometry.workgroup,
        };
        let counters = self.counters.iter().map(|counter| {
            let own =
                samples.split_off(..(counter.instances * counter.samples_per_instance) as usize);
            (counter.name.as_str(), own.unwrap_or_default())
        });
        publish_counters(&dispatch, counters);
    }
}

/// One event for each instance; never empty.
fn events_of(counter: &Counter) -> Result<Vec<Event>> {
    if let Source::Gpu {
        block,
        event: id,
        ref instances,
    } = counter.source
        && let Some(block) = Block::from_number(block).filter(|_| !instances.is_empty())
    {
        return Ok(instances
            .clone()
            .map(|instance| Event {
                block,
                instance,
                id,
            })
            .collect());
    }
    Err(Error::Unavailable(format!(
        "{} is not a counter of this GPU",
        counter.name
    )))
}
