//! Which of OpenCL's calls may belong to a [run](crate::session::runs).

use super::Tracer;
use super::command::Work;
use super::hook::describe_failure;
use crate::session::runs::{Likeness, Repeat};
use crate::session::{self, ApiFunction};
use wavemeter_opencl::{Kernel, Queue, Status};
use wavemeter_recording::Geometry;

impl Tracer {
    #[inline(always)]
    pub(super) fn likeness(&self, queue: Queue, kernel: Kernel, geometry: Geometry) -> Likeness {
        // Each only grows, and does so when an address may have come to mean another object.
        let version = self.queues.created() + self.kernels.version(kernel);
        Likeness::new([queue.id(), kernel.id()], version, geometry, 0)
    }
}

/// Counts the launch, if it belongs to a run.
#[inline(always)]
pub fn launch<'a>(queue: Queue<'_>, work: impl FnOnce() -> Work<'a>) -> Option<Repeat> {
    let session = session::current();
    session.settings.overhead?;
    let (tracer, work) = (session.existing::<Tracer>()?, work());
    session.repeat_launch(&tracer.likeness(queue, work.kernel?, work.geometry))
}

#[inline(always)]
pub fn argument() -> Option<Repeat> {
    let session = session::current();
    session.settings.overhead?;
    session.repeat_argument()
}

#[inline(always)]
pub fn leave(repeat: Repeat, function: &'static ApiFunction, status: Status) {
    #[cold]
    fn record_failure(function: &'static ApiFunction, status: Status) {
        let tracer = Tracer::current();
        if let Some(mut call) = tracer.session.enter(function) {
            describe_failure(tracer, &mut call, status);
            call.leave();
        }
    }
    repeat.leave(status.is_ok());
    if !status.is_ok() {
        record_failure(function, status);
    }
}
