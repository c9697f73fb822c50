//! Launches that a counter plan can tell apart.

use crate::session::Session;
use crate::{Result, argument};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};

scenarios!(launches, resources);

/// `launches DEVICE NAME:GROUPS,... [DEVICE NAME:GROUPS,...]...`: launches the kernels `alpha`
/// and `beta` in this order, each time with that many work-groups of 64.
fn launches() -> Result {
    let arguments: Vec<String> = (0..).map_while(|index| argument(index).ok()).collect();
    for [device, launches] in arguments.as_chunks().0 {
        let session = Session::on_device(device.parse()?)?;
        let queue = session.queue(0)?;
        let program = session.program("kernel void alpha() {} kernel void beta() {}")?;
        for launch in launches.split(',') {
            let (name, groups) = launch.split_once(':').ok_or("expected NAME:GROUPS")?;
            let kernel = Kernel::create(&program, name)?;
            let mut launch = ExecuteKernel::new(&kernel);
            launch
                .set_global_work_size(64 * groups.parse::<usize>()?)
                .set_local_work_size(64);
            // SAFETY: the kernels take no arguments.
            unsafe { launch.enqueue_nd_range(&queue) }?;
        }
        queue.finish()?;
    }
    Ok(())
}

/// Three kernels for AMD GPUs: one that needs little, one with 20 KiB of LDS and an array in
/// scratch memory, and one that claims 121 vector registers.
fn resources() -> Result {
    const SOURCE: &str = r#"
        kernel void light(global int *data) { data[0] = 1; }
        kernel void shares(global int *data) {
            local volatile int tile[5120];
            volatile int spill[100];
            tile[data[0]] = spill[data[1]] = 1;
            data[2] = tile[data[3]] + spill[data[4]];
        }
        kernel void hoards(global int *data) { __asm volatile("" ::: "v120"); data[0] = 1; }"#;
    let session = Session::new()?;
    let queue = session.queue(0)?;
    let program = session.program(SOURCE)?;
    // SAFETY: no host memory is passed.
    let data = unsafe {
        Buffer::<i32>::create(&session.context, CL_MEM_READ_WRITE, 8, std::ptr::null_mut())
    }?;
    for name in ["light", "shares", "hoards"] {
        let kernel = Kernel::create(&program, name)?;
        // SAFETY: the argument has the kernel's type, and the simulator executes no kernel.
        unsafe {
            ExecuteKernel::new(&kernel)
                .set_arg(&data)
                .set_global_work_size(1024)
                .set_local_work_size(256)
                .enqueue_nd_range(&queue)
        }?;
    }
    Ok(queue.finish()?)
}
