//! The C functions: for each row of the table an export, and an entry for each route.

use super::extensions;
use super::route::{self, EXPORTS, ROUTES};
use std::marker::PhantomData;
use wavemeter_opencl::types::*;
use wavemeter_opencl::{Function, calls};

/// What the program gets of a call's output.
macro_rules! answer {
    (clGetExtensionFunctionAddress, $route:ident, $call:ident, $output:expr) => {
        extensions::front($route, $call.func_name, $output)
    };
    (clGetExtensionFunctionAddressForPlatform, $route:ident, $call:ident, $output:expr) => {
        extensions::front($route, $call.func_name, $output)
    };
    ($other:ident, $route:ident, $call:ident, $output:expr) => {
        $output
    };
}

macro_rules! export {
    (core $($item:tt)*) => { #[unsafe(no_mangle)] $($item)* };
    (extensions $($item:tt)*) => {};
}

macro_rules! entries {
    ($($group:ident {$(
        $slot:literal $name:ident($($arg:ident: $type:ty),* $(; $status:ident)?) -> $result:ty;
    )*})*) => {
        /// Our `function` on `route`. An export's own address would not serve: in a program that
        /// defines the name too, it resolves to the program's.
        pub fn entry(route: usize, function: Function) -> Opaque {
            let entries: [Opaque; ROUTES] = match function.slot {
                $($($slot => [
                    on_route::$name::<0> as _,
                    on_route::$name::<1> as _,
                    on_route::$name::<2> as _,
                    on_route::$name::<3> as _,
                    on_route::$name::<4> as _,
                    on_route::$name::<5> as _,
                ],)*)*
                _ => return std::ptr::null(),
            };
            entries[route]
        }

        #[allow(non_snake_case, clippy::unused_unit, clippy::too_many_arguments)]
        #[allow(clippy::extra_unused_lifetimes, clippy::needless_lifetimes)]
        mod shared {
            use super::*;
            $($(
                #[inline(never)]
                pub unsafe fn $name<'a>($($arg: $type,)* $($status: *mut Status,)? route: usize) -> $result {
                    let call = calls::$name { $($arg,)* lifetime: PhantomData };
                    // SAFETY: the program's own arguments.
                    let outcome = unsafe { route::enter(route, call) };
                    $(if let Some(stored) = outcome.stored().filter(|_| !$status.is_null()) {
                        // SAFETY: the program's own `errcode_ret`.
                        unsafe { $status.write_unaligned(stored) };
                    })?
                    answer!($name, route, call, outcome.output)
                }
            )*)*
        }

        #[allow(non_snake_case, clippy::unused_unit)]
        #[allow(clippy::extra_unused_lifetimes, clippy::needless_lifetimes)]
        mod on_route {
            use super::*;
            $($(
                pub unsafe extern "C" fn $name<'a, const ROUTE: usize>(
                    $($arg: $type,)* $($status: *mut Status)?
                ) -> $result {
                    // SAFETY: the program's own arguments.
                    unsafe { shared::$name($($arg,)* $($status,)? ROUTE) }
                }
            )*)*
        }

        #[allow(non_snake_case, clippy::unused_unit)]
        #[allow(clippy::extra_unused_lifetimes, clippy::needless_lifetimes)]
        mod exports {
            use super::*;
            $($(export! { $group
                unsafe extern "C" fn $name<'a>($($arg: $type,)* $($status: *mut Status)?) -> $result {
                    // SAFETY: the program's own arguments.
                    unsafe { shared::$name($($arg,)* $($status,)? EXPORTS) }
                }
            })*)*
        }
    };
}

wavemeter_opencl::with_functions!(entries);
