//! The `clGet*Info` functions, with a type for each answer.

use crate::types::*;
use crate::{Handle, Result, next};
use opencl_sys::*;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

/// A type for which any bytes are a value.
///
/// # Safety
/// It has no padding, no pointer and no invalid bit pattern.
pub unsafe trait Plain: Copy {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: it is an integer.
        unsafe impl Plain for $type {}
    )*};
}
plain!(u8, i32, u32, u64, usize);
// SAFETY: arrays add no padding.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// A query's last three parameters: the room, where it is, and where the answer's size goes.
trait Ask: Fn(usize, *mut c_void, *mut usize) -> Status {}
impl<F: Fn(usize, *mut c_void, *mut usize) -> Status> Ask for F {}

#[inline]
fn value<T: Plain>(ask: impl Ask) -> Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    ask(size_of::<T>(), value.as_mut_ptr().cast(), null_mut()).check()?;
    // SAFETY: any bytes are a `T`.
    Ok(unsafe { value.assume_init() })
}

fn array<T: Plain + Default>(ask: impl Ask, buffer: &mut Vec<T>) -> Result<()> {
    let mut size = 0;
    ask(0, null_mut(), &mut size).check()?;
    buffer.clear();
    buffer.resize(size.div_ceil(size_of::<T>()), T::default());
    ask(size, buffer.as_mut_ptr().cast(), null_mut()).check()
}

fn text(ask: impl Ask, buffer: &mut Vec<u8>) -> Result<&CStr> {
    array(ask, buffer)?;
    Ok(CStr::from_bytes_until_nul(buffer).unwrap_or_default())
}

fn string(ask: impl Ask) -> Result<String> {
    Ok(text(ask, &mut Vec::new())?.to_string_lossy().into_owned())
}

/// An object that another, which is alive for `'a`, keeps alive.
#[inline]
fn object<'a, K>(ask: impl Ask) -> Result<Handle<'a, K>> {
    // SAFETY: the callers name a query that yields such an object.
    value(ask).map(|id| unsafe { Handle::from_id(id) })
}

/// The query `$function`, as an [`Ask`].
macro_rules! ask {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: handles are null or alive, and the functions above give true sizes.
        |size, value, size_out| unsafe { next().$function($($argument,)* size, value, size_out) }
    };
}

/// Methods of the form `name -> Type = shape(CL_NAME);`.
macro_rules! queries {
    ($($handle:ident $function:ident {$(
        $(#[$doc:meta])* $method:ident -> $type:ty = $shape:ident($name:ident);
    )*})*) => {$(
        #[allow(clippy::needless_lifetimes)]
        impl<'a> $handle<'a> {$(
            $(#[$doc])*
            #[inline]
            pub fn $method(self) -> Result<$type> {
                $shape(ask!($function(self, $name)))
            }
        )*}
    )*};
}

queries! {
    Platform clGetPlatformInfo {
        name -> String = string(CL_PLATFORM_NAME);
    }
    Device clGetDeviceInfo {
        /// The bits of `CL_DEVICE_TYPE`.
        kind -> u64 = value(CL_DEVICE_TYPE);
        name -> String = string(CL_DEVICE_NAME);
        vendor -> String = string(CL_DEVICE_VENDOR);
        vendor_id -> u32 = value(CL_DEVICE_VENDOR_ID);
        platform -> Platform<'static> = object(CL_DEVICE_PLATFORM);
        /// Null unless this is a sub-device.
        parent -> Device<'a> = object(CL_DEVICE_PARENT_DEVICE);
        compute_units -> u32 = value(CL_DEVICE_MAX_COMPUTE_UNITS);
    }
    Queue clGetCommandQueueInfo {
        context -> Context<'a> = object(CL_QUEUE_CONTEXT);
        device -> Device<'a> = object(CL_QUEUE_DEVICE);
        properties -> u64 = value(CL_QUEUE_PROPERTIES);
    }
    Memory clGetMemObjectInfo {
        size -> usize = value(CL_MEM_SIZE);
        /// What a sub-buffer or an image is a view of; else null.
        parent -> Memory<'a> = object(CL_MEM_ASSOCIATED_MEMOBJECT);
    }
    Memory clGetImageInfo {
        pixel_size -> usize = value(CL_IMAGE_ELEMENT_SIZE);
    }
    Kernel clGetKernelInfo {
        program -> Program<'a> = object(CL_KERNEL_PROGRAM);
    }
    Event clGetEventInfo {
        /// `CL_COMPLETE`, a positive stage before that, or a negative error.
        status -> i32 = value(CL_EVENT_COMMAND_EXECUTION_STATUS);
        references -> u32 = value(CL_EVENT_REFERENCE_COUNT);
        context -> Context<'a> = object(CL_EVENT_CONTEXT);
        /// Only an id, since an event may outlive its queue. It is 0 for a user event.
        queue_id -> usize = value(CL_EVENT_COMMAND_QUEUE);
    }
    Event clGetEventProfilingInfo {
        queued_ns -> u64 = value(CL_PROFILING_COMMAND_QUEUED);
        start_ns -> u64 = value(CL_PROFILING_COMMAND_START);
        end_ns -> u64 = value(CL_PROFILING_COMMAND_END);
    }
}

impl Device<'_> {
    /// Any query by its number, such as a vendor's.
    pub fn info<T: Plain>(self, name: u32) -> Result<T> {
        value(ask!(clGetDeviceInfo(self, name)))
    }

    pub fn text(self, name: u32) -> Result<String> {
        string(ask!(clGetDeviceInfo(self, name)))
    }

    pub fn is_cpu(self) -> bool {
        self.kind().is_ok_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0)
    }
}

