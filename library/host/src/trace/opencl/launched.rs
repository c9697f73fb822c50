//! The kernels that one queue has launched.

use super::Tracer;
use super::device::KnownDevice;
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use std::sync::Arc;
use wavemeter_opencl::{Kernel, Queue};
use wavemeter_recording::NameId;

/// A queue that has seen more handles than this forgets them. Most are of released kernels.
const MAX_HANDLES: usize = 4096;

/// Looked up by handle, and by name and program when that fails: pyopencl and others make a new
/// kernel object for each launch, which must not cost an allocation.
#[derive(Default)]
pub struct Launched {
    all: Vec<KnownKernel>,
    by_name: FxHashMap<Arc<CStr>, FxHashMap<u64, usize>>,
    by_handle: FxHashMap<usize, Handle>,
    latest: Option<(usize, Handle)>,
    buffer: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Handle {
    version: u64,
    index: usize,
    dynamic_lds_bytes: u32,
}

/// One name of one program.
pub struct KnownKernel {
    pub name: NameId,
    pub text: Arc<CStr>,
    pub program: u64,
    /// No queue has launched it on this device yet.
    pub is_new: bool,
}

impl Launched {
    /// With the size of its local arguments.
    #[inline]
    pub fn find(
        &mut self,
        tracer: &Tracer,
        kernel: Kernel<'_>,
        place: (Queue<'_>, &KnownDevice),
    ) -> Option<(&mut KnownKernel, u32)> {
        let version = tracer.kernels.version(kernel);
        let handle = match self.latest {
            Some((id, handle)) if id == kernel.id() && handle.version == version => handle,
            _ => {
                let known = self.by_handle.get(&kernel.id()).copied();
                let known = known.filter(|handle| handle.version == version);
                let handle = known.or_else(|| self.learn(tracer, kernel, version, place))?;
                self.latest.insert((kernel.id(), handle)).1
            }
        };
        Some((self.all.get_mut(handle.index)?, handle.dynamic_lds_bytes))
    }

    #[cold]
    fn learn(
        &mut self,
        tracer: &Tracer,
        kernel: Kernel<'_>,
        version: u64,
        (queue, device): (Queue<'_>, &KnownDevice),
    ) -> Option<Handle> {
        let text = kernel.name(&mut self.buffer).ok()?;
        let program = tracer
            .programs
            .identity(kernel.program().unwrap_or_default());
        let known = self
            .by_name
            .get(text)
            .and_then(|programs| programs.get(&program));
        let index = known.copied().unwrap_or_else(|| {
            let recorder = tracer.session.recorder();
            let name = recorder.map(|recorder| recorder.name(text.to_bytes()));
            let (name, text) = (name.unwrap_or_default(), Arc::<CStr>::from(text));
            let programs = self.by_name.entry(Arc::clone(&text)).or_default();
            programs.insert(program, self.all.len());
            let device = (queue.device().unwrap_or_default(), device);
            self.all.push(KnownKernel {
                name,
                text,
                program,
                is_new: tracer.describe_kernel(kernel, (name, program), device),
            });
            self.all.len() - 1
        });
        if self.by_handle.len() == MAX_HANDLES {
            self.by_handle.clear();
        }
        let handle = Handle {
            version,
            index,
            dynamic_lds_bytes: tracer.kernels.local_argument_bytes(kernel),
        };
        self.by_handle.insert(kernel.id(), handle);
        Some(handle)
    }
}
