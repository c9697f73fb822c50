//! Completes HIP's commands in the recording from their records, and tells the plugins.

use super::arguments::CopyRequest;
use super::ids::{Ids, Name};
use super::pending::{Key, Pending, Waiting, WaitingCopy};
use super::streams::{HardwareQueue, Stream};
use crate::session::{self, Session};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use wavemeter_activity::{self as activity, Detail, Kind, Op, Record};
use wavemeter_recording::{BootTime, Command, DeviceTime, Edge, HostTime, Shape, Slot};

/// HIP does not pass on why a command never ran. This is `CL_INVALID_OPERATION`, ROCclr's usual.
const NEVER_RAN: i32 = -59;
/// HIP pins pageable memory, and copies it, in steps of this size.
const STEP_BYTES: u64 = 32 << 20;

pub struct Ledger {
    session: &'static Session,
    pub pending: Pending,
    /// Whether there may be commands that `pending` does not know of.
    has_unannounced: AtomicBool,
    pub records: AtomicU64,
    pub ids: Ids,
}

/// A command as it turned out.
pub struct Finished {
    pub command: Command,
    pub name: Option<&'static Name>,
    /// `None` if they are not known. A start of 0 means that it never ran.
    pub times: Option<[u64; 2]>,
    pub queue: HardwareQueue,
}

impl Ledger {
    pub fn new(session: &'static Session) -> Self {
        Ledger {
            session,
            pending: Pending::new(),
            has_unannounced: AtomicBool::new(false),
            records: AtomicU64::new(0),
            ids: Ids::new(session.recorder()),
        }
    }

    pub fn has_unannounced(&self) -> bool {
        self.has_unannounced.load(Relaxed)
    }

    /// From now on there may be commands that were not announced.
    pub fn expect_unannounced(&self) {
        if !self.has_unannounced() {
            self.has_unannounced.store(true, Relaxed);
            session::exit_before_runtimes();
        }
    }

    #[inline(always)]
    pub fn complete(&self, key: Key, record: &Record<'_>) {
        // Releases after 7.2 also report the markers of `hipEventRecord`, which are no commands of
        // the program's on any other.
        let op = record.operation();
        let Some(op) = op.filter(|_| record.kind != Kind::INTERNAL_MARKER) else {
            return;
        };
        let Some(waiting) = self.pending.take(key, op) else {
            return self.complete_unannounced(key, op, record);
        };
        let (stream, queue) = (&*waiting.stream, (record.device_id, record.queue_id));
        // Nearly every record is of a kernel that has run before, on the queue that was expected.
        if let Some(kernel) = waiting.kernel.filter(|kernel| kernel.has_run())
            && stream.queue.get() == Some(&(queue, waiting.timed.shape.queue))
            && record.begin_ns != 0
            && !self.session.activity().has_subscriber(op)
        {
            let ns = record.end_ns.saturating_sub(record.begin_ns);
            kernel.learn(ns);
            waiting.timed.length.inspect(|length| length.add(ns));
            (waiting.slot).complete(DeviceTime(record.begin_ns), DeviceTime(record.end_ns));
            stream.batch.last_end.store(record.end_ns, Relaxed);
            return stream.batch.report(waiting.correlation);
        }
        self.complete_announced(waiting, record);
    }

    #[inline(never)]
    fn complete_announced(&self, waiting: Waiting, record: &Record<'_>) {
        let (stream, copy) = (&waiting.stream, waiting.copy.as_deref());
        let expected = waiting.kernel.map(|kernel| kernel.name);
        let mut finished = self.finished(record, waiting.timed.shape, expected);
        let command = &mut finished.command;
        command.correlation = waiting.correlation;
        (command.shape.kind, command.bytes) = corrected(record, copy.map(|copy| copy.request));
        let mut times = [record.begin_ns, record.end_ns];
        if let Some(copy) = copy.filter(|_| record.begin_ns != 0) {
            times = copy_times(times, copy, stream.batch.last_end.load(Relaxed));
        }
        finished.times = Some(times);

        let ns = times[1].saturating_sub(times[0]);
        // A kernel that HIP names otherwise keeps coming this way.
        if let Some(kernel) = waiting
            .kernel
            .filter(|it| it.name.id == finished.command.shape.name)
        {
            kernel.learn(ns);
        }
        waiting.timed.length.inspect(|length| length.add(ns));
        // HIP moves a copy to the null stream of the device that has the memory.
        if waiting.op == Op::Dispatch || self.ids.device(record.device_id) == Some(stream.device.id)
        {
            self.learn_queue(stream, finished.queue);
        }
        let Command { shape, bytes, .. } = finished.command;
        match self.ids.recorder {
            _ if record.begin_ns == 0 => waiting.slot.fail(NEVER_RAN),
            Some(recorder) => recorder.complete(waiting.slot, &shape, bytes, times.map(DeviceTime)),
            None => {}
        }
        self.publish(&finished);
        stream.batch.last_end.store(times[1], Relaxed);
        stream.batch.report(waiting.correlation);
    }

    pub fn learn_queue(&self, stream: &Stream, queue: HardwareQueue) {
        if stream.queue.get().is_none() {
            _ = stream.queue.set((queue, self.ids.queue(queue)));
        }
    }

