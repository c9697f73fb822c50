//! The functions we use of the HIP runtime, and what depends on its version.

use super::api::Role;
use crate::os::Loaded;
use crate::session::warn;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use wavemeter_activity::TracerCallback;

/// More than any release has so far. Later ones count as [`Role::Other`].
const API_IDS: u32 = 1024;

pub type Register = unsafe extern "C" fn(Option<TracerCallback>);

pub struct Runtime {
    pub register: Register,
    version: unsafe extern "C" fn(*mut c_int) -> c_int,
    api_name: unsafe extern "C" fn(u32) -> *const c_char,
    pub name_of_function: unsafe extern "C" fn(*const c_void) -> *const c_char,
    pub name_of_stub: unsafe extern "C" fn(*const c_void, *const c_void) -> *const c_char,
    pub device_count: unsafe extern "C" fn(*mut c_int) -> c_int,
    pub set_device: unsafe extern "C" fn(c_int) -> c_int,
    pub stream_query: unsafe extern "C" fn(usize) -> c_int,
    layout: OnceLock<Option<Layout>>,
}

/// How a release describes its API calls to a tracer.
pub struct Layout {
    /// Where the enter and exit hooks lie in the trace data.
    pub hooks_offset: usize,
    apis: Vec<Api>,
}

#[derive(Clone, Copy)]
pub struct Api {
    pub name: &'static CStr,
    pub role: Role,
}

impl Runtime {
    /// Fails with the name of a function that is missing.
    pub fn open(library: &Loaded) -> Result<Runtime, &'static CStr> {
        macro_rules! function {
            ($name:literal) => {
                // SAFETY: each field has the type that HIP's headers give the function.
                unsafe { library.function($name) }.ok_or($name)?
            };
        }
        Ok(Runtime {
            register: function!(c"hipRegisterTracerCallback"),
            version: function!(c"hipRuntimeGetVersion"),
            api_name: function!(c"hipApiName"),
            name_of_function: function!(c"hipKernelNameRef"),
            name_of_stub: function!(c"hipKernelNameRefByPtr"),
            device_count: function!(c"hipGetDeviceCount"),
            set_device: function!(c"hipSetDevice"),
            stream_query: function!(c"hipStreamQuery"),
            layout: OnceLock::new(),
        })
    }

    /// `None` for a release that we do not know, or before the first API call.
    #[inline]
    pub fn layout(&self) -> Option<&Layout> {
        self.layout.get()?.as_ref()
    }

    /// Calls HIP, so it must wait until HIP has initialised, and its own call must be declined.
    #[inline]
    pub fn learn_layout(&self) -> Option<&Layout> {
        self.layout.get_or_init(|| self.ask_layout()).as_ref()
    }

    #[cold]
    fn ask_layout(&self) -> Option<Layout> {
        let mut version = 0;
        // SAFETY: it writes one integer.
        unsafe { (self.version)(&mut version) };
        let (major, minor) = (version / 10_000_000, version / 100_000 % 100);
        // The size of `hip_api_data_t`. A wrong guess would overwrite the caller's stack.
        let api_data = match (major, minor) {
            (5, 7) => 840,
            (6, 0..=4) | (7, 0..=2) => 1520,
            _ => {
                warn(format!(
                    "HIP {major}.{minor} is not a release that this wavemeter knows (5.7 to 7.2), \
                     so its commands are recorded only as they finish, without correlation ids or \
                     launch sizes. Look for a newer wavemeter."
                ));
                return None;
            }
        };
        let apis = (0..API_IDS).map(|id| {
            // SAFETY: it returns a literal for any id, and the library is pinned.
            let name = unsafe { CStr::from_ptr((self.api_name)(id)) };
            let role = Role::of(&name.to_string_lossy());
            Api { name, role }
        });
        Some(Layout {
            hooks_offset: api_data + 16,
            apis: apis.collect(),
        })
    }
}

impl Layout {
    #[inline]
    pub fn api(&self, id: u32) -> &Api {
        self.apis.get(id as usize).unwrap_or(&Api {
            name: c"",
            role: Role::Other,
        })
    }
}
