//! Waiting for commands, and what the program may learn about their events.

use super::api::{self, *};
use super::backlog::Reach;
use super::hook::hooks;
use super::queue::Queue;
use crate::session::PerProcess;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use wavemeter_recording::DeviceTime;

hooks! {
    47 clFinish(handle: Handle) -> i32 {
        // SAFETY: the program's own argument.
        let status = unsafe { next().clFinish(handle) };
        if let Some(queue) = Queue::find(handle) {
            queue.collect(Reach::All);
        }
        status
    }

    41 clWaitForEvents(count: u32, list: *const Handle) -> i32 {
        // SAFETY: the program's own arguments, which the runtime has checked by the time we look.
        unsafe {
            let status = next().clWaitForEvents(count, list);
            let waited = matches!(status, CL_SUCCESS | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
            if waited && !list.is_null() {
                collect_waited(std::slice::from_raw_parts(list, count as usize));
            }
            status
        }
    }

    42 clGetEventInfo(event: Handle, name: u32, size: usize, value: *mut c_void,
        size_out: *mut usize) -> i32
    {
        // SAFETY: the program's own arguments. All three answers that we touch are 32 bits wide.
        unsafe {
            let status = next().clGetEventInfo(event, name, size, value, size_out);
            if status != CL_SUCCESS || value.is_null() {
                return status;
            }
            let value = value.cast::<u32>();
            let corrected = match name {
                CL_EVENT_COMMAND_EXECUTION_STATUS => {
                    // To a program that polls, this was the end of a wait.
                    if value.read_unaligned() as i32 <= CL_COMPLETE
                        && let Some(queue) = Queue::of_event(event)
                    {
                        queue.try_collect(Reach::Events(&[event]));
                    }
                    None
                }
                CL_EVENT_COMMAND_TYPE => command_type(event),
                CL_EVENT_REFERENCE_COUNT => Queue::of_event(event)
                    .and_then(|queue| queue.others_references(event))
                    .map(|count| count - u32::from(command_type(event).is_some())),
                _ => None,
            };
            if let Some(corrected) = corrected {
                value.write_unaligned(corrected);
            }
            status
        }
    }

    45 clGetEventProfilingInfo(event: Handle, name: u32, size: usize, value: *mut c_void,
        size_out: *mut usize) -> i32
    {
        // SAFETY: the program's own arguments.
        unsafe {
            if has_hidden_times(event) {
                return CL_PROFILING_INFO_NOT_AVAILABLE;
            }
            next().clGetEventProfilingInfo(event, name, size, value, size_out)
        }
    }
}

/// # Safety
/// The events are alive.
unsafe fn collect_waited(events: &[Handle]) {
    // A long list mostly names a few queues over and over.
    let mut recent: [Option<&Queue>; 8] = [None; 8];
    // SAFETY: the caller's promise.
    let queue_of = |event: &Handle| unsafe { Queue::of_event(*event) };
    for queue in events.iter().filter_map(queue_of) {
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

/// # Safety
/// `event` is null or alive.
unsafe fn has_hidden_times(event: Handle) -> bool {
    // SAFETY: the caller's promise.
    let queue = unsafe { Queue::of_event(event) };
    let Some(queue) = queue.filter(|queue| queue.hides_profiling.load(Relaxed)) else {
        return false;
    };
    let intake = queue.intake.lock();
    let (Some(visible_before), Some(identity)) = (intake.visible_before, intake.identity) else {
        return true;
    };
    drop(intake);
    let query = Functions::clGetEventProfilingInfo;
    // SAFETY: the event is alive, and a time is a `u64`.
    let queued = unsafe { api::info(query, event, CL_PROFILING_COMMAND_QUEUED) };
    !queued.is_ok_and(|queued| identity.device.to_host(DeviceTime(queued)) < visible_before)
}

/// Each event here is retained, so that its address cannot come to mean another.
static COMMAND_TYPES: PerProcess<Mutex<FxHashMap<usize, u32>>> = PerProcess::new();

pub fn forget() {
    COMMAND_TYPES.forget();
}

/// Has `clGetEventInfo` report `kind` as the event's command type.
///
/// # Safety
/// `event` is alive, and is given here once.
pub unsafe fn set_command_type(event: Handle, kind: u32) {
    let mut types = COMMAND_TYPES.get_or_init(Mutex::default).lock();
    // Before the table grows, let go of the events that only we still hold.
    if types.len() == types.capacity() {
        // SAFETY: we hold a reference to each.
        types.retain(|event, _| unsafe {
            let event = *event as Handle;
            api::info(Functions::clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT) != Ok(1u32)
                || next().clReleaseEvent(event) != CL_SUCCESS
        });
    }
    // SAFETY: the caller's promise.
    unsafe { next().clRetainEvent(event) };
    types.insert(event as usize, kind);
}

fn command_type(event: Handle) -> Option<u32> {
    COMMAND_TYPES.get()?.lock().get(&(event as usize)).copied()
}
