//! A capture's memory on a device, with guard bytes around each buffer.

use super::build::create_kernel;
use super::{Build, device};
use crate::store::Stored;
use anyhow::{Context as _, Result, anyhow, ensure};
use std::cell::OnceCell;
use std::collections::hash_map::{Entry, HashMap};
use std::ptr::{null, null_mut};
use wavemeter_capture::objects::{create_buffer, created, enqueued};
use wavemeter_capture::{Image, Memory, Storage, Value, info};
use wavemeter_opencl::sys::*;
use wavemeter_opencl::{Device, Kernel, Opaque, Owned, Status, kind, next};

/// The bytes on each side of a buffer. It is a multiple of any device's alignment.
const GUARD: usize = 64 << 10;
/// What a guard holds. As a float or a double it is a NaN, which spoils any sum that reads it.
static FILLING: [u8; GUARD] = [0xFF; GUARD];

enum Placed {
    /// With its guards.
    Buffer(Owned<kind::Memory>),
    Svm(Opaque),
    Image(Owned<kind::Memory>, Image),
}

pub struct Bench {
    pub stored: Stored,
    pub device: Device<'static>,
    pub is_original_device: bool,
    pub context: Owned<kind::Context>,
    pub queue: Owned<kind::Queue>,
    /// The memory before the launch.
    pub inputs: Vec<Vec<u8>>,
    placed: Vec<Placed>,
    /// A copy of each input on the device, once it has had to be restored and if there is room.
    copies: Vec<OnceCell<Option<Owned<kind::Memory>>>>,
    /// A second object for each image, once one has been wanted and if there is room.
    pub(super) spares: Vec<OnceCell<Option<Owned<kind::Memory>>>>,
    /// The sub-buffer for each memory, offset and size.
    views: HashMap<[usize; 3], Owned<kind::Memory>>,
    samplers: Vec<Owned<kind::Sampler>>,
    /// By the JSON of their build.
    kernels: HashMap<String, Owned<kind::Kernel>>,
}

impl Bench {
    /// It holds no memory until [`Self::load`].
    pub fn new(stored: Stored, device: Option<usize>) -> Result<Self> {
        let device = device::choose(device, &stored.capture.device)?;
        let context = device.create_context().context("cannot open the device")?;
        Ok(Self {
            queue: context
                .get()
                .create_queue(device, CL_QUEUE_PROFILING_ENABLE)?,
            copies: vec![OnceCell::new(); stored.capture.memory.len()],
            spares: vec![OnceCell::new(); stored.capture.memory.len()],
            is_original_device: device.name()? == stored.capture.device,
            stored,
            device,
            context,
            inputs: Vec::new(),
            placed: Vec::new(),
            views: HashMap::new(),
            samplers: Vec::new(),
            kernels: HashMap::new(),
        })
    }

    fn load(&mut self) -> Result<()> {
        for at in self.placed.len()..self.stored.capture.memory.len() {
            let memory = &self.stored.capture.memory[at];
            self.inputs
                .push(self.stored.read_memory(&memory.before, memory.size)?);
            let placed = self.place(memory);
            let cannot = || format!("this device cannot hold {}", self.stored.memory_name(at));
            self.placed.push(placed.with_context(cannot)?);
            self.write(at, &self.inputs[at])?;
            for offset in self.guards(at) {
                // SAFETY: a write only reads the host's bytes.
                unsafe { self.transfer(at, offset, FILLING.as_ptr().cast(), GUARD, true) }?;
            }
        }
        Ok(())
    }

