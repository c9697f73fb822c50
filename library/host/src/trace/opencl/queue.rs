//! What we know about each command queue, found from its handle without a lock.

use super::Tracer;
use super::backlog::{Backlog, Pending};
use super::device::KnownDevice;
use super::launched::Launched;
use crate::session::{QueueNames, Session};
use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::sys::{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE};
use wavemeter_opencl::{Dispatch, Event, Queue, next};
use wavemeter_recording::{self as recording, Api, Clock, HostTime, QueueId};

const BUCKET_BITS: u32 = 8;

/// A chain that only grows at its end, so that readers need no lock.
type Link = OnceLock<Box<KnownQueue>>;

pub struct Queues {
    buckets: [Link; 1 << BUCKET_BITS],
    created: AtomicU64,
}

/// One handle. It stays after the queue's release, because events outlive their queue, and serves
/// again when the runtime reuses the address.
#[derive(Default)]
#[repr(align(128))]
pub struct KnownQueue {
    handle: usize,
    next: Link,
    /// The program's own references. The runtime's count includes those of events.
    pub references: AtomicU32,
    /// Profiling is on because of us, and the program must not notice.
    pub hides_profiling: AtomicBool,
    /// That profiling is on now, and can be turned off for the commands that are not timed.
    can_turn_off: AtomicBool,
    /// How many of its commands we have yet to read and let go.
    pub followed: AtomicU32,
    /// As in its identity.
    id: AtomicU32,
    is_out_of_order: AtomicBool,
    is_on_cpu: AtomicBool,
    pub intake: Mutex<rank::Intake, Intake>,
    pub backlog: Backlog,
}

/// The side of a queue that enqueueing threads use. No event is touched under its lock.
#[derive(Default)]
pub struct Intake {
    pub identity: Option<Identity>,
    pub kernels: Launched,
    /// Commands that have not yet been moved to the backlog, oldest first.
    pub arrived: VecDeque<Option<Pending>>,
    /// Commands may finish in another order than they arrived in.
    pub unordered: bool,
    /// What the program passed as the property list, if we changed it.
    pub own_properties: Option<Vec<u64>>,
    /// Events from before this time belong to an earlier queue here, which the program profiled.
    pub visible_before: Option<HostTime>,
    /// The latest barrier of an out-of-order queue, which all later commands wait for.
    pub barrier: Option<u64>,
    is_turned_off: bool,
    profiled_by_program: bool,
    callers: u32,
}

#[derive(Clone, Copy)]
pub struct Identity {
    pub id: QueueId,
    /// For activity records: the order of creation, from 0.
    pub index: u64,
    pub device: &'static KnownDevice,
    pub runtime: &'static Dispatch,
}

impl Identity {
    pub fn names(&self) -> QueueNames {
        QueueNames {
            index: self.index,
            device: self.device.id,
            device_number: self.device.number,
        }
    }
}

impl Intake {
    /// An enqueue call begins. If another is under way, we cannot know which the runtime took first.
    pub fn enter(&mut self) {
        self.unordered |= self.callers > 0;
        self.callers += 1;
    }

    pub fn leave(&mut self, command: Option<Pending>) {
        self.callers -= 1;
        if command.is_some() {
            self.arrived.push_back(command);
        }
    }
}

impl KnownQueue {
    #[inline]
    pub fn id(&self) -> QueueId {
        QueueId(self.id.load(Relaxed))
    }

    #[inline]
    pub fn is_out_of_order(&self) -> bool {
        self.is_out_of_order.load(Relaxed)
    }

    #[inline]
    pub fn is_on_cpu(&self) -> bool {
        self.is_on_cpu.load(Relaxed)
    }

    /// The next command is not timed. With profiling on, AMD's runtime would time it all the same,
    /// and NVIDIA's if the program asks for its event.
    #[inline]
    pub fn stop_profiling(&self, queue: Queue<'_>) {
        #[cold]
        fn turn_off(known: &KnownQueue, queue: Queue<'_>) {
            let mut intake = known.intake.lock();
            // Another thread may be enqueueing a command that is timed.
            if intake.callers == 0 && known.can_turn_off.swap(false, Relaxed) {
                intake.is_turned_off = queue.set_profiling(false).is_ok();
            }
        }
        if self.can_turn_off.load(Relaxed) {
            turn_off(self, queue);
        }
    }

