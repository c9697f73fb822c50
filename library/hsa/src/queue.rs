//! Queues whose packets pass through us on their way to the GPU.

use crate::error::{call, check};
use crate::sys::{self, hsa_agent_t, hsa_queue_t};
use crate::table::QueueErrorCallback;
use crate::{ApiTable, Batch, Packet, Result, Runtime};
use std::any::Any;
use std::ffi::c_void;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// Its packets can name only what it owns, and so what outlives the queue.
pub trait Rewriter: Send + Sync {
    /// Puts what should run in place of `packet` into `out`; if that stays empty, the packet runs.
    ///
    /// ROCr holds the queue's lock meanwhile, so calls for one queue come in order and must not
    /// block. They may come on any thread. `index` is the packet's position in the queue.
    fn rewrite<'a>(&'a self, packet: &Packet, index: u64, out: &mut Batch<'a>);

    /// One doorbell has announced several `packets`. Says how many of them, at least one, may go to
    /// the GPU now, and may wait a limited time for that. All but the last piece must fit its ring.
    fn next_piece(&self, packets: Range<u64>) -> u64;

    /// A method has panicked, and the packets run as the program sent them.
    fn panicked(&self, panic: Box<dyn Any + Send>);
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

impl QueueRequest {
    /// The same queue as `hsa_amd_queue_create` makes of a descriptor, but with its ring in host
    /// memory. [`Runtime::configure`] does the rest. `None` unless it is a compute queue.
    pub fn of(agent: hsa_agent_t, descriptor: &sys::QueueDescriptor) -> Option<Self> {
        (descriptor.engine == sys::QueueDescriptor::COMPUTE_ENGINE).then_some(Self {
            agent,
            size: descriptor.ring_bytes / size_of::<Packet>() as u32,
            kind: descriptor.kind,
            on_error: descriptor.on_error,
            data: descriptor.data,
            private_segment_size: descriptor.private_segment_size,
            group_segment_size: u32::MAX,
        })
    }
}

/// The program decides when its queue ends, so dropping this does not destroy it. Drop it only
/// after the queue has been destroyed.
pub struct InterceptedQueue<I> {
    handle: *mut hsa_queue_t,
    interceptor: Arc<I>,
}

// SAFETY: the handle is only ever compared or handed back to ROCr.
unsafe impl<I: Rewriter> Send for InterceptedQueue<I> {}
// SAFETY: as above.
unsafe impl<I: Rewriter> Sync for InterceptedQueue<I> {}

impl<I: Rewriter> InterceptedQueue<I> {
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
        // SAFETY: the caller vouches for the request, and for the result outliving the queue.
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
            Self::join(runtime, table, handle, interceptor)
                .inspect_err(|_| _ = (table.original.queue_destroy)(handle))
        }
    }

    /// Gets in front of the other tool that intercepts `handle`. It fails on a plain queue.
    ///
    /// # Safety
    /// `handle` is alive and not in use yet, and the result outlives it.
    pub unsafe fn join(
        runtime: &Runtime,
        table: &ApiTable,
        handle: *mut hsa_queue_t,
        interceptor: Arc<I>,
    ) -> Result<Self> {
        let context = Arc::as_ptr(&interceptor).cast_mut().cast();
        // SAFETY: the caller's promise. Registering cannot be undone, so it comes last.
        unsafe {
            call!(runtime, hsa_amd_profiling_set_profiler_enabled(handle, 1))?;
            let registered = (table.intercept_register)(handle, Some(handler::<I>), context);
            check("hsa_amd_queue_intercept_register", registered)?;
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

unsafe extern "C" fn handler<I: Rewriter>(
    packets: *const c_void,
    count: u64,
    first_index: u64,
    context: *mut c_void,
    write: sys::hsa_amd_queue_intercept_packet_writer,
) {
    let Some(write) = write else { return };
    // SAFETY: ROCr passes `count` packets, and the context that `InterceptedQueue` keeps alive.
    let (packets, interceptor) = unsafe {
        (
            std::slice::from_raw_parts(packets.cast::<Packet>(), count as usize),
            &*context.cast::<I>(),
        )
    };
    let report = |panic| _ = catch_unwind(AssertUnwindSafe(|| interceptor.panicked(panic)));
    let rewritten = |packet: &Packet, index| {
        let mut out = Batch::default();
        let rewrite = || interceptor.rewrite(packet, index, &mut out);
        if let Err(panic) = catch_unwind(AssertUnwindSafe(rewrite)) {
            out.packets.clear();
            report(panic);
        }
        if out.packets.is_empty() {
            out.pass(*packet);
        }
        out.packets
    };
    // SAFETY: the writer copies the packets before it returns.
    let write = |out: &[Packet]| unsafe { write(out.as_ptr().cast(), out.len() as u64) };
    if let [only] = packets {
        return write(&rewritten(only, first_index));
    }
    // ROCr 7 passes all that a doorbell announces. Each piece takes one call, since ROCr can put
    // aside only one call's packets when the ring is full.
    let (mut rest, mut index) = (packets, first_index);
    while !rest.is_empty() {
        let all = rest.len() as u64;
        let length = catch_unwind(AssertUnwindSafe(|| {
            interceptor.next_piece(index..index + all)
        }));
        let length = length
            .map_err(report)
            .map_or(all, |length| length.clamp(1, all));
        let piece;
        (piece, rest) = rest.split_at(length as usize);
        let each = piece.iter().zip(index..);
        write(&Vec::from_iter(
            each.flat_map(|(packet, index)| rewritten(packet, index)),
        ));
        index += length;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::RefCell;

    /// Follows the packet at index 8 with a barrier, and gives up on the one at 9.
    #[derive(Default)]
    struct Moody(std::sync::OnceLock<String>);

    impl Rewriter for Moody {
        fn next_piece(&self, _: Range<u64>) -> u64 {
            2
        }

        fn panicked(&self, panic: Box<dyn Any + Send>) {
            self.0.set(*panic.downcast().unwrap()).unwrap();
        }

        fn rewrite(&self, packet: &Packet, index: u64, out: &mut Batch<'_>) {
            if index >= 8 {
                out.pass(*packet);
                out.pass(Packet::barrier());
            }
            assert_ne!(index, 9);
        }
    }

    #[test]
    fn a_batch_is_written_in_order_with_one_call_for_each_piece_and_a_panic_is_reported() {
        thread_local!(static WRITES: RefCell<Vec<Vec<u64>>> = RefCell::default());
        unsafe extern "C" fn write(packets: *const c_void, count: u64) {
            // SAFETY: the handler passes that many packets.
            let packets: &[Packet] =
                unsafe { std::slice::from_raw_parts(packets.cast(), count as usize) };
            let signals = packets
                .iter()
                .map(|packet| packet.completion_signal().handle);
            WRITES.with_borrow_mut(|writes| writes.push(signals.collect()));
        }
        let batch =
            [1, 2, 3].map(|handle| Packet::barrier().completing(sys::hsa_signal_t { handle }));
        let interceptor = Moody::default();
        let context = std::ptr::from_ref(&interceptor).cast_mut().cast();
        // SAFETY: three packets, and the interceptor that the handler is made for.
        unsafe { handler::<Moody>(batch.as_ptr().cast(), 3, 7, context, Some(write)) };
        assert_eq!(WRITES.take(), [&[1, 2, 0][..], &[3]]);
        assert!(interceptor.0.get().unwrap().contains("left != right"));
    }
}
