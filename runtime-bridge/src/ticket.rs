//! An enqueued Begin or End on its way to the hardware queue, and the packets that it becomes.

use crate::bridge::ffi::Outcome;
use crate::guard::{guard, or_else};
use std::mem::{self, MaybeUninit, offset_of};
use wavemeter_hsa::{self as hsa, Packet};
use wavemeter_perfcounters::{self as engine, Start, Stop};

/// It lives inside a `wavemeter::Step`, so that it needs no allocation. C++ zeroes, moves and
/// tests it, which works because the tag is the first word and `Empty` is 0.
#[derive(Default)]
#[repr(u64)]
pub enum Ticket {
    #[default]
    Empty = 0,
    Begin(Start),
    End(Stop),
}

/// `wavemeter::Place`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Place {
    hardware_queue: usize,
    command_queue: usize,
}

const CAPACITY: usize = 16;

/// `wavemeter::Packets`.
#[repr(C)]
pub struct Packets {
    count: usize,
    slots: [MaybeUninit<Packet>; CAPACITY],
}

// perfcounter.hpp asserts the same numbers. A ticket is only ever lent, so it may be smaller.
const _: () = {
    assert!(size_of::<Ticket>() <= 64 && align_of::<Ticket>() == 8);
    assert!(size_of::<Packet>() == 64 && align_of::<Packet>() == 8);
    assert!(size_of::<hsa::Packets>() / size_of::<Packet>() <= CAPACITY);
    assert!(size_of::<Packets>() == 1032 && offset_of!(Packets, slots) == 8);
    assert!(size_of::<Place>() == 16 && offset_of!(Place, command_queue) == 8);
};

impl From<Place> for engine::Place {
    fn from(place: Place) -> Self {
        Self {
            hardware_queue: place.hardware_queue,
            command_queue: place.command_queue,
        }
    }
}

impl Packets {
    /// Replaces the contents with what `append` appends.
    pub fn fill<T>(&mut self, append: impl FnOnce(&mut hsa::Packets) -> T) -> T {
        self.count = 0;
        let mut packets = hsa::Packets::new();
        let result = append(&mut packets);
        self.slots[..packets.len()].write_copy_of_slice(&packets);
        self.count = packets.len();
        result
    }
}

pub fn must_wait(ticket: &Ticket) -> bool {
    or_else(
        false,
        || matches!(ticket, Ticket::Begin(start) if start.must_wait()),
    )
}

pub fn wait_turn(ticket: &Ticket) {
    if let Ticket::Begin(start) = ticket {
        or_else((), || start.wait_turn());
    }
}

pub fn submit(ticket: &mut Ticket, place: Place, packets: &mut Packets) -> Outcome {
    guard(|| {
        Ok(packets.fill(|packets| match mem::take(ticket) {
            Ticket::Empty => Ok(()),
            Ticket::Begin(start) => start.submit(place.into(), packets),
            Ticket::End(stop) => stop.submit(packets),
        })?)
    })
}

pub fn cancel(ticket: &mut Ticket) {
    or_else((), || drop(mem::take(ticket)));
}
