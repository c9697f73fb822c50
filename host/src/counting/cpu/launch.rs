//! Counting each launch. The program's kernel is enqueued between two commands of ours:
//!
//! 1. one that waits for all that the kernel would, and then asks for a turn;
//! 2. the kernel, held by a user event until the turn comes;
//! 3. one that reads the counters and passes the turn on.
//!
//! So turns go in the order in which kernels become ready, and one that waits for the program holds
//! up no other queue.

use super::command;
use super::group::{self, Group};
use super::{turns, windows};
use crate::counting::selection::{Pick, Tally};
use crate::os;
use crate::session::{self, LaunchObserver, QueueNames, Session, Watch};
use std::sync::atomic::{AtomicBool, Ordering::AcqRel};
use std::sync::{Arc, OnceLock};
use wavemeter_opencl::sys::{CL_COMPLETE, CL_RUNNING};
use wavemeter_opencl::{Event, Owned, kind};
use wavemeter_recording::Geometry;
use wavemeter_recording::plan::{CPU_ARCH, Plan};

pub struct Launch {
    pub name: Vec<u8>,
    pub queue: QueueNames,
    pub thread: u32,
    pub correlation: u64,
    pub geometry: Geometry,
    /// Empty for a launch that is not counted. It takes turns all the same, to stay out of others.
    pub pick: OnceLock<Pick>,
    groups: &'static [Group],
    gate: Owned<kind::Event>,
    half_ready: AtomicBool,
}

impl Launch {
    pub fn group(&self) -> Option<&'static Group> {
        self.groups.get(self.pick.get()?.group)
    }

    /// Starts the counters and lets the kernel go.
    pub fn admit(&self) {
        if let Some(group) = self.group() {
            group.start();
        }
        let _ = self.gate.get().set_status(CL_COMPLETE);
    }

    /// Called twice, in either order: when the first command runs, and when all are enqueued.
    fn get_ready(self: Arc<Self>) {
        if self.half_ready.swap(true, AcqRel) {
            turns::ask(self);
        }
    }
}

pub struct Observer;

impl LaunchObserver for Observer {
    /// `None` if the device is not counted, or an argument is bad, which the runtime is left to say.
    fn before(
        &self,
        session: &'static Session,
        asked: &session::Launch<'_>,
    ) -> Option<Box<dyn Watch>> {
        let kernel = asked.kernel?;
        windows::note_launch(asked.queue);
        let plan = session.plan()?;
        let (planned, device) = (plan.groups(CPU_ARCH)?, command::cpu_of(asked.queue)?);
        let name = kernel.name(&mut Vec::new()).ok()?.to_bytes().into();
        let groups = group::on_device(device, asked.names.device, planned);
        if groups.is_empty() {
            return None;
        }
        let launch = Arc::new(Launch {
            name,
            queue: asked.names,
            thread: os::thread_id(),
            correlation: asked.correlation,
            geometry: asked.geometry,
            pick: OnceLock::new(),
            groups,
            gate: asked.queue.context().ok()?.create_user_event().ok()?,
            half_ready: AtomicBool::new(false),
        });
        let arriving = Arc::clone(&launch);
        let arrival = command::enqueue(asked.queue, asked.waits, || arriving.get_ready()).ok()?;
        let waits = [arrival, launch.gate.clone()];
        Some(Box::new(Bracket {
            plan,
            launch,
            waits,
        }))
    }
}

/// A launch whose first command has been enqueued.
struct Bracket {
    plan: &'static Plan,
    launch: Arc<Launch>,
    /// That command, and the gate.
    waits: [Owned<kind::Event>; 2],
}

impl Watch for Bracket {
    fn waits(&self) -> Option<&[Event<'_>]> {
        Some(Owned::as_handles(&self.waits))
    }

    fn accepted(self: Box<Self>, asked: &session::Launch<'_>, kernel: Event<'_>) {
        let Self { plan, launch, .. } = *self;
        if !asked.paused
            && let Some(pick) = Tally::of(plan, &launch.name).next(None, launch.groups.len())
        {
            launch.pick.get_or_init(|| pick);
            let running = Arc::clone(&launch);
            let _ = kernel.on_reaching(CL_RUNNING, move |_| os::guard((), || on_running(&running)));
        }
        let leaving = Arc::clone(&launch);
        match command::enqueue(asked.queue, &[kernel], move || turns::pass(&leaving)) {
            Ok(_) => launch.get_ready(),
            Err(status) => {
                session::warn(format!("a launch is not counted: {status}"));
                launch.admit();
            }
        }
        let _ = asked.queue.flush();
    }
}

/// PoCL compiles a kernel on a worker at its first launch, and only then calls it running, so
/// counting from here leaves the compiler out. A callback on any other thread may come late.
fn on_running(launch: &Launch) {
    if let Some(group) = launch
        .group()
        .filter(|group| group.is_worker(os::thread_id()))
    {
        group.start();
    }
}
