//! A sequence of chunks that one thread at a time appends to.

use super::file::{Mapping, Storage};
use crate::format::{Head, WORD, chunk, header, pack_edge, span, tag};
use crate::{Edge, HostTime};
use serde::Serialize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const SMALLEST_CHUNK: usize = 512;
const LARGEST_CHUNK: usize = 32 * 1024;
/// A new chunk is this fraction of what the lane has written, which bounds the unused tail.
const GROWTH_DIVISOR: usize = 8;
/// After a failure, events are dropped for a while before the file system is asked again: as many
/// as have been dropped in a row, up to this number.
const LONGEST_BACKOFF: u32 = 1024;

pub struct Lane {
    kind: u32,
    chunk: Option<Arc<Mapping>>,
    free: usize,
    next: usize,
    allocated: usize,
    backoff: u32,
    next_backoff: u32,
    scratch: Vec<u8>,
}

/// Where a record lies.
pub struct RecordPlace<'a> {
    pub chunk: &'a Arc<Mapping>,
    pub at: usize,
}

impl Lane {
    pub fn new(kind: u32) -> Self {
        Self {
            kind,
            chunk: None,
            free: 0,
            next: 0,
            allocated: 0,
            backoff: 0,
            next_backoff: 0,
            scratch: Vec::new(),
        }
    }

    /// Appends a record made of `fixed` words and then `bytes`. `head.words` is filled in here.
    #[inline]
    pub fn append(
        &mut self,
        storage: &Storage,
        head: Head,
        fixed: &[u64],
        bytes: &[u8],
    ) -> Option<RecordPlace<'_>> {
        self.append_with_edges(storage, head, fixed, &[], bytes)
    }

    /// The edges lie between the other two.
    #[inline(always)]
    pub fn append_with_edges(
        &mut self,
        storage: &Storage,
        mut head: Head,
        fixed: &[u64],
        edges: &[Edge],
        bytes: &[u8],
    ) -> Option<RecordPlace<'_>> {
        let words = 1 + fixed.len() + edges.len() + bytes.len().div_ceil(WORD);
        head.words = u16::try_from(words).ok()?;
        if words > self.free {
            self.next_chunk(storage, words)?;
        }
        let at = self.next;
        self.next += words;
        self.free -= words;
        let chunk = self.chunk.as_ref()?;
        let (first, body) = chunk.words()[at..at + words].split_first()?;
        let (fixed_part, rest) = body.split_at(fixed.len());
        let (edge_part, byte_part) = rest.split_at(edges.len());
        for (word, edge) in edge_part.iter().zip(edges) {
            word.store(pack_edge(*edge), Ordering::Relaxed);
        }
        for (word, value) in fixed_part.iter().zip(fixed) {
            word.store(*value, Ordering::Relaxed);
        }
        store_bytes(byte_part, bytes);
        first.store(head.pack(), Ordering::Release);
        Some(RecordPlace { chunk, at })
    }

    /// Appends `value` in postcard's encoding. Returns whether there was room.
    pub fn append_value(&mut self, storage: &Storage, tag: u8, value: &impl Serialize) -> bool {
        let mut payload = std::mem::take(&mut self.scratch);
        payload.clear();
        let Ok(payload) = postcard::to_extend(value, payload) else {
            return false;
        };
        let written = self.append_payload(storage, tag, &payload);
        self.scratch = payload;
        written
    }

    pub fn append_payload(&mut self, storage: &Storage, tag: u8, payload: &[u8]) -> bool {
        let head = Head {
            tag,
            state: 0,
            words: 0,
            value: payload.len() as u32,
        };
        self.append(storage, head, &[], payload).is_some()
    }

    #[cold]
    fn next_chunk(&mut self, storage: &Storage, record: usize) -> Option<()> {
        if self.backoff > 0 {
            self.backoff -= 1;
            return None;
        }
        let needed = 1 + span::WORDS + record;
        let wanted = (self.allocated / GROWTH_DIVISOR).clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        let grown = crate::with_room(|| {
            storage.mind_the_disk();
            match storage.ring.get() {
                Some(ring) if self.kind == chunk::EVENTS => ring.next(storage, wanted, needed),
                _ => storage.grow(self.kind, wanted.max(needed)),
            }
        });
        let chunk = match grown {
            Ok(chunk) => chunk,
            Err(error) => {
                // A lack of descriptors is quickly found, and often passes.
                if self.kind == chunk::EVENTS && error.raw_os_error() != Some(libc::EMFILE) {
                    self.backoff = self.next_backoff;
                    self.next_backoff = (2 * self.backoff + 1).min(LONGEST_BACKOFF);
                }
                report_once(storage, &error);
                return None;
            }
        };
        let words = chunk.words().len();
        self.allocated += words;
        (self.next, self.free) = (1, words - 1);
        self.next_backoff = 0;
        self.chunk = Some(Arc::new(chunk));
        if self.kind == chunk::EVENTS {
            let head = Head {
                tag: tag::SPAN,
                state: 0,
                words: 0,
                value: 0,
            };
            let mut words = [0; span::WORDS];
            words[span::OPENED] = HostTime::now().0;
            self.append(storage, head, &words[1..], &[]);
        }
        Some(())
    }
}

#[inline]
fn store_bytes(words: &[AtomicU64], bytes: &[u8]) {
    for (word, piece) in words.iter().zip(bytes.chunks(WORD)) {
        let mut padded = [0; WORD];
        padded[..piece.len()].copy_from_slice(piece);
        word.store(u64::from_le_bytes(padded), Ordering::Relaxed);
    }
}

fn report_once(storage: &Storage, error: &std::io::Error) {
    let code = error.raw_os_error().unwrap_or(libc::EIO);
    let first = &storage.header.words()[header::ERROR];
    let noted = first.compare_exchange(0, code as u64, Ordering::Relaxed, Ordering::Relaxed);
    if noted.is_ok() && !storage.is_quiet.load(Ordering::Relaxed) {
        crate::say(&format!(
            "cannot grow {}: {}. The program runs on, and dropped records are counted.",
            storage.path.display(),
            crate::explain_write_error(code),
        ));
    }
}
