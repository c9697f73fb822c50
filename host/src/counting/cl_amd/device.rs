//! Begin and End as OpenCL commands, on any kind of device.

use super::{Commands, Failure, Provider, Ticket, handles};
use crate::session::PerProcess;
use crate::trace::opencl::api::{self, *};
use crate::trace::opencl::set_command_type;
use parking_lot::{Mutex, RwLock};
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Arc;
use wavemeter_perfcounters::{Device, Error, PerfCounter, Start, Stop};

const CL_INVALID_DEVICE: i32 = -33;
const CL_INVALID_CONTEXT: i32 = -34;
const CL_INVALID_COMMAND_QUEUE: i32 = -36;
const CL_INVALID_EVENT_WAIT_LIST: i32 = -57;
const CL_EVENT_CONTEXT: u32 = 0x11D4;
/// What the events of Begin and End are on AMD's own runtime.
const PERF_COUNTER_COMMAND: u32 = 1;

#[derive(Clone, Copy)]
pub enum Boundary {
    Begin,
    End,
}

/// A device on which the program has created a counter.
pub struct Counted {
    handle: usize,
    commands: Box<dyn Commands>,
    /// The event of the newest End, which we keep a reference to.
    last_end: Mutex<usize>,
}

static DEVICES: PerProcess<RwLock<Vec<&'static Counted>>> = PerProcess::new();

pub fn forget() {
    DEVICES.forget();
}

/// # Safety
/// `device` is null or alive.
pub unsafe fn check(device: Handle) -> Result<(), Failure> {
    // SAFETY: the caller's promise, and the type of that answer.
    let kind = unsafe { api::info::<u64>(Functions::clGetDeviceInfo, device, CL_DEVICE_TYPE) };
    kind.map(drop)
        .map_err(|_| Failure::OpenCl(CL_INVALID_DEVICE, "the device is not valid"))
}

pub fn not_reachable() -> Error {
    Error::Unavailable(
        "this device is not an AMD GPU that wavemeter has been let into; if it is one, start the \
         program with `wavemeter run`, or add libwavemeter.so to HSA_TOOLS_LIB"
            .into(),
    )
}

impl Counted {
    pub fn all() -> Vec<&'static Self> {
        DEVICES.get_or_init(RwLock::default).read().clone()
    }

    fn find(devices: &[&'static Self], handle: Handle) -> Option<&'static Self> {
        devices
            .iter()
            .find(|device| device.handle == handle as usize)
            .copied()
    }

    /// # Safety
    /// `handle` is a live device.
    pub unsafe fn open(handle: Handle) -> Result<&'static Self, Error> {
        let mut devices = DEVICES.get_or_init(RwLock::default).write();
        if let Some(device) = Self::find(&devices, handle) {
            return Ok(device);
        }
        // SAFETY: the caller's promise.
        let open = |provider: &Provider| unsafe { (provider.open)(handle) };
        let commands = inventory::iter::<Provider>
            .into_iter()
            .find_map(open)
            .ok_or_else(not_reachable)??;
        let device = Box::leak(Box::new(Self {
            handle: handle as usize,
            commands,
            last_end: Mutex::new(0),
        }));
        devices.push(device);
        Ok(device)
    }

    pub fn counters(&self) -> &Arc<Device> {
        self.commands.device()
    }

    pub fn end_abandoned(&self) {
        // SAFETY: a queue with an open window is alive, since its release ends the window.
        self.counters()
            .end_abandoned(|queue, stop| unsafe { self.stop_unasked(queue as Handle, stop) });
    }

    /// # Safety
    /// `queue` is still alive.
    pub unsafe fn queue_released(&self, queue: Handle) {
        // SAFETY: the caller's promise.
        self.counters().end_on_queue(queue as usize, |stop| unsafe {
            self.stop_unasked(queue, stop)
        });
        self.commands.queue_released(queue);
    }

    unsafe fn stop_unasked(&self, queue: Handle, stop: Stop) {
        // SAFETY: the callers pass a live queue on which Begin was enqueued.
        unsafe {
            if let Ok(event) = self.stop(queue, stop, &[]) {
                next().clReleaseEvent(event);
                next().clFlush(queue);
            }
        }
    }

    unsafe fn start(
        &self,
        queue: Handle,
        context: Handle,
        start: Start,
        waits: &[Handle],
    ) -> Result<Handle, Failure> {
        // SAFETY: the caller has checked the queue and the events, and we hold the last End's.
        unsafe {
            if !start.must_wait() {
                return self.commands.enqueue(queue, Ticket::Start(start), waits);
            }
            let turn = event_after(*self.last_end.lock() as Handle, context)?;
            let enqueued =
                self.commands
                    .enqueue(queue, Ticket::Start(start), &[waits, &[turn]].concat());
            next().clReleaseEvent(turn);
            enqueued
        }
    }

    unsafe fn stop(&self, queue: Handle, stop: Stop, waits: &[Handle]) -> Result<Handle, Failure> {
        // SAFETY: the caller has checked the queue and the events, and we hold the last End's.
        unsafe {
            let event = self.commands.enqueue(queue, Ticket::Stop(stop), waits)?;
            next().clRetainEvent(event);
            let earlier = std::mem::replace(&mut *self.last_end.lock(), event as usize);
            if earlier != 0 {
                next().clReleaseEvent(earlier as Handle);
            }
            Ok(event)
        }
    }
}

