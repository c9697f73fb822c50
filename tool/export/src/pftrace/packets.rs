//! The packets of Perfetto's trace format that we write, with the field numbers of its schema.
//!
//! They are encoded in place, without building a message first: a launch is three packets, and a
//! trace may have tens of millions.

use crate::Output;
use std::io::{self, Write};
use wavemeter_analysis::aside::Aside;

const BUFFER_BYTES: usize = 1 << 19;
const STATE_CLEARED: u8 = 1;
const NEEDS_STATE: u8 = 2;

/// The one name that every trace has. Those of commands and functions follow it.
pub const ENQUEUE: u64 = 1;

/// The fields of one protobuf message.
#[derive(Clone, Default)]
pub struct Fields(Vec<u8>);

impl Fields {
    /// Up to sixteen bytes in all. One wide store costs less than one for each.
    #[inline(always)]
    fn put(&mut self, (first, skip): Bytes, (second, length): Bytes) -> &mut Self {
        let end = self.0.len() + skip + length;
        let bytes = first | second << (8 * skip);
        self.0.extend_from_slice(&bytes.to_le_bytes());
        self.0.truncate(end);
        self
    }

    /// A field's tag and type, and then `value`.
    #[inline(always)]
    fn field(&mut self, key: u64, value: Bytes) -> &mut Self {
        self.put(varint(key), value)
    }

    #[inline(always)]
    pub fn number(&mut self, tag: u64, value: u64) -> &mut Self {
        self.field(tag << 3, varint(value))
    }

    #[inline(always)]
    fn fixed(&mut self, tag: u64, value: u64) -> &mut Self {
        self.field(tag << 3 | 1, (value.into(), 8))
    }

    pub fn text(&mut self, tag: u64, text: &str) -> &mut Self {
        self.field(tag << 3 | 2, varint(text.len() as u64));
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    /// Fields that were encoded earlier.
    #[inline]
    pub fn append(&mut self, fields: &Self) -> &mut Self {
        self.0.extend_from_slice(&fields.0);
        self
    }

    #[inline(always)]
    pub fn nested(&mut self, tag: u64, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.field(tag << 3 | 2, varint(0));
        let start = self.0.len();
        fill(self).close(start)
    }

    /// Fills in the length of the message that began at `start`, and has one byte before it for that.
    #[inline(always)]
    fn close(&mut self, start: usize) -> &mut Self {
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            length => self.widen(start, length),
        }
        self
    }

    #[cold]
    fn widen(&mut self, start: usize, length: usize) {
        let (prefix, bytes) = varint(length as u64);
        let prefix = prefix.to_le_bytes().into_iter().take(bytes);
        self.0.splice(start - 1..start, prefix);
    }
}

/// The first in the lowest bits, and how many there are.
type Bytes = (u128, usize);

#[inline(always)]
fn bytes<const N: usize>(bytes: [u8; N]) -> Bytes {
    let all = (bytes.into_iter().rev()).fold(0, |all, byte| all << 8 | u128::from(byte));
    (all, N)
}

/// Seven bits in each byte, with the top bit set in all but the last.
#[inline(always)]
fn varint(value: u64) -> Bytes {
    if value < 0x80 {
        return (value.into(), 1);
    }
    let low = value & 0x0fff_ffff | value << 4 & 0x0fff_ffff << 32;
    let low = low & 0x0000_3fff_0000_3fff | low << 2 & 0x3fff_0000_3fff_0000;
    let low = low & 0x007f_007f_007f_007f | low << 1 & 0x7f00_7f00_7f00_7f00;
    let high = value >> 56 & 0x7f | value >> 63 << 8;
    let length = value.ilog2() as usize / 7 + 1;
    let more = u128::from_le_bytes([0x80; 16]) >> (8 * (17 - length));
    (u128::from(low) | u128::from(high) << 64 | more, length)
}

/// The fields of a `TrackEvent`.
impl Fields {
    pub fn name(&mut self, name: &str) -> &mut Self {
        self.text(23, name)
    }

    pub fn category(&mut self, category: &str) -> &mut Self {
        self.text(22, category)
    }

    #[inline]
    pub fn interned_name(&mut self, id: u64) -> &mut Self {
        self.number(10, id)
    }

    #[inline]
    pub fn arrow_from(&mut self, arrow: u64) -> &mut Self {
        self.fixed(47, arrow)
    }

    #[inline]
    pub fn arrow_to(&mut self, arrow: u64) -> &mut Self {
        self.fixed(48, arrow)
    }

    pub fn count(&mut self, count: u64) -> &mut Self {
        match i64::try_from(count) {
            Ok(_) => self.number(30, count),
            Err(_) => self.real(count as f64),
        }
    }

    pub fn real(&mut self, value: f64) -> &mut Self {
        self.fixed(44, value.to_bits())
    }

    #[inline(always)]
    pub fn with_number(&mut self, key: Key, value: Option<u64>) -> &mut Self {
        match value.map(varint) {
            Some(value) => {
                let head = [4 << 3 | 2, 3 + value.1 as u8, 1 << 3, key as u8, 3 << 3];
                self.put(bytes(head), value)
            }
            None => self,
        }
    }

