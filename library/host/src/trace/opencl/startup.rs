//! Finding platforms and devices, and making contexts.

use super::hook::{Around, hook};
use crate::session::InCall;
use std::cell::Cell;
use wavemeter_opencl::sys::*;
use wavemeter_opencl::{Platform, Status, list};
use wavemeter_recording::{Fact, HostTime, Traits};

/// A loader's start that ended this long before a call began belongs to an earlier call.
const SAME_CALL_NS: u64 = 50_000_000;

thread_local! {
    static LOADER_START: Cell<Option<(HostTime, HostTime)>> = const { Cell::new(None) };
}

/// Says that this thread has been starting a loader and its drivers since `start`. Our probe sets
/// that off, but the time belongs to the program's first call, which would have done it alone.
pub fn loader_started(start: HostTime) {
    LOADER_START.set(Some((start, HostTime::now())));
}

pub fn include_loader_start(call: &mut InCall) {
    let is_recent = |(_, end): &(_, HostTime)| call.start.0.saturating_sub(end.0) < SAME_CALL_NS;
    if let Some((start, _)) = LOADER_START.take().filter(is_recent) {
        call.start = start;
    }
}

hook!(clGetPlatformIDs => {
    class: Startup,
    after: |_, around, _, outcome| {
        if outcome.output == Status::CL_PLATFORM_NOT_FOUND_KHR {
            around.tracer.session.note(Fact::NoDevice);
        }
    },
});

hook!(clGetDeviceIDs => {
    class: Startup,
    after: |call, around, _, outcome| {
        around.searched(Some(call.platform), call.device_type, outcome.output)
    },
});

hook!(clCreateContextFromType => {
    class: Startup,
    after: |call, around, _, outcome| {
        around.searched(None, call.device_type, outcome.status());
        around.made(outcome.output.id(), outcome.output.id() as u64);
    },
});

hook!(clCreateContext => {
    class: Startup,
    after: |_, around, _, outcome| around.made(outcome.output.id(), outcome.output.id() as u64),
});

/// A released sub-device's address may come to mean another.
macro_rules! partitions {
    ($($name:ident $room:ident $count:ident;)*) => {$(
        hook!($name => {
            class: Startup,
            state: u32,
            before: |call, _, count| {
                if call.$count.is_null() && !call.out_devices.is_null() {
                    call.$count = count;
                }
            },
            // SAFETY: after a success, the runtime has stored the count and that many devices.
            after: |call, around, count, outcome| unsafe {
                if outcome.output.is_ok() {
                    let count = *call.$count.as_ref().unwrap_or(count);
                    let devices = list(count.min(call.$room), call.out_devices);
                    around.tracer.forget_devices(devices.unwrap_or_default());
                }
            },
        });
    )*};
}

partitions! {
    clCreateSubDevices num_devices num_devices_ret;
    clCreateSubDevicesEXT num_entries num_devices;
}

impl Around<'_> {
    /// A search that found nothing explains an empty report.
    fn searched(&mut self, platform: Option<Platform<'_>>, wanted: u64, status: Status) {
        if let Some(record) = &mut self.record {
            record.detail.subject = wanted;
        }
        if status != Status::CL_DEVICE_NOT_FOUND {
            return;
        }
        self.tracer.session.note(Fact::NoDevice);
        // Programs try one platform or type after another. A report knows whether any served.
        if let Some(record) = &mut self.record {
            record.detail.traits |= Traits::PROBE;
            record.matters = true;
        }
        let devices = platform.map(|it| it.devices(CL_DEVICE_TYPE_ALL).unwrap_or_default());
        let present = devices.map(|all| all.iter().flat_map(|it| it.kind()).fold(0, |a, b| a | b));
        self.note(&mismatch(wanted, present));
    }
}

fn mismatch(wanted: u64, present: Option<u64>) -> String {
    let names = |kinds: u64, joint| {
        let known = [
            (CL_DEVICE_TYPE_GPU, "a GPU"),
            (CL_DEVICE_TYPE_CPU, "a CPU"),
            (CL_DEVICE_TYPE_ACCELERATOR, "an accelerator"),
            (CL_DEVICE_TYPE_CUSTOM, "a custom device"),
        ];
        let named = known.iter().filter(|(kind, _)| kinds & kind != 0);
        Vec::from_iter(named.map(|(_, name)| *name)).join(joint)
    };
    let wanted = match wanted {
        CL_DEVICE_TYPE_ALL | CL_DEVICE_TYPE_DEFAULT => "any device".into(),
        kinds => names(kinds, " or "),
    };
    match present {
        None => format!("it asked for {wanted}"),
        Some(0) => format!("it asked for {wanted}, and the platform has no device"),
        Some(kinds) => {
            let present = names(kinds, " and ");
            format!("it asked for {wanted}, and the platform has only {present}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_says_what_it_wanted_and_what_there_is() {
        assert_eq!(
            mismatch(
                CL_DEVICE_TYPE_GPU,
                Some(CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_DEFAULT)
            ),
            "it asked for a GPU, and the platform has only a CPU"
        );
        assert_eq!(
            mismatch(CL_DEVICE_TYPE_ALL, Some(0)),
            "it asked for any device, and the platform has no device"
        );
    }
}
