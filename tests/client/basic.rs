//! The smallest useful program.

use crate::session::Session;
use crate::{Result, argument};
use opencl3::kernel::ExecuteKernel;

scenarios!(launch);

/// `launch COUNT`: runs the kernel `idle` that often, as 4 work-groups of 64, and nothing else.
fn launch() -> Result {
    let session = Session::new()?;
    let queue = session.queue(0)?;
    let kernel = session.kernel("kernel void idle() {}", "idle")?;
    let count: u32 = argument(0)?;
    for _ in 0..count {
        // SAFETY: the kernel takes no arguments.
        unsafe {
            ExecuteKernel::new(&kernel)
                .set_global_work_size(256)
                .set_local_work_size(64)
                .enqueue_nd_range(&queue)
        }?;
    }
    queue.finish()?;
    println!("launched {count} on {}", session.device.name()?);
    Ok(())
}
