//! One counter of one device.

use crate::device::Window;
use crate::{Device, Error, Result, Selector};
use std::sync::Arc;
use wavemeter_locks::{Mutex, rank};

// The numbers of include/wavemeter/cl_amd.h.
const NONE: u64 = 0;
pub(crate) const REFERENCE_COUNT: u64 = 1;
const DATA: u64 = 2;
const BLOCK_INDEX: u64 = 3;
const COUNTER_INDEX: u64 = 4;
const EVENT_INDEX: u64 = 5;

/// What a program asks `clCreatePerfCounterAMD` for. The counter index is only echoed, as
/// registers are assigned for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Properties {
    pub block: u64,
    pub counter: u64,
    pub event: u64,
}

impl Properties {
    /// # Safety
    /// `list` is null, or holds key and value pairs up to a zero key.
    pub unsafe fn parse(mut list: *const u64) -> Result<Self> {
        if list.is_null() {
            return Err(Error::NullProperties);
        }
        let mut properties = Self::default();
        loop {
            // SAFETY: the list has not ended yet.
            let field = match unsafe { *list } {
                NONE => return Ok(properties),
                BLOCK_INDEX => &mut properties.block,
                COUNTER_INDEX => &mut properties.counter,
                EVENT_INDEX => &mut properties.event,
                key => return Err(Error::UnknownProperty(key)),
            };
            // SAFETY: a key has a value, and another key after that.
            unsafe { (*field, list) = (*list.add(1), list.add(2)) };
        }
    }
}

pub struct PerfCounter {
    pub(crate) device: Arc<Device>,
    properties: Properties,
    pub(crate) selector: Selector,
    /// The window of the newest Begin, so that an older value can never be read as current.
    pub(crate) window: Mutex<rank::Counter, Option<Arc<Window>>>,
}

impl PerfCounter {
    pub fn new(device: &Arc<Device>, properties: Properties) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            selector: device.backend.select(properties.block, properties.event)?,
            device: device.clone(),
            properties,
            window: Mutex::new(None),
        }))
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.device
    }

    /// The count over the newest window, once its End has completed. It never waits.
    pub fn value(&self) -> Result<u64> {
        let window = self.window.lock().clone();
        window.ok_or(Error::NotEnded)?.value(self.selector)
    }

    /// Answers `CL_PERFCOUNTER_DATA` and the three indices.
    pub fn info(&self, name: u32) -> Result<u64> {
        match u64::from(name) {
            DATA => self.value(),
            BLOCK_INDEX => Ok(self.properties.block),
            COUNTER_INDEX => Ok(self.properties.counter),
            EVENT_INDEX => Ok(self.properties.event),
            _ => Err(Error::UnknownInfo(name)),
        }
    }
}

/// The size in bytes of the answer to an info name.
pub(crate) fn info_size(name: u32) -> Result<usize> {
    match u64::from(name) {
        REFERENCE_COUNT => Ok(size_of::<u32>()),
        DATA..=EVENT_INDEX => Ok(size_of::<u64>()),
        _ => Err(Error::UnknownInfo(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(list: &[u64]) -> Result<Properties> {
        // SAFETY: every list below ends with a zero key.
        unsafe { Properties::parse(list.as_ptr()) }
    }

    #[test]
    fn properties_keep_all_64_bits_and_a_zero_value_does_not_end_them() {
        let expected = Properties {
            block: 1 << 40,
            counter: 0,
            event: 4,
        };
        assert_eq!(parse(&[4, 0, 3, 1 << 40, 5, 4, 0]), Ok(expected));
    }

    #[test]
    fn a_null_list_and_an_unknown_key_are_invalid_values() {
        // SAFETY: null is allowed.
        let null = unsafe { Properties::parse(std::ptr::null()) };
        assert_eq!(null.unwrap_err().status(), -30);
        assert_eq!(parse(&[3, 14, 2, 1, 0]), Err(Error::UnknownProperty(2)));
    }
}
