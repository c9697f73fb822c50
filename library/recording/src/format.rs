//! The bytes of a process's file, as little-endian 64-bit words. `docs/recording-format.md` is the
//! full description.

use crate::{Edge, Geometry, HostTime, QueueId};

const _: () = assert!(
    cfg!(target_endian = "little"),
    "words are stored as they lie in memory"
);

pub const MAGIC: u64 = u64::from_le_bytes(*b"WAVEMETR");
/// Changes only when an older reader would misread a file. New record types do not change it.
pub const VERSION: u32 = 2;
pub const WORD: usize = 8;

/// Positions of the header's words. It is allocated first, so its counts survive a full disk.
pub mod header {
    pub const MAGIC: usize = 0;
    /// The version in the low half, the header's length in words in the high half.
    pub const VERSION: usize = 1;
    pub const FACTS: usize = 2;
    pub const DROPPED_COMMANDS: usize = 3;
    pub const DROPPED_DISPATCHES: usize = 4;
    pub const DROPPED_OTHER: usize = 5;
    /// The `errno` of the first failure to grow the file.
    pub const ERROR: usize = 6;
    /// The length in bytes that the file has been given.
    pub const LENGTH: usize = 7;
    /// One more than the enqueues that the threads had counted when the file last grew or was
    /// finished, or 0 if nobody counts. It outlasts a cut that takes the threads' tallies.
    pub const ENQUEUED: usize = 8;
    /// 0, or the host time from which no record has been written over to keep the file small.
    pub const KEPT_FROM: usize = 9;
    /// 0, or the length in bytes that the file was to stay within.
    pub const SIZE_LIMIT: usize = 10;
    pub const WORDS: usize = 16;
}

/// Types of chunk. A chunk's first word has the type in the low half and the length in words,
/// itself included, in the high half.
pub mod chunk {
    pub const DEFINITIONS: u32 = u32::from_le_bytes(*b"DEFS");
    pub const EVENTS: u32 = u32::from_le_bytes(*b"EVTS");
    pub const MAX_WORDS: usize = 1 << 17;
}

/// Types of record. Zero ends a chunk.
pub mod tag {
    pub const PROCESS: u8 = 1;
    pub const NAME: u8 = 2;
    pub const DEVICE: u8 = 3;
    pub const QUEUE: u8 = 4;
    pub const KERNEL: u8 = 5;
    pub const LAYOUT: u8 = 6;
    pub const SHAPE: u8 = 7;
    pub const CLOCK_PAIR: u8 = 8;
    pub const WARNING: u8 = 9;
    pub const LABEL: u8 = 10;
    pub const FUNCTION: u8 = 11;
    pub const MODULE: u8 = 12;
    pub const SITE: u8 = 13;
    pub const RUNTIME_FILE: u8 = 14;
    pub const KERNEL_PROPERTIES: u8 = 15;
    pub const TIMING_COST: u8 = 16;

    pub const CALL_TALLY: u8 = 32;
    pub const THREAD_TALLY: u8 = 33;
    pub const UNTIMED_TALLY: u8 = 34;
    pub const DISCARDED: u8 = 35;

    pub const COMMAND: u8 = 64;
    pub const DISPATCH: u8 = 65;
    pub const MARK: u8 = 66;
    pub const RANGE: u8 = 67;
    pub const PAUSE: u8 = 68;
    pub const CALL: u8 = 69;
    pub const INTERVAL: u8 = 70;
    pub const SPAN: u8 = 71;
    pub const SKIPPED: u8 = 72;
    pub const TRACING_TIME: u8 = 73;
}

/// States of a command or range.
pub mod state {
    pub const OPEN: u8 = 0;
    pub const DONE: u8 = 1;
    pub const FAILED: u8 = 2;
    pub const UNTIMED: u8 = 3;
    pub const CANCELLED: u8 = 4;
    pub const LOST: u8 = 5;
    /// Of a call: it is done, and has edges.
    pub const WAITED: u8 = 6;
}

