//! Collects, at exit, the records that HIP still owes.
//!
//! HIP reports commands in batches, on ROCr's event thread, and ends a batch only when something
//! asks about the stream. So records trail `hipDeviceSynchronize`, and never come at all for a
//! program that just returns. We ask about each stream with `hipStreamQuery`: unlike a wait, that
//! leaves no thread of ours inside a runtime that is about to be torn down.

use super::ledger::{self, Ledger};
use super::runtime::Runtime;
use super::{call, guest, runtime};
use crate::os::{self, Loaded};
use crate::session::warn;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use wavemeter_recording::HostTime;

/// How long an exit may wait for the GPU.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a record may trail an idle stream when worker threads deliver it.
const GRACE: Duration = Duration::from_millis(500);
const HIP_ERROR_NOT_READY: c_int = 600;

pub fn at_exit() {
    if guest::reclaim() {
        warn(
            "another tool replaced wavemeter's HIP callback, so HIP commands from then on are \
             missing. Run without that tool, or load it with --plugin.",
        );
    }
    let (Some(runtime), Some(ledger)) = (runtime(), ledger::existing()) else {
        return;
    };
    // This thread has lost its thread-locals, and may have left HIP holding a lock.
    let (done, finished) = mpsc::channel::<()>();
    let drain = move || {
        let _done = done;
        drain(runtime, ledger);
    };
    if os::spawn("wavemeter-hip", drain).is_ok() {
        let _ = finished.recv_timeout(PATIENCE + 2 * GRACE);
    }
}

fn drain(runtime: &Runtime, ledger: &Ledger) {
    call::hide_this_thread();
    ledger.draining.store(true, Relaxed);
    let (exit, deadline) = (HostTime::now(), Instant::now() + PATIENCE);
    let all_known = !ledger.batches.load(Relaxed);
    let settled = || !ledger.pending.any_before(exit);
    let mut busy = streams(runtime, ledger);
    let idle = poll(deadline, || {
        (all_known && settled()) || {
            busy.retain(|&stream| is_busy(runtime, stream));
            busy.is_empty()
        }
    });
    if !idle {
        return warn(format!(
            "HIP commands were still running {} s after the program ended. \
             Synchronise before exit to have them timed.",
            PATIENCE.as_secs()
        ));
    }
    // A record may be on its way to plugins even though its entry is closed.
    let mut records = None;
    poll(deadline, || {
        let before = records.replace(ledger.records.load(Relaxed));
        before == records || pass_event_thread(deadline).is_none() || (all_known && settled())
    });
    poll(Instant::now() + GRACE, settled);
    for command in ledger.pending.take_before(exit) {
        if command.batch {
            command.slot.cancel();
        } else {
            command.slot.lose();
            warn("HIP created commands that it never reported; they are counted as dropped.");
        }
    }
}

fn poll(deadline: Instant, mut done: impl FnMut() -> bool) -> bool {
    while !done() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    true
}

#[derive(Clone, Copy)]
enum Stream {
    /// Asking about it covers the device's blocking streams too.
    NullOf(c_int),
    Created(usize),
}

/// Leaves out devices that were not used, since asking would create a queue on each.
fn streams(runtime: &Runtime, ledger: &Ledger) -> Vec<Stream> {
    let mut count = 0;
    // SAFETY: it writes one integer.
    unsafe { (runtime.device_count)(&mut count) };
    let used = runtime
        .layout()
        .map_or(u64::MAX, |_| ledger.devices.load(Relaxed));
    let devices = (0..count.min(64)).filter(|device| used >> device & 1 != 0);
    let created = ledger
        .streams
        .lock()
        .clone()
        .into_iter()
        .map(Stream::Created);
    devices.map(Stream::NullOf).chain(created).collect()
}

fn is_busy(runtime: &Runtime, stream: Stream) -> bool {
    // SAFETY: HIP checks ordinals, and looks handles up before it uses them.
    let status = unsafe {
        match stream {
            Stream::NullOf(device) => {
                (runtime.set_device)(device);
                (runtime.stream_query)(0)
            }
            Stream::Created(handle) => (runtime.stream_query)(handle),
        }
    };
    status == HIP_ERROR_NOT_READY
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
