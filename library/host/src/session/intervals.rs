//! The intervals in which a thread's commands and short waits are only counted.
//!
//! A long call or a long silence ends one, so that the report sees those as in any other run.

use super::calls::SLOW_NS;
use std::cell::{Cell, RefCell};
use wavemeter_recording::{HostTime, OpenSkip, Recorder};

#[derive(Default)]
pub(super) struct Intervals {
    /// A call that starts before this time belongs to the open interval. 0 if there is none.
    deadline: Cell<u64>,
    record: RefCell<OpenSkip>,
    /// There is one, and nobody wants a record of each call in it.
    admits_short_calls: Cell<bool>,
}

impl Intervals {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.deadline.get() != 0
    }

    #[inline(always)]
    pub fn admits_short_calls(&self) -> bool {
        self.admits_short_calls.get()
    }

    /// Whether a call that starts at `start` lies in the open interval.
    #[inline(always)]
    pub fn reaches(&self, start: HostTime) -> bool {
        start.0 < self.deadline.get()
    }

    /// Makes it so, by beginning another interval if need be.
    pub fn reach(&self, recorder: &Recorder, thread: u32, start: HostTime, wants_calls: bool) {
        self.admits_short_calls.set(!wants_calls);
        if !self.reaches(start)
            && let Ok(mut record) = self.record.try_borrow_mut()
        {
            *record = recorder.skip(thread, start);
            self.deadline.set(start.0 + SLOW_NS);
        }
    }

    /// Adds a call to the open interval. `ns` is its time, unless it has a record.
    #[inline(always)]
    pub fn extend(&self, end: HostTime, ns: u64, commands: u32, is_wait: bool) {
        if let Ok(record) = self.record.try_borrow() {
            record.extend(end, ns, commands, is_wait);
            self.deadline.set(end.0 + SLOW_NS);
        }
    }

    #[inline]
    pub fn add_tracing(&self, ns: u64) {
        if let Ok(record) = self.record.try_borrow() {
            record.add_tracing(ns);
        }
    }

    #[inline]
    pub fn close(&self) {
        self.admits_short_calls.set(false);
        if self.deadline.replace(0) != 0
            && let Ok(mut record) = self.record.try_borrow_mut()
        {
            *record = OpenSkip::default();
        }
    }
}
