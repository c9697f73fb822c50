//! What happens around one enqueue call.

use super::api::{CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, CL_SUCCESS, Handle, next};
use super::backlog::{Activity, Pending, Reach};
use super::poller;
use super::queue::Queue;
use crate::os;
use crate::session;
use crate::session::correlation;
use crate::session::plugins::activity;
use std::ptr::null_mut;
use std::sync::Arc;
use wavemeter_activity::Kind;
use wavemeter_recording::{self as recording, Command, Geometry, HostTime, Shape};

/// What the program asked for.
pub struct Work {
    kind: Kind,
    /// Null unless this is a launch.
    kernel: Handle,
    geometry: Geometry,
    bytes: Option<u64>,
    blocking: bool,
}

impl Work {
    pub fn of(kind: Kind) -> Self {
        Self::launch(kind, null_mut(), Geometry::default())
    }

    pub fn launch(kind: Kind, kernel: Handle, geometry: Geometry) -> Self {
        Self {
            kind,
            kernel,
            geometry,
            bytes: None,
            blocking: false,
        }
    }

    pub fn size(self, size: usize) -> Self {
        self.bytes(Some(size as u64))
    }

    pub fn bytes(self, bytes: Option<u64>) -> Self {
        Self { bytes, ..self }
    }

    pub fn blocking(self, blocking: u32) -> Self {
        Self {
            blocking: blocking != 0,
            ..self
        }
    }
}

/// Whether anything in this process may come to want commands, now or after a pause.
pub fn wanted() -> bool {
    session::recorder().is_some() || !session::current().settings.plugins.is_empty()
}

/// Runs `call`, the real enqueue function, and follows the command that it makes.
///
/// `call` is given the place for the command's event, which may be null if `event` is.
///
/// # Safety
/// `queue`, `event` and the kernel in `work` are arguments of the program's call.
#[inline]
pub unsafe fn trace(
    queue: Handle,
    event: *mut Handle,
    work: impl FnOnce() -> Work,
    call: impl FnOnce(*mut Handle) -> i32,
) -> i32 {
    let (paused, counting) = (session::paused(), session::plan().is_some());
    if paused && !counting {
        return call(event);
    }
    let work = work();
    // SAFETY: the caller's promise.
    let entered = (!paused)
        .then(|| unsafe { Entered::new(queue, &work) })
        .flatten();
    let correlation = entered.as_ref().map_or(0, |entered| entered.correlation);
    let call = |place| match counting && !work.kernel.is_null() {
        // SAFETY: the caller's promise.
        true => unsafe {
            let outer = correlation::enter(correlation);
            let grid = work.geometry.grid;
            let status =
                crate::counting::amd::expect_launch(queue, grid, correlation, paused, || {
                    call(place)
                });
            correlation::leave(outer);
            status
        },
        false => call(place),
    };
    let Some(entered) = entered else {
        return call(event);
    };
    let mut ours = null_mut();
    let borrowed = !event.is_null();
    let place = if entered.timed && !borrowed {
        &raw mut ours
    } else {
        event
    };
    let status = call(place);
    if entered.timed && status == CL_SUCCESS && borrowed {
        // SAFETY: the runtime has stored an event, which the program cannot release until we return.
        unsafe {
            ours = *event;
            next().clRetainEvent(ours);
        }
    }
    entered.leave(status, ours);
    status
}

/// A command between its record and the runtime's answer.
struct Entered {
    queue: &'static Queue,
    pending: Pending,
    correlation: u64,
    timed: bool,
    blocking: bool,
}

impl Entered {
    unsafe fn new(queue: Handle, work: &Work) -> Option<Self> {
        let recorder = session::recorder();
        let published = work.kind.op().is_some_and(|op| activity().is_enabled(op));
        if recorder.is_none() && !published {
            return None;
        }
        // SAFETY: the program's own queue.
        let queue = unsafe { Queue::in_use(queue) }?;
        let mut intake = queue.intake.lock();
        let identity = intake.identity?;
        intake.enter();
        // SAFETY: the program's own kernel.
        let kernel = unsafe { intake.kernels.find(work.kernel) };
        let (name, text, sampled) = kernel.map_or((Default::default(), None, true), |kernel| {
            (
                kernel.name,
                published.then(|| Arc::clone(&kernel.text)),
                kernel.take_turn(),
            )
        });
        drop(intake);

        let command = Command {
            shape: Shape {
                kind: recording::Kind(work.kind.0),
                name,
                queue: identity.id,
                geometry: work.geometry,
            },
            correlation: correlation::next(),
            thread: os::thread_id(),
            enqueued: HostTime::now(),
            bytes: work.bytes,
        };
        let pending = Pending {
            event: 0,
            slot: recorder
                .map(|recorder| recorder.enqueue(&command))
                .unwrap_or_default(),
            enqueued: command.enqueued,
            device: identity.device,
            activity: published.then_some(Activity {
                kind: work.kind,
                correlation: command.correlation,
                queue: identity.index,
                kernel: text,
                bytes: work.bytes,
            }),
        };
        Some(Self {
            queue,
            pending,
            correlation: command.correlation,
            timed: sampled,
            blocking: work.blocking,
        })
    }

    /// After a success, `event` is null or a reference that we own.
    fn leave(self, status: i32, event: Handle) {
        let Self {
            queue,
            mut pending,
            blocking,
            ..
        } = self;
        if status == CL_SUCCESS && !event.is_null() {
            pending.event = event as usize;
            queue.intake.lock().leave(Some(pending));
            poller::wake();
        } else {
            queue.intake.lock().leave(None);
            match status {
                CL_SUCCESS => pending.slot.untimed(),
                CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => pending.slot.fail(status),
                _ => pending.slot.cancel(),
            }
        }
        if blocking {
            queue.collect(Reach::Events(&[event]));
        }
    }
}
