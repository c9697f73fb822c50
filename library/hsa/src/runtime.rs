//! The program's copy of ROCr, and how long we may call it.

use crate::error::call;
use crate::{Error, Result, sys};
use libloading::os::unix::{Library, RTLD_NOW};
use std::ffi::{CStr, OsStr, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const SONAME: &str = "libhsa-runtime64.so.1";

/// One span from `hsa_init` to `hsa_shut_down`. A second `hsa_init` needs a new one.
pub struct Runtime {
    api: sys::Hsa,
    open: AtomicBool,
    ticks_per_second: u64,
}

impl Runtime {
    /// The ROCr that this process has already loaded and initialised.
    pub fn loaded() -> Result<Arc<Self>> {
        Self::open(Path::new(SONAME))
    }

    /// The ROCr whose code or data holds `address`, whatever its file is called.
    pub fn containing(address: *const c_void) -> Result<Arc<Self>> {
        Self::open(&library_at(address).unwrap_or(SONAME.into()))
    }

    fn open(path: &Path) -> Result<Arc<Self>> {
        // SAFETY: RTLD_NOLOAD runs no initialiser, and the bindings give ROCr's own signatures.
        let api = unsafe {
            Library::open(Some(path), RTLD_NOW | libc::RTLD_NOLOAD)
                .and_then(|library| sys::Hsa::from_library(library))
        };
        let mut runtime = Self {
            api: api.map_err(|error| Error::Load(format!("{}: {error}", path.display())))?,
            open: AtomicBool::new(true),
            ticks_per_second: 0,
        };
        // This also proves that HSA is initialised, without which aqlprofile aborts.
        let mut frequency = 0u64;
        let (attribute, value) = (sys::HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &raw mut frequency);
        // SAFETY: the attribute is a u64.
        unsafe { call!(runtime, hsa_system_get_info(attribute, value.cast()))? };
        runtime.ticks_per_second = frequency.max(1);
        Ok(Arc::new(runtime))
    }

    /// From here on no call reaches HSA, and what we still own is left for ROCr or the kernel to
    /// reclaim. Call it before ROCr goes away, once our own threads have stopped.
    pub fn close(&self) {
        self.open.store(false, Ordering::Release);
    }

    pub fn is_open(&self) -> bool {
        self.open.load(Ordering::Acquire)
    }

    pub(crate) fn api(&self) -> Result<&sys::Hsa> {
        self.is_open().then_some(&self.api).ok_or(Error::Closed)
    }

    pub(crate) fn ticks(&self, span: Duration) -> u64 {
        (span.as_secs_f64() * self.ticks_per_second as f64) as u64
    }

    /// The file that ROCr was loaded from.
    pub fn path(&self) -> Option<PathBuf> {
        library_at(self.api.hsa_iterate_agents as *const c_void)
    }

    /// Whether `function` is ROCr's own, and not another tool's.
    pub fn defines(&self, function: *const c_void) -> bool {
        library_at(function) == self.path()
    }

    /// aqlprofile's functions. Asking is the only true test of whether ROCr can load it.
    pub fn aqlprofile(&self) -> Result<sys::hsa_ven_amd_aqlprofile_1_00_pfn_t> {
        // SAFETY: the type is this extension's table, and is no shorter than the size given.
        unsafe {
            self.extension(
                sys::HSA_EXTENSION_AMD_AQLPROFILE,
                sys::AQLPROFILE_TABLE_BYTES,
            )
        }
    }

    pub fn loader(&self) -> Result<sys::hsa_ven_amd_loader_1_00_pfn_t> {
        let bytes = size_of::<sys::hsa_ven_amd_loader_1_00_pfn_t>();
        // SAFETY: the type is this extension's table.
        unsafe { self.extension(sys::HSA_EXTENSION_AMD_LOADER, bytes) }
    }

    unsafe fn extension<T: Default>(&self, extension: u32, bytes: usize) -> Result<T> {
        let mut table = T::default();
        let (id, out) = (extension as u16, (&raw mut table).cast());
        // SAFETY: ROCr writes at most `bytes`, which the caller says that `T` holds.
        unsafe {
            call!(
                self,
                hsa_system_get_major_extension_table(id, 1, bytes, out)
            )?
        };
        Ok(table)
    }

    /// When the dispatch that last completed `signal` ran, in nanoseconds of `CLOCK_BOOTTIME`.
    ///
    /// # Safety
    /// `signal` is a live signal.
    pub unsafe fn dispatch_time(
        &self,
        agent: sys::hsa_agent_t,
        signal: sys::hsa_signal_t,
    ) -> Result<Range<u64>> {
        let mut time = sys::hsa_amd_profiling_dispatch_time_t::default();
        // SAFETY: the caller vouches for the signal, and ROCr checks the agent.
        unsafe {
            call!(
                self,
                hsa_amd_profiling_get_dispatch_time(agent, signal, &mut time)
            )?
        };
        let ns = |ticks| (ticks as u128 * 1_000_000_000 / self.ticks_per_second as u128) as u64;
        Ok(ns(time.start)..ns(time.end))
    }

    /// Adds to a signal that belongs to the program.
    ///
    /// # Safety
    /// `signal` is a live signal.
    pub unsafe fn add_to_signal(&self, signal: sys::hsa_signal_t, amount: i64) {
        if let Ok(api) = self.api() {
            // SAFETY: the caller vouches for the signal.
            unsafe { api.hsa_signal_add_screlease(signal, amount) }
        }
    }
}

/// The file of the shared object that holds `address`.
pub fn library_at(address: *const c_void) -> Option<PathBuf> {
    let address = std::ptr::without_provenance(address.addr());
    // SAFETY: dladdr accepts any address, and on success names a library that is loaded.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null();
        found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

/// An HSA iteration callback that appends each item to the `Vec<T>` behind `list`.
pub(crate) unsafe extern "C" fn collect<T>(item: T, list: *mut c_void) -> sys::hsa_status_t {
    // SAFETY: every caller passes its own vector, which outlives the iteration.
    unsafe { (*list.cast::<Vec<T>>()).push(item) };
    sys::HSA_STATUS_SUCCESS
}
