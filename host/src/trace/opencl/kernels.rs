//! What one queue knows of the kernels that it has launched.

use super::Tracer;
use super::hook::hook;
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use wavemeter_opencl::Kernel;
use wavemeter_recording::NameId;

/// Counts releases. After any of them, a handle may have come to mean another kernel.
#[derive(Default)]
pub struct Versions(AtomicU64);

hook!(clReleaseKernel => {
    before: |_call, around, _| around.tracer.kernels.0.fetch_add(1, Ordering::Release),
});

pub struct KnownKernel {
    pub name: NameId,
    pub text: Arc<CStr>,
    /// Launches to let pass before the next one is timed.
    skip: u32,
}

impl KnownKernel {
    /// Whether this launch is the one in `sample` that is timed. Turns are per name, so that no
    /// kernel of a repeating sequence is always passed over.
    pub fn take_turn(&mut self, sample: u32) -> bool {
        let timed = self.skip == 0;
        self.skip = if timed { sample } else { self.skip } - 1;
        timed
    }
}

/// Looked up by handle, and by name when that fails: pyopencl and others make a new kernel object
/// for each launch, which must not cost a process-wide lock or an allocation either.
#[derive(Default)]
pub struct Kernels {
    all: Vec<KnownKernel>,
    by_name: FxHashMap<Arc<CStr>, usize>,
    by_handle: FxHashMap<usize, usize>,
    releases: u64,
    buffer: Vec<u8>,
}

impl Kernels {
    #[inline]
    pub fn find(&mut self, tracer: &Tracer, kernel: Kernel<'_>) -> Option<&mut KnownKernel> {
        let releases = tracer.kernels.0.load(Ordering::Acquire);
        if self.releases != releases {
            self.releases = releases;
            self.by_handle.clear();
        }
        let index = match self.by_handle.get(&kernel.id()) {
            Some(index) => *index,
            None => self.learn(tracer, kernel)?,
        };
        self.all.get_mut(index)
    }

    #[cold]
    fn learn(&mut self, tracer: &Tracer, kernel: Kernel<'_>) -> Option<usize> {
        let text = kernel.name(&mut self.buffer).ok()?;
        let index = self.by_name.get(text).copied().unwrap_or_else(|| {
            let recorder = tracer.session.recorder();
            let name = recorder.map(|recorder| recorder.name(text.to_bytes()));
            let text = Arc::<CStr>::from(text);
            self.by_name.insert(Arc::clone(&text), self.all.len());
            self.all.push(KnownKernel {
                name: name.unwrap_or_default(),
                text,
                skip: 0,
            });
            self.all.len() - 1
        });
        self.by_handle.insert(kernel.id(), index);
        Some(index)
    }
}
