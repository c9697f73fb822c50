//! The OpenCL tracer, for any vendor.
//!
//! Every call is timed. Every queue is created with profiling on, each command that is to be
//! timed gets an event, and its times are read once it has finished. The program sees neither.
//!
//! - A command is written before the runtime gets it, so a crash names what was in flight.
//! - Finished commands are read when the program's own wait returns, on its thread. A background
//!   thread takes only those left waiting: drivers have a lock per context, and a second thread on
//!   it slows the first. Event callbacks would cost an allocation and a wake-up per command.
//! - All state is per queue. No launch takes a process-wide lock, or allocates but for a plugin.
//! - Releasing an event may run the program's callbacks, and publishing a command runs plugins.
//!   Either may call OpenCL again, so both happen under no lock.

mod backlog;
mod callbacks;
mod command;
mod device;
mod edges;
mod enqueue;
mod events;
#[cfg(test)]
mod fake;
mod hook;
mod includes;
mod kernels;
mod launched;
mod lifetimes;
mod memory;
mod observed;
mod plain;
mod poller;
mod probe;
mod programs;
mod queue;
mod queue_calls;
mod startup;
mod unfinished;
mod uploads;

pub use hook::{Hook, intercept};
pub use startup::loader_started;

use crate::session::{self, Part, Session};
use std::sync::atomic::AtomicBool;
use wavemeter_recording::Fact;

pub struct Tracer {
    session: &'static Session,
    devices: device::Devices,
    queues: queue::Queues,
    kernels: kernels::Kernels,
    programs: programs::Programs,
    memory: memory::Allocations,
    events: edges::EventIds,
    lifetimes: lifetimes::Lifetimes,
    uploads: uploads::Uploads,
    /// The program has made a user event fail, and with it perhaps some commands.
    failures: AtomicBool,
    poller: poller::Poller,
}

impl Part for Tracer {
    fn new(session: &'static Session) -> Self {
        session.note(Fact::OpenClAttached);
        Self {
            session,
            devices: Default::default(),
            queues: Default::default(),
            kernels: Default::default(),
            programs: Default::default(),
            memory: Default::default(),
            events: Default::default(),
            lifetimes: Default::default(),
            uploads: Default::default(),
            failures: Default::default(),
            poller: Default::default(),
        }
    }

    fn exit(&'static self) {
        self.poller.finish();
    }
}

impl Tracer {
    /// This process's tracer. The program's first OpenCL call makes it, and wakes the library.
    #[inline]
    fn current() -> &'static Self {
        #[cold]
        fn first(session: &'static Session) -> &'static Tracer {
            session.start();
            session.part()
        }
        let session = session::current();
        session.existing().unwrap_or_else(|| first(session))
    }
}

/// Where a handle goes in a table of `1 << bits` places.
#[inline]
fn spread(handle: usize, bits: u32) -> usize {
    ((handle as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - bits)) as usize
}

/// Whether anything in this process may come to want commands, now or after a pause.
pub fn commands_are_wanted(session: &Session) -> bool {
    session.recorder().is_some() || !session.settings.plugins.is_empty()
}

/// Records what has finished and stops our thread, for a loader that is about to unload its drivers.
pub fn finish_polling() {
    if let Some(tracer) = session::current().existing::<Tracer>() {
        tracer.poller.finish();
    }
}
