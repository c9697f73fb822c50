//! Finds uploads of bytes that the buffer already holds.
//!
//! An upload is suspect if its fingerprint is that of the last one to the same place, or if that
//! place was read in between. Whether a kernel has written there meanwhile cannot be told from its
//! arguments, so the buffer itself is asked: rows from all over the place are read back, just ahead
//! of the upload. That is done ever more rarely, and one difference clears the place for good.

use super::hook::Around;
use crate::session::fingerprint;
use rustc_hash::FxHashMap;
use std::ops::Range;
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::sys::CL_COMPLETE;
use wavemeter_opencl::{Event, Memory, Opaque, Owned, Queue, kind, next, wait_list};
use wavemeter_recording::Traits;

/// A smaller upload costs what its call does, whatever it carries.
const SMALLEST: usize = 4096;
/// A check reads so many rows of so many bytes, or the whole of a smaller place.
const ROWS: usize = 64;
const ROW_BYTES: usize = 1024;
const MAX_PLACES: usize = 16;
const MAX_READS: usize = 64;

/// A read or a write of a buffer, with the program's arguments.
#[derive(Clone, Copy)]
pub struct Transfer<'a> {
    pub queue: Queue<'a>,
    pub buffer: Memory<'a>,
    pub offset: usize,
    pub size: usize,
    pub host: Opaque,
    pub blocking: bool,
    pub waits: &'a [Event<'a>],
}

#[derive(Default)]
pub struct Uploads(Mutex<rank::Uploads, Table>);

#[derive(Default)]
struct Table {
    /// By buffer.
    places: FxHashMap<usize, Vec<UploadTarget>>,
    /// Host memory that reads have been asked to fill at some later time.
    filled_later: Vec<Range<usize>>,
}

#[derive(Default)]
struct UploadTarget {
    range: Range<usize>,
    /// What the host last sent there or got from there, if that is known.
    fingerprint: Option<u64>,
    was_read: bool,
    suspects: u32,
    /// Whether all checks so far found the same bytes. Each sees only some of them.
    holds_the_same: Option<bool>,
    check: Option<Check>,
}

/// Rows that are being read back, and the same rows of the upload.
pub struct Check {
    event: Owned<kind::Event>,
    held: Vec<u8>,
    sent: Vec<u8>,
}

/// An upload between the two halves of its hook.
pub struct Suspect {
    was_read: bool,
    check: Option<Check>,
}

impl Check {
    /// `turn` moves the rows, so that successive checks cover more.
    ///
    /// # Safety
    /// `upload.host` has `upload.size` bytes.
    unsafe fn begin(upload: &Transfer<'_>, turn: usize) -> Option<Self> {
        let (rows, width, pitch) = match upload.size / ROWS {
            ..=ROW_BYTES => (1, upload.size, upload.size),
            pitch => (ROWS, ROW_BYTES, pitch),
        };
        let shift = (turn * ROW_BYTES) % (pitch - width + 1);
        // SAFETY: the caller's promise.
        let bytes = unsafe { upload.bytes() };
        let sent = bytes[shift..]
            .chunks(pitch)
            .take(rows)
            .map(|row| &row[..width]);
        let sent = Vec::from_iter(sent).concat();
        let (mut held, mut event) = (vec![0_u8; sent.len()], Event::NULL);
        let first = upload.offset + shift;
        let (origin, region) = ([first, 0, 0], [width, rows, 1]);
        let (count, waits) = wait_list(upload.waits);
        // SAFETY: `held` has room for the region, and is not freed until the read has finished.
        unsafe {
            let (queue, buffer, zero) = (upload.queue, upload.buffer, [0; 3]);
            let (origin, zero, region) = (origin.as_ptr(), zero.as_ptr(), region.as_ptr());
            let to = held.as_mut_ptr().cast_const().cast();
            let status = next().clEnqueueReadBufferRect(
                queue, buffer, 0, origin, zero, region, pitch, 0, width, 0, to, count, waits,
                &mut event,
            );
            status.check().ok()?;
            let event = Owned::adopt(event);
            Some(Self { event, held, sent })
        }
    }

    /// `None` until the read has finished.
    fn answer(&self) -> Option<bool> {
        match self.event.get().status() {
            Ok(CL_COMPLETE) => Some(self.held == self.sent),
            Ok(..CL_COMPLETE) => Some(false),
            _ => None,
        }
    }
}

impl Drop for Check {
    fn drop(&mut self) {
        if !self
            .event
            .get()
            .status()
            .is_ok_and(|status| status <= CL_COMPLETE)
        {
            std::mem::take(&mut self.held).leak();
        }
    }
}

