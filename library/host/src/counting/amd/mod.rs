//! AMD GPUs: what we do underneath their OpenCL and HIP runtimes, as a tool of ROCr.
//!
//! We record each GPU and each kernel's resources. Queues are intercepted only where counters may
//! be wanted for each launch (`collector`) or for the `cl_amd` functions (`windows`). Counters over
//! time (`sampling`) leave them alone.

mod collector;
mod doorbells;
mod gpu;
mod group;
mod kernels;
mod lane;
mod launches;
mod markers;
mod opening;
mod queue;
mod queues;
mod room;
mod sampling;
mod topology;
mod windows;

pub use launches::{Observer, groups, watch};
pub use opening::{hidden_agents, is_opening_aqlprofile};

use super::cl_amd;
use crate::os::Loaded;
use crate::session::{Part, Session};
use gpu::Gpu;
use kernels::Owner;
use std::sync::atomic::{AtomicI64, AtomicPtr, AtomicU64, Ordering};
use std::time::Duration;
use wavemeter_hsa::sys::{hsa_agent_t, hsa_executable_t};
use wavemeter_hsa::{AgentCache, ApiTable};
use wavemeter_recording::Fact;

/// A queue that the program has left alive may still read the signals of our gates, which go with
/// the runtime. Nothing tells when it has passed the last, so it gets this long.
const PASSING_THE_GATES: Duration = Duration::from_millis(200);

pub struct AmdGpus {
    session: &'static Session,
    /// Null, or a leaked box. It is read for every packet.
    attachment: AtomicPtr<Attachment>,
    queues_made: AtomicU64,
    launches: launches::Launches,
}

/// One life of HSA, from `hsa_init` to `hsa_shut_down`.
pub struct Attachment {
    amd: &'static AmdGpus,
    table: &'static ApiTable,
    agents: AgentCache,
    gpus: Vec<Gpu>,
    kernels: kernels::Kernels,
    queues: queues::Queues,
    unfired: doorbells::UnfiredEvents,
    /// The calls of `hsa_init` that we have seen, less those of `hsa_shut_down`.
    users: AtomicI64,
}

impl Part for AmdGpus {
    fn new(session: &'static Session) -> Self {
        Self {
            session,
            attachment: AtomicPtr::default(),
            queues_made: AtomicU64::new(0),
            launches: Default::default(),
        }
    }

    fn exit(&'static self) {
        self.attachment()
            .inspect(|attachment| attachment.stop_counting());
    }
}

impl AmdGpus {
    /// ROCr has started, and has these agents.
    pub fn attach(&'static self, table: &'static ApiTable, agents: AgentCache) {
        let describe = |(position, gpu)| Gpu::new(self.session, position, gpu);
        let attachment = Box::new(Attachment {
            amd: self,
            table,
            gpus: (0..).zip(agents.gpus()).map(describe).collect(),
            agents,
            kernels: Default::default(),
            queues: Default::default(),
            unfired: Default::default(),
            users: AtomicI64::new(1),
        });
        self.attachment
            .store(Box::leak(attachment), Ordering::Release);
        self.session.note(Fact::HsaAttached);
    }

    /// ROCr is about to shut down.
    pub fn detach(&self) {
        if let Some(attachment) = self.attachment() {
            self.attachment
                .store(std::ptr::null_mut(), Ordering::Release);
            let has_gates = !attachment.queues.is_empty()
                && attachment.gpus.iter().any(Gpu::counts_each_launch);
            attachment.stop_counting();
            if has_gates {
                wavemeter_locks::sleep(PASSING_THE_GATES);
            }
            attachment.agents.runtime().close();
        }
    }

    #[inline]
    fn attachment(&self) -> Option<&'static Attachment> {
        // SAFETY: null, or a leaked box.
        unsafe { self.attachment.load(Ordering::Acquire).as_ref() }
    }
}

/// `None` outside a life of HSA, and in a forked child, where HSA does not work.
#[inline]
pub fn attachment(session: &Session) -> Option<&'static Attachment> {
    session.existing::<AmdGpus>()?.attachment()
}

/// Whether this process's packets may have to be rewritten.
pub fn intercepts_queues(session: &Session) -> bool {
    match session.plan() {
        Some(_) => session.settings.interval.is_none(),
        None => !Loaded::named(cl_amd::AMD_OPENCL).is_empty() && !cl_amd::is_embedded(),
    }
}

impl Attachment {
    fn gpu(&self, agent: hsa_agent_t) -> Option<&Gpu> {
        self.gpus
            .iter()
            .find(|gpu| gpu.hsa.agent.handle == agent.handle)
    }

    fn stop_counting(&self) {
        self.gpus.iter().for_each(Gpu::stop_counting);
        self.unfired.release();
    }

    pub fn user_came(&self) {
        self.users.fetch_add(1, Ordering::Relaxed);
    }

    /// By the time that ROCr 7 unloads its tools it refuses to destroy their signals, and then
    /// reports them as leaked. So we give them back before the last `hsa_shut_down`. If another tool
    /// keeps HSA up all the same, the next queue sets the counters up again.
    pub fn user_leaving(&self) {
        if self.users.fetch_sub(1, Ordering::Relaxed) <= 1 {
            self.unfired.release();
            if self.queues.is_empty() {
                self.gpus.iter().for_each(Gpu::rest);
            }
        }
    }

    /// Says whether all of its kernels are the runtime's own.
    ///
    /// # Safety
    /// `executable` is frozen and alive.
    pub unsafe fn code_loaded(&self, executable: hsa_executable_t) -> bool {
        let mut owners = Vec::new();
        for gpu in &self.gpus {
            // SAFETY: the caller's promise.
            match unsafe { gpu.hsa.kernels(executable) } {
                Ok(symbols) => {
                    owners.extend(symbols.iter().map(|symbol| Owner::of(&symbol.name)));
                    self.kernels.load(gpu, executable, symbols);
                }
                Err(error) => gpu.session.warn(format!(
                    "the kernels of a code object are not counted: {error}"
                )),
            }
        }
        !owners.is_empty() && !owners.contains(&Owner::Program)
    }

    pub fn code_unloaded(&self, executable: hsa_executable_t) {
        self.kernels.unload(executable);
    }
}
