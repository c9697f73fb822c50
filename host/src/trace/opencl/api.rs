//! The part of the OpenCL API that we call. It is spelled out here because every crate of bindings
//! links a loader, and we must use whichever one the program brought.

use super::loader;
use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Any OpenCL object.
pub type Handle = *mut c_void;
pub type EventCallback = unsafe extern "C" fn(Handle, i32, *mut c_void);

pub const CL_SUCCESS: i32 = 0;
pub const CL_COMPLETE: i32 = 0;
pub const CL_DEVICE_NOT_FOUND: i32 = -1;
pub const CL_PROFILING_INFO_NOT_AVAILABLE: i32 = -7;
pub const CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: i32 = -14;
pub const CL_INVALID_VALUE: i32 = -30;
pub const CL_INVALID_OPERATION: i32 = -59;
pub const CL_PLATFORM_NOT_FOUND_KHR: i32 = -1001;

pub const CL_DEVICE_TYPE: u32 = 0x1000;
pub const CL_DEVICE_NAME: u32 = 0x102B;
pub const CL_DEVICE_VENDOR: u32 = 0x102C;
pub const CL_DEVICE_BOARD_NAME_AMD: u32 = 0x4038;
pub const CL_QUEUE_CONTEXT: u32 = 0x1090;
pub const CL_QUEUE_DEVICE: u32 = 0x1091;
pub const CL_QUEUE_REFERENCE_COUNT: u32 = 0x1092;
pub const CL_QUEUE_PROPERTIES: u32 = 0x1093;
pub const CL_QUEUE_PROPERTIES_ARRAY: u32 = 0x1098;
pub const CL_IMAGE_ELEMENT_SIZE: u32 = 0x1111;
pub const CL_KERNEL_FUNCTION_NAME: u32 = 0x1190;
pub const CL_EVENT_COMMAND_QUEUE: u32 = 0x11D0;
pub const CL_EVENT_COMMAND_TYPE: u32 = 0x11D1;
pub const CL_EVENT_REFERENCE_COUNT: u32 = 0x11D2;
pub const CL_EVENT_COMMAND_EXECUTION_STATUS: u32 = 0x11D3;
pub const CL_PROFILING_COMMAND_QUEUED: u32 = 0x1280;
pub const CL_PROFILING_COMMAND_START: u32 = 0x1282;
pub const CL_PROFILING_COMMAND_END: u32 = 0x1283;

pub const CL_DEVICE_TYPE_CPU: u64 = 1 << 1;
pub const CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE: u64 = 1 << 0;
pub const CL_QUEUE_PROFILING_ENABLE: u64 = 1 << 1;
pub const CL_QUEUE_ON_DEVICE: u64 = 1 << 2;

/// The number of entries in `cl_icd_dispatch` as of OpenCL 3.0.
pub const DISPATCH_SLOTS: usize = 149;
/// Extension functions that programs look up by name get slots of our own after those.
const SLOTS: usize = DISPATCH_SLOTS + 16;

/// Functions by their position in `cl_icd_dispatch`. An empty slot is filled from the loader's
/// exports when it is first called.
pub struct Functions([AtomicPtr<c_void>; SLOTS]);

/// The real functions underneath us. Calls made through them are not traced.
pub fn next() -> &'static Functions {
    static NEXT: Functions = Functions::new();
    &NEXT
}

impl Functions {
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(null_mut()) }; SLOTS])
    }

    pub fn set(&self, slot: usize, function: *mut c_void) {
        self.0[slot].store(function, Relaxed);
    }

    /// Sets `slot` if it is empty, and returns what it holds then.
    pub fn fill(&self, slot: usize, function: *mut c_void) -> *mut c_void {
        let stored = self.0[slot].compare_exchange(null_mut(), function, Relaxed, Relaxed);
        stored.err().unwrap_or(function)
    }

    pub fn as_ptr(&self) -> *const *mut c_void {
        self.0.as_ptr().cast()
    }

    #[inline]
    pub(super) fn get(&self, slot: usize, name: &str) -> *mut c_void {
        let function = self.0[slot].load(Relaxed);
        if function.is_null() {
            self.resolve(slot, name)
        } else {
            function
        }
    }

    #[cold]
    fn resolve(&self, slot: usize, name: &str) -> *mut c_void {
        self.fill(slot, loader::export(name))
    }
}

/// What an OpenCL function returns.
pub trait Outcome: Copy {
    /// The answer of a function that the loader lacks.
    const MISSING: Self;
}

impl Outcome for i32 {
    const MISSING: Self = CL_INVALID_OPERATION;
}

impl Outcome for Handle {
    const MISSING: Self = null_mut();
}

