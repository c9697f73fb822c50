//! Copies of a launch's images, for the launch before it.
//!
//! NVIDIA's driver binds a kernel's images anew when they have changed, and counts that into the
//! launch. A program that filters frames or planes pays it every time.

use super::Bench;
use anyhow::Result;
use std::ptr::{null, null_mut};
use wavemeter_capture::{Image, Value};
use wavemeter_opencl::{Kernel, Memory, Owned, kind, next};

impl Bench {
    /// Calls `enqueue` while `kernel` has copies of its images, as far as there is room for them.
    pub(super) fn with_spare_images<T>(
        &self,
        kernel: Kernel<'_>,
        enqueue: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let (cl, queue, origin) = (next(), self.queue.get(), Image::ORIGIN.as_ptr());
        let arguments = (0..).zip(&self.stored.capture.arguments);
        let swapped = Vec::from_iter(arguments.filter_map(|(position, argument)| {
            let Value::Memory { memory, .. } = argument.value else {
                return None;
            };
            let (own, image) = self.image(memory)?;
            let create = || {
                self.create_image(&self.stored.capture.memory[memory], image)
                    .ok()
            };
            let spare = self.spares[memory].get_or_init(create).as_ref();
            Some((position, own, spare.map(Owned::<kind::Memory>::get)?, image))
        }));
        let set = |position, image: Memory<'_>| {
            let value = (&raw const image).cast();
            // SAFETY: the value is one handle, of an image that we keep alive.
            unsafe { cl.clSetKernelArg(kernel, position, size_of_val(&image), value) }.check()
        };
        for (position, own, spare, image) in &swapped {
            let (region, event) = (image.region.as_ptr(), null_mut());
            // SAFETY: both images have that region.
            unsafe {
                cl.clEnqueueCopyImage(
                    queue,
                    *own,
                    *spare,
                    origin,
                    origin,
                    region,
                    0,
                    null(),
                    event,
                )
            }
            .check()?;
            set(*position, *spare)?;
        }
        let enqueued = enqueue();
        (swapped.iter()).try_for_each(|(position, own, ..)| set(*position, *own))?;
        enqueued
    }
}
