//! AMD's aqlprofile library, behind the checks that keep it from ending the process.

use crate::{Error, Result};
use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::{Arc, OnceLock};
use wavemeter_hsa::sys::{
    self, hsa_ext_amd_aql_pm4_packet_t as Pm4, hsa_ven_amd_aqlprofile_event_t as RawEvent,
    hsa_ven_amd_aqlprofile_profile_t as RawProfile,
};
use wavemeter_hsa::{AgentCache, Packet, Runtime};

pub(super) struct Aqlprofile {
    runtime: Arc<Runtime>,
    table: sys::hsa_ven_amd_aqlprofile_1_00_pfn_t,
}

/// Calls a table entry, and turns a failure into an error that carries the library's own message.
macro_rules! call {
    ($library:expr, $entry:ident($($argument:expr),*)) => {{
        let entry = $library.table.$entry.filter(|_| $library.runtime.is_open());
        let status = entry.map(|entry| entry($($argument),*));
        $library.check(stringify!($entry), status)
    }};
}

impl Aqlprofile {
    /// The first call that names an agent makes aqlprofile list all agents, and it aborts on
    /// anything it does not expect. So all of that is ruled out here, beforehand.
    pub fn load(agents: &AgentCache) -> Result<Self> {
        let runtime = agents.runtime();
        let table = runtime.aqlprofile().map_err(|error| match error {
            wavemeter_hsa::Error::Closed => error.into(),
            _ => Error::NoAqlprofile {
                searched: searched_folders(runtime),
            },
        })?;
        runtime.loader()?;
        let would_abort = |cause: String| {
            Err(Error::Unavailable(format!(
                "cannot count, as aqlprofile would abort: {cause}"
            )))
        };
        if let Some((_, name)) = agents.other_agents().first() {
            return would_abort(format!(
                "the HSA agent {name} is neither a CPU nor a GPU; unload its driver"
            ));
        }
        if let Some(gpu) = agents.gpus().iter().find(|gpu| gpu.arrays_per_engine == 0) {
            return would_abort(format!(
                "{} reports no shader arrays; hide it with ROCR_VISIBLE_DEVICES",
                gpu.arch
            ));
        }
        // The list is never made again, and the library cannot be unloaded.
        static LISTED_BY: OnceLock<Arc<Runtime>> = OnceLock::new();
        if !LISTED_BY.get_or_init(|| runtime.clone()).is_open() {
            return would_abort(
                "it still knows the GPUs from before hsa_shut_down; initialise HSA only once"
                    .into(),
            );
        }
        Ok(Self {
            runtime: runtime.clone(),
            table,
        })
    }

    fn check(&self, entry: &'static str, status: Option<u32>) -> Result<()> {
        match status {
            Some(sys::HSA_STATUS_SUCCESS) => Ok(()),
            None if !self.runtime.is_open() => Err(wavemeter_hsa::Error::Closed.into()),
            status => Err(Error::Aqlprofile {
                call: entry.trim_start_matches("hsa_ven_amd_aqlprofile_"),
                status: status.unwrap_or(sys::HSA_STATUS_ERROR),
                message: self
                    .last_message()
                    .unwrap_or_else(|| "it gave no reason".into()),
            }),
        }
    }

