//! Getting into the queues that the program makes, beside any other tool that is in them too.

use super::gpu::Use;
use super::queue::HardwareQueue;
use super::{Attachment, Gpu, intercepts_queues};
use std::ffi::c_void;
use std::path::PathBuf;
use std::sync::Arc;
use wavemeter_hsa::sys::{HSA_QUEUE_TYPE_COOPERATIVE, QueueDescriptor, hsa_agent_t, hsa_queue_t};
use wavemeter_hsa::{InterceptedQueue, QueueRequest, Result, library_at};
use wavemeter_locks::{RwLock, rank};

const SDK_HAS_IT: &str = "rocprofiler-sdk, which PyTorch loads, does not share it. Set \
    ROCPROFILER_QUEUE_INTERPOSITION=0, or use --pmc-interval";

type Intercepted = InterceptedQueue<HardwareQueue>;

#[derive(Default)]
pub struct Queues(RwLock<rank::HardwareQueues, Vec<Intercepted>>);

impl Queues {
    pub fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }

    fn add(&self, queue: Intercepted) -> *mut hsa_queue_t {
        self.0.write().push_mut(queue).handle()
    }
}

/// A queue that the program is destroying. Drop it afterwards, as its packets name our signals.
pub struct Leaving {
    queue: Option<Intercepted>,
    may_survive: bool,
}

impl Drop for Leaving {
    fn drop(&mut self) {
        if let Some(queue) = self.queue.take_if(|_| self.may_survive) {
            queue.interceptor().retire();
            std::mem::forget(queue);
        }
    }
}

impl Attachment {
    /// The file of a tool before us that makes or destroys queues, as rocprofiler-sdk does.
    fn other_tool(&self) -> Option<PathBuf> {
        let earlier = &self.table.original;
        let entries: [*const c_void; 2] = [earlier.queue_create as _, earlier.queue_destroy as _];
        let is_foreign = |entry: &*const c_void| !self.agents.runtime().defines(*entry);
        Some(library_at(entries.into_iter().find(is_foreign)?).unwrap_or_default())
    }

    /// Under a plan the `cl_amd` functions are refused, so only a collector needs the packets.
    fn needs_packets(&'static self, gpu: &'static Gpu) -> bool {
        intercepts_queues(gpu.session)
            && (gpu.session.plan().is_none() || matches!(gpu.planned_use(self), Use::EachLaunch(_)))
    }

    /// In place of `hsa_queue_create`. After `None` the caller makes that call, and then tells
    /// [`Self::queue_made`].
    ///
    /// # Safety
    /// `request` holds the program's arguments.
    pub unsafe fn make_queue(&'static self, request: QueueRequest) -> Option<*mut hsa_queue_t> {
        let gpu = self.gpu(request.agent)?;
        if request.kind == HSA_QUEUE_TYPE_COOPERATIVE
            || self.other_tool().is_some()
            || !self.needs_packets(gpu)
        {
            return None;
        }
        // SAFETY: the caller's promise.
        let made = HardwareQueue::new(self, gpu, request.size)
            .and_then(|ours| unsafe { self.intercept(request, ours) });
        // After a failure, the program's own call shows whether the request was at fault.
        Some(self.queues.add(made.ok()?))
    }

    /// # Safety
    /// `request` is valid, and the result is listed or its queue destroyed.
    unsafe fn intercept(
        &self,
        request: QueueRequest,
        ours: Arc<HardwareQueue>,
    ) -> Result<Intercepted> {
        self.unfired.offer_one(&self.agents);
        // SAFETY: the caller's promise; no caller passes a cooperative request.
        unsafe { InterceptedQueue::new(self.agents.runtime(), self.table, request, ours) }
    }

