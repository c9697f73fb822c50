//! Loads OpenCL, and chooses the device to replay on.

use super::Runtime;
use anyhow::{Context, Result, ensure};
use std::ptr::null_mut;
use wavemeter_opencl::sys::CL_DEVICE_TYPE_ALL;
use wavemeter_opencl::{Device, Dispatch, Function, Opaque, Platform, next};

fn load() -> Result<()> {
    static LOADER: Dispatch = Dispatch::new();
    // SAFETY: the loader is made to be loaded at any time, and stays. Each name is its function.
    unsafe {
        let loader = libloading::Library::new("libOpenCL.so.1");
        let loader = loader.context("cannot load OpenCL; install its loader, libOpenCL.so.1")?;
        for function in Function::core() {
            let address = loader.get::<Opaque>(function.name);
            LOADER.set(
                function,
                address.map_or(std::ptr::null(), |address| *address),
            );
        }
        std::mem::forget(loader);
    }
    LOADER.add();
    Ok(())
}

fn all() -> Vec<Device<'static>> {
    let (mut platforms, mut count) = ([Platform::NULL; 64], 0);
    // SAFETY: the list has that much room. After a failure it stays empty.
    unsafe {
        next().clGetPlatformIDs(0, null_mut(), &mut count);
        next().clGetPlatformIDs(count.min(64), platforms.as_mut_ptr(), null_mut());
    }
    let platforms = platforms.into_iter().filter(|platform| !platform.is_null());
    platforms
        .flat_map(|it| it.devices(CL_DEVICE_TYPE_ALL).unwrap_or_default())
        .collect()
}

/// The device at `position` among all. By default it is one with the name `captured_on`, or else
/// the first GPU, or else the first.
pub fn choose(position: Option<usize>, captured_on: &str) -> Result<Device<'static>> {
    load()?;
    let (devices, name) = (all(), |device: &Device<'_>| {
        device.name().unwrap_or_default()
    });
    ensure!(
        !devices.is_empty(),
        "OpenCL has no device here; `wavemeter doctor` says why"
    );
    let Some(position) = position else {
        let best = devices
            .iter()
            .min_by_key(|it| (name(it) != captured_on, it.is_cpu()));
        return best.copied().context("there is a device");
    };
    devices.get(position).copied().with_context(|| {
        let known = devices
            .iter()
            .enumerate()
            .map(|(at, it)| format!("{at} is {}", name(it)));
        format!(
            "there is no device {position}: {}",
            Vec::from_iter(known).join(", ")
        )
    })
}

pub fn runtime(device: Device<'_>) -> Runtime {
    let platform = device
        .platform()
        .and_then(Platform::name)
        .unwrap_or_default();
    match device.is_cpu() {
        true if platform == "Portable Computing Language" => Runtime::Pocl,
        true => Runtime::OtherCpu,
        false if platform.starts_with("NVIDIA") => Runtime::Nvidia,
        false if platform.starts_with("AMD") => Runtime::AmdGpu,
        false => Runtime::Other,
    }
}
