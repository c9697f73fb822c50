//! Making objects and commands of our own.

use crate::types::*;
use crate::{Counted, Handle, Owned, Result, kind, next};
use std::ffi::CStr;
use std::ptr::{null, null_mut};

/// A wait list as OpenCL takes it.
#[inline]
pub fn wait_list<'a>(events: &[Event<'a>]) -> (u32, *const Event<'a>) {
    match events {
        [] => (0, null()),
        _ => (events.len() as u32, events.as_ptr()),
    }
}

/// A list as OpenCL passes it; `None` if only one of count and pointer says that it is empty.
///
/// # Safety
/// `items` is null, or has `count` of them for `'a`.
#[inline]
pub unsafe fn list<'a, T>(count: u32, items: *const T) -> Option<&'a [T]> {
    match (count, items.is_null()) {
        (0, true) => Some(&[]),
        (0, _) | (_, true) => None,
        // SAFETY: the caller's promise.
        _ => Some(unsafe { std::slice::from_raw_parts(items, count as usize) }),
    }
}

/// Owns what a `clCreate*` function returns.
fn created<'a, K: Counted>(create: impl FnOnce(&mut Status) -> Handle<'a, K>) -> Result<Owned<K>> {
    let mut status = Status::CL_SUCCESS;
    // SAFETY: a new object comes with one reference, and a failure with null.
    let object = unsafe { Owned::adopt(create(&mut status)) };
    status.check().map(|()| object)
}

/// Owns the event of a `clEnqueue*` function.
fn enqueued<'a>(enqueue: impl FnOnce(&mut Event<'a>) -> Status) -> Result<Owned<kind::Event>> {
    let mut event = Event::NULL;
    enqueue(&mut event).check()?;
    // SAFETY: a new event comes with one reference.
    Ok(unsafe { Owned::adopt(event) })
}

/// The kernel keeps the program alive.
fn kernel_of(program: Program<'_>, device: Device<'_>, name: &CStr) -> Result<Owned<kind::Kernel>> {
    // SAFETY: the list has one device.
    unsafe {
        (next().clBuildProgram(program, 1, &device, Text::NULL, null(), null())).check()?;
        created(|status| next().clCreateKernel(program, name.into(), status))
    }
}

impl Platform<'_> {
    /// Those of the `CL_DEVICE_TYPE` bits in `kind`.
    pub fn devices(self, kind: u64) -> Result<Vec<Device<'static>>> {
        let mut count = 0;
        // SAFETY: the list has the room that it is said to have, and root devices never end.
        unsafe {
            let platform = Platform::from_id(self.id());
            (next().clGetDeviceIDs(platform, kind, 0, null_mut(), &mut count)).check()?;
            let mut devices = vec![Device::NULL; count as usize];
            let list = devices.as_mut_ptr();
            (next().clGetDeviceIDs(platform, kind, count, list, null_mut())).check()?;
            Ok(devices)
        }
    }
}

impl Device<'_> {
    pub fn create_context(self) -> Result<Owned<kind::Context>> {
        // SAFETY: the list has one device.
        created(|status| unsafe {
            next().clCreateContext(null(), 1, &self, null(), null(), status)
        })
    }
}

impl Context<'_> {
    pub fn create_queue(self, device: Device<'_>, properties: u64) -> Result<Owned<kind::Queue>> {
        // SAFETY: handles are null or alive.
        created(|status| unsafe { next().clCreateCommandQueue(self, device, properties, status) })
    }

    pub fn create_user_event(self) -> Result<Owned<kind::Event>> {
        // SAFETY: a handle is null or alive.
        created(|status| unsafe { next().clCreateUserEvent(self, status) })
    }

    pub fn create_buffer(self, bytes: usize) -> Result<Owned<kind::Memory>> {
        // SAFETY: a handle is null or alive.
        created(|status| unsafe { next().clCreateBuffer(self, 0, bytes, null(), status) })
    }

    /// Loads `binary` for `device`, and returns its kernel `name`.
    pub fn load_kernel(
        self,
        device: Device<'_>,
        binary: &[u8],
        name: &CStr,
    ) -> Result<Owned<kind::Kernel>> {
        let (data, length) = (binary.as_ptr().cast(), binary.len());
        // SAFETY: each list has one element.
        let program = created(|status| unsafe {
            next().clCreateProgramWithBinary(self, 1, &device, &length, &data, null_mut(), status)
        })?;
        kernel_of(program.get(), device, name)
    }

    /// Builds `source` for `device`, and returns its kernel `name`.
    pub fn build_kernel(
        self,
        device: Device<'_>,
        source: &str,
        name: &CStr,
    ) -> Result<Owned<kind::Kernel>> {
        let (text, length) = (source.as_ptr().cast(), source.len());
        // SAFETY: each list has one element.
        let program = created(|status| unsafe {
            next().clCreateProgramWithSource(self, 1, &text, &length, status)
        })?;
        kernel_of(program.get(), device, name)
    }
}

