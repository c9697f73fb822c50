//! The back end for AMD GPUs: counter packets built by aqlprofile.

mod aqlprofile;
mod memory;
mod profile;
mod windows;

pub use memory::{Allocation, Memory};
pub use profile::PerfCounterProfile;
pub use windows::GpuBackend;

use crate::blocks::{Block, Event, Family};
use crate::{Error, Result};
use aqlprofile::Aqlprofile;
use std::collections::BTreeMap;
use std::sync::Arc;
use wavemeter_hsa::sys::{hsa_ext_amd_aql_pm4_packet_t, hsa_ven_amd_aqlprofile_event_t};
use wavemeter_hsa::{AgentCache, Gpu, Packet};

/// A GPU on which aqlprofile is known to count.
pub struct GpuCounters {
    gpu: Arc<Gpu>,
    family: Family,
    library: Aqlprofile,
    memory: Box<dyn Memory>,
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
        let family = Family::of(&gpu.arch)
            .ok_or_else(|| unsupported("aqlprofile has no counters for it".into()))?;
        // aqlprofile aborts if no CPU has a kernarg pool.
        gpu.pools.clone()?;
        let library = Aqlprofile::load(agents)?;
        let probe = raw_event(&Event {
            block: Block::Grbm,
            instance: 0,
            id: 0,
        });
        library
            .has_block(gpu.agent, &probe)
            .map_err(|error| match family {
                Family::Gfx8 => unsupported(NO_GFX8.into()),
                _ => unsupported(error.to_string()),
            })?;
        Ok(Arc::new(Self {
            gpu: gpu.clone(),
            family,
            library,
            memory: Box::new(memory),
        }))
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
        let limits = self
            .family
            .limits(block)
            .filter(|limits| instance < limits.instances);
        match limits {
            Some(limits) if id >= limits.event_ids => Err(Error::UnknownEvent {
                block: block.to_string(),
                event: id.into(),
            }),
            Some(_) if self.library.has_block(self.gpu.agent, &raw_event(event))? => Ok(()),
            _ => Err(Error::UnknownInstance {
                arch: self.gpu.arch.clone(),
                block,
                instance,
            }),
        }
    }

    /// Checks distinct events, one by one and against the registers of each block instance.
    fn check_events(&self, events: &[Event]) -> Result<()> {
        let mut used = BTreeMap::<_, usize>::new();
        for event in events {
            self.check_event(event)?;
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
            .map_err(|_| Error::UnsupportedGpu {
                arch: self.gpu.arch.clone(),
                reason: NO_GFX8.into(),
            })?;
        Ok(slots.into())
    }
}

const NO_GFX8: &str = "this aqlprofile has dropped gfx8; install one whose legacy_get_pm4 works, \
                       from a ROCm release that supports the GPU";

fn raw_event(event: &Event) -> hsa_ven_amd_aqlprofile_event_t {
    hsa_ven_amd_aqlprofile_event_t {
        block_name: event.block as u32,
        block_index: event.instance,
        counter_id: event.id,
    }
}