impl Transfer<'_> {
    /// # Safety
    /// `host` has `size` bytes.
    unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.host.cast(), self.size) }
    }

    fn on_host(&self) -> Range<usize> {
        self.host.addr()..self.host.addr().saturating_add(self.size)
    }
}

impl Table {
    fn place(&mut self, transfer: &Transfer<'_>) -> Option<&mut UploadTarget> {
        let range = transfer.offset..transfer.offset.checked_add(transfer.size)?;
        let places = self.places.entry(transfer.buffer.id()).or_default();
        let known = places.iter().position(|place| place.range == range);
        let at = known.unwrap_or(places.len());
        if at == places.len() && at < MAX_PLACES {
            places.push(UploadTarget {
                range,
                ..UploadTarget::default()
            });
        }
        places.get_mut(at)
    }
}

impl Uploads {
    /// The buffer's address may come to mean another.
    pub fn forget(&self, buffer: usize) {
        let places = self.0.lock().places.remove(&buffer);
        drop(places);
    }
}

impl Around<'_> {
    fn follows(&self, transfer: &Transfer<'_>) -> bool {
        // Counters would take our reads for the program's.
        transfer.size >= SMALLEST
            && self.record.is_some()
            && !transfer.host.is_null()
            && !self.tracer.session.launches_are_observed()
            && self.tracer.session.recorder().is_some()
    }

    /// # Safety
    /// The runtime has accepted the read.
    pub(super) unsafe fn downloaded(&self, read: &Transfer<'_>) {
        if !self.follows(read) {
            return;
        }
        // SAFETY: the runtime has just filled it.
        let print = (read.blocking).then(|| fingerprint::of(unsafe { read.bytes() }));
        let mut table = self.tracer.uploads.0.lock();
        if !read.blocking && !table.filled_later.contains(&read.on_host()) {
            table.filled_later.truncate(MAX_READS - 1);
            table.filled_later.insert(0, read.on_host());
        }
        if let Some(place) = table.place(read) {
            (place.fingerprint, place.was_read) = (print, true);
        }
    }

    /// Comes before the runtime gets the upload, so it touches the program's memory only if the
    /// runtime has accepted a transfer of that size to that place, and the bytes are there by now.
    ///
    /// # Safety
    /// The arguments are the program's.
    pub(super) unsafe fn suspect(&self, upload: &Transfer<'_>) -> Option<Box<Suspect>> {
        if !self.follows(upload) || self.tracer.queues.find(upload.queue)?.is_out_of_order() {
            return None;
        }
        let mut table = self.tracer.uploads.0.lock();
        let host = upload.on_host();
        let overlaps = |read: &Range<usize>| read.start < host.end && host.start < read.end;
        let is_final = !table.filled_later.iter().any(overlaps)
            && (upload.blocking || upload.waits.is_empty());
        let place = table.place(upload)?;
        let was_read = std::mem::take(&mut place.was_read);
        let is_open = is_final && place.holds_the_same != Some(false);
        let before = place.fingerprint.take().filter(|_| is_open)?;
        // SAFETY: the caller's promise.
        if fingerprint::of(unsafe { upload.bytes() }) != before {
            return None;
        }
        place.suspects += 1;
        let (turn, is_checking) = (place.suspects, place.check.is_some());
        drop(table);
        let is_due = turn.is_power_of_two() && !is_checking;
        // SAFETY: the caller's promise.
        let check = is_due.then(|| unsafe { Check::begin(upload, turn as usize - 1) });
        let check = check.flatten();
        Some(Box::new(Suspect { was_read, check }))
    }

    /// # Safety
    /// The runtime has accepted the upload.
    pub(super) unsafe fn uploaded(&mut self, upload: &Transfer<'_>, suspect: Option<Box<Suspect>>) {
        if !self.follows(upload) {
            return;
        }
        // SAFETY: the caller's promise. The program may not change the bytes until we return.
        let print = fingerprint::of(unsafe { upload.bytes() });
        let mut table = self.tracer.uploads.0.lock();
        let Some(place) = table.place(upload) else {
            // An event is released under no lock.
            return drop(table);
        };
        place.fingerprint = Some(print);
        let Some(Suspect { was_read, check }) = suspect.map(|it| *it) else {
            return;
        };
        let replaced = check.and_then(|check| place.check.replace(check));
        let answer = place.check.as_ref().and_then(Check::answer);
        let answered = answer.and_then(|_| place.check.take());
        place.holds_the_same = [place.holds_the_same, answer].into_iter().flatten().min();
        if let (Some(true), Some(record)) = (place.holds_the_same, &mut self.record) {
            record.detail.bytes = upload.size as u64;
            record.detail.traits |= Traits::REDUNDANT;
            if was_read {
                record.detail.traits |= Traits::ROUND_TRIP;
            }
        }
        drop(table);
        drop((replaced, answered));
    }
}
