//! Writing packets of our own into a queue, and waiting for them.

use crate::error::{call, check};
use crate::sys::{self, hsa_queue_t};
use crate::{ApiTable, Batch, Error, Gpu, Packet, Result, Runtime, Signal};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Release};
use std::time::{Duration, Instant};

/// The smallest ring that ROCr makes. It has room for any one batch.
const SLOTS: u32 = 64;

/// A high-priority queue that the program knows nothing of. It keeps `T`, which its packets may
/// name, until it has been destroyed.
pub struct PrivateQueue<T> {
    runtime: Arc<Runtime>,
    handle: *mut hsa_queue_t,
    destroy: unsafe extern "C" fn(*mut hsa_queue_t) -> sys::hsa_status_t,
    done: Signal,
    owned: T,
}

// SAFETY: a queue may be used from any thread, and only `&mut self` writes to this one.
unsafe impl<T: Send> Send for PrivateQueue<T> {}

impl<T> PrivateQueue<T> {
    pub fn new(gpu: &Gpu, table: &ApiTable, owned: T) -> Result<Self> {
        let done = Signal::new(&gpu.runtime, 0)?;
        let (mut handle, data) = (std::ptr::null_mut(), std::ptr::null_mut());
        let (create, kind) = (table.original.queue_create, sys::HSA_QUEUE_TYPE_MULTI);
        // SAFETY: making the signal has shown that the runtime is open, and `handle` is writable.
        let status = unsafe { create(gpu.agent, SLOTS, kind, None, data, 0, 0, &mut handle) };
        check("hsa_queue_create", status)?;
        // SAFETY: the queue was just made. At normal priority it only answers later.
        let _ = unsafe {
            gpu.runtime
                .set_priority(handle, sys::HSA_AMD_QUEUE_PRIORITY_HIGH)
        };
        Ok(Self {
            runtime: gpu.runtime.clone(),
            handle,
            destroy: table.original.queue_destroy,
            done,
            owned,
        })
    }

    pub fn owned(&self) -> &T {
        &self.owned
    }

    /// Runs what `fill` appends, and waits for it for `limit` at most.
    pub fn run<E: From<Error>>(
        &mut self,
        limit: Duration,
        fill: impl for<'a> FnOnce(&'a T, &mut Batch<'a>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        if self.done.load().ok_or(Error::Closed)? != 0 {
            return Err(unanswered().into());
        }
        let mut batch = Batch::default();
        fill(&self.owned, &mut batch)?;
        // SAFETY: the queue is idle, and is destroyed before `owned` and `done`.
        Ok(unsafe { self.runtime.run(self.handle, batch, &self.done, limit) }?)
    }
}

impl<T> Drop for PrivateQueue<T> {
    fn drop(&mut self) {
        if self.runtime.is_open() {
            // SAFETY: the queue is ours.
            unsafe { (self.destroy)(self.handle) };
        }
    }
}

fn unanswered() -> Error {
    Error::Call {
        call: "waiting for the GPU",
        status: sys::HSA_STATUS_ERROR,
    }
}

impl Runtime {
    /// Runs `batch` on `queue`, and waits for it for `limit` at most.
    ///
    /// # Safety
    /// `queue` is alive and has room. After an error the GPU may still use `done` and all that
    /// `batch` names, so they must then outlive the queue.
    pub unsafe fn run<'a>(
        &self,
        queue: *mut hsa_queue_t,
        mut batch: Batch<'a>,
        done: &'a Signal,
        limit: Duration,
    ) -> Result<()> {
        let api = self.api()?;
        done.store(1);
        batch.report_to(done);
        // SAFETY: the caller's promise. The slots are ours once reserved, and the GPU reads none
        // before its first word says what it is.
        unsafe {
            let first = api.hsa_queue_add_write_index_relaxed(queue, batch.packets() as u64);
            let ring = (*queue).base_address.cast::<Packet>();
            for (index, packet) in (first..).zip(&batch.packets) {
                let slot = ring
                    .add((index % u64::from((*queue).size)) as usize)
                    .cast::<u32>();
                let words = std::ptr::from_ref(packet).cast::<u32>();
                slot.add(1).copy_from_nonoverlapping(words.add(1), 15);
                // A ring in the GPU's memory is write-combined, which only a full fence orders.
                std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
                AtomicU32::from_ptr(slot).store(*words, Release);
                api.hsa_signal_store_screlease((*queue).doorbell_signal, index as i64);
            }
        }
        let since = Instant::now();
        while done.load().ok_or(Error::Closed)? != 0 {
            done.wait_for_change(
                1,
                limit.checked_sub(since.elapsed()).ok_or_else(unanswered)?,
            );
        }
        Ok(())
    }

    /// Has the intercepted `queue` pass on the packets that are complete, and says how many it has
    /// passed on in all.
    ///
    /// # Safety
    /// `queue` is alive.
    pub unsafe fn pass_on(&self, queue: *const hsa_queue_t) -> Result<u64> {
        let api = self.api()?;
        // SAFETY: the caller's promise. An intercepted queue ignores the doorbell's value.
        unsafe {
            api.hsa_signal_store_screlease((*queue).doorbell_signal, 0);
            Ok(api.hsa_queue_load_read_index_scacquire(queue))
        }
    }

    /// # Safety
    /// `queue` is alive.
    pub unsafe fn set_priority(&self, queue: *mut hsa_queue_t, priority: u32) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self, hsa_amd_queue_set_priority(queue, priority)) }
    }

    /// Gives `queue` the priority and the compute units that `descriptor` asks for.
    ///
    /// # Safety
    /// `queue` is alive, and `hsa_amd_queue_create` has accepted `descriptor`.
    pub unsafe fn configure(
        &self,
        queue: *mut hsa_queue_t,
        descriptor: &sys::QueueDescriptor,
    ) -> Result<()> {
        let (mask, bits) = (descriptor.cu_mask, descriptor.cu_mask_bits);
        // SAFETY: the caller's promise.
        unsafe {
            self.set_priority(queue, descriptor.priority)?;
            if bits == 0 {
                return Ok(());
            }
            match call!(self, hsa_amd_queue_cu_set_mask(queue, bits, mask)) {
                // The process has a narrower mask of its own, which is no failure.
                Err(Error::Call {
                    status: CU_MASK_REDUCED,
                    ..
                }) => Ok(()),
                other => other,
            }
        }
    }
}

const CU_MASK_REDUCED: u32 = 44;
