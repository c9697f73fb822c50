//! What happens around one enqueue call.

use super::Tracer;
use super::backlog::{Activity, Pending, Reach};
use super::device::KnownDevice;
use super::queue::KnownQueue;
use crate::os::{self, guard};
use crate::session::{Launch, Session, Watch};
use std::sync::Arc;
use wavemeter_activity::Kind;
use wavemeter_opencl::{Event, Kernel, Owned, Queue, Status, list, wait_list};
use wavemeter_recording::{self as recording, Command, Geometry, HostTime, Shape, Slot};

/// What the program asked for.
pub struct Work<'a> {
    kind: Kind,
    kernel: Option<Kernel<'a>>,
    geometry: Geometry,
    bytes: Option<u64>,
    blocking: bool,
}

impl<'a> Work<'a> {
    pub fn of(kind: Kind) -> Self {
        Self {
            kind,
            kernel: None,
            geometry: Geometry::default(),
            bytes: None,
            blocking: false,
        }
    }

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
    observed: Option<Box<Observed<'a>>>,
    /// Where the runtime stores the event, if the program wants none.
    pub event: Event<'a>,
}

impl<'a> Enqueuing<'a> {
    /// Records the command, tells the observers, and asks for an event if either needs one.
    ///
    /// # Safety
    /// `tail` is the program's. `self` does not move until the call has been made.
    #[inline]
    pub unsafe fn before(
        &mut self,
        tracer: &'static Tracer,
        queue: Queue<'a>,
        work: impl FnOnce() -> Work<'a>,
        tail: Tail<'_, 'a>,
    ) {
        let (paused, observed) = (
            tracer.session.paused(),
            tracer.session.launches_are_observed(),
        );
        if paused && !observed {
            return;
        }
        let work = work();
        if !paused {
            self.entered = Entered::new(tracer, queue, &work);
        }
        // SAFETY: the caller's promise. The runtime is left to refuse a malformed list.
        if observed && let Some(waits) = unsafe { list(*tail.wait_count, *tail.waits) } {
            let correlation = self
                .entered
                .as_ref()
                .map_or(0, |entered| entered.correlation);
            self.observed = Observed::new(tracer, queue, &work, waits, correlation);
            if let Some(observed) = &self.observed {
                (*tail.wait_count, *tail.waits) = wait_list(observed.waits);
            }
        }
        if tail.event.is_null() && (self.is_timed() || self.observed.is_some()) {
            *tail.event = &raw mut self.event;
        }
    }

    /// Like [`Self::before`], for a call that has no wait list or has already been made.
    pub fn record(&mut self, tracer: &'static Tracer, queue: Queue<'_>, kind: Kind) {
        if !tracer.session.paused() {
            self.entered = Entered::new(tracer, queue, &Work::of(kind));
        }
    }

    #[inline]
    pub fn is_timed(&self) -> bool {
        self.entered.as_ref().is_some_and(|entered| entered.timed)
    }

    /// Follows the command, if the call made one.
    ///
    /// # Safety
    /// `asked` is the program's place for the event, and `status` is the call's.
    #[inline]
    pub unsafe fn after(&mut self, tracer: &'static Tracer, asked: *mut Event<'a>, status: Status) {
        // SAFETY: after a success the runtime has stored an event in one of the two places. The
        // program cannot release its own until we return.
        let event = unsafe {
            match (status.is_ok(), asked.is_null()) {
                (true, true) => Owned::adopt(self.event),
                (true, false) if self.is_timed() || self.observed.is_some() => (*asked).retain(),
                _ => Event::NULL.retain(),
            }
        };
        if let Some(observed) = self.observed.take() {
            observed.tell(status, event.get());
        }
        if let Some(entered) = self.entered.take() {
            entered.leave(tracer, status, event);
        }
    }
}

/// A command that observers watch.
struct Observed<'a> {
    /// Each with the launch as it saw it.
    watches: Vec<(Box<dyn Watch>, Launch<'a>)>,
    /// The program's, or that of the last watch which has one.
    waits: &'a [Event<'a>],
}

