//! Waiting for commands, and what the program may learn about their events.

use super::Tracer;
use super::backlog::{FOLLOWING, Reach};
use super::edges::{Edges, Origin};
use super::hook::{Around, hook};
use super::queue::KnownQueue;
use crate::session::Session;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use wavemeter_opencl::sys::{
    CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_EVENT_COMMAND_TYPE, CL_EVENT_REFERENCE_COUNT,
};
use wavemeter_opencl::{Event, Status, list};
use wavemeter_recording::{DeviceTime, Edge, Traits};

hook!(clFinish => {
    class: Wait,
    short: |_, _, _| true, |_| FOLLOWING.load(Acquire) == 0,
    after: |call, around, _, outcome| {
        if let Some(queue) = around.tracer.queues.find(call.queue) {
            let all_is_well = outcome.output.is_ok() && !around.tracer.failures.load(Relaxed);
            let start = around.record.as_ref().map(|record| record.start).filter(|_| all_is_well);
            around.waited_for_queue(queue);
            around.collect(queue, start.map_or(Reach::All, Reach::CompleteBy), || call.queue.context());
        }
    },
});

hook!(clCreateUserEvent => {
    after: |_, around, _, outcome| {
        let id = around.tracer.session.ids.next();
        around.tracer.events.created(outcome.output, Some(Origin { id, ordered_on: None }));
    },
});

// A report must know that a command was held by the program, and was not being compiled.
hook!(clSetUserEventStatus => {
    before: |call, around, _| {
        let id = around.tracer.events.origin(call.event).map_or(0, |origin| origin.id);
        around.describe(Traits::SIGNALS, id);
        around.tracer.failures.fetch_or(call.execution_status < CL_COMPLETE, Relaxed);
    },
});

hook!(clWaitForEvents => {
    class: Wait,
    short: |_, _, _| true, |_| FOLLOWING.load(Acquire) == 0,
    after: |call, around, _, outcome| {
        if let Status::CL_SUCCESS | Status::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST = outcome.output {
            // SAFETY: the runtime has accepted the list.
            let events = unsafe { list(call.num_events, call.event_list) }.unwrap_or_default();
            around.waited_for_events(events);
            around.collect_waited(events);
        }
    },
});

hook!(clGetEventInfo => {
    after: |call, around, _, outcome| {
        let is_ours = matches!(
            call.name,
            CL_EVENT_COMMAND_EXECUTION_STATUS | CL_EVENT_COMMAND_TYPE | CL_EVENT_REFERENCE_COUNT
        );
        if is_ours && outcome.output.is_ok() && !call.value.is_null() {
            // SAFETY: the runtime has stored its answer, and all three are 32 bits wide.
            let answer = unsafe { &mut *call.value.cast::<[u8; 4]>() };
            let real = u32::from_ne_bytes(*answer);
            if call.name == CL_EVENT_COMMAND_EXECUTION_STATUS
                && let Some(record) = &mut around.record
                && record.polled(call.event.id(), real as i32 <= CL_COMPLETE)
            {
                around.waited_for_events(&[call.event]);
            }
            // To a program that polls, this was the end of a wait.
            if call.name == CL_EVENT_COMMAND_EXECUTION_STATUS
                && real as i32 <= CL_COMPLETE
                && let Some(queue) = around.tracer.queues.of_event(call.event)
                && queue.followed.load(Relaxed) > 0
            {
                queue.try_collect(Reach::Events(&[call.event]));
                let identity = queue.intake.lock().identity;
                if let Some(identity) = identity {
                    around.probe_when_due(queue, identity.device, || call.event.context());
                }
            }
            let shown = around.tracer.event_info(call.event, call.name);
            *answer = shown.unwrap_or(real).to_ne_bytes();
        }
    },
});

hook!(clGetEventProfilingInfo => {
    state: bool,
    before: |call, around, hidden| {
        *hidden = around.tracer.has_hidden_times(call.event);
        if *hidden {
            (call.size, call.value, call.size_out) = (0, null_mut(), null_mut());
        }
    },
    after: |_, _, hidden, outcome| {
        if *hidden {
            outcome.output = Status::CL_PROFILING_INFO_NOT_AVAILABLE;
        }
    },
});

impl Around<'_> {
    #[inline]
    pub(super) fn waited_for_queue(&mut self, queue: &KnownQueue) {
        if let Some(record) = self.record.as_mut().filter(|it| !it.is_skipped(self.end)) {
            record.detail.queue = queue.id();
            record.waited_for([Edge::Queue(queue.id())]);
        }
    }

    #[inline]
    fn waited_for_events(&mut self, events: &[Event<'_>]) {
        if let Some(record) = self.record.as_mut().filter(|it| !it.is_skipped(self.end)) {
            let mut edges = Edges::default();
            self.tracer.events.edges(events, &mut edges);
            record.waited_for(edges.as_slice().iter().copied());
        }
    }

    fn collect_waited(&mut self, events: &[Event<'_>]) {
        // A long list mostly names a few queues over and over.
        let mut recent: [Option<&KnownQueue>; 8] = [None; 8];
        let queues = &self.tracer.queues;
        let with_queue = |event| Some((event, queues.of_event(event)?));
        for (event, queue) in events.iter().copied().filter_map(with_queue) {
            if !recent
                .iter()
                .flatten()
                .any(|other| std::ptr::eq(*other, queue))
            {
                self.collect(queue, Reach::Events(events), || event.context());
                recent.rotate_right(1);
                recent[0] = Some(queue);
            }
        }
    }
}

impl Tracer {
    /// What the program is to get in place of the runtime's answer, if anything.
    fn event_info(&self, event: Event<'_>, name: u32) -> Option<u32> {
        let command_type = || {
            let mut observers = Session::OBSERVERS.iter();
            observers.find_map(|observer| observer.command_type(self.session, event))
        };
        match name {
            CL_EVENT_COMMAND_TYPE => command_type(),
            CL_EVENT_REFERENCE_COUNT => {
                let count = self.queues.of_event(event)?.others_references(event)?;
                Some(count - u32::from(command_type().is_some()))
            }
            _ => None,
        }
    }

    fn has_hidden_times(&self, event: Event<'_>) -> bool {
        let queue = self.queues.of_event(event);
        let Some(queue) = queue.filter(|queue| queue.hides_profiling.load(Relaxed)) else {
            return false;
        };
        let intake = queue.intake.lock();
        let (Some(visible_before), Some(identity)) = (intake.visible_before, intake.identity)
        else {
            return true;
        };
        drop(intake);
        let queued = event.queued_ns().map(DeviceTime);
        !queued.is_ok_and(|queued| identity.device.to_host(queued) < visible_before)
    }
}
