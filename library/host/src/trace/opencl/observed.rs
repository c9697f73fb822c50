//! Telling the counting back ends of a command.

use super::Tracer;
use super::command::Work;
use crate::os::guard;
use crate::session::{Launch, Session, Watch};
use wavemeter_opencl::{Event, Queue, Status};

/// A command that observers watch.
pub struct Observed<'a> {
    /// Each with the launch as it saw it.
    watches: Vec<(Box<dyn Watch>, Launch<'a>)>,
    /// The program's, or that of the last watch which has one.
    pub waits: &'a [Event<'a>],
}

impl<'a> Observed<'a> {
    #[cold]
    pub fn new(
        tracer: &'static Tracer,
        queue: Queue<'a>,
        work: &Work<'a>,
        waits: &'a [Event<'a>],
        correlation: u64,
    ) -> Option<Box<Self>> {
        let known = tracer.queue_in_use(queue)?;
        let mut intake = known.intake.lock();
        // Observers read the times of events, during a pause too.
        known.keep_profiling(&mut intake, queue);
        let identity = intake.identity?;
        drop(intake);
        let mut launch = Launch {
            kind: work.kind,
            queue,
            names: identity.names(),
            kernel: work.kernel,
            geometry: work.geometry,
            dimensions: work.dimensions,
            offset: work.offset,
            waits,
            blocking: work.blocking,
            correlation,
            paused: tracer.session.paused(),
        };
        let mut watches = Vec::new();
        for observer in Session::observers() {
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
    pub fn tell(self, status: Status, event: Event<'_>) {
        let _uncancelled = wavemeter_locks::Uncancelled::begin();
        for (watch, launch) in self.watches.into_iter().rev() {
            guard((), || match status.check() {
                Ok(()) => watch.accepted(&launch, event),
                Err(status) => watch.refused(&launch, status),
            });
        }
    }
}
