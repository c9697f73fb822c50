//! Records that are written when something begins and finished in place, from any thread.

use super::file::Mapping;
use super::lane::RecordPlace;
use super::tally::{Words, add};
use crate::format::{self, Head, annotation, command, skipped, state};
use crate::{DeviceTime, HostTime};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A record that is still open. Holding one keeps its chunk mapped.
#[derive(Clone)]
pub(super) struct Open {
    chunk: Arc<Mapping>,
    at: usize,
}

impl Open {
    #[inline]
    pub fn new(place: RecordPlace<'_>) -> Self {
        Self {
            chunk: Arc::clone(place.chunk),
            at: place.at,
        }
    }

    #[inline]
    fn word(&self, index: usize) -> &AtomicU64 {
        &self.chunk.words()[self.at + index]
    }

    #[inline]
    pub fn get(&self, index: usize) -> u64 {
        self.word(index).load(Ordering::Relaxed)
    }

    #[inline]
    pub fn set(&self, index: usize, value: u64) {
        if !self.chunk.inherited() {
            self.word(index).store(value, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn head(&self) -> Head {
        Head::unpack(self.get(0))
    }

    /// Stores `values` from word `first` on, and the head last: a kill in between leaves the
    /// record open, never half finished.
    #[inline(always)]
    pub fn finish(self, head: Head, first: usize, values: &[u64]) {
        if self.chunk.inherited() {
            return;
        }
        for (offset, value) in values.iter().enumerate() {
            self.word(first + offset).store(*value, Ordering::Relaxed);
        }
        self.word(0).store(head.pack(), Ordering::Release);
    }

    #[inline(always)]
    fn close(self, state: u8, first: usize, values: &[u64]) {
        let head = Head {
            state,
            ..self.head()
        };
        self.finish(head, first, values);
    }
}

/// An enqueued command. Until one of these methods is called, reports show it as unfinished.
///
/// If there was no room for it, it is already counted as dropped and the methods do nothing.
#[derive(Default)]
#[must_use = "a slot that is never completed counts as unfinished"]
pub struct Slot(pub(super) Option<Open>);

impl Slot {
    /// Where the call that is enqueueing the command notes its end. The command may finish first.
    #[inline]
    pub fn call_end(&self) -> CallEnd {
        CallEnd(self.0.clone())
    }

    /// The command ran from `start` to `end`, as its runtime reported them.
    #[inline]
    pub fn complete(self, start: DeviceTime, end: DeviceTime) {
        self.close(state::DONE, &[start.0, end.0]);
    }

    /// The command ended with the runtime's error `code`.
    pub fn fail(self, code: i32) {
        self.close(state::FAILED, &[i64::from(code) as u64]);
    }

    /// The command counts as recorded but has no times, as when only a sample is timed.
    #[inline]
    pub fn untimed(self) {
        self.close(state::UNTIMED, &[]);
    }

    /// No command came of the call after all. The ledger does not count it.
    pub fn cancel(self) {
        self.close(state::CANCELLED, &[]);
    }

    /// We gave up following the command. The ledger counts it as dropped.
    pub fn lose(self) {
        self.close(state::LOST, &[]);
    }

    #[inline(always)]
    fn close(self, state: u8, values: &[u64]) {
        if let Some(open) = self.0 {
            open.close(state, command::START, values);
        }
    }
}

/// The place of [`crate::Command::returned`] in a record.
#[derive(Default)]
pub struct CallEnd(Option<Open>);

impl CallEnd {
    #[inline]
    pub fn set(self, end: HostTime) {
        if let Some(open) = self.0 {
            let length = format::pack_call(HostTime(open.get(command::ENQUEUED)), end);
            open.set(command::CALL, open.get(command::CALL) | length);
        }
    }
}

/// A [`crate::Skipped`] interval, which grows in place for as long as this is kept.
#[derive(Default)]
pub struct OpenSkip(Option<(Words<{ skipped::WORDS }>, Open)>);

impl OpenSkip {
    pub(super) fn new(place: Option<RecordPlace<'_>>) -> Self {
        Self(place.map(Open::new).and_then(|open| {
            let words = open.chunk.words()[open.at..].first_chunk()?;
            // SAFETY: `open` keeps them mapped, and they are never handed out.
            let words = Words::new(unsafe { &*std::ptr::from_ref(words) });
            (!open.chunk.inherited()).then_some((words, open))
        }))
    }

    #[inline(always)]
    fn words(&self) -> Option<&[AtomicU64; skipped::WORDS]> {
        self.0.as_ref()?.0.own()
    }

    /// Adds a call that has no record, and made `commands`.
    #[inline(always)]
    pub fn extend(&self, end: HostTime, ns: u64, commands: u32, is_wait: bool) {
        let Some(words) = self.words() else { return };
        words[skipped::END].store(end.0, Ordering::Relaxed);
        add(&words[skipped::COMMANDS], commands.into());
        add(&words[skipped::CALL_NS], ns);
        if is_wait {
            add(&words[skipped::WAITS], 1);
            add(&words[skipped::WAIT_NS], ns);
        }
    }

    #[inline]
    pub fn add_tracing(&self, ns: u64) {
        (self.words()).inspect(|words| add(&words[skipped::TRACING_NS], ns));
    }
}

/// A roctx range. Reports show one that is never closed as open to the end.
#[derive(Default)]
#[must_use = "a range that is never closed has no end"]
pub struct OpenRange(pub(super) Option<Open>);

impl OpenRange {
    pub fn close(self, end: HostTime) {
        if let Some(open) = self.0 {
            open.close(state::DONE, annotation::END, &[end.0]);
        }
    }
}
