//! aqlprofile's first interface, behind the checks that keep it from ending the process.

use super::{Aqlprofile, Buffers, Built, Pm4, RawEvent, SWITCH_BYTES};
use crate::gpu::{Allocation, Memory};
use crate::{Error, Result};
use libloading::os::unix::Library;
use std::ffi::{CStr, c_void};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;
use std::sync::Arc;
use std::{io, ptr};
use wavemeter_hsa::sys::{
    self, hsa_ven_amd_aqlprofile_1_00_pfn_t as Functions, hsa_ven_amd_aqlprofile_event_t as Event,
    hsa_ven_amd_aqlprofile_profile_t as RawProfile,
};
use wavemeter_hsa::{AgentCache, Gpu, Packet, Purpose, Runtime};
use wavemeter_locks::{Mutex, rank};

#[derive(Clone)]
pub(super) struct V1 {
    runtime: Arc<Runtime>,
    agent: sys::hsa_agent_t,
    table: Functions,
}

/// Those that we call. A missing one fails when it is called.
pub(super) fn functions(library: &Library) -> Functions {
    macro_rules! look_up {
        ($($name:ident),*) => {
            Functions {
                // SAFETY: each field has the type of the function that it is named after.
                $($name: unsafe { library.get(stringify!($name)) }.ok().map(|symbol| *symbol),)*
                ..Functions::default()
            }
        };
    }
    look_up!(
        hsa_ven_amd_aqlprofile_error_string,
        hsa_ven_amd_aqlprofile_validate_event,
        hsa_ven_amd_aqlprofile_start,
        hsa_ven_amd_aqlprofile_stop,
        hsa_ven_amd_aqlprofile_read,
        hsa_ven_amd_aqlprofile_legacy_get_pm4,
        hsa_ven_amd_aqlprofile_get_info,
        hsa_ven_amd_aqlprofile_iterate_data
    )
}

/// Calls a table entry, and turns a failure into an error that carries the library's own message.
macro_rules! call {
    ($library:expr, $entry:ident($($argument:expr),*)) => {{
        let entry = $library.table.$entry.filter(|_| $library.runtime.is_open());
        let status = entry.map(|entry| entry($($argument),*));
        $library.check(stringify!($entry), status)
    }};
}

