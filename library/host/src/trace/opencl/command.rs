//! What happens around one enqueue call.

use super::Tracer;
use super::backlog::{Activity, Pending, Reach};
use super::device::KnownDevice;
use super::edges::{Edges, Origin};
use super::hook::Around;
use super::observed::Observed;
use super::queue::KnownQueue;
use crate::session::commands::{Counted, Description, Fate, Signature, Timed};
use crate::session::short::ShortCall;
use crate::session::{InCall, Length};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wavemeter_activity::Kind;
use wavemeter_opencl::{Event, Kernel, Opaque, Owned, Queue, Status, kind, list, wait_list};
use wavemeter_recording::{CallDetail, Edge, Geometry, Shape, Slot, Traits};

/// While a kernel's length is unknown, its queue is looked at after one launch in about this many.
const LOOK_EVERY: u64 = 31;

/// What the program asked for.
pub struct Work<'a> {
    pub kind: Kind,
    pub kernel: Option<Kernel<'a>>,
    pub geometry: Geometry,
    pub dimensions: u32,
    pub offset: *const usize,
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
            dimensions: 1,
            offset: std::ptr::null(),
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

    #[inline]
    pub fn placed(self, dimensions: u32, offset: *const usize) -> Self {
        Self {
            dimensions,
            offset,
            ..self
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
    counted: Option<Counted>,
    blocking: bool,
    observed: Option<Box<Observed<'a>>>,
    /// Where the runtime stores the event, if the program wants none.
    pub event: Event<'a>,
}

/// A command that is timed, for its record or for plugins.
struct Entered {
    queue: &'static KnownQueue,
    device: &'static KnownDevice,
    slot: Slot,
    activity: Option<Box<Activity>>,
    length: Option<&'static Length>,
}

impl<'a> Enqueuing<'a> {
    /// Records the command, tells the observers, and asks for an event if either needs one.
    ///
    /// # Safety
    /// `tail` is the program's. `self` does not move until the call has been made.
    #[inline(always)]
    pub unsafe fn before(
        &mut self,
        around: &mut Around<'_>,
        queue: Queue<'a>,
        work: impl FnOnce() -> Work<'a>,
        tail: Tail<'_, 'a>,
    ) {
        let observed = around.tracer.session.launches_are_observed();
        if around.record.is_none() && !observed {
            return (around.tracer.queues.find(queue)).map_or((), |it| it.stop_profiling(queue));
        }
        // SAFETY: the caller's promise. The runtime is left to refuse a malformed list.
        let (work, waits) = (work(), unsafe { list(*tail.wait_count, *tail.waits) });
        self.record(around, queue, &work, waits.unwrap_or_default());
        if observed && let Some(waits) = waits {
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
        self.observed.is_some() || self.entered.is_some()
    }

    /// The part of [`Self::before`] that suits a call whose arguments stay, or that has been made.
    #[inline(always)]
    pub fn record(
        &mut self,
        around: &mut Around<'_>,
        queue: Queue<'_>,
        work: &Work<'_>,
        waits: &[Event<'_>],
    ) {
        let (tracer, Some(call)) = (around.tracer, &mut around.record) else {
            return;
        };
        let signature = tracer.signature(queue, work);
        self.blocking = work.blocking;
        match call.command(&signature, |detail| tracer.describe(queue, work, detail)) {
            Some(Fate::Counted(counted)) => {
                let known = known_queue(counted.context);
                known.stop_profiling(queue);
                if work.kernel.is_none() {
                    describe_call(tracer, call, work, known);
                }
                self.counted = Some(counted);
            }
            Some(Fate::Timed(timed)) => {
                self.entered = Entered::new(tracer, call, queue, work, waits, &timed);
            }
            None => {}
        }
    }

    /// Follows the command, if the call made one.
    ///
    /// # Safety
    /// `asked` is the program's place for the event, and `status` is the call's.
    #[inline(always)]
    pub unsafe fn after(
        &mut self,
        around: &mut Around<'_>,
        queue: Queue<'_>,
        asked: *mut Event<'a>,
        status: Status,
    ) {
        let is_plain = status.is_ok() && asked.is_null() && self.event.is_null();
        if !is_plain || self.blocking || self.needs_event() {
            // SAFETY: the caller's promise.
            unsafe { self.follow(around, queue, asked, status) }
        }
    }

    /// # Safety
    /// As for [`Self::after`].
    unsafe fn follow(
        &mut self,
        around: &mut Around<'_>,
        queue: Queue<'_>,
        asked: *mut Event<'a>,
        status: Status,
    ) {
        let tracer = around.tracer;
        // SAFETY: after a success the runtime has stored an event in one of the two places. The
        // program cannot release its own until we return.
        let (given, event) = unsafe {
            match (status.is_ok(), asked.as_ref()) {
                (true, None) => (None, Owned::adopt(self.event)),
                (true, Some(given)) if self.needs_event() => (Some(*given), given.retain()),
                (true, Some(given)) => (Some(*given), Event::NULL.retain()),
                (false, _) => (None, Event::NULL.retain()),
            }
        };
        if let Some(observed) = self.observed.take() {
            observed.tell(status, event.get());
        }
        if let Some(given) = given {
            let origin = self.entered.as_ref().map(|entered| Origin {
                id: around.record.as_ref().map_or(0, |call| call.correlation),
                ordered_on: (!entered.queue.is_out_of_order()).then(|| entered.queue.id()),
            });
            tracer.events.created(given, origin);
        }
        let waited = if let (Some(entered), Some(call)) = (self.entered.take(), &around.record) {
            if entered.device.gives_events.load(Relaxed) != given.is_some() {
                entered.device.gives_events.store(given.is_some(), Relaxed);
            }
            let (known, id) = (entered.queue, event.get().id());
            entered.leave(around, call, status, event);
            Some((known, Reach::Command(id)))
        } else if let (Some(counted), Some(call)) = (self.counted, &mut around.record) {
            let (known, start) = (known_queue(counted.context), call.start);
            if !status.is_ok() {
                call.uncount(counted);
            } else if self.blocking && !known.is_out_of_order() {
                around.waited_for_queue(known);
            }
            Some((known, Reach::EnqueuedBy(start)))
        } else {
            None
        };
        if let Some((known, reach)) = waited.filter(|_| self.blocking) {
            around.collect(known, reach, || queue.context());
        }
    }
}

#[inline(always)]
fn known_queue(context: usize) -> &'static KnownQueue {
    // SAFETY: `Tracer::describe` gave it, and known queues are never freed.
    unsafe { &*std::ptr::with_exposed_provenance(context) }
}

impl Tracer {
    #[inline(always)]
    fn signature(&self, queue: Queue<'_>, work: &Work<'_>) -> Signature {
        let (kernel, version) = match work.kernel {
            Some(kernel) => (kernel.id(), self.kernels.version(kernel)),
            None => (0, 0),
        };
        Signature {
            handles: [queue.id(), kernel],
            // Each only grows, and does so when an address may have come to mean another object.
            version: version + self.queues.created(),
            kind: work.kind,
            geometry: work.geometry,
            dynamic_lds_bytes: 0,
            bytes: work.bytes,
        }
    }

    /// Whether a launch needs nothing but to be counted, which is then done.
    #[inline(always)]
    pub(super) fn count_short<'a>(
        &self,
        queue: Queue<'_>,
        work: impl FnOnce() -> Work<'a>,
        call: Option<&mut ShortCall>,
    ) -> bool {
        let known = match call {
            None => self.queues.find(queue),
            Some(call) => match call.count(&self.signature(queue, &work())) {
                Some(counted) => Some(known_queue(counted.context)),
                None => return false,
            },
        };
        if let Some(known) = known {
            known.stop_profiling(queue);
        }
        true
    }

    /// The event of such a launch may have the address of one that stood for a recorded command.
    ///
    /// # Safety
    /// `place` is null or has the new event.
    #[inline(always)]
    pub(super) unsafe fn forget_event(&self, place: *mut Event<'_>) -> bool {
        // SAFETY: the caller's promise.
        if let Some(event) = unsafe { place.as_ref() } {
            self.events.created(*event, None);
        }
        true
    }

    fn describe(
        &self,
        handle: Queue<'_>,
        work: &Work<'_>,
        detail: &mut CallDetail,
    ) -> Option<Description> {
        let queue = self.queue_in_use(handle)?;
        let mut intake = queue.intake.lock();
        let identity = intake.identity?;
        let mut description = Description {
            shape: Shape {
                kind: work.kind,
                queue: identity.id,
                geometry: work.geometry,
                ..Shape::default()
            },
            meter: identity.device.meter,
            context: std::ptr::from_ref(queue).expose_provenance(),
            // The event of a command buffer exists before we learn its queue.
            is_final: work.kind != Kind::COMMAND_BUFFER,
        };
        if work.kind == Kind::COMMAND_BUFFER {
            queue.keep_profiling(&mut intake, handle);
        }
        if let Some(object) = work.kernel {
            let found = intake.kernels.find(self, object, (handle, identity.device));
            description.is_final = found.is_some();
            if let Some((kernel, lds)) = found {
                let shape = &mut description.shape;
                (shape.name, shape.program, shape.dynamic_lds_bytes) =
                    (kernel.name, kernel.program, lds);
                if std::mem::take(&mut kernel.is_new) {
                    detail.traits |= Traits::FIRST_LAUNCH;
                }
            }
        }
        Some(description)
    }
}

/// What the call's record, if it gets one, says of its command.
fn describe_call(tracer: &Tracer, call: &mut InCall, work: &Work<'_>, queue: &KnownQueue) {
    let is_pageable = |pointer: &Opaque| !pointer.is_null() && !tracer.memory.is_pinned(*pointer);
    // A CPU device reads any memory alike.
    if !queue.is_on_cpu() && work.pointers.iter().any(is_pageable) {
        call.detail.traits |= Traits::PAGEABLE;
    }
    if work.blocking {
        call.detail.traits |= Traits::BLOCKING;
    }
    if call.detail.traits != Traits::default() {
        (call.detail.queue, call.detail.bytes) = (queue.id(), work.bytes.unwrap_or(0));
    }
}

impl Entered {
    /// Writes the record. `None` if nobody wants the command.
    #[inline(never)]
    fn new(
        tracer: &'static Tracer,
        call: &mut InCall,
        handle: Queue<'_>,
        work: &Work<'_>,
        waits: &[Event<'_>],
        timed: &Timed,
    ) -> Option<Self> {
        let (session, queue) = (tracer.session, known_queue(timed.context));
        let hub = session.activity();
        let published = work.kind.op().is_some_and(|op| hub.is_enabled(op));
        if session.recorder().is_none() && !published {
            return None;
        }
        call.take_id();
        let mut edges = Edges::default();
        if !waits.is_empty() {
            tracer.events.edges(waits, &mut edges);
        } else if matches!(work.kind, Kind::MARKER | Kind::BARRIER) {
            edges.extend([Edge::Queue(queue.id())]);
        }
        let mut intake = queue.intake.lock();
        let identity = intake.identity?;
        let activity = published.then(|| {
            let kernel = work.kernel.and_then(|object| {
                let (kernel, _) = intake
                    .kernels
                    .find(tracer, object, (handle, identity.device))?;
                Some(Arc::clone(&kernel.text))
            });
            Box::new(Activity {
                hub,
                kind: work.kind,
                correlation: call.correlation,
                queue: identity.index,
                kernel,
                bytes: work.bytes,
                times: None,
            })
        });
        edges.extend(intake.barrier.map(Edge::Command));
        if work.kind == Kind::BARRIER && queue.is_out_of_order() {
            intake.barrier = Some(call.correlation);
        }
        queue.resume_profiling(&mut intake, handle);
        intake.enter();
        drop(intake);

        if work.kernel.is_none() || call.detail.traits != Traits::default() {
            describe_call(tracer, call, work, queue);
        }
        if call.detail.traits != Traits::default() {
            call.detail.device = identity.device.id;
        }
        Some(Self {
            queue,
            device: identity.device,
            slot: call.record_command(timed, edges.as_slice()),
            activity,
            length: timed.length,
        })
    }

    /// `event` is null if the call failed or was not asked for one.
    #[inline]
    fn leave(self, around: &Around<'_>, call: &InCall, status: Status, event: Owned<kind::Event>) {
        if event.get().is_null() {
            self.queue.follow(None);
            return match status {
                Status::CL_SUCCESS => self.slot.untimed(),
                Status::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => self.slot.fail(status.0),
                _ => {
                    call.caller.count_enqueued(-1);
                    self.slot.cancel();
                }
            };
        }
        self.queue.follow(Some(Pending {
            event,
            slot: self.slot,
            enqueued: call.start,
            accepted: around.end,
            length: self.length,
            device: self.device,
            activity: self.activity,
        }));
        around.tracer.wake_poller();
        if self.length.is_some_and(Length::is_unknown)
            && call.correlation.is_multiple_of(LOOK_EVERY)
        {
            self.queue.try_collect(Reach::All);
        }
    }
}
