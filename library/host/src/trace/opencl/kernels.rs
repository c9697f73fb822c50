//! What the process knows of its kernel objects. Each queue keeps a copy: see [`super::launched`].

use super::Tracer;
use super::device::KnownDevice;
use super::hook::hook;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::calls::clCreateKernel;
use wavemeter_opencl::sys::*;
use wavemeter_opencl::{Device, Kernel};
use wavemeter_recording::{DeviceId, KernelProperties, NameId};

const SHARD_BITS: u32 = 6;

pub struct Kernels {
    shards: [Shard; 1 << SHARD_BITS],
    /// By name, program and device.
    launched: Mutex<rank::LaunchedKernels, FxHashSet<(NameId, u64, DeviceId)>>,
}

/// Some of the handles. Threads that work with different kernels seldom share one.
#[derive(Default)]
#[repr(align(64))]
struct Shard {
    /// Changes when a handle comes to mean another kernel, or its local arguments change.
    version: AtomicU64,
    objects: Mutex<rank::KernelObjects, FxHashMap<usize, Object>>,
}

#[derive(Clone, Default, PartialEq)]
struct Object {
    /// A hash of its program and name, if those are known.
    subject: Option<u64>,
    /// The sizes of its local arguments, with their positions. A buffer that was null has no size.
    local_arguments: Vec<(u32, Option<usize>)>,
}

impl Default for Kernels {
    fn default() -> Self {
        Self {
            shards: std::array::from_fn(|_| Shard::default()),
            launched: Mutex::default(),
        }
    }
}

impl Kernels {
    /// A copy of what is known of `kernel` holds while this stays the same.
    #[inline]
    pub fn version(&self, kernel: Kernel<'_>) -> u64 {
        self.shard(kernel).version.load(Ordering::Acquire)
    }

    pub fn local_argument_bytes(&self, kernel: Kernel<'_>) -> u32 {
        let all = self.shard(kernel).objects.lock();
        let sizes = (all.get(&kernel.id()).into_iter()).flat_map(|it| &it.local_arguments);
        let total = sizes.fold(0, |total: usize, (_, size)| {
            total.saturating_add(size.unwrap_or(0))
        });
        total.try_into().unwrap_or(u32::MAX)
    }

    #[inline]
    fn shard(&self, kernel: Kernel<'_>) -> &Shard {
        &self.shards[super::spread(kernel.id(), SHARD_BITS)]
    }

    /// A library that makes a kernel for each launch mostly gets the same address for it. What is
    /// known of the handle then still holds.
    fn created(&self, kernel: Kernel<'_>, object: Object) {
        let shard = self.shard(kernel);
        let mut all = shard.objects.lock();
        let known = all.entry(kernel.id()).or_default();
        if object.subject.is_none() || *known != object {
            *known = object;
            shard.version.fetch_add(1, Ordering::Release);
        }
    }

    fn cloned(&self, kernel: Kernel<'_>, original: Kernel<'_>) {
        let object = self
            .shard(original)
            .objects
            .lock()
            .get(&original.id())
            .cloned();
        self.created(kernel, object.unwrap_or_default());
    }

    fn knows_argument(&self, kernel: Kernel<'_>, position: u32) -> bool {
        let all = self.shard(kernel).objects.lock();
        let mut arguments = (all.get(&kernel.id()).into_iter()).flat_map(|it| &it.local_arguments);
        arguments.any(|(other, _)| *other == position)
    }

    /// An argument was set without a value. `is_local` counts only the first time.
    fn set_local_argument(&self, kernel: Kernel<'_>, position: u32, size: usize, is_local: bool) {
        let shard = self.shard(kernel);
        let mut all = shard.objects.lock();
        let arguments = &mut all.entry(kernel.id()).or_default().local_arguments;
        match arguments.iter_mut().find(|(other, _)| *other == position) {
            Some((_, Some(old))) if *old != size => *old = size,
            Some(_) => return,
            None => arguments.push((position, is_local.then_some(size))),
        }
        shard.version.fetch_add(1, Ordering::Release);
    }
}

impl Tracer {
    /// Notes the new `kernel`, and returns what records call it.
    fn named_kernel(&self, call: clCreateKernel<'_>, kernel: Kernel<'_>) -> u64 {
        let program = self.programs.identity(call.program);
        let subject = FxBuildHasher.hash_one((program, call.kernel_name.get()));
        let object = Object {
            subject: (program != 0).then_some(subject),
            ..Object::default()
        };
        self.kernels.created(kernel, object);
        subject
    }

