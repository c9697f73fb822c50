//! The counter functions of aqlprofile's second interface, as AMD's `aql_profile_v2.h` lays them
//! out. ROCr's table does not have them, so they are looked up in the library itself.

use crate::{hsa_ext_amd_aql_pm4_packet_t as Pm4, hsa_status_t};
use libloading::os::unix::Library;
use std::ffi::{c_char, c_void};

/// Says that an agent is described by an [`AgentInfo`].
pub const AGENT_INFO_VERSION: u32 = 2;
pub const ACCUMULATE_LOW_RESOLUTION: u32 = 1;
pub const ACCUMULATE_HIGH_RESOLUTION: u32 = 2;

/// Whether an allocation's flags ask for uncached memory, as they do for the output buffer alone.
pub fn wants_uncached(flags: u32) -> bool {
    flags >> 2 & 0x3f == 2
}

#[repr(C)]
pub struct AgentInfo {
    pub arch: *const c_char,
    pub xccs: u32,
    /// Of the whole GPU.
    pub engines: u32,
    pub compute_units: u32,
    pub arrays_per_engine: u32,
    pub pci_domain: u32,
    pub pci_location: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Event {
    pub instance: u32,
    pub id: u32,
    pub flags: u32,
    pub block: u32,
}

#[repr(C)]
pub struct Profile {
    pub agent: u64,
    pub events: *const Event,
    pub event_count: u32,
}

#[derive(Default)]
#[repr(C)]
pub struct Packets {
    pub start: Pm4,
    pub stop: Pm4,
    pub read: Pm4,
}

const _: () = assert!(size_of::<AgentInfo>() == 32 && size_of::<Profile>() == 24);
const _: () = assert!(size_of::<Event>() == 16 && size_of::<Packets>() == 192);

type User = *mut c_void;
/// Where to put the address, the bytes, and the flags.
pub type Allocate = unsafe extern "C" fn(*mut *mut c_void, u64, u32, User) -> hsa_status_t;
pub type Free = unsafe extern "C" fn(*mut c_void, User);
/// To, from, and the bytes.
pub type CopyBytes = unsafe extern "C" fn(*mut c_void, *const c_void, usize, User) -> hsa_status_t;
/// An event, a sample's position, and its value.
pub type Visit = unsafe extern "C" fn(Event, u64, u64, User) -> hsa_status_t;

#[derive(Clone, Copy)]
pub struct Functions {
    pub register_agent_info: unsafe extern "C" fn(*mut u64, *const AgentInfo, u32) -> hsa_status_t,
    pub validate_pmc_event: unsafe extern "C" fn(u64, *const Event, *mut bool) -> hsa_status_t,
    pub pmc_create_packets: unsafe extern "C" fn(
        *mut u64,
        *mut Packets,
        Profile,
        Allocate,
        Free,
        CopyBytes,
        User,
    ) -> hsa_status_t,
    pub pmc_iterate_data: unsafe extern "C" fn(u64, Visit, User) -> hsa_status_t,
    pub pmc_delete_packets: unsafe extern "C" fn(u64),
}

impl Functions {
    /// `None` if the library lacks any of them.
    ///
    /// # Safety
    /// `library` is an aqlprofile that is never unloaded.
    pub unsafe fn of(library: &Library) -> Option<Self> {
        // SAFETY: each field has the type of the function that it is named after.
        unsafe {
            Some(Self {
                register_agent_info: *library.get(c"aqlprofile_register_agent_info").ok()?,
                validate_pmc_event: *library.get(c"aqlprofile_validate_pmc_event").ok()?,
                pmc_create_packets: *library.get(c"aqlprofile_pmc_create_packets").ok()?,
                pmc_iterate_data: *library.get(c"aqlprofile_pmc_iterate_data").ok()?,
                pmc_delete_packets: *library.get(c"aqlprofile_pmc_delete_packets").ok()?,
            })
        }
    }
}
