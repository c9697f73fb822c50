//! Counting each launch. The program's kernel is enqueued between two commands of ours:
//!
//! 1. one that waits for all that the kernel would, and then asks for a turn;
//! 2. the kernel, held by a user event until the turn comes;
//! 3. one that reads the counters and passes the turn on.
//!
//! So turns go in the order in which kernels become ready, and one that waits for the program holds
//! up no other queue.

use super::command::{self, Event, wait_list};
use super::group::{self, Group};
use super::{turns, windows};
use crate::counting::selection::{Pick, Tally};
use crate::os;
use crate::session;
use crate::session::correlation;
use crate::trace::opencl::api::{self, *};
use crate::trace::opencl::{self, Identity};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::AcqRel};
use std::sync::{Arc, OnceLock};
use wavemeter_recording::Geometry;
use wavemeter_recording::plan::{CPU_ARCH, Plan};

const CL_RUNNING: i32 = 1;

pub struct Launch {
    pub name: Vec<u8>,
    pub queue: Identity,
    pub thread: u32,
    pub correlation: u64,
    pub geometry: Geometry,
    /// Empty for a launch that is not counted. It takes turns all the same, to stay out of others.
    pub pick: OnceLock<Pick>,
    groups: &'static [Group],
    gate: Event,
    half_ready: AtomicBool,
}

impl Launch {
    pub fn group(&self) -> Option<&'static Group> {
        self.groups.get(self.pick.get()?.group)
    }

    /// Starts the counters and lets the kernel go.
    pub fn admit(&self) {
        if let Some(group) = self.group() {
            group.start();
        }
        // SAFETY: the gate is our user event, and a launch is admitted once.
        unsafe { next().clSetUserEventStatus(self.gate.0, CL_COMPLETE) };
    }

    /// Called twice, in either order: when the first command runs, and when all are enqueued.
    fn get_ready(self: Arc<Self>) {
        if self.half_ready.swap(true, AcqRel) {
            turns::ask(self);
        }
    }
}

/// Runs `enqueue`, the real launch function, with the wait list and the event that it should use.
///
/// # Safety
/// `queue`, `kernel`, `waits` and `event` are arguments of the program's call.
#[inline]
pub unsafe fn launch(
    queue: Handle,
    kernel: Handle,
    geometry: impl FnOnce() -> Geometry,
    waits: (u32, *const Handle),
    event: *mut Handle,
    enqueue: impl Fn((u32, *const Handle), *mut Handle) -> i32,
) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        windows::note_launch(queue);
        let bracketed = session::plan().and_then(|plan| {
            let launch = describe(plan, queue, kernel, geometry())?;
            bracket(plan, launch, queue, waits, event, &enqueue)
        });
        bracketed.unwrap_or_else(|| enqueue(waits, event))
    }
}

/// `None` if the device is not counted, or an argument is bad, which the runtime is left to say.
unsafe fn describe(
    plan: &'static Plan,
    queue: Handle,
    kernel: Handle,
    geometry: Geometry,
) -> Option<Arc<Launch>> {
    let planned = plan.groups(CPU_ARCH)?;
    let mut buffer = Vec::new();
    // SAFETY: the program's own queue and kernel.
    unsafe {
        let (device, identity) = (command::cpu_of(queue)?, opencl::identity(queue)?);
        let name = api::text(
            Functions::clGetKernelInfo,
            kernel,
            CL_KERNEL_FUNCTION_NAME,
            &mut buffer,
        )?;
        let groups = Some(group::on_device(device, identity.device.id, planned))
            .filter(|g| !g.is_empty())?;
        let context = api::info(Functions::clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT).ok()?;
        let gate = next().clCreateUserEvent(context, null_mut());
        Some(Arc::new(Launch {
            name: name.to_bytes().into(),
            queue: identity,
            thread: os::thread_id(),
            correlation: correlation::current(),
            geometry,
            pick: OnceLock::new(),
            groups,
            gate: (!gate.is_null()).then(|| Event(gate))?,
            half_ready: AtomicBool::new(false),
        }))
    }
}

/// The launch's status, or `None` if nothing was enqueued.
unsafe fn bracket(
    plan: &'static Plan,
    launch: Arc<Launch>,
    queue: Handle,
    waits: (u32, *const Handle),
    event: *mut Handle,
    enqueue: &dyn Fn((u32, *const Handle), *mut Handle) -> i32,
) -> Option<i32> {
    let (arriving, leaving) = (Arc::clone(&launch), Arc::clone(&launch));
    let mut created = null_mut();
    // SAFETY: the program's own queue, wait list and place for the event, and live events of ours.
    unsafe {
        let arrival = command::enqueue(queue, waits, || arriving.get_ready()).ok()?;
        let status = enqueue(wait_list(&[arrival.0, launch.gate.0]), &mut created);
        if status != CL_SUCCESS {
            return Some(status);
        }
        let kernel = Event(created);
        if !session::paused()
            && let Some(pick) = Tally::of(plan, &launch.name).next(None, launch.groups.len())
        {
            launch.pick.get_or_init(|| pick);
            let launch = Arc::into_raw(Arc::clone(&launch)).cast_mut();
            next().clSetEventCallback(kernel.0, CL_RUNNING, on_running, launch.cast());
        }
        match command::enqueue(queue, wait_list(&[kernel.0]), move || turns::pass(&leaving)) {
            Ok(_) => launch.get_ready(),
            Err(status) => {
                session::warn(format!("a launch is not counted: OpenCL status {status}"));
                launch.admit();
            }
        }
        next().clFlush(queue);
        if !event.is_null() {
            event.write(kernel.into_handle());
        }
    }
    Some(CL_SUCCESS)
}

/// PoCL compiles a kernel on a worker at its first launch, and only then calls it running, so
/// counting from here leaves the compiler out. A callback on any other thread may come late.
unsafe extern "C" fn on_running(_: Handle, _: i32, launch: *mut c_void) {
    // SAFETY: the callback owns one reference, and is called once.
    let launch = unsafe { Arc::from_raw(launch.cast::<Launch>()) };
    os::guard((), || {
        if let Some(group) = launch
            .group()
            .filter(|group| group.is_worker(os::thread_id()))
        {
            group.start();
        }
    });
}
