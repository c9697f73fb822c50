//! Which call of the program a dispatch packet comes from.
//!
//! HIP writes the packet inside the call. AMD's OpenCL writes it later, on the command queue's own
//! thread, so the tracer announces each launch and that thread's packets pick them up in order.

use crate::os;
use crate::session::correlation;
use crate::session::{self, PerProcess};
use crate::trace::opencl::api::{self, Functions, Handle};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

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

/// Runs `enqueue`, which launches a kernel on `queue` and returns an OpenCL status.
///
/// # Safety
/// `queue` is null or alive.
pub unsafe fn expect_launch(
    queue: Handle,
    grid: [u64; 3],
    correlation: u64,
    paused: bool,
    enqueue: impl FnOnce() -> i32,
) -> i32 {
    if !super::is_counting() {
        return enqueue();
    }
    // SAFETY: the caller's promise. Other vendors refuse the query.
    let worker = unsafe {
        api::info(
            Functions::clGetCommandQueueInfo,
            queue,
            CL_QUEUE_THREAD_HANDLE_AMD,
        )
    };
    let Some(worker) = worker.ok().filter(|&worker| worker != 0) else {
        return enqueue();
    };
    let with_launches = |change: &dyn Fn(&mut Announced)| {
        let mut queues = QUEUES.get_or_init(Mutex::default).lock();
        change(queues.entry(worker).or_default());
    };
    let origin = Origin {
        correlation,
        paused,
        ..Origin::here()
    };
    with_launches(&|launches| launches.push_back((grid, origin)));
    let status = enqueue();
    if status != api::CL_SUCCESS {
        with_launches(&|launches| {
            let own = launches
                .iter()
                .rposition(|(_, other)| other.thread == origin.thread);
            own.map(|position| launches.remove(position));
        });
    }
    status
}
