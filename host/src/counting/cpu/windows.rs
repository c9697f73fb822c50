//! The `cl_amd` functions on a CPU device: Begin and End are native kernels that read the counters.

use super::{command, workers};
use crate::counting::cl_amd::{Commands, Failure, Opened, Provider, Ticket};
use crate::session::warn;
use crate::trace::opencl::api::Handle;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wavemeter_hsa::Packets;
use wavemeter_perfcounters::cpu::CpuBackend;
use wavemeter_perfcounters::{Device, Place};

inventory::submit!(Provider { open });

/// The queue whose Begin has been enqueued but not its End, or 0.
static OPEN_ON: AtomicUsize = AtomicUsize::new(0);

pub fn forget() {
    OPEN_ON.store(0, Relaxed);
}

/// Warns if a kernel on `queue` would run on the threads that another queue's window counts.
///
/// # Safety
/// `queue` is null or alive.
#[inline]
pub unsafe fn note_launch(queue: Handle) {
    let owner = OPEN_ON.load(Relaxed);
    // SAFETY: the caller's promise.
    if owner != 0 && owner != queue as usize && unsafe { command::cpu_of(queue) }.is_some() {
        warn(
            "a counter window on a CPU device includes another queue's kernels, as all queues \
             share its threads. Keep the other queues idle between Begin and End.",
        );
    }
}

unsafe fn open(device: Handle) -> Option<Opened> {
    let opened = |threads| Box::new(Windows(Device::new(CpuBackend::new(threads)))) as _;
    // SAFETY: a provider is given a live device.
    unsafe { command::is_cpu(device).then(|| workers::find(device).map(opened)) }
}

struct Windows(Arc<Device>);

impl Commands for Windows {
    fn device(&self) -> &Arc<Device> {
        &self.0
    }

    unsafe fn enqueue(
        &self,
        queue: Handle,
        ticket: Ticket,
        waits: &[Handle],
    ) -> Result<Handle, Failure> {
        let opens = matches!(ticket, Ticket::Start(_));
        // A failure stays with the window, and is reported when its value is asked for.
        let submit = || _ = ticket.submit(Place::default(), &mut Packets::new());
        // SAFETY: the caller has checked the queue and the events.
        let event = unsafe { command::enqueue(queue, command::wait_list(waits), submit) };
        OPEN_ON.store(
            if opens && event.is_ok() {
                queue as usize
            } else {
                0
            },
            Relaxed,
        );
        let event =
            event.map_err(|status| Failure::OpenCl(status, "the device refused the command"))?;
        Ok(event.into_handle())
    }
}