    pub fn with_text(&mut self, key: Key, text: Option<&str>) -> &mut Self {
        match text {
            Some(text) => self.nested(4, |it| it.number(1, key as u64).text(6, text)),
            None => self,
        }
    }

    pub fn with_interned(&mut self, key: Key, id: Option<u64>) -> &mut Self {
        match id {
            Some(id) => self.nested(4, |it| it.number(1, key as u64).number(17, id)),
            None => self,
        }
    }
}

/// The name of an event's argument, in the order of `KEYS`.
#[derive(Clone, Copy)]
pub enum Key {
    Correlation = 1,
    Bytes,
    Grid,
    Group,
    Site,
    Error,
    Note,
    Message,
    Remedy,
    Gain,
}

const KEYS: &str = "correlation bytes grid group site error note message remedy gain_ns";

#[derive(Clone, Copy)]
pub enum Phase {
    Begin = 1,
    End = 2,
    Instant = 3,
    Counter = 4,
}

/// A list of texts that events refer to by number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Table {
    Names = 2,
    Keys = 3,
    Texts = 29,
}

pub struct Packets {
    /// With the buffer that was last written.
    out: Aside<(Output, Fields)>,
    buffer: Fields,
    /// The time of the latest event.
    pub latest: u64,
}

impl Packets {
    pub fn new(out: Output) -> Self {
        let mut packets = Self {
            out: Aside::new((out, Fields::default())),
            buffer: Fields::default(),
            latest: 0,
        };
        packets.packet(STATE_CLEARED, |packet| packet);
        for (id, key) in (1..).zip(KEYS.split(' ')) {
            packets.intern(Table::Keys, id, key);
        }
        packets.intern(Table::Names, ENQUEUE, "enqueue");
        packets
    }

    fn packet(&mut self, flags: u8, fill: impl FnOnce(&mut Fields) -> &mut Fields) {
        self.buffer.nested(1, |packet| {
            // The sequence, and its flags.
            packet.0.extend_from_slice(&[10 << 3, 1, 13 << 3, flags]);
            fill(packet)
        });
    }

    pub fn intern(&mut self, table: Table, id: u64, text: &str) {
        self.packet(NEEDS_STATE, |packet| {
            packet.nested(12, |all| {
                all.nested(table as u64, |one| one.number(1, id).text(2, text))
            })
        });
    }

    /// `about` has a `TrackDescriptor`'s other fields.
    pub fn track(&mut self, uuid: u64, parent: Option<u64>, about: &Fields) {
        self.packet(0, |packet| {
            packet.nested(60, |track| {
                let track = track.number(1, uuid).append(about);
                parent
                    .into_iter()
                    .fold(track, |it, uuid| it.number(5, uuid))
            })
        });
    }

    #[inline(always)]
    pub fn event(
        &mut self,
        phase: Phase,
        time: u64,
        track: u64,
        fill: impl FnOnce(&mut Fields) -> &mut Fields,
    ) {
        self.latest = self.latest.max(time);
        // As `packet` would write it, with a time and a `TrackEvent` of that phase and track. The
        // viewer's times are signed.
        let outer = self.buffer.0.len() + 2;
        let head = [1 << 3 | 2, 0, 10 << 3, 1, 13 << 3, NEEDS_STATE, 8 << 3];
        (self.buffer).put(bytes(head), varint(time.min(i64::MAX as u64)));
        let inner = self.buffer.0.len() + 2;
        let head = [11 << 3 | 2, 0, 9 << 3, phase as u8, 11 << 3];
        fill(self.buffer.put(bytes(head), varint(track)))
            .close(inner)
            .close(outer);
    }

    #[inline]
    pub fn end(&mut self, time: u64, track: u64) {
        self.event(Phase::End, time, track, |event| event);
    }

    #[inline]
    pub fn write_if_full(&mut self) -> io::Result<()> {
        match self.buffer.0.len() {
            BUFFER_BYTES.. => self.write(),
            _ => Ok(()),
        }
    }

    #[cold]
    fn write(&mut self) -> io::Result<()> {
        let (mut out, spare) = self.out.take()?;
        let mut full = std::mem::replace(&mut self.buffer, spare);
        self.out.start(move || {
            out.write_all(&full.0)?;
            full.0.clear();
            Ok((out, full))
        })
    }

    pub fn finish(mut self) -> io::Result<()> {
        let (mut out, _) = self.out.take()?;
        out.write_all(&self.buffer.0)?;
        out.finish()
    }
}

#[test]
fn a_number_of_any_length_is_encoded_as_protobuf_says() {
    let edges =
        (0..64).flat_map(|bits| [1 << bits, (1 << bits) - 1, 0xfedc_ba98_7654_3210 >> bits]);
    for value in edges {
        let (mut expected, mut rest) = (vec![0xf8, 0x02], value);
        while rest >= 0x80 {
            expected.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        expected.push(rest as u8);
        assert_eq!(
            Fields::default().number(47, value).0,
            expected,
            "{value:#x}"
        );
    }
}
