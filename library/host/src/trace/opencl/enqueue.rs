//! Every call that enqueues a command, and what we record of it.

use super::command::{Enqueuing, Tail, Work};
use super::hook::hook;
use super::uploads::{Suspect, Transfer};
use std::ptr::null_mut;
use wavemeter_activity::{Kind, byte_count};
use wavemeter_opencl::{Event, Memory, Queue, list, next};
use wavemeter_recording::{Class, Geometry};

/// Hooks calls that have a queue, a wait list and an event, by class. `$call` names the arguments,
/// and what follows `then` runs after a success.
macro_rules! commands {
    ($call:ident: $($class:ident {$(
        $($name:ident)|+ => $work:expr $(, then |$around:ident, $output:pat_param| $then:expr)?;
    )*})*) => {$($(
        hook!($($name),+ => {
            class: $class,
            state: Enqueuing<'a>,
            // SAFETY: the program's own arguments.
            short: |$call, tracer, short| unsafe {
                const IS_LAUNCH: bool = matches!(Class::$class, Class::Launch);
                IS_LAUNCH && tracer.count_short($call.queue, || $work, short)
            },
            // SAFETY: the runtime has stored the event.
            |_| unsafe { tracer.forget_event($call.event) },
            before: |call, around, command| {
                let $call = *call;
                let (wait_count, waits, event) = (&mut call.wait_count, &mut call.waits, &mut call.event);
                let tail = Tail { wait_count, waits, event };
                // SAFETY: the program's own arguments, and a hook's state does not move.
                unsafe { command.before(around, $call.queue, || $work, tail) }
            },
            // SAFETY: the program's own arguments.
            after: |$call, around, command, outcome| unsafe {
                command.after(around, $call.queue, $call.event, outcome.status());
                $(if outcome.status().is_ok() {
                    let ($around, $output) = (around, outcome.output);
                    $then
                })?
            },
        });
    )*)*};
}

/// The arguments of a read or a write of a buffer.
macro_rules! transfer {
    ($call:ident) => {
        Transfer {
            queue: $call.queue,
            buffer: $call.buffer,
            offset: $call.offset,
            size: $call.size,
            host: $call.ptr,
            blocking: $call.blocking != 0,
            waits: list($call.wait_count, $call.waits).unwrap_or_default(),
        }
    };
}

