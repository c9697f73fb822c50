//! Owned HSA signals.

use crate::error::call;
use crate::{Result, Runtime, sys};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

/// Once the runtime has closed, stores do nothing and loads give `None`.
pub struct Signal {
    runtime: Arc<Runtime>,
    handle: sys::hsa_signal_t,
}

impl Signal {
    pub fn new(runtime: &Arc<Runtime>, value: i64) -> Result<Self> {
        let mut handle = sys::hsa_signal_t::default();
        // SAFETY: an empty consumer list means any agent, and `handle` is writable.
        unsafe {
            call!(
                runtime,
                hsa_signal_create(value, 0, ptr::null(), &mut handle)
            )?
        };
        Ok(Self {
            runtime: runtime.clone(),
            handle,
        })
    }

    /// For packets. The signal must outlive every packet that names it.
    pub fn handle(&self) -> sys::hsa_signal_t {
        self.handle
    }

    pub fn load(&self) -> Option<i64> {
        let api = self.runtime.api().ok()?;
        // SAFETY: we own the signal, and the runtime is open.
        Some(unsafe { api.hsa_signal_load_scacquire(self.handle) })
    }

    /// Stores and wakes whoever waits, which costs a driver call.
    pub fn store(&self, value: i64) {
        if let Ok(api) = self.runtime.api() {
            // SAFETY: we own the signal, and the runtime is open.
            unsafe { api.hsa_signal_store_screlease(self.handle, value) }
        }
    }

    /// Stores a value that nobody is waiting for.
    pub fn arm(&self, value: i64) {
        if let Ok(api) = self.runtime.api() {
            // SAFETY: we own the signal, and the runtime is open.
            unsafe { api.hsa_signal_silent_store_screlease(self.handle, value) }
        }
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        // SAFETY: we own the signal. After the runtime has closed, this calls nothing.
        let _ = unsafe { call!(self.runtime, hsa_signal_destroy(self.handle)) };
    }
}

/// Sleeps until one of several signals changes. It keeps its room between waits.
#[derive(Default)]
pub struct SignalWatch {
    handles: Vec<sys::hsa_signal_t>,
    conditions: Vec<sys::hsa_signal_condition_t>,
    values: Vec<i64>,
}

impl SignalWatch {
    /// Returns when a signal differs from the value beside it, after `limit`, or spuriously.
    pub fn wait<'a>(
        &mut self,
        runtime: &Runtime,
        signals: impl Iterator<Item = (&'a Signal, i64)>,
        limit: Duration,
    ) -> Result<()> {
        self.handles.clear();
        self.values.clear();
        for (signal, value) in signals {
            self.handles.push(signal.handle);
            self.values.push(value);
        }
        self.conditions
            .resize(self.handles.len(), sys::HSA_SIGNAL_CONDITION_NE);
        let mut seen = 0;
        // SAFETY: the three lists are equally long, and the signals are borrowed for the call.
        unsafe {
            runtime.api()?.hsa_amd_signal_wait_any(
                self.handles.len() as u32,
                self.handles.as_mut_ptr(),
                self.conditions.as_mut_ptr(),
                self.values.as_mut_ptr(),
                runtime.ticks(limit),
                sys::HSA_WAIT_STATE_BLOCKED,
                &mut seen,
            )
        };
        Ok(())
    }
}