    /// For calls that we did not follow, and for commands about which HIP asks no question.
    #[inline(never)]
    fn complete_unannounced(&self, key: Key, op: Op, record: &Record<'_>) {
        let is_wanted = match key.correlation() {
            // It was counted without being timed, and the runtime timed it for someone else.
            _ if key.is_announced() => false,
            // It ended a batch for us, or came while the thread's commands were only counted.
            _ if op == Op::Barrier => false,
            Some(_) => true,
            None => !self.session.was_paused_at(BootTime(record.begin_ns)),
        };
        if is_wanted {
            let mut finished = self.finished(record, Shape::default(), None);
            finished.command.correlation = key.correlation().unwrap_or(0);
            self.add_finished(&finished, &[]);
        }
    }

    /// What the record says, with the rest of `shape`.
    fn finished(
        &self,
        record: &Record<'_>,
        shape: Shape,
        expected: Option<&'static Name>,
    ) -> Finished {
        let queue = (record.device_id, record.queue_id);
        let name = record.kernel_name().map(|text| {
            let expected = expected.filter(|name| *name.text == *text);
            expected.unwrap_or_else(|| self.ids.name(text))
        });
        let command = Command {
            shape: Shape {
                kind: record.kind,
                name: name.map(|name| name.id).unwrap_or_default(),
                queue: self.ids.queue(queue),
                ..shape
            },
            bytes: corrected(record, None).1,
            ..Command::default()
        };
        Finished {
            command,
            name,
            times: Some([record.begin_ns, record.end_ns]),
            queue,
        }
    }

    /// Enters a command that has no slot.
    pub fn add_finished(&self, finished: &Finished, edges: &[Edge]) {
        if let Some(recorder) = self.ids.recorder {
            match finished.times {
                Some([0, _]) => recorder.enqueue(&finished.command, edges).fail(NEVER_RAN),
                times => {
                    let [start, end] = times.unwrap_or_default().map(DeviceTime);
                    recorder.completed(&finished.command, edges, start, end);
                }
            }
        }
        self.count(1);
        self.publish(finished);
    }

    fn publish(&self, finished: &Finished) {
        let (command, activity) = (&finished.command, self.session.activity());
        let is_wanted = (command.shape.kind.op()).is_some_and(|op| activity.has_subscriber(op));
        let Some([begin_ns, end_ns]) = finished.times.filter(|_| is_wanted) else {
            return;
        };
        let name = finished.name.map(|name| Detail::Kernel(&name.text));
        activity.report(&activity::Command {
            kind: command.shape.kind,
            failed: begin_ns == 0,
            correlation_id: command.correlation,
            begin_ns,
            end_ns,
            device_id: finished.queue.0,
            queue_id: finished.queue.1,
            detail: (name.or(command.bytes.map(Detail::Bytes))).unwrap_or(Detail::None),
        });
    }

    fn count(&self, commands: i64) {
        if let Some(caller) = self.session.caller() {
            caller.count_enqueued(commands);
        }
    }

    pub fn cancel(&self, slot: Slot) {
        self.count(-1);
        slot.cancel();
    }

    /// The GPU is idle, and the records of these commands have still not come.
    pub fn give_up_before(&self, time: HostTime) {
        for (slot, is_doubtful) in self.pending.give_up_before(time) {
            if is_doubtful {
                self.cancel(slot);
            } else {
                slot.lose();
                self.session.warn(
                    "HIP created commands that it never reported; they are counted as dropped.",
                );
            }
        }
    }
}

/// A record is right about a copy from or to pageable memory. Between two buffers that the runtime
/// knows, the arguments are the better witness:
/// - 6.4 calls it device-to-device even if one of them is pinned host memory;
/// - earlier releases relabel it, at times with the label of a previous copy, and then read a count
///   of 0 from the wrong field.
///
/// HIP makes no command for an empty copy, so a count of 0 always means that it does not know.
fn corrected(record: &Record<'_>, request: Option<CopyRequest>) -> (Kind, Option<u64>) {
    let bytes = record.bytes().filter(|&bytes| bytes != 0);
    let between_buffers = matches!(record.kind, Kind::COPY_BUFFER | Kind::COPY_BUFFER_RECT);
    match request.filter(|_| between_buffers || bytes.is_none()) {
        Some(request) => (
            request.direction.unwrap_or(record.kind),
            bytes.or(request.bytes),
        ),
        None => (record.kind, bytes),
    }
}

/// HIP 7.2 gives a copy the start of whichever of its steps it looked at first, and the end of the
/// one that it looked at last. So the copy may end before it starts, or have the times of one step.
/// But it began after its call and its stream's previous command, and its call waited for it.
fn copy_times([start, end]: [u64; 2], copy: &WaitingCopy, previous_end: u64) -> [u64; 2] {
    let Some((called, returned)) = copy.within else {
        return [start, end];
    };
    let has_steps = copy.is_pageable && copy.request.bytes > Some(STEP_BYTES);
    let returned = returned.unwrap_or_else(BootTime::now).0;
    let earliest = called.0.max(previous_end).min(returned);
    match start {
        _ if has_steps => [earliest, returned],
        _ if start < end => [start, end],
        _ => [start.clamp(earliest, returned), returned],
    }
}

#[cfg(test)]
mod tests;