impl Queue<'_> {
    pub fn flush(self) -> Result<()> {
        // SAFETY: a handle is null or alive.
        unsafe { next().clFlush(self) }.check()
    }

    /// OpenCL 1.0's way to turn profiling off and on. Other runtimes than AMD's and NVIDIA's may
    /// lack the function altogether.
    pub fn set_profiling(self, is_on: bool) -> Result<()> {
        let flag = opencl_sys::CL_QUEUE_PROFILING_ENABLE;
        // SAFETY: a handle is null or alive.
        unsafe { next().clSetCommandQueueProperty(self, flag, is_on.into(), null_mut()) }.check()
    }

    pub fn finish(self) -> Result<()> {
        // SAFETY: a handle is null or alive.
        unsafe { next().clFinish(self) }.check()
    }

    /// A command that ends when `waits` have or, if there are none, when all earlier ones have.
    pub fn marker(self, waits: &[Event<'_>]) -> Result<Owned<kind::Event>> {
        let (count, list) = wait_list(waits);
        // SAFETY: the list has that many events.
        enqueued(|event| unsafe {
            match count {
                // Runtimes of OpenCL 1.1 have only this one.
                0 => next().clEnqueueMarker(self, event),
                _ => next().clEnqueueMarkerWithWaitList(self, count, list, event),
            }
        })
    }

    /// Writes a byte into a buffer of its own: the least command whose event has a start and an
    /// end on every runtime, which a marker's lacks on NVIDIA's.
    pub fn touch(self, waits: &[Event<'_>]) -> Result<Owned<kind::Event>> {
        static BYTE: u8 = 0;
        let (context, (count, list)) = (self.context()?, wait_list(waits));
        // SAFETY: the byte outlives any command, and the command keeps its buffer alive.
        unsafe {
            let buffer = created(|status| next().clCreateBuffer(context, 0, 1, null(), status))?;
            let (buffer, byte) = (buffer.get(), (&raw const BYTE).cast());
            enqueued(|event| {
                next().clEnqueueWriteBuffer(self, buffer, 0, 0, 1, byte, count, list, event)
            })
        }
    }

    /// Launches `kernel` over `items` work-items, in groups of `group`.
    pub fn launch(
        self,
        kernel: Kernel<'_>,
        (items, group): (usize, usize),
        waits: &[Event<'_>],
    ) -> Result<Owned<kind::Event>> {
        let (count, list) = wait_list(waits);
        // SAFETY: there is one size for one dimension, and the list has that many events.
        enqueued(|event| unsafe {
            next().clEnqueueNDRangeKernel(
                self,
                kernel,
                1,
                null(),
                &items,
                &group,
                count,
                list,
                event,
            )
        })
    }

    /// Has a thread of a CPU device call `work`, which must not panic. If an awaited event fails,
    /// `work` is leaked: runtimes do not call back for a failed command.
    pub fn native<F: FnOnce() + Send + 'static>(
        self,
        waits: &[Event<'_>],
        work: F,
    ) -> Result<Owned<kind::Event>> {
        unsafe extern "C" fn run<F: FnOnce()>(arguments: *const *mut F) {
            // SAFETY: the runtime passes its copy of the pointer below, once.
            (unsafe { Box::from_raw(arguments.read_unaligned()) })();
        }
        let (count, list) = wait_list(waits);
        let work = Box::into_raw(Box::new(work));
        let (run, arguments) = (run::<F> as Opaque, (&raw const work).cast());
        let size = size_of_val(&work);
        // SAFETY: the runtime copies the arguments. The box is taken back if no command was made.
        unsafe {
            enqueued(|event| {
                next().clEnqueueNativeKernel(
                    self,
                    run,
                    arguments,
                    size,
                    0,
                    null(),
                    null(),
                    count,
                    list,
                    event,
                )
            })
            .inspect_err(|_| drop(Box::from_raw(work)))
        }
    }
}

impl Event<'_> {
    /// Ends a user event, with `CL_COMPLETE` or a negative error.
    pub fn set_status(self, status: i32) -> Result<()> {
        // SAFETY: a handle is null or alive.
        unsafe { next().clSetUserEventStatus(self, status) }.check()
    }

    /// Has some thread call `notify`, which must not panic, when the command reaches `stage` or
    /// fails. It is given the command's status.
    pub fn on_reaching<F: FnOnce(i32) + Send + 'static>(self, stage: i32, notify: F) -> Result<()> {
        unsafe extern "C" fn call<F: FnOnce(i32)>(_: Event<'_>, status: i32, notify: *mut F) {
            // SAFETY: the box was made for this one call.
            (unsafe { Box::from_raw(notify) })(status);
        }
        let notify = Box::into_raw(Box::new(notify));
        // SAFETY: the box is taken back only if the runtime will not call.
        unsafe {
            (next().clSetEventCallback(self, stage, call::<F> as Opaque, notify.cast()))
                .check()
                .inspect_err(|_| drop(Box::from_raw(notify)))
        }
    }
}
