//! Runs an OpenCL kernel through the CUDA driver, where NVIDIA's profiling interfaces can see it.
//!
//! NVIDIA's OpenCL compiles to PTX, and only the way in which a launch gets its sizes and its local
//! memory differs from CUDA's. The driver and CUPTI are opened at run time.

mod driver;
mod flops;
mod images;
mod ptx;
mod sampling;

use crate::includes;
use crate::worker::{Bench, Build};
use anyhow::{Context, Result, bail};
use driver::{Handle, cu};
use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};
use wavemeter_capture::objects::{self, create_buffer};
use wavemeter_capture::{Memory, Storage, Value};
use wavemeter_opencl::next;
use wavemeter_perfcounters::nvidia::Gpu;
use wavemeter_perfcounters::nvidia::cupti::{self, Call};

/// From `cuda.h`.
const JIT_ERROR_LOG_BUFFER: u32 = 5;
const JIT_ERROR_LOG_BUFFER_SIZE_BYTES: u32 = 6;
const JIT_GENERATE_LINE_INFO: u32 = 13;
const JIT_INPUT_PTX: u32 = 1;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
/// From `cl_ext.h`.
const DEVICE_UUID_KHR: u32 = 0x106A;
/// The room on each side of a buffer, for a kernel that reads a little past its ends.
const MARGIN: usize = 64 << 10;

/// It frees nothing: a worker makes one, and then ends.
pub struct Launcher<'a> {
    bench: &'a Bench,
    gpu: Gpu,
    context: Handle,
    cubin: Vec<u8>,
    geometry: ptx::Geometry,
    shared_bytes: u32,
    memory: Vec<Allocation>,
    /// The memory that a launch changes.
    changed: Vec<usize>,
}

struct Allocation {
    place: Backing,
    size: usize,
}

#[derive(Clone, Copy)]
enum Backing {
    Address(u64),
    Array(images::Array),
}

/// The kernel, in a module that has been loaded.
#[derive(Clone, Copy)]
struct Loaded(Handle);

impl<'a> Launcher<'a> {
    pub fn new(bench: &'a Bench, changed: Vec<usize>) -> Result<Self> {
        let capture = &bench.stored.capture;
        let text = compile(bench)?;
        let group = capture
            .group
            .clone()
            .map_or_else(|| chosen_group(bench), Ok)?;
        let geometry = ptx::Geometry::new(&capture.global, &capture.offset, &group)?;

        let uuid: [u8; 16] = bench.device.info(DEVICE_UUID_KHR)?;
        let gpu = Gpu::all().into_iter().find(|gpu| gpu.uuid == uuid);
        let gpu = gpu.context("the CUDA driver does not offer this GPU")?;
        let (mut device, mut context) = (0i32, null_mut());
        // SAFETY: the signatures in cuda.h. CUPTI must start before the context does.
        unsafe {
            cupti::Initialize {}.call()?;
            cu!(cuDeviceGet(&raw mut device, gpu.index))?;
            cu!(cuDevicePrimaryCtxRetain(&raw mut context, device))?;
            cu!(cuCtxSetCurrent(context))?;
        }
        let memory = capture
            .memory
            .iter()
            .map(Allocation::new)
            .collect::<Result<Vec<_>>>()?;
        for (allocation, input) in memory.iter().zip(&bench.inputs) {
            allocation.write(input)?;
        }
        let mut object = |at: usize, sampling| match memory[at].place {
            Backing::Array(array) => array.object(sampling),
            Backing::Address(_) => bail!("a buffer is used as an image"),
        };
        let (text, shared_bytes) = ptx::adapt(
            &String::from_utf8_lossy(&text),
            capture,
            &geometry,
            &mut object,
        )?;
        let cubin = assemble(&text)?;
        Ok(Self {
            bench,
            gpu,
            context,
            cubin,
            geometry,
            shared_bytes,
            memory,
            changed,
        })
    }

