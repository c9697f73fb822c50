//! Where the OpenCL tracer meets the counting back ends, which do not know each other. `lib.rs`
//! lists the observers.

use super::Session;
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use wavemeter_activity::Kind;
use wavemeter_locks::Uncancelled;
use wavemeter_opencl::{Device, Event, Kernel, Opaque, Queue, Status};
use wavemeter_recording::{DeviceId, Geometry};

/// Every method is called with no lock of the tracer's held.
pub trait LaunchObserver: Sync {
    /// A command is about to be enqueued. Called, paused or not, only if the plan counts launches or
    /// after [`Session::observe_launches`].
    fn before(&self, _session: &'static Session, _launch: &Launch<'_>) -> Option<Box<dyn Watch>> {
        None
    }

    /// The program has a new queue.
    fn queue_created(&self, _session: &'static Session, _queue: Queue<'_>, _names: QueueNames) {}

    /// The program is about to release its last reference.
    fn queue_released(&self, _session: &'static Session, _queue: Queue<'_>) {}

    /// Adds what the observer knows to the record of a device that is new to the tracer.
    fn describe(
        &self,
        _session: &'static Session,
        _device: Device<'_>,
        _record: &mut wavemeter_recording::Device,
    ) {
    }

    /// A function of the observer's own, for a program that looks `name` up.
    fn extension_function(&self, _name: &CStr) -> Option<Opaque> {
        None
    }

    /// The command type to show for an event that such a function gave to the program. The
    /// observer holds one reference to each of these, which the tracer hides.
    fn command_type(&self, _session: &'static Session, _event: Event<'_>) -> Option<u32> {
        None
    }
}

/// An observer's interest in one command. Exactly one of the last two methods is called.
pub trait Watch {
    /// A wait list to use in place of the program's, which it must imply. A
    /// [blocking](Launch::blocking) call returns only when these events have completed.
    fn waits(&self) -> Option<&[Event<'_>]> {
        None
    }

    /// The runtime has made the command, whose event this is.
    fn accepted(self: Box<Self>, _launch: &Launch<'_>, _event: Event<'_>) {}

    /// The call has failed.
    fn refused(self: Box<Self>, _launch: &Launch<'_>, _status: Status) {}
}

/// A command with a wait list, as the program asked for it.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub kind: Kind,
    pub queue: Queue<'a>,
    pub names: QueueNames,
    /// `None` for a copy, a map, a marker and the like.
    pub kernel: Option<Kernel<'a>>,
    pub geometry: Geometry,
    /// A kernel's `work_dim` and `global_work_offset`, which lives as long as the call.
    pub dimensions: u32,
    pub offset: *const usize,
    /// The program's, or what an earlier observer has put in its place.
    pub waits: &'a [Event<'a>],
    /// The call returns only when the command has ended.
    pub blocking: bool,
    /// 0 if the command is not recorded.
    pub correlation: u64,
    pub paused: bool,
}

/// What the recording and the plugins call a queue and its device.
#[derive(Clone, Copy, Default)]
pub struct QueueNames {
    /// The order of creation, from 0.
    pub index: u64,
    pub device: DeviceId,
    /// The driver's node id of an AMD GPU, else the order of first use.
    pub device_number: i32,
}

impl Session {
    /// Observers open files and sleep, so the thread cannot be cancelled while this lives.
    pub fn observers() -> impl Iterator<Item = &'static dyn LaunchObserver> {
        let uncancelled = Uncancelled::begin();
        Self::OBSERVERS.iter().map(move |observer| {
            let _held = &uncancelled;
            *observer
        })
    }

    /// Has observers told of commands from now on, though there is no plan.
    pub fn observe_launches(&self) {
        self.observed.store(true, Relaxed);
    }

    #[inline]
    pub fn launches_are_observed(&self) -> bool {
        self.observed.load(Relaxed)
    }
}
