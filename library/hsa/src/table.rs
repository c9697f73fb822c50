//! The function tables that ROCr hands a tool, across its releases.

use crate::sys::{self, hsa_agent_t, hsa_executable_t, hsa_queue_t, hsa_status_t};
use crate::{Error, Result};
use std::ffi::{c_char, c_void};

pub type AgentVisitor = unsafe extern "C" fn(hsa_agent_t, *mut c_void) -> hsa_status_t;

pub type QueueErrorCallback =
    Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>;

pub(crate) type QueueCreate = unsafe extern "C" fn(
    hsa_agent_t,
    u32,
    u32,
    QueueErrorCallback,
    *mut c_void,
    u32,
    u32,
    *mut *mut hsa_queue_t,
) -> hsa_status_t;

/// `hsa_amd_queue_create`, with which ROCm 10's runtimes make all their queues.
pub type AmdQueueCreate =
    unsafe extern "C" fn(hsa_agent_t, *mut sys::QueueDescriptor, u32) -> hsa_status_t;

type ShutDown = unsafe extern "C" fn() -> hsa_status_t;

/// `hsa_system_get_major_extension_table`.
pub type GetExtensionTable = unsafe extern "C" fn(u16, u16, usize, *mut c_void) -> hsa_status_t;

pub(crate) type InterceptRegister = unsafe extern "C" fn(
    *mut hsa_queue_t,
    sys::hsa_amd_queue_intercept_handler,
    *mut c_void,
) -> hsa_status_t;

/// The entries that wavemeter stands in front of.
#[derive(Clone, Copy)]
pub struct Entries {
    pub init: unsafe extern "C" fn() -> hsa_status_t,
    pub iterate_agents: unsafe extern "C" fn(Option<AgentVisitor>, *mut c_void) -> hsa_status_t,
    pub queue_create: QueueCreate,
    pub queue_destroy: unsafe extern "C" fn(*mut hsa_queue_t) -> hsa_status_t,
    pub queue_add_write_index: unsafe extern "C" fn(*const hsa_queue_t, u64) -> u64,
    pub executable_freeze: unsafe extern "C" fn(hsa_executable_t, *const c_char) -> hsa_status_t,
    pub executable_destroy: unsafe extern "C" fn(hsa_executable_t) -> hsa_status_t,
}

/// ROCr's tables after their versions were checked. Only single entries are touched, never more
/// bytes than a table says it has.
pub struct ApiTable {
    core: Table,
    amd: Table,
    /// What was there before us: ROCr's own functions, or another tool's.
    pub original: Entries,
    pub original_shut_down: ShutDown,
    pub original_get_extension_table: GetExtensionTable,
    /// `None` before ROCm 10.
    pub original_amd_queue_create: Option<AmdQueueCreate>,
    pub(crate) intercept_create: QueueCreate,
    pub(crate) intercept_register: InterceptRegister,
}

// SAFETY: the tables are ROCr's static data, and are written only while it loads its tools.
unsafe impl Send for ApiTable {}
// SAFETY: as above.
unsafe impl Sync for ApiTable {}

/// ROCr 5.6 put two entries before the intercept functions, without a new major version.
const AMD_TABLE_BYTES_IN_5_6: u32 = 456;
const ENTRIES_INSERTED_IN_5_6: usize = 2 * size_of::<usize>();

impl ApiTable {
    /// # Safety
    /// `root` is the table that ROCr passed to `OnLoad`.
    pub unsafe fn new(root: *mut c_void) -> Result<Self> {
        // SAFETY: each table's version is checked before its entries are given their types.
        unsafe {
            let root = Table::new("root", root, 3)?;
            let core = Table::new("core", root.read(sys::TABLE_ROOT_CORE)?, 2)?;
            let amd = Table::new("AMD extension", root.read(sys::TABLE_ROOT_AMD)?, 2)?;
            let before_5_6 = amd.version.major_id == 1 && amd.bytes() < AMD_TABLE_BYTES_IN_5_6;
            let shift = if before_5_6 {
                ENTRIES_INSERTED_IN_5_6
            } else {
                0
            };
            Ok(Self {
                original: Entries {
                    init: core.read(sys::TABLE_CORE_INIT)?,
                    iterate_agents: core.read(sys::TABLE_CORE_ITERATE_AGENTS)?,
                    queue_create: core.read(sys::TABLE_CORE_QUEUE_CREATE)?,
                    queue_destroy: core.read(sys::TABLE_CORE_QUEUE_DESTROY)?,
                    queue_add_write_index: core.read(sys::TABLE_CORE_QUEUE_ADD_WRITE_INDEX)?,
                    executable_freeze: core.read(sys::TABLE_CORE_EXECUTABLE_FREEZE)?,
                    executable_destroy: core.read(sys::TABLE_CORE_EXECUTABLE_DESTROY)?,
                },
                original_shut_down: core.read(sys::TABLE_CORE_SHUT_DOWN)?,
                original_get_extension_table: core.read(sys::TABLE_CORE_GET_EXTENSION_TABLE)?,
                original_amd_queue_create: amd.read(sys::TABLE_AMD_QUEUE_CREATE).ok(),
                intercept_create: amd.read(sys::TABLE_AMD_INTERCEPT_CREATE - shift)?,
                intercept_register: amd.read(sys::TABLE_AMD_INTERCEPT_REGISTER - shift)?,
                core,
                amd,
            })
        }
    }

