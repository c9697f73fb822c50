//! The `cl_perfcounter_amd` handles of a process, and their reference counts.

use crate::counter::{REFERENCE_COUNT, info_size};
use crate::{Error, PerfCounter, Result};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;
use wavemeter_locks::{Mutex, rank};

/// A handle is a number that is never reused and never followed, so a stale or invented one is an
/// error and not a crash.
#[derive(Default)]
pub struct Handles(Mutex<rank::CounterHandles, Table>);

#[derive(Default)]
struct Table {
    issued: usize,
    entries: BTreeMap<usize, (Arc<PerfCounter>, u32)>,
}

/// Far from the small numbers and the addresses that a confused caller might pass.
const FIRST_HANDLE: usize = 0x7763 << 48;

impl Handles {
    pub const fn new() -> Self {
        Self(Mutex::new(Table {
            issued: 0,
            entries: BTreeMap::new(),
        }))
    }

    /// A new handle with one reference.
    pub fn insert(&self, counter: Arc<PerfCounter>) -> usize {
        let mut table = self.0.lock();
        let handle = FIRST_HANDLE + table.issued * size_of::<usize>();
        table.issued += 1;
        table.entries.insert(handle, (counter, 1));
        handle
    }

    fn with<T>(
        &self,
        handle: usize,
        f: impl FnOnce(&Arc<PerfCounter>, &mut u32) -> T,
    ) -> Result<T> {
        let mut table = self.0.lock();
        let (counter, references) = table.entries.get_mut(&handle).ok_or(Error::BadHandle)?;
        Ok(f(counter, references))
    }

    pub fn get(&self, handle: usize) -> Result<Arc<PerfCounter>> {
        self.with(handle, |counter, _| counter.clone())
    }

    pub fn retain(&self, handle: usize) -> Result<()> {
        self.with(handle, |_, references| {
            *references = references.saturating_add(1)
        })
    }

    /// Gives the counter back with its last reference. Drop it, then ask its device for
    /// [`crate::Device::end_abandoned`].
    pub fn release(&self, handle: usize) -> Result<Option<Arc<PerfCounter>>> {
        let mut table = self.0.lock();
        let (_, references) = table.entries.get_mut(&handle).ok_or(Error::BadHandle)?;
        *references -= 1;
        let last = *references == 0;
        Ok(last
            .then(|| table.entries.remove(&handle))
            .flatten()
            .map(|(counter, _)| counter))
    }

    /// `clGetPerfCounterInfoAMD`. Asking only for the size succeeds before there is a value.
    ///
    /// # Safety
    /// `value` is null or has room for `size` bytes; `size_ret` is null or writable.
    pub unsafe fn info(
        &self,
        handle: usize,
        name: u32,
        size: usize,
        value: *mut c_void,
        size_ret: *mut usize,
    ) -> Result<()> {
        let (counter, references) =
            self.with(handle, |counter, count| (counter.clone(), *count))?;
        let needed = info_size(name)?;
        if !value.is_null() {
            if size < needed {
                return Err(Error::ShortBuffer {
                    needed,
                    given: size,
                });
            }
            // SAFETY: there is room for `needed` bytes, which is the size of each type written.
            unsafe {
                match u64::from(name) {
                    REFERENCE_COUNT => value.cast::<u32>().write_unaligned(references),
                    _ => value.cast::<u64>().write_unaligned(counter.info(name)?),
                }
            }
        }
        // SAFETY: the caller says that it is null or writable.
        if let Some(size_ret) = unsafe { size_ret.as_mut() } {
            *size_ret = needed;
        }
        Ok(())
    }
}
