//! The packet processor of a compute queue.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use wavemeter_sim_model::Gpu;
use wavemeter_sim_model::run::{Count, fault};

use crate::events::Events;
use crate::kernel::Kernel;
use crate::machine::ticks;
use crate::memory::{View, pair};
use crate::pm4::{QueueState, Stream};
use crate::registers::Registers;

const VENDOR: u32 = 0;
const INVALID: u32 = 1;
const DISPATCH: u32 = 2;
const BARRIER_AND: u32 = 3;
const BARRIER_OR: u32 = 5;
/// Holds the packet back until all earlier ones have completed.
const BARRIER_BIT: u32 = 1 << 8;
const FORMAT_PM4: u32 = 1;
const FORMAT_BARRIER_VALUE: u32 = 2;

/// Byte offsets in `amd_signal_t`.
const SIGNAL_VALUE: u64 = 8;
const SIGNAL_MAILBOX: u64 = 16;
const SIGNAL_EVENT: u64 = 24;
const SIGNAL_START: u64 = 32;
const SIGNAL_END: u64 = 40;
/// From the read index to the queue's properties, in `amd_queue_t`.
const QUEUE_PROPERTIES: u64 = 180 - 128;
const PROFILING: u32 = 1 << 3;

type Packet = [u32; 16];

/// A packet that keeps later ones from starting until it is done.
enum Blocking {
    /// The signals that have not been seen at zero yet.
    All(Vec<u64>),
    Any(Vec<u64>),
    Value(Packet),
    Stream(Stream),
}

/// What is needed to complete a packet.
#[derive(Clone, Copy)]
struct Started {
    signal: u64,
    ticks: u64,
}

pub struct AqlQueue {
    ring: u64,
    slots: u64,
    read_pointer: u64,
    read_index: u64,
    write_pointer: u64,
    /// What the doorbell held when we last looked.
    doorbell: Option<u64>,
    /// The highest index announced so far, plus 1.
    announced: u64,
    blocking: Option<(Blocking, Started)>,
    running: Vec<(Kernel, Started)>,
    /// COMPUTE_PERFCOUNT_ENABLE, which each queue has for itself.
    counts_waves: bool,
    takes_raw_pm4: bool,
}

impl AqlQueue {
    pub fn new(gpu: &Gpu, ring: u64, bytes: u32, read_pointer: u64, write_pointer: u64) -> Self {
        // For gfx8, ROCr states the size of a ring that is mapped twice in a row.
        let bytes = if gpu.takes_raw_pm4() {
            bytes / 2
        } else {
            bytes
        };
        Self {
            ring,
            slots: u64::from(bytes) / size_of::<Packet>() as u64,
            read_pointer,
            read_index: 0,
            write_pointer,
            doorbell: None,
            announced: 0,
            blocking: None,
            running: Vec::new(),
            counts_waves: false,
            takes_raw_pm4: gpu.takes_raw_pm4(),
        }
    }

    /// Starts at most one packet, and completes what has finished. True if anything moved.
    pub fn step(
        &mut self,
        doorbell: u64,
        memory: View,
        events: &Events,
        registers: &mut Registers,
    ) -> bool {
        // Hardware sees every store to a doorbell. We poll, so a writer that rings late with a low
        // index would hide a higher one for good. Any ring thus announces all reserved slots.
        if self.doorbell.replace(doorbell) != Some(doorbell) {
            let reserved = memory.quad(self.write_pointer, "a queue's write index");
            self.announced = reserved.load(Acquire).max(doorbell + 1);
        }
        let mut moved = self.blocking.is_none() && self.start_next(memory);

        let read_pointer = self.read_pointer;
        self.running.retain(|(kernel, started)| {
            let finished = kernel.has_finished(memory);
            if finished {
                registers.count(&kernel.launch, self.counts_waves);
                complete(*started, read_pointer, memory, events);
                moved = true;
            }
            !finished
        });

        let queue = QueueState {
            is_idle: self.running.is_empty(),
            counts_waves: &mut self.counts_waves,
        };
        if let Some((blocking, started)) = &mut self.blocking
            && blocking.advance(memory, registers, queue)
        {
            let started = *started;
            self.blocking = None;
            self.release_slot(memory);
            complete(started, read_pointer, memory, events);
            moved = true;
        }
        moved
    }

