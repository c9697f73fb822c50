//! The kernels that are loaded, by the address that dispatch packets name them by.

use super::Gpu;
use crate::counting::selection::{Selection, Tally};
use crate::session::Session;
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use std::sync::{Arc, OnceLock};
use wavemeter_hsa::KernelSymbol;
use wavemeter_hsa::sys::hsa_executable_t;
use wavemeter_locks::{RwLock, rank};
use wavemeter_recording as recording;

/// The empty kernel whose launches carry Begin and End down to the hardware queue.
pub const MARKER_KERNEL: &CStr = c"wavemeter_window_marker";

/// ROCclr copies and fills with kernels, and reports those as copies.
const RUNTIME_KERNEL_PREFIX: &[u8] = b"__amd_rocclr_";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Program,
    Runtime,
    Wavemeter,
}

impl Owner {
    pub fn of(name: &[u8]) -> Self {
        match name {
            name if name == MARKER_KERNEL.to_bytes() => Self::Wavemeter,
            name if name.starts_with(RUNTIME_KERNEL_PREFIX) => Self::Runtime,
            _ => Self::Program,
        }
    }
}

pub struct Kernel {
    pub name: Vec<u8>,
    pub owner: Owner,
    executable: u64,
    tally: OnceLock<&'static Tally>,
}

impl Kernel {
    pub fn tally(&self, session: &'static Session) -> &'static Tally {
        self.tally
            .get_or_init(|| session.part::<Selection>().tally(&self.name))
    }
}

#[derive(Default)]
pub struct Kernels(RwLock<rank::LoadedKernels, FxHashMap<u64, Arc<Kernel>>>);

impl Kernels {
    pub fn load(&self, gpu: &Gpu, executable: hsa_executable_t, symbols: Vec<KernelSymbol>) {
        for symbol in symbols {
            let owner = Owner::of(&symbol.name);
            if owner == Owner::Program {
                record(&symbol, gpu);
            }
            let kernel = Kernel {
                name: symbol.name,
                owner,
                executable: executable.handle,
                tally: OnceLock::new(),
            };
            self.0.write().insert(symbol.object, Arc::new(kernel));
        }
    }

    pub fn unload(&self, executable: hsa_executable_t) {
        self.0
            .write()
            .retain(|_, kernel| kernel.executable != executable.handle);
    }

    pub fn find(&self, object: u64) -> Option<Arc<Kernel>> {
        self.0.read().get(&object).cloned()
    }
}

fn record(symbol: &KernelSymbol, gpu: &Gpu) {
    if let Some((recorder, descriptor)) = gpu.session.recorder().zip(symbol.descriptor) {
        recorder.kernel(&recording::Kernel {
            name: recorder.name(&symbol.name),
            device: gpu.id,
            compute_pgm_rsrc1: descriptor.rsrc1,
            compute_pgm_rsrc2: descriptor.rsrc2,
            compute_pgm_rsrc3: descriptor.rsrc3,
            kernel_code_properties: descriptor.code_properties,
            group_segment_size: descriptor.group_segment_size,
            private_segment_size: descriptor.private_segment_size,
        });
    }
}
