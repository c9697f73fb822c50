//! The handshake between one hardware queue and the collector.
//!
//! An exclusive dispatch becomes:
//!
//! ```text
//! report, wait for `grant`, start, KERNEL, read, stop, report, wait for `collected`
//! ```
//!
//! Only the first dispatch of a queue can be inside that sequence, so four signals serve a queue
//! for life. Each gate is shut again while the queue is known to stand at the other one.
//!
//! The kernel keeps its own completion signal, and so its own time stamps. That signal is raised
//! by one for the duration, so the program sees the kernel finish only once its counters are saved.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use wavemeter_hsa::sys::hsa_signal_t;
use wavemeter_hsa::{Batch, Gpu, Packet, QueueId, Result, Signal, Stream};
use wavemeter_locks::{Mutex, rank};

const FIRST_REPORT: i64 = i64::MAX / 2;
const OPEN: i64 = 0;
const SHUT: i64 = 1;

pub struct Lane {
    pub id: QueueId,
    gpu: Arc<Gpu>,
    /// The collector sleeps on this one signal, as not every ROCr can wait for several with a limit.
    wake: Arc<Signal>,
    /// Falls by one with each report.
    reports: Signal,
    taken: AtomicI64,
    grant: Signal,
    collected: Signal,
    /// Stands in for the completion signal of a kernel that has none.
    timing: Signal,
    /// The completion signal of the kernel that has the grant.
    withheld: Mutex<rank::Withheld, Option<hsa_signal_t>>,
}

impl Lane {
    pub fn new(id: QueueId, gpu: &Arc<Gpu>, wake: Arc<Signal>) -> Result<Self> {
        let signal = |value| Signal::for_gpu(gpu, value);
        Ok(Self {
            id,
            gpu: gpu.clone(),
            wake,
            reports: signal(FIRST_REPORT)?,
            taken: AtomicI64::new(FIRST_REPORT),
            grant: signal(SHUT)?,
            collected: signal(SHUT)?,
            timing: signal(FIRST_REPORT)?,
            withheld: Mutex::new(None),
        })
    }

    fn report<'a>(&'a self, out: &mut Batch<'a>) {
        out.report_to(&self.reports);
        out.report_to(&self.wake);
    }

    /// The signal that will hold the kernel's time stamps.
    pub fn signal_of(&self, kernel: &Packet) -> hsa_signal_t {
        Some(kernel.completion_signal())
            .filter(|own| own.handle != 0)
            .unwrap_or(self.timing.handle())
    }

    pub fn send_free<'a>(&'a self, kernel: &Packet, out: &mut Batch<'a>) {
        out.pass(*kernel);
        self.report(out);
    }

    /// `counting` has the commands that start and stop the counters, if the kernel is counted.
    pub fn send_exclusive<'a>(
        &'a self,
        kernel: &Packet,
        counting: Option<[Stream<'a>; 2]>,
        out: &mut Batch<'a>,
    ) {
        // A kernel that waits for another queue must not hold the grant meanwhile.
        let dependency = kernel.as_launch().and_then(|launch| launch.dependency);
        dependency.into_iter().for_each(|barrier| out.pass(barrier));
        self.report(out);
        out.wait_for(&self.grant);
        counting.into_iter().for_each(|[start, _]| out.run(start));
        match kernel.completion_signal().handle {
            0 => out.pass_completing(kernel.in_order(), &self.timing),
            _ => out.pass(kernel.in_order()),
        }
        counting.into_iter().for_each(|[_, stop]| out.run(stop));
        self.report(out);
        out.wait_for(&self.collected);
    }

    pub fn reports_so_far(&self) -> i64 {
        self.reports.load().map_or(0, |now| FIRST_REPORT - now)
    }

    /// How many reports have come since the last call.
    pub fn take_reports(&self) -> i64 {
        self.reports
            .load()
            .map_or(0, |now| self.taken.swap(now, Relaxed) - now)
    }

    /// Lets the waiting kernel run.
    ///
    /// # Safety
    /// `signal` is that kernel's [`Self::signal_of`].
    pub unsafe fn grant(&self, signal: hsa_signal_t) {
        self.collected.store(SHUT);
        // SAFETY: the signal of a packet that has yet to run is alive.
        unsafe { self.gpu.runtime.add_to_signal(signal, 1) };
        *self.withheld.lock() = Some(signal);
        self.grant.store(OPEN);
    }

    /// After the granted kernel's last report: has `save` store the results, given the kernel's
    /// time, and then lets the program and the queue go on.
    pub fn finish<T>(&self, save: impl FnOnce(Option<Range<u64>>) -> T) -> T {
        let mut withheld = self.withheld.lock();
        // SAFETY: the program still waits for the signal, as we withhold it.
        let time = withheld
            .map(|signal| unsafe { self.gpu.runtime.dispatch_time(self.gpu.agent, signal) });
        let saved = save(time.and_then(Result::ok));
        self.grant.store(SHUT);
        self.hand_back(withheld.take());
        self.collected.store(OPEN);
        saved
    }

    /// Opens both gates for good, so the queue needs no collector any more.
    pub fn open_for_good(&self) {
        self.hand_back(self.withheld.lock().take());
        self.grant.store(OPEN);
        self.collected.store(OPEN);
    }

    /// The queue was destroyed, and the program may have destroyed the kernel's signal too.
    pub fn abandon(&self) {
        self.withheld.lock().take();
    }

    fn hand_back(&self, signal: Option<hsa_signal_t>) {
        if let Some(signal) = signal {
            // SAFETY: the program still waits for the signal, as we withheld it.
            unsafe { self.gpu.runtime.add_to_signal(signal, -1) };
        }
    }
}
