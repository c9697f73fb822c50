//! The kernels of a loaded code object.

use crate::error::call;
use crate::sys::{self, hsa_agent_t, hsa_executable_symbol_t, hsa_executable_t};
use crate::{Gpu, Result};
use std::ffi::c_void;

pub struct KernelSymbol {
    /// What dispatch packets name the kernel by.
    pub object: u64,
    /// Mangled, and without the `.kd` of its descriptor's symbol.
    pub name: Vec<u8>,
    pub descriptor: Option<KernelDescriptor>,
}

/// The kernel descriptor of code object version 3 and later, as LLVM's AMDGPU guide lays it out.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct KernelDescriptor {
    pub group_segment_size: u32,
    pub private_segment_size: u32,
    unused: [u32; 9],
    pub rsrc3: u32,
    pub rsrc1: u32,
    pub rsrc2: u32,
    pub code_properties: u16,
}

const _: () = assert!(std::mem::offset_of!(KernelDescriptor, code_properties) == 56);

impl Gpu {
    /// # Safety
    /// `executable` is frozen and stays alive during the call.
    pub unsafe fn kernels(&self, executable: hsa_executable_t) -> Result<Vec<KernelSymbol>> {
        let runtime = &self.runtime;
        let mut symbols = Vec::<hsa_executable_symbol_t>::new();
        let list = (&raw mut symbols).cast();
        // SAFETY: the caller vouches for the executable, and `list` is what `collect` expects.
        unsafe {
            call!(
                runtime,
                hsa_executable_iterate_agent_symbols(executable, self.agent, Some(collect), list)
            )?
        };
        let host_address = runtime.loader()?.hsa_ven_amd_loader_query_host_address;

        let mut kernels = Vec::new();
        for symbol in symbols {
            // SAFETY: each attribute is written to a variable of its own size.
            let info = |name, out: *mut c_void| unsafe {
                call!(runtime, hsa_executable_symbol_get_info(symbol, name, out))
            };
            let (mut kind, mut length, mut object) = (0u32, 0u32, 0u64);
            info(sys::HSA_EXECUTABLE_SYMBOL_INFO_TYPE, (&raw mut kind).cast())?;
            if kind != sys::HSA_SYMBOL_KIND_KERNEL {
                continue;
            }
            info(
                sys::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
                (&raw mut object).cast(),
            )?;
            info(
                sys::HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH,
                (&raw mut length).cast(),
            )?;
            let mut name = vec![0u8; length as usize];
            info(
                sys::HSA_EXECUTABLE_SYMBOL_INFO_NAME,
                name.as_mut_ptr().cast(),
            )?;

            // Older code objects have no such suffix, and another descriptor.
            let mut copy = std::ptr::null();
            if name.ends_with(b".kd") {
                name.truncate(name.len() - 3);
                // SAFETY: the loader accepts any address, and leaves `copy` null if it is unknown.
                host_address.map(|query| unsafe { query(object as *const c_void, &mut copy) });
            }
            // SAFETY: the loader's host copy of a descriptor lives as long as the executable.
            let descriptor = unsafe { copy.cast::<KernelDescriptor>().as_ref() }.copied();
            kernels.push(KernelSymbol {
                object,
                name,
                descriptor,
            });
        }
        Ok(kernels)
    }
}

unsafe extern "C" fn collect(
    _: hsa_executable_t,
    _: hsa_agent_t,
    symbol: hsa_executable_symbol_t,
    list: *mut c_void,
) -> sys::hsa_status_t {
    // SAFETY: `kernels` passes its vector of symbols.
    unsafe { crate::runtime::collect(symbol, list) }
}
