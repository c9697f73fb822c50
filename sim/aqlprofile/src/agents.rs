//! Which GPU an HSA agent is.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

use libloading::Library;
use wavemeter_sim_model::Gpu;
use wavemeter_sim_model::blocks::Block;
use wavemeter_sim_model::run::fault;

const NAME: u32 = 0;
const DEVICE: u32 = 17;
const CPU_OR_GPU: [u32; 2] = [0, 1];

type Visitor = extern "C" fn(u64, &mut Vec<u64>) -> u32;

pub struct Target {
    pub gpu: &'static Gpu,
    pub blocks: Vec<Block>,
}

struct Agents {
    get_info: unsafe extern "C" fn(u64, u32, *mut c_void) -> u32,
    known: Vec<(u64, Option<Target>)>,
    _runtime: Library,
}

/// Like AMD's library, we list the agents on the first call and never again.
pub fn target(agent: u64) -> Result<&'static Target, &'static str> {
    static AGENTS: OnceLock<Agents> = OnceLock::new();
    let agents = AGENTS.get_or_init(|| {
        Agents::list().unwrap_or_else(|error| fault(format_args!("aqlprofile aborts: {error}")))
    });
    let name = agents.name(agent).ok_or("bad agent")?;
    match agents.known.iter().find(|(known, _)| *known == agent) {
        Some((_, Some(target))) if target.gpu.name == name => Ok(target),
        Some((_, None)) => Err("GPU id error"),
        _ => fault("aqlprofile crashes: it listed the agents before HSA was restarted"),
    }
}

impl Agents {
    fn list() -> Result<Self, Box<dyn std::error::Error>> {
        extern "C" fn collect(agent: u64, handles: &mut Vec<u64>) -> u32 {
            handles.push(agent);
            0
        }
        let mut handles = Vec::new();
        // SAFETY: the process has loaded ROCr already, and these are its functions' types.
        let mut agents = unsafe {
            let runtime = Library::new("libhsa-runtime64.so.1")?;
            let iterate = *runtime
                .get::<unsafe extern "C" fn(Visitor, &mut Vec<u64>) -> u32>("hsa_iterate_agents")?;
            if iterate(collect, &mut handles) != 0 {
                return Err("HSA is not initialised".into());
            }
            Self {
                get_info: *runtime.get("hsa_agent_get_info")?,
                known: Vec::new(),
                _runtime: runtime,
            }
        };
        for agent in handles {
            let mut device = u32::MAX;
            // SAFETY: this attribute is one word.
            unsafe { (agents.get_info)(agent, DEVICE, (&raw mut device).cast()) };
            if !CPU_OR_GPU.contains(&device) {
                return Err("an agent is neither CPU nor GPU".into());
            }
            let gpu = agents.name(agent).and_then(|name| Gpu::named(&name));
            let target = gpu.map(|gpu| Target {
                gpu,
                blocks: gpu.blocks(),
            });
            agents
                .known
                .push((agent, target.filter(|target| !target.blocks.is_empty())));
        }
        Ok(agents)
    }

    fn name(&self, agent: u64) -> Option<String> {
        let mut name = [0u8; 64];
        // SAFETY: this attribute is 64 bytes.
        let status = unsafe { (self.get_info)(agent, NAME, name.as_mut_ptr().cast()) };
        let name = CStr::from_bytes_until_nul(&name)
            .ok()
            .filter(|_| status == 0)?;
        Some(name.to_string_lossy().into_owned())
    }
}