impl V1 {
    /// The first call that names an agent makes aqlprofile list all agents, and it aborts on
    /// anything it does not expect. So all of that is ruled out here, beforehand.
    pub fn new(table: Functions, path: &Path, agents: &AgentCache, gpu: &Gpu) -> Result<Self> {
        let runtime = agents.runtime();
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
        // The list is never made again. After `hsa_shut_down` its agents are freed memory, so the
        // next life of HSA gets a copy of the library that has no list yet.
        static LIVES: Mutex<rank::Aqlprofile, Vec<(Arc<Runtime>, Functions)>> =
            Mutex::new(Vec::new());
        let mut lives = LIVES.lock();
        let table = match lives.last() {
            Some((life, table)) if life.is_open() => *table,
            earlier => {
                let table = match earlier {
                    None => table,
                    Some(_) => functions(&load_copy(path, lives.len())?),
                };
                lives.push((runtime.clone(), table));
                table
            }
        };
        Ok(Self {
            runtime: runtime.clone(),
            agent: gpu.agent,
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

    /// Older builds have the read call off unless `AQLPROFILE_READ_API` turns it on, and newer
    /// ones the other way round. Switched off, it fails without leaving a message.
    fn reads_when_stopping(&self) -> bool {
        match std::env::var("AQLPROFILE_READ_API") {
            Ok(setting) => setting.trim().parse().unwrap_or(0) == 0,
            Err(_) => self.last_message().is_none(),
        }
    }
}

/// Loads the library in `path` once more, as the `nth` copy.
fn load_copy(path: &Path, nth: usize) -> Result<Library> {
    let copy = || {
        // SAFETY: the name is a C string, and a new descriptor has no other owner.
        let mut copy =
            match unsafe { libc::memfd_create(c"aqlprofile".as_ptr(), libc::MFD_CLOEXEC) } {
                ..0 => return Err(io::Error::last_os_error()),
                // SAFETY: as above.
                descriptor => unsafe { File::from_raw_fd(descriptor) },
            };
        io::copy(&mut File::open(path)?, &mut copy).map(|_| copy)
    };
    let copy = copy().map_err(|error| {
        Error::Unavailable(format!(
            "aqlprofile still knows the GPUs from before hsa_shut_down, and cannot be loaded again \
             ({error}); initialise HSA only once"
        ))
    })?;
    // The loader takes a path that it has seen before for the same library.
    let path = format!("/proc/self/fd/{}{}", "./".repeat(nth), copy.as_raw_fd());
    super::open(Path::new(&path))
}

fn event(event: &RawEvent) -> Event {
    Event {
        block_name: event.block,
        block_index: event.instance,
        counter_id: event.id,
    }
}

impl Aqlprofile for V1 {
    fn is_second_interface(&self) -> bool {
        false
    }

    fn has_block(&self, raw: RawEvent) -> Result<bool> {
        let (event, mut valid) = (event(&raw), false);
        // SAFETY: both pointers are valid, and `new` made naming an agent safe.
        unsafe {
            call!(
                self,
                hsa_ven_amd_aqlprofile_validate_event(self.agent, &event, &mut valid)
            )?
        };
        Ok(valid)
    }

    unsafe fn build(&self, events: &[RawEvent], memory: &Arc<dyn Memory>) -> Result<Built> {
        let events: Box<[_]> = events.iter().map(event).collect();
        let mut raw = RawProfile {
            agent: self.agent,
            events: events.as_ptr(),
            event_count: events.len() as u32,
            ..Default::default()
        };
        // The sizes that `get_info` offers are constants, and too small for some profiles.
        // SAFETY: with null buffers, nothing is written but the sizes.
        unsafe {
            call!(
                self,
                hsa_ven_amd_aqlprofile_start(&mut raw, ptr::null_mut())
            )?
        };
        let commands = memory.allocate(raw.command_buffer.size as usize, Purpose::Commands)?;
        let output = memory.allocate(raw.output_buffer.size as usize, Purpose::Output)?;
        (raw.command_buffer.ptr, raw.output_buffer.ptr) = (commands.address(), output.address());

        let (mut start, mut read, mut stop) = Default::default();
        // SAFETY: the buffers have the sizes asked for, which the library checks only after writing.
        let has_read = unsafe {
            call!(self, hsa_ven_amd_aqlprofile_start(&mut raw, &mut start))?;
            let has_read = match call!(self, hsa_ven_amd_aqlprofile_read(&raw, &mut read)) {
                Ok(()) => true,
                Err(_) if self.reads_when_stopping() => false,
                // Going on would leave the output unwritten, and report zeros.
                Err(error) => return Err(error),
            };
            call!(self, hsa_ven_amd_aqlprofile_stop(&raw, &mut stop))?;
            has_read
        };
        let buffers = Box::new(Profile {
            library: self.clone(),
            raw,
            _events: events,
            _commands: commands,
            output,
        });
        Ok(Built {
            start,
            read: has_read.then_some(read),
            stop,
            buffers,
        })
    }

    unsafe fn queue_switch(&self, on: bool, room: *mut u32, _: &Arc<dyn Memory>) -> Result<Pm4> {
        let attribute = match on {
            true => sys::HSA_VEN_AMD_AQLPROFILE_INFO_ENABLE_CMD,
            false => sys::HSA_VEN_AMD_AQLPROFILE_INFO_DISABLE_CMD,
        };
        let mut profile = RawProfile {
            agent: self.agent,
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
            let bytes = (*raw).command_buffer.size as usize;
            if bytes > SWITCH_BYTES {
                return Err(Error::NoMemory(bytes));
            }
            (*raw).command_buffer.ptr = room.cast();
            call!(self, hsa_ven_amd_aqlprofile_get_info(raw, attribute, out))?;
        }
        Ok(packet)
    }

    fn legacy_slots(&self, packet: &Pm4) -> Option<[Packet; 3]> {
        let mut slots = [Packet::default(); 3];
        let out = slots.as_mut_ptr().cast();
        // SAFETY: the function writes 192 bytes.
        unsafe { call!(self, hsa_ven_amd_aqlprofile_legacy_get_pm4(packet, out)) }.ok()?;
        Some(slots)
    }
}

struct Profile {
    library: V1,
    /// It points into the three fields after it.
    raw: RawProfile,
    _events: Box<[Event]>,
    _commands: Box<dyn Allocation>,
    output: Box<dyn Allocation>,
}

// SAFETY: the raw pointers lead only to memory that the profile owns.
unsafe impl Send for Profile {}
// SAFETY: once it is built, the library only reads it.
unsafe impl Sync for Profile {}

impl Buffers for Profile {
    fn output(&self) -> (&dyn Allocation, usize) {
        (
            &*self.output,
            self.raw.output_buffer.size as usize / size_of::<u64>(),
        )
    }

    fn visit(&self, mut visit: &mut dyn FnMut(RawEvent, u64)) -> Result<()> {
        /// It must not stop early, since aqlprofile would then misplace all later samples.
        unsafe extern "C" fn each(
            kind: u32,
            sample: *mut sys::hsa_ven_amd_aqlprofile_info_data_t,
            visit: *mut c_void,
        ) -> u32 {
            if kind == sys::HSA_VEN_AMD_AQLPROFILE_INFO_PMC_DATA {
                // SAFETY: this kind means that member of the union; `visit` is the closure below.
                unsafe {
                    let sample = (*sample).__bindgen_anon_1.pmc_data;
                    let event = RawEvent {
                        block: sample.event.block_name,
                        instance: sample.event.block_index,
                        id: sample.event.counter_id,
                        flags: 0,
                    };
                    (*visit.cast::<&mut dyn FnMut(RawEvent, u64)>())(event, sample.result);
                }
            }
            sys::HSA_STATUS_SUCCESS
        }
        let (library, visit) = (&self.library, (&raw mut visit).cast());
        // SAFETY: the profile is built and owns its buffers, and the closure outlives the call.
        unsafe {
            call!(
                library,
                hsa_ven_amd_aqlprofile_iterate_data(&self.raw, Some(each), visit)
            )
        }
    }
}
