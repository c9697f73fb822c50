//! The agent cache: each GPU with its driver node, its nearest CPU and its memory pools.

use crate::error::call;
use crate::runtime::collect;
use crate::sys::{self, hsa_agent_t, hsa_amd_memory_pool_t};
use crate::{Error, Result, Runtime};
use std::ffi::CStr;
use std::fmt;
use std::sync::Arc;

/// What ROCr said of its agents. It never changes, and is only as alive as its [`Runtime`].
pub struct AgentCache {
    runtime: Arc<Runtime>,
    gpus: Vec<Arc<Gpu>>,
    other_agents: Vec<(hsa_agent_t, String)>,
}

pub struct Gpu {
    pub runtime: Arc<Runtime>,
    pub agent: hsa_agent_t,
    /// The kernel driver's node, which is not a position in any list.
    pub node_id: u32,
    /// Such as `gfx90a`.
    pub arch: String,
    pub product: String,
    pub pci: PciAddress,
    pub arrays_per_engine: u32,
    /// One GPU without usable pools does not spoil the others.
    pub pools: Result<Pools>,
}

#[derive(Clone, Copy, Debug)]
pub struct Pools {
    pub nearest_cpu: hsa_agent_t,
    /// Fine-grained memory of the nearest CPU.
    pub cpu: hsa_amd_memory_pool_t,
    /// Uncached memory of the nearest CPU.
    pub kernarg: hsa_amd_memory_pool_t,
    /// The GPU's own memory; an integrated GPU may have none.
    pub gpu: Option<hsa_amd_memory_pool_t>,
}

/// Prints as sysfs names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PciAddress {
    pub domain: u32,
    /// Bus, device and function in 8, 5 and 3 bits.
    pub location: u32,
}

impl PciAddress {
    /// The address of the card. The driver puts the number of an MI300's partition into the bits of
    /// the function, which sysfs does not know.
    pub fn without_partition(self) -> Self {
        let location = self.location & !7;
        Self { location, ..self }
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (bus, device, function) = (
            self.location >> 8,
            self.location >> 3 & 31,
            self.location & 7,
        );
        write!(f, "{:04x}:{bus:02x}:{device:02x}.{function}", self.domain)
    }
}

impl AgentCache {
    pub fn new(runtime: Arc<Runtime>) -> Result<Self> {
        let mut agents = Vec::<hsa_agent_t>::new();
        // SAFETY: `collect` is given a vector of the type that it is instantiated for.
        unsafe {
            call!(
                runtime,
                hsa_iterate_agents(Some(collect), (&raw mut agents).cast())
            )?
        };

        // Everything is listed first, since a GPU may come before its CPU.
        let (mut cpus, mut gpus, mut other_agents) = (Vec::new(), Vec::new(), Vec::new());
        for agent in agents {
            match number(&runtime, agent, sys::HSA_AGENT_INFO_DEVICE)? {
                sys::HSA_DEVICE_TYPE_CPU => cpus.push(agent),
                sys::HSA_DEVICE_TYPE_GPU => gpus.push(agent),
                _ => other_agents.push((agent, text(&runtime, agent, sys::HSA_AGENT_INFO_NAME)?)),
            }
        }
        let describe = |agent| Gpu::describe(&runtime, agent, &cpus).map(Arc::new);
        Ok(Self {
            gpus: gpus.into_iter().map(describe).collect::<Result<_>>()?,
            other_agents,
            runtime,
        })
    }

    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    /// The GPUs that the process sees, in ROCr's order.
    pub fn gpus(&self) -> &[Arc<Gpu>] {
        &self.gpus
    }

    /// The agents that are neither CPU nor GPU, such as an NPU, with their names.
    pub fn other_agents(&self) -> &[(hsa_agent_t, String)] {
        &self.other_agents
    }

    pub fn gpu_by_agent(&self, agent: hsa_agent_t) -> Option<&Arc<Gpu>> {
        self.gpus
            .iter()
            .find(|gpu| gpu.agent.handle == agent.handle)
    }
}

impl Gpu {
    /// An attribute of the agent that is a 32-bit number.
    pub fn number(&self, attribute: u32) -> Result<u32> {
        number(&self.runtime, self.agent, attribute)
    }

    fn describe(runtime: &Arc<Runtime>, agent: hsa_agent_t, cpus: &[hsa_agent_t]) -> Result<Self> {
        let number = |attribute| number(runtime, agent, attribute);
        Ok(Self {
            runtime: runtime.clone(),
            agent,
            node_id: number(sys::HSA_AMD_AGENT_INFO_DRIVER_NODE_ID)?,
            arch: text(runtime, agent, sys::HSA_AGENT_INFO_NAME)?,
            product: text(runtime, agent, sys::HSA_AMD_AGENT_INFO_PRODUCT_NAME)?,
            pci: PciAddress {
                domain: number(sys::HSA_AMD_AGENT_INFO_DOMAIN)?,
                location: number(sys::HSA_AMD_AGENT_INFO_BDFID)?,
            },
            arrays_per_engine: number(sys::HSA_AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE)?,
            pools: find_pools(runtime, agent, cpus),
        })
    }
}

/// Room for any attribute that we ask for; strings are at most 64 bytes.
fn attribute(runtime: &Runtime, agent: hsa_agent_t, attribute: u32) -> Result<[u64; 16]> {
    let mut value = [0u64; 16];
    // SAFETY: the buffer is larger than any of these attributes.
    unsafe {
        call!(
            runtime,
            hsa_agent_get_info(agent, attribute, value.as_mut_ptr().cast())
        )?
    };
    Ok(value)
}

