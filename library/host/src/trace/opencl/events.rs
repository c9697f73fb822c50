//! Waiting for commands, and what the program may learn about their events.

use super::Tracer;
use super::backlog::Reach;
use super::hook::hook;
use super::queue::KnownQueue;
use crate::session::Session;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use wavemeter_opencl::sys::{
    CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_EVENT_COMMAND_TYPE, CL_EVENT_REFERENCE_COUNT,
};
use wavemeter_opencl::{Event, Status, list};
use wavemeter_recording::DeviceTime;

hook!(clFinish => {
    class: Wait,
    after: |call, around, _, outcome| {
        if let Some(queue) = around.tracer.queues.find(call.queue) {
            let all_is_well = outcome.output.is_ok() && !around.tracer.failures.load(Relaxed);
            let start = around.record.as_ref().map(|record| record.start).filter(|_| all_is_well);
            queue.collect(start.map_or(Reach::All, Reach::CompleteBy));
        }
    },
});

// A report must know that a command was held by the program, and was not being compiled.
hook!(clSetUserEventStatus => {
    before: |call, around, _| {
        around.matters(true);
        around.tracer.failures.fetch_or(call.execution_status < CL_COMPLETE, Relaxed);
    },
});

hook!(clWaitForEvents => {
    class: Wait,
    after: |call, around, _, outcome| {
        if let Status::CL_SUCCESS | Status::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST = outcome.output {
            // SAFETY: the runtime has accepted the list.
            let events = unsafe { list(call.num_events, call.event_list) };
            around.tracer.collect_waited(events.unwrap_or_default());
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
            let shown = around.tracer.event_info(call.event, call.name, real);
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

impl Tracer {
    fn collect_waited(&self, events: &[Event<'_>]) {
        // A long list mostly names a few queues over and over.
        let mut recent: [Option<&KnownQueue>; 8] = [None; 8];
        for queue in events
            .iter()
            .filter_map(|event| self.queues.of_event(*event))
        {
            if !recent
                .iter()
                .flatten()
                .any(|other| std::ptr::eq(*other, queue))
            {
                queue.collect(Reach::Events(events));
                recent.rotate_right(1);
                recent[0] = Some(queue);
            }
        }
    }

    /// What the program is to get in place of the runtime's answer `real`, if anything.
    fn event_info(&self, event: Event<'_>, name: u32, real: u32) -> Option<u32> {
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
            // To a program that polls, this was the end of a wait.
            _ if real as i32 <= CL_COMPLETE => {
                self.queues
                    .of_event(event)?
                    .try_collect(Reach::Events(&[event]));
                None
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