    fn place(&self, memory: &Memory) -> Result<Placed> {
        let (context, guarded) = (self.context.get(), memory.size + 2 * GUARD);
        // A GPU reaches the host's memory over its bus, and the replay should take as long.
        let on_host = memory.flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR) != 0;
        let flags = if on_host && self.is_original_device {
            CL_MEM_ALLOC_HOST_PTR
        } else {
            0
        };
        Ok(match memory.storage {
            Storage::Buffer => Placed::Buffer(create_buffer(context, flags, guarded)?),
            Storage::Svm => {
                // SAFETY: the context is alive. The allocation lasts as long as the process.
                let address = unsafe { next().clSVMAlloc(context, CL_MEM_READ_WRITE, guarded, 0) };
                ensure!(
                    !address.is_null(),
                    "it lacks shared virtual memory, or that much of it"
                );
                Placed::Svm(address)
            }
            Storage::Image(image) => Placed::Image(self.create_image(memory, image)?, image),
        })
    }

    pub(super) fn create_image(
        &self,
        memory: &Memory,
        image: Image,
    ) -> Result<Owned<kind::Memory>> {
        let context = self.context.get();
        let access = memory.flags & (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY);
        let needs_buffer = image.image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER;
        let buffer = needs_buffer.then(|| create_buffer(context, 0, memory.size));
        let buffer = buffer.transpose()?;
        let buffer = buffer.as_ref().map(Owned::get).unwrap_or_default();
        Ok(image.create(context, access, buffer)?)
    }

    pub(super) fn image(&self, at: usize) -> Option<(wavemeter_opencl::Memory<'_>, Image)> {
        match &self.placed[at] {
            Placed::Image(handle, image) => Some((handle.get(), *image)),
            _ => None,
        }
    }

    /// Where the guards of a memory begin, from the start of its allocation.
    fn guards(&self, at: usize) -> Vec<usize> {
        match self.placed[at] {
            Placed::Image(..) => Vec::new(),
            _ => vec![0, GUARD + self.inputs[at].len()],
        }
    }

    /// Copies between the host and an allocation, and waits. An image is copied whole.
    ///
    /// # Safety
    /// `host` has `size` bytes, which are all of an image's.
    unsafe fn transfer(
        &self,
        at: usize,
        offset: usize,
        host: Opaque,
        size: usize,
        writes: bool,
    ) -> Result<()> {
        let (cl, queue, origin) = (next(), self.queue.get(), Image::ORIGIN.as_ptr());
        let (waits, event) = (null(), null_mut());
        // SAFETY: the caller's promise, and callers stay within the allocation.
        let status = unsafe {
            match (&self.placed[at], writes) {
                (Placed::Buffer(it), true) => {
                    cl.clEnqueueWriteBuffer(queue, it.get(), 1, offset, size, host, 0, waits, event)
                }
                (Placed::Buffer(it), false) => {
                    cl.clEnqueueReadBuffer(queue, it.get(), 1, offset, size, host, 0, waits, event)
                }
                (Placed::Svm(it), true) => cl.clEnqueueSVMMemcpy(
                    queue,
                    1,
                    it.byte_add(offset),
                    host,
                    size,
                    0,
                    waits,
                    event,
                ),
                (Placed::Svm(it), false) => cl.clEnqueueSVMMemcpy(
                    queue,
                    1,
                    host,
                    it.byte_add(offset),
                    size,
                    0,
                    waits,
                    event,
                ),
                (Placed::Image(it, image), true) => cl.clEnqueueWriteImage(
                    queue,
                    it.get(),
                    1,
                    origin,
                    image.region.as_ptr(),
                    0,
                    0,
                    host,
                    0,
                    waits,
                    event,
                ),
                (Placed::Image(it, image), false) => cl.clEnqueueReadImage(
                    queue,
                    it.get(),
                    1,
                    origin,
                    image.region.as_ptr(),
                    0,
                    0,
                    host,
                    0,
                    waits,
                    event,
                ),
            }
        };
        status.check().context("the device failed")
    }

    pub fn write(&self, at: usize, bytes: &[u8]) -> Result<()> {
        assert_eq!(bytes.len(), self.inputs[at].len());
        // SAFETY: the size is that of the memory.
        unsafe { self.transfer(at, GUARD, bytes.as_ptr().cast(), bytes.len(), true) }
    }

    /// Enqueues what puts the input back. A copy on the device is quicker than an upload, and lets
    /// the kernel follow at once, as it follows other work in a program.
    pub fn restore(&self, at: usize) -> Result<()> {
        let (input, cl, queue) = (&self.inputs[at], next(), self.queue.get());
        let (size, host) = (input.len(), input.as_ptr().cast());
        let (waits, event, origin) = (null(), null_mut(), Image::ORIGIN.as_ptr());
        let upload = || {
            let copy = create_buffer(self.context.get(), 0, size).ok()?;
            // SAFETY: it has room for the input, and the upload waits.
            let status = unsafe {
                cl.clEnqueueWriteBuffer(queue, copy.get(), 1, 0, size, host, 0, null(), null_mut())
            };
            status.is_ok().then_some(copy)
        };
        let copy = || self.copies[at].get_or_init(upload).as_ref().map(Owned::get);
        // SAFETY: the copy has the size of what it restores.
        let copied = unsafe {
            match &self.placed[at] {
                Placed::Buffer(to) => copy().map(|from| {
                    cl.clEnqueueCopyBuffer(queue, from, to.get(), 0, GUARD, size, 0, waits, event)
                }),
                Placed::Image(to, image) => copy().map(|from| {
                    let (to, region) = (to.get(), image.region.as_ptr());
                    cl.clEnqueueCopyBufferToImage(
                        queue, from, to, 0, origin, region, 0, waits, event,
                    )
                }),
                Placed::Svm(_) => None,
            }
        };
        match copied.is_some_and(Status::is_ok) {
            true => Ok(()),
            false => self.write(at, input),
        }
    }

    pub fn read(&self, at: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0u8; self.inputs[at].len()];
        // SAFETY: the size is that of the memory.
        unsafe { self.transfer(at, GUARD, bytes.as_mut_ptr().cast(), bytes.len(), false) }?;
        Ok(bytes)
    }

    /// The guard bytes that have been written, as a memory and a place. They are filled again.
    pub fn overruns(&self) -> Result<Vec<(usize, usize)>> {
        let (mut overruns, mut guard) = (Vec::new(), vec![0u8; GUARD]);
        for at in 0..self.placed.len() {
            for offset in self.guards(at) {
                // SAFETY: both have a guard's size.
                unsafe {
                    self.transfer(at, offset, guard.as_mut_ptr().cast(), GUARD, false)?;
                    if guard != FILLING {
                        let written = crate::compare::differing(&guard, &FILLING, 8);
                        overruns.extend(written.map(|word| (at, offset + 8 * word)));
                        self.transfer(at, offset, FILLING.as_ptr().cast(), GUARD, true)?;
                    }
                }
            }
        }
        Ok(overruns)
    }

    /// The captured kernel of `build`, with its arguments set.
    pub fn kernel(&mut self, build: &Build) -> Result<Owned<kind::Kernel>> {
        self.load()?;
        let key = serde_json::to_string(build)?;
        if let Some(kernel) = self.kernels.get(&key) {
            return Ok(kernel.clone());
        }
        let kernel = create_kernel(&self.build(build)?, &self.stored.capture.kernel)?;
        let arguments = self.stored.capture.arguments.clone();
        let (has, had) = (
            info!(u32, clGetKernelInfo(kernel.get(), CL_KERNEL_NUM_ARGS))?,
            arguments.len(),
        );
        ensure!(
            has as usize == had,
            "it has {has} parameters, and the capture has {had} arguments"
        );
        for (position, argument) in (0..).zip(arguments) {
            let set = self.set(kernel.get(), position, &argument.value);
            set.with_context(|| format!("it does not take argument {position}"))?;
        }
        self.kernels.insert(key, kernel.clone());
        Ok(kernel)
    }

    fn set(&mut self, kernel: Kernel<'_>, position: u32, value: &Value) -> Result<()> {
        let cl = next();
        // SAFETY: each value has the size that is given with it, and we keep every object alive.
        let status = unsafe {
            let set = |size, value| cl.clSetKernelArg(kernel, position, size, value);
            let set_handle = |id: usize| set(size_of_val(&id), (&raw const id).cast());
            match *value {
                Value::Bytes { ref bytes } => set(bytes.len(), bytes.as_ptr().cast()),
                Value::Local { size } => set(size, null()),
                Value::Sampler {
                    normalized,
                    addressing,
                    filter,
                } => {
                    let context = self.context.get();
                    let sampler = created(|status| {
                        cl.clCreateSampler(context, normalized, addressing, filter, status)
                    })?;
                    set_handle(self.samplers.push_mut(sampler).get().id())
                }
                Value::Memory {
                    memory,
                    offset,
                    size,
                } => match &self.placed[memory] {
                    Placed::Image(image, _) => set_handle(image.get().id()),
                    Placed::Svm(address) => cl.clSetKernelArgSVMPointer(
                        kernel,
                        position,
                        address.byte_add(GUARD + offset),
                    ),
                    Placed::Buffer(buffer) => {
                        let view = match self.views.entry([memory, offset, size]) {
                            Entry::Occupied(known) => known.into_mut(),
                            Entry::Vacant(new) => {
                                new.insert(sub_buffer(buffer, GUARD + offset, size)?)
                            }
                        };
                        set_handle(view.get().id())
                    }
                },
            }
        };
        Ok(status.check()?)
    }

    /// Enqueues the captured launch, with this kernel and group size.
    pub fn enqueue(
        &self,
        kernel: Kernel<'_>,
        group: Option<&[usize]>,
    ) -> Result<Owned<kind::Event>> {
        let (capture, queue) = (&self.stored.capture, self.queue.get());
        let dimensions = capture.global.len();
        assert!(group.is_none_or(|group| group.len() == dimensions));
        let (offset, global) = (capture.offset.as_ptr(), capture.global.as_ptr());
        let group = group.map_or(null(), <[_]>::as_ptr);
        // SAFETY: each list has that many sizes.
        let event = unsafe {
            enqueued(|event| {
                next().clEnqueueNDRangeKernel(
                    queue,
                    kernel,
                    dimensions as u32,
                    offset,
                    global,
                    group,
                    0,
                    null(),
                    event,
                )
            })
        };
        let event = event.map_err(|status| match status {
            Status::CL_INVALID_WORK_GROUP_SIZE | Status::CL_INVALID_WORK_ITEM_SIZE => anyhow!(
                "the group must divide the grid, and suit the kernel and the device ({status})"
            ),
            _ => anyhow!("the launch was refused with {status}"),
        })?;
        queue.flush()?;
        Ok(event)
    }
}

fn sub_buffer(
    buffer: &Owned<kind::Memory>,
    origin: usize,
    size: usize,
) -> Result<Owned<kind::Memory>> {
    let region = [origin, size];
    let (kind, region) = (CL_BUFFER_CREATE_TYPE_REGION, region.as_ptr().cast());
    // SAFETY: a region is an origin and a size.
    let view = unsafe {
        created(|status| next().clCreateSubBuffer(buffer.get(), 0, kind, region, status))
    };
    view.map_err(|status| match status {
        Status::CL_MISALIGNED_SUB_BUFFER_OFFSET => {
            anyhow!("it overlaps another at an offset that this device does not allow")
        }
        _ => status.into(),
    })
}
