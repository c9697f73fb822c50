//! KFD's ioctls. The layouts are those of Linux's `kfd_ioctl.h`, cut off after the last field used.

use std::ffi::c_void;
use std::slice;
use std::time::Duration;

use wavemeter_sim_model::Slot;
use wavemeter_sim_model::run::{self, Count};

use crate::aql::AqlQueue;
use crate::events::Waited;
use crate::machine::{self, Driver, Ring};
use crate::memory::{Allocation, GTT, PINNED, VRAM};
use crate::sdma::SdmaQueue;
use crate::sharing::{DmaBufInfo, ExportDmaBuf, ImportDmaBuf, IpcExport, IpcImport};
use crate::{Errno, profiler};

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING_VA: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_APERTURES: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOC_MEMORY: u8 = 0x16;
const FREE_MEMORY: u8 = 0x17;
const MAP_MEMORY: u8 = 0x18;
const UNMAP_MEMORY: u8 = 0x19;
const SET_CU_MASK: u8 = 0x1a;
const GET_DMABUF_INFO: u8 = 0x1c;
const IMPORT_DMABUF: u8 = 0x1d;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
const EXPORT_DMABUF: u8 = 0x24;
const RUNTIME_ENABLE: u8 = 0x25;
const PROFILER: u8 = 0x28;
const IPC_IMPORT_HANDLE: u8 = 0x80;
const IPC_EXPORT_HANDLE: u8 = 0x81;

/// 1.14 brought event ages, with which several threads can sleep on one signal. ROCr offers
/// virtual memory from 1.15 on.
const VERSION: [u32; 2] = [1, 15];
const VERSION_WITH_PROFILER: [u32; 2] = [1, 23];

#[repr(C)]
struct CreateQueue {
    ring: u64,
    write_pointer: u64,
    read_pointer: u64,
    doorbell_offset: u64,
    ring_bytes: u32,
    gpu_id: u32,
    kind: u32,
    scheduling: [u32; 2],
    queue_id: u32,
}

#[repr(C)]
struct CreateEvent {
    page_offset: u64,
    trigger_data: u32,
    kind: u32,
    auto_reset: u32,
    node: u32,
    id: u32,
    slot: u32,
}

#[repr(C)]
struct WaitEvents {
    events: *mut Waited,
    count: u32,
    all: u32,
    milliseconds: u32,
    timed_out: u32,
}

#[repr(C)]
struct Apertures {
    list: *mut Aperture,
    count: u32,
}

/// First and last addresses.
#[repr(C)]
struct Aperture {
    lds: [u64; 2],
    scratch: [u64; 2],
    memory: [u64; 2],
    gpu_id: u32,
}

#[repr(C)]
struct TileConfig {
    modes: *mut u32,
    macro_modes: *mut u32,
    counts: [u32; 2],
}

#[repr(C)]
struct Alloc {
    address: u64,
    size: u64,
    handle: u64,
    /// For pinned memory, the host's address.
    mmap_offset: u64,
    gpu_id: u32,
    flags: u32,
}

#[repr(C)]
struct Map {
    handle: u64,
    gpu_ids: *const u32,
    count: u32,
    done: u32,
}

/// Goes by the request's number alone, since argument structures grow between versions.
///
/// # Safety
/// `data` points to the structure that belongs to `number`, with valid pointers in it.
pub unsafe fn ioctl(number: u8, data: *mut c_void) -> Result<(), Errno> {
    let count = match number {
        ALLOC_MEMORY => Count::KfdAlloc,
        MAP_MEMORY => Count::KfdMap,
        CREATE_EVENT => Count::KfdEvent,
        CREATE_QUEUE => Count::KfdQueue,
        WAIT_EVENTS => Count::KfdWait,
        SET_EVENT => Count::KfdWake,
        _ => Count::KfdOther,
    };
    if count.fails() {
        return Err(libc::ENOMEM);
    }
    let driver = Driver::get();
    // SAFETY: the caller's promise.
    unsafe {
        match number {
            GET_VERSION if profiler::version().is_some() => *data.cast() = VERSION_WITH_PROFILER,
            PROFILER => profiler::call(driver, &mut *data.cast())?,
            GET_VERSION => *data.cast() = VERSION,
            GET_CLOCK_COUNTERS => *data.cast() = clock_counters(),
            GET_APERTURES => apertures(driver, &mut *data.cast()),
            GET_TILE_CONFIG => tile_config(&mut *data.cast()),
            AVAILABLE_MEMORY => {
                let gpu_id = *data.byte_add(size_of::<u64>()).cast();
                *data.cast() = driver.machine().memory.available(gpu_id);
            }
            GET_DMABUF_INFO => (*data.cast::<DmaBufInfo>()).answer()?,
            IMPORT_DMABUF => (*data.cast::<ImportDmaBuf>()).answer(driver)?,
            EXPORT_DMABUF => (*data.cast::<ExportDmaBuf>()).answer(driver)?,
            IPC_IMPORT_HANDLE => (*data.cast::<IpcImport>()).answer(driver)?,
            IPC_EXPORT_HANDLE => (*data.cast::<IpcExport>()).answer(driver)?,
            SET_XNACK_MODE if *data.cast::<i32>() > 0 => return Err(libc::EPERM),
            SET_XNACK_MODE => *data.cast() = 0i32,
            ALLOC_MEMORY => allocate(driver, &mut *data.cast())?,
            FREE_MEMORY => driver.machine().memory.remove(*data.cast())?,
            MAP_MEMORY => map(driver, &mut *data.cast(), true)?,
            UNMAP_MEMORY => map(driver, &mut *data.cast(), false)?,
            CREATE_QUEUE => create_queue(driver, &mut *data.cast())?,
            DESTROY_QUEUE => driver.machine().remove_queue(*data.cast())?,
            CREATE_EVENT => create_event(driver, &mut *data.cast())?,
            DESTROY_EVENT => driver.events.destroy(*data.cast())?,
            SET_EVENT => driver.events.set(*data.cast())?,
            RESET_EVENT => driver.events.reset(*data.cast())?,
            WAIT_EVENTS => wait(driver, &mut *data.cast())?,
            SET_MEMORY_POLICY
            | SET_SCRATCH_BACKING_VA
            | SET_TRAP_HANDLER
            | ACQUIRE_VM
            | UPDATE_QUEUE
            | SET_CU_MASK
            | RUNTIME_ENABLE => {}
            _ => return Err(libc::EINVAL),
        }
    }
    Ok(())
}

