//! The two ways in: as a layer of the ICD loader, and by `LD_PRELOAD` in front of it.
//!
//! `wavemeter run` sets up both, because some loaders ignore layers and a loader may be linked
//! statically. Where both work, our exports hand the call to the loader untouched and the
//! layer traces it. That keeps other layers in their order and records each command once.

use super::api::{self, CL_INVALID_VALUE, CL_SUCCESS, DISPATCH_SLOTS, Functions, next};
use super::hook::Hook;
use crate::os::{Loaded, guard, next_definition};
use std::cell::Cell;
use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// How the file names of loaders begin, even those that a Python wheel has renamed.
const LOADERS: &str = "libOpenCL";

const CL_LAYER_API_VERSION: u32 = 0x4240;
const CL_LAYER_NAME: u32 = 0x4241;
const CL_LAYER_API_VERSION_100: u32 = 100;

/// An extension function that only our layer knows. A loader that finds it has us in its chain.
pub const LAYER_PROBE: &CStr = c"clLayerProbeWAVEMETER";

thread_local! {
    /// This thread is in [`export`], and needs the true answer from `dlsym`.
    pub static SEARCHING: Cell<bool> = const { Cell::new(false) };
}

/// The loader's own function `name`, or null.
pub fn export(name: &str) -> *mut c_void {
    let name = CString::new(name).unwrap_or_default();
    let outer = SEARCHING.replace(true);
    // SAFETY: the result is only an address.
    let function = unsafe { next_definition::<extern "C" fn()>(&name, &[LOADERS]) };
    SEARCHING.set(outer);
    function.map_or(null_mut(), |function| function as *mut c_void)
}

/// The loader's exports, if calls to them come back to us through the layer.
#[inline]
pub fn layered() -> Option<&'static Functions> {
    const UNKNOWN: u8 = 2;
    static LOADER: Functions = Functions::new();
    static LAYERED: AtomicU8 = AtomicU8::new(UNKNOWN);

    // No lock: the probe starts the loader, whose drivers and layers may call our exports.
    #[cold]
    fn probe() -> u8 {
        // SAFETY: the name is a C string.
        let ours = || unsafe { LOADER.clGetExtensionFunctionAddress(LAYER_PROBE.as_ptr()) };
        let layered = u8::from(!guard(null_mut(), ours).is_null());
        LAYERED.store(layered, Relaxed);
        layered
    }

    let known = LAYERED.load(Relaxed);
    let layered = if known == UNKNOWN { probe() } else { known };
    (layered == 1).then_some(&LOADER)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(
    name: u32,
    size: usize,
    value: *mut c_void,
    size_out: *mut usize,
) -> i32 {
    // SAFETY: the loader follows the protocol of info queries.
    unsafe {
        match name {
            CL_LAYER_API_VERSION => api::answer(&[CL_LAYER_API_VERSION_100], size, value, size_out),
            CL_LAYER_NAME => api::answer(b"wavemeter\0", size, value, size_out),
            _ => CL_INVALID_VALUE,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    entries: u32,
    below: *const *mut c_void,
    entries_out: *mut u32,
    table_out: *mut *const *mut c_void,
) -> i32 {
    // Loaders fill the slots that we leave empty from the table below.
    static LAYER: Functions = Functions::new();
    if below.is_null() || entries_out.is_null() || table_out.is_null() {
        return CL_INVALID_VALUE;
    }
    guard(CL_INVALID_VALUE, || {
        let entries = DISPATCH_SLOTS.min(entries as usize);
        // SAFETY: the loader's table has at least that many entries.
        let below = unsafe { std::slice::from_raw_parts(below, entries) };
        // With two loaders in a process either table serves, as objects carry their own dispatch.
        for (slot, function) in below.iter().enumerate() {
            next().set(slot, *function);
        }
        // This pins the loader, which our thread may call after the program has closed it.
        Loaded::named(LOADERS).iter().for_each(|loader| {
            // SAFETY: the result is not used.
            unsafe { loader.function::<*mut c_void>(c"clFlush") };
        });
        for hook in inventory::iter::<Hook>
            .into_iter()
            .filter(|hook| hook.slot < entries)
        {
            LAYER.set(hook.slot, (hook.function)());
        }
        // SAFETY: both were checked above.
        unsafe {
            entries_out.write(entries as u32);
            table_out.write(LAYER.as_ptr());
        }
        CL_SUCCESS
    })
}

/// Newer loaders accept a layer only if it has this too. No property is defined yet.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    entries: u32,
    below: *const *mut c_void,
    entries_out: *mut u32,
    table_out: *mut *const *mut c_void,
    _properties: *const u64,
) -> i32 {
    // SAFETY: the same contract.
    unsafe { clInitLayer(entries, below, entries_out, table_out) }
}

/// The loader is about to unload its drivers.
#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> i32 {
    guard((), super::poller::finish);
    CL_SUCCESS
}
