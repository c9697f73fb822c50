//! Counters over time on a GPU. A queue of our own starts and reads them, so the program's queues
//! are not intercepted. Each only gets one packet of ours, which lets SQ see its waves.

use super::Gpu;
use super::group::Group;
use crate::counting::sampler::{Differences, Running, Sampler};
use std::sync::Arc;
use std::time::Duration;
use wavemeter_hsa::sys::hsa_queue_t;
use wavemeter_hsa::{ApiTable, Batch, PrivateQueue, Signal, Stream};
use wavemeter_perfcounters::gpu::{GpuCounters, PerfCounterProfile, QueueSwitch};
use wavemeter_perfcounters::{CounterSet, Result};

pub struct Sampling {
    gpu: &'static Gpu,
    switch: Arc<QueueSwitch>,
    sampler: Sampler,
}

impl Sampling {
    pub fn start(
        gpu: &'static Gpu,
        table: &ApiTable,
        counters: &GpuCounters,
        group: Group,
        interval: Duration,
    ) -> Result<Self> {
        // An aqlprofile that can read only as it stops is refused now, not at each sample.
        let _ = group.set.read()?;
        let switch = Arc::new(QueueSwitch::new(counters)?);
        let set = OnQueue {
            queue: PrivateQueue::new(&gpu.hsa, table, group.set)?,
            patience: gpu.session.settings.patience,
        };
        let series = Differences::start(gpu.session, set, group.log)?;
        let sampler = Sampler::start(gpu.session, interval, series)?;
        Ok(Self {
            gpu,
            switch,
            sampler,
        })
    }

    /// # Safety
    /// `queue` is a compute queue that has just been made.
    pub unsafe fn switch_on(&self, queue: *mut hsa_queue_t) -> Result<()> {
        let runtime = &self.gpu.hsa.runtime;
        let (done, mut batch) = (Signal::new(runtime, 0)?, Batch::default());
        batch.run(self.switch.turn(true));
        // SAFETY: the caller's promise. After an error both are kept for good.
        let ran = unsafe { runtime.run(queue, batch, &done, self.gpu.session.settings.patience) };
        Ok(ran.inspect_err(|_| std::mem::forget((done, self.switch.clone())))?)
    }

    pub fn stop(&self) {
        self.sampler.stop();
    }
}

struct OnQueue {
    queue: PrivateQueue<PerfCounterProfile>,
    patience: Duration,
}

impl OnQueue {
    fn run(&mut self, commands: fn(&PerfCounterProfile) -> Result<Stream<'_>>) -> Result<()> {
        self.queue.run(self.patience, |set, batch| {
            commands(set).map(|stream| batch.run(stream))
        })
    }
}

impl Running for OnQueue {
    fn restart(&mut self) -> Result<()> {
        self.run(|set| set.start())
    }

    fn read(&mut self, is_last: bool, totals: &mut Vec<u64>) -> Result<()> {
        self.run(if is_last {
            |set| set.stop()
        } else {
            |set| set.read()
        })?;
        self.queue.owned().samples_into(totals)
    }
}
