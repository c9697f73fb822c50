//! Enters HIP's commands in the recording when they are created, and completes them from records.

use super::arguments::CopyRequest;
use super::ids::{Ids, Name};
use super::pending::{Key, Origin, Pending, Waiting};
use crate::session::{self, Session};
use rustc_hash::FxHashSet;
use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use wavemeter_activity::{self as activity, Detail, Kind, Op, Record};
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::{
    self as recording, BootTime, Command, DeviceTime, NameId, QueueId, Shape, Slot,
};

/// HIP does not pass on why a command never ran. This is `CL_INVALID_OPERATION`, ROCclr's usual.
const NEVER_RAN: i32 = -59;

pub struct Ledger {
    session: &'static Session,
    pub pending: Pending,
    /// The streams that the program created, and a bit for each device that it gave commands to.
    pub streams: Mutex<rank::HipStreams, FxHashSet<usize>>,
    pub devices: AtomicU64,
    /// Whether there may be commands that `pending` does not know of.
    pub batches: AtomicBool,
    pub records: AtomicU64,
    /// From now on, markers that belong to no call are of our own making.
    pub draining: AtomicBool,
    pub ids: Ids,
}

/// A command as far as its API call tells.
pub struct Announced {
    pub key: Key,
    pub op: Op,
    pub kind: Kind,
    /// The kernel's name or else the call's, for reports in which the command never finished.
    pub name: Option<&'static Name>,
    pub device: c_int,
    pub origin: Origin,
}

impl Ledger {
    pub fn new(session: &'static Session) -> Self {
        Ledger {
            session,
            pending: Pending::new(),
            streams: Mutex::default(),
            devices: AtomicU64::new(0),
            batches: AtomicBool::new(false),
            records: AtomicU64::new(0),
            draining: AtomicBool::new(false),
            ids: Ids::default(),
        }
    }

    /// Whether this process may have given HIP something to do.
    pub fn is_used(&self) -> bool {
        self.devices.load(Relaxed) != 0 || self.batches.load(Relaxed)
    }

    /// From now on there may be commands that were not announced.
    pub fn expect_unannounced(&self) {
        if !self.batches.load(Relaxed) {
            self.batches.store(true, Relaxed);
            session::exit_before_runtimes();
        }
    }

    #[inline]
    pub fn announce(&self, command: Announced) {
        let Announced { kind, origin, .. } = command;
        let device = 1u64.wrapping_shl(command.device as u32);
        if self.devices.load(Relaxed) & device == 0 {
            self.devices.fetch_or(device, Relaxed);
            session::exit_before_runtimes();
        }
        let batch = kind == Kind::TASK;
        if batch {
            self.expect_unannounced();
        }
        let slot = self
            .session
            .recorder()
            .map_or_else(Slot::default, |recorder| {
                let shape = Shape {
                    kind: recording::Kind(kind.0),
                    name: command.name.map_or_else(NameId::default, |name| name.id),
                    queue: QueueId::default(),
                    geometry: origin.geometry,
                };
                recorder.enqueue(&entry(shape, &origin, origin.copy.map(|copy| copy.bytes)))
            });
        let waiting = Waiting {
            key: command.key,
            op: command.op,
            tentative: batch,
            name: command.name,
            origin,
            slot,
        };
        self.pending.insert(waiting);
    }

    #[inline]
    pub fn complete(&self, key: Key, record: &Record<'_>) {
        // Releases after 7.2 also report the markers of `hipEventRecord`, which are no commands of
        // the program's on any other.
        let wanted = !key.paused() && record.kind != Kind::INTERNAL_MARKER;
        let Some(op) = record.operation().filter(|_| wanted) else {
            return;
        };
        self.records.fetch_add(1, Relaxed);
        match &mut self.pending.take(key, op) {
            Some(waiting) => {
                let slot = std::mem::take(&mut waiting.slot);
                self.enter(op, record, &waiting.origin, waiting.name, Some(slot));
            }
            None => self.complete_unannounced(key, op, record),
        }
    }