impl<'a> Context<'a> {
    /// `None` if it has several.
    pub fn only_device(self) -> Option<Device<'a>> {
        let count = value::<u32>(ask!(clGetContextInfo(self, CL_CONTEXT_NUM_DEVICES)));
        count.ok().filter(|count| *count == 1)?;
        object(ask!(clGetContextInfo(self, CL_CONTEXT_DEVICES))).ok()
    }
}

impl Queue<'_> {
    /// Any query by its number, such as a vendor's.
    pub fn info<T: Plain>(self, name: u32) -> Result<T> {
        value(ask!(clGetCommandQueueInfo(self, name)))
    }
}

impl<'a> Program<'a> {
    pub fn devices(self) -> Result<Vec<Device<'a>>> {
        let mut ids = Vec::new();
        array(ask!(clGetProgramInfo(self, CL_PROGRAM_DEVICES)), &mut ids)?;
        // SAFETY: a program keeps its devices alive.
        let device = |id| unsafe { Device::from_id(id) };
        Ok(ids.into_iter().map(device).collect())
    }

    pub fn build_log(self, device: Device<'_>) -> Result<String> {
        string(ask!(clGetProgramBuildInfo(
            self,
            device,
            CL_PROGRAM_BUILD_LOG
        )))
    }
}

impl Kernel<'_> {
    /// The name is kept in `buffer`, which can serve again.
    pub fn name(self, buffer: &mut Vec<u8>) -> Result<&CStr> {
        text(ask!(clGetKernelInfo(self, CL_KERNEL_FUNCTION_NAME)), buffer)
    }

    /// A query of `clGetKernelWorkGroupInfo`.
    pub fn on_device<T: Plain>(self, device: Device<'_>, name: u32) -> Result<T> {
        value(ask!(clGetKernelWorkGroupInfo(self, device, name)))
    }
}

/// Answers a `clGet*Info` call with `items`.
///
/// # Safety
/// `value` is null or has room for `size` bytes; `size_out` is null or writable.
pub unsafe fn answer<T: Plain>(
    items: &[T],
    size: usize,
    value: *mut c_void,
    size_out: *mut usize,
) -> Status {
    let needed = size_of_val(items);
    if !value.is_null() && size < needed {
        return Status::CL_INVALID_VALUE;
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
    Status::CL_SUCCESS
}
