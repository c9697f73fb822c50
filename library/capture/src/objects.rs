//! OpenCL calls on memory, programs and kernels that only capture and replay need.

use crate::Image;
use std::ptr::{null, null_mut};
use wavemeter_opencl::sys::*;
use wavemeter_opencl::{
    Context, Counted, Device, Event, Handle, Memory, Owned, Plain, Program, Result, Status, c_void,
    kind, next,
};

/// Makes a `clGet*Info` query, as in `info!(u32, clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS))`.
/// With `[u8]` for the type, the answer is a `Vec` of any length.
#[macro_export]
macro_rules! info {
    ([$type:ty], $($call:tt)*) => { $crate::objects::array::<$type>($crate::info!(@ $($call)*)) };
    (@ $function:ident($object:expr, $name:expr)) => {{
        let (ask, object, name) = (wavemeter_opencl::Dispatch::$function, $object, $name);
        // SAFETY: handles are null or alive, and `value` and `array` give true sizes.
        move |size, value, size_out| unsafe {
            ask(wavemeter_opencl::next(), object, name, size, value, size_out)
        }
    }};
    (@ $function:ident($object:expr, $part:expr, $name:expr)) => {{
        let (ask, object) = (wavemeter_opencl::Dispatch::$function, $object);
        let (part, name) = ($part, $name);
        // SAFETY: as above.
        move |size, value, size_out| unsafe {
            ask(wavemeter_opencl::next(), object, part, name, size, value, size_out)
        }
    }};
    ($type:ty, $($call:tt)*) => { $crate::objects::value::<$type>($crate::info!(@ $($call)*)) };
}

#[doc(hidden)]
pub fn value<T: Plain + Default>(
    ask: impl Fn(usize, *mut c_void, *mut usize) -> Status,
) -> Result<T> {
    let mut value = T::default();
    ask(size_of::<T>(), (&raw mut value).cast(), null_mut()).check()?;
    Ok(value)
}

#[doc(hidden)]
pub fn array<T: Plain + Default>(
    ask: impl Fn(usize, *mut c_void, *mut usize) -> Status,
) -> Result<Vec<T>> {
    let mut size = 0;
    ask(0, null_mut(), &mut size).check()?;
    let mut items = vec![T::default(); size.div_ceil(size_of::<T>())];
    ask(size, items.as_mut_ptr().cast(), null_mut()).check()?;
    Ok(items)
}

/// Owns the object that `create` makes.
///
/// # Safety
/// `create` is a `clCreate*` function, whose result comes with a reference.
pub unsafe fn created<'a, K: Counted>(
    create: impl FnOnce(&mut Status) -> Handle<'a, K>,
) -> Result<Owned<K>> {
    let mut status = Status::CL_SUCCESS;
    // SAFETY: the caller's promise. A failure gives null.
    let object = unsafe { Owned::adopt(create(&mut status)) };
    status.check().map(|()| object)
}

/// Owns the event of the command that `enqueue` makes.
///
/// # Safety
/// `enqueue` is a `clEnqueue*` function, whose event comes with a reference.
pub unsafe fn enqueued<'a>(
    enqueue: impl FnOnce(&mut Event<'a>) -> Status,
) -> Result<Owned<kind::Event>> {
    let mut event = Event::NULL;
    enqueue(&mut event).check()?;
    // SAFETY: the caller's promise.
    Ok(unsafe { Owned::adopt(event) })
}

pub fn create_buffer(context: Context<'_>, flags: u64, size: usize) -> Result<Owned<kind::Memory>> {
    // SAFETY: there is no host pointer.
    unsafe { created(|status| next().clCreateBuffer(context, flags, size, null(), status)) }
}

