//! A queue's unfinished commands, and reading their events once they have finished.

use super::api::{self, *};
use super::device::Device;
use super::queue::Queue;
use parking_lot::{ReentrantMutex, ReentrantMutexGuard};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::CStr;
use std::sync::Arc;
use wavemeter_activity::{Command, Detail, Kind};
use wavemeter_recording::{DeviceTime, HostTime, Slot};

/// A command that the runtime has accepted.
pub struct Pending {
    /// We own one reference to it.
    pub event: usize,
    pub slot: Slot,
    pub enqueued: HostTime,
    pub device: &'static Device,
    /// Set if a plugin wants the command.
    pub activity: Option<Activity>,
}

pub struct Activity {
    pub kind: Kind,
    pub correlation: u64,
    pub queue: u64,
    pub kernel: Option<Arc<CStr>>,
    pub bytes: Option<u64>,
}

/// Releasing an event runs the program's destructor callbacks, and publishing runs plugins. Either
/// may call OpenCL again, so the lock is re-entrant, and the inner call finds the cell borrowed.
#[derive(Default)]
pub struct Backlog(ReentrantMutex<RefCell<Commands>>);

#[derive(Default)]
struct Commands {
    oldest_first: VecDeque<Pending>,
    /// The runtime is destroying the queue. On AMD's, asking for an event's status enqueues on it.
    closing: bool,
}

type Locked<'a> = ReentrantMutexGuard<'a, RefCell<Commands>>;

/// Which commands to look at.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    /// These are known to have finished. Those before them are collected too.
    Events(&'a [Handle]),
    EnqueuedBy(HostTime),
    All,
}

impl Queue {
    /// Records the commands that have finished. The cost depends on this queue alone.
    pub fn collect(&self, reach: Reach<'_>) {
        self.with_commands(self.backlog.0.lock(), |commands, unordered| {
            commands.collect(unordered, reach);
        });
    }

    /// Like [`Self::collect`], unless another thread is at it.
    pub fn try_collect(&self, reach: Reach<'_>) {
        if let Some(locked) = self.backlog.0.try_lock() {
            self.with_commands(locked, |commands, unordered| {
                commands.collect(unordered, reach)
            });
        }
    }

    /// Whether we still follow any, which is assumed while another thread is collecting.
    pub fn has_commands(&self) -> bool {
        let is_empty = self.backlog.0.try_lock().and_then(|locked| {
            self.with_commands(locked, |commands, _| commands.oldest_first.is_empty())
        });
        is_empty != Some(true)
    }

    /// The event's reference count without ours.
    ///
    /// # Safety
    /// `event` is alive.
    pub unsafe fn others_references(&self, event: Handle) -> Option<u32> {
        self.with_commands(self.backlog.0.lock(), |commands, _| {
            let ours = commands
                .oldest_first
                .iter()
                .any(|pending| pending.event == event as usize);
            let query = Functions::clGetEventInfo;
            // SAFETY: the caller's promise.
            let count: u32 = unsafe { api::info(query, event, CL_EVENT_REFERENCE_COUNT) }.ok()?;
            Some(count - u32::from(ours))
        })?
    }

    /// Runs `release`, which may block and destroy the queue, then frees what is no longer needed.
    pub fn close(&self, release: impl FnOnce() -> i32) -> i32 {
        self.with_commands(self.backlog.0.lock(), |commands, unordered| {
            commands.collect(unordered, Reach::All);
            commands.closing = true;
        });
        let status = release();
        self.with_commands(self.backlog.0.lock(), |commands, unordered| {
            commands.closing = false;
            commands.collect(unordered, Reach::All);
            commands.oldest_first.shrink_to_fit();
        });
        let mut intake = self.intake.lock();
        intake.arrived.shrink_to_fit();
        intake.kernels = Default::default();
        status
    }

    fn with_commands<R>(
        &self,
        locked: Locked<'_>,
        visit: impl FnOnce(&mut Commands, bool) -> R,
    ) -> Option<R> {
        let mut commands = locked.try_borrow_mut().ok()?;
        let mut intake = self.intake.lock();
        if commands.oldest_first.is_empty() {
            std::mem::swap(&mut commands.oldest_first, &mut intake.arrived);
        } else {
            commands.oldest_first.append(&mut intake.arrived);
        }
        let unordered = intake.unordered;
        drop(intake);
        Some(visit(&mut commands, unordered))
    }
}

impl Commands {
    fn collect(&mut self, unordered: bool, reach: Reach<'_>) {
        /// Beyond this, asking the runtime about every command is quicker than searching the list.
        const FEW: usize = 16;
        if self.closing {
            return;
        }
        let named = match reach {
            Reach::Events(events) if events.len() <= FEW => Some(events),
            _ => None,
        };
        let wanted =
            |pending: &Pending| named.is_none_or(|events| events.contains(&(pending.event as _)));
        let settle = |pending: &mut Pending| match reach {
            Reach::EnqueuedBy(time) if pending.enqueued > time => false,
            _ => pending.settle(),
        };
        // Stop at the last one named: asking AMD's runtime about a later one would drain its queue.
        let mut left = named.map_or(usize::MAX, <[_]>::len);
        while left > 0
            && let Some(settled) = self.oldest_first.pop_front_if(settle)
        {
            left -= usize::from(wanted(&settled));
        }
        if unordered && left > 0 {
            self.oldest_first
                .retain_mut(|pending| !(wanted(pending) && settle(pending)));
        }
    }
}

impl Pending {
    /// Records the command and lets its event go, if it has finished.
    fn settle(&mut self) -> bool {
        let event = self.event as Handle;
        let query = Functions::clGetEventInfo;
        // Asking for the times cannot replace this: NVIDIA's runtime gives them for any event.
        // SAFETY: we hold a reference, and a status is an `i32`.
        let status = unsafe { api::info(query, event, CL_EVENT_COMMAND_EXECUTION_STATUS) };
        match status {
            Ok(CL_COMPLETE) => self.complete(),
            Ok(error @ ..CL_COMPLETE) => std::mem::take(&mut self.slot).fail(error),
            Ok(_) => return false,
            Err(_) => std::mem::take(&mut self.slot).lose(),
        }
        // SAFETY: our reference, which the caller forgets now.
        unsafe { next().clReleaseEvent(event) };
        true
    }

    fn complete(&mut self) {
        let slot = std::mem::take(&mut self.slot);
        let time = |name| {
            // SAFETY: we hold a reference, and a time is a `u64`.
            let time =
                unsafe { api::info(Functions::clGetEventProfilingInfo, self.event as _, name) };
            time.ok().map(DeviceTime)
        };
        let (Some(start), Some(end)) = (
            time(CL_PROFILING_COMMAND_START),
            time(CL_PROFILING_COMMAND_END),
        ) else {
            return slot.untimed();
        };
        self.device
            .pair_clocks(self.enqueued, || time(CL_PROFILING_COMMAND_QUEUED));
        slot.complete(start, end);
        if let Some(activity) = &self.activity {
            let bytes = activity.bytes.map_or(Detail::None, Detail::Bytes);
            let begin_ns = self.device.to_host(start).0;
            crate::session::current().activity().report(&Command {
                kind: activity.kind,
                failed: false,
                correlation_id: activity.correlation,
                begin_ns,
                end_ns: begin_ns.wrapping_add(end.0.wrapping_sub(start.0)),
                device_id: self.device.number,
                queue_id: activity.queue,
                detail: activity.kernel.as_deref().map_or(bytes, Detail::Kernel),
            });
        }
    }
}
