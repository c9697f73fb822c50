//! The back end for AMD GPUs: counter packets built by aqlprofile.

mod aqlprofile;
mod driver;
mod memory;
mod processors;
mod profile;
mod registers;
mod switch;
mod windows;

pub use aqlprofile::find_aqlprofile;
pub use driver::firmware_refusal;
pub use memory::{Allocation, Memory};
pub use profile::PerfCounterProfile;
pub use registers::{Adder, GpuCounter};
pub use switch::QueueSwitch;
pub use windows::GpuBackend;

use crate::blocks::{Block, Event, Family};
use crate::{Error, Result};
use aqlprofile::{Aqlprofile, RawEvent};
use processors::Processors;
use registers::raw_event;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wavemeter_hsa::sys::hsa_ext_amd_aql_pm4_packet_t;
use wavemeter_hsa::{AgentCache, Gpu, Packet};

/// An event that every GPU has.
const GRBM_COUNT: RawEvent = raw_event(Event {
    block: Block::Grbm,
    instance: 0,
    id: 0,
});

/// The hardware selects an instance with eight bits.
const MOST_INSTANCES: u32 = 256;

/// A GPU on which aqlprofile is known to count.
pub struct GpuCounters {
    gpu: Arc<Gpu>,
    family: Family,
    library: Box<dyn Aqlprofile>,
    library_path: PathBuf,
    /// Of a cut-down chip.
    processors: Option<Processors>,
    memory: Arc<dyn Memory>,
}

impl GpuCounters {
    pub fn open(
        agents: &AgentCache,
        gpu: &Arc<Gpu>,
        memory: impl Memory + 'static,
    ) -> Result<Arc<Self>> {
        let unsupported = |reason| Error::UnsupportedGpu {
            arch: gpu.arch.clone(),
            reason,
        };
        let family = Family::of(&gpu.arch).ok_or_else(|| {
            unsupported("aqlprofile has no counters for it that wavemeter knows".into())
        })?;
        let node = gpu.node().unwrap_or_default();
        let firmware = node.get("fw_version");
        if let Some(reason) = firmware.and_then(|version| firmware_refusal(&gpu.arch, version)) {
            return Err(unsupported(reason));
        }
        // aqlprofile aborts if no CPU has a kernarg pool.
        gpu.pools.clone()?;
        let reads_each = matches!(family, Family::Gfx11 | Family::Gfx12);
        let processors = reads_each.then(|| Processors::of(&node)).flatten();
        let compute_units = processors.as_ref().map(Processors::compute_units);
        let (library, library_path) = aqlprofile::load(agents, gpu, compute_units)?;
        library
            .has_block(GRBM_COUNT)
            .map_err(|error| match family {
                Family::Gfx8 => unsupported(NO_GFX8.into()),
                _ => unsupported(error.to_string()),
            })?;
        if let Some(gpu_id) = node.get("gpu_id") {
            driver::request_counter_clock(gpu_id as u32);
        }
        Ok(Arc::new(Self {
            gpu: gpu.clone(),
            family,
            library,
            library_path,
            processors,
            memory: Arc::new(memory),
        }))
    }

    /// The file that aqlprofile was loaded from.
    pub fn library_path(&self) -> &Path {
        &self.library_path
    }

    /// Why SQ's values are wrong, if the chip is cut down and aqlprofile cannot be told so.
    pub fn warning(&self) -> Option<String> {
        (self.processors.is_some() && !self.library.is_second_interface()).then(|| {
            format!(
                "this aqlprofile misses some work-group processors of a cut-down {}, so SQ's \
                 counters are wrong; install that of ROCm 7",
                self.gpu.arch
            )
        })
    }

    /// For a block with this many samples, which of them come from a processor that exists.
    fn real_samples(&self, samples: usize) -> impl Iterator<Item = bool> {
        let processors = self.processors.as_ref();
        let places = processors.filter(|_| self.library.is_second_interface());
        let places = places.filter(|places| places.works.len() == samples);
        (0..samples).map(move |sample| places.is_none_or(|places| places.works[sample]))
    }

    /// How many instances of `block` aqlprofile knows on this very chip.
    pub fn instances(&self, block: Block) -> Result<u32> {
        for instance in 0..MOST_INSTANCES {
            if !self.library.has_block(raw_event(Event {
                block,
                instance,
                id: 0,
            }))? {
                return Ok(instance);
            }
        }
        Ok(MOST_INSTANCES)
    }

    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    pub fn family(&self) -> Family {
        self.family
    }

    /// aqlprofile would accept any event id and let the hardware truncate it, so ids are checked
    /// against our tables.
    fn check_event(&self, event: &Event) -> Result<()> {
        let Event {
            block,
            instance,
            id,
        } = *event;
        match self.family.limits(block) {
            Some(limits) if id >= limits.event_ids => Err(Error::UnknownEvent {
                block: block.to_string(),
                event: id.into(),
            }),
            Some(_) if self.library.has_block(raw_event(*event))? => Ok(()),
            _ => Err(Error::UnknownInstance {
                arch: self.gpu.arch.clone(),
                block,
                instance,
            }),
        }
    }

    /// Checks the events of all registers, one by one and against the registers of each block instance.
    fn check_events(&self, events: impl Iterator<Item = Event>) -> Result<()> {
        let mut used = BTreeMap::<_, usize>::new();
        for event in events {
            self.check_event(&event)?;
            *used
                .entry((event.block.register_owner(), event.instance))
                .or_default() += 1;
        }
        for ((block, _), wanted) in used {
            let registers = self
                .family
                .limits(block)
                .map_or(0, |limits| limits.registers);
            if wanted > registers as usize {
                return Err(Error::TooManyEvents {
                    block,
                    wanted,
                    registers,
                });
            }
        }
        Ok(())
    }

    /// The queue slots that run one of aqlprofile's streams, after all earlier packets.
    fn slots(&self, packet: hsa_ext_amd_aql_pm4_packet_t) -> Result<Vec<Packet>> {
        if self.family != Family::Gfx8 {
            return Ok(vec![Packet::from_pm4(packet)]);
        }
        let slots = self
            .library
            .legacy_slots(&packet)
            .ok_or_else(|| Error::UnsupportedGpu {
                arch: self.gpu.arch.clone(),
                reason: NO_GFX8.into(),
            })?;
        Ok(slots.into())
    }
}

const NO_GFX8: &str = "this aqlprofile has dropped gfx8; install one whose legacy_get_pm4 works, \
                       from a ROCm release that supports the GPU";

fn misreported() -> Error {
    Error::Unavailable("aqlprofile's samples do not match the events that it was given".into())
}
