//! The OpenCL set-up that scenarios share.

use crate::Result;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::kernel::Kernel;
use opencl3::program::Program;
use opencl3::types::cl_command_queue_properties;

/// A context on one device.
pub struct Session {
    pub device: Device,
    pub context: Context,
}

impl Session {
    /// On the first device.
    pub fn new() -> Result<Self> {
        Self::on_device(0)
    }

    pub fn on_device(index: usize) -> Result<Self> {
        let devices = get_all_devices(CL_DEVICE_TYPE_ALL)?;
        let device = Device::new(*devices.get(index).ok_or("no such OpenCL device")?);
        let context = Context::from_device(&device)?;
        Ok(Self { device, context })
    }

    pub fn queue(&self, properties: cl_command_queue_properties) -> Result<CommandQueue> {
        // SAFETY: the device is the one that the context was made from.
        Ok(unsafe {
            CommandQueue::create_with_properties(&self.context, self.device.id(), properties, 0)
        }?)
    }

    pub fn program(&self, source: &str) -> Result<Program> {
        let program = Program::create_and_build_from_source(&self.context, source, "");
        Ok(program?)
    }

    /// Builds `source` and takes one kernel from it.
    pub fn kernel(&self, source: &str, name: &str) -> Result<Kernel> {
        Ok(Kernel::create(&self.program(source)?, name)?)
    }
}
