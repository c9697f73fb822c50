//! Keeps a file at a size by writing new events over the oldest.
//!
//! A chunk can be used again once all its records are finished. Its commands are then added to
//! totals for each shape, which lie with the definitions and are never written over.

use super::file::{Mapping, Storage};
use super::lane::Lane;
use crate::format::{Head, WORD, chunk, command, discarded, header, span, state, tag};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavemeter_locks::{Mutex, rank};

/// Each lane holds on to a chunk, so there must be many more chunks than lanes.
const FEWEST_CHUNKS: u64 = 4 * super::LANES as u64;
/// The part of the limit that is left to definitions which come once the events have filled it.
const RESERVE_DIVISOR: u64 = 16;
/// A shape's definition, totals and tally stay for good. This leaves half the reserve to the rest.
const BYTES_PER_SHAPE: u64 = 512;

/// Offsets and lengths in words of the chunks that nothing refers to, oldest first.
pub type Closed = Arc<Mutex<rank::ClosedChunks, VecDeque<(u64, usize)>>>;

type Totals = [u64; discarded::WORDS];

pub struct Ring {
    limit: u64,
    pub most_shapes: usize,
    discards: Mutex<rank::Discards, Discards>,
}

struct Discards {
    lane: Lane,
    /// Where each shape's totals lie.
    places: FxHashMap<u32, (Arc<Mapping>, usize)>,
}

impl Ring {
    pub fn new(limit: u64) -> Self {
        Self {
            limit: limit - limit / RESERVE_DIVISOR,
            most_shapes: (limit / RESERVE_DIVISOR / BYTES_PER_SHAPE) as usize,
            discards: Mutex::new(Discards {
                lane: Lane::new(chunk::DEFINITIONS),
                places: FxHashMap::default(),
            }),
        }
    }

    /// An empty chunk of events. While every chunk has a command in flight, the file outgrows its
    /// limit rather than lose count.
    pub fn next(&self, storage: &Storage, wanted: usize, needed: usize) -> io::Result<Mapping> {
        let words = wanted
            .min((self.limit / FEWEST_CHUNKS) as usize / WORD)
            .max(needed);
        // One thread at a time, or several could take the last of the room.
        let mut discards = self.discards.lock();
        let length = storage.header.words()[header::LENGTH].load(Relaxed);
        let mut closed = storage.closed.lock();
        let oldest = closed.iter().position(|(_, words)| *words >= needed);
        let oldest = oldest.filter(|_| length + (words * WORD) as u64 > self.limit);
        let oldest = oldest.and_then(|at| closed.remove(at));
        drop(closed);
        match oldest {
            Some(place) => storage
                .map_again(place.0, place.1)
                .inspect(|chunk| discards.discard(storage, chunk.words()))
                .inspect_err(|_| storage.closed.lock().push_front(place)),
            None => storage.grow(chunk::EVENTS, words),
        }
    }
}

impl Discards {
    /// A kill in the middle loses commands, which the ledger shows; it never counts one twice.
    fn discard(&mut self, storage: &Storage, words: &[AtomicU64]) {
        let totals = add_up(&words[1..]);
        let header = storage.header.words();
        header[header::KEPT_FROM].fetch_max(words[1 + span::CLOSED].load(Relaxed), Relaxed);
        // This alone empties the chunk for a reader, and keeps that moment short.
        words[1].store(0, Relaxed);
        for (shape, more) in totals {
            let Some(known) = self.totals_of(storage, shape) else {
                let commands = discarded::COUNTS.iter().map(|count| more[*count]).sum();
                header[header::DROPPED_COMMANDS].fetch_add(commands, Relaxed);
                continue;
            };
            let mut sum = std::array::from_fn(|index| known[index].load(Relaxed));
            merge(&mut sum, &more);
            known
                .iter()
                .zip(sum)
                .for_each(|(word, value)| word.store(value, Relaxed));
        }
        words[1..].iter().for_each(|word| word.store(0, Relaxed));
    }

    fn totals_of(&mut self, storage: &Storage, shape: u32) -> Option<&[AtomicU64]> {
        if !self.places.contains_key(&shape) {
            let head = Head {
                tag: tag::DISCARDED,
                state: 0,
                words: 0,
                value: shape,
            };
            let place = self
                .lane
                .append(storage, head, &[0; discarded::WORDS], &[])?;
            self.places
                .insert(shape, (Arc::clone(place.chunk), place.at + 1));
        }
        let (chunk, at) = &self.places[&shape];
        Some(&chunk.words()[*at..][..discarded::WORDS])
    }
}

fn add_up(mut records: &[AtomicU64]) -> FxHashMap<u32, Totals> {
    let mut totals = FxHashMap::<u32, Totals>::default();
    while let Some(first) = records.first() {
        let head = Head::unpack(first.load(Relaxed));
        let Some((record, rest)) = records
            .split_at_checked(head.words.into())
            .filter(|_| head.words > 0)
        else {
            break;
        };
        if head.tag == tag::COMMAND && head.state != state::CANCELLED {
            merge(
                totals.entry(head.value).or_default(),
                &totals_of_one(head.state, record),
            );
        }
        records = rest;
    }
    totals
}

fn totals_of_one(state: u8, record: &[AtomicU64]) -> Totals {
    let word = |index: usize| record.get(index).map(|word| word.load(Relaxed));
    let start = word(command::START).filter(|start| *start > 0);
    let ns = word(command::END)
        .zip(start)
        .and_then(|(end, start)| end.checked_sub(start));
    let mut totals = Totals::default();
    match (state, ns) {
        (state::DONE, Some(ns)) => {
            totals[discarded::TIMED] = 1;
            (
                totals[discarded::TOTAL_NS],
                totals[discarded::MIN_NS],
                totals[discarded::MAX_NS],
            ) = (ns, ns, ns);
            totals[discarded::SQUARES] = (ns as f64).powi(2).to_bits();
        }
        (state::DONE | state::UNTIMED, _) => totals[discarded::UNTIMED] = 1,
        (state::FAILED, _) => totals[discarded::FAILED] = 1,
        _ => totals[discarded::LOST] = 1,
    }
    if matches!(state, state::DONE | state::UNTIMED) {
        let is_sized = word(command::CALL).is_some_and(|call| call & command::HAS_BYTES != 0);
        match word(command::BYTES).filter(|bytes| is_sized && *bytes != command::UNKNOWN_BYTES) {
            Some(bytes) => totals[discarded::BYTES] = bytes,
            None => totals[discarded::UNSIZED] = 1,
        }
    }
    totals
}

fn merge(sum: &mut Totals, more: &Totals) {
    let (had_times, has_times) = (sum[discarded::TIMED] > 0, more[discarded::TIMED] > 0);
    for (index, (sum, &more)) in sum.iter_mut().zip(more).enumerate() {
        *sum = match index {
            discarded::MIN_NS if had_times && has_times => more.min(*sum),
            discarded::MIN_NS | discarded::MAX_NS => more.max(*sum),
            discarded::SQUARES => (f64::from_bits(*sum) + f64::from_bits(more)).to_bits(),
            _ => sum.saturating_add(more),
        };
    }
}