    /// The program's call has made `queue`. Returns the one that the program is to get.
    ///
    /// # Safety
    /// `queue` was made for `request`, from `descriptor` if there is one, and is not in use yet.
    pub unsafe fn queue_made(
        &'static self,
        queue: *mut hsa_queue_t,
        request: QueueRequest,
        descriptor: Option<&QueueDescriptor>,
    ) -> *mut hsa_queue_t {
        let Some(gpu) = self.gpu(request.agent) else {
            return queue;
        };
        if let Use::OverTime(sampling) = gpu.planned_use(self) {
            // SAFETY: the caller's promise.
            if let Err(error) = unsafe { sampling.switch_on(queue) } {
                gpu.session.warn(format!(
                    "the SQ counters over time miss one queue's kernels: {error}"
                ));
            }
        } else if request.kind == HSA_QUEUE_TYPE_COOPERATIVE {
            gpu.cooperative_queue_made();
        } else if self.needs_packets(gpu) {
            // SAFETY: the caller's promise.
            match unsafe { self.take_over(gpu, queue, request, descriptor) } {
                Ok(Some(ours)) => return self.queues.add(ours),
                Ok(None) => gpu.missed_queue(&SDK_HAS_IT),
                Err(error) => gpu.missed_queue(&error),
            }
        }
        queue
    }

    /// Joins the other tool in `queue` if that is intercepted, and else replaces it.
    ///
    /// # Safety
    /// As for [`Self::queue_made`], and the result is listed.
    unsafe fn take_over(
        &'static self,
        gpu: &'static Gpu,
        queue: *mut hsa_queue_t,
        request: QueueRequest,
        descriptor: Option<&QueueDescriptor>,
    ) -> Result<Option<Intercepted>> {
        let (runtime, destroy) = (self.agents.runtime(), self.table.original.queue_destroy);
        let ours = HardwareQueue::new(self, gpu, request.size)?;
        let other_tool = self.other_tool();
        // SAFETY: the caller's promise. Exactly one of the two queues is destroyed, unused.
        unsafe {
            if let Ok(joined) = InterceptedQueue::join(runtime, self.table, queue, ours.clone()) {
                return Ok(Some(joined));
            }
            // Once the SDK traces, it keeps the write index of every queue to itself, and hands it
            // over only at a hardware doorbell. An intercepted queue has none, and would hang.
            let is_sdk = |tool: &PathBuf| tool.to_string_lossy().contains("librocprofiler-sdk");
            if other_tool.as_ref().is_some_and(is_sdk) {
                return Ok(None);
            }
            let replacement = self.intercept(request, ours)?;
            let configured = descriptor.map(|asked| runtime.configure(replacement.handle(), asked));
            if let Some(Err(error)) = configured {
                destroy(replacement.handle());
                return Err(error);
            }
            destroy(queue);
            if let Some(tool) = other_tool.filter(|_| gpu.session.plan().is_some()) {
                gpu.session.warn(format!(
                    "{} cannot share its queues, so wavemeter counts on queues of its own. If that \
                     tool watches queues, it sees no kernels; use the two in separate runs.",
                    tool.display()
                ));
            }
            Ok(Some(replacement))
        }
    }

    /// The program has made queues with descriptors that we cannot read.
    pub fn queues_unknown(&'static self, agent: hsa_agent_t, version: u16) {
        let Some(gpu) = self.gpu(agent) else { return };
        let cause = format!("hsa_amd_queue_create was given version {version}; update wavemeter");
        match gpu.planned_use(self) {
            Use::OverTime(_) => gpu.session.warn(format!(
                "the SQ counters over time miss some kernels: {cause}"
            )),
            _ => gpu.missed_queue(&cause),
        }
    }

    /// Call it before the queue is destroyed, as its address may be reused at once.
    pub fn queue_leaving(&self, handle: *mut hsa_queue_t) -> Leaving {
        let mut queues = self.queues.0.write();
        let position = queues.iter().position(|queue| queue.handle() == handle);
        Leaving {
            queue: position.map(|position| queues.swap_remove(position)),
            // rocprofiler-sdk reports success for a queue that it does not know, and destroys nothing.
            may_survive: self.other_tool().is_some(),
        }
    }

    /// The calling thread has reserved `count` slots from `first` on.
    ///
    /// # Safety
    /// `handle` is alive.
    #[inline]
    pub unsafe fn slots_reserved(&self, handle: *const hsa_queue_t, first: u64, count: u64) {
        let queues = self.queues.0.read();
        let queue = queues
            .iter()
            .find(|queue| std::ptr::eq(queue.handle(), handle));
        let queue = queue.map(|queue| queue.interceptor().clone());
        drop(queues);
        // SAFETY: the caller's promise.
        queue.inspect(|queue| unsafe { queue.reserved(handle, first..first + count) });
    }
}
