//! Every call that enqueues a command, and what we record of it.

use super::api::{self, *};
use super::hook::{extension_hooks, hooks};
use super::trace::{Work, trace};
use crate::counting::cpu;
use std::ffi::c_void;
use std::ptr::null_mut;
use wavemeter_activity::{Kind, byte_count};
use wavemeter_recording::Geometry;

/// A pointer that we only pass on.
type Ptr = *const c_void;
/// An array with an element for each dimension.
type Sizes = *const usize;

/// Hooks calls of the usual shape: a queue, the listed parameters, a wait list and an event.
macro_rules! commands {
    ($hooks:ident: $($slot:literal $name:ident($($arg:ident: $type:ty),*) => $work:expr;)*) => {
        $hooks! {$(
            $slot $name(queue: Handle, $($arg: $type,)* waits: u32, wait_list: *const Handle,
                event: *mut Handle) -> i32
            {
                // SAFETY: the program's own arguments, but for the event, which `trace` supplies.
                unsafe {
                    trace(queue, event, || $work, |event| {
                        next().$name(queue, $($arg,)* waits, wait_list, event)
                    })
                }
            }
        )*}
    };
}

/// Like [`commands`], for launches, which a CPU device's counters may give another wait list.
macro_rules! launches {
    ($($slot:literal $name:ident($($arg:ident: $type:ty),*) => $kind:expr, $geometry:expr;)*) => {
        hooks! {$(
            $slot $name(queue: Handle, kernel: Handle, $($arg: $type,)* waits: u32,
                wait_list: *const Handle, event: *mut Handle) -> i32
            {
                // SAFETY: the program's own arguments, or our replacements for the last three.
                unsafe {
                    let call = |(waits, wait_list), event| {
                        next().$name(queue, kernel, $($arg,)* waits, wait_list, event)
                    };
                    trace(queue, event, || Work::launch($kind, kernel, $geometry), |event| {
                        cpu::launch(queue, kernel, || $geometry, (waits, wait_list), event, call)
                    })
                }
            }
        )*}
    };
}

launches! {
    59 clEnqueueNDRangeKernel(dimensions: u32, offset: Sizes, global: Sizes, local: Sizes)
        => Kind::KERNEL, geometry(dimensions, global, local);
    60 clEnqueueTask() => Kind::TASK, Geometry { grid: [1; 3], workgroup: [1; 3] };
}