/// Positions of a command's words. Its size, its geometry and its edges follow, if it has them.
pub mod command {
    /// The thread in the low [`THREAD_BITS`], the correlation id above.
    pub const ORIGIN: usize = 1;
    pub const ENQUEUED: usize = 2;
    /// For a failed command, the error code.
    pub const START: usize = 3;
    pub const END: usize = 4;
    /// The call's length in the low half, then the two flags below. The rest is 0, or says how far
    /// the id of the first edge lies before the command's own. Version 1 lacks this word.
    pub const CALL: usize = 5;
    pub const BYTES: usize = 6;
    pub const GEOMETRY_WORDS: usize = 5;
    pub const MAX_WORDS: usize = BYTES + 1 + GEOMETRY_WORDS;

    pub const HAS_BYTES: u64 = 1 << 32;
    pub const HAS_GEOMETRY: u64 = 1 << 33;
    pub const NEAR_EDGE_SHIFT: u32 = 34;

    /// Linux has no thread id above 2^22.
    pub const THREAD_BITS: u32 = 22;
    pub const UNKNOWN_BYTES: u64 = u64::MAX;
}

const _: () = assert!(command::BYTES * WORD == 48, "the size of a kernel launch");

/// A record keeps this many of its last edges.
pub const MAX_EDGES: usize = 4096;

/// Positions of the words of a mark or range. The text follows them.
pub mod annotation {
    pub const THREAD: usize = 1;
    pub const START: usize = 2;
    pub const END: usize = 3;
    pub const TEXT: usize = 4;
}

/// Positions of a call's words.
pub mod call {
    /// As in a command.
    pub const ORIGIN: usize = 1;
    pub const START: usize = 2;
    pub const END: usize = 3;
    /// The number of edges and the edges, if its state says so. The rest is a payload.
    pub const REST: usize = 4;
}

/// Positions of the words of a skipped interval.
pub mod skipped {
    pub const THREAD: usize = 1;
    pub const START: usize = 2;
    pub const END: usize = 3;
    pub const COMMANDS: usize = 4;
    pub const CALL_NS: usize = 5;
    pub const WAITS: usize = 6;
    pub const WAIT_NS: usize = 7;
    pub const TRACING_NS: usize = 8;
    pub const WORDS: usize = 9;
}

/// Positions in the record that begins a chunk of events.
pub mod span {
    pub const OPENED: usize = 1;
    /// When the last of the chunk's records was finished; 0 until then.
    pub const CLOSED: usize = 2;
    pub const WORDS: usize = 3;
}

/// Positions of a tally's words, counted from the one after its head.
pub mod tally {
    // Of a function's calls.
    pub const UNRECORDED: usize = 0;
    pub const UNRECORDED_NS: usize = 1;
    pub const RECORDED: usize = 2;
    pub const RECORDED_NS: usize = 3;
    pub const ERRORS: usize = 4;

    // Of a thread.
    pub const THREAD: usize = 0;
    pub const ENQUEUED: usize = 1;
    /// The function that it is in, or 0, in the low half; the site in the high half.
    pub const CALL: usize = 2;
    pub const START: usize = 3;

    // Of a shape's untimed launches.
    pub const LAUNCHES: usize = 0;
    /// More of them, in version 1.
    pub const MORE_LAUNCHES: usize = 1;
    /// One more than the bytes of each of them; 0 if unknown.
    pub const BYTES: usize = 3;

    pub const WORDS: usize = 5;
    /// Unused words, which keep the next tally off this one's cache lines.
    pub const PADDING: usize = 7;
}

/// Positions of the totals of a shape's commands that were written over, from after the head.
pub mod discarded {
    pub const TIMED: usize = 0;
    pub const UNTIMED: usize = 1;
    pub const FAILED: usize = 2;
    pub const LOST: usize = 3;
    pub const TOTAL_NS: usize = 4;
    pub const MIN_NS: usize = 5;
    pub const MAX_NS: usize = 6;
    /// The sum of the squared durations, as a double.
    pub const SQUARES: usize = 7;
    pub const BYTES: usize = 8;
    pub const UNSIZED: usize = 9;
    pub const WORDS: usize = 10;

    /// Each command is in exactly one of these.
    pub const COUNTS: [usize; 4] = [TIMED, UNTIMED, FAILED, LOST];
}

