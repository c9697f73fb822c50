//! AMD's aqlprofile library, which writes the commands that program and read the counters.
//!
//! It has two interfaces. The second is used where the library has it: it is told about one GPU,
//! whereas the first lists all agents once, and ends the process on any that it does not expect.

mod find;
mod v1;
mod v2;

pub use find::find_aqlprofile;

use super::{Allocation, Memory};
use crate::{Error, Result};
use libloading::os::unix::{Library, RTLD_LAZY};
use std::path::{Path, PathBuf};
use std::sync::Arc;
pub(super) use wavemeter_hsa::sys::aqlprofile_v2::Event as RawEvent;
use wavemeter_hsa::sys::{aqlprofile_v2, hsa_ext_amd_aql_pm4_packet_t as Pm4};
use wavemeter_hsa::{AgentCache, Gpu, Packet, Runtime, library_at};

/// The library, as it serves one GPU.
pub(super) trait Aqlprofile: Send + Sync {
    /// Only the second takes [`RawEvent::flags`], and a number of compute units.
    fn is_second_interface(&self) -> bool;

    /// Whether the block and instance exist. The event id is not checked.
    fn has_block(&self, event: RawEvent) -> Result<bool>;

    /// # Safety
    /// The events exist and fit the registers.
    unsafe fn build(&self, events: &[RawEvent], memory: &Arc<dyn Memory>) -> Result<Built>;

    /// Writes a stream into `room` that turns counting on or off for the queue that runs it.
    ///
    /// # Safety
    /// `room` is memory for commands, with [`SWITCH_BYTES`] bytes.
    unsafe fn queue_switch(
        &self,
        on: bool,
        room: *mut u32,
        memory: &Arc<dyn Memory>,
    ) -> Result<Pm4>;

    /// gfx8 cannot run the vendor packet; the same commands take three raw queue slots there.
    fn legacy_slots(&self, _packet: &Pm4) -> Option<[Packet; 3]> {
        None
    }
}

pub(super) const SWITCH_BYTES: usize = 256;

pub(super) struct Built {
    pub start: Pm4,
    /// `None` when the library has put the read commands into the stop stream.
    pub read: Option<Pm4>,
    pub stop: Pm4,
    pub buffers: Box<dyn Buffers>,
}

/// Owns what the packets of a profile point to.
pub(super) trait Buffers: Send + Sync {
    /// The memory that the GPU writes samples to, and how many fit.
    fn output(&self) -> (&dyn Allocation, usize);

    /// Has the library go through the output.
    fn visit(&self, visit: &mut dyn FnMut(RawEvent, u64)) -> Result<()>;

    /// `visit` will not be called again.
    fn leave_library(&mut self) {}
}

/// The library for `gpu`, and its file. `compute_units` takes the place of ROCr's number.
pub(super) fn load(
    agents: &AgentCache,
    gpu: &Gpu,
    compute_units: Option<u32>,
) -> Result<(Box<dyn Aqlprofile>, PathBuf)> {
    let runtime = agents.runtime();
    let rocrs = match runtime.aqlprofile() {
        Err(error @ wavemeter_hsa::Error::Closed) => return Err(error.into()),
        table => table.ok(),
    };
    let start = rocrs.and_then(|table| table.hsa_ven_amd_aqlprofile_start);
    let path = start
        .and_then(|function| library_at(function as _))
        .or_else(|| find_aqlprofile(runtime.path().as_deref()));
    let library = match &path {
        Some(path) => open(path)?,
        None => open(Path::new(find::SONAME)).map_err(|_| not_found(runtime))?,
    };
    // SAFETY: `open` keeps it loaded.
    let second = unsafe { aqlprofile_v2::Functions::of(&library) };
    let first = v1::functions(&library);
    let start = first.hsa_ven_amd_aqlprofile_start;
    let path = path.or_else(|| library_at(start? as _)).unwrap_or_default();
    let library: Box<dyn Aqlprofile> = match second {
        Some(functions) => Box::new(v2::V2::new(functions, gpu, compute_units)?),
        // The first interface asks ROCr for its own functions, and aborts if it gets none.
        None if rocrs.is_none() => return Err(not_found(runtime)),
        None => Box::new(v1::V1::new(first, &path, agents, gpu)?),
    };
    Ok((library, path))
}

/// The library stays loaded for good, as it keeps state about our GPUs.
fn open(path: &Path) -> Result<Library> {
    // SAFETY: aqlprofile's initialisers only read its environment variables.
    unsafe { Library::open(Some(path), RTLD_LAZY | libc::RTLD_NODELETE) }.map_err(|error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        Error::Unavailable(format!(
            "cannot load aqlprofile ({cause}); install the one that belongs to this ROCm"
        ))
    })
}

fn not_found(runtime: &Runtime) -> Error {
    let searched = find::searched(runtime.path().as_deref());
    Error::NoAqlprofile { searched }
}
