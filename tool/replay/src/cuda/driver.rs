//! Calls into `libcuda.so.1`.

use anyhow::{Context, Result, bail};
use libloading::Library;
use std::ffi::{c_char, c_void};
use std::sync::LazyLock;
use wavemeter_perfcounters::nvidia::cupti;

pub type Handle = *mut c_void;

/// # Safety
/// `F` is the type of the function `name`.
pub unsafe fn function<F: Copy>(name: &str) -> Result<F> {
    // SAFETY: the driver is made to be loaded at any time, and is never unloaded.
    static DRIVER: LazyLock<Option<Library>> =
        LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.ok());
    let driver = DRIVER.as_ref().context("libcuda.so.1 was not found")?;
    // SAFETY: the caller's promise.
    Ok(*unsafe { driver.get::<F>(name) }?)
}

pub fn check(name: &str, status: i32) -> Result<()> {
    type Name = unsafe extern "C" fn(i32, &mut *const c_char) -> i32;
    if status == 0 {
        return Ok(());
    }
    let mut error = std::ptr::null();
    // SAFETY: the signature in cuda.h. It gives a static string, or null.
    let error = unsafe {
        function::<Name>("cuGetErrorName")?(status, &mut error);
        cupti::string(error)
    };
    bail!("{name} failed with {error} ({status})")
}

/// Calls a function whose parameters have the types of these arguments. It needs `unsafe`.
macro_rules! cu {
    ($name:ident($($argument:expr),*)) => {
        match $crate::cuda::driver::function::<unsafe extern "C" fn($(cu!(@ $argument)),*) -> i32>(stringify!($name)) {
            Ok(function) => $crate::cuda::driver::check(stringify!($name), function($($argument),*)),
            Err(error) => Err(error),
        }
    };
    (@ $argument:expr) => { _ };
}
pub(super) use cu;
