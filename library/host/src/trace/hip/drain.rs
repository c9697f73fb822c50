//! Collects, at exit, the records that HIP still owes.
//!
//! HIP reports commands in batches, on ROCr's event thread, and only a marker of its own ends a
//! batch. So records trail `hipDeviceSynchronize`, and may not come at all for a program that just
//! returns, or whose last wait was for an event or a copy.
//!
//! We first ask about each stream until it is idle: unlike a wait, that leaves no thread of ours
//! inside a runtime that is about to be torn down. `hipDeviceSynchronize` then has nothing to wait
//! for, and ends the batch of every stream, also of those that HIP made for itself.

use super::call;
use super::ledger::Ledger;
use super::runtime::{Runtime, StreamCall};
use super::status::{NOT_READY, SUCCESS};
use crate::os::{self, Loaded};
use crate::session::Session;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use wavemeter_recording::HostTime;

/// How long an exit may wait for the GPU.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a record may trail an idle stream when worker threads deliver it.
const GRACE: Duration = Duration::from_millis(500);
/// While other threads keep launching, reports never cease. Those that were due need a few rounds.
const MAX_ROUNDS: u32 = 16;
/// Lets a thread use other streams while the program has left one in a graph capture.
const CAPTURE_MODE_RELAXED: c_int = 2;

pub fn at_exit(session: &Session, runtime: &'static Runtime, ledger: &'static Ledger) {
    let drain = Drain {
        runtime,
        ledger,
        exit: HostTime::now(),
        deadline: Instant::now() + PATIENCE,
    };
    // This thread has lost its thread-locals, and may have left HIP holding a lock.
    let (done, finished) = mpsc::channel();
    let collect = move || done.send(drain.collect()).unwrap_or_default();
    if os::spawn("wavemeter-hip", collect).is_err() {
        return;
    }
    if finished.recv_timeout(PATIENCE + 3 * GRACE) == Ok(true) {
        ledger.give_up_before(drain.exit);
    } else if !drain.is_complete() {
        session.warn(format!(
            "HIP commands were still running {} s after the program ended. \
             Synchronise before exit to be sure that they are timed.",
            PATIENCE.as_secs()
        ));
    }
}

/// HIP 7.2 reads a command's stream as it reports the command, which may be after the program has
/// waited for that stream and destroyed it. So the reports that are due go first.
pub fn before_streams_end(ledger: &Ledger) {
    let (now, deadline) = (HostTime::now(), Instant::now() + PATIENCE);
    if ledger.may_be_owed_records(now) {
        let mut rounds = 0..MAX_ROUNDS;
        await_reports(ledger, deadline, || {
            rounds.next().is_none() || !ledger.may_be_owed_records(now)
        });
    }
}

/// Waits until ROCr's event thread has nothing more to report, or until `is_done`.
fn await_reports(ledger: &Ledger, deadline: Instant, mut is_done: impl FnMut() -> bool) {
    let mut records = None;
    poll(deadline, || {
        let before = records.replace(ledger.records.load(Relaxed));
        before == records || pass_event_thread(deadline).is_none() || is_done()
    });
}

#[derive(Clone, Copy)]
struct Drain {
    runtime: &'static Runtime,
    ledger: &'static Ledger,
    /// Commands that other threads make after this are not waited for.
    exit: HostTime,
    deadline: Instant,
}

impl Drain {
    fn is_settled(&self) -> bool {
        !self.ledger.pending.any_before(self.exit)
    }

    fn is_complete(&self) -> bool {
        !self.ledger.batches.load(Relaxed) && self.is_settled()
    }

    /// Returns whether the GPU became idle.
    fn collect(&self) -> bool {
        call::hide_this_thread();
        self.ledger.draining.store(true, Relaxed);
        let (runtime, mut count, mut mode) = (self.runtime, 0, CAPTURE_MODE_RELAXED);
        // SAFETY: each writes one integer.
        unsafe {
            (runtime.device_count)(&mut count);
            (runtime.exchange_capture_mode)(&mut mode);
        }
        // Asking about a device that was not used would create a queue on it.
        let devices = self.ledger.devices.load(Relaxed);
        let (used, unused): (Vec<_>, Vec<_>) =
            (0..count).partition(|&device| devices.wrapping_shr(device as u32) & 1 != 0);

        let mut busy = self.streams(&used);
        let idle = poll(self.deadline, || {
            self.is_complete() || {
                busy.retain(|&stream| stream.pass_to(runtime, runtime.stream_query) == NOT_READY);
                busy.is_empty()
            }
        });
        if idle {
            self.end_batches(&used);
            // The program may have chosen its device in a way that we did not follow.
            if used.is_empty() || !self.is_settled() {
                self.end_batches(&unused);
            }
        }
        idle
    }

    fn streams(&self, devices: &[c_int]) -> Vec<Stream> {
        let mut streams = Vec::from_iter(devices.iter().copied().map(Stream::NullOf));
        streams.extend(
            self.ledger
                .streams
                .lock()
                .keys()
                .copied()
                .map(Stream::Created),
        );
        streams
    }

    fn end_batches(&self, devices: &[c_int]) {
        for &device in devices.iter().filter(|_| !self.is_complete()) {
            // SAFETY: HIP checks the ordinal.
            let status = unsafe {
                (self.runtime.set_device)(device);
                (self.runtime.device_synchronize)()
            };
            // HIP refuses that while any stream is being captured.
            if status != SUCCESS {
                for stream in self.streams(&[device]) {
                    stream.pass_to(self.runtime, self.runtime.stream_synchronize);
                }
            }
        }
        // A record may be on its way to plugins even though its entry is closed.
        await_reports(self.ledger, self.deadline, || self.is_complete());
        poll(Instant::now() + GRACE, || self.is_settled());
    }
}

fn poll(deadline: Instant, mut done: impl FnMut() -> bool) -> bool {
    while !done() {
        if Instant::now() > deadline {
            return false;
        }
        wavemeter_locks::sleep(Duration::from_micros(200));
    }
    true
}

#[derive(Clone, Copy)]
enum Stream {
    /// Asking about it covers the device's blocking streams too.
    NullOf(c_int),
    Created(usize),
}

impl Stream {
    fn pass_to(self, runtime: &Runtime, call: StreamCall) -> c_int {
        // SAFETY: HIP checks ordinals, and looks handles up before it uses them.
        unsafe {
            match self {
                Stream::NullOf(device) => {
                    (runtime.set_device)(device);
                    call(0)
                }
                Stream::Created(handle) => call(handle),
            }
        }
    }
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
