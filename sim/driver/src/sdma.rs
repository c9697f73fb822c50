//! The copy engine. Its doorbell and read pointer count bytes.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use wavemeter_sim_model::run::fault;

use crate::events::Events;
use crate::machine::ticks;
use crate::memory::{Pitched, View, pair};

const NOP: u32 = 0;
const COPY: u32 = 1;
const FENCE: u32 = 5;
const TRAP: u32 = 6;
const POLL: u32 = 8;
const ATOMIC_ADD: u32 = 10;
const FILL: u32 = 11;
const TIMESTAMP: u32 = 13;
const CACHE_CONTROL: u32 = 17;
const LINEAR: u32 = 0;
const RECTANGLE: u32 = 4;
const POLLS_MEMORY: u32 = 1 << 31;

pub struct SdmaQueue {
    ring: u64,
    bytes: u64,
    read_pointer: u64,
    position: u64,
}

impl SdmaQueue {
    pub fn new(ring: u64, bytes: u32, read_pointer: u64) -> Self {
        Self {
            ring,
            bytes: bytes.into(),
            read_pointer,
            position: 0,
        }
    }

    /// Runs commands up to the doorbell or the first that must wait. True if any ran.
    pub fn step(&mut self, doorbell: u64, memory: View, events: &Events) -> bool {
        let start = self.position;
        while self.position < doorbell {
            // ROCr pads the ring's end with no-ops, so no command wraps.
            let Some(words) = execute(self.ring + self.position % self.bytes, memory, events)
            else {
                break;
            };
            self.position += 4 * words;
            let read_pointer = memory.quad(self.read_pointer, "a copy queue's read pointer");
            read_pointer.store(self.position, Release);
        }
        self.position != start
    }
}

/// Gives the command's length in words, or `None` if it has to wait.
fn execute(address: u64, memory: View, events: &Events) -> Option<u64> {
    let header: u32 = memory.read(address, "a copy queue's ring");
    let (operation, variant) = (header & 0xff, header >> 8 & 0xff);
    let length = match (operation, variant) {
        (NOP, _) => 1 + u64::from(header >> 16 & 0x3fff),
        (TRAP, _) => 2,
        (TIMESTAMP, _) => 3,
        (FENCE, _) => 4,
        (FILL | CACHE_CONTROL, _) => 5,
        (POLL, _) => 6,
        (COPY, LINEAR) => 7,
        (ATOMIC_ADD, _) => 8,
        (COPY, RECTANGLE) => 13,
        _ => fault(format_args!("malformed copy command {header:#x}")),
    };
    let words: Vec<u32> = memory.read_all(address, length, "a copy queue's ring");
    let target = || pair(&words, 1);
    match (operation, variant) {
        (COPY, LINEAR) => {
            let size = u64::from(words[1] & 0x3fff_ffff) + 1;
            memory.copy(pair(&words, 3), pair(&words, 5), size);
        }
        (COPY, _) => copy_rectangle(&words, memory),
        (FILL, _) => {
            let size = u64::from(words[4] & 0x3f_fffc) + 4;
            memory.fill(target(), size, &words[3].to_le_bytes());
        }
        (FENCE, _) => memory.word(target(), "a fence").store(words[3], Release),
        (TIMESTAMP, _) => memory.quad(target(), "a timestamp").store(ticks(), Release),
        (ATOMIC_ADD, _) => {
            let signal = memory.quad(target(), "a copy's completion signal");
            signal.fetch_add(pair(&words, 3), AcqRel);
        }
        (TRAP, _) => _ = events.set(words[1] & 0xfff_ffff),
        (POLL, _) if header & POLLS_MEMORY != 0 => {
            let value = memory.word(target(), "a copy's dependency").load(Acquire);
            return (value & words[4] == words[3]).then_some(length);
        }
        _ => {}
    }
    Some(length)
}

/// Sizes and pitches are stored less one, in elements of a power of two bytes.
fn copy_rectangle(words: &[u32], memory: View) {
    let field =
        |index: usize, low: u32, bits: u32| u64::from(words[index] >> low & ((1 << bits) - 1));
    let element = 1 << (words[0] >> 29);
    let side = |at: usize| {
        let mut side = Pitched {
            start: pair(words, at) + field(at + 2, 0, 14) * element,
            row_pitch: (field(at + 3, 13, 19) + 1) * element,
            slice_pitch: (field(at + 4, 0, 28) + 1) * element,
        };
        side.start = side.row(field(at + 2, 16, 14), field(at + 3, 0, 11));
        side
    };
    let size = [
        (field(11, 0, 14) + 1) * element,
        field(11, 16, 14) + 1,
        field(12, 0, 11) + 1,
    ];
    memory.copy_box(side(1), side(6), size);
}