    #[inline(never)]
    fn complete_unannounced(&self, key: Key, op: Op, record: &Record<'_>) {
        if let Some(origin) = self.origin_without_slot(key, record) {
            self.enter(op, record, &origin, None, None);
        }
    }

    /// Inlined into both callers, each of which then loses the other's branches.
    #[inline(always)]
    fn enter(
        &self,
        op: Op,
        record: &Record<'_>,
        origin: &Origin,
        announced: Option<&Name>,
        slot: Option<Slot>,
    ) {
        let (kind, bytes) = corrected(record, &origin.copy);
        let name = record.kernel_name();
        let failed = record.begin_ns == 0;
        if let Some(recorder) = self.session.recorder() {
            let intern = |text: &CStr| {
                let same = announced.filter(|name| *name.text == *text);
                same.unwrap_or_else(|| self.ids.name(recorder, text)).id
            };
            let shape = Shape {
                kind: recording::Kind(kind.0),
                name: name.map_or_else(NameId::default, intern),
                queue: self.ids.queue(recorder, record),
                geometry: origin.geometry,
            };
            let (start, end) = (DeviceTime(record.begin_ns), DeviceTime(record.end_ns));
            let entry = || entry(shape, origin, bytes);
            match slot {
                _ if failed => slot
                    .unwrap_or_else(|| recorder.enqueue(&entry()))
                    .fail(NEVER_RAN),
                Some(slot) => recorder.complete_as(slot, &shape, bytes, start, end),
                None => recorder.completed(&entry(), start, end),
            }
        }
        if !self.session.activity().has_subscriber(op) {
            return;
        }
        let detail = name.map(Detail::Kernel).or(bytes.map(Detail::Bytes));
        self.session.activity().report(&activity::Command {
            kind,
            failed,
            correlation_id: origin.correlation,
            begin_ns: record.begin_ns,
            end_ns: record.end_ns,
            device_id: record.device_id,
            queue_id: record.queue_id,
            detail: detail.unwrap_or(Detail::None),
        });
    }

    /// For a batch's later kernels and for calls that we did not follow. `None` to leave it out.
    fn origin_without_slot(&self, key: Key, record: &Record<'_>) -> Option<Origin> {
        if key == Key::default() && record.kind == Kind::MARKER && self.draining.load(Relaxed) {
            return None;
        }
        self.pending.origin_of_batch(key).or_else(|| {
            let correlation = key.correlation();
            let wanted =
                correlation.is_some() || !self.session.was_paused_at(BootTime(record.begin_ns));
            wanted.then(|| Origin {
                correlation: correlation.unwrap_or(0),
                ..Origin::default()
            })
        })
    }
}

fn entry(shape: Shape, origin: &Origin, bytes: Option<u64>) -> Command {
    Command {
        shape,
        correlation: origin.correlation,
        thread: origin.thread,
        enqueued: origin.enqueued,
        bytes,
    }
}

/// A record is right about a copy from or to pageable memory. Between two buffers that the runtime
/// knows, the arguments are the better witness:
/// - 6.4 calls it device-to-device even if one of them is pinned host memory;
/// - earlier releases relabel it, at times with the label of a previous copy, and then read a count
///   of 0 from the wrong field.
///
/// HIP makes no command for an empty copy, so a count of 0 always means that it does not know.
fn corrected(record: &Record<'_>, request: &Option<CopyRequest>) -> (Kind, Option<u64>) {
    let bytes = record.bytes().filter(|&bytes| bytes != 0);
    let between_buffers = matches!(record.kind, Kind::COPY_BUFFER | Kind::COPY_BUFFER_RECT);
    match request.filter(|_| between_buffers || bytes.is_none()) {
        Some(request) => (
            request.direction.unwrap_or(record.kind),
            bytes.or(Some(request.bytes)),
        ),
        None => (record.kind, bytes),
    }
}
