//! The arguments that each kernel has now, and the objects that they may name.

use super::Shadow;
use super::regions::{Reach, Refusal, View};
use super::shims::{bytes, shims};
use crate::os::guard;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use wavemeter_capture::{Value, info};
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::calls::Call;
use wavemeter_opencl::sys::*;
use wavemeter_opencl::{Kernel, Memory, Opaque, Sampler, list, next};

#[derive(Default)]
pub struct Arguments(Mutex<rank::Shadows, Tables>);

#[derive(Default)]
struct Tables {
    kernels: FxHashMap<usize, KernelState>,
    /// By handle. A value of a handle's size is taken for an object only if it is here.
    objects: FxHashMap<usize, Setting>,
    /// The size and flags of each SVM allocation, by its address.
    svm: BTreeMap<usize, (usize, u64)>,
    /// A kernel can reach such a queue without an argument, if it is the default one.
    has_device_queue: bool,
}

#[derive(Clone, Default)]
struct KernelState {
    settings: BTreeMap<u32, Setting>,
    /// The SVM pointers that it was said to reach through others.
    indirect: Vec<usize>,
    uses_system_svm: bool,
}

/// What an argument was set to.
#[derive(Clone)]
enum Setting {
    Plain(Value),
    Memory(usize),
    Svm(usize),
    /// Something that cannot be saved, with its description.
    Unsupported(&'static str),
}

impl Tables {
    fn allocation(&self, pointer: usize) -> Option<(Range<usize>, u64)> {
        let (&start, &(size, flags)) = self.svm.range(..=pointer).next_back()?;
        (pointer <= start + size).then_some((start..start + size, flags))
    }
}

impl Shadow {
    /// The arguments that a launch of `kernel` would get now, and the memory that they reach.
    pub fn reach(&self, kernel: Kernel<'_>) -> Result<Reach, Refusal> {
        let tables = || self.arguments.0.lock();
        let state = tables().kernels.get(&kernel.id()).cloned();
        let mut state = state.unwrap_or_default();
        if state.uses_system_svm {
            return Err("it uses system SVM, and so may reach all of the process's memory".into());
        }
        let svm = |pointer: usize| match tables().allocation(pointer) {
            None => Err("system SVM, whose size is unknown"),
            Some((_, flags)) if flags & CL_MEM_SVM_ATOMICS != 0 => {
                Err("SVM with atomics, which the host may change while the kernel runs")
            }
            Some((allocation, flags)) => Ok(View::svm(allocation, flags, pointer)),
        };
        let mut reach = Reach::default();
        for position in 0..info!(u32, clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS))? {
            let refuse = |what: &str| Refusal(format!("argument {position} is {what}"));
            match state.settings.remove(&position) {
                None => Err(refuse(
                    "not set, or set by an extension such as Intel's unified memory",
                ))?,
                Some(Setting::Unsupported(what)) => Err(refuse(what))?,
                Some(Setting::Plain(value)) => reach.add_plain(value),
                Some(Setting::Svm(pointer)) => reach.add(svm(pointer).map_err(refuse)?),
                Some(Setting::Memory(id)) if !tables().objects.contains_key(&id) => {
                    Err(refuse("a memory object that was released"))?
                }
                // SAFETY: it is alive now, and the program must keep it so until it has launched.
                Some(Setting::Memory(id)) => reach.add(View::of(unsafe { Memory::from_id(id) })?),
            }
        }
        for pointer in state.indirect {
            let refuse = |what| Refusal(format!("clSetKernelExecInfo names {what}"));
            reach.add_indirect(svm(pointer).map_err(refuse)?);
        }
        Ok(reach.merged())
    }

    pub(super) fn has_device_queue(&self) -> bool {
        self.arguments.0.lock().has_device_queue
    }

    /// In order of address.
    pub(super) fn svm_allocations(&self) -> Vec<Range<usize>> {
        let tables = self.arguments.0.lock();
        Vec::from_iter((tables.svm.iter()).map(|(&start, &(size, _))| start..start + size))
    }
}

impl Arguments {
    fn change(&self, kernel: Kernel<'_>, change: impl FnOnce(&mut KernelState)) {
        change(self.0.lock().kernels.entry(kernel.id()).or_default());
    }

    fn set(&self, kernel: Kernel<'_>, position: u32, setting: Setting) {
        self.change(kernel, |state| _ = state.settings.insert(position, setting));
    }

    fn set_bytes(&self, kernel: Kernel<'_>, position: u32, bytes: &[u8]) {
        let handle = bytes.try_into().ok().map(usize::from_ne_bytes);
        let object = handle.and_then(|handle| self.0.lock().objects.get(&handle).cloned());
        let bytes = bytes.into();
        let setting = object.unwrap_or(Setting::Plain(Value::Bytes { bytes }));
        self.set(kernel, position, setting);
    }

    fn created(&self, handle: usize, setting: Setting) {
        self.0.lock().objects.insert(handle, setting);
    }

    fn created_memory(&self, memory: Memory<'_>) {
        unsafe extern "C" fn destroyed(memory: usize, _: Opaque) {
            let tables = || Shadow::current().arguments.0.lock();
            guard((), || _ = tables().objects.remove(&memory));
        }
        self.created(memory.id(), Setting::Memory(memory.id()));
        // SAFETY: the callback has the type in the headers, and the library is never unloaded.
        unsafe {
            next().clSetMemObjectDestructorCallback(memory, destroyed as Opaque, std::ptr::null())
        };
    }

