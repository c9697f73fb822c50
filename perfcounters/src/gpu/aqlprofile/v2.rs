//! aqlprofile's second interface. It allocates through our callbacks, and calls no HSA.

use super::{Aqlprofile, Buffers, Built, Pm4, RawEvent};
use crate::gpu::{Allocation, Memory};
use crate::{Error, Result};
use std::ffi::{CString, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use wavemeter_hsa::sys::aqlprofile_v2::{self as raw, Functions};
use wavemeter_hsa::{Gpu, Purpose, sys};

pub(super) struct V2 {
    functions: Functions,
    agent: u64,
}

fn check(call: &'static str, status: u32) -> Result<()> {
    match status {
        sys::HSA_STATUS_SUCCESS => Ok(()),
        status => Err(Error::Aqlprofile {
            call,
            status,
            message: "it may be older than this GPU; HSA_VEN_AMD_AQLPROFILE_LOG=1 has it log why"
                .into(),
        }),
    }
}

impl V2 {
    pub fn new(functions: Functions, gpu: &Gpu, compute_units: Option<u32>) -> Result<Self> {
        let arch = CString::new(&*gpu.arch).unwrap_or_default();
        let info = raw::AgentInfo {
            arch: arch.as_ptr(),
            // A ROCr that cannot say is older than any GPU with several.
            xccs: gpu
                .number(sys::HSA_AMD_AGENT_INFO_NUM_XCC)
                .unwrap_or(1)
                .max(1),
            engines: gpu.number(sys::HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES)?,
            compute_units: compute_units
                .unwrap_or(gpu.number(sys::HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT)?),
            arrays_per_engine: gpu.arrays_per_engine,
            pci_domain: gpu.pci.domain,
            pci_location: gpu.pci.location,
        };
        if info.engines == 0 || info.arrays_per_engine == 0 {
            return Err(Error::UnsupportedGpu {
                arch: gpu.arch.clone(),
                reason: "it reports no shader arrays, which aqlprofile would divide by".into(),
            });
        }
        let mut agent = 0;
        // SAFETY: the version says what `info` is, and the library copies it.
        let status =
            unsafe { (functions.register_agent_info)(&mut agent, &info, raw::AGENT_INFO_VERSION) };
        check("register_agent_info", status)?;
        Ok(Self { functions, agent })
    }
}

impl Aqlprofile for V2 {
    fn is_second_interface(&self) -> bool {
        true
    }

    fn has_block(&self, event: RawEvent) -> Result<bool> {
        let mut valid = false;
        // SAFETY: the agent is registered, and both pointers are valid.
        let status = unsafe { (self.functions.validate_pmc_event)(self.agent, &event, &mut valid) };
        // It throws for a block or an instance that the GPU lacks, and that becomes a status. Only
        // for GRBM, which every GPU has, must the cause be another.
        if event.block == crate::blocks::Block::Grbm as u32 && event.instance == 0 {
            check("validate_pmc_event", status)?;
        }
        Ok(valid)
    }

    unsafe fn build(&self, events: &[RawEvent], memory: &Arc<dyn Memory>) -> Result<Built> {
        let mut lent = Lent {
            memory: memory.as_ref(),
            allocations: Vec::new(),
            output: None,
            failure: None,
        };
        let profile = raw::Profile {
            agent: self.agent,
            events: events.as_ptr(),
            event_count: events.len() as u32,
        };
        let (mut handle, mut packets) = (0, raw::Packets::default());
        let (create, user) = (self.functions.pmc_create_packets, (&raw mut lent).cast());
        // SAFETY: the caller vouches for the events. The library allocates only during this call,
        // and `keep` does not follow `user`.
        let status = unsafe {
            create(
                &mut handle,
                &mut packets,
                profile,
                allocate,
                keep,
                copy,
                user,
            )
        };
        lent.failure
            .map_or(check("pmc_create_packets", status), Err)?;
        let buffers = Box::new(Handle {
            functions: self.functions,
            handle,
            output: lent.output.ok_or_else(crate::gpu::misreported)?,
            _commands: lent.allocations,
        });
        Ok(Built {
            start: packets.start,
            read: Some(packets.read),
            stop: packets.stop,
            buffers,
        })
    }

    /// This interface has no call for it. The command sets one register, which has had the same
    /// address since gfx9; the jump to it is that of a start packet, with another target.
    unsafe fn queue_switch(
        &self,
        on: bool,
        room: *mut u32,
        memory: &Arc<dyn Memory>,
    ) -> Result<Pm4> {
        const SET_ONE_SHADER_REGISTER: u32 = 0xC001_7600;
        const COMPUTE_PERFCOUNT_ENABLE: u32 = 0x20B;
        const LENGTH_BITS: u32 = 0xF_FFFF;
        let command = [SET_ONE_SHADER_REGISTER, COMPUTE_PERFCOUNT_ENABLE, on.into()];
        // SAFETY: every GPU has that event, the caller vouches for `room`, and a packet is 16 words.
        unsafe {
            let mut model = self.build(&[crate::gpu::GRBM_COUNT], memory)?;
            model.buffers.leave_library();
            room.cast::<[u32; 3]>().write(command);
            let mut words: [u32; 16] = std::mem::transmute(model.start);
            (words[2], words[3]) = (room.addr() as u32, (room.addr() >> 32) as u32);
            words[4] = words[4] & !LENGTH_BITS | command.len() as u32;
            Ok(std::mem::transmute::<[u32; 16], Pm4>(words))
        }
    }
}

/// What the library has allocated while it builds a profile.
struct Lent<'a> {
    memory: &'a dyn Memory,
    allocations: Vec<Box<dyn Allocation>>,
    output: Option<(Box<dyn Allocation>, usize)>,
    failure: Option<Error>,
}