/// An event of `context` that completes when `event` has ended, even in another context or in failure.
///
/// # Safety
/// Both are alive.
unsafe fn event_after(event: Handle, context: Handle) -> Result<Handle, Failure> {
    unsafe extern "C" fn complete(_: Handle, _: i32, follower: *mut c_void) {
        // SAFETY: the callback owns one reference to the user event.
        unsafe {
            next().clSetUserEventStatus(follower, CL_COMPLETE);
            next().clReleaseEvent(follower);
        }
    }
    let mut status = CL_SUCCESS;
    // SAFETY: the caller's promise.
    unsafe {
        let follower = next().clCreateUserEvent(context, &mut status);
        if status == CL_SUCCESS {
            next().clRetainEvent(follower);
            status = next().clSetEventCallback(event, CL_COMPLETE, complete, follower);
        }
        match status {
            CL_SUCCESS => Ok(follower),
            _ => Err(Failure::OpenCl(
                status,
                "cannot wait for the other queue's window",
            )),
        }
    }
}

/// Begin or End. `waits` is `None` if the program's wait list is malformed.
///
/// # Safety
/// The arguments are the program's.
pub unsafe fn enqueue(
    boundary: Boundary,
    queue: Handle,
    counters: &[usize],
    waits: Option<&[Handle]>,
    event_out: *mut Handle,
) -> Result<(), Failure> {
    // SAFETY: the caller's promise; each object is checked before it is used further.
    unsafe {
        let about_queue = |name| {
            api::info::<Handle>(Functions::clGetCommandQueueInfo, queue, name)
                .map_err(|_| Failure::OpenCl(CL_INVALID_COMMAND_QUEUE, "the queue is not valid"))
        };
        let (context, handle) = (
            about_queue(CL_QUEUE_CONTEXT)?,
            about_queue(CL_QUEUE_DEVICE)?,
        );
        let waits = check_waits(waits, context)?;
        let event = with_counters(counters, |counters| {
            let device = DEVICES
                .get()
                .and_then(|devices| Counted::find(&devices.read(), handle));
            let device = device.ok_or(Error::WrongDevice)?;
            let (rules, key) = (device.counters(), queue as usize);
            match boundary {
                Boundary::Begin => {
                    device.commands.prepare(queue)?;
                    rules.begin(key, counters, |start| {
                        device.start(queue, context, start, waits)
                    })
                }
                Boundary::End => rules.end(key, counters, |stop| device.stop(queue, stop, waits)),
            }
        })?;
        if event_out.is_null() {
            next().clReleaseEvent(event);
        } else {
            set_command_type(event, PERF_COUNTER_COMMAND);
            event_out.write(event);
        }
    }
    Ok(())
}

/// Looks the handles up, into a list that the thread keeps for next time.
fn with_counters<T>(
    list: &[usize],
    body: impl FnOnce(&[Arc<PerfCounter>]) -> Result<T, Failure>,
) -> Result<T, Failure> {
    thread_local!(static ROOM: Cell<Vec<Arc<PerfCounter>>> = const { Cell::new(Vec::new()) });
    if list.is_empty() {
        return Err(Error::NoCounters.into());
    }
    let mut counters = ROOM.try_with(Cell::take).unwrap_or_default();
    for &handle in list {
        counters.push(handles().get(handle)?);
    }
    let result = body(&counters);
    counters.clear();
    let _ = ROOM.try_with(|room| room.set(counters));
    result
}

/// Checked here rather than left to the runtime, since an End that fails costs its window.
///
/// # Safety
/// Each event is null or alive.
unsafe fn check_waits(waits: Option<&[Handle]>, context: Handle) -> Result<&[Handle], Failure> {
    let invalid = || Failure::OpenCl(CL_INVALID_EVENT_WAIT_LIST, "the wait list is not valid");
    let waits = waits.ok_or_else(invalid)?;
    for &event in waits {
        // SAFETY: the caller's promise, and the type of that answer.
        let own =
            unsafe { api::info::<Handle>(Functions::clGetEventInfo, event, CL_EVENT_CONTEXT) };
        if own.map_err(|_| invalid())? != context {
            return Err(Failure::OpenCl(
                CL_INVALID_CONTEXT,
                "an awaited event is of another context",
            ));
        }
    }
    Ok(waits)
}
