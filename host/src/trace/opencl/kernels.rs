//! The names of the kernels that one queue has launched.

use super::api::{self, CL_KERNEL_FUNCTION_NAME, Functions, Handle, next};
use super::hook::hooks;
use crate::session;
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use wavemeter_recording::NameId;

/// Counts releases. After any of them, a handle may have come to mean another kernel.
static RELEASES: AtomicU64 = AtomicU64::new(0);

hooks! {
    37 clReleaseKernel(kernel: Handle) -> i32 {
        RELEASES.fetch_add(1, Ordering::Release);
        // SAFETY: the program's own argument.
        unsafe { next().clReleaseKernel(kernel) }
    }
}

pub struct Kernel {
    pub name: NameId,
    pub text: Arc<CStr>,
    /// Launches to let pass before the next one is timed.
    skip: u32,
}

impl Kernel {
    /// Whether this launch is timed. Turns are per name, so that no kernel of a repeating sequence
    /// is always passed over.
    pub fn take_turn(&mut self) -> bool {
        let timed = self.skip == 0;
        self.skip = if timed {
            session::current().settings.sample
        } else {
            self.skip
        } - 1;
        timed
    }
}

/// Looked up by handle, and by name when that fails: pyopencl and others make a new kernel object
/// for each launch, which must not cost a process-wide lock or an allocation either.
#[derive(Default)]
pub struct Kernels {
    all: Vec<Kernel>,
    by_name: FxHashMap<Arc<CStr>, usize>,
    by_handle: FxHashMap<usize, usize>,
    releases: u64,
    buffer: Vec<u8>,
}

impl Kernels {
    /// # Safety
    /// `kernel` is null or alive.
    #[inline]
    pub unsafe fn find(&mut self, kernel: Handle) -> Option<&mut Kernel> {
        if kernel.is_null() {
            return None;
        }
        let releases = RELEASES.load(Ordering::Acquire);
        if self.releases != releases {
            self.releases = releases;
            self.by_handle.clear();
        }
        let index = match self.by_handle.get(&(kernel as usize)) {
            Some(index) => *index,
            // SAFETY: the caller's promise.
            None => unsafe { self.learn(kernel) }?,
        };
        self.all.get_mut(index)
    }

    #[cold]
    unsafe fn learn(&mut self, kernel: Handle) -> Option<usize> {
        let query = Functions::clGetKernelInfo;
        // SAFETY: the kernel is alive.
        let text = unsafe { api::text(query, kernel, CL_KERNEL_FUNCTION_NAME, &mut self.buffer) }?;
        let index = self.by_name.get(text).copied().unwrap_or_else(|| {
            let name = session::recorder().map(|recorder| recorder.name(text.to_bytes()));
            let text = Arc::<CStr>::from(text);
            self.by_name.insert(Arc::clone(&text), self.all.len());
            self.all.push(Kernel {
                name: name.unwrap_or_default(),
                text,
                skip: 0,
            });
            self.all.len() - 1
        });
        self.by_handle.insert(kernel as usize, index);
        Some(index)
    }
}
