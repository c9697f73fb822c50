//! Creating and releasing queues, with profiling turned on where the program cannot see it.

use super::backlog::Reach;
use super::hook::{Around, hook};
use super::queue::KnownQueue;
use super::{Tracer, commands_are_wanted};
use crate::session::Session;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use wavemeter_opencl::calls::{Call, Outcome};
use wavemeter_opencl::sys::*;
use wavemeter_opencl::{Owned, Queue, answer};
use wavemeter_recording::Traits;

hook!(clCreateCommandQueue => {
    class: Startup,
    state: bool,
    before: |call, around, added| {
        *added = around.tracer.adds_profiling(call.properties);
        if *added {
            call.properties |= CL_QUEUE_PROFILING_ENABLE;
        }
    },
    after: |call, around, added, outcome| {
        // SAFETY: the program's own arguments.
        let as_asked = || unsafe { call.make(around.real) };
        around.tracer.created((*added, call.properties), None, outcome, as_asked);
        around.made_queue(outcome.output);
    },
});

hook!(clCreateCommandQueueWithProperties, clCreateCommandQueueWithPropertiesKHR => {
    class: Startup,
    state: Option<PropertyLists>,
    before: |call, around, lists| {
        // SAFETY: the program's own list.
        let read = unsafe { PropertyLists::read(call.properties) };
        if around.tracer.adds_profiling(read.flags) {
            call.properties = lists.insert(read).ours.as_ptr();
        }
    },
    after: |call, around, lists, outcome| {
        // SAFETY: the program's own arguments.
        let as_asked = || unsafe { call.make(around.real) };
        let (own, flags) = lists.take().map(|lists| (lists.own, lists.flags)).unzip();
        around.tracer.created((own.is_some(), flags.unwrap_or(0)), own, outcome, as_asked);
        around.made_queue(outcome.output);
    },
});

hook!(clRetainCommandQueue => {
    after: |call, around, _, outcome| {
        if let (true, Some(queue)) = (outcome.output.is_ok(), around.tracer.queues.find(call.queue)) {
            queue.references.fetch_add(1, Relaxed);
        }
    },
});

hook!(clReleaseCommandQueue => {
    state: Option<&'static KnownQueue>,
    before: |call, around, closing| {
        *closing = around.tracer.release(call.queue);
        if closing.is_some() {
            around.describe(Traits::DESTROYS, call.queue.id() as u64);
        }
    },
    after: |_, _, closing, _| closing.inspect(|queue| queue.end_closing()),
});

hook!(clGetCommandQueueInfo => {
    state: Option<Vec<u64>>,
    short: |call, _, _| matches!(call.name, CL_QUEUE_CONTEXT | CL_QUEUE_DEVICE), |_| true,
    before: |call, around, own| match (call.name, around.tracer.queues.find(call.queue)) {
        (CL_QUEUE_PROPERTIES_ARRAY, Some(queue)) => {
            own.clone_from(&queue.intake.lock().own_properties);
            if own.is_some() {
                // The runtime is only asked whether it knows the query.
                (call.size, call.value, call.size_out) = (0, null_mut(), null_mut());
            }
        }
        // In some runtimes each event that we still hold counts.
        (CL_QUEUE_REFERENCE_COUNT, Some(queue)) => _ = queue.collect(Reach::All),
        _ => {}
    },
    // SAFETY: the program's own place for the answer, which holds it after a success.
    after: |call, around, own, outcome| unsafe {
        match (outcome.output.is_ok(), own) {
            (true, Some(own)) => outcome.output = answer(own, call.size, call.value, call.size_out),
            (true, None) if call.name == CL_QUEUE_PROPERTIES => {
                around.tracer.hide_flag(call.queue, call.value.cast());
            }
            _ => {}
        }
    },
});

hook!(clSetCommandQueueProperty => {
    state: Option<&'static KnownQueue>,
    before: |call, around, queue| {
        let tracer = around.tracer;
        *queue = tracer.queues.find(call.queue).filter(|_| commands_are_wanted(tracer.session));
        queue.inspect(|queue| queue.set_properties(call.queue, call.properties));
        if queue.is_some() && call.enable == 0 {
            call.properties &= !CL_QUEUE_PROFILING_ENABLE;
        }
    },
    after: |call, around, queue, outcome| {
        if let Some(queue) = queue.filter(|_| outcome.output.is_ok()) {
            // SAFETY: the runtime has just written it.
            unsafe { around.tracer.hide_flag(call.queue, call.old_properties) };
            if call.properties & CL_QUEUE_PROFILING_ENABLE != 0 {
                queue.hides_profiling.store(call.enable == 0, Relaxed);
            }
        }
    },
});

