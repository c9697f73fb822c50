//! The words of PM4, the command processor's language. Registers are absolute word addresses.

pub const NOP: u32 = 0x10;
pub const PRED_EXEC: u32 = 0x23;
pub const INDIRECT_BUFFER: u32 = 0x3f;
pub const COPY_DATA: u32 = 0x40;
pub const EVENT_WRITE: u32 = 0x46;
pub const RELEASE_MEM: u32 = 0x49;
pub const ACQUIRE_MEM: u32 = 0x58;
pub const SET_SH_REG: u32 = 0x76;
pub const SET_UCONFIG_REG: u32 = 0x79;

/// The first word of a command that is `words` long in all.
pub const fn header(opcode: u32, words: usize) -> u32 {
    3 << 30 | (words as u32 - 2) << 16 | opcode << 8
}

/// A gfx8 queue slot: padding, the jump to a stream, and the command that frees the slot.
pub const fn raw_slot([jump, low, high, length]: [u32; 4]) -> [u32; 16] {
    let (padding, release) = (header(NOP, 5), header(RELEASE_MEM, 7));
    [
        padding,
        0,
        0,
        0,
        0,
        jump,
        low,
        high,
        length,
        release,
        7 << 8,
        0,
        0,
        0,
        0,
        0,
    ]
}

/// The event that waits until the queue's kernels have finished.
pub const COMPUTE_IDLE: u32 = 0x407;
/// In the last word of INDIRECT_BUFFER, above the stream's length.
pub const STREAM_VALID: u32 = 1 << 23;
/// COPY_DATA's source, in the low bits of its control word.
pub const FROM_IMMEDIATE: u32 = 5;

pub const SH_BASE: u32 = 0x2c00;
pub const COMPUTE_PERFCOUNT_ENABLE: u32 = 0x2e0b;
pub const UCONFIG_BASE: u32 = 0xc000;
pub const SQ_PERFCOUNTER_CTRL: u32 = 0xd9e0;
pub const SQ_PERFCOUNTER_MASK: u32 = 0xd9e1;
pub const SQ_PERFCOUNTER_CTRL2: u32 = 0xd9e2;
pub const RLC_PERFMON_CLK_CNTL: u32 = 0xdcbf;

/// Steers later accesses. Its bytes are the instance, the array, the engine, and these flags.
pub const GRBM_GFX_INDEX: u32 = 0xc200;
pub const ALL_ARRAYS: u32 = 1 << 29;
pub const ALL_INSTANCES: u32 = 1 << 30;
pub const ALL_ENGINES: u32 = 1 << 31;
pub const EVERYWHERE: u32 = ALL_ARRAYS | ALL_INSTANCES | ALL_ENGINES;

pub const CP_PERFMON_CNTL: u32 = 0xd808;
pub const PERFMON_RESET: u32 = 0;
pub const PERFMON_COUNT: u32 = 1;
pub const PERFMON_STOP: u32 = 2;
/// Copies every counter into its result register.
pub const PERFMON_SAMPLE: u32 = 1 << 10;

/// In the control register of a block that has one. Its low bits choose the counter to read.
pub const CONTROL_ENABLE: u32 = 1 << 24;
pub const CONTROL_CLEAR: u32 = 1 << 25;

/// On a GPU of several dies, the number of the die stands above the register's address.
pub const DIE_SHIFT: u32 = 30;