    /// Records what the runtime says of a kernel at its first launch on a device, and says whether
    /// this is that launch.
    pub(super) fn describe_kernel(
        &self,
        kernel: Kernel<'_>,
        (name, program): (NameId, u64),
        device: (Device<'_>, &KnownDevice),
    ) -> bool {
        let is_first = self
            .kernels
            .launched
            .lock()
            .insert((name, program, device.1.id));
        if let Some(recorder) = self.session.recorder().filter(|_| is_first) {
            let mut record = KernelProperties::default();
            (record.name, record.program, record.device) = (name, program, device.1.id);
            for (property, query) in [
                ("CL_KERNEL_WORK_GROUP_SIZE", CL_KERNEL_WORK_GROUP_SIZE),
                (
                    "CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE",
                    CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
                ),
                ("CL_KERNEL_PRIVATE_MEM_SIZE", CL_KERNEL_PRIVATE_MEM_SIZE),
                ("CL_KERNEL_LOCAL_MEM_SIZE", CL_KERNEL_LOCAL_MEM_SIZE),
            ] {
                let Ok(mut value) = kernel.on_device::<u64>(device.0, query) else {
                    continue;
                };
                // The answer includes the arguments, which each launch records for itself.
                if query == CL_KERNEL_LOCAL_MEM_SIZE {
                    value = value.saturating_sub(self.kernels.local_argument_bytes(kernel).into());
                }
                record.properties.push((property.into(), value));
            }
            recorder.kernel_properties(&record);
        }
        is_first
    }
}

// Some runtimes compile here.
hook!(clCreateKernel => {
    class: Build,
    short: |call, tracer, _| true, |kernel| {
        tracer.lifetimes.add(kernel.id(), tracer.named_kernel(call, kernel));
        true
    },
    after: |call, around, _, outcome| {
        if !outcome.output.is_null() {
            around.made(outcome.output.id(), around.tracer.named_kernel(call, outcome.output));
        }
    },
});

hook!(clCreateKernelsInProgram => {
    class: Build,
    state: u32,
    before: |call, _, count| {
        if call.num_kernels_ret.is_null() && !call.kernels.is_null() {
            call.num_kernels_ret = count;
        }
    },
    // SAFETY: after a success, the runtime has stored the count and that many kernels.
    after: |call, around, count, outcome| unsafe {
        around.matters(false);
        if outcome.output.is_ok() {
            let count = *call.num_kernels_ret.as_ref().unwrap_or(count);
            let kernels = wavemeter_opencl::list(count.min(call.num_kernels), call.kernels);
            for kernel in kernels.unwrap_or_default() {
                around.tracer.kernels.created(*kernel, Object::default());
            }
        }
    },
});

hook!(clCloneKernel => {
    after: |call, around, _, outcome| {
        around.tracer.kernels.cloned(outcome.output, call.source_kernel)
    },
});

/// What the runtime says that `kernel` needs, its local arguments included.
#[cold]
fn local_bytes(kernel: Kernel<'_>) -> Option<u64> {
    let devices = kernel.program().ok()?.devices().ok()?;
    let mut answers = devices
        .iter()
        .map(|device| kernel.on_device(*device, CL_KERNEL_LOCAL_MEM_SIZE));
    answers.find_map(Result::ok)
}

// Setting arguments is part of what a launch costs. A null buffer is passed in the same way as local
// memory of a pointer's size, so the two are told apart by whether the kernel then needs more.
hook!(clSetKernelArg => {
    class: Launch,
    state: Option<u64>,
    short: |call, _, _| !call.arg_value.is_null(), |_| true,
    before: |call, around, needed| {
        if call.arg_value.is_null()
            && call.arg_size == size_of::<cl_mem>()
            && !around.tracer.kernels.knows_argument(call.kernel, call.arg_index)
        {
            *needed = local_bytes(call.kernel);
        }
    },
    after: |call, around, needed, outcome| {
        if call.arg_value.is_null() && outcome.output.is_ok() {
            let is_local = call.arg_size != size_of::<cl_mem>()
                || needed.is_some_and(|before| local_bytes(call.kernel) > Some(before));
            let kernels = &around.tracer.kernels;
            kernels.set_local_argument(call.kernel, call.arg_index, call.arg_size, is_local)
        }
    },
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_arguments_add_up_pass_to_clones_and_end_with_the_kernel() {
        // SAFETY: the handles are only keys here.
        let [kernel, clone] = [8, 16].map(|id| unsafe { Kernel::from_id(id) });
        let kernels = Kernels::default();
        for (position, size) in [(0, 100), (2, 1000), (0, 24), (1, 8)] {
            kernels.set_local_argument(kernel, position, size, position != 1);
        }
        let version = kernels.version(kernel);
        kernels.set_local_argument(kernel, 2, 1000, false);
        assert_eq!(kernels.version(kernel), version);
        kernels.cloned(clone, kernel);
        kernels.created(kernel, Object::default());
        assert_ne!(kernels.version(kernel), version);
        assert_eq!(
            [kernel, clone].map(|it| kernels.local_argument_bytes(it)),
            [0, 1024]
        );
    }

    #[test]
    fn only_the_same_kernel_at_the_same_address_keeps_its_version() {
        // SAFETY: the handle is only a key here.
        let (kernel, kernels) = (unsafe { Kernel::from_id(8) }, Kernels::default());
        let versions = [Some(1), Some(1), Some(2), None, None].map(|subject| {
            let local_arguments = Vec::new();
            kernels.created(
                kernel,
                Object {
                    subject,
                    local_arguments,
                },
            );
            kernels.version(kernel)
        });
        assert_eq!(versions, [1, 1, 2, 3, 4]);
    }
}
