//! The seven `cl_amd` counter functions, for a runtime that does not embed the engine.
//!
//! The rules are `wavemeter_perfcounters`'. What is left for here is OpenCL: checking its objects,
//! and making commands and events of Begin and End.

mod amd_gpu;
mod backend;
mod command_types;
mod device;

pub use backend::{Commands, Opened, Provider, Ticket};

use crate::counting::amd;
use crate::os::guard;
use crate::session::{Hooks, LaunchObserver, PerProcess, Session, warn};
use device::{Boundary, Counted};
use std::ffi::{CStr, c_void};
use wavemeter_opencl::{Device, Event, Opaque, Queue, Status, list};
use wavemeter_perfcounters::{ClockRatios, Clocks, Error, Handles, PerfCounter, Properties};

static HANDLES: PerProcess<Handles> = PerProcess::new();

inventory::submit!(Hooks {
    fork_child: || {
        HANDLES.forget();
        device::forget();
        command_types::forget();
    },
    ..Hooks::NONE
});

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
        (!amd::opencl_embeds_engine()).then_some(function)
    }

    fn queue_released(&self, _: &'static Session, queue: Queue<'_>) {
        for device in Counted::all() {
            device.queue_released(queue);
        }
    }

    fn command_type(&self, _: &'static Session, event: Event<'_>) -> Option<u32> {
        command_types::get(event)
    }
}

fn handles() -> &'static Handles {
    HANDLES.get_or_init(Handles::new)
}

/// The shell of every function here: a failure becomes a status and one line on stderr.
fn shell(function: &str, body: impl FnOnce() -> Result<(), Failure>) -> i32 {
    guard(Status::CL_INVALID_OPERATION.0, || {
        let Err(failure) = body() else {
            return Status::CL_SUCCESS.0;
        };
        let line = format!("{function}: {failure}");
        let status = match failure {
            Failure::Counters(error) => error.status(),
            Failure::OpenCl(status, _) => status.0,
        };
        // Programs poll for a value.
        match Status(status) {
            Status::CL_PROFILING_INFO_NOT_AVAILABLE => warn(line),
            _ => crate::session::current().warn_each_time(&line),
        }
        status
    })
}

unsafe extern "C" fn create(device: Device<'_>, properties: *const u64, status: *mut i32) -> usize {
    let mut handle = 0;
    // SAFETY: the program's own arguments.
    unsafe {
        let outcome = shell("clCreatePerfCounterAMD", || {
            device::check(device)?;
            let properties = Properties::parse(properties)?;
            let counter = PerfCounter::new(Counted::open(device)?.counters(), properties)?;
            handle = handles().insert(counter);
            Ok(())
        });
        if let Some(status) = status.as_mut() {
            *status = outcome;
        }
    }
    handle
}

extern "C" fn retain(counter: usize) -> i32 {
    shell("clRetainPerfCounterAMD", || Ok(handles().retain(counter)?))
}

extern "C" fn release(counter: usize) -> i32 {
    shell("clReleasePerfCounterAMD", || {
        if handles().release(counter)?.map(drop).is_some() {
            Counted::all()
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
            shell($name, || unsafe {
                let (counters, waits) = (list(count, counters), list(wait_count, waits));
                device::enqueue(Boundary::$boundary, queue, counters.unwrap_or_default(), waits, event.as_mut())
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
    shell("clGetPerfCounterInfoAMD", || {
        // SAFETY: the program's own arguments.
        Ok(unsafe { handles().info(counter, name, size, value, size_out) }?)
    })
}

unsafe extern "C" fn set_clock_mode(
    device: Device<'_>,
    mode: u32,
    output: *mut ClockRatios,
) -> i32 {
    // SAFETY: the program's own arguments.
    shell("clSetDeviceClockModeAMD", || unsafe {
        device::check(device)?;
        let gpu = amd::gpu_of_opencl_device(device).ok_or_else(device::not_reachable)?;
        let ratios = Clocks::of(gpu.hsa.pci).set_mode(mode)?;
        if let Some(output) = output.as_mut() {
            *output = ratios;
        }
        Ok(())
    })
}