commands! { hooks:
    61 clEnqueueNativeKernel(function: Ptr, arguments: Ptr, size: usize, count: u32, objects: Ptr,
        places: Ptr)
        => Work::of(Kind::NATIVE_KERNEL);

    48 clEnqueueReadBuffer(buffer: Handle, blocking: u32, offset: usize, size: usize, to: Ptr)
        => Work::of(Kind::READ_BUFFER).size(size).blocking(blocking);
    49 clEnqueueWriteBuffer(buffer: Handle, blocking: u32, offset: usize, size: usize, from: Ptr)
        => Work::of(Kind::WRITE_BUFFER).size(size).blocking(blocking);
    50 clEnqueueCopyBuffer(from: Handle, to: Handle, from_offset: usize, to_offset: usize,
        size: usize)
        => Work::of(Kind::COPY_BUFFER).size(size);
    102 clEnqueueFillBuffer(buffer: Handle, pattern: Ptr, pattern_size: usize, offset: usize,
        size: usize)
        => Work::of(Kind::FILL_BUFFER).size(size);
    86 clEnqueueReadBufferRect(buffer: Handle, blocking: u32, origin: Sizes, host_origin: Sizes,
        region: Sizes, row: usize, slice: usize, host_row: usize, host_slice: usize, to: Ptr)
        => Work::of(Kind::READ_BUFFER_RECT).bytes(volume(region, 1)).blocking(blocking);
    87 clEnqueueWriteBufferRect(buffer: Handle, blocking: u32, origin: Sizes, host_origin: Sizes,
        region: Sizes, row: usize, slice: usize, host_row: usize, host_slice: usize, from: Ptr)
        => Work::of(Kind::WRITE_BUFFER_RECT).bytes(volume(region, 1)).blocking(blocking);
    88 clEnqueueCopyBufferRect(from: Handle, to: Handle, from_origin: Sizes, to_origin: Sizes,
        region: Sizes, from_row: usize, from_slice: usize, to_row: usize, to_slice: usize)
        => Work::of(Kind::COPY_BUFFER_RECT).bytes(volume(region, 1));

    51 clEnqueueReadImage(image: Handle, blocking: u32, origin: Sizes, region: Sizes, row: usize,
        slice: usize, to: Ptr)
        => Work::of(Kind::READ_IMAGE).bytes(pixels(image, region)).blocking(blocking);
    52 clEnqueueWriteImage(image: Handle, blocking: u32, origin: Sizes, region: Sizes, row: usize,
        slice: usize, from: Ptr)
        => Work::of(Kind::WRITE_IMAGE).bytes(pixels(image, region)).blocking(blocking);
    53 clEnqueueCopyImage(from: Handle, to: Handle, from_origin: Sizes, to_origin: Sizes,
        region: Sizes)
        => Work::of(Kind::COPY_IMAGE).bytes(pixels(from, region));
    54 clEnqueueCopyImageToBuffer(image: Handle, buffer: Handle, origin: Sizes, region: Sizes,
        offset: usize)
        => Work::of(Kind::COPY_IMAGE_TO_BUFFER).bytes(pixels(image, region));
    55 clEnqueueCopyBufferToImage(buffer: Handle, image: Handle, offset: usize, origin: Sizes,
        region: Sizes)
        => Work::of(Kind::COPY_BUFFER_TO_IMAGE).bytes(pixels(image, region));
    103 clEnqueueFillImage(image: Handle, colour: Ptr, origin: Sizes, region: Sizes)
        => Work::of(Kind::FILL_IMAGE).bytes(pixels(image, region));

    58 clEnqueueUnmapMemObject(object: Handle, mapped: Ptr) => Work::of(Kind::UNMAP);
    104 clEnqueueMigrateMemObjects(count: u32, objects: Ptr, flags: u64) => Work::of(Kind::MIGRATE);
    105 clEnqueueMarkerWithWaitList() => Work::of(Kind::MARKER);
    106 clEnqueueBarrierWithWaitList() => Work::of(Kind::BARRIER);

    128 clEnqueueSVMFree(count: u32, pointers: Ptr, free: Ptr, data: Ptr)
        => Work::of(Kind::SVM_FREE);
    129 clEnqueueSVMMemcpy(blocking: u32, to: Ptr, from: Ptr, size: usize)
        => Work::of(Kind::SVM_MEMCPY).size(size).blocking(blocking);
    130 clEnqueueSVMMemFill(to: Ptr, pattern: Ptr, pattern_size: usize, size: usize)
        => Work::of(Kind::SVM_MEMFILL).size(size);
    131 clEnqueueSVMMap(blocking: u32, flags: u64, pointer: Ptr, size: usize)
        => Work::of(Kind::SVM_MAP).size(size).blocking(blocking);
    132 clEnqueueSVMUnmap(pointer: Ptr) => Work::of(Kind::SVM_UNMAP);
    139 clEnqueueSVMMigrateMem(count: u32, pointers: Ptr, sizes: Sizes, flags: u64)
        => Work::of(Kind(0x120E));

    72 clEnqueueAcquireGLObjects(count: u32, objects: Ptr) => Work::of(Kind::ACQUIRE_GL_OBJECTS);
    73 clEnqueueReleaseGLObjects(count: u32, objects: Ptr) => Work::of(Kind::RELEASE_GL_OBJECTS);
    120 clEnqueueAcquireEGLObjectsKHR(count: u32, objects: Ptr) => Work::of(Kind(0x202D));
    121 clEnqueueReleaseEGLObjectsKHR(count: u32, objects: Ptr) => Work::of(Kind(0x202E));
}

