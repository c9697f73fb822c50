//! Enters HIP's commands in the recording when they are created, and completes them from records.

use super::arguments::CopyRequest;
use super::ids::{Ids, Name};
use super::pending::{Key, Known, Origin, Pending, Waiting};
use super::repeats::Request;
use super::sampling::Sample;
use crate::session::{self, Caller, InCall, Session};
use rustc_hash::FxHashMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use wavemeter_activity::{self as activity, Detail, Kind, Op, Record};
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::{BootTime, Command, DeviceTime, HostTime, NameId, QueueId, Shape, Slot};

/// HIP does not pass on why a command never ran. This is `CL_INVALID_OPERATION`, ROCclr's usual.
const NEVER_RAN: i32 = -59;

pub struct Ledger {
    session: &'static Session,
    pub pending: Pending,
    /// The streams that the program created, each with its device.
    pub streams: Mutex<rank::HipStreams, FxHashMap<usize, c_int>>,
    /// Whether any thread has left the first device, so that a stream's may not be its thread's.
    pub has_switched: AtomicBool,
    /// A bit for each device that the program gave commands to.
    pub devices: AtomicU64,
    /// Whether there may be commands that `pending` does not know of.
    pub batches: AtomicBool,
    pub records: AtomicU64,
    /// From now on, markers that belong to no call are of our own making.
    pub draining: AtomicBool,
    /// `None` if nothing is recorded.
    pub ids: Option<Ids>,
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
    pub sample: Option<Sample>,
}

impl Ledger {
    pub fn new(session: &'static Session) -> Self {
        Ledger {
            session,
            pending: Pending::new(),
            streams: Mutex::default(),
            has_switched: AtomicBool::new(false),
            devices: AtomicU64::new(0),
            batches: AtomicBool::new(false),
            records: AtomicU64::new(0),
            draining: AtomicBool::new(false),
            ids: session.recorder().map(Ids::new),
        }
    }

    /// Whether this process may have given HIP something to do.
    pub fn is_used(&self) -> bool {
        self.devices.load(Relaxed) != 0 || self.batches.load(Relaxed)
    }

    /// HIP reports the commands of a pause too, although they have no entry.
    pub fn may_be_owed_records(&self, before: HostTime) -> bool {
        self.batches.load(Relaxed) || self.session.has_paused() || self.pending.any_before(before)
    }

    /// From now on there may be commands that were not announced.
    pub fn expect_unannounced(&self) {
        if !self.batches.load(Relaxed) {
            self.batches.store(true, Relaxed);
            session::exit_before_runtimes();
        }
    }

    #[inline]
    fn use_device(&self, ordinal: c_int) {
        let device = 1u64.wrapping_shl(ordinal as u32);
        if self.devices.load(Relaxed) & device == 0 {
            self.devices.fetch_or(device, Relaxed);
            session::exit_before_runtimes();
        }
    }

    /// Announces the launch if it is like an earlier one.
    #[inline(always)]
    pub fn repeat(&self, call: &InCall, key: Key, device: c_int, request: &Request) -> Option<()> {
        let (ids, thread) = (self.ids.as_ref()?, call.caller.thread());
        let (repeat, correlation) = (ids.repeat(thread, request)?, call.correlation);
        self.use_device(device);
        let slot = ids.recorder.enqueue(
            &Command {
                shape: repeat.enqueued,
                correlation,
                thread,
                enqueued: call.start,
                ..Command::default()
            },
            &[],
        );
        call.caller.count_enqueued(1);
        self.pending.insert(Waiting {
            key,
            op: Op::Dispatch,
            tentative: false,
            known: Known::Repeat {
                repeat,
                correlation,
                thread,
                enqueued: call.start,
            },
            slot,
        });
        Some(())
    }

    pub fn announce(&self, caller: &Caller, command: Announced) {
        let Announced { kind, origin, .. } = command;
        self.use_device(command.device);
        let batch = kind == Kind::TASK;
        if batch {
            self.expect_unannounced();
        }
        let slot = self.ids.as_ref().map_or_else(Slot::default, |ids| {
            let shape = Shape {
                kind,
                name: command.name.map_or_else(NameId::default, |name| name.id),
                queue: QueueId::default(),
                geometry: origin.geometry,
                ..origin.detail
            };
            let entry = entry(shape, &origin, origin.copy.map(|copy| copy.bytes));
            ids.recorder.enqueue(&entry, &[])
        });
        caller.count_enqueued(1);
        let waiting = Waiting {
            key: command.key,
            op: command.op,
            tentative: batch,
            known: Known::Single(Box::new(command)),
            slot,
        };
        self.pending.insert(waiting);
    }