fn number(runtime: &Runtime, agent: hsa_agent_t, name: u32) -> Result<u32> {
    Ok(attribute(runtime, agent, name)?[0] as u32)
}

fn text(runtime: &Runtime, agent: hsa_agent_t, name: u32) -> Result<String> {
    let bytes = attribute(runtime, agent, name)?.map(u64::to_ne_bytes);
    let text = CStr::from_bytes_until_nul(bytes.as_flattened()).unwrap_or_default();
    Ok(text.to_string_lossy().into_owned())
}

/// A global pool that allows allocation, and that the GPU in question may be given access to.
#[derive(Clone, Copy)]
struct UsablePool {
    pool: hsa_amd_memory_pool_t,
    flags: u32,
}

fn find_pools(runtime: &Runtime, gpu: hsa_agent_t, cpus: &[hsa_agent_t]) -> Result<Pools> {
    // ROCr names the nearest CPU from 5.7 on. A CPU node may also have no memory of its own.
    let nearest =
        attribute(runtime, gpu, sys::HSA_AMD_AGENT_INFO_NEAREST_CPU).map(|value| value[0]);
    let mut cpus = cpus.to_vec();
    cpus.sort_by_key(|cpu| Ok(cpu.handle) != nearest);
    for nearest_cpu in cpus {
        if let Some((cpu, kernarg)) = host_pools(&usable_pools(runtime, nearest_cpu, gpu)?) {
            let gpu = usable_pools(runtime, gpu, gpu)?.first().map(|own| own.pool);
            return Ok(Pools {
                nearest_cpu,
                cpu,
                kernarg,
                gpu,
            });
        }
    }
    Err(Error::NoPool("kernarg"))
}

/// The ordinary and the kernarg pool. Coarse-grained memory will not do for either, since the
/// host reads and writes it while the GPU has access.
fn host_pools(pools: &[UsablePool]) -> Option<(hsa_amd_memory_pool_t, hsa_amd_memory_pool_t)> {
    const KERNARG: u32 = sys::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT;
    const FINE: u32 = sys::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
    let kernarg = pools.iter().find(|p| p.flags & KERNARG != 0)?;
    let ordinary = pools.iter().find(|p| p.flags & (KERNARG | FINE) == FINE);
    Some((ordinary.unwrap_or(kernarg).pool, kernarg.pool))
}

fn usable_pools(
    runtime: &Runtime,
    owner: hsa_agent_t,
    gpu: hsa_agent_t,
) -> Result<Vec<UsablePool>> {
    let mut pools = Vec::<hsa_amd_memory_pool_t>::new();
    let list = (&raw mut pools).cast();
    // SAFETY: `collect` is given a vector of the type that it is instantiated for.
    unsafe {
        call!(
            runtime,
            hsa_amd_agent_iterate_memory_pools(owner, Some(collect), list)
        )?
    };

    let mut usable = Vec::new();
    for pool in pools {
        let info = |name| {
            let mut value = 0u32;
            // SAFETY: the attributes asked for below are at most four bytes.
            unsafe {
                call!(
                    runtime,
                    hsa_amd_memory_pool_get_info(pool, name, (&raw mut value).cast())
                )?
            };
            Ok(value)
        };
        if info(sys::HSA_AMD_MEMORY_POOL_INFO_SEGMENT)? != sys::HSA_AMD_SEGMENT_GLOBAL
            || info(sys::HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED)? == 0
        {
            continue;
        }
        let mut access = 0u32;
        let (name, out) = (sys::HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, &raw mut access);
        // SAFETY: the attribute is a four-byte enum.
        unsafe {
            call!(
                runtime,
                hsa_amd_agent_memory_pool_get_info(gpu, pool, name, out.cast())
            )?
        };
        if access != sys::HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED {
            let flags = info(sys::HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)?;
            usable.push(UsablePool { pool, flags });
        }
    }
    Ok(usable)
}

#[cfg(test)]
mod tests {
    use super::*;

    const COARSE: u32 = 4;
    const FINE: u32 = 2;
    const KERNARG: u32 = 3;

    /// The positions of the pools chosen among pools with these flags.
    fn choice(flags: &[u32]) -> Option<(u64, u64)> {
        let pool = |(handle, &flags)| UsablePool {
            pool: hsa_amd_memory_pool_t { handle },
            flags,
        };
        let pools: Vec<_> = (0..).zip(flags).map(pool).collect();
        host_pools(&pools).map(|(cpu, kernarg)| (cpu.handle, kernarg.handle))
    }

    #[test]
    fn a_coarse_grained_pool_is_passed_over() {
        assert_eq!(choice(&[COARSE, KERNARG, FINE]), Some((2, 1)));
        assert_eq!(choice(&[COARSE, KERNARG]), Some((1, 1)));
    }

    #[test]
    fn finding_no_pool_is_not_success() {
        assert_eq!(choice(&[COARSE, FINE]), None);
        assert_eq!(choice(&[]), None);
    }

    #[test]
    fn a_pci_address_prints_as_in_sysfs() {
        let address = PciAddress {
            domain: 1,
            location: 0xc3 << 8 | 2 << 3 | 1,
        };
        assert_eq!(address.to_string(), "0001:c3:02.1");
        assert_eq!(address.without_partition().to_string(), "0001:c3:02.0");
    }
}
