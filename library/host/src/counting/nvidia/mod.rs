//! Counters for NVIDIA GPUs under OpenCL, from `wavemeter_perfcounters::nvidia`.
//!
//! A GPU's one sampler serves one purpose in a process: [`launches`] or [`over_time`] under a plan,
//! and [`windows`] without one. Launches and windows take [`turns`], which a [`worker`] grants.

mod launches;
mod over_time;
mod turns;
mod windows;
mod worker;

use super::Selection;
use super::sampler::Sampler;
use super::selection::Choice;
use crate::session::{Launch, LaunchObserver, Part, QueueNames, Session, Watch};
use std::collections::BTreeMap;
use std::fmt::Display;
use turns::GpuTurns;
use wavemeter_activity::Op;
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::{Device, Queue};
use wavemeter_perfcounters::nvidia::{Chip, Gpu, Series};
use wavemeter_recording::DeviceId;
use wavemeter_recording::plan::{Counter, Plan};

const VENDOR_ID: u32 = 0x10DE;
const CL_DEVICE_UUID_KHR: u32 = 0x106A;

pub struct NvidiaGpus {
    /// By the device's handle.
    uses: Mutex<rank::NvidiaGpus, BTreeMap<usize, &'static Use>>,
}

enum Use {
    EachLaunch {
        turns: &'static GpuTurns,
        index: u32,
        groups: usize,
    },
    OverTime(Sampler),
    Windows(&'static windows::Windows),
    Nothing,
}

impl Part for NvidiaGpus {
    fn new(_: &'static Session) -> Self {
        Self {
            uses: Mutex::default(),
        }
    }

    fn exit(&'static self) {
        let uses = Vec::from_iter(self.uses.lock().values().copied());
        for gpu in uses {
            match gpu {
                Use::EachLaunch { turns, .. } => turns.finish(),
                Use::OverTime(sampler) => sampler.stop(),
                Use::Windows(windows) => windows.turns.finish(),
                Use::Nothing => {}
            }
        }
    }
}

fn is_nvidia(device: Device<'_>) -> bool {
    device.vendor_id() == Ok(VENDOR_ID)
}

/// The same GPU as the CUDA driver numbers it.
fn gpu_of(device: Device<'_>) -> Option<Gpu> {
    let uuid: [u8; 16] = is_nvidia(device)
        .then(|| device.info(CL_DEVICE_UUID_KHR))?
        .ok()?;
    Gpu::all().into_iter().find(|gpu| gpu.uuid == uuid)
}

/// CUPTI is loaded only for a plan that has counters for some NVIDIA chip.
fn plan_of(session: &Session) -> Option<&'static Plan> {
    session.plan().filter(|plan| {
        plan.targets
            .iter()
            .any(|target| Chip::is_name(&target.arch))
    })
}

fn series(counters: &[Counter]) -> Vec<Series> {
    counters
        .iter()
        .map(|counter| Series::parse(&counter.name))
        .collect()
}

fn refuse(session: &Session, name: &str, obstacle: impl Display) {
    session.warn_cannot_count(format!(
        "cannot count on {name}: {obstacle}. Its kernels are only timed."
    ));
}

/// Under a plan, the first call for a device sets its counters up.
fn use_of(session: &'static Session, queue: Queue<'_>, id: DeviceId) -> Option<&'static Use> {
    let Some(plan) = plan_of(session) else {
        let gpus = session.existing::<NvidiaGpus>()?;
        return gpus.uses.lock().get(&queue.device().ok()?.id()).copied();
    };
    let device = queue.device().ok().filter(|&device| is_nvidia(device))?;
    let mut uses = session.part::<NvidiaGpus>().uses.lock();
    Some(uses.entry(device.id()).or_insert_with(|| {
        Box::leak(Box::new(set_up(session, plan, device, id).unwrap_or_else(
            |obstacle| {
                refuse(session, &device.name().unwrap_or_default(), obstacle);
                Use::Nothing
            },
        )))
    }))
}

fn set_up(
    session: &'static Session,
    plan: &'static Plan,
    device: Device<'_>,
    id: DeviceId,
) -> Result<Use, Box<dyn std::error::Error>> {
    let gpu = gpu_of(device)
        .ok_or("libcuda.so.1 does not offer it; put the driver's libraries on the library path")?;
    let index = gpu.index;
    let is_chosen = session.part::<Selection>().admits_gpu(index);
    let groups = plan.groups(&gpu.arch()?).unwrap_or_default();
    Ok(match (groups, session.settings.interval) {
        ([], _) => Use::Nothing,
        (_, Some(_)) if !is_chosen => Use::Nothing,
        ([first, ..], Some(interval)) => {
            Use::OverTime(over_time::start(session, &gpu, id, first, interval)?)
        }
        (_, None) => {
            let mut launches = Box::new(launches::Launches::new(session, gpu, id, groups));
            // Now, since a first launch that starts late looks like a kernel being compiled.
            if is_chosen {
                launches.open(0)?;
            }
            let turns = worker::start(session, worker::Hardware::Launches(launches))?;
            Use::EachLaunch {
                turns,
                index,
                groups: groups.len(),
            }
        }
    })
}

pub fn watch(
    session: &'static Session,
    asked: &Launch<'_>,
    choice: Choice,
) -> Option<Box<dyn Watch>> {
    // Markers and barriers give the GPU nothing to do.
    if asked.kind.op() == Some(Op::Barrier) {
        return None;
    }
    match use_of(session, asked.queue, asked.names.device)? {
        &Use::EachLaunch {
            turns,
            index,
            groups,
        } => {
            let entry = turns.enter(asked.queue, asked.waits, asked.kernel.is_none())?;
            return Some(Box::new(launches::Held {
                session,
                entry,
                index,
                groups,
                choice,
            }));
        }
        Use::Windows(windows) => windows.note_command(session, asked.queue),
        Use::OverTime(_) | Use::Nothing => {}
    }
    None
}

pub fn groups(session: &'static Session, asked: &Launch<'_>) -> Option<(Option<u32>, usize)> {
    match *use_of(session, asked.queue, asked.names.device)? {
        Use::EachLaunch { index, groups, .. } => Some((Some(index), groups)),
        _ => None,
    }
}

pub struct Observer;

impl LaunchObserver for Observer {
    fn queue_created(&self, session: &'static Session, queue: Queue<'_>, names: QueueNames) {
        use_of(session, queue, names.device);
    }

    fn describe(
        &self,
        session: &'static Session,
        device: Device<'_>,
        record: &mut wavemeter_recording::Device,
    ) {
        if let Some(arch) = plan_of(session).and_then(|_| gpu_of(device)?.arch().ok()) {
            record.arch = arch;
        }
    }
}
