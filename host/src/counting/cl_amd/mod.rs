//! The seven `cl_amd` counter functions, for a runtime that does not embed the engine.
//!
//! The rules are `wavemeter_perfcounters`'. What is left for here is OpenCL: checking its objects,
//! and making commands and events of Begin and End.

mod amd_gpu;
mod backend;
mod device;

pub use backend::{Commands, Opened, Provider, Ticket};

use crate::counting::amd;
use crate::os::guard;
use crate::session::{Hooks, PerProcess, warn};
use crate::trace::opencl::api::{
    CL_INVALID_OPERATION, CL_PROFILING_INFO_NOT_AVAILABLE, CL_SUCCESS, Handle,
};
use device::{Boundary, Counted};
use std::ffi::{CStr, c_void};
use wavemeter_perfcounters::{ClockRatios, Clocks, Error, Handles, PerfCounter, Properties};

static HANDLES: PerProcess<Handles> = PerProcess::new();

inventory::submit!(Hooks {
    fork_child: || {
        HANDLES.forget();
        device::forget();
    },
    ..Hooks::NONE
});

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Counters(#[from] Error),
    /// An OpenCL status, and what it is about.
    #[error("{1} (OpenCL status {0})")]
    OpenCl(i32, &'static str),
}

/// Our function of that name, unless the runtime serves them itself.
pub fn lookup(name: &CStr) -> Option<*mut c_void> {
    let function = match name.to_bytes() {
        b"clCreatePerfCounterAMD" => create as *mut c_void,
        b"clRetainPerfCounterAMD" => retain as *mut c_void,
        b"clReleasePerfCounterAMD" => release as *mut c_void,
        b"clEnqueueBeginPerfCounterAMD" => begin as *mut c_void,
        b"clEnqueueEndPerfCounterAMD" => end as *mut c_void,
        b"clGetPerfCounterInfoAMD" => info as *mut c_void,
        b"clSetDeviceClockModeAMD" => set_clock_mode as *mut c_void,
        _ => return None,
    };
    (!amd::opencl_embeds_engine()).then_some(function)
}

/// Call just before the program's last release of a queue.
///
/// # Safety
/// `queue` is still alive.
pub unsafe fn queue_released(queue: Handle) {
    // SAFETY: the caller's promise.
    Counted::all()
        .iter()
        .for_each(|device| unsafe { device.queue_released(queue) });
}

fn handles() -> &'static Handles {
    HANDLES.get_or_init(Handles::new)
}

/// The shell of every function here: a failure becomes a status and one line on stderr.
fn shell(function: &str, body: impl FnOnce() -> Result<(), Failure>) -> i32 {
    guard(CL_INVALID_OPERATION, || {
        let Err(failure) = body() else {
            return CL_SUCCESS;
        };
        let line = format!("{function}: {failure}");
        let status = match failure {
            Failure::Counters(error) => error.status(),
            Failure::OpenCl(status, _) => status,
        };
        // Programs poll for a value.
        match status {
            CL_PROFILING_INFO_NOT_AVAILABLE => warn(line),
            _ => crate::session::current().warn_each_time(&line),
        }
        status
    })
}

unsafe extern "C" fn create(device: Handle, properties: *const u64, status: *mut i32) -> usize {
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
            queue: Handle,
            count: u32,
            counters: *const usize,
            wait_count: u32,
            waits: *const Handle,
            event: *mut Handle,
        ) -> i32 {
            // SAFETY: the program's own arguments.
            shell($name, || unsafe {
                let (counters, waits) = (list(counters, count), list(waits, wait_count));
                device::enqueue(Boundary::$boundary, queue, counters.unwrap_or_default(), waits, event)
            })
        }
    )*};
}

boundaries! {
    begin "clEnqueueBeginPerfCounterAMD" Begin;
    end "clEnqueueEndPerfCounterAMD" End;
}

/// `None` if only one of pointer and count says that the list is empty.
///
/// # Safety
/// `items` is null or has `count` of them.
unsafe fn list<'a, T>(items: *const T, count: u32) -> Option<&'a [T]> {
    match (items.is_null(), count) {
        (true, 0) => Some(&[]),
        (true, _) | (_, 0) => None,
        // SAFETY: the caller's promise.
        _ => Some(unsafe { std::slice::from_raw_parts(items, count as usize) }),
    }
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

unsafe extern "C" fn set_clock_mode(device: Handle, mode: u32, output: *mut ClockRatios) -> i32 {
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
