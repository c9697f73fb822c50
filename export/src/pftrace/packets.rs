//! The packets of Perfetto's trace format that we write, with the field numbers of its schema.
//!
//! They are encoded in place, without building a message first: a launch is three packets, and a
//! trace may have tens of millions.

use crate::Output;
use std::io::{self, Write};

const BUFFER_BYTES: usize = 1 << 17;
const STATE_CLEARED: u8 = 1;
const NEEDS_STATE: u8 = 2;

/// The one name that every trace has. Those of commands and functions follow it.
pub const ENQUEUE: u64 = 1;

/// The fields of one protobuf message.
#[derive(Clone, Default)]
pub struct Fields(Vec<u8>);

impl Fields {
    #[inline(always)]
    fn varint(&mut self, mut value: u64) -> &mut Self {
        if value < 0x80 {
            self.0.push(value as u8);
            return self;
        }
        // Making room once costs less than a check with each byte.
        let (start, mut last) = (self.0.len(), 0);
        self.0.extend_from_slice(&[0; 10]);
        let bytes = &mut self.0[start..start + 10];
        while value >= 0x80 {
            bytes[last] = value as u8 | 0x80;
            (value, last) = (value >> 7, last + 1);
        }
        bytes[last] = value as u8;
        self.0.truncate(start + last + 1);
        self
    }

    #[inline(always)]
    pub fn number(&mut self, tag: u64, value: u64) -> &mut Self {
        self.varint(tag << 3).varint(value)
    }

    #[inline]
    fn fixed(&mut self, tag: u64, value: u64) -> &mut Self {
        self.varint(tag << 3 | 1).0.extend(value.to_le_bytes());
        self
    }

    pub fn text(&mut self, tag: u64, text: &str) -> &mut Self {
        self.varint(tag << 3 | 2).varint(text.len() as u64);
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
        self.varint(tag << 3 | 2).0.push(0);
        let start = self.0.len();
        let length = fill(self).0.len() - start;
        match length {
            ..0x80 => self.0[start - 1] = length as u8,
            _ => self.widen(start, length),
        }
        self
    }

    #[cold]
    fn widen(&mut self, start: usize, length: usize) {
        let mut prefix = Self::default();
        prefix.varint(length as u64);
        self.0.splice(start - 1..start, prefix.0);
    }
}

/// The fields of a `TrackEvent`.
impl Fields {
    pub fn name(&mut self, name: &str) -> &mut Self {
        self.text(23, name)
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

    #[inline]
    pub fn with_number(&mut self, key: Key, value: Option<u64>) -> &mut Self {
        match value {
            Some(value) => self.nested(4, |it| it.number(1, key as u64).number(3, value)),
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
    out: Output,
    buffer: Fields,
    /// The time of the latest event.
    pub latest: u64,
}

impl Packets {
    pub fn new(out: Output) -> Self {
        let mut packets = Self {
            out,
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

    #[inline(always)]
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

    #[inline]
    pub fn event(
        &mut self,
        phase: Phase,
        time: u64,
        track: u64,
        fill: impl FnOnce(&mut Fields) -> &mut Fields,
    ) {
        self.latest = self.latest.max(time);
        self.packet(NEEDS_STATE, |packet| {
            let packet = packet.number(8, time);
            packet.nested(11, |it| fill(it.number(9, phase as u64).number(11, track)))
        });
    }

    #[inline]
    pub fn end(&mut self, time: u64, track: u64) {
        self.event(Phase::End, time, track, |event| event);
    }

    #[inline]
    pub fn write_if_full(&mut self) -> io::Result<()> {
        if self.buffer.0.len() >= BUFFER_BYTES {
            self.out.write_all(&self.buffer.0)?;
            self.buffer.0.clear();
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.out.write_all(&self.buffer.0)?;
        self.out.finish()
    }
}
