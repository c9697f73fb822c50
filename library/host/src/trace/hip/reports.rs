//! Has HIP report finished commands, so that they are on disk within 100 ms.
//!
//! HIP reports commands in batches, on ROCr's event thread, and only a marker of its own ends a
//! batch. Waiting for an event or a copy may add none. `hipStreamQuery` adds one after a kernel and
//! never blocks; `hipStreamSynchronize` always adds one, so we call it only on an idle stream.
//!
//! - Launches end a batch before it holds much work, since all of it waits for its last command.
//! - A wait collects what it waited for, as long as that costs the program little.
//! - A thread collects the rest, and everything at exit.

use super::runtime::Runtime;
use super::status::{NOT_READY, SUCCESS};
use super::streams::{LEGACY, PER_THREAD, Sort, Stream};
use super::{HipTracer, call, runtime};
use crate::os::{self, Loaded};
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::HostTime;

/// The most device time that a batch should hold. A command of unknown length counts as this much.
pub const BATCH_NS: u64 = 20_000_000;
/// Waits spend at most one part in this many of the run on collecting, after a first allowance.
const COLLECTING_SHARE: u64 = 100;
const ALLOWANCE_NS: u64 = 2_000_000;
/// Reports usually trail a wait by less than this, and are then simply watched for.
const BRIEFLY: Duration = Duration::from_micros(100);
/// The event thread also runs the program's host functions, so it may be busy for long.
const EVENT_THREAD_LIMIT: Duration = Duration::from_millis(100);
/// How long the end of a stream waits for reports that would read it.
const LATE_READ_LIMIT: Duration = Duration::from_secs(5);
/// While other threads keep launching, reports never cease. Those that were due need a few rounds.
const MAX_ROUNDS: u32 = 16;
/// Lets a thread use other streams while the program captures a graph.
pub const CAPTURE_MODE_RELAXED: c_int = 2;

/// The state of a stream's reports. The ids are those of calls.
#[derive(Default)]
pub struct Batch {
    /// The latest command that is to be reported, and the latest that has been.
    timed: AtomicU64,
    reported: AtomicU64,
    /// The latest command behind which a batch was ended, and the work that has followed it.
    ended: AtomicU64,
    open_ns: AtomicU64,
    /// `timed` when the collecting thread last looked.
    seen: AtomicU64,
    /// When the latest reported command ended.
    pub last_end: AtomicU64,
}

impl Batch {
    #[inline]
    pub fn is_owed(&self) -> bool {
        !self.has_reported(self.timed.load(SeqCst))
    }

    #[inline]
    pub fn has_reported(&self, id: u64) -> bool {
        self.reported.load(Relaxed) >= id
    }

    #[inline]
    pub fn report(&self, id: u64) {
        self.reported.fetch_max(id, Relaxed);
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.timed.load(Relaxed) != self.ended.load(Relaxed)
    }

    #[inline]
    pub fn is_full_with(&self, ns: u64) -> bool {
        self.is_open() && self.open_ns.load(Relaxed) + ns >= BATCH_NS
    }

    /// A timed command that may take `ns`.
    #[inline]
    pub fn add(&self, id: u64, ns: u64) {
        let before = self.open_ns.load(Relaxed) * u64::from(self.is_owed());
        self.open_ns.store(before + ns, Relaxed);
        self.timed.store(id, SeqCst);
    }

    pub fn close(&self) {
        self.ended.store(self.timed.load(Relaxed), Relaxed);
        self.open_ns.store(0, Relaxed);
    }

    /// Whether a command that was owed at the last look still is.
    pub fn is_overdue(&self) -> bool {
        !self.has_reported(self.seen.swap(self.timed.load(Relaxed), Relaxed))
    }
}

/// Keeps our calls apart from those of the program that they could disturb.
#[derive(Default)]
pub struct Gate {
    /// Held while we call HIP about a stream. It counts the program's calls in progress that may
    /// start a capture or end streams: asking about such a stream would spoil the capture, or crash.
    disturbable: Mutex<rank::HipGate, u32>,
    pub has_captured: AtomicBool,
    /// A capture has begun on a stream that we cannot ask about.
    pub may_capture_unseen: AtomicBool,
    /// Waits collect nothing until this time.
    not_before: AtomicU64,
}

impl Gate {
    pub fn close(&self) {
        *self.disturbable.lock() += 1;
    }

    pub fn open(&self) {
        *self.disturbable.lock() -= 1;
    }
}

/// The thread that calls HIP about a stream.
#[derive(Clone, Copy, PartialEq)]
pub enum Asker {
    /// One of the program's, with its current device, which must stay as it is.
    Program(c_int),
    Ours,
}

impl HipTracer {
    /// Ends the stream's batch as far as that can be done without waiting.
    #[inline(never)]
    pub fn end_batch(&self, stream: &Stream, asker: Asker) {
        if stream.batch.is_owed() {
            self.ask(stream, asker, Runtime::query);
        }
        stream.batch.close();
    }

