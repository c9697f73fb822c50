//! AMD GPUs: Begin and End travel as launches of an empty kernel, which `rocr` replaces.

use super::{Commands, Failure, Opened, Provider, Ticket};
use crate::counting::amd::{self, Gpu, MARKER_KERNEL, Windows};
use crate::os::guard;
use crate::session::warn;
use crate::trace::opencl::api::{self, *};
use parking_lot::Mutex;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use wavemeter_perfcounters::blocks::Family;
use wavemeter_perfcounters::{Clocks, Device, Error};

inventory::submit!(Provider { open });

struct AmdGpu {
    handle: usize,
    gpu: &'static Gpu,
    windows: &'static Windows,
    /// By queue, so that no kernel of ours keeps a context alive after the program is done with it.
    markers: Mutex<Vec<(usize, Arc<Marker>)>>,
}

/// The empty kernel of one context.
struct Marker {
    context: usize,
    kernel: usize,
}

unsafe fn open(device: Handle) -> Option<Opened> {
    // SAFETY: a provider is given a live device.
    let gpu = unsafe { amd::gpu_of_opencl_device(device) }?;
    if std::env::var("AMD_DIRECT_DISPATCH").is_ok_and(|value| value != "0") {
        return Some(Err(Error::Unavailable(
            "with AMD_DIRECT_DISPATCH, command queues cannot be told apart; unset it".into(),
        )));
    }
    let commands = |windows| AmdGpu {
        handle: device as usize,
        gpu,
        windows,
        markers: Mutex::default(),
    };
    Some(
        gpu.windows()
            .map(|windows| Box::new(commands(windows)) as _),
    )
}

impl AmdGpu {
    fn marker(&self, matches: impl Fn(usize, &Marker) -> bool) -> Option<Arc<Marker>> {
        let markers = self.markers.lock();
        markers
            .iter()
            .find(|(queue, marker)| matches(*queue, marker))
            .map(|(_, marker)| marker.clone())
    }
}

impl Commands for AmdGpu {
    fn device(&self) -> &Arc<Device> {
        &self.windows.device
    }

    unsafe fn prepare(&self, queue: Handle) -> Result<(), Failure> {
        if self.marker(|known, _| known == queue as usize).is_some() {
            return Ok(());
        }
        self.gpu.check_queues()?;
        let power = Family::of(&self.gpu.hsa.arch)
            .and_then(|family| Clocks::of(self.gpu.hsa.pci).power_warning(family));
        power.inspect(|warning| warn(warning));

        // SAFETY: the queue is alive, and so are its context and its device.
        let marker = unsafe {
            let context: Handle =
                api::info(Functions::clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT)
                    .map_err(|status| Failure::OpenCl(status, "the queue has no context"))?;
            match self.marker(|_, marker| marker.context == context as usize) {
                Some(marker) => marker,
                None => Arc::new(Marker::build(context, self.handle as Handle)?),
            }
        };
        self.markers.lock().push((queue as usize, marker));
        Ok(())
    }

    unsafe fn enqueue(
        &self,
        queue: Handle,
        ticket: Ticket,
        waits: &[Handle],
    ) -> Result<Handle, Failure> {
        let marker = self
            .marker(|known, _| known == queue as usize)
            .ok_or(Error::NotBegun)?;
        let token = self.windows.deposit(ticket);
        let (grid, group, mut event) = (token as usize, 1, null_mut());
        let list = if waits.is_empty() {
            null()
        } else {
            waits.as_ptr()
        };
        // SAFETY: the caller vouches for the queue and the events, and the kernel is of their context.
        unsafe {
            let kernel = marker.kernel as Handle;
            let status = next().clEnqueueNDRangeKernel(
                queue,
                kernel,
                1,
                null(),
                &grid,
                &group,
                waits.len() as u32,
                list,
                &mut event,
            );
            if status != CL_SUCCESS {
                self.windows.withdraw(token);
                return Err(Failure::OpenCl(status, "the runtime refused the command"));
            }
            // A command whose wait list fails makes no packet.
            if !waits.is_empty() {
                let pending = Box::into_raw(Box::new((self.windows, token)));
                next().clSetEventCallback(event, CL_COMPLETE, withdraw_if_unused, pending.cast());
            }
        }
        Ok(event)
    }

    fn queue_released(&self, queue: Handle) {
        let released: Vec<_> = self
            .markers
            .lock()
            .extract_if(.., |(known, _)| *known == queue as usize)
            .collect();
        // Outside the lock: the last one releases a kernel.
        drop(released);
    }
}

unsafe extern "C" fn withdraw_if_unused(_: Handle, _: i32, pending: *mut c_void) {
    // SAFETY: `enqueue` made this box for this one call.
    let (windows, token) = *unsafe { Box::from_raw(pending.cast::<(&Windows, u32)>()) };
    guard((), || drop(windows.withdraw(token)));
}

impl Marker {
    /// # Safety
    /// `device` is a device of the live `context`.
    unsafe fn build(context: Handle, device: Handle) -> Result<Self, Failure> {
        let source = format!("kernel void {}(void) {{}}", MARKER_KERNEL.to_string_lossy());
        let (mut status, mut kernel) = (CL_SUCCESS, null_mut());
        // SAFETY: the caller's promise. The kernel keeps the program alive.
        unsafe {
            let program = next().clCreateProgramWithSource(
                context,
                1,
                &source.as_ptr().cast(),
                &source.len(),
                &mut status,
            );
            if status == CL_SUCCESS {
                status = next().clBuildProgram(program, 1, &device, null(), null(), null_mut());
                if status == CL_SUCCESS {
                    kernel = next().clCreateKernel(program, MARKER_KERNEL.as_ptr(), &mut status);
                }
                next().clReleaseProgram(program);
            }
        }
        match status {
            CL_SUCCESS => Ok(Self {
                context: context as usize,
                kernel: kernel as usize,
            }),
            _ => Err(Failure::OpenCl(
                status,
                "cannot build the empty kernel that marks Begin and End",
            )),
        }
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: we own this reference; commands in flight hold their own.
        unsafe { next().clReleaseKernel(self.kernel as Handle) };
    }
}