    #[inline(always)]
    pub fn complete(&self, key: Key, record: &Record<'_>) {
        self.records.fetch_add(1, Relaxed);
        // Releases after 7.2 also report the markers of `hipEventRecord`, which are no commands of
        // the program's on any other.
        let wanted = !key.paused() && record.kind != Kind::INTERNAL_MARKER;
        let Some(op) = record.operation().filter(|_| wanted) else {
            return;
        };
        let Some(waiting) = self.pending.take(key, op, |slot| self.cancel(slot)) else {
            return self.complete_unannounced(key, op, record);
        };
        if let (Known::Repeat { repeat, .. }, Some(ids)) = (&waiting.known, &self.ids)
            && let Some(shape) = repeat.finished(record)
            && record.begin_ns != 0
            && !self.session.activity().has_subscriber(Op::Dispatch)
        {
            let times = [record.begin_ns, record.end_ns].map(DeviceTime);
            return ids.recorder.complete(waiting.slot, &shape, None, times);
        }
        self.complete_announced(waiting.known, waiting.slot, op, record);
    }

    #[inline(never)]
    fn complete_announced(&self, known: Known, slot: Slot, op: Op, record: &Record<'_>) {
        let name = match &known {
            Known::Repeat { repeat, .. } => Some(repeat.kernel.name),
            Known::Single(command) => command.name,
        };
        self.enter(op, record, &known.origin(), name, Some(slot));
        let Some(ids) = &self.ids else { return };
        match known {
            Known::Repeat { repeat, .. } => {
                if record.kind == Kind::KERNEL
                    && record.kernel_name() == Some(&repeat.kernel.name.text)
                {
                    repeat.learn(record, ids.queue(record));
                }
            }
            Known::Single(command) => {
                if let Some(sample) = command.sample {
                    sample.learn(
                        record.end_ns.saturating_sub(record.begin_ns),
                        ids.queue(record),
                    );
                }
            }
        }
    }

    #[inline(never)]
    fn complete_unannounced(&self, key: Key, op: Op, record: &Record<'_>) {
        // It was counted without being timed, and the runtime timed it for someone else.
        if op == Op::Dispatch && key.is_of_launch() {
            return;
        }
        if let Some(origin) = self.origin_without_slot(key, record) {
            self.enter(op, record, &origin, None, None);
            self.count(1);
        }
    }

    fn count(&self, commands: i64) {
        if let Some(caller) = self.session.caller() {
            caller.count_enqueued(commands);
        }
    }

    fn cancel(&self, slot: Slot) {
        self.count(-1);
        slot.cancel();
    }

    /// The GPU is idle, and the records of these commands have still not come.
    pub fn give_up_before(&self, time: HostTime) {
        for (slot, tentative) in self.pending.give_up_before(time) {
            if tentative {
                self.cancel(slot);
            } else {
                slot.lose();
                self.session.warn(
                    "HIP created commands that it never reported; they are counted as dropped.",
                );
            }
        }
    }

    fn enter(
        &self,
        op: Op,
        record: &Record<'_>,
        origin: &Origin,
        announced: Option<&'static Name>,
        slot: Option<Slot>,
    ) {
        let (kind, bytes) = corrected(record, &origin.copy);
        let name = record.kernel_name();
        let failed = record.begin_ns == 0;
        if let Some(ids) = &self.ids {
            let mut detail = origin.detail;
            let name = name.map(|text| {
                announced
                    .filter(|name| *name.text == *text)
                    .unwrap_or_else(|| {
                        let name = ids.name(text);
                        if detail.program == 0 {
                            detail.program = name.only_program();
                        }
                        name
                    })
            });
            let shape = Shape {
                kind,
                name: name.map_or_else(NameId::default, |name| name.id),
                queue: ids.queue(record),
                geometry: origin.geometry,
                ..detail
            };
            let times @ [start, end] = [record.begin_ns, record.end_ns].map(DeviceTime);
            let (recorder, entry) = (ids.recorder, || entry(shape, origin, bytes));
            let open = || recorder.enqueue(&entry(), &[]);
            match slot {
                _ if failed => slot.unwrap_or_else(open).fail(NEVER_RAN),
                Some(slot) => recorder.complete(slot, &shape, bytes, times),
                None => recorder.completed(&entry(), &[], start, end),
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

pub fn entry(shape: Shape, origin: &Origin, bytes: Option<u64>) -> Command {
    Command {
        shape,
        correlation: origin.correlation,
        thread: origin.thread,
        enqueued: origin.enqueued,
        returned: HostTime(0),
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

#[cfg(test)]
mod tests;