    /// For the stream on which the calling thread is about to enqueue. An event always adds a marker,
    /// and a query only after most kernels. But a handle of 0 may stand for the thread's own stream,
    /// and an event on the null stream would then make the blocking streams wait for each other.
    pub fn add_marker(&self, stream: &Stream, device: c_int) {
        if stream.sort == Sort::Null || stream.device.ordinal != device {
            self.ask(stream, Asker::Program(device), Runtime::query);
        } else {
            call::hidden(|| runtime().inspect(|runtime| runtime.record_event(stream.handle)));
        }
    }

    /// Ends the batch for certain if the stream is idle, and then returns true.
    pub fn end_batch_if_idle(&self, stream: &Stream, asker: Asker) -> bool {
        let status = self.ask(stream, asker, |runtime, handle| {
            let latest = stream.latest();
            match runtime.query(handle) {
                SUCCESS if stream.latest() == latest => runtime.synchronize(handle),
                _ => NOT_READY,
            }
        });
        status == Some(SUCCESS)
    }

    /// Ends the batches of HIP's own streams too, if the device is idle, and waits for the reports.
    /// Only our thread may call this. Returns whether they have come.
    pub fn end_all_batches_if_idle(&self, ordinal: c_int) -> bool {
        let streams = self.streams.matching(|_| true);
        let used =
            || (streams.iter()).filter(|it| it.device.ordinal == ordinal && it.latest() != 0);
        let latest = || used().map(|stream| stream.latest()).max();
        let before = latest();
        let is_idle = |stream: &Arc<Stream>| match stream.handle {
            PER_THREAD => !stream.batch.is_owed(),
            _ => self.ask(stream, Asker::Ours, Runtime::query) == Some(SUCCESS),
        };
        let synchronize = || {
            let (runtime, disturbable) = (runtime()?, self.gate.disturbable.try_lock()?);
            // HIP would spoil any capture, on whichever device.
            let is_capturing =
                |it: &Arc<Stream>| it.handle > PER_THREAD && runtime.capture(it.handle).is_some();
            let is_safe = *disturbable == 0
                && !self.gate.may_capture_unseen.load(Relaxed)
                && !self.streams.matching(|_| true).iter().any(is_capturing);
            runtime.set_device(ordinal);
            (is_safe && latest() == before).then(|| runtime.synchronize_device())
        };
        used().all(is_idle)
            && synchronize() == Some(SUCCESS)
            && self.await_reports(EVENT_THREAD_LIMIT, || false)
    }

    /// Passes the stream's handle to `question`, unless the program could notice.
    fn ask(
        &self,
        stream: &Stream,
        asker: Asker,
        question: impl FnOnce(&Runtime, usize) -> c_int,
    ) -> Option<c_int> {
        let runtime = runtime()?;
        let disturbable = self.gate.disturbable.try_lock()?;
        let is_current = asker == Asker::Program(stream.device.ordinal);
        let handle = match stream.handle {
            _ if *disturbable > 0 || stream.is_gone.load(Relaxed) => return None,
            PER_THREAD if !is_current || stream.thread != os::thread_id() => return None,
            0 if !is_current && asker != Asker::Ours => return None,
            0 if runtime.layout()?.has_legacy_stream => LEGACY,
            // Asking about it would make it wait for the blocking streams, and so them for each other.
            0 if stream.implied().is_some() => return None,
            handle => handle,
        };
        call::hidden(|| {
            if asker == Asker::Ours && stream.sort == Sort::Null {
                runtime.set_device(stream.device.ordinal);
            }
            match self.gate.has_captured.load(Relaxed) {
                true => beside_captures(runtime, handle, question),
                false => Some(question(runtime, handle)),
            }
        })
    }

    /// The program has just seen these streams idle, and may end without warning. `has_ended` says
    /// that its wait has ended their batches.
    pub fn collect_after_wait(&self, streams: &[Arc<Stream>], has_ended: bool, device: c_int) {
        let owed = || streams.iter().filter(|stream| stream.batch.is_owed());
        if has_ended {
            owed().for_each(|stream| stream.batch.close());
        }
        let Some(start) = owed().next().map(|_| HostTime::now().0) else {
            return;
        };
        let not_before = self.gate.not_before.load(Relaxed);
        if start < not_before {
            return;
        }
        let records = self.ledger.records.load(Relaxed);
        self.collect(owed(), |stream| {
            has_ended || self.end_batch_if_idle(stream, Asker::Program(device))
        });
        let spent = HostTime::now().0 - start;
        let from = not_before.max(start.saturating_sub(ALLOWANCE_NS * COLLECTING_SHARE));
        let not_before = from + spent * COLLECTING_SHARE;
        self.gate.not_before.store(not_before, Relaxed);
        (self.meter).collected(self.ledger.records.load(Relaxed) - records, spent);
    }

