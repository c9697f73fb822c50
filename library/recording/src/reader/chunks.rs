//! Framing: from a file to chunks, and from a chunk to records.

use super::{Damage, Unreadable, payload};
use crate::format::{self, Head, WORD, chunk, span, tag};
use serde::de::DeserializeOwned;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

pub struct Chunks<R> {
    source: R,
    extent: Range<u64>,
    position: u64,
    /// The records of the current chunk, and how many bytes of them have been given out.
    buffer: Vec<u8>,
    consumed: usize,
    cut_short: bool,
    /// Chunks of events that were closed before this host time are passed over.
    pub closed_from: u64,
    /// Where the chunks still to come lie, the next one last, if that is not the order of the file.
    order: Option<Vec<u64>>,
}

impl<R: Read + Seek> Chunks<R> {
    pub fn new(source: R, extent: Range<u64>) -> Self {
        Self {
            source,
            position: extent.start,
            extent,
            buffer: Vec::new(),
            consumed: 0,
            cut_short: false,
            closed_from: 0,
            order: None,
        }
    }

    pub fn rewind(&mut self) {
        self.position = self.extent.start;
    }

    /// For a file whose chunks were used again: goes on in the order in which they were opened.
    pub fn sort_by_age(&mut self) -> io::Result<()> {
        let mut opened = Vec::new();
        while self.advance(chunk::EVENTS, &mut Damage::default())? {
            let start = self.end_of_chunk() - (WORD + self.buffer.len()) as u64;
            let first = self.next_record(&mut Damage::default());
            opened.push((first.and_then(|span| span.optional(span::OPENED)), start));
        }
        opened.sort_unstable();
        self.order = Some(opened.into_iter().rev().map(|(_, start)| start).collect());
        Ok(())
    }

    /// How many bytes lie behind us, or are as good as that.
    pub fn position(&self) -> u64 {
        let left = |order: &Vec<u64>| (order.len() * self.buffer.len()) as u64;
        let sorted = self
            .order
            .as_ref()
            .map(|order| self.extent.end.saturating_sub(left(order)));
        sorted.unwrap_or(self.end_of_chunk())
    }

    fn end_of_chunk(&self) -> u64 {
        self.position.min(self.extent.end)
    }

    fn has_next(&mut self) -> bool {
        if let Some(order) = &mut self.order {
            self.position = order.pop().unwrap_or(self.extent.end);
        }
        self.position + WORD as u64 <= self.extent.end
    }

    /// Loads the next chunk of type `wanted`, or as much of it as the file has.
    pub fn advance(&mut self, wanted: u32, damage: &mut Damage) -> io::Result<bool> {
        while self.has_next() {
            let mut first = [0; WORD];
            self.source.seek(SeekFrom::Start(self.position))?;
            self.source.read_exact(&mut first)?;
            let (kind, words) = format::split(u64::from_le_bytes(first));
            if !(1..=chunk::MAX_WORDS).contains(&(words as usize)) {
                damage.corrupt += 1;
                self.position = self.extent.end;
                break;
            }
            let body = self.position + WORD as u64;
            self.position += u64::from(words) * WORD as u64;
            if kind == wanted && !self.is_too_early(body)? {
                self.cut_short = self.position > self.extent.end;
                self.buffer.resize((self.end_of_chunk() - body) as usize, 0);
                self.consumed = 0;
                self.source.read_exact(&mut self.buffer)?;
                return Ok(true);
            }
            if !matches!(kind, chunk::DEFINITIONS | chunk::EVENTS) {
                damage.unknown += 1;
            }
        }
        Ok(false)
    }

    /// Looks at the record at `body`, where the source stands, and leaves the source there.
    fn is_too_early(&mut self, body: u64) -> io::Result<bool> {
        let mut words = [[0; WORD]; span::WORDS];
        if self.closed_from == 0 || body + size_of_val(&words) as u64 > self.end_of_chunk() {
            return Ok(false);
        }
        self.source.read_exact(words.as_flattened_mut())?;
        self.source.seek(SeekFrom::Start(body))?;
        let words = words.map(u64::from_le_bytes);
        let is_early = (1..self.closed_from).contains(&words[span::CLOSED]);
        Ok(Head::unpack(words[0]).tag == tag::SPAN && is_early)
    }

    #[inline]
    pub fn next_record(&mut self, damage: &mut Damage) -> Option<Record<'_>> {
        let (rest, _) = self.buffer[self.consumed..].as_chunks();
        let head = Head::unpack(u64::from_le_bytes(*rest.first()?));
        if head.tag == 0 {
            return None;
        }
        let Some(words) = rest
            .get(..head.words.into())
            .filter(|words| !words.is_empty())
        else {
            damage.corrupt += u64::from(!self.cut_short);
            return None;
        };
        self.consumed += words.len() * WORD;
        Some(Record { head, words })
    }
}

pub struct Record<'a> {
    pub head: Head,
    /// All its words, the head among them.
    words: &'a [[u8; WORD]],
}

impl<'a> Record<'a> {
    #[inline]
    pub fn optional(&self, index: usize) -> Option<u64> {
        self.words.get(index).copied().map(u64::from_le_bytes)
    }

    #[inline]
    pub(super) fn word(&self, index: usize) -> Result<u64, Unreadable> {
        self.optional(index).ok_or(Unreadable::Corrupt)
    }

    /// The text or payload that starts at word `first`.
    pub(super) fn bytes(&self, first: usize) -> Result<&'a [u8], Unreadable> {
        let rest = self.words.get(first..).ok_or(Unreadable::Corrupt)?;
        rest.as_flattened()
            .get(..self.head.value as usize)
            .ok_or(Unreadable::Corrupt)
    }

    pub(super) fn value<T: DeserializeOwned>(&self) -> Result<T, Unreadable> {
        payload::decode(self.bytes(1)?)
    }

    /// The words from `first` on, as bytes.
    pub(super) fn rest(&self, first: usize) -> &'a [u8] {
        self.words.get(first..).unwrap_or_default().as_flattened()
    }
}
