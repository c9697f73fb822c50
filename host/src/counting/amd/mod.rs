//! The HSA tool: what we do underneath AMD's OpenCL and HIP runtimes.
//!
//! It records each GPU and each kernel's resources. Queues are intercepted only where counters may
//! be wanted: under a plan (`collector`), or for the `cl_amd` functions (`windows`).
//!
//! Lock order: ROCr's lock of a queue, then our list of queues or of kernels, a collector's state,
//! a lane's withheld signal, the groups, and last the recorder's locks.

mod collector;
mod doorbells;
mod gpu;
mod groups;
mod hooks;
mod kernels;
mod lane;
mod launches;
mod queue;
mod topology;
mod windows;

pub use gpu::Gpu;
pub use kernels::MARKER_KERNEL;
pub use launches::Observer;
pub use topology::gpu_of_opencl_device;
pub use windows::Windows;

use crate::os::{Loaded, guard};
use crate::session::{self, Hooks, PerProcess, warn};
use std::ffi::c_void;
use wavemeter_hsa::{AgentCache, ApiTable, Runtime, sys};
use wavemeter_recording::Fact;

/// From `hsa_init` to `hsa_shut_down`. A second `hsa_init` brings a new one.
struct Attachment {
    agents: AgentCache,
    gpus: Vec<Gpu>,
    kernels: kernels::Kernels,
    queues: queue::Queues,
    unfired: doorbells::UnfiredEvents,
}

static ATTACHMENT: PerProcess<Attachment> = PerProcess::new();

inventory::submit!(Hooks {
    // The other hooks may still wait for kernels that we have to let through.
    exit_last: || ATTACHMENT
        .get()
        .into_iter()
        .for_each(Attachment::stop_counting),
    // HSA does not survive a fork, and neither do our threads.
    fork_child: || {
        ATTACHMENT.forget();
        launches::fork_child();
    },
    ..Hooks::NONE
});

impl Attachment {
    fn gpu(&self, agent: sys::hsa_agent_t) -> Option<&Gpu> {
        self.gpus
            .iter()
            .find(|gpu| gpu.hsa.agent.handle == agent.handle)
    }

    fn stop_counting(&self) {
        self.gpus.iter().for_each(Gpu::stop_counting);
        self.unfired.release();
    }
}

/// Whether the AMD OpenCL runtime of this process has the engine built in.
pub fn opencl_embeds_engine() -> bool {
    // SAFETY: the function is only looked up, never called.
    let embeds =
        |library: &Loaded| unsafe { library.function::<fn()>(c"wavemeter_embedded") }.is_some();
    Loaded::named(AMD_OPENCL).iter().any(embeds)
}

const AMD_OPENCL: &str = "libamdocl";

fn counters_may_be_wanted() -> bool {
    session::plan().is_some() || !Loaded::named(AMD_OPENCL).is_empty() && !opencl_embeds_engine()
}

/// Whether some GPU's dispatches are being counted.
fn is_counting() -> bool {
    ATTACHMENT
        .get()
        .is_some_and(|attachment| attachment.gpus.iter().any(Gpu::is_counting))
}

/// Has ROCr 6 take us as a tool when we are merely preloaded.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 50;

/// Tells an embedded engine to leave the counter registers alone.
#[unsafe(no_mangle)]
extern "C" fn wavemeter_owns_counters() -> i32 {
    guard(0, || session::plan().is_some().into())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(root: *mut c_void, _: u64, _: u64, _: *const c_void) -> bool {
    guard((), || {
        session::start();
        // SAFETY: ROCr passes its table.
        if let Err(error) = unsafe { attach(root) } {
            warn(format!(
                "GPU counters and kernel resources are off: {error}"
            ));
        }
        crate::trace::hip::attach();
        session::exit_before_runtimes();
    });
    true
}

#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    guard((), || {
        if let Some(attachment) = ATTACHMENT.get() {
            ATTACHMENT.forget();
            attachment.stop_counting();
            attachment.agents.runtime().close();
        }
    });
}

unsafe fn attach(root: *mut c_void) -> wavemeter_hsa::Result<()> {
    // SAFETY: the caller has it from ROCr.
    let table = unsafe { ApiTable::new(root)? };
    let agents = AgentCache::new(Runtime::containing(root)?)?;
    let gpus = (0..).zip(agents.gpus()).map(Gpu::new).collect();
    ATTACHMENT.get_or_init(|| Attachment {
        agents,
        gpus,
        kernels: Default::default(),
        queues: Default::default(),
        unfired: Default::default(),
    });
    session::recorder().inspect(|recorder| recorder.note(Fact::HsaAttached));
    // SAFETY: we are inside `OnLoad`.
    unsafe { hooks::install(table) };
    Ok(())
}
