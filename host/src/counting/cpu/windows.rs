//! The `cl_amd` functions on a CPU device: Begin and End are native kernels that read the counters.

use super::{command, workers};
use crate::counting::cl_amd::{Commands, Failure, Opened, Provider, Ticket};
use crate::session::{self, warn};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wavemeter_hsa::Packets;
use wavemeter_opencl::{self as cl, Event, Owned, Queue, kind};
use wavemeter_perfcounters::cpu::CpuBackend;
use wavemeter_perfcounters::{Device, Place};

inventory::submit!(Provider { open });

/// The queue whose Begin has been enqueued but not its End, or 0.
static OPEN_ON: AtomicUsize = AtomicUsize::new(0);

pub fn forget() {
    OPEN_ON.store(0, Relaxed);
}

/// Warns if a kernel on `queue` would run on the threads that another queue's window counts.
pub fn note_launch(queue: Queue<'_>) {
    let owner = OPEN_ON.load(Relaxed);
    if owner != 0 && owner != queue.id() && command::cpu_of(queue).is_some() {
        warn(
            "a counter window on a CPU device includes another queue's kernels, as all queues \
             share its threads. Keep the other queues idle between Begin and End.",
        );
    }
}

fn open(device: cl::Device<'_>) -> Option<Opened> {
    let opened = |threads| Box::new(Windows(Device::new(CpuBackend::new(threads)))) as _;
    device.is_cpu().then(|| {
        session::current().observe_launches();
        workers::find(device).map(opened)
    })
}

struct Windows(Arc<Device>);

impl Commands for Windows {
    fn device(&self) -> &Arc<Device> {
        &self.0
    }

    fn enqueue(
        &self,
        queue: Queue<'_>,
        ticket: Ticket,
        waits: &[Event<'_>],
    ) -> Result<Owned<kind::Event>, Failure> {
        let opens = matches!(ticket, Ticket::Start(_));
        // A failure stays with the window, and is reported when its value is asked for.
        let submit = || _ = ticket.submit(Place::default(), &mut Packets::new());
        let event = command::enqueue(queue, waits, submit);
        OPEN_ON.store(
            if opens && event.is_ok() {
                queue.id()
            } else {
                0
            },
            Relaxed,
        );
        event.map_err(|status| Failure::OpenCl(status, "the device refused the command"))
    }
}