    /// The next command is timed. `intake` is this queue's.
    #[inline]
    pub fn resume_profiling(&self, intake: &mut Intake, queue: Queue<'_>) {
        if std::mem::take(&mut intake.is_turned_off) {
            self.can_turn_off
                .store(queue.set_profiling(true).is_ok(), Relaxed);
        }
    }

    pub fn keep_profiling(&self, intake: &mut Intake, queue: Queue<'_>) {
        self.resume_profiling(intake, queue);
        self.can_turn_off.store(false, Relaxed);
    }

    /// The program is about to set these properties itself, after which profiling stays on.
    pub fn set_properties(&self, queue: Queue<'_>, properties: u64) {
        let mut intake = self.intake.lock();
        self.keep_profiling(&mut intake, queue);
        if properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
            intake.unordered = true;
        }
    }
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            buckets: [const { Link::new() }; _],
            created: AtomicU64::new(0),
        }
    }
}

fn chain(first: &Link) -> impl Iterator<Item = &KnownQueue> {
    std::iter::successors(first.get(), |queue| queue.next.get()).map(Box::as_ref)
}

impl Queues {
    #[inline]
    pub fn created(&self) -> u64 {
        self.created.load(Relaxed)
    }

    pub fn all(&self) -> impl Iterator<Item = &KnownQueue> {
        self.buckets.iter().flat_map(chain)
    }

    #[inline]
    pub fn find(&self, queue: Queue<'_>) -> Option<&KnownQueue> {
        self.with_handle(queue.id())
    }

    pub fn of_event(&self, event: Event<'_>) -> Option<&KnownQueue> {
        self.with_handle(event.queue_id().ok()?)
    }

    #[inline]
    fn with_handle(&self, handle: usize) -> Option<&KnownQueue> {
        chain(self.bucket(handle)).find(|queue| queue.handle == handle)
    }

    #[inline]
    fn bucket(&self, handle: usize) -> &Link {
        &self.buckets[super::spread(handle, BUCKET_BITS)]
    }

    fn find_or_add(&self, handle: usize) -> &KnownQueue {
        let mut link = self.bucket(handle);
        loop {
            let queue = link.get_or_init(|| {
                Box::new(KnownQueue {
                    handle,
                    ..KnownQueue::default()
                })
            });
            if queue.handle == handle {
                return queue;
            }
            link = &queue.next;
        }
    }
}

impl Tracer {
    /// The queue that the program is enqueueing on, even if we did not see it being created.
    #[inline]
    pub(super) fn queue_in_use(&self, queue: Queue<'_>) -> Option<&KnownQueue> {
        let known = self.queues.find(queue);
        let known = known.filter(|known| known.references.load(Relaxed) > 0);
        known.or_else(|| self.open_queue(queue, false))
    }

    /// Starts following a new queue.
    #[cold]
    pub(super) fn open_queue(
        &self,
        queue: Queue<'_>,
        hides_profiling: bool,
    ) -> Option<&KnownQueue> {
        let properties = queue.properties().ok()?;
        let device = self.device(queue.device().ok()?);
        let out_of_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0;
        let index = self.queues.created.fetch_add(1, Relaxed);
        let id = self.session.recorder().map(|recorder| {
            recorder.queue(&recording::Queue {
                api: Api::OpenCl,
                device: device.id,
                index: Some(index),
                out_of_order,
                clock: Clock::Device(device.id),
            })
        });
        let id = id.unwrap_or_default();
        let identity = Identity {
            id,
            index,
            device,
            runtime: next(),
        };

        let known = self.queues.find_or_add(queue.id());
        let leftovers = known.has_commands();
        let mut intake = known.intake.lock();
        intake.identity = Some(identity);
        intake.unordered = out_of_order || leftovers;
        (intake.own_properties, intake.barrier, intake.is_turned_off) = (None, None, false);
        known.is_on_cpu.store(device.is_cpu, Relaxed);
        known.id.store(id.0, Relaxed);
        known.is_out_of_order.store(out_of_order, Relaxed);
        let can_turn_off = hides_profiling && device.vendor.can_stop_profiling();
        known.can_turn_off.store(can_turn_off, Relaxed);
        if intake.profiled_by_program {
            intake.visible_before = Some(HostTime::now());
        }
        intake.profiled_by_program =
            properties & CL_QUEUE_PROFILING_ENABLE != 0 && !hides_profiling;
        known.hides_profiling.store(hides_profiling, Relaxed);
        known.references.store(1, Relaxed);
        drop(intake);
        for observer in Session::observers() {
            observer.queue_created(self.session, queue, identity.names());
        }
        Some(known)
    }
}
