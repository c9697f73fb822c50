//! When contexts and kernels are made, and when the program lets go of them.

use super::hook::{Around, hook};
use rustc_hash::FxHashMap;
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::Traits;

/// By handle: the program's references, and what records call the object.
#[derive(Default)]
pub struct Lifetimes(Mutex<rank::Lifetimes, FxHashMap<usize, (u32, u64)>>);

impl Around<'_> {
    /// The call has made `handle`, unless that is 0.
    pub(super) fn made(&mut self, handle: usize, subject: u64) {
        if handle != 0 {
            self.tracer.lifetimes.0.lock().insert(handle, (1, subject));
            self.describe(Traits::CREATES, subject);
        }
    }

    pub(super) fn describe(&mut self, traits: Traits, subject: u64) {
        if let Some(record) = &mut self.record {
            record.detail.traits |= traits;
            record.detail.subject = subject;
        }
    }

    fn retained(&self, handle: usize) {
        let mut objects = self.tracer.lifetimes.0.lock();
        objects.entry(handle).and_modify(|(count, _)| *count += 1);
    }

    /// Comes before the call: after it, another thread may be given the same address.
    fn released(&mut self, handle: usize) {
        let mut objects = self.tracer.lifetimes.0.lock();
        let Some((count, subject)) = objects.get_mut(&handle) else {
            return;
        };
        *count -= 1;
        if let (0, subject) = (*count, *subject) {
            objects.remove(&handle);
            drop(objects);
            self.describe(Traits::DESTROYS, subject);
        }
    }
}

hook!(clRetainContext => {
    before: |call, around, _| around.retained(call.context.id()),
});

hook!(clReleaseContext => {
    before: |call, around, _| around.released(call.context.id()),
});

hook!(clRetainKernel => {
    before: |call, around, _| around.retained(call.kernel.id()),
});

hook!(clReleaseKernel => {
    before: |call, around, _| around.released(call.kernel.id()),
});
