//! Events of a runtime that unit tests control. Each stays on its test's thread.

use super::backlog::Pending;
use super::device::KnownDevice;
use std::cell::Cell;
use wavemeter_opencl::sys::CL_EVENT_REFERENCE_COUNT;
use wavemeter_opencl::{Dispatch, Event, Function, Opaque, Status};

pub struct FakeEvent {
    pub status: Cell<i32>,
    pub references: Cell<i32>,
    /// How often its status was asked for.
    pub asked: Cell<u32>,
    pub on_release: Cell<Option<Box<dyn FnOnce()>>>,
    device: &'static KnownDevice,
}

/// Each has one reference, as if the program held it.
pub fn events(count: usize, status: i32) -> Vec<&'static FakeEvent> {
    static FAKE: Dispatch = Dispatch::new();
    FAKE.add();
    for (name, function) in [
        (c"clGetEventInfo", info as Opaque),
        (c"clRetainEvent", retain as Opaque),
        (c"clReleaseEvent", release as Opaque),
    ] {
        // SAFETY: all events in unit tests are fake ones.
        unsafe { FAKE.set(Function::named(name).unwrap(), function) };
    }
    let device = KnownDevice::for_test();
    let event = |_| FakeEvent {
        status: status.into(),
        references: 1.into(),
        asked: 0.into(),
        on_release: None.into(),
        device,
    };
    Vec::from_iter((0..count).map(event))
        .leak()
        .iter()
        .collect()
}

impl FakeEvent {
    pub fn handle(&'static self) -> Event<'static> {
        // SAFETY: it lives for ever.
        unsafe { Event::from_id(std::ptr::from_ref(self) as usize) }
    }

    pub fn pending(&'static self) -> Pending {
        Pending {
            event: self.handle().retain(),
            slot: Default::default(),
            enqueued: Default::default(),
            accepted: Default::default(),
            length: None,
            device: self.device,
            activity: None,
        }
    }
}

extern "C" fn info(event: &FakeEvent, name: u32, _: usize, value: &mut i32, _: Opaque) -> Status {
    *value = if name == CL_EVENT_REFERENCE_COUNT {
        event.references.get()
    } else {
        event.asked.update(|asked| asked + 1);
        event.status.get()
    };
    Status::CL_SUCCESS
}

extern "C" fn retain(event: &FakeEvent) -> Status {
    event.references.update(|count| count + 1);
    Status::CL_SUCCESS
}

extern "C" fn release(event: &FakeEvent) -> Status {
    event.references.update(|count| count - 1);
    if let Some(callback) = event.on_release.take() {
        callback();
    }
    Status::CL_SUCCESS
}
