//! The thread that collects the reports which no wait has, and all of them when the process ends.

use super::reports::{Asker, CAPTURE_MODE_RELAXED};
use super::runtime::Runtime;
use super::status::{NOT_READY, SUCCESS};
use super::streams::{PER_THREAD, Sort, Stream};
use super::{HipTracer, call, runtime};
use crate::os::{self, guard};
use crate::session;
use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use wavemeter_recording::HostTime;

/// A command is left to the program for one of these and collected at the next. A graph takes a third.
const TICK: Duration = Duration::from_millis(20);
/// How often the thread asks whether it is the last one, and so must end.
const LAST_THREAD_CHECK: Duration = Duration::from_millis(250);
/// An exit waits this long for the GPU, or less if no command finishes for `STALLED`.
const EXIT_LIMIT: Duration = Duration::from_secs(5);
const STALLED: Duration = Duration::from_secs(1);
/// How long `_exit` waits for us. So does an `exit` from a signal handler inside a HIP call, since
/// that call may hold a lock which we need.
const HURRIED_LIMIT: Duration = Duration::from_millis(500);
/// How long a record may trail an idle stream when worker threads deliver it.
const GRACE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Collector {
    /// With the id of its process. A child of `vfork` shares this memory, but not the thread.
    thread: OnceLock<Option<(Thread, u32)>>,
    is_awake: AtomicBool,
    /// The number of times that it was asked to collect at once, and that it has.
    hurried: AtomicU32,
    obeyed: AtomicU32,
    exit: OnceLock<HostTime>,
    /// Whether the GPU became idle at exit.
    was_idle: OnceLock<bool>,
}

impl HipTracer {
    /// Call this after adding a command to a stream's batch.
    #[inline]
    pub fn wake_collector(&'static self) {
        if !self.collector.is_awake.load(SeqCst) {
            self.collector.is_awake.store(true, Relaxed);
            self.unpark_collector();
        }
    }

    #[cold]
    fn unpark_collector(&'static self) -> Option<()> {
        let complain = |error: &_| {
            self.session.warn(format!(
                "cannot start a thread ({error}), so HIP commands are recorded only when the \
                 program waits for them. Raise the limit on processes (ulimit -u)."
            ));
        };
        let spawn = || {
            let spawned = os::spawn("wavemeter-hip", || self.run_collector()).inspect_err(complain);
            Some((spawned.ok()?.thread().clone(), std::process::id()))
        };
        let (thread, _) = self.collector.thread.get_or_init(spawn).as_ref()?;
        thread.unpark();
        Some(())
    }

    fn run_collector(&'static self) {
        call::hide_this_thread();
        let (collector, mut looked) = (&self.collector, Instant::now());
        let owed = || self.streams.matching(|stream| stream.batch.is_owed());
        while collector.exit.get().is_none() {
            let hurried = collector.hurried.load(Relaxed);
            let is_hurried = hurried != collector.obeyed.load(Relaxed);
            let streams = owed();
            let due = streams
                .iter()
                .filter(|it| it.batch.is_overdue() || is_hurried);
            self.collect(due, |stream| self.end_batch_if_idle(stream, Asker::Ours));
            if is_hurried {
                self.await_reports(HURRIED_LIMIT, || false);
            }
            self.settle_graphs(is_hurried);
            self.collect_branches();
            collector.obeyed.store(hurried, Relaxed);

            // A command that is added before this look is seen by it, and a later one sees the flag.
            collector.is_awake.store(false, SeqCst);
            let has_work = !owed().is_empty() || self.graphs.are_in_flight();
            collector.is_awake.fetch_or(has_work, Relaxed);
            thread::park_timeout(if has_work { TICK } else { LAST_THREAD_CHECK });
            if looked.elapsed() >= LAST_THREAD_CHECK {
                looked = Instant::now();
                if os::outlived_the_program() {
                    collector.exit.get_or_init(HostTime::now);
                }
            }
        }
        let (runtime, exit) = (runtime(), collector.exit.get().copied());
        let was_idle = runtime.zip(exit).map(|(it, exit)| self.drain(it, exit));
        collector.was_idle.get_or_init(|| was_idle == Some(true));
    }

    /// Has the thread collect what has finished, for a process that is ending without exit handlers.
    /// A signal handler may call this.
    fn hurry(&self) {
        let collector = &self.collector;
        if let Some(Some((thread, process))) = collector.thread.get()
            && *process == std::process::id()
            && collector.exit.get().is_none()
        {
            let request = collector.hurried.fetch_add(1, Relaxed) + 1;
            thread.unpark();
            poll(HURRIED_LIMIT, || collector.obeyed.load(Relaxed) >= request);
        }
    }

