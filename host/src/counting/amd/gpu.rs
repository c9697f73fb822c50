//! One GPU, and who uses its counters.

use super::collector::Collector;
use super::windows::Windows;
use super::{ATTACHMENT, hooks, topology};
use crate::session::{self, warn};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use wavemeter_hsa::AgentCache;
use wavemeter_hsa::sys::HSA_QUEUE_TYPE_COOPERATIVE;
use wavemeter_perfcounters::gpu::GpuCounters;
use wavemeter_perfcounters::{Error, Result};
use wavemeter_recording::DeviceId;

pub struct Gpu {
    pub hsa: Arc<wavemeter_hsa::Gpu>,
    /// Among the GPUs that the process sees.
    pub(super) position: u32,
    pub(super) id: DeviceId,
    collector: Mutex<Counting>,
    pub(super) windows: OnceLock<Windows>,
    has_missed_queue: AtomicBool,
}

enum Counting {
    /// A GPU that gets no queue costs no thread and no warning.
    NotYet,
    Running(Arc<Collector>),
    Off,
}

impl Gpu {
    pub(super) fn new((position, hsa): (u32, &Arc<wavemeter_hsa::Gpu>)) -> Self {
        let id = session::recorder().map(|recorder| recorder.device(&topology::describe(hsa)));
        Self {
            hsa: hsa.clone(),
            position,
            id: id.unwrap_or_default(),
            collector: Mutex::new(Counting::NotYet),
            windows: OnceLock::new(),
            has_missed_queue: AtomicBool::new(false),
        }
    }

    pub(super) fn open_counters(&self) -> Result<Arc<GpuCounters>> {
        let attachment = ATTACHMENT.get().ok_or(wavemeter_hsa::Error::Closed)?;
        hooks::hiding(attachment.agents.other_agents(), || {
            // Listed anew, so that the checks see exactly what aqlprofile is about to see.
            let agents = AgentCache::new(self.hsa.runtime.clone())?;
            GpuCounters::open(&agents, &self.hsa, self.hsa.clone())
        })
    }

    /// What counts each dispatch, if the plan asks for that and it works.
    pub(super) fn collector(&'static self) -> Option<Arc<Collector>> {
        let mut counting = self.collector.lock();
        if let Counting::NotYet = *counting {
            let started = Collector::start(self, session::plan()?);
            *counting = match started.inspect_err(|error| self.warn_not_counted(error)) {
                Ok(Some(collector)) => Counting::Running(collector),
                _ => Counting::Off,
            };
        }
        match &*counting {
            Counting::Running(collector) => Some(collector.clone()),
            _ => None,
        }
    }

    pub(super) fn is_counting(&self) -> bool {
        matches!(*self.collector.lock(), Counting::Running(_))
    }

    pub(super) fn warn_not_counted(&self, cause: &dyn std::fmt::Display) {
        session::current().warn_cannot_count(format!(
            "kernels on {} are traced but not counted: {cause}",
            self.hsa.arch
        ));
    }

    /// Collects what is about to finish, and lets everything else through uncounted.
    pub(super) fn stop_counting(&self) {
        let counting = std::mem::replace(&mut *self.collector.lock(), Counting::Off);
        if let Counting::Running(collector) = counting {
            collector.stop();
        }
    }

    /// The program has a queue whose kernels we cannot see.
    pub(super) fn missed_queue(&self, kind: u32) {
        if kind != HSA_QUEUE_TYPE_COOPERATIVE {
            self.has_missed_queue.store(true, Relaxed);
        }
        if session::plan().is_none() {
            return;
        }
        if kind == HSA_QUEUE_TYPE_COOPERATIVE {
            warn(
                "cooperative launches are not counted, and add to the counters of kernels that \
                 run beside them; ROCr does not let tools into that queue",
            );
        } else {
            self.warn_not_counted(&"one of its queues could not be intercepted");
            self.stop_counting();
        }
    }

    /// Begin and End would silently do nothing on a queue that is not intercepted.
    pub fn check_queues(&self) -> Result<()> {
        match self.has_missed_queue.load(Relaxed) {
            true => Err(Error::Unavailable(
                "a queue of this GPU could not be intercepted".into(),
            )),
            false => Ok(()),
        }
    }
}
