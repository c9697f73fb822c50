//! Owned host memory that one GPU can reach.

use crate::error::call;
use crate::{Error, Gpu, Result, Runtime, sys};
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The command processor executes it.
    Commands,
    /// The GPU writes it and the host reads it.
    Output,
}

/// Page-aligned, and freed exactly once.
pub struct Buffer {
    runtime: Arc<Runtime>,
    address: *mut c_void,
}

// SAFETY: a buffer only hands out its address, and ROCr frees from any thread.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn new(gpu: &Gpu, bytes: usize, purpose: Purpose) -> Result<Self> {
        let (runtime, pools) = (&gpu.runtime, gpu.pools.clone()?);
        let allocate = |pool, flags| {
            let mut address = ptr::null_mut();
            // SAFETY: the pool is one of this runtime's, and `address` is writable.
            unsafe {
                call!(
                    runtime,
                    hsa_amd_memory_pool_allocate(pool, bytes, flags, &mut address)
                )?
            };
            Ok(Self {
                runtime: runtime.clone(),
                address,
            })
        };
        let buffer = match purpose {
            Purpose::Output => allocate(pools.kernarg, 0),
            Purpose::Commands => {
                match allocate(pools.cpu, sys::HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG) {
                    // A ROCr that does not know the flag makes everything executable.
                    Err(Error::Call {
                        status: sys::HSA_STATUS_ERROR_INVALID_ARGUMENT,
                        ..
                    }) => allocate(pools.cpu, 0),
                    other => other,
                }
            }
        }?;
        // SAFETY: the list has one agent, and the address was just allocated.
        unsafe {
            call!(
                runtime,
                hsa_amd_agents_allow_access(1, &gpu.agent, ptr::null(), buffer.address)
            )?
        };
        Ok(buffer)
    }

    pub fn address(&self) -> *mut c_void {
        self.address
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: we own the allocation. After the runtime has closed, this calls nothing.
        let _ = unsafe { call!(self.runtime, hsa_amd_memory_pool_free(self.address)) };
    }
}
