//! What happens around one enqueue call.

use super::Tracer;
use super::backlog::{Activity, Pending, Reach};
use super::device::KnownDevice;
use super::hook::Around;
use super::observed::Observed;
use super::queue::KnownQueue;
use crate::session::InCall;
use crate::session::runs::Run;
use crate::session::turns::Turn;
use std::sync::Arc;
use wavemeter_activity::Kind;
use wavemeter_opencl::{Event, Kernel, Opaque, Owned, Queue, Status, kind, list, wait_list};
use wavemeter_recording::{Command, Geometry, Shape, Slot, Traits, UntimedTally};

/// While a kernel's length is unknown, its queue is looked at after one launch in about this many.
const LOOK_EVERY: u64 = 31;

/// What the program asked for.
pub struct Work<'a> {
    pub kind: Kind,
    pub kernel: Option<Kernel<'a>>,
    pub geometry: Geometry,
    pub blocking: bool,
    bytes: Option<u64>,
    /// The ends of a copy that the program gave as pointers; null for the others.
    pointers: [Opaque; 2],
}

impl<'a> Work<'a> {
    #[inline]
    pub fn of(kind: Kind) -> Self {
        Self {
            kind,
            kernel: None,
            geometry: Geometry::default(),
            blocking: false,
            bytes: None,
            pointers: [std::ptr::null(); 2],
        }
    }

