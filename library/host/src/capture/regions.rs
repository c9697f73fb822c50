//! The memory that a launch can reach through its arguments, and commands that copy it.

use std::ops::Range;
use wavemeter_capture::objects::{create_buffer, enqueued};
use wavemeter_capture::{Image, Storage, Value, info};
use wavemeter_opencl::sys::*;
use wavemeter_opencl::{Event, Memory, Opaque, Owned, Queue, Status, kind, next, wait_list};

/// Why a launch cannot be replayed, as a clause that follows the kernel's name and a colon.
#[derive(Debug)]
pub struct Refusal(pub String);

impl From<&str> for Refusal {
    fn from(cause: &str) -> Self {
        Self(cause.into())
    }
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        Self(format!(
            "the runtime answered {status} when asked for its memory"
        ))
    }
}

pub enum Object {
    Buffer(Owned<kind::Memory>),
    Image(Owned<kind::Memory>, Image),
    /// The address of a whole allocation.
    Svm(usize),
}

/// What one argument names. A sub-buffer is read through its own handle, since other queues may
/// be writing to the rest of its parent.
pub struct View {
    pub object: Object,
    /// Its `cl_mem_flags`.
    pub flags: u64,
    /// Equal for views that may overlap, and `bytes` is where this one lies in that.
    root: usize,
    pub bytes: Range<usize>,
    /// How far into it an SVM argument points.
    skipped: usize,
}

/// Views that overlap. They are in order of their start, and none lies within another.
pub struct Region {
    pub bytes: Range<usize>,
    pub views: Vec<View>,
}

#[derive(Default)]
pub struct Reach {
    /// [`Value::Memory`] gives a position in `regions`.
    pub arguments: Vec<Value>,
    pub regions: Vec<Region>,
    /// Until they are merged: each view, with the position of its argument.
    views: Vec<(Option<usize>, View)>,
}

impl Reach {
    /// The handles of its images, in the order of their arguments.
    pub(super) fn images(&self) -> Vec<usize> {
        let views = self.regions.iter().flat_map(|region| &region.views);
        Vec::from_iter(views.filter_map(|view| match &view.object {
            Object::Image(image, _) => Some(image.get().id()),
            _ => None,
        }))
    }

    pub(super) fn add_plain(&mut self, value: Value) {
        self.arguments.push(value);
    }

    pub(super) fn add(&mut self, view: View) {
        self.views.push((Some(self.arguments.len()), view));
        self.arguments.push(Value::Local { size: 0 });
    }

    pub(super) fn add_indirect(&mut self, view: View) {
        self.views.push((None, view));
    }

    /// Joins the views into regions, and points the arguments at those.
    pub(super) fn merged(mut self) -> Self {
        let mut views = std::mem::take(&mut self.views);
        // A root's first argument decides its place, so that regions come in a repeatable order.
        let roots = Vec::from_iter(views.iter().map(|(_, view)| view.root));
        views.sort_by_key(|(_, view)| {
            let place = roots.iter().position(|root| *root == view.root);
            (place, view.bytes.start, std::cmp::Reverse(view.bytes.end))
        });
        for (position, view) in views {
            let overlaps = |last: &Region| {
                last.views[0].root == view.root && view.bytes.start < last.bytes.end
            };
            if !self.regions.last().is_some_and(overlaps) {
                let (bytes, views) = (view.bytes.start..view.bytes.start, Vec::new());
                self.regions.push(Region { bytes, views });
            }
            let memory = self.regions.len() - 1;
            let region = &mut self.regions[memory];
            if let Some(position) = position {
                self.arguments[position] = Value::Memory {
                    memory,
                    offset: view.bytes.start - region.bytes.start + view.skipped,
                    size: view.bytes.len() - view.skipped,
                };
            }
            // The region may be written if any of its views may.
            if view.flags & CL_MEM_READ_ONLY == 0 {
                (region.views.iter_mut()).for_each(|other| other.flags &= !CL_MEM_READ_ONLY);
            }
            if view.bytes.end > region.bytes.end {
                region.bytes.end = view.bytes.end;
                region.views.push(view);
            }
        }
        self
    }
}