/// The executable that `program` has for `device`. It is empty for built-in kernels.
pub fn binary(program: Program<'_>, device: Device<'_>) -> Result<Vec<u8>> {
    let position = program.devices()?.iter().position(|it| *it == device);
    let sizes = info!([usize], clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES))?;
    let mut binaries = Vec::from_iter(sizes.into_iter().map(|size| vec![0u8; size]));
    let mut pointers = Vec::from_iter(binaries.iter_mut().map(Vec::as_mut_ptr));
    let (size, list) = (size_of_val(&*pointers), pointers.as_mut_ptr().cast());
    // SAFETY: each pointer has the room that the runtime asked for.
    unsafe { next().clGetProgramInfo(program, CL_PROGRAM_BINARIES, size, list, null_mut()) }
        .check()?;
    // A sub-device is not in the list, and runs the code of its parent.
    Ok((binaries.into_iter().nth(position.unwrap_or(0))).unwrap_or_default())
}

impl Image {
    pub const ORIGIN: &[usize; 3] = &[0; 3];

    /// Whether kernels see its channels, each a whole byte or two, as floats from -1 or 0 to 1.
    pub fn is_normalized(&self) -> bool {
        [CL_SNORM_INT8, CL_SNORM_INT16, CL_UNORM_INT8, CL_UNORM_INT16].contains(&self.channel_type)
    }

    /// `image_type` is its `CL_MEM_TYPE`.
    pub fn of(image: Memory<'_>, image_type: u32) -> Result<Self> {
        let length = |name| info!(usize, clGetImageInfo(image, name));
        let [channel_order, channel_type] =
            info!([u32; 2], clGetImageInfo(image, CL_IMAGE_FORMAT))?;
        let [rows, slices] = match image_type {
            CL_MEM_OBJECT_IMAGE1D_ARRAY => [length(CL_IMAGE_ARRAY_SIZE)?, 1],
            CL_MEM_OBJECT_IMAGE2D => [length(CL_IMAGE_HEIGHT)?, 1],
            CL_MEM_OBJECT_IMAGE2D_ARRAY => [length(CL_IMAGE_HEIGHT)?, length(CL_IMAGE_ARRAY_SIZE)?],
            CL_MEM_OBJECT_IMAGE3D => [length(CL_IMAGE_HEIGHT)?, length(CL_IMAGE_DEPTH)?],
            _ => [1, 1],
        };
        Ok(Self {
            image_type,
            channel_order,
            channel_type,
            region: [length(CL_IMAGE_WIDTH)?, rows, slices],
            pixel_size: image.pixel_size()?,
        })
    }

    /// `buffer` holds the pixels of a `CL_MEM_OBJECT_IMAGE1D_BUFFER`, and is null for other types.
    pub fn create(
        &self,
        context: Context<'_>,
        flags: u64,
        buffer: Memory<'_>,
    ) -> Result<Owned<kind::Memory>> {
        let [width, rows, slices] = self.region;
        let (height, depth, layers) = match self.image_type {
            CL_MEM_OBJECT_IMAGE1D_ARRAY => (0, 0, rows),
            CL_MEM_OBJECT_IMAGE2D => (rows, 0, 0),
            CL_MEM_OBJECT_IMAGE2D_ARRAY => (rows, 0, slices),
            CL_MEM_OBJECT_IMAGE3D => (rows, slices, 0),
            _ => (0, 0, 0),
        };
        let format = [self.channel_order, self.channel_type];
        let description = cl_image_desc {
            image_type: self.image_type,
            image_width: width,
            image_height: height,
            image_depth: depth,
            image_array_size: layers,
            image_row_pitch: 0,
            image_slice_pitch: 0,
            num_mip_levels: 0,
            num_samples: 0,
            buffer: buffer.id() as cl_mem,
        };
        let (format, description) = (format.as_ptr().cast(), (&raw const description).cast());
        // SAFETY: both structures are as in the headers, and there is no host pointer.
        unsafe {
            created(|status| {
                next().clCreateImage(context, flags, format, description, null(), status)
            })
        }
    }
}