/// Gives [`Functions`] a method for each `slot name(parameters) -> result;`.
macro_rules! functions {
    ($($slot:literal $name:ident($($arg:ident: $type:ty),* $(,)?) -> $result:ty;)*) => {
        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl $crate::trace::opencl::api::Functions {$(
            /// # Safety
            /// As for the C function.
            #[inline]
            pub unsafe fn $name(&self, $($arg: $type),*) -> $result {
                type Function = Option<unsafe extern "C" fn($($type),*) -> $result>;
                let address = self.get($slot, stringify!($name));
                // SAFETY: the slot holds null or this function, and the caller keeps its contract.
                unsafe {
                    match std::mem::transmute::<*mut std::ffi::c_void, Function>(address) {
                        Some(function) => function($($arg),*),
                        None => $crate::trace::opencl::api::Outcome::MISSING,
                    }
                }
            }
        )*}
    };
}
pub(super) use functions;

// Those that we also intercept are declared with their hooks.
functions! {
    3 clGetDeviceInfo(device: Handle, name: u32, size: usize, value: *mut c_void,
        size_out: *mut usize) -> i32;
    4 clCreateContext(properties: *const isize, count: u32, devices: *const Handle,
        notify: *const c_void, data: *mut c_void, status: *mut i32) -> Handle;
    21 clGetImageInfo(image: Handle, name: u32, size: usize, value: *mut c_void,
        size_out: *mut usize) -> i32;
    26 clCreateProgramWithSource(context: Handle, count: u32, strings: *const *const c_char,
        lengths: *const usize, status: *mut i32) -> Handle;
    29 clReleaseProgram(program: Handle) -> i32;
    30 clBuildProgram(program: Handle, count: u32, devices: *const Handle, options: *const c_char,
        notify: *const c_void, data: *mut c_void) -> i32;
    34 clCreateKernel(program: Handle, name: *const c_char, status: *mut i32) -> Handle;
    39 clGetKernelInfo(kernel: Handle, name: u32, size: usize, value: *mut c_void,
        size_out: *mut usize) -> i32;
    43 clRetainEvent(event: Handle) -> i32;
    44 clReleaseEvent(event: Handle) -> i32;
    46 clFlush(queue: Handle) -> i32;
    81 clSetEventCallback(event: Handle, status: i32, notify: EventCallback,
        data: *mut c_void) -> i32;
    84 clCreateUserEvent(context: Handle, status: *mut i32) -> Handle;
    85 clSetUserEventStatus(event: Handle, status: i32) -> i32;
}

/// One of the `clGet*Info` methods of [`Functions`].
pub type Query = unsafe fn(&Functions, Handle, u32, usize, *mut c_void, *mut usize) -> i32;

/// Asks the runtime for a value of fixed size.
///
/// # Safety
/// `object` is null or alive, and `name` is a query that yields a `T`.
#[inline]
pub unsafe fn info<T>(query: Query, object: Handle, name: u32) -> Result<T, i32> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the buffer has the stated size, and holds a `T` after success.
    unsafe {
        match query(
            next(),
            object,
            name,
            size_of::<T>(),
            value.as_mut_ptr().cast(),
            null_mut(),
        ) {
            CL_SUCCESS => Ok(value.assume_init()),
            error => Err(error),
        }
    }
}

/// Asks the runtime for a string, which is kept in `buffer`.
///
/// # Safety
/// `object` is null or alive.
pub unsafe fn text(query: Query, object: Handle, name: u32, buffer: &mut Vec<u8>) -> Option<&CStr> {
    let mut size = 0;
    // SAFETY: the caller vouches for the object, and the buffer has the stated size.
    let found = unsafe {
        query(next(), object, name, 0, null_mut(), &mut size) == CL_SUCCESS && {
            buffer.resize(size, 0);
            query(
                next(),
                object,
                name,
                size,
                buffer.as_mut_ptr().cast(),
                null_mut(),
            ) == CL_SUCCESS
        }
    };
    CStr::from_bytes_until_nul(buffer).ok().filter(|_| found)
}

/// Answers a `clGet*Info` call with `items`.
///
/// # Safety
/// `value` is null or has room for `size` bytes; `size_out` is null or writable.
pub unsafe fn answer<T: Copy>(
    items: &[T],
    size: usize,
    value: *mut c_void,
    size_out: *mut usize,
) -> i32 {
    let needed = size_of_val(items);
    if !value.is_null() && size < needed {
        return CL_INVALID_VALUE;
    }
    // SAFETY: both pointers are checked, and so is the size.
    unsafe {
        if !value.is_null() {
            value.copy_from_nonoverlapping(items.as_ptr().cast(), needed);
        }
        if !size_out.is_null() {
            size_out.write(needed);
        }
    }
    CL_SUCCESS
}
