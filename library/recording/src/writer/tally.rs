//! Counts that are kept in the file itself, so that they survive a kill without any record for
//! what they count.
//!
//! Each has one writer at a time, and so needs no locked instruction.

use super::Recorder;
use crate::format::{Head, header, tag, tally};
use crate::{FunctionId, HostTime, Shape, SiteId};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavemeter_locks::fork;

/// The words of a record that grows in place: by default a tally's, after its head.
#[derive(Clone, Copy)]
pub(super) struct Words<const N: usize = { tally::WORDS }> {
    words: &'static [AtomicU64; N],
    generation: u32,
}

impl<const N: usize> Words<N> {
    pub fn new(words: &'static [AtomicU64; N]) -> Self {
        let generation = fork::generation();
        Self { words, generation }
    }

    /// `None` in a forked child, which must not write its parent's file.
    #[inline]
    pub fn own(&self) -> Option<&[AtomicU64; N]> {
        (self.generation == fork::generation()).then_some(self.words)
    }
}

#[inline]
pub(super) fn add(word: &AtomicU64, amount: u64) {
    word.store(word.load(Relaxed).wrapping_add(amount), Relaxed);
}

/// A share of one function's [`crate::CallTotals`]. The reader adds the shares up.
#[derive(Clone, Copy)]
pub struct CallTally(Words);

impl CallTally {
    /// `recorded` says whether the call also has a record.
    #[inline]
    pub fn add(&self, ns: u64, failed: bool, recorded: bool) {
        let Some(words) = self.0.own() else { return };
        let (calls, time) = match recorded {
            true => (tally::RECORDED, tally::RECORDED_NS),
            false => (tally::UNRECORDED, tally::UNRECORDED_NS),
        };
        add(&words[calls], 1);
        add(&words[time], ns);
        if failed {
            add(&words[tally::ERRORS], 1);
        }
    }
}

/// The call that a thread is in, and how many commands it has enqueued. When the thread ends,
/// another may take it over.
#[derive(Clone, Copy)]
pub struct ThreadTally(Words);

impl ThreadTally {
    pub fn set_thread(&self, thread: u32) {
        if let Some(words) = self.0.own() {
            words[tally::THREAD].store(thread.into(), Relaxed);
        }
    }

    /// The default function means that the thread is in no call.
    #[inline]
    pub fn set_call(&self, function: FunctionId, start: HostTime, site: SiteId) {
        if let Some(words) = self.0.own() {
            words[tally::START].store(start.0, Relaxed);
            words[tally::CALL].store(crate::format::halves(function.0, site.0), Relaxed);
        }
    }

    /// The other side of the ledger: count a command just after writing its record, and take it
    /// back, with -1, if it is cancelled.
    #[inline]
    pub fn count_enqueued(&self, commands: i64) {
        if let Some(words) = self.0.own() {
            add(&words[tally::ENQUEUED], commands as u64);
        }
    }
}

/// Commands of one shape and size that have no record, because they were not timed.
#[derive(Clone, Copy)]
pub struct UntimedTally(Words);

impl UntimedTally {
    /// -1 takes back a command that the runtime refused.
    #[inline]
    pub fn add(&self, commands: i64) {
        if let Some(words) = self.0.own() {
            add(&words[tally::LAUNCHES], commands as u64);
        }
    }
}

/// Tallies are never freed, so keep them.
impl Recorder {
    pub fn call_tally(&self, function: FunctionId) -> CallTally {
        CallTally(self.tally_or_spare(tag::CALL_TALLY, function.0))
    }

    pub fn thread_tally(&self) -> ThreadTally {
        let tally = self.tally_or_spare(tag::THREAD_TALLY, 0);
        if !self.inherited() {
            self.storage.sum_into_header(&tally.words[tally::ENQUEUED]);
        }
        ThreadTally(tally)
    }

    /// `None` if there is no room, or too many shapes: write a record of each command then.
    pub fn untimed_tally(&self, shape: &Shape, bytes: Option<u64>) -> Option<UntimedTally> {
        let words = self.tally(tag::UNTIMED_TALLY, self.define_shape(shape)?)?;
        words.own()?[tally::BYTES].store(bytes.map_or(0, |bytes| bytes.saturating_add(1)), Relaxed);
        Some(UntimedTally(words))
    }

    /// Without room in the file the counts go nowhere, and the header says so.
    fn tally_or_spare(&self, tag: u8, value: u32) -> Words {
        self.tally(tag, value).unwrap_or_else(|| {
            self.count(header::DROPPED_OTHER, 1);
            Words::new(Box::leak(Box::default()))
        })
    }

    fn tally(&self, tag: u8, value: u32) -> Option<Words> {
        let head = Head {
            tag,
            state: 0,
            words: 0,
            value,
        };
        self.define(|definitions| {
            let zeros = [0; tally::WORDS + tally::PADDING];
            let place = definitions.lane.append(&self.storage, head, &zeros, &[])?;
            let chunk: &'static _ = Box::leak(Box::new(place.chunk.clone()));
            chunk.words()[place.at + 1..].first_chunk().map(Words::new)
        })
    }
}