    fn created_sampler(&self, sampler: Sampler<'_>) {
        let ask = |name| info!(u32, clGetSamplerInfo(sampler, name)).unwrap_or_default();
        let value = Value::Sampler {
            normalized: ask(CL_SAMPLER_NORMALIZED_COORDS),
            addressing: ask(CL_SAMPLER_ADDRESSING_MODE),
            filter: ask(CL_SAMPLER_FILTER_MODE),
        };
        self.created(sampler.id(), Setting::Plain(value));
    }
}

shims! {
    clCreateKernel => after |shadow, _, kernel| {
        shadow.arguments.change(kernel, |state| *state = KernelState::default())
    };
    clCloneKernel => after |shadow, call, clone| {
        let original = shadow.arguments.0.lock().kernels.get(&call.source_kernel.id()).cloned();
        shadow.arguments.change(clone, |state| *state = original.unwrap_or_default())
    };
    clCreateKernelsInProgram => instead |shadow, mut call, real| {
        let mut count = 0;
        if call.num_kernels_ret.is_null() && !call.kernels.is_null() {
            call.num_kernels_ret = &raw mut count;
        }
        // SAFETY: after a success, the runtime has stored the count and that many kernels.
        unsafe {
            let outcome = call.make(real);
            if outcome.output.is_ok() && !call.kernels.is_null() {
                for kernel in list(*call.num_kernels_ret, call.kernels).unwrap_or_default() {
                    guard((), || _ = shadow.arguments.0.lock().kernels.remove(&kernel.id()));
                }
            }
            outcome
        }
    };
    clSetKernelArg => after |shadow, call, _| {
        let (kernel, position, size) = (call.kernel, call.arg_index, call.arg_size);
        match call.arg_value.is_null() {
            true => shadow.arguments.set(kernel, position, Setting::Plain(Value::Local { size })),
            // SAFETY: the runtime has read the same bytes.
            false => shadow.arguments.set_bytes(kernel, position, unsafe { bytes(call.arg_value, size) }),
        }
    };
    clSetKernelArgSVMPointer => after |shadow, call, _| match call.arg_value.addr() {
        0 => shadow.arguments.set_bytes(call.kernel, call.arg_index, &[0; size_of::<cl_mem>()]),
        pointer => shadow.arguments.set(call.kernel, call.arg_index, Setting::Svm(pointer)),
    };
    clSetKernelExecInfo => after |shadow, call, _| {
        // SAFETY: the runtime has read the same bytes.
        let value = unsafe { bytes(call.value, call.size) };
        let pointers = value.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word));
        shadow.arguments.change(call.kernel, |state| match call.name {
            CL_KERNEL_EXEC_INFO_SVM_PTRS => state.indirect = pointers.filter(|it| *it != 0).collect(),
            CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM => {
                state.uses_system_svm = value.iter().any(|byte| *byte != 0);
            }
            _ => {}
        })
    };

    clCreateBuffer, clCreateBufferWithProperties, clCreateSubBuffer, clCreateImage, clCreateImage2D,
    clCreateImage3D, clCreateImageWithProperties => after |shadow, _, memory| {
        shadow.arguments.created_memory(memory)
    };
    clCreateSampler, clCreateSamplerWithProperties => after |shadow, _, sampler| {
        shadow.arguments.created_sampler(sampler)
    };
    clCreatePipe => after |shadow, _, pipe| {
        shadow.arguments.created(pipe.id(), Setting::Unsupported("a pipe, which cannot be read back"))
    };
    clCreateFromGLBuffer, clCreateFromGLTexture, clCreateFromGLTexture2D, clCreateFromGLTexture3D,
    clCreateFromGLRenderbuffer, clCreateFromEGLImageKHR => after |shadow, _, memory| {
        shadow.arguments.created(memory.id(), Setting::Unsupported("shared with OpenGL or EGL"))
    };
    clCreateCommandQueueWithProperties => after |shadow, _, queue| {
        let properties = info!(u64, clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES));
        if properties.is_ok_and(|it| it & CL_QUEUE_ON_DEVICE != 0) {
            shadow.arguments.created(queue.id(), Setting::Unsupported("a queue for device-side enqueue"));
            shadow.arguments.0.lock().has_device_queue = true;
        }
    };

    clSVMAlloc => after |shadow, call, pointer| if !pointer.is_null() {
        let mut tables = shadow.arguments.0.lock();
        // Allocations that clEnqueueSVMFree ended are still listed, until their place is reused.
        let (start, end) = (pointer.addr(), pointer.addr() + call.size);
        tables.svm.retain(|&other, &mut (size, _)| other >= end || other + size <= start);
        tables.svm.insert(start, (call.size, call.flags));
    };
    clSVMFree => instead |shadow, call, real| {
        // This comes first, since another thread may get the same address at once.
        guard((), || _ = shadow.arguments.0.lock().svm.remove(&call.svm_pointer.addr()));
        // SAFETY: the program's own arguments.
        unsafe { call.make(real) }
    };
}
