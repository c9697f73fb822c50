//! Counter handles, and the lists of them that Begin and End take.

use crate::bridge::ffi::Outcome;
use crate::guard::{guard, or_else};
use std::sync::Arc;
use wavemeter_perfcounters::{Handles, PerfCounter};

pub static HANDLES: Handles = Handles::new();

/// `wavemeter::PerfCounterProfile`. The buffers and packets for a set of events are the device's,
/// which keeps them for the next Begin with those events.
#[derive(Default)]
pub struct Profile(pub Vec<Arc<PerfCounter>>);

pub fn new_profile() -> Box<Profile> {
    Box::default()
}

impl Profile {
    pub fn add(&mut self, handle: usize) -> Outcome {
        guard(|| {
            self.0.push(HANDLES.get(handle)?);
            Ok(())
        })
    }

    pub fn clear(&mut self) {
        or_else((), || self.0.clear());
    }
}

pub fn retain(handle: usize) -> Outcome {
    guard(|| Ok(HANDLES.retain(handle)?))
}

pub fn release(handle: usize) -> Outcome {
    guard(|| Ok(HANDLES.release(handle).map(drop)?))
}

/// # Safety
/// `value` is null or has room for `size` bytes; `size_ret` is null or writable.
pub unsafe fn info(
    handle: usize,
    name: u32,
    size: usize,
    value: *mut u8,
    size_ret: *mut usize,
) -> Outcome {
    // SAFETY: the caller's promise.
    guard(|| Ok(unsafe { HANDLES.info(handle, name, size, value.cast(), size_ret) }?))
}
