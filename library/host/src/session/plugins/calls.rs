//! Gives plugins the program's calls to OpenCL and HIP.

use super::Subscribers;
use crate::session::InCall;
use std::ops::ControlFlow::Continue;
use wavemeter_plugin::CallClass;
use wavemeter_plugin::abi::RawCall;
use wavemeter_recording::{Class, HostTime, Traits};

/// Longer than the name of any function.
const NAME_ROOM: usize = 96;

impl Subscribers {
    /// One load: whether any plugin wants any call.
    #[inline]
    pub fn want_calls(&self) -> bool {
        self.calls.has_listener(0)
    }

    /// `call` has returned at `end`, and has its correlation id.
    #[cold]
    pub fn publish_call(&self, call: &InCall, end: HostTime) {
        let detail = &call.detail;
        let class = match call.function.class {
            _ if detail.traits.has(Traits::STARTS_UP) => CallClass::Startup,
            _ if detail.traits.has(Traits::BUILDS) => CallClass::Build,
            Class::Startup => CallClass::Startup,
            Class::Build => CallClass::Build,
            Class::Allocation => CallClass::Allocation,
            Class::Transfer => CallClass::Transfer,
            Class::Launch => CallClass::Launch,
            Class::Wait => CallClass::Wait,
            _ => CallClass::Other,
        };
        let mut name = [0u8; NAME_ROOM];
        let bytes = name[..NAME_ROOM - 1]
            .iter_mut()
            .zip(call.function.name.bytes());
        bytes.for_each(|(place, byte)| *place = byte);
        let is_memory = detail.traits.has(Traits::ALLOCATES) || detail.traits.has(Traits::FREES);

        let mut raw = RawCall::default();
        (raw.call_class, raw.function) = (class as u32, name.as_ptr().cast());
        (raw.correlation_id, raw.thread_id) = (call.correlation, call.caller.thread());
        (raw.begin_ns, raw.end_ns, raw.status) = (call.start.0, end.0, detail.status);
        (raw.bytes, raw.memory) = (detail.bytes, if is_memory { detail.subject } else { 0 });
        let _ = self.calls.visit(0, |subscriber| {
            subscriber(&raw);
            Continue(())
        });
    }
}
