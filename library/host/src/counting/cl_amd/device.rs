//! Begin and End as OpenCL commands, on any kind of device.

use super::{Commands, Extension, Failure, Provider, Ticket};
use std::cell::Cell;
use std::sync::Arc;
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::sys::CL_COMPLETE;
use wavemeter_opencl::{self as cl, Context, Event, Owned, Queue, Status, kind};
use wavemeter_perfcounters::{Device, Error, Handles, PerfCounter, Start, Stop};

#[derive(Clone, Copy)]
pub enum Boundary {
    Begin,
    End,
}

/// A device on which the program has created a counter.
pub struct WindowDevice {
    handle: usize,
    commands: Box<dyn Commands>,
    /// The event of the newest End.
    last_end: Mutex<rank::LastEnd, Option<Owned<kind::Event>>>,
}

pub fn check(device: cl::Device<'_>) -> Result<(), Failure> {
    let invalid = |_| Failure::OpenCl(Status::CL_INVALID_DEVICE, "the device is not valid");
    device.kind().map(drop).map_err(invalid)
}

pub fn not_reachable() -> Error {
    Error::Unavailable(
        "this device is not an AMD GPU that wavemeter is attached to; if it is one, start the \
         program with `wavemeter run`, or add libwavemeter.so to HSA_TOOLS_LIB"
            .into(),
    )
}

impl WindowDevice {
    fn find(devices: &[&'static Self], handle: cl::Device<'_>) -> Option<&'static Self> {
        devices
            .iter()
            .find(|device| device.handle == handle.id())
            .copied()
    }

    pub fn open(extension: &Extension, handle: cl::Device<'_>) -> Result<&'static Self, Error> {
        let mut devices = extension.devices.write();
        if let Some(device) = Self::find(&devices, handle) {
            return Ok(device);
        }
        let open = |provider: &Provider| (provider.open)(handle);
        let commands = inventory::iter::<Provider>
            .into_iter()
            .find_map(open)
            .ok_or_else(not_reachable)??;
        let device = Box::leak(Box::new(Self {
            handle: handle.id(),
            commands,
            last_end: Mutex::default(),
        }));
        devices.push(device);
        Ok(device)
    }

    pub fn counters(&self) -> &Arc<Device> {
        self.commands.device()
    }

    pub fn end_abandoned(&self) {
        self.counters().end_abandoned(|queue, stop| {
            // SAFETY: a queue with an open window is alive, since its release ends the window.
            self.stop_unasked(unsafe { Queue::from_id(queue) }, stop)
        });
    }

    pub fn queue_released(&self, queue: Queue<'_>) {
        self.counters()
            .end_on_queue(queue.id(), |stop| self.stop_unasked(queue, stop));
        self.commands.queue_released(queue);
    }

    fn stop_unasked(&self, queue: Queue<'_>, stop: Stop) {
        if self.stop(queue, stop, &[]).is_ok() {
            let _ = queue.flush();
        }
    }

    fn start(
        &self,
        queue: Queue<'_>,
        context: Context<'_>,
        start: Start,
        waits: &[Event<'_>],
    ) -> Result<Owned<kind::Event>, Failure> {
        let last_end = start.must_wait().then(|| self.last_end.lock().clone());
        let Some(last_end) = last_end.flatten() else {
            return self.commands.enqueue(queue, Ticket::Start(start), waits);
        };
        let turn = event_after(last_end.get(), context).map_err(|status| {
            Failure::OpenCl(status, "cannot wait for the other queue's window")
        })?;
        let waits = [waits, &[turn.get()]].concat();
        self.commands.enqueue(queue, Ticket::Start(start), &waits)
    }

    fn stop(
        &self,
        queue: Queue<'_>,
        stop: Stop,
        waits: &[Event<'_>],
    ) -> Result<Owned<kind::Event>, Failure> {
        let event = self.commands.enqueue(queue, Ticket::Stop(stop), waits)?;
        let earlier = self.last_end.lock().replace(event.clone());
        drop(earlier);
        Ok(event)
    }
}

/// An event of `context` that completes when `event` has ended, even in another context or in failure.
fn event_after(event: Event<'_>, context: Context<'_>) -> cl::Result<Owned<kind::Event>> {
    let follower = context.create_user_event()?;
    let held = follower.clone();
    event.on_reaching(CL_COMPLETE, move |_| _ = held.get().set_status(CL_COMPLETE))?;
    Ok(follower)
}

/// Begin or End. `waits` is `None` if the program's wait list is malformed.
pub fn enqueue(
    extension: &Extension,
    boundary: Boundary,
    queue: Queue<'_>,
    counters: &[usize],
    waits: Option<&[Event<'_>]>,
    event_out: Option<&mut Event<'static>>,
) -> Result<(), Failure> {
    let invalid = |_| Failure::OpenCl(Status::CL_INVALID_COMMAND_QUEUE, "the queue is not valid");
    let context = queue.context().map_err(invalid)?;
    let handle = queue.device().map_err(invalid)?;
    let waits = check_waits(waits, context)?;
    let event = with_counters(&extension.handles, counters, |counters| {
        let device = WindowDevice::find(&extension.devices.read(), handle);
        let device = device.ok_or(Error::WrongDevice)?;
        let (rules, key) = (device.counters(), queue.id());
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
    if let Some(event_out) = event_out {
        extension.command_types.mark(event.get());
        *event_out = event.leak();
    }
    Ok(())
}

/// Looks the handles up, into a list that the thread keeps for next time.
fn with_counters<T>(
    handles: &Handles,
    list: &[usize],
    body: impl FnOnce(&[Arc<PerfCounter>]) -> Result<T, Failure>,
) -> Result<T, Failure> {
    thread_local!(static ROOM: Cell<Vec<Arc<PerfCounter>>> = const { Cell::new(Vec::new()) });
    if list.is_empty() {
        return Err(Error::NoCounters.into());
    }
    let mut counters = ROOM.try_with(Cell::take).unwrap_or_default();
    for &handle in list {
        counters.push(handles.get(handle)?);
    }
    let result = body(&counters);
    counters.clear();
    let _ = ROOM.try_with(|room| room.set(counters));
    result
}

/// Checked here rather than left to the runtime, since an End that fails costs its window.
fn check_waits<'a>(
    waits: Option<&'a [Event<'a>]>,
    context: Context<'_>,
) -> Result<&'a [Event<'a>], Failure> {
    let invalid = || {
        Failure::OpenCl(
            Status::CL_INVALID_EVENT_WAIT_LIST,
            "the wait list is not valid",
        )
    };
    let waits = waits.ok_or_else(invalid)?;
    for &event in waits {
        if event.context().map_err(|_| invalid())? != context {
            return Err(Failure::OpenCl(
                Status::CL_INVALID_CONTEXT,
                "an awaited event is of another context",
            ));
        }
    }
    Ok(waits)
}
