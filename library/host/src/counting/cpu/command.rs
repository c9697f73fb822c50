//! A closure as an OpenCL command.

use crate::os::guard;
use std::sync::{Arc, OnceLock};
use wavemeter_opencl::{Device, Event, Owned, Queue, Result, kind};

/// The device of `queue`, if that is a CPU.
pub fn cpu_of(queue: Queue<'_>) -> Option<Device<'_>> {
    queue.device().ok().filter(|device| device.is_cpu())
}

/// Has a thread of the device call `work`, as an untraced command of `queue`. If an awaited event
/// fails, `work` is leaked: PoCL does not call back for a failed command.
pub fn enqueue(
    queue: Queue<'_>,
    waits: &[Event<'_>],
    work: impl FnOnce() + Send + 'static,
) -> Result<Owned<kind::Event>> {
    // The command holds its own event: PoCL 3.1 crashes on failing one whose event nobody holds.
    let own = Arc::new(OnceLock::new());
    let held = Arc::clone(&own);
    let event = queue.native(waits, move || {
        guard((), work);
        drop(held);
    })?;
    own.get_or_init(|| event.clone());
    Ok(event)
}