hook!(clEnqueueWriteBuffer => {
    class: Transfer,
    state: (Enqueuing<'a>, Option<Box<Suspect>>),
    // SAFETY: the program's own arguments, and a hook's state does not move.
    before: |call, around, (command, suspect)| unsafe {
        let c = *call;
        *suspect = around.suspect(&transfer!(c));
        let work = || Work::of(Kind::WRITE_BUFFER).size(c.size).blocking(c.blocking).through(c.ptr);
        let (wait_count, waits, event) = (&mut call.wait_count, &mut call.waits, &mut call.event);
        command.before(around, c.queue, work, Tail { wait_count, waits, event })
    },
    // SAFETY: the program's own arguments.
    after: |c, around, (command, suspect), outcome| unsafe {
        command.after(around, c.queue, c.event, outcome.output);
        if outcome.output.is_ok() {
            around.uploaded(&transfer!(c), suspect.take());
        }
    },
});

commands! { c:
    Launch {
        clEnqueueNDRangeKernel
            => Work::launch(Kind::KERNEL, c.kernel, geometry(c.dimensions, c.global, c.local))
                .placed(c.dimensions, c.offset);
        clEnqueueTask
            => Work::launch(Kind::TASK, c.kernel, Geometry { grid: [1; 3], workgroup: [1; 3] });
        clEnqueueNativeKernel => Work::of(Kind::NATIVE_KERNEL);
    }

    Transfer {
        clEnqueueReadBuffer
            => Work::of(Kind::READ_BUFFER).size(c.size).blocking(c.blocking).through(c.ptr),
            then |around, _| around.downloaded(&transfer!(c));
        clEnqueueCopyBuffer | clEnqueueCopyBufferP2PAMD => Work::of(Kind::COPY_BUFFER).size(c.size);
        clEnqueueFillBuffer => Work::of(Kind::FILL_BUFFER).size(c.size);
        clEnqueueReadBufferRect => Work::of(Kind::READ_BUFFER_RECT).bytes(volume(c.region, 1))
            .blocking(c.blocking).through(c.ptr);
        clEnqueueWriteBufferRect => Work::of(Kind::WRITE_BUFFER_RECT).bytes(volume(c.region, 1))
            .blocking(c.blocking).through(c.ptr);
        clEnqueueCopyBufferRect => Work::of(Kind::COPY_BUFFER_RECT).bytes(volume(c.region, 1));

        clEnqueueReadImage => Work::of(Kind::READ_IMAGE).bytes(pixels(c.image, c.region))
            .blocking(c.blocking).through(c.ptr);
        clEnqueueWriteImage => Work::of(Kind::WRITE_IMAGE).bytes(pixels(c.image, c.region))
            .blocking(c.blocking).through(c.ptr);
        clEnqueueCopyImage => Work::of(Kind::COPY_IMAGE).bytes(pixels(c.src_image, c.region));
        clEnqueueCopyImageToBuffer
            => Work::of(Kind::COPY_IMAGE_TO_BUFFER).bytes(pixels(c.src_image, c.region));
        clEnqueueCopyBufferToImage
            => Work::of(Kind::COPY_BUFFER_TO_IMAGE).bytes(pixels(c.dst_image, c.region));
        clEnqueueFillImage => Work::of(Kind::FILL_IMAGE).bytes(pixels(c.image, c.region));

        clEnqueueMapBuffer => Work::of(Kind::MAP_BUFFER).size(c.size).blocking(c.blocking),
            then |around, mapped| around.tracer.memory.mapped(mapped, c.size);
        clEnqueueMapImage
            => Work::of(Kind::MAP_IMAGE).bytes(pixels(c.image, c.region)).blocking(c.blocking);
        clEnqueueUnmapMemObject => Work::of(Kind::UNMAP),
            then |around, _| around.tracer.memory.unmapped(c.mapped_ptr);
        clEnqueueMigrateMemObjects | clEnqueueMigrateMemObjectEXT => Work::of(Kind::MIGRATE);

        // Intel's unified memory is its counterpart of SVM.
        clEnqueueSVMMemcpy | clEnqueueMemcpyINTEL => Work::of(Kind::SVM_MEMCPY).size(c.size)
            .blocking(c.blocking).through(c.dst_ptr).through(c.src_ptr);
        clEnqueueSVMMemFill | clEnqueueMemFillINTEL | clEnqueueMemsetINTEL
            => Work::of(Kind::SVM_MEMFILL).size(c.size);
        clEnqueueSVMMap => Work::of(Kind::SVM_MAP).size(c.size).blocking(c.blocking);
        clEnqueueSVMUnmap => Work::of(Kind::SVM_UNMAP);
        clEnqueueSVMMigrateMem => Work::of(Kind::SVM_MIGRATE);
        clEnqueueMigrateMemINTEL => Work::of(Kind::SVM_MIGRATE).size(c.size);
    }

    Allocation {
        // A function of the program's would free them by calls of its own.
        clEnqueueSVMFree => Work::of(Kind::SVM_FREE), then |around, _| {
            let pointers = list(c.num_svm_pointers, c.svm_pointers);
            around.freed_ranges(pointers.filter(|_| c.pfn_free_func.is_null()).unwrap_or_default())
        };
    }

    Other {
        clEnqueueMarkerWithWaitList => Work::of(Kind::MARKER);
        clEnqueueBarrierWithWaitList => Work::of(Kind::BARRIER);
        clEnqueueMemAdviseINTEL => Work::of(Kind::MEM_ADVISE);
        clEnqueueAcquireGLObjects => Work::of(Kind::ACQUIRE_GL_OBJECTS);
        clEnqueueReleaseGLObjects => Work::of(Kind::RELEASE_GL_OBJECTS);
        clEnqueueAcquireEGLObjectsKHR => Work::of(Kind::ACQUIRE_EGL_OBJECTS);
        clEnqueueReleaseEGLObjectsKHR => Work::of(Kind::RELEASE_EGL_OBJECTS);
        clEnqueueWaitSemaphoresKHR => Work::of(Kind::WAIT_SEMAPHORES);
        clEnqueueSignalSemaphoresKHR => Work::of(Kind::SIGNAL_SEMAPHORES);
        clEnqueueAcquireExternalMemObjectsKHR => Work::of(Kind::ACQUIRE_EXTERNAL_MEMORY);
        clEnqueueReleaseExternalMemObjectsKHR => Work::of(Kind::RELEASE_EXTERNAL_MEMORY);
    }
}

/// Hooks OpenCL 1.0's calls. Where they yield no event, a marker behind them lends its own.
macro_rules! old_commands {
    ($call:ident: $($name:ident => $kind:expr, $event:expr, $waits:expr;)*) => {$(
        hook!($name => {
            state: Enqueuing<'a>,
            before: |call, around, command| {
                let $call = *call;
                command.record(around, $call.queue, &Work::of($kind), $waits)
            },
            // SAFETY: the runtime has just accepted the queue, and the place is the program's.
            after: |$call, around, command, outcome| unsafe {
                let asked: *mut Event<'a> = $event;
                if outcome.output.is_ok() && asked.is_null() && command.needs_event() {
                    next().clEnqueueMarker($call.queue, &mut command.event);
                }
                command.after(around, $call.queue, asked, outcome.output)
            },
        });
    )*};
}

old_commands! { c:
    // Most runtimes refuse a marker without an event, and would not if we supplied one.
    clEnqueueMarker => Kind::MARKER, c.event, &[];
    clEnqueueWaitForEvents => Kind::BARRIER, null_mut(),
        // SAFETY: the program's own list.
        unsafe { list(c.num_events, c.event_list) }.unwrap_or_default();
    clEnqueueBarrier => Kind::BARRIER, null_mut(), &[];
}

// The queue may be implied by the buffer, so we learn it from the event afterwards.
hook!(clEnqueueCommandBufferKHR => {
    class: Launch,
    state: Enqueuing<'a>,
    before: |call, _, command| {
        if call.event.is_null() {
            call.event = &raw mut command.event;
        }
    },
    // SAFETY: after a success there is an event, whose queue the buffer keeps alive.
    after: |call, around, command, outcome| unsafe {
        let mut queue = Queue::NULL;
        if outcome.output.is_ok() {
            let event = call.event.as_ref().copied().unwrap_or(command.event);
            let waits = list(call.wait_count, call.waits).unwrap_or_default();
            queue = Queue::from_id(event.queue_id().unwrap_or_default());
            command.record(around, queue, &Work::of(Kind::COMMAND_BUFFER), waits);
        }
        command.after(around, queue, call.event, outcome.output)
    },
});

// We read arguments before the runtime has checked them, so these allow for what it would refuse.

/// The first `count` elements of `sizes` padded with ones, or zeros for a null pointer.
///
/// # Safety
/// `sizes` is null or has `count` elements.
#[inline(always)]
unsafe fn three(sizes: *const usize, count: u32) -> [u64; 3] {
    // SAFETY: the caller's promise.
    let size = |axis| unsafe { sizes.add(axis).read() as u64 };
    match count {
        _ if sizes.is_null() => [0; 3],
        1 => [size(0), 1, 1],
        2 => [size(0), size(1), 1],
        3 => [size(0), size(1), size(2)],
        _ => [0; 3],
    }
}

#[inline(always)]
unsafe fn geometry(dimensions: u32, global: *const usize, local: *const usize) -> Geometry {
    // SAFETY: both are null or have an element for each dimension.
    let (grid, workgroup) = unsafe { (three(global, dimensions), three(local, dimensions)) };
    Geometry {
        grid,
        workgroup: workgroup.map(|size| size as u32),
    }
}

unsafe fn volume(region: *const usize, element: usize) -> Option<u64> {
    // SAFETY: a region is null or has three elements.
    Some(byte_count(unsafe { three(region, 3) }, element as u64))
}

unsafe fn pixels(image: Memory<'_>, region: *const usize) -> Option<u64> {
    // SAFETY: the program's own region.
    unsafe { volume(region, image.pixel_size().ok()?) }
}
