//! When contexts and kernels are made, and when the program lets go of them.

use super::hook::{Around, hook};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::Traits;

/// By handle: the program's references, and what records call the object.
#[derive(Default)]
pub struct Lifetimes(Mutex<rank::Lifetimes, FxHashMap<usize, (u32, u64)>>);

impl Lifetimes {
    pub fn add(&self, handle: usize, subject: u64) {
        self.0.lock().insert(handle, (1, subject));
    }

    fn retain(&self, handle: usize) -> bool {
        let mut objects = self.0.lock();
        objects.entry(handle).and_modify(|(count, _)| *count += 1);
        true
    }

    fn release_if_shared(&self, handle: usize) -> bool {
        let mut objects = self.0.lock();
        let shared = objects.get_mut(&handle).filter(|(count, _)| *count > 1);
        shared.map(|(count, _)| *count -= 1).is_some()
    }

    /// Gives the subject if this ends the object. It comes before the call: after that, another
    /// thread may be given the same address.
    fn release(&self, handle: usize) -> Option<u64> {
        let mut objects = self.0.lock();
        let Entry::Occupied(mut object) = objects.entry(handle) else {
            return None;
        };
        object.get_mut().0 -= 1;
        (object.get().0 == 0).then(|| object.remove().1)
    }
}

impl Around<'_> {
    /// The call has made `handle`, unless that is 0.
    pub(super) fn made(&mut self, handle: usize, subject: u64) {
        if handle != 0 {
            self.tracer.lifetimes.add(handle, subject);
            self.describe(Traits::CREATES, subject);
        }
    }

    pub(super) fn describe(&mut self, traits: Traits, subject: u64) {
        if let Some(record) = &mut self.record {
            record.detail.traits |= traits;
            record.detail.subject = subject;
        }
    }

    fn released(&mut self, handle: usize) {
        if let Some(subject) = self.tracer.lifetimes.release(handle) {
            self.describe(Traits::DESTROYS, subject);
        }
    }
}

hook!(clRetainContext => {
    short: |call, tracer, _| tracer.lifetimes.retain(call.context.id()), |_| true,
    before: |call, around, _| around.tracer.lifetimes.retain(call.context.id()),
});

hook!(clReleaseContext => {
    short: |call, tracer, _| tracer.lifetimes.release_if_shared(call.context.id()), |_| true,
    before: |call, around, _| around.released(call.context.id()),
});

hook!(clRetainKernel => {
    short: |call, tracer, _| tracer.lifetimes.retain(call.kernel.id()), |_| true,
    before: |call, around, _| around.tracer.lifetimes.retain(call.kernel.id()),
});

// Among launches that are only counted, so are the kernels that are made for them.
hook!(clReleaseKernel => {
    short: |call, tracer, _| { tracer.lifetimes.release(call.kernel.id()); true }, |_| true,
    before: |call, around, _| around.released(call.kernel.id()),
});