impl Around<'_> {
    fn made_queue(&mut self, queue: Queue<'_>) {
        if !queue.is_null() {
            self.describe(Traits::CREATES, queue.id() as u64);
        }
    }
}

impl Tracer {
    fn adds_profiling(&self, flags: u64) -> bool {
        flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE) == 0
            && commands_are_wanted(self.session)
    }

    /// Follows a new queue. If we `added` profiling to its `flags`, and that may have changed the
    /// runtime's answer, it is also made `as_asked`, so that any error is the program's own.
    fn created<'a>(
        &self,
        (mut added, flags): (bool, u64),
        own_properties: Option<Vec<u64>>,
        outcome: &mut Outcome<Queue<'a>>,
        as_asked: impl FnOnce() -> Outcome<Queue<'a>>,
    ) {
        if added && outcome.output.is_null() {
            (*outcome, added) = (as_asked(), false);
        } else if added && flags != 0 {
            // AMD refuses a queue that is only out of order, and grants one with profiling too.
            let mut spare = as_asked();
            if spare.output.is_null() {
                std::mem::swap(outcome, &mut spare);
                added = false;
            }
            // SAFETY: the program never sees this queue, so its one reference is ours.
            drop(unsafe { Owned::adopt(spare.output) });
        }
        if !outcome.output.is_null()
            && let Some(queue) = self.open_queue(outcome.output, added)
        {
            queue.intake.lock().own_properties = own_properties.filter(|_| added);
        }
    }

    /// Counts a release by the program, and returns the queue if it is the last.
    fn release(&self, queue: Queue<'_>) -> Option<&KnownQueue> {
        let known = self.queues.find(queue)?;
        let before = (known.references).try_update(AcqRel, Acquire, |count| count.checked_sub(1));
        (before == Ok(1)).then(|| {
            for observer in Session::observers() {
                observer.queue_released(self.session, queue);
            }
            known.begin_closing();
            known
        })
    }

    /// # Safety
    /// `flags` is null or points to the queue's properties.
    unsafe fn hide_flag(&self, queue: Queue<'_>, flags: *mut u64) {
        let hides = |queue: &KnownQueue| queue.hides_profiling.load(Relaxed);
        if !flags.is_null() && self.queues.find(queue).is_some_and(hides) {
            // SAFETY: the caller's promise.
            unsafe { flags.write_unaligned(flags.read_unaligned() & !CL_QUEUE_PROFILING_ENABLE) };
        }
    }
}

/// A queue's property list as the program gave it, and with profiling on.
pub struct PropertyLists {
    flags: u64,
    /// Empty if the program gave none.
    own: Vec<u64>,
    ours: Vec<u64>,
}

impl PropertyLists {
    /// # Safety
    /// `list` is null, or pairs of key and value followed by a 0.
    unsafe fn read(list: *const u64) -> Self {
        let mut own = Vec::new();
        // SAFETY: the caller's promise.
        unsafe {
            while !list.is_null() && *list.add(own.len()) != 0 {
                own.extend(*list.add(own.len()).cast::<[u64; 2]>());
            }
        }
        let (mut ours, key) = (own.clone(), u64::from(CL_QUEUE_PROPERTIES));
        let pair = own.iter().step_by(2).position(|other| *other == key);
        let at = pair.map(|pair| 2 * pair + 1);
        let flags = at.map_or(0, |at| own[at]);
        match at {
            Some(at) => ours[at] |= CL_QUEUE_PROFILING_ENABLE,
            None => ours.extend([key, CL_QUEUE_PROFILING_ENABLE]),
        }
        ours.push(0);
        if !list.is_null() {
            own.push(0);
        }
        Self { flags, own, ours }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn profiling_is_added_to_any_list_and_the_programs_own_is_kept() {
        const KEY: u64 = CL_QUEUE_PROPERTIES as u64;
        // The second list has the key's number as another property's value.
        for (own, flags, ours) in [
            (&[][..], 0, &[KEY, 2, 0][..]),
            (&[7, KEY, 0], 0, &[7, KEY, KEY, 2, 0]),
            (&[7, 8, KEY, 1, 0], 1, &[7, 8, KEY, 3, 0]),
        ] {
            let list = own.first().map_or(std::ptr::null(), |_| own.as_ptr());
            // SAFETY: each list ends in a 0.
            let read = unsafe { PropertyLists::read(list) };
            assert_eq!(
                (&read.own[..], read.flags, &read.ours[..]),
                (own, flags, ours)
            );
        }
    }
}
