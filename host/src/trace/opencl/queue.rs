//! What we know about each command queue, found from its handle without a lock.

use super::api::{self, *};
use super::backlog::{Backlog, Pending};
use super::device::Device;
use super::kernels::Kernels;
use crate::session::{self, PerProcess};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use wavemeter_recording::{self as recording, Api, Clock, HostTime, QueueId};

const BUCKET_BITS: u32 = 8;

/// A chain that only grows at its end, so that readers need no lock.
type Link = OnceLock<Box<Queue>>;

static BUCKETS: PerProcess<Box<[Link]>> = PerProcess::new();

pub fn forget() {
    BUCKETS.forget();
}

/// One handle. It stays after the queue's release, because events outlive their queue, and serves
/// again when the runtime reuses the address.
#[derive(Default)]
#[repr(align(128))]
pub struct Queue {
    handle: usize,
    next: Link,
    /// The program's own references. The runtime's count includes those of events.
    pub references: AtomicU32,
    /// Profiling is on because of us, and the program must not notice.
    pub hides_profiling: AtomicBool,
    pub intake: Mutex<Intake>,
    pub backlog: Backlog,
}

/// The side of a queue that enqueueing threads use. No event is touched under its lock.
#[derive(Default)]
pub struct Intake {
    pub identity: Option<Identity>,
    pub kernels: Kernels,
    /// Commands that have not yet been moved to the backlog, oldest first.
    pub arrived: VecDeque<Pending>,
    /// Commands may finish in another order than they arrived in.
    pub unordered: bool,
    /// What the program passed as the property list, if we changed it.
    pub own_properties: Option<Vec<u64>>,
    /// Events from before this time belong to an earlier queue here, which the program profiled.
    pub visible_before: Option<HostTime>,
    profiled_by_program: bool,
    callers: u32,
}

#[derive(Clone, Copy)]
pub struct Identity {
    pub id: QueueId,
    /// For activity records: the order of creation, from 0.
    pub index: u64,
    pub device: &'static Device,
}

/// How records name a queue of the program's.
///
/// # Safety
/// `queue` is null or alive.
pub unsafe fn identity(queue: Handle) -> Option<Identity> {
    // SAFETY: the caller's promise.
    unsafe { Queue::in_use(queue) }?.intake.lock().identity
}

impl Intake {
    /// An enqueue call begins. If another is under way, we cannot know which the runtime took first.
    pub fn enter(&mut self) {
        self.unordered |= self.callers > 0;
        self.callers += 1;
    }

    pub fn leave(&mut self, command: Option<Pending>) {
        self.callers -= 1;
        self.arrived.extend(command);
    }
}

fn bucket(buckets: &[Link], handle: Handle) -> &Link {
    let hash = (handle as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    &buckets[(hash >> (u64::BITS - BUCKET_BITS)) as usize]
}

fn chain(first: &Link) -> impl Iterator<Item = &Queue> {
    std::iter::successors(first.get(), |queue| queue.next.get()).map(Box::as_ref)
}

impl Queue {
    pub fn all() -> impl Iterator<Item = &'static Queue> {
        BUCKETS.get().into_iter().flatten().flat_map(chain)
    }

    #[inline]
    pub fn find(handle: Handle) -> Option<&'static Queue> {
        chain(bucket(BUCKETS.get()?, handle)).find(|queue| queue.handle == handle as usize)
    }

    /// The queue of `event`.
    ///
    /// # Safety
    /// `event` is null or alive.
    pub unsafe fn of_event(event: Handle) -> Option<&'static Queue> {
        // SAFETY: the caller's promise.
        let handle = unsafe { api::info(Functions::clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE) };
        Self::find(handle.ok()?)
    }

    /// The queue that the program is enqueueing on, even if we did not see it being created.
    ///
    /// # Safety
    /// `handle` is null or alive.
    #[inline]
    pub unsafe fn in_use(handle: Handle) -> Option<&'static Queue> {
        let known = Self::find(handle).filter(|queue| queue.references.load(Relaxed) > 0);
        // SAFETY: the caller's promise.
        known.or_else(|| unsafe { Self::open(handle, false) })
    }

    /// Starts following a new queue.
    ///
    /// # Safety
    /// `handle` is null or alive.
    #[cold]
    pub unsafe fn open(handle: Handle, hides_profiling: bool) -> Option<&'static Queue> {
        static CREATED: AtomicU64 = AtomicU64::new(0);
        let query = Functions::clGetCommandQueueInfo;
        // SAFETY: the caller's promise, and the types of these two queries.
        let (properties, device) = unsafe {
            let properties: u64 = api::info(query, handle, CL_QUEUE_PROPERTIES).ok()?;
            (
                properties,
                Device::get(api::info(query, handle, CL_QUEUE_DEVICE).ok()?),
            )
        };
        let out_of_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0;
        let index = CREATED.fetch_add(1, Relaxed);
        let id = session::recorder().map(|recorder| {
            recorder.queue(&recording::Queue {
                api: Api::OpenCl,
                device: device.id,
                index: Some(index),
                out_of_order,
                clock: Clock::Device(device.id),
            })
        });

        let queue = Self::find_or_add(handle);
        let leftovers = queue.has_commands();
        let mut intake = queue.intake.lock();
        intake.identity = Some(Identity {
            id: id.unwrap_or_default(),
            index,
            device,
        });
        intake.unordered = out_of_order || leftovers;
        intake.own_properties = None;
        if intake.profiled_by_program {
            intake.visible_before = Some(HostTime::now());
        }
        intake.profiled_by_program =
            properties & CL_QUEUE_PROFILING_ENABLE != 0 && !hides_profiling;
        queue.hides_profiling.store(hides_profiling, Relaxed);
        queue.references.store(1, Relaxed);
        Some(queue)
    }

    fn find_or_add(handle: Handle) -> &'static Queue {
        let buckets = BUCKETS.get_or_init(|| (0..1 << BUCKET_BITS).map(|_| Link::new()).collect());
        let mut link = bucket(buckets, handle);
        let handle = handle as usize;
        loop {
            let queue = link.get_or_init(|| {
                Box::new(Queue {
                    handle,
                    ..Queue::default()
                })
            });
            if queue.handle == handle {
                return queue;
            }
            link = &queue.next;
        }
    }
}
