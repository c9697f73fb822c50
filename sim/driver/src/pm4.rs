//! The command processor: runs the PM4 stream that a vendor packet points to.

use wavemeter_sim_model::pm4::{
    ACQUIRE_MEM, COMPUTE_IDLE, COMPUTE_PERFCOUNT_ENABLE, COPY_DATA, EVENT_WRITE, FROM_IMMEDIATE,
    INDIRECT_BUFFER, PRED_EXEC, SET_SH_REG, SET_UCONFIG_REG, SH_BASE, STREAM_VALID, UCONFIG_BASE,
    header, raw_slot,
};
use wavemeter_sim_model::run::{Count, fault};

use crate::memory::{View, pair};
use crate::registers::Registers;

/// What a stream sees of the queue that it runs on.
pub struct QueueState<'a> {
    pub is_idle: bool,
    pub counts_waves: &'a mut bool,
}

pub struct Stream {
    address: u64,
    words: usize,
    position: usize,
    /// Up to this position, commands run only on the XCCs in this mask.
    predicate: (usize, u32),
}

impl Stream {
    pub fn of_vendor_packet(packet: &[u32; 16]) -> Self {
        const WORDS_AFTER_JUMP: u32 = 10;
        let [_, jump, low, high, length, rest, ..] = *packet;
        Self::new([jump, low, high, length], rest == WORDS_AFTER_JUMP)
    }

    pub fn of_raw_slot(slot: &[u32; 16]) -> Self {
        let jump = [slot[5], slot[6], slot[7], slot[8]];
        // gfx8 marks compute commands in the headers' second bit.
        let plain = |words: &[u32; 16]| words.map(|word| word & !2);
        Self::new(
            [jump[0] & !2, jump[1], jump[2], jump[3]],
            plain(slot) == plain(&raw_slot(jump)),
        )
    }

    fn new(jump: [u32; 4], is_framed: bool) -> Self {
        let (address, words) = (pair(&jump, 1), jump[3] as usize & 0xf_ffff);
        let is_jump = jump[0] == header(INDIRECT_BUFFER, 4) && jump[3] & STREAM_VALID != 0;
        if !is_framed || !is_jump || words == 0 || !address.is_multiple_of(4) {
            fault(format_args!("malformed packet: no PM4 stream in {jump:x?}"));
        }
        Self {
            address,
            words,
            position: 0,
            predicate: (0, 0),
        }
    }

    /// Runs to the end, giving true, or to a wait for kernels that are still running.
    pub fn advance(&mut self, memory: View, registers: &mut Registers, queue: QueueState) -> bool {
        let stream: Vec<u32> = memory.read_all(self.address, self.words as u64, "a PM4 stream");
        if !memory.is_executable(self.address) {
            Count::NoExecuteFetches.add(1);
        }
        while let Some(&first) = stream.get(self.position) {
            let end = self.position + (first >> 16 & 0x3fff) as usize + 2;
            let Some(operands) = stream
                .get(self.position + 1..end)
                .filter(|_| first >> 30 == 3)
            else {
                fault(format_args!(
                    "malformed PM4: word {} is {first:#x}",
                    self.position
                ));
            };
            let (until, mask) = self.predicate;
            let mask = if self.position < until {
                mask
            } else {
                u32::MAX
            };
            let xccs = (0..registers.xccs()).filter(|xcc| mask >> xcc & 1 == 1);
            match (first >> 8 & 0xff, operands) {
                (EVENT_WRITE, [COMPUTE_IDLE]) if !queue.is_idle => return false,
                (EVENT_WRITE, [COMPUTE_IDLE]) | (ACQUIRE_MEM, _) => {}
                (PRED_EXEC, &[control]) => {
                    self.predicate = (end + (control & 0x3fff) as usize, control >> 24);
                }
                (SET_SH_REG, &[offset, value]) if offset == COMPUTE_PERFCOUNT_ENABLE - SH_BASE => {
                    *queue.counts_waves = value & 1 == 1;
                }
                (SET_UCONFIG_REG, &[offset, value]) => {
                    let register = u64::from(UCONFIG_BASE) + u64::from(offset);
                    xccs.for_each(|xcc| registers.write(xcc, register, value));
                }
                (COPY_DATA, [_, _, _, _, _]) => {
                    xccs.for_each(|xcc| copy_data(operands, xcc, memory, registers));
                }
                (opcode, _) => {
                    fault(format_args!(
                        "unknown PM4 command {opcode:#x} with {operands:x?}"
                    ));
                }
            }
            self.position = end;
        }
        true
    }
}

fn copy_data(operands: &[u32], xcc: usize, memory: View, registers: &mut Registers) {
    const REGISTER: u32 = 0;
    const COUNTER_REGISTER: u32 = 4;
    const MEMORY_THROUGH_L2: u32 = 2;
    const MEMORY: u32 = 5;
    const TWO_WORDS: u32 = 1 << 16;
    let (control, from, to) = (operands[0], pair(operands, 1), pair(operands, 3));
    let value = match control & (TWO_WORDS | 0xf) {
        REGISTER | COUNTER_REGISTER => registers.read(xcc, from),
        FROM_IMMEDIATE => from as u32,
        _ => fault(format_args!("unknown source in COPY_DATA {control:#x}")),
    };
    match control >> 8 & 0xf {
        REGISTER | COUNTER_REGISTER => registers.write(xcc, to, value),
        MEMORY | MEMORY_THROUGH_L2 => {
            let target = memory.word(to, "a counter's output");
            target.store(value, std::sync::atomic::Ordering::Release);
        }
        _ => fault(format_args!(
            "unknown destination in COPY_DATA {control:#x}"
        )),
    }
}
