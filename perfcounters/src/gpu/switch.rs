//! The switch that each hardware queue has, which decides whether the shader (SQ) counters see
//! that queue's waves. Starting a profile turns it on for its own queue; nothing but we turns it off.

use super::aqlprofile::SWITCH_BYTES;
use super::{Allocation, GpuCounters};
use crate::Result;
use wavemeter_hsa::{Packet, Purpose, Stream};

pub struct QueueSwitch {
    /// Off, then on.
    packets: [Vec<Packet>; 2],
    _streams: Box<dyn Allocation>,
}

impl QueueSwitch {
    pub fn new(gpu: &GpuCounters) -> Result<Self> {
        Self::allocate(gpu)?
    }

    /// The inner error is aqlprofile's: old ones cannot build the streams.
    pub(super) fn allocate(gpu: &GpuCounters) -> Result<Result<Self>> {
        let streams = gpu.memory.allocate(2 * SWITCH_BYTES, Purpose::Commands)?;
        let first = streams.address();
        let packets = |on: bool| {
            let room = first.wrapping_byte_add(usize::from(on) * SWITCH_BYTES);
            // SAFETY: each stream has its own half of the allocation.
            gpu.slots(unsafe { gpu.library.queue_switch(on, room.cast(), &gpu.memory) }?)
        };
        Ok(packets(true).and_then(|on| {
            Ok(Self {
                packets: [packets(false)?, on],
                _streams: streams,
            })
        }))
    }

    /// Follow it with a barrier, which a dispatch without the barrier bit cannot overtake.
    pub fn turn(&self, on: bool) -> Stream<'_> {
        // SAFETY: the packets point only into our allocation.
        unsafe { Stream::new(&self.packets[usize::from(on)]) }
    }
}
