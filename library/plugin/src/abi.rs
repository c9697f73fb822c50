//! `wavemeter/plugin.h` in Rust. The header states the rules; a test compares the two layouts.

use std::ffi::{c_char, c_int, c_void};
use wavemeter_activity::{RawRecord, TracerCallback};

/// Changes only if old plugins would break. Tables grow at their end without changing it.
pub const ABI_VERSION: u32 = 1;

/// The one function that a plugin exports, as `wavemeter_plugin_entry`.
pub type Entry = unsafe extern "C" fn() -> *const PluginTable;

pub type ActivityCallback = unsafe extern "C" fn(user: *mut c_void, record: *const RawRecord);
pub type CountersCallback = unsafe extern "C" fn(user: *mut c_void, dispatch: *const RawDispatch);
pub type CallsCallback = unsafe extern "C" fn(user: *mut c_void, call: *const RawCall);

pub const UNSUBSCRIBED: c_int = 0;
pub const UNSUBSCRIBE_DEFERRED: c_int = 1;
pub const UNKNOWN_SUBSCRIPTION: c_int = -1;

/// `wavemeter_plugin`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PluginTable {
    pub size: u32,
    pub abi_version: u32,
    pub start: Option<unsafe extern "C" fn(host: *const HostTable) -> *const c_char>,
    pub finish: Option<unsafe extern "C" fn()>,
}

/// `wavemeter_host`.
#[repr(C)]
pub struct HostTable {
    pub size: u32,
    pub abi_version: u32,
    pub subscribe_activity: unsafe extern "C" fn(
        ops: u32,
        callback: Option<ActivityCallback>,
        user: *mut c_void,
    ) -> u64,
    pub subscribe_tracer: unsafe extern "C" fn(callback: Option<TracerCallback>) -> u64,
    pub subscribe_counters:
        unsafe extern "C" fn(callback: Option<CountersCallback>, user: *mut c_void) -> u64,
    pub unsubscribe: extern "C" fn(subscription: u64) -> c_int,
    pub kind_name: extern "C" fn(kind: u32) -> *const c_char,
    pub warn: unsafe extern "C" fn(text: *const c_char),
    pub subscribe_calls: unsafe extern "C" fn(
        classes: u32,
        callback: Option<CallsCallback>,
        user: *mut c_void,
    ) -> u64,
}

/// `wavemeter_call`.
#[repr(C)]
pub struct RawCall {
    pub size: u32,
    pub call_class: u32,
    pub function: *const c_char,
    pub correlation_id: u64,
    pub begin_ns: u64,
    pub end_ns: u64,
    pub thread_id: u32,
    pub status: i32,
    pub bytes: u64,
    pub memory: u64,
}

impl Default for RawCall {
    fn default() -> Self {
        Self {
            size: size_of::<Self>() as u32,
            call_class: 0,
            function: c"".as_ptr(),
            correlation_id: 0,
            begin_ns: 0,
            end_ns: 0,
            thread_id: 0,
            status: 0,
            bytes: 0,
            memory: 0,
        }
    }
}

/// `wavemeter_counter`.
#[repr(C)]
pub struct RawCounter {
    pub name: *const c_char,
    pub value: u64,
    pub samples: *const u64,
    pub sample_count: u64,
}

/// `wavemeter_dispatch`.
#[repr(C)]
pub struct RawDispatch {
    pub size: u32,
    pub device_id: i32,
    pub kernel_name: *const c_char,
    pub correlation_id: u64,
    pub dispatch_index: u64,
    pub queue_id: u64,
    pub begin_ns: u64,
    pub end_ns: u64,
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
    pub counters: *const RawCounter,
    pub counter_count: u64,
}