    /// The exiting thread has lost its thread-locals, and may have left HIP holding a lock. So ours
    /// does the work.
    pub fn collect_at_exit(&'static self) {
        let exit = *self.collector.exit.get_or_init(HostTime::now);
        if self.unpark_collector().is_none() {
            return;
        }
        let limit = match call::is_in_call() {
            true => HURRIED_LIMIT,
            false => EXIT_LIMIT + 3 * GRACE,
        };
        poll(limit, || self.collector.was_idle.get().is_some());
        if self.collector.was_idle.get() == Some(&true) {
            self.ledger.give_up_before(exit);
        } else if !self.is_settled(exit) {
            self.session.warn(
                "HIP commands were still running when the program ended. \
                 Synchronize before exit to be sure that they are timed.",
            );
        }
    }

    /// Commands that other threads make after `exit` are not waited for.
    fn is_settled(&self, exit: HostTime) -> bool {
        !self.ledger.pending.any_before(exit) && !self.graphs.are_in_flight()
    }

    /// Returns whether the GPU became idle.
    ///
    /// It first asks about each stream until it is idle: unlike a wait, that leaves no thread of ours
    /// inside a runtime that is about to be torn down. `hipDeviceSynchronize` then has nothing to wait
    /// for, and ends the batch of every stream, also of those that HIP made for itself.
    fn drain(&'static self, runtime: &Runtime, exit: HostTime) -> bool {
        let is_complete = || !self.ledger.has_unannounced() && self.is_settled(exit);
        runtime.exchange_capture_mode(CAPTURE_MODE_RELAXED);
        let used = self.devices.known().filter(|it| it.is_used.load(Relaxed));
        let mut used = Vec::from_iter(used.map(|device| self.streams.get_null(device)));
        let mut streams = self.streams.matching(|it| it.handle > PER_THREAD);
        // Asking about a null stream covers the blocking streams that threads have of their own.
        streams.extend(used.iter().cloned());
        let pass = |stream: &Arc<Stream>, call: fn(&Runtime, usize) -> c_int| {
            if stream.sort == Sort::Null {
                runtime.set_device(stream.device.ordinal);
            }
            (!stream.is_gone.load(Relaxed)).then(|| call(runtime, stream.handle))
        };

        let (mut busy, mut progress) = (streams.clone(), (0, Instant::now()));
        poll(EXIT_LIMIT, || {
            busy.retain(|it| !is_complete() && pass(it, Runtime::query) == Some(NOT_READY));
            let records = self.ledger.records.load(Relaxed);
            if records != progress.0 {
                progress = (records, Instant::now());
            }
            busy.is_empty() || progress.1.elapsed() > STALLED
        });
        if !busy.is_empty() {
            self.settle_graphs(true);
            return false;
        }
        // Of a release that we do not know, we have not seen which devices were used.
        if runtime.layout().is_none() {
            let all = (0..runtime.device_count()).map(|ordinal| self.devices.get(ordinal));
            used.extend(all.map(|device| self.streams.get_null(device)));
        }
        for null in used.iter().filter(|_| !is_complete()) {
            runtime.set_device(null.device.ordinal);
            // HIP refuses this while any stream is being captured.
            if runtime.synchronize_device() != SUCCESS {
                streams
                    .iter()
                    .for_each(|it| _ = pass(it, Runtime::synchronize));
            }
        }
        // A record may be on its way to plugins even though its entry is closed.
        self.await_reports(GRACE, || false);
        self.settle_all_graphs(exit);
        poll(GRACE, || self.is_settled(exit));
        true
    }
}

fn poll(limit: Duration, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + limit;
    while !done() && Instant::now() < deadline {
        wavemeter_locks::sleep(Duration::from_micros(200));
    }
}

/// Every worker of Python's `multiprocessing` ends this way, straight after its last wait.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    if runtime().is_some() {
        guard(None, || session::current().existing().map(HipTracer::hurry));
    }
    // SAFETY: the C library's function of this name, or else its other name for it.
    unsafe { NEXT_EXIT.get().copied().unwrap_or(_Exit)(status) }
}

type Exit = unsafe extern "C" fn(c_int) -> !;

unsafe extern "C" {
    fn _Exit(status: c_int) -> !;
}

static NEXT_EXIT: OnceLock<Exit> = OnceLock::new();

/// A sanitizer may define `_exit` too. Looking for it is not safe in a signal handler or after `vfork`.
#[used]
#[unsafe(link_section = ".init_array")]
static FIND_NEXT_EXIT: extern "C" fn() = {
    extern "C" fn find() {
        // SAFETY: that is its type.
        let next = guard(None, || unsafe { os::next_definition(c"_exit", &[]) });
        NEXT_EXIT.get_or_init(|| next.unwrap_or(_Exit));
    }
    find
};
