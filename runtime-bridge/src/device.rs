//! One GPU of the ROCr that the runtime has loaded.

use crate::bridge::ffi::{Outcome, RuntimeMemory};
use crate::counters::{HANDLES, Profile};
use crate::guard::{Failure, guard, or_else};
use crate::memory::Supplier;
use crate::ticket::{Packets, Place, Ticket};
use cxx::UniquePtr;
use std::mem::offset_of;
use std::sync::Arc;
use wavemeter_hsa::sys::hsa_agent_t;
use wavemeter_hsa::{AgentCache, Gpu, Runtime};
use wavemeter_perfcounters::gpu::{GpuBackend, GpuCounters};
use wavemeter_perfcounters::{self as engine, Clocks, Error, PerfCounter, Properties};

pub struct EmbeddedGpu {
    windows: Arc<engine::Device>,
    counters: Arc<GpuCounters>,
}

/// `wavemeter::ClockRatios`.
#[repr(transparent)]
pub struct ClockRatios(engine::ClockRatios);

// perfcounter.hpp asserts the same numbers.
const _: () = assert!(size_of::<ClockRatios>() == 8 && offset_of!(ClockRatios, 0.engine) == 4);

fn find_gpu(handle: u64) -> Result<(AgentCache, Arc<Gpu>), Failure> {
    let agents = Runtime::loaded().and_then(AgentCache::new);
    let agents = agents.map_err(Error::from)?;
    let gpu = agents.gpu_by_agent(hsa_agent_t { handle }).cloned();
    Ok((agents, gpu.ok_or(Failure::UnknownAgent(handle))?))
}

/// On success `*opened` is a `Box<EmbeddedGpu>`; cxx has no `Option<Box<_>>` to return.
///
/// # Safety
/// `opened` is writable.
pub unsafe fn open_device(
    agent: u64,
    memory: UniquePtr<RuntimeMemory>,
    opened: *mut *mut EmbeddedGpu,
) -> Outcome {
    guard(|| {
        let (agents, gpu) = find_gpu(agent)?;
        let counters = GpuCounters::open(&agents, &gpu, Supplier::new(memory))?;
        let windows = engine::Device::new(GpuBackend::new(counters.clone())?);
        // SAFETY: the caller's promise.
        unsafe { opened.write(Box::into_raw(Box::new(EmbeddedGpu { windows, counters }))) };
        Ok(())
    })
}

pub fn set_clock_mode(agent: u64, mode: u32, ratios: &mut ClockRatios) -> Outcome {
    guard(|| {
        let (_, gpu) = find_gpu(agent)?;
        ratios.0 = Clocks::of(gpu.pci).set_mode(mode)?;
        Ok(())
    })
}

impl EmbeddedGpu {
    /// # Safety
    /// `properties` is null, or holds key and value pairs up to a zero key.
    pub unsafe fn create_counter(&self, properties: *const u64, handle: &mut usize) -> Outcome {
        guard(|| {
            // SAFETY: the caller's promise.
            let properties = unsafe { Properties::parse(properties) }?;
            *handle = HANDLES.insert(PerfCounter::new(&self.windows, properties)?);
            Ok(())
        })
    }

    pub fn begin(&self, queue: usize, profile: &Profile, ticket: &mut Ticket) -> Outcome {
        guard(|| {
            *ticket = Ticket::Begin(self.windows.begin(queue, &profile.0, Ok::<_, Error>)?);
            Ok(())
        })
    }

    pub fn end(&self, queue: usize, profile: &Profile, ticket: &mut Ticket) -> Outcome {
        guard(|| {
            *ticket = Ticket::End(self.windows.end(queue, &profile.0, Ok::<_, Error>)?);
            Ok(())
        })
    }

    pub fn end_abandoned(&self, ticket: &mut Ticket) {
        let keep = |_, stop| *ticket = Ticket::End(stop);
        or_else((), || self.windows.end_abandoned(keep));
    }

    pub fn end_on_queue(&self, queue: usize, ticket: &mut Ticket) {
        let keep = |stop| *ticket = Ticket::End(stop);
        or_else((), || self.windows.end_on_queue(queue, keep));
    }

    pub fn moved(&self, to: Place) {
        or_else((), || self.windows.moved(to.into()));
    }

    pub fn before_dispatch(&self, place: Place, packets: &mut Packets) -> &'static str {
        let append = |packets: &mut _| self.windows.before_dispatch(place.into(), packets);
        or_else(None, || packets.fill(append)).unwrap_or_default()
    }

    pub fn power_warning(&self) -> String {
        let clocks = Clocks::of(self.counters.gpu().pci);
        or_else(None, || clocks.power_warning(self.counters.family())).unwrap_or_default()
    }
}
