//! Functions that programs look up by name, and would otherwise call behind the loader's back.

use super::api::{DISPATCH_SLOTS, Handle, next};
use super::hook::{Hook, hooks};
use super::loader::LAYER_PROBE;
use crate::session::warn;
use std::ffi::{CStr, c_char, c_void};

hooks! {
    65 clGetExtensionFunctionAddress(name: *const c_char) -> Handle {
        // SAFETY: the program's own argument.
        unsafe { look_up(name, || next().clGetExtensionFunctionAddress(name)) }
    }

    107 clGetExtensionFunctionAddressForPlatform(platform: Handle, name: *const c_char) -> Handle {
        // SAFETY: the program's own arguments.
        unsafe { look_up(name, || next().clGetExtensionFunctionAddressForPlatform(platform, name)) }
    }
}

/// # Safety
/// `name` is null or a C string.
unsafe fn look_up(name: *const c_char, real: impl FnOnce() -> *mut c_void) -> *mut c_void {
    if name.is_null() {
        return real();
    }
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) };
    if name == LAYER_PROBE {
        return std::ptr::dangling_mut();
    }
    if let Some(ours) = crate::counting::cl_amd::lookup(name) {
        return ours;
    }
    let real = real();
    if real.is_null() {
        return real;
    }
    let name = name.to_string_lossy();
    match inventory::iter::<Hook>
        .into_iter()
        .find(|hook| hook.name == name)
    {
        // An extension's slot holds one vendor's function, so a second vendor's goes untraced.
        Some(hook) if hook.slot < DISPATCH_SLOTS || next().fill(hook.slot, real) == real => {
            return (hook.function)();
        }
        _ if name.starts_with("clEnqueue") && super::trace::wanted() => warn(format!(
            "the program looked up {name}, which is not traced. \
             Commands enqueued through it are missing from the report."
        )),
        _ => {}
    }
    real
}
