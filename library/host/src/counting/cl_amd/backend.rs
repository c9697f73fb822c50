//! How a kind of OpenCL device joins in: it provides the counters, and the command that carries a
//! Begin or an End through a queue.

use super::Failure;
use std::sync::Arc;
use wavemeter_hsa::Packets;
use wavemeter_opencl::{self as cl, Event, Owned, Queue, kind};
use wavemeter_perfcounters::{Clocks, Device, Place, Result, Start, Stop};

/// Register with `inventory::submit!`.
pub struct Provider {
    /// Returns `None` if the device is not of its kind.
    pub open: fn(device: cl::Device<'_>) -> Option<Opened>,
}

pub type Opened = Result<Box<dyn Commands>>;

inventory::collect!(Provider);

/// Likewise, for a kind of device that `clSetDeviceClockModeAMD` works on.
pub struct ClockProvider {
    pub clocks: fn(device: cl::Device<'_>) -> Option<Clocks>,
}

inventory::collect!(ClockProvider);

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

    /// As [`Self::submit`], on a device whose counter sets act at once.
    pub fn run(self) -> Result<()> {
        match self {
            Self::Start(start) => start.run(),
            Self::Stop(stop) => stop.run(),
        }
    }
}

pub trait Commands: Send + Sync {
    fn device(&self) -> &Arc<Device>;

    /// Comes before each Begin, with no lock held: the place for anything slow.
    fn prepare(&self, _queue: Queue<'_>) -> std::result::Result<(), Failure> {
        Ok(())
    }

    /// Enqueues a command that submits `ticket` on a queue that was prepared, and returns its event.
    fn enqueue(
        &self,
        queue: Queue<'_>,
        ticket: Ticket,
        waits: &[Event<'_>],
    ) -> std::result::Result<Owned<kind::Event>, Failure>;

    fn queue_released(&self, _queue: Queue<'_>) {}
}