// Slot 149 is `clCreateCommandQueueWithPropertiesKHR`, and 150 the command buffers below.
commands! { extension_hooks:
    151 clEnqueueWaitSemaphoresKHR(count: u32, semaphores: Ptr, payloads: Ptr)
        => Work::of(Kind(0x2042));
    152 clEnqueueSignalSemaphoresKHR(count: u32, semaphores: Ptr, payloads: Ptr)
        => Work::of(Kind(0x2043));
    153 clEnqueueAcquireExternalMemObjectsKHR(count: u32, objects: Ptr) => Work::of(Kind(0x2047));
    154 clEnqueueReleaseExternalMemObjectsKHR(count: u32, objects: Ptr) => Work::of(Kind(0x2048));
    155 clEnqueueMigrateMemObjectEXT(count: u32, objects: Ptr, flags: u64)
        => Work::of(Kind::MIGRATE);
    156 clEnqueueCopyBufferP2PAMD(from: Handle, to: Handle, from_offset: usize, to_offset: usize,
        size: usize)
        => Work::of(Kind::COPY_BUFFER).size(size);
    // Intel's unified memory is its counterpart of SVM.
    157 clEnqueueMemcpyINTEL(blocking: u32, to: Ptr, from: Ptr, size: usize)
        => Work::of(Kind::SVM_MEMCPY).size(size).blocking(blocking);
    158 clEnqueueMemFillINTEL(to: Ptr, pattern: Ptr, pattern_size: usize, size: usize)
        => Work::of(Kind::SVM_MEMFILL).size(size);
    159 clEnqueueMemsetINTEL(to: Ptr, value: i32, size: usize)
        => Work::of(Kind::SVM_MEMFILL).size(size);
    160 clEnqueueMigrateMemINTEL(pointer: Ptr, size: usize, flags: u64)
        => Work::of(Kind(0x120E)).size(size);
    161 clEnqueueMemAdviseINTEL(pointer: Ptr, size: usize, advice: u32) => Work::of(Kind(0x4207));
}

hooks! {
    56 clEnqueueMapBuffer(queue: Handle, buffer: Handle, blocking: u32, flags: u64, offset: usize,
        size: usize, waits: u32, wait_list: *const Handle, event: *mut Handle,
        status: *mut i32) -> Handle
    {
        let work = || Work::of(Kind::MAP_BUFFER).size(size).blocking(blocking);
        // SAFETY: the program's own arguments, but for the two that `trace_map` supplies.
        unsafe {
            trace_map(queue, event, status, work, |event, status| {
                next().clEnqueueMapBuffer(
                    queue, buffer, blocking, flags, offset, size, waits, wait_list, event, status,
                )
            })
        }
    }

    57 clEnqueueMapImage(queue: Handle, image: Handle, blocking: u32, flags: u64, origin: Sizes,
        region: Sizes, row: *mut usize, slice: *mut usize, waits: u32, wait_list: *const Handle,
        event: *mut Handle, status: *mut i32) -> Handle
    {
        // SAFETY: the program's own arguments, but for the two that `trace_map` supplies.
        unsafe {
            let work = || Work::of(Kind::MAP_IMAGE).bytes(pixels(image, region)).blocking(blocking);
            trace_map(queue, event, status, work, |event, status| {
                next().clEnqueueMapImage(
                    queue, image, blocking, flags, origin, region, row, slice, waits, wait_list,
                    event, status,
                )
            })
        }
    }

    62 clEnqueueMarker(queue: Handle, event: *mut Handle) -> i32 {
        // SAFETY: the program's own arguments, or the event that `trace` supplies.
        unsafe {
            let call = |event| next().clEnqueueMarker(queue, event);
            if event.is_null() {
                // Most runtimes refuse this, and would not if we supplied an event.
                trace_eventless(queue, Kind::MARKER, || call(event))
            } else {
                trace(queue, event, || Work::of(Kind::MARKER), call)
            }
        }
    }

    63 clEnqueueWaitForEvents(queue: Handle, count: u32, events: *const Handle) -> i32 {
        // SAFETY: the program's own arguments.
        unsafe {
            trace_eventless(queue, Kind::BARRIER, || {
                next().clEnqueueWaitForEvents(queue, count, events)
            })
        }
    }

    64 clEnqueueBarrier(queue: Handle) -> i32 {
        // SAFETY: the program's own argument.
        unsafe { trace_eventless(queue, Kind::BARRIER, || next().clEnqueueBarrier(queue)) }
    }
}

