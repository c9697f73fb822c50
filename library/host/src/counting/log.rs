//! The one way by which counter values get into the recording and to plugins.

use super::selection::Pick;
use crate::session::Session;
use crate::session::plugins::{CountedDispatch, publish_counters};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use wavemeter_perfcounters::Extent;
use wavemeter_recording::plan::Counter;
use wavemeter_recording::{
    BootTime, DeviceId, Dispatch, Geometry, HostTime, Interval, Layout, LayoutCounter, LayoutId,
};

/// Why a launch has no values, after the watchdog has let two go at once.
pub const NOT_ALONE: &str = "another kernel ran beside it";

/// A launch that the plan has picked.
#[derive(Clone, Default)]
pub struct CountedLaunch {
    /// Mangled.
    pub name: Arc<[u8]>,
    pub pick: Pick,
    /// What plugins call the device.
    pub device_number: i32,
    pub queue: u64,
    pub thread: u32,
    pub correlation: u64,
    pub geometry: Geometry,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
}

/// One of the plan's groups of counters, on one device.
pub struct GroupLog {
    session: &'static Session,
    device: DeviceId,
    names: Vec<String>,
    extents: Vec<Extent>,
    layout: LayoutId,
}

impl GroupLog {
    /// `position` is the group's in the plan, and `extents` are those of its counter set.
    pub fn new(
        session: &'static Session,
        device: DeviceId,
        position: u32,
        planned: &[Counter],
        extents: &[Extent],
    ) -> Self {
        let describe = |(counter, extent): (&Counter, &Extent)| LayoutCounter {
            name: counter.name.clone(),
            first_instance: extent.first_instance,
            instances: extent.instances,
            samples_per_instance: extent.samples_per_instance,
        };
        let layout = Layout {
            device,
            group: position,
            counters: planned.iter().zip(extents).map(describe).collect(),
        };
        let recorded = session.recorder().map(|recorder| recorder.layout(&layout));
        Self {
            session,
            device,
            names: planned.iter().map(|counter| counter.name.clone()).collect(),
            extents: extents.into(),
            layout: recorded.unwrap_or_default(),
        }
    }

    pub fn extents(&self) -> &[Extent] {
        &self.extents
    }

    /// Records a launch with its samples, or with the reason why it has none.
    pub fn record(
        &self,
        launch: &CountedLaunch,
        time: Range<BootTime>,
        samples: Result<&[u64], &str>,
    ) {
        let Some(recorder) = self.session.recorder() else {
            return;
        };
        recorder.dispatch(&Dispatch {
            name: recorder.name(&launch.name),
            device: self.device,
            queue: launch.queue,
            thread: launch.thread,
            index: launch.pick.index,
            launch: launch.pick.launch,
            correlation: launch.correlation,
            geometry: launch.geometry,
            lds_bytes: launch.lds_bytes,
            scratch_bytes: launch.scratch_bytes,
            start: time.start,
            end: time.end,
            layout: self.layout,
            samples: Cow::Borrowed(samples.unwrap_or_default()),
            cause: samples.err().map(|cause| recorder.name(cause.as_bytes())),
        });
    }

    /// Gives a launch's samples to plugins. Hold no lock, and hold up no kernel.
    pub fn publish(&self, launch: &CountedLaunch, time: Range<BootTime>, samples: &[u64]) {
        let dispatch = CountedDispatch {
            kernel_name: &launch.name,
            device_id: launch.device_number,
            queue_id: launch.queue,
            correlation_id: launch.correlation,
            dispatch_index: launch.pick.index,
            begin_ns: time.start.0,
            end_ns: time.end.0,
            grid: launch.geometry.grid.map(|size| size as u32),
            workgroup: launch.geometry.workgroup,
        };
        let samples = Extent::split(&self.extents, samples).map(|(_, samples)| samples);
        publish_counters(
            &dispatch,
            self.names.iter().map(String::as_str).zip(samples),
        );
    }

    /// Records what the counters gained within `time`, unless all of that lay in a pause.
    pub fn interval(&self, time: Range<HostTime>, samples: &[u64]) {
        let to_boot_time = BootTime::now().0.saturating_sub(HostTime::now().0);
        let was_paused =
            |time: HostTime| self.session.was_paused_at(BootTime(time.0 + to_boot_time));
        if let Some(recorder) = self.session.recorder()
            && !(was_paused(time.start) && was_paused(time.end))
        {
            let mut interval = Interval::default();
            (interval.layout, interval.samples) = (self.layout, samples.into());
            (interval.start, interval.end) = (time.start, time.end);
            recorder.interval(&interval);
        }
    }
}

#[cfg(test)]
impl GroupLog {
    /// A group of one counter.
    pub fn of_one(session: &'static Session, extent: Extent) -> Self {
        let source = wavemeter_recording::plan::Source::Perf { kind: 1, config: 1 };
        let name = "ticks".into();
        Self::new(
            session,
            DeviceId(1),
            0,
            &[Counter { name, source }],
            &[extent],
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::testing::Recorded;
    use wavemeter_recording::reader::Entry;

    #[test]
    fn an_interval_is_left_out_only_if_it_lies_wholly_in_a_pause() {
        let recorded = Recorded::new(&[]);
        let log = GroupLog::of_one(recorded.session, Extent::SINGLE);
        // The margins are for the error in converting between the two clocks.
        let moment = || {
            let margin = || std::thread::sleep(std::time::Duration::from_millis(50));
            (margin(), HostTime::now(), margin()).1
        };
        let before = moment();
        recorded.session.set_paused(true);
        let (early, late) = (moment(), moment());
        recorded.session.set_paused(false);
        let after = moment();
        for (value, time) in (1..).zip([before..early, early..late, late..after]) {
            log.interval(time, &[value]);
        }
        let (_, kept) = recorded.entries(|entry| match entry {
            Entry::Interval(interval) => Some(interval.samples[0]),
            _ => None,
        });
        assert_eq!(kept, [1, 3]);
    }
}
