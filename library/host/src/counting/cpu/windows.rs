//! The `cl_amd` functions on a CPU device: Begin and End are native kernels that read the counters.

use super::{Cpus, command, workers};
use crate::counting::cl_amd::{Commands, Failure, Opened, Provider, Ticket};
use crate::session;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wavemeter_opencl::{self as cl, Event, Owned, Queue, kind};
use wavemeter_perfcounters::Device;
use wavemeter_perfcounters::cpu::CpuBackend;

inventory::submit!(Provider { open });

impl Cpus {
    /// Warns if a kernel on `queue` would run on the threads that another queue's window counts.
    pub(super) fn check_window(&self, queue: Queue<'_>) {
        let owner = self.window_on.load(Relaxed);
        if owner != 0 && owner != queue.id() && command::cpu_of(queue).is_some() {
            self.session.warn(
                "a counter window on a CPU device includes another queue's commands, as all queues \
                 share its threads. Keep the other queues idle between Begin and End.",
            );
        }
    }
}

fn open(device: cl::Device<'_>) -> Option<Opened> {
    device.is_cpu().then(|| {
        let session = session::current();
        session.observe_launches();
        Ok(Box::new(Windows {
            cpus: session.part(),
            rules: Device::new(CpuBackend::new(workers::find(device)?)),
        }) as _)
    })
}

struct Windows {
    cpus: &'static Cpus,
    rules: Arc<Device>,
}

impl Commands for Windows {
    fn device(&self) -> &Arc<Device> {
        &self.rules
    }

    fn enqueue(
        &self,
        queue: Queue<'_>,
        ticket: Ticket,
        waits: &[Event<'_>],
    ) -> Result<Owned<kind::Event>, Failure> {
        let opens = matches!(ticket, Ticket::Start(_));
        // A failure stays with the window, and is reported when its value is asked for.
        let event = command::enqueue(queue, waits, || _ = ticket.run());
        let owner = (opens && event.is_ok()).then(|| queue.id());
        self.cpus.window_on.store(owner.unwrap_or(0), Relaxed);
        event.map_err(|status| Failure::OpenCl(status, "the device refused the command"))
    }
}
