//! What the process knows of its kernel objects. Each queue keeps a copy: see [`super::launched`].

use super::Tracer;
use super::device::KnownDevice;
use super::hook::hook;
use super::programs::hash;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use wavemeter_locks::{Mutex, rank};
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
    /// The sizes of each kernel's local arguments, with their positions. A buffer that was null
    /// has no size.
    local_arguments: Mutex<rank::LocalArguments, FxHashMap<usize, LocalArguments>>,
}

type LocalArguments = Vec<(u32, Option<usize>)>;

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
        let all = self.shard(kernel).local_arguments.lock();
        let sizes = all.get(&kernel.id()).into_iter().flatten();
        let total = sizes.fold(0, |total: usize, (_, size)| {
            total.saturating_add(size.unwrap_or(0))
        });
        total.try_into().unwrap_or(u32::MAX)
    }

    #[inline]
    fn shard(&self, kernel: Kernel<'_>) -> &Shard {
        &self.shards[super::spread(kernel.id(), SHARD_BITS)]
    }

    /// `kernel` is new, and has the arguments of `original`.
    fn created(&self, kernel: Kernel<'_>, original: Option<Kernel<'_>>) {
        let of = |kernel: Kernel<'_>| {
            let all = self.shard(kernel).local_arguments.lock();
            all.get(&kernel.id()).cloned()
        };
        let (inherited, shard) = (original.and_then(of), self.shard(kernel));
        let mut all = shard.local_arguments.lock();
        match inherited {
            Some(arguments) => drop(all.insert(kernel.id(), arguments)),
            None => all.get_mut(&kernel.id()).into_iter().for_each(Vec::clear),
        }
        shard.version.fetch_add(1, Ordering::Release);
    }

    fn knows_argument(&self, kernel: Kernel<'_>, position: u32) -> bool {
        let all = self.shard(kernel).local_arguments.lock();
        let mut arguments = all.get(&kernel.id()).into_iter().flatten();
        arguments.any(|(other, _)| *other == position)
    }

    /// An argument was set without a value. `is_local` counts only the first time.
    fn set_local_argument(&self, kernel: Kernel<'_>, position: u32, size: usize, is_local: bool) {
        let shard = self.shard(kernel);
        let mut all = shard.local_arguments.lock();
        let arguments = all.entry(kernel.id()).or_default();
        match arguments.iter_mut().find(|(other, _)| *other == position) {
            Some((_, Some(old))) if *old != size => *old = size,
            Some(_) => return,
            None => arguments.push((position, is_local.then_some(size))),
        }
        shard.version.fetch_add(1, Ordering::Release);
    }
}

impl Tracer {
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
    after: |call, around, _, outcome| {
        around.tracer.kernels.created(outcome.output, None);
        if !outcome.output.is_null() {
            let program = around.tracer.programs.identity(call.program);
            around.made(outcome.output.id(), hash((program, call.kernel_name.get())));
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
                around.tracer.kernels.created(*kernel, None);
            }
        }
    },
});

hook!(clCloneKernel => {
    after: |call, around, _, outcome| {
        around.tracer.kernels.created(outcome.output, Some(call.source_kernel))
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
    short: |call, _, _| !call.arg_value.is_null(), true,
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
        kernels.created(clone, Some(kernel));
        kernels.created(kernel, None);
        assert_ne!(kernels.version(kernel), version);
        assert_eq!(
            [kernel, clone].map(|it| kernels.local_argument_bytes(it)),
            [0, 1024]
        );
    }
}
