//! How many libraries the program has closed. The next one that it opens may get the same
//! addresses, so what is remembered by address holds only while this stays the same.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static KNOWN: AtomicU64 = AtomicU64::new(0);

/// As of the latest [`count`].
#[inline(always)]
pub fn known() -> u64 {
    KNOWN.load(Relaxed)
}

/// This takes the dynamic linker's lock, so it is for when new code shows itself.
#[cold]
pub fn count() -> u64 {
    unsafe extern "C" fn first(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker describes one object.
        KNOWN.store(unsafe { (*info).dlpi_subs }, Relaxed);
        1
    }
    // SAFETY: `first` takes no data.
    unsafe { super::walks::walk(first, std::ptr::null_mut()) };
    known()
}
