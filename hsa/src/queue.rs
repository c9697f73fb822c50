//! Queues whose packets pass through us on their way to the GPU.

use crate::error::{call, check};
use crate::sys::{self, hsa_agent_t, hsa_queue_t};
use crate::table::QueueErrorCallback;
use crate::{ApiTable, Packet, Packets, Result, Runtime};
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub trait Interceptor: Send + Sync {
    /// Puts what should run in place of `packet` into `out`; if that stays empty, the packet runs.
    ///
    /// ROCr holds the queue's lock meanwhile, so calls for one queue come in order and must not
    /// block. They may come on any thread. `index` is the packet's position in the queue.
    fn rewrite(&self, packet: &Packet, index: u64, out: &mut Packets);
}

/// The arguments of `hsa_queue_create`.
#[derive(Clone, Copy)]
pub struct QueueRequest {
    pub agent: hsa_agent_t,
    pub size: u32,
    pub kind: u32,
    pub on_error: QueueErrorCallback,
    pub data: *mut c_void,
    pub private_segment_size: u32,
    pub group_segment_size: u32,
}

/// The program decides when its queue ends, so dropping this does not destroy it. Drop it only
/// after the queue has been destroyed.
pub struct InterceptedQueue<I> {
    handle: *mut hsa_queue_t,
    interceptor: Arc<I>,
}

// SAFETY: the handle is only ever compared or handed back to ROCr.
unsafe impl<I: Interceptor> Send for InterceptedQueue<I> {}
// SAFETY: as above.
unsafe impl<I: Interceptor> Sync for InterceptedQueue<I> {}

impl<I: Interceptor> InterceptedQueue<I> {
    /// Creates the queue with time stamps on.
    ///
    /// # Safety
    /// `request` is valid for `hsa_queue_create` and not cooperative (that queue is shared, and
    /// ROCr would free it with its wrapper). The result outlives the queue.
    pub unsafe fn new(
        runtime: &Runtime,
        table: &ApiTable,
        request: QueueRequest,
        interceptor: Arc<I>,
    ) -> Result<Self> {
        let mut handle = std::ptr::null_mut();
        let context = Arc::as_ptr(&interceptor).cast_mut().cast();
        // SAFETY: the caller vouches for the request, and for `context` outliving the queue.
        unsafe {
            let created = (table.intercept_create)(
                request.agent,
                request.size,
                request.kind,
                request.on_error,
                request.data,
                request.private_segment_size,
                request.group_segment_size,
                &mut handle,
            );
            check("hsa_amd_queue_intercept_create", created)?;
            let registered = (table.intercept_register)(handle, Some(handler::<I>), context);
            check("hsa_amd_queue_intercept_register", registered)
                .and_then(|()| call!(runtime, hsa_amd_profiling_set_profiler_enabled(handle, 1)))
                .inspect_err(|_| _ = (table.original.queue_destroy)(handle))?;
        }
        Ok(Self {
            handle,
            interceptor,
        })
    }

    pub fn handle(&self) -> *mut hsa_queue_t {
        self.handle
    }

    pub fn interceptor(&self) -> &Arc<I> {
        &self.interceptor
    }
}

unsafe extern "C" fn handler<I: Interceptor>(
    packets: *const c_void,
    count: u64,
    first_index: u64,
    context: *mut c_void,
    write: sys::hsa_amd_queue_intercept_packet_writer,
) {
    let Some(write) = write else { return };
    for position in 0..count {
        // SAFETY: ROCr passes `count` packets, and the context that `InterceptedQueue` keeps alive.
        let (packet, interceptor) = unsafe {
            (
                &*packets.cast::<Packet>().add(position as usize),
                &*context.cast::<I>(),
            )
        };
        let mut out = Packets::new();
        let rewrite = || interceptor.rewrite(packet, first_index + position, &mut out);
        let rewritten = catch_unwind(AssertUnwindSafe(rewrite)).is_ok() && !out.is_empty();
        let out = if rewritten {
            &out[..]
        } else {
            std::slice::from_ref(packet)
        };
        // One call for the whole rewrite: when the ring is full, ROCr can put aside only one.
        // SAFETY: the writer copies the packets before it returns.
        unsafe { write(out.as_ptr().cast(), out.len() as u64) };
    }
}
