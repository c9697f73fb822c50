//! The runtime's allocator, as the engine's [`Memory`].

use crate::bridge::ffi::RuntimeMemory;
use cxx::UniquePtr;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;
use wavemeter_hsa::Purpose;
use wavemeter_perfcounters::gpu::{Allocation, Memory};
use wavemeter_perfcounters::{Error, Result};

// SAFETY: perfcounter.hpp requires a `Memory` to be callable from any thread.
unsafe impl Send for RuntimeMemory {}
// SAFETY: as above.
unsafe impl Sync for RuntimeMemory {}

/// Every block shares it, so it outlives them all.
#[derive(Clone)]
pub struct Supplier(Arc<UniquePtr<RuntimeMemory>>);

struct Block {
    supplier: Supplier,
    address: NonNull<u8>,
    bytes: usize,
}

impl Supplier {
    pub fn new(memory: UniquePtr<RuntimeMemory>) -> Self {
        Self(Arc::new(memory))
    }
}

impl Memory for Supplier {
    fn allocate(&self, bytes: usize, purpose: Purpose) -> Result<Box<dyn Allocation>> {
        let address = self.0.allocate(bytes, purpose == Purpose::Commands);
        Ok(Box::new(Block {
            address: NonNull::new(address).ok_or(Error::NoMemory(bytes))?,
            supplier: self.clone(),
            bytes,
        }))
    }
}

// SAFETY: a block only hands out its address, and the runtime frees from any thread.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

// SAFETY: that is what `Memory::Allocate` promises in perfcounter.hpp.
unsafe impl Allocation for Block {
    fn address(&self) -> *mut c_void {
        self.address.as_ptr().cast()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the block came from this supplier, and the engine keeps it while the GPU uses it.
        unsafe { self.supplier.0.free(self.address.as_ptr(), self.bytes) };
    }
}
