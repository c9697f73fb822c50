//! Owned HSA signals.

use crate::error::call;
use crate::{Gpu, Result, Runtime, sys};
use std::sync::Arc;
use std::time::Duration;

/// Once the runtime has closed, stores do nothing and loads give `None`.
pub struct Signal {
    runtime: Arc<Runtime>,
    handle: sys::hsa_signal_t,
}

impl Signal {
    /// A signal that a host thread can sleep on. It takes one of the driver's few events.
    pub fn new(runtime: &Arc<Runtime>, value: i64) -> Result<Self> {
        Self::create(runtime, value, &[])
    }

    /// A signal that only `gpu` waits for. Changing it needs no driver call and no interrupt.
    pub fn for_gpu(gpu: &Gpu, value: i64) -> Result<Self> {
        Self::create(&gpu.runtime, value, &[gpu.agent])
    }

    fn create(runtime: &Arc<Runtime>, value: i64, waiters: &[sys::hsa_agent_t]) -> Result<Self> {
        let mut handle = sys::hsa_signal_t::default();
        let (count, list) = (waiters.len() as u32, waiters.as_ptr());
        // SAFETY: the list has that many agents, where none means any; `handle` is writable.
        unsafe { call!(runtime, hsa_signal_create(value, count, list, &mut handle))? };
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

    pub fn store(&self, value: i64) {
        if let Ok(api) = self.runtime.api() {
            // SAFETY: we own the signal, and the runtime is open.
            unsafe { api.hsa_signal_store_screlease(self.handle, value) }
        }
    }

    pub fn add(&self, amount: i64) {
        // SAFETY: we own the signal.
        unsafe { self.runtime.add_to_signal(self.handle, amount) }
    }

    /// Sleeps until the value is no longer `seen`, for about `limit` at most. It may return early.
    pub fn wait_for_change(&self, seen: i64, limit: Duration) {
        let (condition, state) = (sys::HSA_SIGNAL_CONDITION_NE, sys::HSA_WAIT_STATE_BLOCKED);
        let ticks = self.runtime.ticks(limit);
        if let Ok(api) = self.runtime.api() {
            // SAFETY: we own the signal, and the runtime is open.
            unsafe { api.hsa_signal_wait_scacquire(self.handle, condition, seen, ticks, state) };
        }
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        // SAFETY: we own the signal. After the runtime has closed, this calls nothing.
        let _ = unsafe { call!(self.runtime, hsa_signal_destroy(self.handle)) };
    }
}
