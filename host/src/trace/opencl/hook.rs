//! One declaration makes a function reach us by every route: the layer's table, an exported
//! symbol, and the extension look-ups.

use std::ffi::c_void;

/// Our version of an OpenCL function.
pub struct Hook {
    pub slot: usize,
    pub name: &'static str,
    pub function: fn() -> *mut c_void,
    /// What the exported symbol does, if there is one. The symbol's own address would not serve:
    /// it may resolve to the loader's.
    pub entry: Option<fn() -> *mut c_void>,
}

inventory::collect!(Hook);

/// Intercepts functions that loaders do not export, each written as
/// `slot name(parameters) -> result { body }`. The real one is `next().name(..)`.
macro_rules! extension_hooks {
    ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        $crate::trace::opencl::hook::hook!($slot $name($($arg: $type),*) -> $result $body hook, None;);
    )*};
}

/// Like [`extension_hooks`], and also exports the function, for `LD_PRELOAD`.
macro_rules! hooks {
    ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        $crate::trace::opencl::hook::hook! {
            $slot $name($($arg: $type),*) -> $result $body hook,
            Some(|| entry as *mut std::ffi::c_void);

            unsafe extern "C" fn entry($($arg: $type),*) -> $result {
                // SAFETY: the program's own arguments.
                unsafe {
                    match $crate::trace::opencl::loader::layered() {
                        Some(loader) => loader.$name($($arg),*),
                        None => hook($($arg),*),
                    }
                }
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($arg: $type),*) -> $result {
                // SAFETY: the program's own arguments.
                unsafe { entry($($arg),*) }
            }
        }
    )*};
}

macro_rules! hook {
    ($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block $hook:ident,
        $entry:expr; $($export:item)*) => {
        $crate::trace::opencl::api::functions!($slot $name($($arg: $type),*) -> $result;);
        const _: () = {
            unsafe extern "C" fn $hook($($arg: $type),*) -> $result {
                $crate::os::guard($crate::trace::opencl::api::Outcome::MISSING, || $body)
            }
            inventory::submit!($crate::trace::opencl::hook::Hook {
                slot: $slot,
                name: stringify!($name),
                function: || $hook as *mut std::ffi::c_void,
                entry: $entry,
            });
            $($export)*
        };
    };
}

pub(super) use {extension_hooks, hook, hooks};