impl<'a> Observed<'a> {
    #[cold]
    fn new(
        tracer: &'static Tracer,
        queue: Queue<'a>,
        work: &Work<'a>,
        waits: &'a [Event<'a>],
        correlation: u64,
    ) -> Option<Box<Self>> {
        let identity = tracer.queue_in_use(queue)?.intake.lock().identity?;
        let mut launch = Launch {
            kind: work.kind,
            queue,
            names: identity.names(),
            kernel: work.kernel,
            geometry: work.geometry,
            waits,
            blocking: work.blocking,
            correlation,
            paused: tracer.session.paused(),
        };
        let mut watches = Vec::new();
        for observer in Session::OBSERVERS {
            if let Some(watch) = guard(None, || observer.before(tracer.session, &launch)) {
                let seen = launch;
                if let Some(waits) = watch.waits() {
                    // SAFETY: the list is in the watch's box, and `tell` ends later watches first.
                    launch.waits =
                        unsafe { std::slice::from_raw_parts(waits.as_ptr().cast(), waits.len()) };
                }
                watches.push((watch, seen));
            }
        }
        let waits = launch.waits;
        (!watches.is_empty()).then(|| Box::new(Self { watches, waits }))
    }

    #[cold]
    fn tell(self, status: Status, event: Event<'_>) {
        for (watch, launch) in self.watches.into_iter().rev() {
            guard((), || match status.check() {
                Ok(()) => watch.accepted(&launch, event),
                Err(status) => watch.refused(&launch, status),
            });
        }
    }
}

/// A command that is recorded, or published to plugins.
struct Entered {
    queue: &'static KnownQueue,
    device: &'static KnownDevice,
    slot: Slot,
    enqueued: HostTime,
    activity: Option<Activity>,
    correlation: u64,
    timed: bool,
    blocking: bool,
}

impl Entered {
    fn new(tracer: &'static Tracer, queue: Queue<'_>, work: &Work<'_>) -> Option<Self> {
        let session = tracer.session;
        let (recorder, hub) = (session.recorder(), session.activity());
        let published = work.kind.op().is_some_and(|op| hub.is_enabled(op));
        if recorder.is_none() && !published {
            return None;
        }
        let queue = tracer.queue_in_use(queue)?;
        let mut intake = queue.intake.lock();
        let identity = intake.identity?;
        intake.enter();
        let kernel = work
            .kernel
            .and_then(|kernel| intake.kernels.find(tracer, kernel));
        let (name, text, timed) = kernel.map_or((Default::default(), None, true), |kernel| {
            let text = published.then(|| Arc::clone(&kernel.text));
            (kernel.name, text, kernel.take_turn(session.settings.sample))
        });
        drop(intake);

        let command = Command {
            shape: Shape {
                kind: recording::Kind(work.kind.0),
                name,
                queue: identity.id,
                geometry: work.geometry,
            },
            correlation: session.ids.next(),
            thread: os::thread_id(),
            enqueued: HostTime::now(),
            bytes: work.bytes,
        };
        let slot = recorder.map(|recorder| recorder.enqueue(&command));
        Some(Self {
            queue,
            device: identity.device,
            slot: slot.unwrap_or_default(),
            enqueued: command.enqueued,
            activity: published.then_some(Activity {
                hub,
                kind: work.kind,
                correlation: command.correlation,
                queue: identity.index,
                kernel: text,
                bytes: work.bytes,
                times: None,
            }),
            correlation: command.correlation,
            timed,
            blocking: work.blocking,
        })
    }

    /// `event` is null if the call failed or was not asked for one.
    #[inline]
    fn leave(
        self,
        tracer: &'static Tracer,
        status: Status,
        event: Owned<wavemeter_opencl::kind::Event>,
    ) {
        let id = event.get().id();
        if self.timed && id != 0 {
            self.queue.intake.lock().leave(Some(Pending {
                event,
                slot: self.slot,
                enqueued: self.enqueued,
                device: self.device,
                activity: self.activity,
            }));
            tracer.wake_poller();
        } else {
            self.queue.intake.lock().leave(None);
            match status {
                Status::CL_SUCCESS => self.slot.untimed(),
                Status::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => self.slot.fail(status.0),
                _ => self.slot.cancel(),
            }
        }
        if self.blocking {
            self.queue.collect(Reach::Command(id));
        }
    }
}
