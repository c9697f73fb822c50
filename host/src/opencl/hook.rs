//! One declaration makes a function reach us by every route: the layer's table, an exported
//! symbol, and the extension look-ups.

use std::ffi::c_void;

/// Our version of an OpenCL function.
pub struct Hook {
    pub slot: usize,
    pub name: &'static str,
    pub function: fn() -> *mut c_void,
}

inventory::collect!(Hook);

/// Intercepts functions that loaders do not export, each written as
/// `slot name(parameters) -> result { body }`. The real one is `next().name(..)`.
macro_rules! extension_hooks {
    ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        $crate::opencl::hook::hook!($slot $name($($arg: $type),*) -> $result $body hook {});
    )*};
}

/// Like [`extension_hooks`], and also exports the function, for `LD_PRELOAD`.
macro_rules! hooks {
    ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        $crate::opencl::hook::hook!($slot $name($($arg: $type),*) -> $result $body hook {
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($arg: $type),*) -> $result {
                // SAFETY: the program's own arguments.
                unsafe {
                    match $crate::opencl::loader::layered() {
                        Some(loader) => loader.$name($($arg),*),
                        None => hook($($arg),*),
                    }
                }
            }
        });
    )*};
}

macro_rules! hook {
    ($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block
        $hook:ident { $($export:item)? }) => {
        $crate::opencl::api::functions!($slot $name($($arg: $type),*) -> $result;);
        const _: () = {
            unsafe extern "C" fn $hook($($arg: $type),*) -> $result {
                $crate::process::guard($crate::opencl::api::Outcome::MISSING, || $body)
            }
            inventory::submit!($crate::opencl::hook::Hook {
                slot: $slot,
                name: stringify!($name),
                function: || $hook as *mut std::ffi::c_void,
            });
            $($export)?
        };
    };
}

pub(super) use {extension_hooks, hook, hooks};
