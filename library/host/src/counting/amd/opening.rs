//! Opening aqlprofile. Its first interface looks at ROCr by itself, and aborts the process if it
//! meets an NPU or if ROCr cannot load it. So meanwhile ROCr's hooks show this thread neither.

use super::{Attachment, Gpu};
use std::cell::Cell;
use std::sync::Arc;
use wavemeter_hsa::AgentCache;
use wavemeter_hsa::sys::hsa_agent_t;
use wavemeter_perfcounters::Result;
use wavemeter_perfcounters::gpu::GpuCounters;

thread_local! {
    static OPENING: Cell<Option<&'static Attachment>> = const { Cell::new(None) };
}

pub fn is_opening_aqlprofile() -> bool {
    OPENING.get().is_some()
}

/// The agents that this thread must not see just now.
pub fn hidden_agents() -> &'static [(hsa_agent_t, String)] {
    OPENING
        .get()
        .map_or(&[], |attachment| attachment.agents.other_agents())
}

impl Attachment {
    pub(super) fn open_counters(&'static self, gpu: &Gpu) -> Result<Arc<GpuCounters>> {
        let open = || {
            // Listed anew, so that the checks see exactly what aqlprofile is about to see.
            let agents = AgentCache::new(gpu.hsa.runtime.clone())?;
            GpuCounters::open(&agents, &gpu.hsa, gpu.hsa.clone())
        };
        OPENING.set(Some(self));
        let opened = open();
        OPENING.set(None);
        opened.inspect(|counters| {
            gpu.session.note_runtime_file(counters.library_path());
            counters.warning().inspect(|text| gpu.session.warn(text));
        })
    }
}
