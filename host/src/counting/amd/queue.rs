//! Intercepted queues: every dispatch packet is sent on to whoever uses the counters.

use super::collector::Collector;
use super::kernels::Owner;
use super::lane::Lane;
use super::launches::Origin;
use super::{Attachment, Gpu};
use parking_lot::{Mutex, RwLock};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavemeter_hsa::sys::{HSA_QUEUE_TYPE_COOPERATIVE, hsa_queue_t};
use wavemeter_hsa::{
    ApiTable, InterceptedQueue, Interceptor, Packet, Packets, QueueId, QueueRequest,
};
use wavemeter_perfcounters::Place;

#[derive(Default)]
pub struct Queues(RwLock<Vec<InterceptedQueue<Queue>>>);

pub struct Queue {
    attachment: &'static Attachment,
    gpu: &'static Gpu,
    id: QueueId,
    counting: Option<(Arc<Collector>, Arc<Lane>)>,
    /// Who reserved which slots. ROCr may show us a packet on any thread that rings the doorbell,
    /// so the thread that we are called on says nothing.
    claims: Mutex<VecDeque<(Range<u64>, Origin)>>,
}

impl Attachment {
    /// Creates the queue that the program asks for, with us in it.
    ///
    /// # Safety
    /// `request` holds the program's arguments.
    pub(super) unsafe fn intercept(
        &'static self,
        table: &ApiTable,
        request: QueueRequest,
    ) -> Option<*mut hsa_queue_t> {
        static CREATED: AtomicU64 = AtomicU64::new(0);
        let gpu = self
            .gpu(request.agent)
            .filter(|_| request.kind != HSA_QUEUE_TYPE_COOPERATIVE)?;
        let id = QueueId(CREATED.fetch_add(1, Relaxed) + 1);
        let counting = gpu
            .collector()
            .and_then(|collector| match collector.add_lane(id) {
                Ok(lane) => Some((collector, lane)),
                Err(error) => {
                    // Its kernels would run beside the counted ones, so nothing can be counted.
                    gpu.warn_not_counted(&error);
                    gpu.stop_counting();
                    None
                }
            });
        let queue = Arc::new(Queue {
            attachment: self,
            gpu,
            id,
            counting,
            claims: Mutex::default(),
        });
        self.unfired.offer_one(&self.agents);
        // SAFETY: the request is not cooperative, and the list keeps the result until the program
        // has destroyed the queue.
        let queue =
            unsafe { InterceptedQueue::new(self.agents.runtime(), table, request, queue) }.ok()?;
        let handle = queue.handle();
        self.queues.0.write().push(queue);
        Some(handle)
    }
}

impl Queues {
    pub fn remove(&self, handle: *mut hsa_queue_t) -> Option<InterceptedQueue<Queue>> {
        let mut queues = self.0.write();
        let position = queues.iter().position(|queue| queue.handle() == handle)?;
        Some(queues.swap_remove(position))
    }

    /// The queue, if its packets are of interest.
    pub fn watched(&self, handle: *const hsa_queue_t) -> Option<Arc<Queue>> {
        let queues = self.0.read();
        let queue = queues
            .iter()
            .find(|queue| std::ptr::eq(queue.handle(), handle))?;
        let queue = queue.interceptor();
        queue.is_watched().then(|| queue.clone())
    }
}

impl Queue {
    pub fn wait_for_room(&self, ring_slots: u32) {
        if let Some((collector, lane)) = &self.counting {
            collector.wait_for_room(lane, ring_slots);
        }
    }

    /// The calling thread is about to write these slots.
    pub fn claim(&self, slots: Range<u64>) {
        self.claims.lock().push_back((slots, Origin::here()));
    }

    fn is_watched(&self) -> bool {
        self.counting.is_some() || self.gpu.windows.get().is_some()
    }

    fn origin(&self, index: u64) -> Origin {
        let mut claims = self.claims.lock();
        while claims
            .pop_front_if(|(slots, _)| slots.end <= index)
            .is_some()
        {}
        let claim = claims.iter().find(|(slots, _)| slots.contains(&index));
        claim.map_or_else(Origin::here, |(_, origin)| *origin)
    }
}

impl Interceptor for Queue {
    fn rewrite(&self, packet: &Packet, index: u64, out: &mut Packets) {
        if !self.is_watched() {
            return;
        }
        let origin = self.origin(index);
        let Some(dispatch) = packet.as_dispatch() else {
            return;
        };
        let kernel = self.attachment.kernels.find(dispatch.kernel_object);
        if let Some((collector, lane)) = &self.counting {
            collector.submit(lane, packet, &dispatch, kernel, origin, out);
        } else if let Some(windows) = self.gpu.windows.get() {
            let place = Place {
                hardware_queue: self.id.0 as usize,
                command_queue: origin.writer,
            };
            match kernel.is_some_and(|kernel| kernel.owner == Owner::Wavemeter) {
                true => windows.replace_marker(packet, dispatch.grid_size_x, place, out),
                false => windows.pass_dispatch(packet, place, out),
            }
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let Some((collector, lane)) = &self.counting {
            collector.remove_lane(lane);
        }
    }
}
