//! A `cl_amd` counter window, as a Rust program would use one.

use crate::session::Session;
use crate::{Result, argument};
use opencl3::kernel::ExecuteKernel;
use opencl3::types::{cl_command_queue, cl_device_id, cl_event, cl_platform_id};
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

scenarios!(count);

type Counter = *mut c_void;
type Create = unsafe extern "C" fn(cl_device_id, *const u64, *mut i32) -> Counter;
type Enqueue = unsafe extern "C" fn(
    cl_command_queue,
    u32,
    *const Counter,
    u32,
    *const cl_event,
    *mut cl_event,
) -> i32;
type Info = unsafe extern "C" fn(Counter, u32, usize, *mut u64, *mut usize) -> i32;

/// # Safety
/// `F` is the type of the function of that name.
unsafe fn function<F: Copy>(platform: cl_platform_id, name: &CStr) -> Result<F> {
    type LookUp = unsafe extern "C" fn(cl_platform_id, *const c_char) -> *mut c_void;
    // SAFETY: opencl3 has loaded the loader, and these are the types of its functions.
    unsafe {
        let loader = libc::dlopen(c"libOpenCL.so.1".as_ptr(), libc::RTLD_NOW);
        let look_up = libc::dlsym(loader, c"clGetExtensionFunctionAddressForPlatform".as_ptr());
        let look_up: Option<LookUp> = std::mem::transmute(look_up);
        let address = look_up.ok_or("no OpenCL loader")?(platform, name.as_ptr());
        Ok(std::mem::transmute_copy::<_, Option<F>>(&address).ok_or("no cl_amd functions")?)
    }
}

/// `count BLOCK EVENT [BLOCK EVENT]...`: counts one launch of 5 groups of 64. Prints `values` and
/// the values, or the call that failed and its status.
fn count() -> Result {
    let session = Session::new()?;
    let (queue, platform) = (session.queue(0)?, session.device.platform()?);
    let kernel = session.kernel("kernel void idle() {}", "idle")?;
    let numbers: Vec<u64> = (0..).map_while(|index| argument(index).ok()).collect();
    let check = |call: &str, status: i32| {
        if status != 0 {
            println!("{call} {status}");
            std::process::exit(0);
        }
    };
    // SAFETY: the functions are called as include/wavemeter/cl_amd.h declares them.
    unsafe {
        let create: Create = function(platform, c"clCreatePerfCounterAMD")?;
        let begin: Enqueue = function(platform, c"clEnqueueBeginPerfCounterAMD")?;
        let end: Enqueue = function(platform, c"clEnqueueEndPerfCounterAMD")?;
        let info: Info = function(platform, c"clGetPerfCounterInfoAMD")?;

        let mut counters = Vec::new();
        for pair in numbers.chunks_exact(2) {
            let mut status = 0;
            counters.push(create(
                session.device.id(),
                [3, pair[0], 5, pair[1], 0].as_ptr(),
                &mut status,
            ));
            check("create", status);
        }
        let enqueue = |call: Enqueue| {
            call(
                queue.get(),
                counters.len() as u32,
                counters.as_ptr(),
                0,
                null(),
                null_mut(),
            )
        };
        check("begin", enqueue(begin));
        ExecuteKernel::new(&kernel)
            .set_global_work_size(320)
            .set_local_work_size(64)
            .enqueue_nd_range(&queue)?;
        check("end", enqueue(end));
        queue.finish()?;

        let mut values = vec![0; counters.len()];
        for (counter, value) in counters.iter().zip(&mut values) {
            check("read", info(*counter, 2, 8, value, null_mut()));
        }
        println!("values {values:?}");
    }
    Ok(())
}