unsafe extern "C" fn allocate(
    address: *mut *mut c_void,
    bytes: u64,
    flags: u32,
    lent: *mut c_void,
) -> u32 {
    // SAFETY: `build` passes its own, and touches it only after the call.
    let (lent, bytes) = (unsafe { &mut *lent.cast::<Lent>() }, bytes as usize);
    let purpose = match raw::wants_uncached(flags) {
        true => Purpose::Output,
        false => Purpose::Commands,
    };
    let allocated = catch_unwind(AssertUnwindSafe(|| lent.memory.allocate(bytes, purpose)));
    match allocated.unwrap_or(Err(Error::NoMemory(bytes))) {
        Ok(allocation) => {
            // SAFETY: the library gives a place for the address.
            unsafe { address.write(allocation.address()) };
            match purpose {
                Purpose::Output => lent.output = Some((allocation, bytes / size_of::<u64>())),
                Purpose::Commands => lent.allocations.push(allocation),
            }
            sys::HSA_STATUS_SUCCESS
        }
        Err(error) => {
            lent.failure = Some(error);
            sys::HSA_STATUS_ERROR_OUT_OF_RESOURCES
        }
    }
}

/// We free the buffers ourselves. The library would keep those of a failed call until its own
/// destructors run, when ROCr is gone.
extern "C" fn keep(_: *mut c_void, _: *mut c_void) {}

unsafe extern "C" fn copy(
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    _: *mut c_void,
) -> u32 {
    // SAFETY: the library copies its commands into host memory that it has allocated for them.
    unsafe { to.copy_from(from, bytes) };
    sys::HSA_STATUS_SUCCESS
}

struct Handle {
    functions: Functions,
    handle: u64,
    output: (Box<dyn Allocation>, usize),
    _commands: Vec<Box<dyn Allocation>>,
}

impl Buffers for Handle {
    fn output(&self) -> (&dyn Allocation, usize) {
        (&*self.output.0, self.output.1)
    }

    fn visit(&self, mut visit: &mut dyn FnMut(RawEvent, u64)) -> Result<()> {
        unsafe extern "C" fn each(event: RawEvent, _: u64, value: u64, visit: *mut c_void) -> u32 {
            // SAFETY: it is the closure below.
            unsafe { (*visit.cast::<&mut dyn FnMut(RawEvent, u64)>())(event, value) };
            sys::HSA_STATUS_SUCCESS
        }
        // SAFETY: the handle and its buffers are alive, and the closure outlives the call.
        let status = unsafe {
            (self.functions.pmc_iterate_data)(self.handle, each, (&raw mut visit).cast())
        };
        check("pmc_iterate_data", status)
    }

    /// This is not left to `drop`, which may come at exit, after the library's own destructors.
    fn leave_library(&mut self) {
        // SAFETY: the handle is ours, and the library frees through `keep`.
        unsafe { (self.functions.pmc_delete_packets)(self.handle) };
    }
}