impl Region {
    pub fn storage(&self) -> Storage {
        match self.views[0].object {
            Object::Buffer(_) => Storage::Buffer,
            Object::Image(_, image) => Storage::Image(image),
            Object::Svm(_) => Storage::Svm,
        }
    }
}

impl View {
    pub(super) fn svm(allocation: Range<usize>, flags: u64, pointer: usize) -> Self {
        Self {
            object: Object::Svm(allocation.start),
            flags,
            root: allocation.start,
            bytes: 0..allocation.len(),
            skipped: pointer - allocation.start,
        }
    }

    pub(super) fn of(memory: Memory<'_>) -> Result<Self, Refusal> {
        let (object, root, bytes) = match info!(u32, clGetMemObjectInfo(memory, CL_MEM_TYPE))? {
            CL_MEM_OBJECT_BUFFER => {
                let parent = memory.parent().ok().filter(|parent| !parent.is_null());
                let start = info!(usize, clGetMemObjectInfo(memory, CL_MEM_OFFSET)).unwrap_or(0);
                let bytes = start..start + memory.size()?;
                let root = parent.unwrap_or(memory);
                (Object::Buffer(memory.retain()), root, bytes)
            }
            image_type => {
                let count = |name| info!(u32, clGetImageInfo(memory, name)).unwrap_or(0);
                if count(CL_IMAGE_NUM_MIP_LEVELS) > 1 || count(CL_IMAGE_NUM_SAMPLES) > 1 {
                    return Err("it uses a mipmapped or multisampled image".into());
                }
                let image = Image::of(memory, image_type)?;
                let size = image.size().ok_or(Status::CL_INVALID_IMAGE_SIZE)?;
                (Object::Image(memory.retain(), image), memory, 0..size)
            }
        };
        Ok(Self {
            object,
            flags: info!(u64, clGetMemObjectInfo(memory, CL_MEM_FLAGS))?,
            root: root.id(),
            bytes,
            skipped: 0,
        })
    }

    /// Enqueues a copy to the host, and does not wait for it.
    ///
    /// # Safety
    /// `host` has room for the view until the command has ended.
    pub unsafe fn read(
        &self,
        queue: Queue<'_>,
        host: Opaque,
        waits: &[Event<'_>],
    ) -> Result<Owned<kind::Event>, Status> {
        let ((count, list), size, cl) = (wait_list(waits), self.bytes.len(), next());
        let origin = Image::ORIGIN.as_ptr();
        let may_read = self.flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY) == 0;
        // SAFETY: the caller's promise. A command keeps the objects that it uses alive.
        unsafe {
            let read = |buffer: Memory<'_>, waits: &[Event<'_>]| {
                let (count, list) = wait_list(waits);
                enqueued(|event| {
                    cl.clEnqueueReadBuffer(queue, buffer, 0, 0, size, host, count, list, event)
                })
            };
            match &self.object {
                Object::Buffer(buffer) if may_read => read(buffer.get(), waits),
                Object::Image(object, image) if may_read => enqueued(|event| {
                    let (object, region) = (object.get(), image.region.as_ptr());
                    cl.clEnqueueReadImage(
                        queue, object, 0, origin, region, 0, 0, host, count, list, event,
                    )
                }),
                Object::Svm(address) => enqueued(|event| {
                    let svm = *address as Opaque;
                    cl.clEnqueueSVMMemcpy(queue, 0, host, svm, size, count, list, event)
                }),
                // The host may not read it, but the device may copy it to a buffer of ours.
                Object::Buffer(object) | Object::Image(object, _) => {
                    let copy = create_buffer(queue.context()?, CL_MEM_READ_WRITE, size)?;
                    let (from, to) = (object.get(), copy.get());
                    let copied = enqueued(|event| match &self.object {
                        Object::Image(_, image) => {
                            let region = image.region.as_ptr();
                            cl.clEnqueueCopyImageToBuffer(
                                queue, from, to, origin, region, 0, count, list, event,
                            )
                        }
                        _ => {
                            cl.clEnqueueCopyBuffer(queue, from, to, 0, 0, size, count, list, event)
                        }
                    })?;
                    read(to, &[copied.get()])
                }
            }
        }
    }
}