/// A record's first word. It is stored last, so a record is either whole or not there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub tag: u8,
    pub state: u8,
    /// The record's length, this word included.
    pub words: u16,
    /// The number of a command's shape, or of a call's function. A tally has that of what it
    /// counts. For any other record, the length of its text or payload in bytes.
    pub value: u32,
}

impl Head {
    #[inline]
    pub fn pack(self) -> u64 {
        u64::from(self.tag)
            | u64::from(self.state) << 8
            | u64::from(self.words) << 16
            | u64::from(self.value) << 32
    }

    #[inline]
    pub fn unpack(word: u64) -> Self {
        Self {
            tag: word as u8,
            state: (word >> 8) as u8,
            words: (word >> 16) as u16,
            value: (word >> 32) as u32,
        }
    }
}

#[inline]
pub fn halves(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

pub fn pack_geometry(Geometry { grid, workgroup }: Geometry) -> [u64; 5] {
    let [x, y, z] = workgroup;
    [grid[0], grid[1], grid[2], halves(x, y), halves(z, 0)]
}

#[inline]
pub fn pack_origin(thread: u32, correlation: u64) -> u64 {
    u64::from(thread) & ((1 << command::THREAD_BITS) - 1) | correlation << command::THREAD_BITS
}

#[inline]
pub fn unpack_origin(word: u64) -> (u32, u64) {
    let thread = word as u32 & ((1 << command::THREAD_BITS) - 1);
    (thread, word >> command::THREAD_BITS)
}

#[inline]
pub fn split(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

pub fn unpack_geometry([x, y, z, low, high]: [u64; 5]) -> Geometry {
    let (width, height) = split(low);
    Geometry {
        grid: [x, y, z],
        workgroup: [width, height, high as u32],
    }
}

const EDGE_BITS: u32 = 62;

#[inline]
pub fn pack_edge(edge: Edge) -> u64 {
    let (kind, value) = match edge {
        Edge::Command(id) => (0, id),
        Edge::Implicit(id) => (1, id),
        Edge::Queue(queue) => (2, queue.0.into()),
    };
    kind << EDGE_BITS | value & ((1 << EDGE_BITS) - 1)
}

/// `None` for a kind of edge that a later release added.
#[inline]
pub fn unpack_edge(word: u64) -> Option<Edge> {
    let value = word & ((1 << EDGE_BITS) - 1);
    match word >> EDGE_BITS {
        0 => Some(Edge::Command(value)),
        1 => Some(Edge::Implicit(value)),
        2 => Some(Edge::Queue(QueueId(value as u32))),
        _ => None,
    }
}

/// Lengths from here on, about two seconds, are kept in coarser units.
const COARSE: u64 = 1 << 31;
const COARSE_SHIFT: u32 = 16;

/// A call's length in 32 bits, of which 0 means unknown.
#[inline]
pub fn pack_call(start: HostTime, end: HostTime) -> u64 {
    match end.0.checked_sub(start.0).filter(|_| end.0 != 0) {
        None => 0,
        Some(ns) if ns < COARSE - 1 => ns + 1,
        Some(ns) => COARSE | (ns >> COARSE_SHIFT).min(COARSE - 1),
    }
}

/// The call's end.
#[inline]
pub fn unpack_call(start: HostTime, word: u64) -> HostTime {
    HostTime(match u64::from(word as u32) {
        0 => 0,
        fine @ ..COARSE => start.0.saturating_add(fine - 1),
        coarse => start.0.saturating_add((coarse - COARSE) << COARSE_SHIFT),
    })
}

/// The edge that a command keeps in its word [`command::CALL`].
#[inline]
pub fn near_edge(correlation: u64, call: u64) -> Option<Edge> {
    let distance = call >> command::NEAR_EDGE_SHIFT;
    (distance != 0).then(|| Edge::Command(correlation.saturating_sub(distance)))
}

/// Where the other edges of a command begin, by that word.
#[inline]
pub fn first_edge(call: u64) -> usize {
    let has = |flag| usize::from(call & flag != 0);
    command::BYTES + has(command::HAS_BYTES) + has(command::HAS_GEOMETRY) * command::GEOMETRY_WORDS
}