    /// Waits for the reports of the streams that `end_batch` finds idle.
    pub fn collect<'a>(
        &self,
        streams: impl Iterator<Item = &'a Arc<Stream>>,
        end_batch: impl Fn(&Stream) -> bool,
    ) {
        let ids = streams.map(|stream| (stream, stream.batch.timed.load(Relaxed)));
        let due = Vec::from_iter(ids.filter(|(stream, _)| end_batch(stream)));
        let has_come = || due.iter().all(|(it, id)| it.batch.has_reported(*id));
        let start = Instant::now();
        while !has_come() && start.elapsed() < BRIEFLY {
            std::thread::yield_now();
        }
        if !has_come() && self.await_reports(EVENT_THREAD_LIMIT, has_come) {
            // No more will come: these were graphs, which have no last record, or HIP lost them.
            due.iter().for_each(|(it, id)| it.batch.report(*id));
            self.settle_graphs(true);
        }
    }

    /// HIP reads a command's stream or its signals as it reports the command, which may be after it
    /// has destroyed the stream. So these streams, which are about to end, are reported first.
    pub fn before_streams_end(&self, streams: &[Arc<Stream>], device: c_int) {
        let Some((runtime, layout)) = runtime().and_then(|it| Some((it, it.layout()?))) else {
            return;
        };
        let is_due = |it: &&Arc<Stream>| layout.reads_streams_late || it.batch.is_owed();
        let used = || streams.iter().filter(|stream| stream.latest() != 0);
        let is_own = |it: &Stream| (it.thread, it.device.ordinal) == (os::thread_id(), device);
        // HIP is about to wait for them anyway. That may take long, so the gate stays open.
        for stream in (used().filter(is_due)).filter(|it| it.handle != PER_THREAD || is_own(it)) {
            let handle = match stream.handle {
                0 if layout.has_legacy_stream => LEGACY,
                handle => handle,
            };
            call::hidden(|| beside_captures(runtime, handle, Runtime::synchronize));
        }
        // HIP reports the commands of a pause too, although they have no entry.
        if self.session.has_paused() || used().next().is_some() {
            self.await_late_reads();
        }
    }

    pub fn await_late_reads(&self) {
        self.await_reports(LATE_READ_LIMIT, || false);
    }

    /// Waits until `is_done`, or until ROCr's event thread has nothing more to report. Returns
    /// whether it was the latter.
    pub fn await_reports(&self, limit: Duration, is_done: impl Fn() -> bool) -> bool {
        let deadline = Instant::now() + limit;
        // The first pass may overtake a handler that became due just before it.
        let mut records = None;
        for _ in 0..MAX_ROUNDS {
            if is_done() || pass_event_thread(deadline).is_none() {
                break;
            }
            let now = Some(self.ledger.records.load(Relaxed));
            if std::mem::replace(&mut records, now) == now {
                return true;
            }
        }
        false
    }
}

/// Passes `handle` to `question` unless that stream is being captured, and spoils no other's capture.
fn beside_captures(
    runtime: &Runtime,
    handle: usize,
    question: impl FnOnce(&Runtime, usize) -> c_int,
) -> Option<c_int> {
    if handle > LEGACY && runtime.capture(handle).is_some() {
        return None;
    }
    let own = runtime.exchange_capture_mode(CAPTURE_MODE_RELAXED);
    let status = question(runtime, handle);
    runtime.exchange_capture_mode(own);
    Some(status)
}

/// Waits until ROCr's event thread, which delivers the records, has run a handler of ours.
fn pass_event_thread(deadline: Instant) -> Option<()> {
    type Create = unsafe extern "C" fn(i64, u32, *const u64, *mut u64) -> u32;
    type Destroy = unsafe extern "C" fn(u64) -> u32;
    type Handler = unsafe extern "C" fn(i64, *mut c_void) -> bool;
    type Watch = unsafe extern "C" fn(u64, u32, i64, Handler, *mut c_void) -> u32;
    const CONDITION_EQUAL: u32 = 0;

    unsafe extern "C" fn passed(_: i64, sender: *mut c_void) -> bool {
        // SAFETY: the box made below, for a handler that runs once.
        drop(unsafe { Box::from_raw(sender.cast::<mpsc::Sender<()>>()) });
        false
    }

    let hsa = Loaded::named("libhsa-runtime64").into_iter().next()?;
    let (sender, receiver) = mpsc::channel::<()>();
    // SAFETY: these are the functions' types in `hsa.h` and `hsa_ext_amd.h`. HIP keeps HSA alive.
    let ended = unsafe {
        let create = hsa.function::<Create>(c"hsa_signal_create")?;
        let destroy = hsa.function::<Destroy>(c"hsa_signal_destroy")?;
        let watch = hsa.function::<Watch>(c"hsa_amd_signal_async_handler")?;
        let mut signal = 0;
        (create(0, 0, std::ptr::null(), &mut signal) == 0).then_some(())?;
        let sender = Box::into_raw(Box::new(sender)).cast();
        (watch(signal, CONDITION_EQUAL, 0, passed, sender) == 0).then_some(())?;
        let ended = receiver.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        // ROCr holds a reference of its own for as long as it watches.
        destroy(signal);
        ended
    };
    (ended == Err(mpsc::RecvTimeoutError::Disconnected)).then_some(())
}
