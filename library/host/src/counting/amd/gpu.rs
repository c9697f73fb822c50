//! One GPU, and who uses its counters.

use super::collector::Collector;
use super::group::Group;
use super::sampling::Sampling;
use super::windows::Windows;
use super::{Attachment, topology};
use crate::counting::Selection;
use crate::session::Session;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use wavemeter_locks::{Mutex, rank};
use wavemeter_perfcounters::{Error, Result};
use wavemeter_recording::DeviceId;

pub struct Gpu {
    pub session: &'static Session,
    pub hsa: Arc<wavemeter_hsa::Gpu>,
    /// Among the GPUs that the process sees.
    pub position: u32,
    pub id: DeviceId,
    /// Unset until the first queue, so that a GPU which gets none costs no thread and no warning.
    planned: Mutex<rank::GpuUse, Option<Use>>,
    pub windows: OnceLock<Windows>,
    has_missed_queue: AtomicBool,
}

/// What the plan has a GPU's counters do.
#[derive(Clone)]
pub enum Use {
    EachLaunch(Arc<Collector>),
    OverTime(Arc<Sampling>),
    Nothing,
}

impl Gpu {
    pub fn new(session: &'static Session, position: u32, hsa: &Arc<wavemeter_hsa::Gpu>) -> Self {
        let id = session
            .recorder()
            .map(|recorder| recorder.device(&topology::describe(hsa)));
        Self {
            session,
            hsa: hsa.clone(),
            position,
            id: id.unwrap_or_default(),
            planned: Mutex::new(None),
            windows: OnceLock::new(),
            has_missed_queue: AtomicBool::new(false),
        }
    }

    /// The first call sets the counters up.
    pub fn planned_use(&'static self, attachment: &'static Attachment) -> Use {
        let set_up = || {
            self.set_up(attachment).unwrap_or_else(|error| {
                self.warn_not_counted(&error);
                Use::Nothing
            })
        };
        self.planned.lock().get_or_insert_with(set_up).clone()
    }

    fn set_up(&'static self, attachment: &'static Attachment) -> Result<Use> {
        let (session, interval) = (self.session, self.session.settings.interval);
        let planned = match session.plan().map(|plan| plan.groups(&self.hsa.arch)) {
            None | Some(Some([])) => return Ok(Use::Nothing),
            Some(planned) => planned,
        };
        if interval.is_some() && !session.part::<Selection>().admits_gpu(self.position) {
            return Ok(Use::Nothing);
        }
        let counters = attachment.open_counters(self)?;
        let undefined = || {
            Error::Unavailable(
                "it was refused at the start, or none of the counters asked for is defined for it"
                    .into(),
            )
        };
        let group =
            |(planned, position): (&Vec<_>, u32)| Group::new(self, &counters, position, planned);
        let groups = planned.ok_or_else(undefined)?.iter().zip(0..).map(group);
        let mut groups: Vec<_> = groups.collect::<Result<_>>()?;
        Ok(match interval {
            None => Use::EachLaunch(Collector::start(self, groups)?),
            Some(interval) => {
                let group = groups.swap_remove(0);
                Use::OverTime(
                    Sampling::start(self, attachment.table, &counters, group, interval)?.into(),
                )
            }
        })
    }

    pub fn counts_each_launch(&self) -> bool {
        matches!(*self.planned.lock(), Some(Use::EachLaunch(_)))
    }

    pub fn warn_not_counted(&self, cause: &dyn std::fmt::Display) {
        self.session.warn_cannot_count(format!(
            "kernels on {} are traced but not counted: {cause}",
            self.hsa.arch
        ));
    }

    /// Collects what is about to finish, and lets everything else through uncounted.
    pub fn stop_counting(&self) {
        let planned = self.planned.lock().replace(Use::Nothing);
        match planned {
            Some(Use::EachLaunch(collector)) => collector.stop(),
            Some(Use::OverTime(sampling)) => sampling.stop(),
            Some(Use::Nothing) | None => {}
        }
    }

    /// Stops counting until the next queue is made.
    pub fn rest(&self) {
        if matches!(
            *self.planned.lock(),
            Some(Use::EachLaunch(_) | Use::OverTime(_))
        ) {
            self.stop_counting();
            *self.planned.lock() = None;
        }
    }

    /// The program has a queue whose kernels we cannot see, though they may have to be counted.
    pub fn missed_queue(&self, cause: &dyn std::fmt::Display) {
        self.has_missed_queue.store(true, Relaxed);
        // They would run beside the counted ones.
        if self.counts_each_launch() {
            self.warn_not_counted(&format!(
                "one of its queues could not be intercepted: {cause}"
            ));
            self.stop_counting();
        }
    }

    pub fn cooperative_queue_made(&self) {
        if self.counts_each_launch() {
            self.session.warn(
                "cooperative launches are not counted, and add to the counters of kernels that \
                 run beside them; ROCr does not let tools into that queue",
            );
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
