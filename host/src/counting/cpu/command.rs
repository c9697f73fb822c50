//! A closure as an OpenCL command.

use crate::os::guard;
use crate::trace::opencl::api::{self, *};
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::{Arc, OnceLock};

/// One reference to an event.
pub struct Event(pub Handle);

// SAFETY: OpenCL's event functions may be called from any thread.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    pub fn into_handle(self) -> Handle {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        unsafe { next().clReleaseEvent(self.0) };
    }
}

/// # Safety
/// `device` is null or alive.
pub unsafe fn is_cpu(device: Handle) -> bool {
    // SAFETY: the caller's promise, and a device's type is a bit field.
    let kind = unsafe { api::info::<u64>(Functions::clGetDeviceInfo, device, CL_DEVICE_TYPE) };
    kind.is_ok_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0)
}

/// The device of `queue`, if that is a CPU.
///
/// # Safety
/// `queue` is null or alive.
pub unsafe fn cpu_of(queue: Handle) -> Option<Handle> {
    // SAFETY: the caller's promise; a queue keeps its device alive.
    unsafe {
        let device = api::info(Functions::clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE);
        device.ok().filter(|&device| is_cpu(device))
    }
}

/// A wait list as OpenCL takes it.
pub fn wait_list(events: &[Handle]) -> (u32, *const Handle) {
    match events {
        [] => (0, null()),
        _ => (events.len() as u32, events.as_ptr()),
    }
}

/// What a command owns until it has run.
struct Job<F> {
    work: F,
    /// The command's own event. PoCL 3.1 crashes on failing a command whose event nobody holds.
    _event: Arc<OnceLock<Event>>,
}

/// Has a thread of the device call `work`, as an untraced command of `queue`. If an awaited event
/// fails, `work` is leaked: PoCL does not call back for a failed command.
///
/// # Safety
/// The queue and the wait list are as `clEnqueueNativeKernel` wants them.
pub unsafe fn enqueue<F: FnOnce() + Send + 'static>(
    queue: Handle,
    (count, waits): (u32, *const Handle),
    work: F,
) -> Result<Event, i32> {
    unsafe extern "C" fn run<F: FnOnce()>(arguments: *mut c_void) {
        // SAFETY: the runtime passes its copy of the pointer below, once.
        let job = unsafe { Box::from_raw(arguments.cast::<*mut Job<F>>().read_unaligned()) };
        guard((), job.work);
    }
    let held = Arc::new(OnceLock::new());
    let _event = Arc::clone(&held);
    let (job, mut event) = (Box::into_raw(Box::new(Job { work, _event })), null_mut());
    // SAFETY: the caller's promise. The box is taken back only if no command was made.
    unsafe {
        let status = next().clEnqueueNativeKernel(
            queue,
            run::<F> as *const c_void,
            (&raw const job).cast(),
            size_of_val(&job),
            0,
            null(),
            null(),
            count,
            waits,
            &mut event,
        );
        if status != CL_SUCCESS {
            drop(Box::from_raw(job));
            return Err(status);
        }
        next().clRetainEvent(event);
        held.get_or_init(|| Event(event));
    }
    Ok(Event(event))
}
