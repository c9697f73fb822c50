//! The program that the self-test profiles: a kernel with known waves, and a copy of known bytes.

use super::survey::{self, Api};
use anyhow::{Context as _, Result, anyhow};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use std::ptr::null_mut;

pub const EMPTY: &str = "wavemeter_self_test";
pub const LAUNCHES: u64 = 3;
pub const WORK_ITEMS: usize = 16384;
pub const WORK_GROUP: usize = 64;

pub const COPY: &str = "wavemeter_self_test_copy";
/// Twice the largest L2, so that what the upload left there hardly matters.
pub const BYTES: usize = 64 << 20;
/// Each work-item copies 16 bytes.
pub const COPY_ITEMS: usize = BYTES / 16;

/// Before the wave size that the runtime gives, so that the expected count owes nothing to us.
pub const WAVE_SIZE_LABEL: &str = "wave size ";

pub fn run(api: Api, device: usize) -> Result<()> {
    let wave_size = match api {
        Api::Opencl => on_opencl(device)?,
        Api::Hip => super::hip::workload(device)?,
    };
    println!("{WAVE_SIZE_LABEL}{wave_size}");
    Ok(())
}

fn on_opencl(index: usize) -> Result<usize> {
    let (_, device) = *survey::devices()?
        .get(index)
        .context("the device has gone")?;
    let context = Context::from_device(&device)?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let source = format!(
        "kernel void {EMPTY}() {{}}
         kernel void {COPY}(global const int4 *from, global int4 *to) {{
             to[get_global_id(0)] = from[get_global_id(0)];
         }}"
    );
    let program = Program::create_and_build_from_source(&context, &source, "");
    let program = program.map_err(|log| anyhow!("the test kernel does not build: {log}"))?;
    let (empty, copy) = (
        Kernel::create(&program, EMPTY)?,
        Kernel::create(&program, COPY)?,
    );
    // SAFETY: one kernel touches no memory, and the other stays within its two buffers.
    unsafe {
        for _ in 0..LAUNCHES {
            ExecuteKernel::new(&empty)
                .set_global_work_size(WORK_ITEMS)
                .set_local_work_size(WORK_GROUP)
                .enqueue_nd_range(&queue)?;
        }
        let buffer = || Buffer::<u8>::create(&context, CL_MEM_READ_WRITE, BYTES, null_mut());
        let (mut from, to) = (buffer()?, buffer()?);
        queue.enqueue_write_buffer(&mut from, CL_BLOCKING, 0, &vec![1; BYTES], &[])?;
        ExecuteKernel::new(&copy)
            .set_arg(&from)
            .set_arg(&to)
            .set_global_work_size(COPY_ITEMS)
            .set_local_work_size(WORK_GROUP)
            .enqueue_nd_range(&queue)?;
        queue.finish()?;
    }
    Ok(empty.get_work_group_size_multiple(device.id())?)
}
