//! The seven `cl_amd` counter functions, for a runtime that does not embed the engine.
//!
//! The rules are `wavemeter_perfcounters`'. What is left for here is OpenCL: checking its objects,
//! and making commands and events of Begin and End.

mod backend;
mod command_types;
mod device;

pub use backend::{ClockProvider, Commands, Opened, Provider, Ticket};

use crate::os::{Loaded, guard};
use crate::session::{self, LaunchObserver, Part, Session};
use device::{Boundary, WindowDevice};
use std::ffi::{CStr, c_void};
use wavemeter_locks::{RwLock, Uncancelled, rank};
use wavemeter_opencl::{Device, Event, Opaque, Queue, Status, list};
use wavemeter_perfcounters::{ClockRatios, Error, Handles, PerfCounter, Properties};

pub const AMD_OPENCL: &str = "libamdocl";

/// The counters that the program has created.
#[derive(Default)]
pub struct Extension {
    handles: Handles,
    devices: RwLock<rank::CountedDevices, Vec<&'static WindowDevice>>,
    command_types: command_types::CommandTypes,
}

impl Part for Extension {
    fn new(_: &'static Session) -> Self {
        Self::default()
    }
}

impl Extension {
    fn devices(&self) -> Vec<&'static WindowDevice> {
        self.devices.read().clone()
    }
}

/// Whether the AMD OpenCL runtime of this process has the engine built in.
pub fn is_embedded() -> bool {
    // SAFETY: the function is only looked up, never called.
    let embeds =
        |library: &Loaded| unsafe { library.function::<fn()>(c"wavemeter_embedded") }.is_some();
    Loaded::named(AMD_OPENCL).iter().any(embeds)
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Counters(#[from] Error),
    /// An OpenCL status, and what it is about.
    #[error("{1} ({0})")]
    OpenCl(Status, &'static str),
}

/// Serves the functions, and follows the queues and events that they use.
pub struct Observer;

impl LaunchObserver for Observer {
    /// Our function of that name, unless the runtime serves them itself.
    fn extension_function(&self, name: &CStr) -> Option<Opaque> {
        let function = match name.to_bytes() {
            b"clCreatePerfCounterAMD" => create as Opaque,
            b"clRetainPerfCounterAMD" => retain as Opaque,
            b"clReleasePerfCounterAMD" => release as Opaque,
            b"clEnqueueBeginPerfCounterAMD" => begin as Opaque,
            b"clEnqueueEndPerfCounterAMD" => end as Opaque,
            b"clGetPerfCounterInfoAMD" => info as Opaque,
            b"clSetDeviceClockModeAMD" => set_clock_mode as Opaque,
            _ => return None,
        };
        (!is_embedded()).then_some(function)
    }

    fn queue_released(&self, session: &'static Session, queue: Queue<'_>) {
        for device in session
            .existing()
            .map(Extension::devices)
            .unwrap_or_default()
        {
            device.queue_released(queue);
        }
    }

    fn command_type(&self, session: &'static Session, event: Event<'_>) -> Option<u32> {
        session.existing::<Extension>()?.command_types.get(event)
    }
}

/// The shell of every function here: a failure becomes a status and one line on stderr.
fn shell(function: &str, body: impl FnOnce(&Extension) -> Result<(), Failure>) -> i32 {
    let _uncancelled = Uncancelled::begin();
    guard(Status::CL_INVALID_OPERATION.0, || {
        let session = session::current();
        let Err(failure) = body(session.part()) else {
            return Status::CL_SUCCESS.0;
        };
        let line = format!("{function}: {failure}");
        let status = match failure {
            Failure::Counters(error) => error.status(),
            Failure::OpenCl(status, _) => status.0,
        };
        // Programs poll for a value.
        match Status(status) {
            Status::CL_PROFILING_INFO_NOT_AVAILABLE => session.warn(line),
            _ => wavemeter_recording::say_now(&line),
        }
        status
    })
}

unsafe extern "C" fn create(device: Device<'_>, properties: *const u64, status: *mut i32) -> usize {
    let mut handle = 0;
    // SAFETY: the program's own arguments.
    unsafe {
        let outcome = shell("clCreatePerfCounterAMD", |extension| {
            device::check(device)?;
            let properties = Properties::parse(properties)?;
            let counter = PerfCounter::new(
                WindowDevice::open(extension, device)?.counters(),
                properties,
            )?;
            handle = extension.handles.insert(counter);
            Ok(())
        });
        if let Some(status) = status.as_mut() {
            *status = outcome;
        }
    }
    handle
}

extern "C" fn retain(counter: usize) -> i32 {
    shell("clRetainPerfCounterAMD", |extension| {
        Ok(extension.handles.retain(counter)?)
    })
}

extern "C" fn release(counter: usize) -> i32 {
    shell("clReleasePerfCounterAMD", |extension| {
        if extension.handles.release(counter)?.map(drop).is_some() {
            extension
                .devices()
                .iter()
                .for_each(|device| device.end_abandoned());
        }
        Ok(())
    })
}

macro_rules! boundaries {
    ($($function:ident $name:literal $boundary:ident;)*) => {$(
        unsafe extern "C" fn $function(
            queue: Queue<'_>,
            count: u32,
            counters: *const usize,
            wait_count: u32,
            waits: *const Event<'_>,
            event: *mut Event<'static>,
        ) -> i32 {
            // SAFETY: the program's own arguments.
            shell($name, |extension| unsafe {
                let (counters, waits) = (list(count, counters), list(wait_count, waits));
                device::enqueue(extension, Boundary::$boundary, queue, counters.unwrap_or_default(), waits, event.as_mut())
            })
        }
    )*};
}

boundaries! {
    begin "clEnqueueBeginPerfCounterAMD" Begin;
    end "clEnqueueEndPerfCounterAMD" End;
}

unsafe extern "C" fn info(
    counter: usize,
    name: u32,
    size: usize,
    value: *mut c_void,
    size_out: *mut usize,
) -> i32 {
    shell("clGetPerfCounterInfoAMD", |extension| {
        // SAFETY: the program's own arguments.
        Ok(unsafe { extension.handles.info(counter, name, size, value, size_out) }?)
    })
}

unsafe extern "C" fn set_clock_mode(
    device: Device<'_>,
    mode: u32,
    output: *mut ClockRatios,
) -> i32 {
    // SAFETY: the program's own arguments.
    shell("clSetDeviceClockModeAMD", |_| unsafe {
        device::check(device)?;
        let mut providers = inventory::iter::<ClockProvider>.into_iter();
        let clocks = providers.find_map(|provider| (provider.clocks)(device));
        let ratios = clocks.ok_or_else(device::not_reachable)?.set_mode(mode)?;
        if let Some(output) = output.as_mut() {
            *output = ratios;
        }
        Ok(())
    })
}
