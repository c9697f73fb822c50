//! One of the plan's counter groups on a CPU device.

use crate::counting::log::GroupLog;
use crate::counting::sampler::{Differences, Running, Sampler};
use crate::session::Session;
use std::time::Duration;
use wavemeter_perfcounters::cpu::{self, CpuBackend, PerfSet};
use wavemeter_perfcounters::{CounterSet, Error, Result, Selector};
use wavemeter_recording::DeviceId;
use wavemeter_recording::plan::{Counter, Source};

/// One set serves every launch, since kernels take turns.
pub struct Group {
    pub set: PerfSet,
    pub log: GroupLog,
    /// The device's workers.
    pub threads: Vec<u32>,
}

impl Group {
    pub fn new(
        session: &'static Session,
        device: DeviceId,
        position: u32,
        planned: &[Counter],
        threads: &[u32],
    ) -> Result<Self> {
        let selectors: Vec<_> = planned.iter().map(selector).collect::<Result<_>>()?;
        let set = CpuBackend::new(threads.into()).counter_set(&selectors)?;
        Ok(Self {
            log: GroupLog::new(session, device, position, planned, set.layout()),
            set,
            threads: threads.into(),
        })
    }

    pub fn sample(self, session: &'static Session, interval: Duration) -> Result<Sampler> {
        Sampler::start(
            session,
            interval,
            Differences::start(session, self.set, self.log)?,
        )
    }
}

fn selector(counter: &Counter) -> Result<Selector> {
    match counter.source {
        Source::Perf { kind, config } => Ok(cpu::selector(kind, config)),
        _ => Err(Error::Unavailable(format!(
            "{} is not a counter of a CPU",
            counter.name
        ))),
    }
}

impl Running for PerfSet {
    fn restart(&mut self) -> Result<()> {
        self.start()
    }

    fn read(&mut self, _: bool, totals: &mut Vec<u64>) -> Result<()> {
        CounterSet::read(self)?;
        self.samples_into(totals)
    }
}
