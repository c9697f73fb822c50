//! The functions by which an ICD loader takes us as a layer.

use super::entries::entry;
use super::route;
use crate::os::guard;
use crate::trace::opencl::finish_polling;
use std::ffi::c_void;
use wavemeter_opencl::sys::cl_layer::{
    CL_LAYER_API_VERSION, CL_LAYER_API_VERSION_100, CL_LAYER_NAME,
};
use wavemeter_opencl::{Function, Opaque, Status, answer};

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(
    name: u32,
    size: usize,
    value: *mut c_void,
    size_out: *mut usize,
) -> Status {
    // SAFETY: the loader follows the protocol of info queries.
    unsafe {
        match name {
            CL_LAYER_API_VERSION => answer(&[CL_LAYER_API_VERSION_100], size, value, size_out),
            CL_LAYER_NAME => answer(b"wavemeter\0", size, value, size_out),
            _ => Status::CL_INVALID_VALUE,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    entries: u32,
    below: *const Opaque,
    entries_out: Option<&mut u32>,
    table_out: Option<&mut *const Opaque>,
) -> Status {
    let (false, Some(entries_out), Some(table_out)) = (below.is_null(), entries_out, table_out)
    else {
        return Status::CL_INVALID_VALUE;
    };
    guard(Status::CL_INVALID_VALUE, || {
        let entries = Function::CORE_SLOTS.min(entries as usize);
        let index = route::for_layer(below as usize);
        let route = &route::ALL[index];
        // Loaders fill the slots that we leave empty from the table below.
        for function in Function::core().filter(|function| function.slot < entries) {
            // SAFETY: the loader's table has that many entries, each of which is its function.
            unsafe {
                let real = below.add(function.slot).read();
                route.real.set(function, real);
                route.entries.set(function, entry(index, function));
            }
        }
        route.pin();
        crate::capture::interpose(&route.real);
        route.real.add();
        (*entries_out, *table_out) = (entries as u32, route.entries.as_ptr());
        Status::CL_SUCCESS
    })
}

/// Newer loaders accept a layer only if it has this too. No property is defined yet.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    entries: u32,
    below: *const Opaque,
    entries_out: Option<&mut u32>,
    table_out: Option<&mut *const Opaque>,
    _properties: *const u64,
) -> Status {
    // SAFETY: the same contract.
    unsafe { clInitLayer(entries, below, entries_out, table_out) }
}

/// The loader is about to unload its drivers.
#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> Status {
    guard((), finish_polling);
    Status::CL_SUCCESS
}
