//! Creating and releasing queues, with profiling turned on where the program cannot see it.

use super::api::{self, *};
use super::backlog::Reach;
use super::hook::{extension_hooks, hooks};
use super::queue::Queue;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

hooks! {
    9 clCreateCommandQueue(context: Handle, device: Handle, flags: u64, status: *mut i32) -> Handle {
        // SAFETY: the program's own arguments, with at most one more flag.
        unsafe {
            let call = |flags| next().clCreateCommandQueue(context, device, flags, status);
            create(flags, None, || call(flags | CL_QUEUE_PROFILING_ENABLE), || call(flags))
        }
    }

    123 clCreateCommandQueueWithProperties(context: Handle, device: Handle, list: *const u64,
        status: *mut i32) -> Handle
    {
        // SAFETY: the program's own arguments, or a list like its own.
        unsafe {
            create_from_list(list, |list| {
                next().clCreateCommandQueueWithProperties(context, device, list, status)
            })
        }
    }

    10 clRetainCommandQueue(handle: Handle) -> i32 {
        // SAFETY: the program's own argument.
        let status = unsafe { next().clRetainCommandQueue(handle) };
        if let (CL_SUCCESS, Some(queue)) = (status, Queue::find(handle)) {
            queue.references.fetch_add(1, Relaxed);
        }
        status
    }

    11 clReleaseCommandQueue(handle: Handle) -> i32 {
        // SAFETY: the program's own argument.
        let release = || unsafe { next().clReleaseCommandQueue(handle) };
        let was_last = |queue: &&Queue| {
            queue.references.try_update(AcqRel, Acquire, |count| count.checked_sub(1)) == Ok(1)
        };
        match Queue::find(handle).filter(was_last) {
            Some(queue) => {
                // SAFETY: the queue has not been released yet.
                unsafe { crate::counting::cl_amd::queue_released(handle) };
                queue.close(release)
            }
            None => release(),
        }
    }

    12 clGetCommandQueueInfo(handle: Handle, name: u32, size: usize, value: *mut c_void,
        size_out: *mut usize) -> i32
    {
        // SAFETY: the program's own arguments, and `value` holds the answer after a success.
        unsafe {
            let real = || next().clGetCommandQueueInfo(handle, name, size, value, size_out);
            let Some(queue) = Queue::find(handle) else {
                return real();
            };
            match name {
                CL_QUEUE_PROPERTIES => {
                    let status = real();
                    if status == CL_SUCCESS {
                        hide_flag(queue, value.cast());
                    }
                    status
                }
                CL_QUEUE_PROPERTIES_ARRAY => {
                    let own = queue.intake.lock().own_properties.clone();
                    let known = || next().clGetCommandQueueInfo(handle, name, 0, null_mut(), &mut 0);
                    match own {
                        Some(own) if known() == CL_SUCCESS => api::answer(&own, size, value, size_out),
                        _ => real(),
                    }
                }
                CL_QUEUE_REFERENCE_COUNT => {
                    // In some runtimes each event that we still hold counts.
                    queue.collect(Reach::All);
                    real()
                }
                _ => real(),
            }
        }
    }

    13 clSetCommandQueueProperty(handle: Handle, flags: u64, enable: u32, old: *mut u64) -> i32 {
        let queue = Queue::find(handle).filter(|_| super::trace::wanted());
        let keep = if queue.is_some() && enable == 0 { CL_QUEUE_PROFILING_ENABLE } else { 0 };
        // SAFETY: the program's own arguments, with at most one flag fewer.
        let status = unsafe { next().clSetCommandQueueProperty(handle, flags & !keep, enable, old) };
        if let (CL_SUCCESS, Some(queue)) = (status, queue) {
            // SAFETY: the runtime has just written it.
            unsafe { hide_flag(queue, old) };
            if flags & CL_QUEUE_PROFILING_ENABLE != 0 {
                queue.hides_profiling.store(enable == 0, Relaxed);
            }
            queue.intake.lock().unordered |= flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0;
        }
        status
    }
}

extension_hooks! {
    149 clCreateCommandQueueWithPropertiesKHR(context: Handle, device: Handle, list: *const u64,
        status: *mut i32) -> Handle
    {
        // SAFETY: the program's own arguments, or a list like its own.
        unsafe {
            create_from_list(list, |list| {
                next().clCreateCommandQueueWithPropertiesKHR(context, device, list, status)
            })
        }
    }
}

/// # Safety
/// `flags` is null or points to the queue's properties.
unsafe fn hide_flag(queue: &Queue, flags: *mut u64) {
    if !flags.is_null() && queue.hides_profiling.load(Relaxed) {
        // SAFETY: the caller's promise.
        unsafe { flags.write_unaligned(flags.read_unaligned() & !CL_QUEUE_PROFILING_ENABLE) };
    }
}

/// Creates a queue `with_profiling` if we need that. Otherwise, or if that fails, it is created
/// `as_asked`, so that any error is the one the program would have got.
///
/// # Safety
/// Both return null or a new queue.
unsafe fn create(
    flags: u64,
    own_properties: Option<Vec<u64>>,
    with_profiling: impl FnOnce() -> Handle,
    as_asked: impl FnOnce() -> Handle,
) -> Handle {
    super::attach();
    let add =
        flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE) == 0 && super::trace::wanted();
    let profiled = add.then(with_profiling).filter(|handle| !handle.is_null());
    let handle = profiled.unwrap_or_else(as_asked);
    // SAFETY: the caller's promise.
    if let Some(queue) = unsafe { Queue::open(handle, profiled.is_some()) } {
        queue.intake.lock().own_properties = profiled.and(own_properties);
    }
    handle
}

/// # Safety
/// `list` is null, or pairs of key and value followed by a 0. `call` returns null or a new queue.
unsafe fn create_from_list(list: *const u64, call: impl Fn(*const u64) -> Handle) -> Handle {
    let mut own = Vec::new();
    // SAFETY: the caller's promise.
    unsafe {
        while !list.is_null() && *list.add(own.len()) != 0 {
            own.extend(*list.add(own.len()).cast::<[u64; 2]>());
        }
    }
    let mut ours = own.clone();
    let key = u64::from(CL_QUEUE_PROPERTIES);
    let at = own
        .iter()
        .step_by(2)
        .position(|other| *other == key)
        .map(|pair| 2 * pair + 1);
    let flags = at.map_or(0, |at| own[at]);
    match at {
        Some(at) => ours[at] |= CL_QUEUE_PROFILING_ENABLE,
        None => ours.extend([key, CL_QUEUE_PROFILING_ENABLE]),
    }
    ours.push(0);
    if !list.is_null() {
        own.push(0);
    }
    // SAFETY: the caller's promise.
    unsafe { create(flags, Some(own), || call(ours.as_ptr()), || call(list)) }
}
