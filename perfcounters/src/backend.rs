//! How a kind of device serves Begin and End. The rules of the API live above it, in
//! [`crate::Device`], so a back end reports only what a caller could not foresee.

use crate::Result;
use wavemeter_hsa::Packets;

/// One event in a back end's own numbering. Equal selectors share a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector {
    pub block: u64,
    pub event: u64,
}

/// Where a command runs. Several command queues may share one hardware queue. Any numbers will do,
/// as long as they tell queues apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub hardware_queue: usize,
    pub command_queue: usize,
}

pub trait Backend: Send + Sync {
    /// Checks the block and event index that a program asks for.
    fn select(&self, block: u64, event: u64) -> Result<Selector>;

    /// Acquires all that counting these events needs. They are sorted, distinct and not empty.
    fn prepare(&self, selectors: &[Selector]) -> Result<Box<dyn Measurement>>;

    /// See [`crate::Device::moved`].
    fn moved(&self, _to: Place) {}

    /// See [`crate::Device::before_dispatch`].
    fn before_dispatch(&self, _place: Place, _packets: &mut Packets) -> Option<&'static str> {
        None
    }
}

/// A [`crate::CounterSet`] as a window drives it, whatever its commands are.
///
/// It either acts at once ([`crate::immediate`]) or appends packets, which the caller then submits.
pub trait Measurement: Send {
    /// Counts from zero, also if it is counting already.
    fn start(&mut self, place: Place, packets: &mut Packets) -> Result<()>;

    /// Follows a successful `start`.
    fn stop(&mut self, packets: &mut Packets) -> Result<()>;

    /// Whether the last `stop` has taken effect, and the hardware has let go of our memory.
    fn is_finished(&self) -> bool;

    /// No `stop` will follow the last `start`. Says whether the hardware has let go of our memory
    /// all the same, and is asked again until it has.
    fn abandon(&mut self) -> bool {
        false
    }

    /// One value for each selector, once finished.
    fn totals(&mut self, totals: &mut [u64]) -> Result<()>;
}
