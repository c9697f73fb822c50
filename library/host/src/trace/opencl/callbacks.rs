//! Times the program's event callbacks, which a runtime may run between two commands.

use super::Tracer;
use super::hook::hook;
use crate::os::guard;
use wavemeter_opencl::{Event, Opaque};
use wavemeter_recording::{Api, Call, CallDetail, Class, Edge, Function, HostTime, SiteId, Traits};

/// A callback for a command that has no record gets none itself, unless it takes this long.
const LONG_NS: u64 = 500_000;

type Notify = unsafe extern "C" fn(Event<'_>, i32, Opaque);

/// The program's function and data. The runtime calls it once, or never.
pub struct Callback {
    notify: Notify,
    data: Opaque,
    /// That of the event's command.
    id: Option<u64>,
    /// Where it was registered.
    site: SiteId,
}

hook!(clSetEventCallback => {
    state: Option<*mut Callback>,
    before: |call, around, wrapped| {
        if let Some(record) = &around.record
            && !call.notify.is_null()
            && around.tracer.session.recorder().is_some()
        {
            let callback = Box::new(Callback {
                // SAFETY: that is the type of this argument.
                notify: unsafe { std::mem::transmute::<Opaque, Notify>(call.notify) },
                data: call.data,
                id: around.tracer.events.origin(call.event).map(|origin| origin.id),
                site: record.caller.site(),
            });
            call.data = wrapped.insert(Box::into_raw(callback)).cast_const().cast();
            call.notify = run as Opaque;
        }
    },
    after: |_, _, wrapped, outcome| {
        if let Some(callback) = wrapped.filter(|_| !outcome.output.is_ok()) {
            // SAFETY: the runtime has refused it, and will not call.
            drop(unsafe { Box::from_raw(callback) });
        }
    },
});

unsafe extern "C" fn run(event: Event<'_>, status: i32, callback: *mut Callback) {
    // SAFETY: the box was made for this one call.
    let callback = *unsafe { Box::from_raw(callback) };
    let start = HostTime::now();
    // SAFETY: as the runtime would have called it.
    unsafe { (callback.notify)(event, status, callback.data) };
    let end = HostTime::now();
    guard(None, || callback.record(start, end));
}

impl Callback {
    fn record(&self, start: HostTime, end: HostTime) -> Option<()> {
        let session = Tracer::current().session;
        let is_wanted = !session.paused() && (self.id.is_some() || end.0 - start.0 >= LONG_NS);
        let recorder = session.recorder().filter(|_| is_wanted)?;
        let call = Call {
            function: recorder.function(&Function::new(
                "event callback",
                Api::OpenCl,
                Class::Other,
            )),
            thread: crate::os::thread_id(),
            correlation: session.ids.next(),
            start,
            end,
            detail: CallDetail {
                traits: Traits::CALLBACK,
                site: self.site,
                ..CallDetail::default()
            },
        };
        recorder.call(&call, self.id.map(Edge::Command).as_slice());
        Some(())
    }
}
