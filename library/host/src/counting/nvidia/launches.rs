//! Counting each launch: which are picked, and how their values reach the recording.

use super::turns::Entry;
use super::worker::Work;
use crate::counting::Selection;
use crate::counting::log::{CountedLaunch, GroupLog};
use crate::counting::selection::Choice;
use crate::os;
use crate::session::{self, Launch, Session, Watch};
use wavemeter_opencl::Event;
use wavemeter_perfcounters::Extent;
use wavemeter_perfcounters::nvidia::{Chip, Gpu, Meter, Obstacle};
use wavemeter_recording::plan::Counter;
use wavemeter_recording::{BootTime, DeviceId};

/// A command of the program that is being enqueued.
pub struct Held {
    pub session: &'static Session,
    pub entry: Entry,
    /// The GPU's position, and how many groups the plan has for it.
    pub index: u32,
    pub groups: usize,
    pub choice: Choice,
}

impl Held {
    fn pick(&self, asked: &Launch<'_>) -> Option<CountedLaunch> {
        let (kernel, mut buffer) = (asked.kernel.filter(|_| !asked.paused)?, Vec::new());
        let name = kernel.name(&mut buffer).ok()?.to_bytes();
        let tally = self.session.part::<Selection>().tally(name);
        Some(CountedLaunch {
            name: name.into(),
            pick: tally.choose(self.choice, Some(self.index), self.groups)?,
            device_number: asked.names.device_number,
            queue: asked.names.index,
            thread: os::thread_id(),
            correlation: asked.correlation,
            geometry: asked.geometry,
            ..CountedLaunch::default()
        })
    }
}

impl Watch for Held {
    fn waits(&self) -> Option<&[Event<'_>]> {
        Some(self.entry.waits())
    }

    fn accepted(self: Box<Self>, asked: &Launch<'_>, event: Event<'_>) {
        let work = self
            .pick(asked)
            .map_or(Work::Shared, |launch| Work::Counted(launch.into()));
        self.entry.made(asked.queue, event, work);
    }
}

/// The worker's side.
pub struct Launches {
    session: &'static Session,
    gpu: Gpu,
    chip: Option<Chip>,
    groups: Vec<(&'static [Counter], GroupLog)>,
    /// With the group that it counts. A failure drops it, and the next launch opens another.
    meter: Option<(usize, Meter)>,
    failure: Option<Obstacle>,
    is_refused: bool,
    started: BootTime,
}

impl Launches {
    pub fn new(
        session: &'static Session,
        gpu: Gpu,
        device: DeviceId,
        planned: &'static [Vec<Counter>],
    ) -> Self {
        let group = |(counters, position): (&'static Vec<Counter>, u32)| {
            let extents = vec![Extent::SINGLE; counters.len()];
            (
                &counters[..],
                GroupLog::new(session, device, position, counters, &extents),
            )
        };
        Self {
            session,
            gpu,
            chip: None,
            groups: planned.iter().zip(0..).map(group).collect(),
            meter: None,
            failure: None,
            is_refused: false,
            started: BootTime::default(),
        }
    }

    /// Returns when the kernel may go. It is false, after a warning, if this GPU cannot count.
    pub fn begin(&mut self, launch: &CountedLaunch) -> bool {
        if !self.is_refused
            && let Err(obstacle) = self.open(launch.pick.group)
        {
            super::refuse(self.session, &self.gpu.name, obstacle);
            self.is_refused = true;
        }
        self.failure = None;
        self.with_meter(Meter::begin);
        self.started = BootTime::now();
        !self.is_refused
    }

    /// The first time takes 0.3 s.
    pub fn open(&mut self, group: usize) -> Result<(), Obstacle> {
        self.meter.take_if(|(open, _)| *open != group);
        if self.meter.is_none() {
            let chip = self.chip.take().map_or_else(|| self.gpu.chip(), Ok)?;
            let series = super::series(self.groups[group].0);
            self.meter = Some((
                group,
                Meter::open(&self.gpu, self.chip.insert(chip), series)?,
            ));
            session::exit_before_runtimes();
        }
        Ok(())
    }

    fn with_meter<T>(&mut self, act: impl FnOnce(&mut Meter) -> Result<T, Obstacle>) -> Option<T> {
        let result = act(&mut self.meter.as_mut()?.1);
        result
            .map_err(|obstacle| (self.meter, self.failure) = (None, Some(obstacle)))
            .ok()
    }

    pub fn keep_up(&mut self) {
        self.with_meter(Meter::keep_up);
    }

    /// Records the launch, which has just ended.
    pub fn end(&mut self, launch: &CountedLaunch) {
        match (self.with_meter(Meter::end), &self.failure) {
            (Some(Ok(counted)), _) => {
                let log = &self.groups[launch.pick.group].1;
                let time = self.started..BootTime(self.started.0 + counted.busy_ns);
                log.record(launch, time.clone(), Ok(&counted.sums));
                log.publish(launch, time, &counted.sums);
            }
            (Some(Err(unclear)), _) => self.refuse(launch, &unclear.to_string()),
            (None, Some(obstacle)) => self.refuse(launch, &obstacle.to_string()),
            (None, None) => {}
        }
    }

    /// Records a launch that has no values.
    pub fn refuse(&self, launch: &CountedLaunch, cause: &str) {
        let now = BootTime::now();
        self.groups[launch.pick.group]
            .1
            .record(launch, now..now, Err(cause));
    }

    /// Says that a command runs which is not counted.
    pub fn disturb(&mut self) {
        self.meter.iter_mut().for_each(|(_, meter)| meter.disturb());
    }

    /// Whether the hardware still samples, so that this should be called again soon.
    pub fn rest(&mut self) -> bool {
        self.with_meter(Meter::rest).unwrap_or(false)
    }
}