    fn slot(&self) -> u64 {
        self.ring + self.read_index % self.slots * size_of::<Packet>() as u64
    }

    fn start_next(&mut self, memory: View) -> bool {
        if self.read_index >= self.announced {
            return false;
        }
        let header = memory.word(self.slot(), "a queue's ring").load(Acquire);
        if header & 0xff == INVALID || header & BARRIER_BIT != 0 && !self.running.is_empty() {
            return false;
        }
        let packet: Packet = memory.read(self.slot(), "a queue's ring");
        let started = Started {
            signal: pair(&packet, 14),
            ticks: ticks(),
        };
        let signals = || {
            (1..=5)
                .map(|n| pair(&packet, 2 * n))
                .filter(|&signal| signal != 0)
        };
        let (blocking, count) = match (header & 0xff, header >> 16 & 0xff) {
            (DISPATCH, _) => {
                self.running.push((Kernel::start(&packet, memory), started));
                self.release_slot(memory);
                Count::Dispatches.add(1);
                return true;
            }
            (BARRIER_AND, _) => (Blocking::All(signals().collect()), Count::Barriers),
            (BARRIER_OR, _) => (Blocking::Any(signals().collect()), Count::Barriers),
            (VENDOR, _) if self.takes_raw_pm4 => (
                Blocking::Stream(Stream::of_raw_slot(&packet)),
                Count::Streams,
            ),
            (VENDOR, FORMAT_BARRIER_VALUE) => (Blocking::Value(packet), Count::Barriers),
            (VENDOR, FORMAT_PM4) => (
                Blocking::Stream(Stream::of_vendor_packet(&packet)),
                Count::Streams,
            ),
            (VENDOR, format) => fault(format_args!("malformed packet: vendor format {format}")),
            (kind, _) => fault(format_args!("malformed packet: type {kind}")),
        };
        count.add(1);
        self.blocking = Some((blocking, started));
        true
    }

    fn release_slot(&mut self, memory: View) {
        let header = memory.word(self.slot(), "a queue's ring");
        header.store(header.load(Relaxed) & !0xffff | INVALID, Release);
        self.read_index += 1;
        let read_pointer = memory.quad(self.read_pointer, "a queue's read index");
        read_pointer.store(self.read_index, Release);
    }
}

impl Blocking {
    /// True once the packet is done.
    fn advance(&mut self, memory: View, registers: &mut Registers, queue: QueueState) -> bool {
        let value = |signal: u64| {
            let value = memory.quad(signal + SIGNAL_VALUE, "a barrier's signal");
            value.load(Acquire).cast_signed()
        };
        match self {
            Self::All(signals) => {
                signals.retain(|&signal| value(signal) != 0);
                signals.is_empty()
            }
            Self::Any(signals) => signals.iter().any(|&signal| value(signal) == 0),
            Self::Value(packet) if pair(packet, 2) == 0 => true,
            Self::Value(packet) => {
                let masked = value(pair(packet, 2)) & pair(packet, 6).cast_signed();
                let order = masked.cmp(&pair(packet, 4).cast_signed());
                match packet[8] {
                    0 => order.is_eq(),
                    1 => order.is_ne(),
                    2 => order.is_lt(),
                    3 => order.is_ge(),
                    other => fault(format_args!("malformed packet: condition {other}")),
                }
            }
            Self::Stream(stream) => stream.advance(memory, registers, queue),
        }
    }
}

fn complete(started: Started, read_pointer: u64, memory: View, events: &Events) {
    if started.signal == 0 {
        return;
    }
    let field = |offset| memory.quad(started.signal + offset, "a completion signal");
    if memory.read::<u32>(read_pointer + QUEUE_PROPERTIES, "a queue") & PROFILING != 0 {
        field(SIGNAL_START).store(started.ticks, Relaxed);
        field(SIGNAL_END).store(ticks().max(started.ticks + 1), Relaxed);
    }
    // Read these first: the waiter may recycle the signal as soon as its value changes.
    let mailbox = field(SIGNAL_MAILBOX).load(Relaxed);
    let event = field(SIGNAL_EVENT).load(Relaxed) as u32;
    field(SIGNAL_VALUE).fetch_sub(1, AcqRel);
    if mailbox != 0 {
        // Like an interrupt, this may find the event gone.
        let _ = events.set(event);
    }
}
