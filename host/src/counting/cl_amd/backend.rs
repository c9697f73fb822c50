//! How a kind of OpenCL device joins in: it provides the counters, and the command that carries a
//! Begin or an End through a queue.

use super::Failure;
use crate::trace::opencl::api::Handle;
use std::sync::Arc;
use wavemeter_hsa::Packets;
use wavemeter_perfcounters::{Device, Place, Result, Start, Stop};

/// Register with `inventory::submit!`.
pub struct Provider {
    /// Is given a live device, and returns `None` if that is not its kind.
    pub open: unsafe fn(device: Handle) -> Option<Opened>,
}

pub type Opened = Result<Box<dyn Commands>>;

inventory::collect!(Provider);

pub enum Ticket {
    Start(Start),
    Stop(Stop),
}

impl Ticket {
    /// Call it when the command runs. If the command never does, drop the ticket.
    pub fn submit(self, place: Place, packets: &mut Packets) -> Result<()> {
        match self {
            Self::Start(start) => start.submit(place, packets),
            Self::Stop(stop) => stop.submit(packets),
        }
    }
}

pub trait Commands: Send + Sync {
    fn device(&self) -> &Arc<Device>;

    /// Comes before each Begin, with no lock held: the place for anything slow.
    ///
    /// # Safety
    /// `queue` is a live queue of the device.
    unsafe fn prepare(&self, _queue: Handle) -> std::result::Result<(), Failure> {
        Ok(())
    }

    /// Enqueues a command that submits `ticket`, and returns its event.
    ///
    /// # Safety
    /// `queue` is alive and was prepared, and `waits` are live events of its context.
    unsafe fn enqueue(
        &self,
        queue: Handle,
        ticket: Ticket,
        waits: &[Handle],
    ) -> std::result::Result<Handle, Failure>;

    fn queue_released(&self, _queue: Handle) {}
}