    #[inline]
    pub fn launch(kind: Kind, kernel: Kernel<'a>, geometry: Geometry) -> Self {
        Self {
            kernel: Some(kernel),
            geometry,
            ..Self::of(kind)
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

    pub fn through(self, pointer: Opaque) -> Self {
        Self {
            pointers: [pointer, self.pointers[0]],
            ..self
        }
    }
}

/// The last three arguments of an enqueue call, which we may replace.
pub struct Tail<'call, 'a> {
    pub wait_count: &'call mut u32,
    pub waits: &'call mut *const Event<'a>,
    pub event: &'call mut *mut Event<'a>,
}

/// A command between its record and the runtime's answer.
#[derive(Default)]
pub struct Enqueuing<'a> {
    entered: Option<Entered>,
    /// For a launch that is only counted, with the run that it begins.
    counted: Option<(UntimedTally, Option<&'static Run>)>,
    observed: Option<Box<Observed<'a>>>,
    /// Where the runtime stores the event, if the program wants none.
    pub event: Event<'a>,
}

/// A command that has a record, or is published to plugins.
struct Entered {
    queue: &'static KnownQueue,
    device: &'static KnownDevice,
    slot: Slot,
    activity: Option<Box<Activity>>,
    turn: Turn,
    blocking: bool,
}

impl<'a> Enqueuing<'a> {
    /// Records the command, tells the observers, and asks for an event if either needs one.
    ///
    /// # Safety
    /// `tail` is the program's. `self` does not move until the call has been made.
    #[inline]
    pub unsafe fn before(
        &mut self,
        around: &mut Around<'_>,
        queue: Queue<'a>,
        work: impl FnOnce() -> Work<'a>,
        tail: Tail<'_, 'a>,
    ) {
        let observed = around.tracer.session.launches_are_observed();
        if around.record.is_none() && !observed {
            return;
        }
        let work = work();
        self.record(around, queue, &work);
        // SAFETY: the caller's promise. The runtime is left to refuse a malformed list.
        if observed && let Some(waits) = unsafe { list(*tail.wait_count, *tail.waits) } {
            let correlation = around.record.as_ref().map_or(0, |call| call.correlation);
            self.observed = Observed::new(around.tracer, queue, &work, waits, correlation);
            if let Some(observed) = &self.observed {
                (*tail.wait_count, *tail.waits) = wait_list(observed.waits);
            }
        }
        if tail.event.is_null() && self.needs_event() {
            *tail.event = &raw mut self.event;
        }
    }

    #[inline]
    pub fn needs_event(&self) -> bool {
        self.observed.is_some() || self.entered.as_ref().is_some_and(|it| it.turn.timed)
    }

    /// The part of [`Self::before`] that suits a call which has no wait list, or has been made.
    pub fn record(
        &mut self,
        around: &mut Around<'_>,
        handle: Queue<'_>,
        work: &Work<'_>,
    ) -> Option<()> {
        let (tracer, call) = (around.tracer, around.record.as_mut()?);
        let session = tracer.session;
        let (recorder, queue) = (session.recorder(), tracer.queue_in_use(handle)?);
        let mut intake = queue.intake.lock();
        let identity = intake.identity?;
        let mut shape = Shape {
            kind: work.kind,
            name: Default::default(),
            queue: identity.id,
            geometry: work.geometry,
            ..Shape::default()
        };
        let (mut turn, mut text) = (Turn::TIMED, None);
        if let Some(object) = work.kernel
            && let Some((kernel, lds)) =
                intake
                    .kernels
                    .find(tracer, object, (handle, identity.device))
        {
            turn = kernel.take_turn(tracer, identity.device, &work.geometry, call.start);
            (shape.name, shape.program) = (kernel.name, kernel.program);
            (shape.dynamic_lds_bytes, shape.period) = (lds, turn.period);
            // Counter values and call records are tied to a command's record.
            if !turn.timed
                && !session.settings.api_trace
                && !session.launches_are_observed()
                && let Some(tally) = recorder.and_then(|it| kernel.turns.tally(it, &shape))
            {
                tally.add(1);
                call.caller.count_enqueued(1);
                let likeness = tracer.likeness(handle, object, work.geometry);
                let draw = |most| kernel.turns.run_ahead(&work.geometry, most);
                self.counted = Some((tally, call.plan_run(&likeness, tally, draw)));
                return Some(());
            }
            if std::mem::take(&mut kernel.is_new) {
                call.detail.traits |= Traits::FIRST_LAUNCH;
            }
            text = Some(&kernel.text);
        }
        call.correlation = session.ids.next();
        let hub = session.activity();
        let published = work.kind.op().is_some_and(|op| hub.is_enabled(op));
        let activity = published.then(|| {
            Box::new(Activity {
                hub,
                kind: work.kind,
                correlation: call.correlation,
                queue: identity.index,
                kernel: text.map(Arc::clone),
                bytes: work.bytes,
                times: None,
            })
        });
        if recorder.is_none() && !published {
            return None;
        }
        intake.enter();
        drop(intake);

        if work.kernel.is_none() {
            describe_copy(tracer, call, work, identity.device);
        }
        if call.detail.traits != Traits::default() {
            (call.detail.queue, call.detail.device) = (identity.id, identity.device.id);
        }
        shape.site = call.caller.site();
        let command = Command {
            shape,
            correlation: call.correlation,
            thread: call.caller.thread(),
            enqueued: call.start,
            returned: Default::default(),
            bytes: work.bytes,
        };
        let slot = recorder.map(|recorder| recorder.enqueue(&command, &[]));
        call.caller.count_enqueued(1);
        self.entered = Some(Entered {
            queue,
            device: identity.device,
            slot: slot.unwrap_or_default(),
            activity,
            turn,
            blocking: work.blocking,
        });
        Some(())
    }

    /// Follows the command, if the call made one.
    ///
    /// # Safety
    /// `asked` is the program's place for the event, and `status` is the call's.
    #[inline(always)]
    pub unsafe fn after(&mut self, around: &Around<'_>, asked: *mut Event<'a>, status: Status) {
        if let (Some((tally, run)), Some(call)) = (self.counted, &around.record) {
            if !status.is_ok() {
                tally.add(-1);
                call.caller.count_enqueued(-1);
            } else if let Some(run) = run {
                call.lead(run, around.end);
            }
            return;
        }
        // SAFETY: the caller's promise.
        unsafe { self.follow(around, asked, status) }
    }

    /// # Safety
    /// As for [`Self::after`].
    unsafe fn follow(&mut self, around: &Around<'_>, asked: *mut Event<'a>, status: Status) {
        // SAFETY: after a success the runtime has stored an event in one of the two places. The
        // program cannot release its own until we return.
        let event = unsafe {
            match (status.is_ok(), asked.is_null()) {
                (true, true) => Owned::adopt(self.event),
                (true, false) if self.needs_event() => (*asked).retain(),
                _ => Event::NULL.retain(),
            }
        };
        if let Some(observed) = self.observed.take() {
            observed.tell(status, event.get());
        }
        if let (Some(entered), Some(call)) = (self.entered.take(), &around.record) {
            entered.leave(around, call, status, event);
        }
    }
}

fn describe_copy(tracer: &Tracer, call: &mut InCall, work: &Work<'_>, device: &KnownDevice) {
    let is_pageable = |pointer: &Opaque| !pointer.is_null() && !tracer.memory.is_pinned(*pointer);
    // A CPU device reads any memory alike.
    if !device.is_cpu && work.pointers.iter().any(is_pageable) {
        call.detail.traits |= Traits::PAGEABLE;
    }
    if work.blocking {
        call.detail.traits |= Traits::BLOCKING;
    }
    if call.detail.traits != Traits::default() {
        call.detail.bytes = work.bytes.unwrap_or(0);
    }
}

impl Entered {
    /// `event` is null if the call failed or was not asked for one.
    #[inline]
    fn leave(self, around: &Around<'_>, call: &InCall, status: Status, event: Owned<kind::Event>) {
        let (id, length) = (event.get().id(), self.turn.length);
        if self.turn.timed && id != 0 {
            self.queue.intake.lock().leave(Some(Pending {
                event,
                slot: self.slot,
                enqueued: call.start,
                accepted: around.end,
                length,
                device: self.device,
                activity: self.activity,
            }));
            around.tracer.wake_poller();
        } else {
            self.queue.intake.lock().leave(None);
            match status {
                Status::CL_SUCCESS => self.slot.untimed(),
                Status::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => self.slot.fail(status.0),
                _ => {
                    call.caller.count_enqueued(-1);
                    self.slot.cancel();
                }
            }
        }
        if self.blocking {
            self.queue.collect(Reach::Command(id));
        } else if length.is_some_and(|length| length.is_unknown())
            && call.correlation.is_multiple_of(LOOK_EVERY)
        {
            self.queue.try_collect(Reach::All);
        }
    }
}
