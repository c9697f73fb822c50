//! Memory: what is allocated, when it really goes, and which host memory is pinned.

use super::hook::{Around, hook};
use crate::os;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::collections::BTreeMap;
use wavemeter_locks::{Mutex, RwLock, rank};
use wavemeter_opencl::sys::{CL_MEM_ALLOC_HOST_PTR, CL_MEM_COPY_HOST_PTR};
use wavemeter_opencl::{Context, Memory, Opaque};
use wavemeter_recording::{Call, CallDetail, Function, Traits};

/// From this size on, the C library may map new pages for an allocation.
const MAPPED_BYTES: u64 = 128 << 10;

thread_local! {
    /// The thread has allocated so much for a CPU device, and not waited since.
    static HAS_NEW_PAGES: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub struct Allocations {
    objects: Mutex<rank::MemoryObjects, Objects>,
    /// Memory that the runtime gave the program a pointer to, by address: SVM, and mappings. It is
    /// pinned, and a copy from anywhere else goes through a staging buffer.
    ranges: RwLock<rank::MemoryRanges, BTreeMap<usize, Range>>,
}

#[derive(Clone, Copy)]
struct Range {
    bytes: usize,
    /// How often it is mapped. 0 for an allocation.
    mappings: u32,
}

/// Buffers, images and pipes, by handle.
#[derive(Default)]
struct Objects(FxHashMap<usize, Object>);

struct Object {
    /// The program's, and one for each view.
    references: u32,
    storage: Storage,
}

#[derive(Clone, Copy)]
enum Storage {
    Own {
        bytes: u64,
    },
    /// A sub-buffer, or an image over a buffer.
    ViewOf(usize),
}

impl Objects {
    fn add(&mut self, handle: usize, storage: Storage) {
        if let Storage::ViewOf(parent) = storage {
            self.retain(parent);
        }
        let references = 1;
        self.0.insert(
            handle,
            Object {
                references,
                storage,
            },
        );
    }

    fn retain(&mut self, handle: usize) {
        self.0
            .entry(handle)
            .and_modify(|object| object.references += 1);
    }

    /// The handle and size of the allocation that this ends, if any.
    fn release(&mut self, handle: usize) -> Option<(usize, u64)> {
        let object = self.0.get_mut(&handle)?;
        object.references -= 1;
        if object.references > 0 {
            return None;
        }
        match self.0.remove(&handle)?.storage {
            Storage::Own { bytes } => Some((handle, bytes)),
            Storage::ViewOf(parent) => self.release(parent),
        }
    }
}

impl Allocations {
    pub fn is_pinned(&self, pointer: Opaque) -> bool {
        let ranges = self.ranges.read();
        let below = ranges.range(..=pointer.addr()).next_back();
        below.is_some_and(|(start, range)| pointer.addr() - start < range.bytes)
    }

    pub fn mapped(&self, pointer: Opaque, bytes: usize) {
        let mut ranges = self.ranges.write();
        let range = ranges
            .entry(pointer.addr())
            .or_insert(Range { bytes, mappings: 0 });
        (range.bytes, range.mappings) = (range.bytes.max(bytes), range.mappings + 1);
    }

    pub fn unmapped(&self, pointer: Opaque) {
        let at = pointer.addr();
        let is_last = |_: &usize, range: &mut Range| {
            range.mappings = range.mappings.saturating_sub(1);
            range.mappings == 0
        };
        self.ranges
            .write()
            .extract_if(at..=at, is_last)
            .for_each(drop);
    }
}

impl Around<'_> {
    fn allocated(&mut self, context: Context<'_>, subject: usize, bytes: u64, traits: Traits) {
        if let Some(record) = &mut self.record {
            record.detail.traits |= Traits::ALLOCATES | traits;
            (record.detail.subject, record.detail.bytes) = (subject as u64, bytes);
            if let Some(only) = context.only_device() {
                let device = self.tracer.device(only);
                record.detail.device = device.id;
                if device.is_cpu && bytes >= MAPPED_BYTES {
                    record.detail.others_system_ns = os::others_system_ns();
                    HAS_NEW_PAGES.set(true);
                }
            }
        }
    }

    /// The call has waited for the device. If the host ran ahead, that is when new pages faulted in.
    #[inline]
    pub(super) fn note_faults(&mut self) {
        if HAS_NEW_PAGES.get()
            && let Some(record) = self.record.as_mut().filter(|it| !it.is_skipped(self.end))
        {
            record.detail.others_system_ns = os::others_system_ns();
            HAS_NEW_PAGES.set(false);
        }
    }

    fn freed(&mut self, allocation: Option<(usize, u64)>) {
        self.matters(false);
        if let (Some(record), Some((subject, bytes))) = (&mut self.record, allocation) {
            record.detail.traits |= Traits::FREES;
            (record.detail.subject, record.detail.bytes) = (subject as u64, bytes);
        }
    }

    /// `memory` is null if the call failed.
    fn created(&mut self, context: Context<'_>, memory: Memory<'_>, flags: u64) {
        let Some(bytes) = (!memory.is_null()).then(|| memory.size().unwrap_or(0) as u64) else {
            return;
        };
        let parent = memory.parent().ok().filter(|parent| !parent.is_null());
        let storage = parent.map_or(Storage::Own { bytes }, |parent| {
            Storage::ViewOf(parent.id())
        });
        self.tracer.memory.objects.lock().add(memory.id(), storage);
        self.tracer.uploads.forget(memory.id());
        self.matters(parent.is_none());
        if parent.is_none() {
            let when = |flag, traits| {
                if flags & flag != 0 {
                    traits
                } else {
                    Traits::default()
                }
            };
            let traits = when(CL_MEM_COPY_HOST_PTR, Traits::UPLOADS)
                | when(CL_MEM_ALLOC_HOST_PTR, Traits::ON_HOST);
            self.allocated(context, memory.id(), bytes, traits);
        }
    }

    fn created_range(
        &mut self,
        context: Context<'_>,
        pointer: Opaque,
        bytes: usize,
        traits: Traits,
    ) {
        if !pointer.is_null() {
            let range = Range { bytes, mappings: 0 };
            self.tracer
                .memory
                .ranges
                .write()
                .insert(pointer.addr(), range);
            self.allocated(context, pointer.addr(), bytes as u64, traits);
        }
    }

    fn take_range(&self, pointer: Opaque) -> Option<(usize, u64)> {
        let range = self.tracer.memory.ranges.write().remove(&pointer.addr())?;
        Some((pointer.addr(), range.bytes as u64))
    }

    /// For a command that frees several. A record names one, so all but the first get their own.
    pub(super) fn freed_ranges(&mut self, pointers: &[Opaque]) {
        let freed = Vec::from_iter(pointers.iter().filter_map(|at| self.take_range(*at)));
        self.freed(freed.first().copied());
        let (Some(record), Some(recorder)) = (&self.record, self.tracer.session.recorder()) else {
            return;
        };
        let own = record.function;
        for &(subject, bytes) in freed.iter().skip(1) {
            let detail = CallDetail {
                traits: Traits::FREES | Traits::NESTED,
                subject: subject as u64,
                bytes,
                ..CallDetail::default()
            };
            recorder.call(
                &Call {
                    function: recorder.function(&Function::new(own.name, own.api, own.class)),
                    thread: record.caller.thread(),
                    correlation: self.tracer.session.ids.next(),
                    start: self.end,
                    end: self.end,
                    detail,
                },
                &[],
            );
        }
    }
}