    /// Sends the program's calls to `hooks`.
    ///
    /// # Safety
    /// Called during `OnLoad`, with hooks that keep the contracts of the functions they replace.
    pub unsafe fn install(&self, hooks: Entries) {
        // SAFETY: `new` has read these very entries with these types.
        unsafe {
            self.core.write(sys::TABLE_CORE_INIT, hooks.init);
            self.core
                .write(sys::TABLE_CORE_ITERATE_AGENTS, hooks.iterate_agents);
            self.core
                .write(sys::TABLE_CORE_QUEUE_CREATE, hooks.queue_create);
            self.core
                .write(sys::TABLE_CORE_QUEUE_DESTROY, hooks.queue_destroy);
            self.core.write(
                sys::TABLE_CORE_QUEUE_ADD_WRITE_INDEX,
                hooks.queue_add_write_index,
            );
            self.core
                .write(sys::TABLE_CORE_EXECUTABLE_FREEZE, hooks.executable_freeze);
            self.core
                .write(sys::TABLE_CORE_EXECUTABLE_DESTROY, hooks.executable_destroy);
        }
    }

    /// As [`Self::install`], for three more functions. The last is left out where ROCr lacks it.
    ///
    /// # Safety
    /// As for [`Self::install`].
    pub unsafe fn install_more(
        &self,
        shut_down: ShutDown,
        get_table: GetExtensionTable,
        create: AmdQueueCreate,
    ) {
        // SAFETY: `new` has read these very entries with these types.
        unsafe {
            self.core.write(sys::TABLE_CORE_SHUT_DOWN, shut_down);
            self.core
                .write(sys::TABLE_CORE_GET_EXTENSION_TABLE, get_table);
            if self.original_amd_queue_create.is_some() {
                self.amd.write(sys::TABLE_AMD_QUEUE_CREATE, create);
            }
        }
    }
}

struct Table {
    name: &'static str,
    base: *mut c_void,
    version: sys::ApiTableVersion,
}

impl Table {
    unsafe fn new(name: &'static str, base: *mut c_void, newest_major: u32) -> Result<Self> {
        // SAFETY: every table of every release starts with its version.
        let version = unsafe { *base.cast::<sys::ApiTableVersion>() };
        let table = Self {
            name,
            base,
            version,
        };
        if (1..=newest_major).contains(&version.major_id) {
            Ok(table)
        } else {
            Err(table.unknown())
        }
    }

    fn bytes(&self) -> u32 {
        self.version.minor_id
    }

    fn unknown(&self) -> Error {
        Error::UnknownTable {
            table: self.name,
            major: self.version.major_id,
            bytes: self.bytes(),
        }
    }

    /// `T` is the pointer type of the entry at `offset`.
    unsafe fn read<T: Copy>(&self, offset: usize) -> Result<T> {
        let entry = self.base.wrapping_byte_add(offset);
        // SAFETY: the entry is read only if it is within the table, and as `T` only if it is set.
        unsafe {
            if offset + size_of::<T>() > self.bytes() as usize || *entry.cast::<usize>() == 0 {
                return Err(self.unknown());
            }
            Ok(*entry.cast::<T>())
        }
    }

    unsafe fn write<T>(&self, offset: usize, value: T) {
        // SAFETY: the caller has read this entry before.
        unsafe { self.base.byte_add(offset).cast::<T>().write(value) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A table in which each entry holds its own offset.
    fn table((major, bytes): (u64, u64)) -> Vec<u64> {
        let mut words: Vec<u64> = (0..bytes).step_by(8).collect();
        words[0] = major | bytes << 32;
        words
    }

    fn intercept_offsets(root: (u64, u64), amd: (u64, u64)) -> Result<(usize, usize)> {
        let (mut root, mut core, mut amd) = (table(root), table((amd.0.min(2), 1016)), table(amd));
        (root[2], root[3]) = (core.as_mut_ptr() as u64, amd.as_mut_ptr() as u64);
        // SAFETY: the tables have the sizes that they claim, and no entry is called.
        let table = unsafe { ApiTable::new(root.as_mut_ptr().cast())? };
        assert_eq!(table.original.queue_create as usize, 72);
        let newest = table.original_amd_queue_create.map(|entry| entry as usize);
        assert_eq!(newest, (amd.len() * 8 >= 712).then_some(704));
        Ok((
            table.intercept_create as usize,
            table.intercept_register as usize,
        ))
    }

    #[test]
    fn the_intercept_functions_are_found_in_rocr_5_2_to_10_0() {
        for (release, root, amd, expected) in [
            ("5.2", (1, 48), (1, 400), (296, 304)),
            ("5.5", (1, 48), (1, 424), (296, 304)),
            ("5.7", (1, 48), (1, 456), (312, 320)),
            ("6.0", (2, 48), (2, 552), (312, 320)),
            ("6.1", (3, 56), (2, 560), (312, 320)),
            ("6.4", (3, 64), (2, 592), (312, 320)),
            ("one entry short of 10.0", (3, 64), (2, 704), (312, 320)),
            ("10.0", (3, 64), (2, 712), (312, 320)),
        ] {
            assert_eq!(intercept_offsets(root, amd), Ok(expected), "{release}");
        }
    }

    #[test]
    fn an_unknown_version_or_a_short_table_is_refused() {
        let unknown = |table, major, bytes| {
            Err(Error::UnknownTable {
                table,
                major,
                bytes,
            })
        };
        assert_eq!(intercept_offsets((4, 64), (2, 592)), unknown("root", 4, 64));
        assert_eq!(
            intercept_offsets((3, 64), (3, 592)),
            unknown("AMD extension", 3, 592)
        );
        assert_eq!(
            intercept_offsets((3, 64), (2, 320)),
            unknown("AMD extension", 2, 320)
        );
    }
}