    fn last_message(&self) -> Option<String> {
        let mut text = ptr::null();
        // SAFETY: the text is this thread's own, and is copied before the next call.
        let text = unsafe {
            self.table.hsa_ven_amd_aqlprofile_error_string?(&mut text);
            CStr::from_ptr(text.as_ref()?).to_string_lossy()
        };
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// Whether the block and instance exist. The event id is not checked.
    pub fn has_block(&self, agent: sys::hsa_agent_t, event: &RawEvent) -> Result<bool> {
        let mut valid = false;
        // SAFETY: both pointers are valid, and `load` made naming an agent safe.
        unsafe {
            call!(
                self,
                hsa_ven_amd_aqlprofile_validate_event(agent, event, &mut valid)
            )?
        };
        Ok(valid)
    }

    /// Sets the two buffer sizes of a profile that has no buffers yet. The sizes that `get_info`
    /// offers are constants, and too small for some profiles.
    ///
    /// # Safety
    /// The events exist and fit the registers.
    pub unsafe fn measure(&self, profile: &mut RawProfile) -> Result<()> {
        (profile.command_buffer, profile.output_buffer) = Default::default();
        // SAFETY: with null buffers, nothing is written but the sizes.
        unsafe { call!(self, hsa_ven_amd_aqlprofile_start(profile, ptr::null_mut())) }
    }

    /// Writes the command streams, and returns the start, read and stop packets. There is no read
    /// packet when the library has put the read commands into the stop stream.
    ///
    /// # Safety
    /// The profile has buffers of the sizes that `measure` gave: the library checks them only
    /// after writing.
    pub unsafe fn build(&self, profile: &mut RawProfile) -> Result<(Pm4, Option<Pm4>, Pm4)> {
        let (mut start, mut read, mut stop) = Default::default();
        // SAFETY: the caller vouches for the buffers.
        unsafe {
            call!(self, hsa_ven_amd_aqlprofile_start(profile, &mut start))?;
            let has_read = match call!(self, hsa_ven_amd_aqlprofile_read(profile, &mut read)) {
                Ok(()) => true,
                Err(_) if self.reads_when_stopping() => false,
                // Going on would leave the output unwritten, and report zeros.
                Err(error) => return Err(error),
            };
            call!(self, hsa_ven_amd_aqlprofile_stop(profile, &mut stop))?;
            Ok((start, has_read.then_some(read), stop))
        }
    }

    /// Older builds have the read call off unless `AQLPROFILE_READ_API` turns it on, and newer
    /// ones the other way round. Switched off, it fails without leaving a message.
    fn reads_when_stopping(&self) -> bool {
        match std::env::var("AQLPROFILE_READ_API") {
            Ok(setting) => setting.trim().parse().unwrap_or(0) == 0,
            Err(_) => self.last_message().is_none(),
        }
    }

    /// Builds a stream that turns counting on or off for the queue that runs it, if the library
    /// can. `room` is GPU-visible memory.
    ///
    /// # Safety
    /// `room` is writable for `bytes` bytes.
    pub unsafe fn queue_switch(
        &self,
        agent: sys::hsa_agent_t,
        on: bool,
        (room, bytes): (*mut c_void, u32),
    ) -> Result<Pm4> {
        let attribute = match on {
            true => sys::HSA_VEN_AMD_AQLPROFILE_INFO_ENABLE_CMD,
            false => sys::HSA_VEN_AMD_AQLPROFILE_INFO_DISABLE_CMD,
        };
        let mut profile = RawProfile {
            agent,
            ..RawProfile::default()
        };
        let mut packet = Pm4::default();
        // The first call writes the size into the profile, although it takes it as const.
        let (raw, out) = (&raw mut profile, (&raw mut packet).cast());
        // SAFETY: the second call writes as many bytes as the first asked for.
        unsafe {
            call!(
                self,
                hsa_ven_amd_aqlprofile_get_info(raw, attribute, ptr::null_mut())
            )?;
            if (*raw).command_buffer.size > bytes {
                return Err(Error::NoMemory((*raw).command_buffer.size as usize));
            }
            (*raw).command_buffer.ptr = room;
            call!(self, hsa_ven_amd_aqlprofile_get_info(raw, attribute, out))?;
        }
        Ok(packet)
    }

    /// gfx8 cannot run the vendor packet; the same commands take three raw queue slots there.
    pub fn legacy_slots(&self, packet: &Pm4) -> Result<[Packet; 3]> {
        let mut slots = [Packet::default(); 3];
        // SAFETY: the function writes 192 bytes.
        unsafe {
            call!(
                self,
                hsa_ven_amd_aqlprofile_legacy_get_pm4(packet, slots.as_mut_ptr().cast())
            )?
        };
        Ok(slots)
    }

    /// Visits every sample in the output buffer. The visitor cannot stop early, since aqlprofile
    /// would then misplace all later samples.
    ///
    /// # Safety
    /// The profile has been built, and its events and buffers are still alive.
    pub unsafe fn samples<F: FnMut(RawEvent, u64)>(
        &self,
        profile: &RawProfile,
        mut visit: F,
    ) -> Result<()> {
        unsafe extern "C" fn each<F: FnMut(RawEvent, u64)>(
            kind: u32,
            sample: *mut sys::hsa_ven_amd_aqlprofile_info_data_t,
            visit: *mut c_void,
        ) -> u32 {
            if kind == sys::HSA_VEN_AMD_AQLPROFILE_INFO_PMC_DATA {
                // SAFETY: this kind means that member of the union; `visit` is the closure below.
                unsafe {
                    let sample = (*sample).__bindgen_anon_1.pmc_data;
                    (*visit.cast::<F>())(sample.event, sample.result);
                }
            }
            sys::HSA_STATUS_SUCCESS
        }
        let visit = (&raw mut visit).cast();
        // SAFETY: the caller vouches for the profile, and the closure outlives the call.
        unsafe {
            call!(
                self,
                hsa_ven_amd_aqlprofile_iterate_data(profile, Some(each::<F>), visit)
            )
        }
    }
}

/// Where the dynamic loader looks when ROCr asks it for a library by name.
fn searched_folders(runtime: &Runtime) -> String {
    let mut places = Vec::new();
    match std::env::var("LD_LIBRARY_PATH") {
        Ok(path) if !path.is_empty() => places.push(format!("LD_LIBRARY_PATH ({path})")),
        _ => places.push("LD_LIBRARY_PATH (unset)".into()),
    }
    places.extend(
        runtime
            .path()
            .map(|path| format!("the run path of {}", path.display())),
    );
    places.join(", ") + " or the system's library folders"
}