/// The GPU's, the CPU's and the system's counters, and the last one's frequency.
fn clock_counters() -> [u64; 4] {
    let now = machine::nanoseconds();
    [now / machine::NANOSECONDS_PER_TICK, now, now, 1_000_000_000]
}

unsafe fn apertures(driver: &Driver, request: &mut Apertures) {
    let gpus = driver.machine().gpu_count();
    for index in 0..gpus.min(request.count as usize) {
        let four_gib = |base: u64| [base, base + u64::from(u32::MAX)];
        let aperture = Aperture {
            lds: four_gib(1 << 48),
            scratch: four_gib(2 << 48),
            memory: [0x10000, (1 << 47) - 1],
            gpu_id: Slot(index).gpu_id(),
        };
        // SAFETY: the list has room for `count` entries.
        unsafe { request.list.add(index).write(aperture) };
    }
    request.count = gpus as u32;
}

/// The least that gfx8's image library accepts: the usual table sizes, and one linear mode.
unsafe fn tile_config(request: &mut TileConfig) {
    const LINEAR_ALIGNED: u32 = 1 << 2;
    request.counts = [request.counts[0].min(32), request.counts[1].min(16)];
    for index in 0..request.counts[0] as usize {
        // SAFETY: the table has room for the count that the caller gave.
        unsafe { request.modes.add(index).write(LINEAR_ALIGNED) };
    }
}

unsafe fn allocate(driver: &Driver, request: &mut Alloc) -> Result<(), Errno> {
    let Alloc {
        address,
        size,
        gpu_id,
        flags,
        ..
    } = *request;
    // Only the GPU's own memory can do without an address, to be mapped as virtual memory later.
    if size == 0 || address == 0 && flags & VRAM == 0 {
        return Err(libc::EINVAL);
    }
    if flags & VRAM != 0 && size > driver.machine().memory.available(gpu_id) {
        return Err(libc::ENOMEM);
    }
    if flags & (VRAM | GTT) != 0 && address != 0 {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED;
        // SAFETY: the caller has reserved this range for the allocation.
        let mapped = unsafe { libc::mmap(address as _, size as usize, protection, kind, -1, 0) };
        if mapped == libc::MAP_FAILED {
            return Err(libc::ENOMEM);
        }
    }
    let host = if flags & PINNED == 0 {
        address
    } else {
        request.mmap_offset
    };
    let allocation = Allocation {
        size,
        host,
        gpu_id,
        flags,
        ..Allocation::default()
    };
    request.handle = driver.machine().memory.insert(address, allocation);
    request.mmap_offset = 0;
    Ok(())
}

unsafe fn map(driver: &Driver, request: &mut Map, mapped: bool) -> Result<(), Errno> {
    let mut machine = driver.machine();
    for index in 0..request.count as usize {
        // SAFETY: the list holds `count` ids.
        let slot = machine.slot_of(unsafe { *request.gpu_ids.add(index) })?;
        machine.memory.set_mapped(request.handle, slot, mapped)?;
    }
    request.done = request.count;
    Ok(())
}

fn create_queue(driver: &'static Driver, request: &mut CreateQueue) -> Result<(), Errno> {
    const SDMA: u32 = 1;
    const AQL: u32 = 2;
    let CreateQueue {
        ring,
        ring_bytes,
        read_pointer,
        write_pointer,
        ..
    } = *request;
    let slot = driver.machine().slot_of(request.gpu_id)?;
    let ring = match request.kind {
        AQL => Ring::Aql(AqlQueue::new(
            run::gpus()[slot.0],
            ring,
            ring_bytes,
            read_pointer,
            write_pointer,
        )),
        SDMA => Ring::Sdma(SdmaQueue::new(ring, ring_bytes, read_pointer)),
        _ => return Err(libc::EINVAL),
    };
    (request.queue_id, request.doorbell_offset) = driver.machine().add_queue(slot, ring)?;
    driver.wake_gpu();
    Ok(())
}

fn create_event(driver: &Driver, request: &mut CreateEvent) -> Result<(), Errno> {
    let id = driver.events.create(request.auto_reset != 0)?;
    (request.id, request.slot, request.trigger_data) = (id, id, id);
    // Without an offset, the signal gets no mailbox and so no interrupt.
    request.page_offset = 2 << 62;
    Ok(())
}

unsafe fn wait(driver: &'static Driver, request: &mut WaitEvents) -> Result<(), Errno> {
    // Someone who goes to sleep has probably just rung a doorbell.
    driver.wake_gpu();
    // SAFETY: the list holds `count` entries.
    let list = unsafe { slice::from_raw_parts_mut(request.events, request.count as usize) };
    let limit = Duration::from_millis(request.milliseconds.into());
    request.timed_out = u32::from(!driver.events.wait(list, request.all != 0, limit)?);
    Ok(())
}
