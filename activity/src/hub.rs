//! `IsEnabled` and `ReportActivity`, for any number of subscribers.

use crate::{
    Command, DOMAIN_HIP_OPS, Detail, Fanout, Full, Op, RawRecord, Record, Subscription, TaskKernel,
    Unsubscribed,
};
use std::ffi::{c_int, c_void};
use std::ops::ControlFlow::{Break, Continue};

/// Receives records, on any thread and on several at once.
pub trait Subscriber: Send + Sync {
    /// The enable query. It is asked often, and the answer may change at any time.
    fn wants(&self, _op: Op) -> bool {
        true
    }

    fn receive(&self, record: &Record<'_>);
}

impl<F: Fn(&Record<'_>) + Send + Sync> Subscriber for F {
    fn receive(&self, record: &Record<'_>) {
        self(record);
    }
}

/// The argument of `hipRegisterTracerCallback`. With null `data` it is asked whether it wants
/// `op`, and 0 means yes.
pub type TracerCallback = unsafe extern "C" fn(domain: u32, op: u32, data: *mut c_void) -> c_int;

struct Tracer(TracerCallback);

impl Subscriber for Tracer {
    fn wants(&self, op: Op) -> bool {
        // SAFETY: the contract of `Hub::subscribe_callback`.
        unsafe { self.0(DOMAIN_HIP_OPS, op as u32, std::ptr::null_mut()) == 0 }
    }

    fn receive(&self, record: &Record<'_>) {
        // The pointer is not const, so each callback gets a copy that it may scribble on.
        let mut copy: RawRecord = **record;
        // SAFETY: the contract of `Hub::subscribe_callback`.
        unsafe { self.0(DOMAIN_HIP_OPS, copy.op, (&raw mut copy).cast()) };
    }
}

/// The subscribers to activity records.
///
/// It begins with three `u32`, one per [`Op`], each non-zero while that operation has a
/// subscriber, so that C++ can declare an exported hub as `std::atomic<uint32_t>[3]`.
#[derive(Default)]
#[repr(transparent)]
pub struct Hub(Fanout<Box<dyn Subscriber>, 3>);

impl Hub {
    pub const fn new() -> Self {
        Hub(Fanout::new())
    }

    pub fn subscribe(
        &self,
        ops: &[Op],
        subscriber: impl Subscriber + 'static,
    ) -> Result<Subscription, Full> {
        let topics = Op::ALL.map(|op| ops.contains(&op));
        self.0.subscribe(topics, Box::new(subscriber))
    }

    /// # Safety
    /// Until it is unsubscribed, `callback` is callable from any thread as HIP would call it.
    pub unsafe fn subscribe_callback(
        &self,
        callback: TracerCallback,
    ) -> Result<Subscription, Full> {
        self.subscribe(&Op::ALL, Tracer(callback))
    }

    pub fn unsubscribe(&self, subscription: Subscription) -> Unsubscribed {
        self.0.unsubscribe(subscription)
    }

    /// One relaxed load. If this is false, so is [`Hub::is_enabled`].
    #[inline]
    pub fn has_subscriber(&self, op: Op) -> bool {
        self.0.has_listener(op as usize)
    }

    /// Whether any subscriber wants `op` now.
    #[inline]
    pub fn is_enabled(&self, op: Op) -> bool {
        let ask = |subscriber: &dyn Subscriber| match subscriber.wants(op) {
            true => Break(()),
            false => Continue(()),
        };
        self.0.visit(op as usize, |s| ask(&**s)).is_break()
    }

    /// Gives the command's record to each subscriber that wants the command's own operation.
    #[inline]
    pub fn report(&self, command: &Command<'_>) {
        let Some(op) = command.kind.op().filter(|&op| self.has_subscriber(op)) else {
            return;
        };
        let Some(record) = command.record() else {
            return;
        };
        let _ = self.0.visit(op as usize, |subscriber| {
            if subscriber.wants(op) {
                subscriber.receive(&record);
            }
            Continue(())
        });
    }

    /// Reports a task as one record per kernel, all with the task's correlation id.
    pub fn report_task<'a>(
        &self,
        task: &Command<'_>,
        kernels: impl IntoIterator<Item = TaskKernel<'a>>,
    ) {
        for kernel in kernels {
            self.report(&Command {
                begin_ns: kernel.begin_ns,
                end_ns: kernel.end_ns,
                detail: Detail::Kernel(kernel.name),
                ..*task
            });
        }
    }

    /// See [`Fanout::forget_other_threads`].
    pub fn forget_other_threads(&self) {
        self.0.forget_other_threads();
    }
}
