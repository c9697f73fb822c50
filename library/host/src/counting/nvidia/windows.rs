//! The `cl_amd` functions on an NVIDIA GPU: Begin and End are tiny writes, held while the worker acts.

use super::turns::GpuTurns;
use super::worker::{self, Hardware, Work};
use super::{NvidiaGpus, Use, gpu_of};
use crate::counting::cl_amd::{Commands, Failure, Opened, Provider, Ticket};
use crate::session::{self, Session};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wavemeter_opencl::{self as cl, Event, Owned, Queue, Status, kind};
use wavemeter_perfcounters::nvidia::NvidiaBackend;
use wavemeter_perfcounters::{Device, Error};

inventory::submit!(Provider { open });

pub struct Windows {
    counters: Arc<Device>,
    pub turns: &'static GpuTurns,
    /// The queue whose Begin has been enqueued but not its End, or 0.
    open_on: AtomicUsize,
}

fn open(device: cl::Device<'_>) -> Option<Opened> {
    let (session, gpu) = (session::current(), gpu_of(device)?);
    let open = || {
        if session.plan().is_some() {
            return Err(Error::OwnedByTool);
        }
        let backend = NvidiaBackend::new(gpu)?;
        let turns = worker::start(session, Hardware::Windows(backend.clone()))
            .map_err(Error::Unavailable)?;
        let (counters, open_on) = (Device::new(backend), AtomicUsize::new(0));
        let windows = &*Box::leak(Box::new(Windows {
            counters,
            turns,
            open_on,
        }));
        let in_use = Box::leak(Box::new(Use::Windows(windows)));
        session
            .part::<NvidiaGpus>()
            .uses
            .lock()
            .insert(device.id(), in_use);
        session.observe_launches();
        Ok(Box::new(windows) as _)
    };
    Some(open())
}

impl Windows {
    /// Warns if a command on `queue` would run in another queue's window.
    pub fn note_command(&self, session: &Session, queue: Queue<'_>) {
        if ![0, queue.id()].contains(&self.open_on.load(Relaxed)) {
            session.warn(
                "a counter window on an NVIDIA GPU includes another queue's commands, as its \
                 counters see the whole device. Keep the other queues idle between Begin and End.",
            );
        }
    }
}

impl Commands for &'static Windows {
    fn device(&self) -> &Arc<Device> {
        &self.counters
    }

    fn enqueue(
        &self,
        queue: Queue<'_>,
        ticket: Ticket,
        waits: &[Event<'_>],
    ) -> Result<Owned<kind::Event>, Failure> {
        let refused = |status| Failure::OpenCl(status, "the runtime refused the command");
        let opens = matches!(ticket, Ticket::Start(_));
        self.open_on.store(0, Relaxed);
        let entry = self
            .turns
            .enter(queue, waits, false)
            .ok_or(refused(Status::CL_OUT_OF_RESOURCES))?;
        let event = queue.touch(entry.waits()).map_err(refused)?;
        entry.made(queue, event.get(), Work::Boundary(ticket));
        self.open_on
            .store(if opens { queue.id() } else { 0 }, Relaxed);
        Ok(event)
    }
}
