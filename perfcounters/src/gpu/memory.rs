//! The memory that the caller supplies for command streams and results.

use crate::Result;
use std::ffi::c_void;
use std::sync::Arc;
use wavemeter_hsa::{Buffer, Gpu, Purpose};

pub trait Memory: Send + Sync {
    /// Page-aligned host memory that the GPU may use; executable for [`Purpose::Commands`].
    fn allocate(&self, bytes: usize, purpose: Purpose) -> Result<Box<dyn Allocation>>;
}

/// Frees its memory when dropped.
///
/// # Safety
/// Until then, the bytes asked for stay at `address`, readable and writable by host and GPU.
pub unsafe trait Allocation: Send + Sync {
    fn address(&self) -> *mut c_void;
}

/// The GPU's pools in the agent cache.
impl Memory for Arc<Gpu> {
    fn allocate(&self, bytes: usize, purpose: Purpose) -> Result<Box<dyn Allocation>> {
        Ok(Box::new(Buffer::new(self, bytes, purpose)?))
    }
}

// SAFETY: a buffer owns exactly such memory.
unsafe impl Allocation for Buffer {
    fn address(&self) -> *mut c_void {
        Buffer::address(self)
    }
}