    fn load(&self) -> Result<Loaded> {
        let name = CString::new(&*self.bench.stored.capture.kernel)?;
        let (mut module, mut function): (Handle, Handle) = (null_mut(), null_mut());
        // SAFETY: the signatures in cuda.h.
        unsafe {
            cu!(cuModuleLoadData(&raw mut module, self.cubin.as_ptr()))?;
            cu!(cuModuleGetFunction(
                &raw mut function,
                module,
                name.as_ptr()
            ))?;
            cu!(cuFuncSetAttribute(
                function,
                MAX_DYNAMIC_SHARED_SIZE_BYTES,
                self.shared_bytes
            ))?;
        }
        Ok(Loaded(function))
    }

    fn restore(&self) -> Result<()> {
        (self.changed.iter()).try_for_each(|&at| self.memory[at].write(&self.bench.inputs[at]))
    }

    /// Launches, waits, and gives the nanoseconds that the GPU took.
    fn launch(&self, Loaded(function): Loaded) -> Result<u64> {
        let bytes = |value: &Value| match value {
            Value::Bytes { bytes } => bytes.clone(),
            Value::Memory { memory, offset, .. } => match self.memory[*memory].place {
                Backing::Address(address) => (address + *offset as u64).to_ne_bytes().into(),
                Backing::Array(_) => vec![0; 8],
            },
            Value::Local { .. } | Value::Sampler { .. } => vec![0; 8],
        };
        let arguments = Vec::from_iter(
            self.bench
                .stored
                .capture
                .arguments
                .iter()
                .map(|it| bytes(&it.value)),
        );
        let pointers = Vec::from_iter(arguments.iter().map(Vec::as_ptr));
        let ([x, y, z], [width, height, depth]) = (self.geometry.groups, self.geometry.group);
        let (none, mut milliseconds) = (null::<c_void>(), 0f32);
        let (mut start, mut end): (Handle, Handle) = (null_mut(), null_mut());
        // SAFETY: the signatures in cuda.h. OpenCL took arguments of the same sizes for this kernel.
        unsafe {
            cu!(cuEventCreate(&raw mut start, 0u32))?;
            cu!(cuEventCreate(&raw mut end, 0u32))?;
            cu!(cuEventRecord(start, none))?;
            cu!(cuLaunchKernel(
                function,
                x,
                y,
                z,
                width,
                height,
                depth,
                self.shared_bytes,
                none,
                pointers.as_ptr(),
                none
            ))?;
            cu!(cuEventRecord(end, none))?;
            cu!(cuCtxSynchronize())?;
            cu!(cuEventElapsedTime(&raw mut milliseconds, start, end))?;
        }
        Ok((f64::from(milliseconds) * 1e6) as u64)
    }

    /// All memory after one launch.
    pub fn outputs(&mut self) -> Result<Vec<Option<Vec<u8>>>> {
        self.launch(self.load()?)?;
        self.memory.iter().map(|it| it.read().map(Some)).collect()
    }
}

impl Allocation {
    fn new(memory: &Memory) -> Result<Self> {
        let (size, mut address) = (memory.size, 0u64);
        let place = match memory.storage {
            Storage::Image(image) => Backing::Array(images::Array::new(image)?),
            Storage::Buffer | Storage::Svm => {
                // SAFETY: the signature in cuda.h.
                unsafe { cu!(cuMemAlloc_v2(&raw mut address, size + 2 * MARGIN)) }?;
                Backing::Address(address + MARGIN as u64)
            }
        };
        Ok(Self { place, size })
    }

    fn write(&self, bytes: &[u8]) -> Result<()> {
        assert_eq!(bytes.len(), self.size);
        // SAFETY: both sides have that size.
        unsafe {
            match self.place {
                Backing::Address(address) => {
                    cu!(cuMemcpyHtoD_v2(address, bytes.as_ptr(), self.size))
                }
                Backing::Array(array) => array.copy(bytes.as_ptr(), true),
            }
        }
    }

    fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0u8; self.size];
        // SAFETY: both sides have that size.
        unsafe {
            match self.place {
                Backing::Address(address) => {
                    cu!(cuMemcpyDtoH_v2(bytes.as_mut_ptr(), address, self.size))
                }
                Backing::Array(array) => array.copy(bytes.as_mut_ptr(), false),
            }
        }?;
        Ok(bytes)
    }
}

/// The kernel's PTX, with line numbers if possible. NVIDIA's compiler fails on some kernels when it
/// is asked for those, and then on the whole program, so the other kernels are left out next.
fn compile(bench: &Bench) -> Result<Vec<u8>> {
    let (plain, kernel) = (Build::original(&bench.stored), &bench.stored.capture.kernel);
    let numbered = plain.clone().with_options("-nv-line-info");
    let only_ours = |source| includes::without_other_kernels(source, kernel);
    let program = (bench.build(&numbered))
        .or_else(|_| bench.build_edited(&numbered, &only_ours))
        .or_else(|_| bench.build(&plain))?;
    Ok(objects::binary(program.get(), bench.device)?)
}

/// Compiles PTX to machine code with a table of lines.
fn assemble(ptx: &str) -> Result<Vec<u8>> {
    let (ptx, mut log) = (CString::new(ptx)?, vec![0u8; 4096]);
    let options = [
        JIT_GENERATE_LINE_INFO,
        JIT_ERROR_LOG_BUFFER,
        JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
    ];
    let mut values = [1, log.as_mut_ptr().expose_provenance(), log.len() - 1];
    let (mut state, mut cubin, mut size): (Handle, *const u8, usize) = (null_mut(), null(), 0);
    let (text, none) = (ptx.as_bytes_with_nul(), null::<c_void>());
    // SAFETY: the signatures in cuda.h. The log outlives the last use of the state, which owns the cubin.
    let linked = unsafe {
        cu!(cuLinkCreate_v2(
            3u32,
            options.as_ptr(),
            values.as_mut_ptr(),
            &raw mut state
        ))?;
        cu!(cuLinkAddData_v2(
            state,
            JIT_INPUT_PTX,
            text.as_ptr(),
            text.len(),
            c"kernel".as_ptr(),
            0u32,
            none,
            none
        ))
        .and_then(|()| cu!(cuLinkComplete(state, &raw mut cubin, &raw mut size)))
        .map(|()| std::slice::from_raw_parts(cubin, size).to_vec())
    };
    linked.with_context(|| {
        let log = CStr::from_bytes_until_nul(&log)
            .unwrap_or_default()
            .to_string_lossy();
        format!(
            "CUDA does not take this kernel's PTX ({})",
            log.lines().next().unwrap_or_default()
        )
    })
}

/// The group size that OpenCL chooses for this grid, which no query tells.
fn chosen_group(bench: &Bench) -> Result<Vec<usize>> {
    const SOURCE: &str = "kernel void tell(global ulong *size) {
        if (get_local_id(0) + get_local_id(1) + get_local_id(2) == 0)
            for (int i = 0; i < 3; i++) size[i] = get_local_size(i);
    }";
    let (context, queue) = (bench.context.get(), bench.queue.get());
    let kernel = context.build_kernel(bench.device, SOURCE, c"tell")?;
    let mut sizes = [0usize; 3];
    let (buffer, size) = (
        create_buffer(context, 0, size_of_val(&sizes))?,
        size_of_val(&sizes),
    );
    // SAFETY: the argument is a handle, and the read waits and has room.
    unsafe {
        let handle = (&raw const buffer).cast();
        next()
            .clSetKernelArg(kernel.get(), 0, size_of_val(&buffer), handle)
            .check()?;
        bench.enqueue(kernel.get(), None)?;
        let host = sizes.as_mut_ptr().cast();
        next()
            .clEnqueueReadBuffer(queue, buffer.get(), 1, 0, size, host, 0, null(), null_mut())
            .check()?;
    }
    Ok(sizes[..bench.stored.capture.global.len()].into())
}