extension_hooks! {
    150 clEnqueueCommandBufferKHR(count: u32, queues: Ptr, buffer: Handle, waits: u32,
        wait_list: *const Handle, event: *mut Handle) -> i32
    {
        // The queue may be implied by the buffer, so we learn it from the event afterwards.
        let mut enqueued = null_mut();
        // SAFETY: the program's own arguments, and an event that we pass on or release.
        unsafe {
            let status = next()
                .clEnqueueCommandBufferKHR(count, queues, buffer, waits, wait_list, &mut enqueued);
            if status != CL_SUCCESS {
                return status;
            }
            let queue = api::info(Functions::clGetEventInfo, enqueued, CL_EVENT_COMMAND_QUEUE);
            trace(queue.unwrap_or(null_mut()), event, || Work::of(Kind(0x12A8)), |event| {
                match event.as_mut() {
                    Some(event) => *event = enqueued,
                    None => _ = next().clReleaseEvent(enqueued),
                }
                CL_SUCCESS
            })
        }
    }
}

/// [`trace`] for the calls that return a pointer, and their status through `status_out`.
unsafe fn trace_map(
    queue: Handle,
    event: *mut Handle,
    status_out: *mut i32,
    work: impl FnOnce() -> Work,
    call: impl FnOnce(*mut Handle, &mut i32) -> *mut c_void,
) -> *mut c_void {
    let (mut mapped, mut status) = (null_mut(), CL_INVALID_OPERATION);
    // SAFETY: the program's own arguments.
    unsafe {
        trace(queue, event, work, |event| {
            mapped = call(event, &mut status);
            status
        });
        if let Some(status_out) = status_out.as_mut() {
            *status_out = status;
        }
    }
    mapped
}

/// [`trace`] for OpenCL 1.0's calls that yield no event. A marker behind them lends its own.
unsafe fn trace_eventless(queue: Handle, kind: Kind, call: impl FnOnce() -> i32) -> i32 {
    let then_mark = |event: *mut Handle| {
        let status = call();
        if status == CL_SUCCESS && !event.is_null() {
            // SAFETY: the runtime has just accepted the queue, and `trace` supplied the event.
            unsafe { next().clEnqueueMarker(queue, event) };
        }
        status
    };
    // SAFETY: the program's own queue.
    unsafe { trace(queue, null_mut(), || Work::of(kind), then_mark) }
}

// We read arguments before the runtime has checked them, so these allow for what it would refuse.

/// The first `count` elements of `sizes` padded with ones, or zeros for a null pointer.
unsafe fn three(sizes: Sizes, count: u32) -> [u64; 3] {
    if sizes.is_null() || count > 3 {
        return [0; 3];
    }
    let mut padded = [1; 3];
    for (index, size) in padded.iter_mut().enumerate().take(count as usize) {
        // SAFETY: the program passed an array of `count` elements.
        *size = unsafe { *sizes.add(index) } as u64;
    }
    padded
}

unsafe fn geometry(dimensions: u32, global: Sizes, local: Sizes) -> Geometry {
    // SAFETY: both are null or have an element for each dimension.
    let (grid, workgroup) = unsafe { (three(global, dimensions), three(local, dimensions)) };
    Geometry {
        grid,
        workgroup: workgroup.map(|size| size as u32),
    }
}

unsafe fn volume(region: Sizes, element: usize) -> Option<u64> {
    // SAFETY: a region is null or has three elements.
    Some(byte_count(unsafe { three(region, 3) }, element as u64))
}

unsafe fn pixels(image: Handle, region: Sizes) -> Option<u64> {
    // SAFETY: the program's own image and region.
    unsafe {
        volume(
            region,
            api::info(Functions::clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE).ok()?,
        )
    }
}
