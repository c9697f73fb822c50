//! Which call of the program a dispatch packet comes from.
//!
//! HIP writes the packet inside the call. AMD's OpenCL writes it later, on the command queue's own
//! thread, so the tracer announces each launch and that thread's packets pick them up in order.

use crate::os;
use crate::session::correlation;
use crate::session::{self, Launch, LaunchObserver, PerProcess, Session, Watch};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use wavemeter_opencl::{Device, Status};

const CL_QUEUE_THREAD_HANDLE_AMD: u32 = 0x403E;

/// The call behind a packet.
#[derive(Clone, Copy)]
pub struct Origin {
    /// The `pthread_t` that wrote the packet, which tells OpenCL command queues apart.
    pub writer: usize,
    pub thread: u32,
    pub correlation: u64,
    pub paused: bool,
}

impl Origin {
    pub fn here() -> Self {
        Self {
            // SAFETY: it has no preconditions.
            writer: unsafe { libc::pthread_self() } as usize,
            thread: os::thread_id(),
            correlation: correlation::current(),
            paused: session::paused(),
        }
    }

    /// The announced launch that a packet of this origin and grid stands for, or else this origin.
    pub fn announced(self, grid: [u64; 3]) -> Self {
        let take = || {
            let mut queues = QUEUES.get()?.lock();
            let launches = queues.get_mut(&self.writer)?;
            // Launches before it were refused or failed, and made no packet.
            let position = launches
                .iter()
                .position(|(announced, _)| *announced == grid)?;
            launches
                .drain(..=position)
                .next_back()
                .map(|(_, origin)| origin)
        };
        take().unwrap_or(self)
    }
}

type Announced = VecDeque<([u64; 3], Origin)>;

/// By the thread of each command queue.
static QUEUES: PerProcess<Mutex<FxHashMap<usize, Announced>>> = PerProcess::new();

pub(super) fn fork_child() {
    QUEUES.forget();
}

/// Announces the launches on AMD's OpenCL queues, and tells which GPU a device is.
pub struct Observer;

impl LaunchObserver for Observer {
    fn before(&self, _: &'static Session, launch: &Launch<'_>) -> Option<Box<dyn Watch>> {
        launch.kernel.filter(|_| super::is_counting())?;
        // Other vendors refuse the query.
        let worker = launch.queue.info(CL_QUEUE_THREAD_HANDLE_AMD);
        let worker = worker.ok().filter(|&worker| worker != 0)?;
        let origin = Origin {
            correlation: launch.correlation,
            paused: launch.paused,
            ..Origin::here()
        };
        let mut queues = QUEUES.get_or_init(Mutex::default).lock();
        let launches = queues.entry(worker).or_default();
        launches.push_back((launch.geometry.grid, origin));
        Some(Box::new(Announcement { worker }))
    }

    fn describe(
        &self,
        _: &'static Session,
        device: Device<'_>,
        record: &mut wavemeter_recording::Device,
    ) {
        record.node = super::gpu_of_opencl_device(device).map(|gpu| gpu.hsa.node_id);
    }
}

struct Announcement {
    worker: usize,
}

impl Watch for Announcement {
    fn refused(self: Box<Self>, _: &Launch<'_>, _: Status) {
        let mut queues = QUEUES.get_or_init(Mutex::default).lock();
        let launches = queues.entry(self.worker).or_default();
        let own = launches
            .iter()
            .rposition(|(_, other)| other.thread == os::thread_id());
        own.map(|position| launches.remove(position));
    }
}
