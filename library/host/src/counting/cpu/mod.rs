//! Counters for CPU OpenCL devices, such as PoCL's, from Linux's perf_event.
//!
//! Such a device is a pool of threads in the program's own process. Native kernels run on those
//! threads and in queue order, so they serve both to find the pool and to read the counters at the
//! right moments.

mod command;
mod group;
mod launch;
mod turns;
mod windows;
mod workers;

use super::sampler::Sampler;
use super::selection::Choice;
use crate::session::{Launch, LaunchObserver, Part, QueueNames, Session, Watch};
use group::Group;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use wavemeter_activity::Op;
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::Queue;
use wavemeter_recording::plan::CPU_ARCH;

/// The counters of all CPU devices, which share their threads.
pub struct Cpus {
    session: &'static Session,
    /// By the device's handle.
    uses: Mutex<rank::CountedDevices, BTreeMap<usize, &'static Use>>,
    turns: turns::CpuTurns,
    /// The queue whose Begin has been enqueued but not its End, or 0.
    window_on: AtomicUsize,
}

/// What the plan has a device's counters do.
enum Use {
    EachLaunch(Vec<Group>),
    OverTime(Sampler),
    Nothing,
}

impl Part for Cpus {
    fn new(session: &'static Session) -> Self {
        Self {
            session,
            uses: Mutex::default(),
            turns: turns::CpuTurns::new(session),
            window_on: AtomicUsize::new(0),
        }
    }

    fn exit(&'static self) {
        self.turns.finish();
        let uses = Vec::from_iter(self.uses.lock().values().copied());
        for device in uses {
            if let Use::OverTime(sampler) = device {
                sampler.stop();
            }
        }
    }
}

/// Sets up the counters of the queue's device, at the first call. `None` if the plan has none for it.
fn use_of(session: &'static Session, queue: Queue<'_>, names: QueueNames) -> Option<&'static Use> {
    let planned = session.plan()?.groups(CPU_ARCH)?;
    let device = command::cpu_of(queue)?;
    let set_up = || {
        let threads = workers::find(device)?;
        let group = |(planned, position): (&Vec<_>, u32)| {
            Group::new(session, names.device, position, planned, &threads)
        };
        let mut groups: Vec<_> = planned
            .iter()
            .zip(0..)
            .map(group)
            .collect::<Result<_, _>>()?;
        match session.settings.interval {
            _ if groups.is_empty() => Ok(Use::Nothing),
            None => Ok(Use::EachLaunch(groups)),
            Some(interval) => groups
                .swap_remove(0)
                .sample(session, interval)
                .map(Use::OverTime),
        }
    };
    let mut uses = session.part::<Cpus>().uses.lock();
    Some(uses.entry(device.id()).or_insert_with(|| {
        Box::leak(Box::new(set_up().unwrap_or_else(|error| {
            session.warn_cannot_count(format!("{error}. Its kernels are only timed."));
            Use::Nothing
        })))
    }))
}

pub fn watch(
    session: &'static Session,
    asked: &Launch<'_>,
    choice: Choice,
) -> Option<Box<dyn Watch>> {
    let is_work = asked.kernel.is_some() || asked.kind.op() == Some(Op::Copy) && !asked.blocking;
    if !is_work || session.settings.interval.is_some() {
        return None;
    }
    session
        .existing::<Cpus>()
        .inspect(|cpus| cpus.check_window(asked.queue));
    match use_of(session, asked.queue, asked.names)? {
        Use::EachLaunch(groups) => launch::bracket(session.part(), groups, asked, choice),
        Use::OverTime(_) | Use::Nothing => None,
    }
}

pub fn groups(session: &'static Session, asked: &Launch<'_>) -> Option<(Option<u32>, usize)> {
    match use_of(session, asked.queue, asked.names)? {
        Use::EachLaunch(groups) => Some((None, groups.len())),
        Use::OverTime(_) | Use::Nothing => None,
    }
}

pub struct Observer;

impl LaunchObserver for Observer {
    fn queue_created(&self, session: &'static Session, queue: Queue<'_>, names: QueueNames) {
        if session.settings.interval.is_some() {
            use_of(session, queue, names);
        }
    }
}