hook!(
    clCreateBuffer, clCreateBufferWithProperties, clCreateBufferWithPropertiesINTEL, clCreateImage,
    clCreateImage2D, clCreateImage3D, clCreateImageWithProperties, clCreatePipe => {
    class: Allocation,
    after: |call, around, _, outcome| around.created(call.context, outcome.output, call.flags),
});

hook!(clCreateSubBuffer => {
    class: Allocation,
    after: |_, around, _, outcome| around.created(Context::NULL, outcome.output, 0),
});

// Their memory is the graphics API's.
hook!(
    clCreateFromGLBuffer, clCreateFromGLTexture, clCreateFromGLTexture2D, clCreateFromGLTexture3D,
    clCreateFromGLRenderbuffer, clCreateFromEGLImageKHR => {
    class: Allocation,
});

hook!(clRetainMemObject => {
    before: |call, around, _| around.tracer.memory.objects.lock().retain(call.memory.id()),
});

// Frees are counted before the call: after it, another thread may be given the same address.
hook!(clReleaseMemObject => {
    class: Allocation,
    before: |call, around, _| {
        let ended = around.tracer.memory.objects.lock().release(call.memory.id());
        ended.inspect(|(buffer, _)| around.tracer.uploads.forget(*buffer));
        around.freed(ended);
    },
});

hook!(clSVMFree => {
    class: Allocation,
    before: |call, around, _| around.freed(around.take_range(call.svm_pointer)),
});

hook!(clMemFreeINTEL, clMemBlockingFreeINTEL => {
    class: Allocation,
    before: |call, around, _| around.freed(around.take_range(call.ptr)),
});

hook!(clSVMAlloc, clDeviceMemAllocINTEL, clSharedMemAllocINTEL => {
    class: Allocation,
    after: |call, around, _, outcome| {
        around.created_range(call.context, outcome.output, call.size, Traits::default())
    },
});

hook!(clHostMemAllocINTEL => {
    class: Allocation,
    after: |call, around, _, outcome| {
        around.created_range(call.context, outcome.output, call.size, Traits::ON_HOST)
    },
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_goes_with_the_last_reference_of_the_last_view() {
        let mut objects = Objects::default();
        objects.add(1, Storage::Own { bytes: 64 });
        objects.add(2, Storage::ViewOf(1));
        objects.add(3, Storage::ViewOf(2));
        objects.retain(3);
        let ended = [1, 2, 3, 3, 3].map(|handle| objects.release(handle));
        assert_eq!(ended, [None, None, None, Some((1, 64)), None]);
    }

    #[test]
    fn memory_is_pinned_while_any_mapping_of_it_lasts() {
        let (memory, at) = (Allocations::default(), std::ptr::without_provenance);
        memory.mapped(at(100), 8);
        memory.mapped(at(100), 4);
        memory.unmapped(at(100));
        let pinned = [99, 100, 107, 108].map(|address| memory.is_pinned(at(address)));
        assert_eq!(pinned, [false, true, true, false]);
        memory.unmapped(at(100));
        assert!(!memory.is_pinned(at(100)));
    }
}
