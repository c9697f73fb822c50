//! Memory that has more than one address: virtual memory, and buffers shared between processes.
//!
//! A buffer becomes a memory file when it is first exported, and its descriptor stands for the
//! dma-buf. The file's first page describes the buffer, so an importer needs nothing else.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::{io, process, ptr, slice};

use wavemeter_sim_model::Slot;

use crate::Errno;
use crate::machine::Driver;
use crate::memory::Allocation;

const PAGE: u64 = 4096;
/// In the first page: the owner's `gpu_id` and the allocation's flags, then libdrm's metadata.
const METADATA: u64 = 8;
/// Marks an offset in a render node as a buffer's. The descriptor lies above bit 32.
const BUFFER_OFFSET: u64 = 1 << 61;

fn errno(error: io::Error) -> Errno {
    error.raw_os_error().unwrap_or(libc::EINVAL)
}

/// A shared buffer, and the mapping through which this process's GPUs reach it.
pub struct Buffer {
    file: File,
    pub size: u64,
    pub host: u64,
}

impl Buffer {
    fn new(size: u64, owner: [u32; 2]) -> Result<Self, Errno> {
        // SAFETY: the name is a C string.
        let fd = unsafe { libc::memfd_create(c"gpu-buffer".as_ptr(), libc::MFD_CLOEXEC) };
        if fd < 0 {
            return Err(libc::EMFILE);
        }
        // SAFETY: the descriptor is new, and nobody else's.
        let file = unsafe { File::from_raw_fd(fd) };
        file.set_len(PAGE + size).map_err(errno)?;
        let owner = owner.map(u32::to_le_bytes).concat();
        file.write_all_at(&owner, 0).map_err(errno)?;
        Self::of(file)
    }

    fn of(file: File) -> Result<Self, Errno> {
        let length = file.metadata().map_err(errno)?.len();
        let size = length.checked_sub(PAGE).ok_or(libc::EINVAL)?;
        let host = map(&file, 0, size)?;
        Ok(Self { file, size, host })
    }

    /// From a descriptor that stays the caller's.
    fn behind(fd: c_int) -> Result<Self, Errno> {
        if fd < 0 {
            return Err(libc::EBADF);
        }
        // SAFETY: it is only duplicated, which fails if it is not open.
        let copy = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned();
        Self::of(copy.map_err(errno)?.into())
    }

    /// The `gpu_id` and the flags that it was allocated with.
    fn owner(&self) -> Result<[u32; 2], Errno> {
        let mut words = [[0; 4]; 2];
        let read = self.file.read_exact_at(words.as_flattened_mut(), 0);
        read.map(|()| words.map(u32::from_le_bytes)).map_err(errno)
    }

    fn inode(&self) -> Result<u32, Errno> {
        Ok(self.file.metadata().map_err(errno)?.ino() as u32)
    }

    fn mmap_offset(&self) -> u64 {
        BUFFER_OFFSET | (self.file.as_raw_fd() as u64) << 32
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: our own mapping, which no allocation refers to any more.
        unsafe { libc::munmap(self.host as _, self.size as usize) };
    }
}

/// Maps a buffer's contents at `address`, or anywhere if that is 0.
fn map(file: &File, address: u64, size: u64) -> Result<u64, Errno> {
    let fixed = if address == 0 { 0 } else { libc::MAP_FIXED };
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | fixed);
    let fd = file.as_raw_fd();
    // SAFETY: an address that is not 0 is that of the allocation which the file now holds.
    match unsafe {
        libc::mmap(
            address as _,
            size as usize,
            protection,
            flags,
            fd,
            PAGE as i64,
        )
    } {
        libc::MAP_FAILED => Err(libc::ENOMEM),
        mapped => Ok(mapped as u64),
    }
}

/// The descriptor and offset to map in place of a render node, if `offset` is a shared buffer's.
pub fn behind_offset(offset: u64) -> Option<(c_int, i64)> {
    let (fd, within) = ((offset ^ BUFFER_OFFSET) >> 32, u64::from(offset as u32));
    (offset >> 61 == 1).then_some((fd as c_int, (PAGE + within) as i64))
}

/// Moves the allocation into a file, unless it is in one already.
fn share(driver: &Driver, handle: u64) -> Result<Arc<Buffer>, Errno> {
    let mut machine = driver.machine();
    let allocation = machine.memory.get_mut(handle)?;
    if let Some(buffer) = &allocation.buffer {
        return Ok(buffer.clone());
    }
    if allocation.is_pinned() {
        return Err(libc::EPERM);
    }
    let buffer = Buffer::new(allocation.size, [allocation.gpu_id, allocation.flags])?;
    if allocation.host != 0 {
        // SAFETY: the allocation is live, and the GPU waits for the machine.
        let old = unsafe { slice::from_raw_parts(allocation.host as _, buffer.size as usize) };
        // Pages that were never written stay without memory.
        for (at, page) in (PAGE..)
            .step_by(PAGE as usize)
            .zip(old.chunks(PAGE as usize))
        {
            if page != &[0u8; PAGE as usize][..page.len()] {
                buffer.file.write_all_at(page, at).map_err(errno)?;
            }
        }
        map(&buffer.file, allocation.host, buffer.size)?;
    }
    Ok(allocation.buffer.insert(Arc::new(buffer)).clone())
}

fn import(driver: &Driver, buffer: Buffer, address: u64) -> Result<u64, Errno> {
    let allocation = Allocation::of_buffer(Arc::new(buffer), 0);
    Ok(driver.machine().memory.insert(address, allocation))
}

#[repr(C)]
pub struct ExportDmaBuf {
    handle: u64,
    flags: u32,
    fd: c_int,
}

impl ExportDmaBuf {
    pub fn answer(&mut self, driver: &Driver) -> Result<(), Errno> {
        let copy = share(driver, self.handle)?.file.try_clone();
        self.fd = copy.map_err(errno)?.into_raw_fd();
        Ok(())
    }
}

#[repr(C)]
pub struct DmaBufInfo {
    size: u64,
    metadata: u64,
    metadata_size: u32,
    owner: [u32; 2],
    fd: c_int,
}

impl DmaBufInfo {
    pub fn answer(&mut self) -> Result<(), Errno> {
        let buffer = Buffer::behind(self.fd)?;
        (self.size, self.metadata_size, self.owner) = (buffer.size, 0, buffer.owner()?);
        Ok(())
    }
}

#[repr(C)]
pub struct ImportDmaBuf {
    address: u64,
    handle: u64,
    gpu_id: u32,
    fd: c_int,
}

impl ImportDmaBuf {
    pub fn answer(&mut self, driver: &Driver) -> Result<(), Errno> {
        self.handle = import(driver, Buffer::behind(self.fd)?, self.address)?;
        Ok(())
    }
}

/// Of AMD's own build of the driver. Our token is the process, the descriptor, its inode, and the
/// flags that the importer gets back.
#[repr(C)]
pub struct IpcExport {
    handle: u64,
    token: [u32; 4],
    gpu_id: u32,
    flags: u32,
}

impl IpcExport {
    pub fn answer(&mut self, driver: &Driver) -> Result<(), Errno> {
        let buffer = share(driver, self.handle)?;
        let fd = buffer.file.as_raw_fd() as u32;
        self.token = [process::id(), fd, buffer.inode()?, self.flags];
        Ok(())
    }
}

#[repr(C)]
pub struct IpcImport {
    handle: u64,
    address: u64,
    mmap_offset: u64,
    token: [u32; 4],
    gpu_id: u32,
    flags: u32,
}

impl IpcImport {
    pub fn answer(&mut self, driver: &Driver) -> Result<(), Errno> {
        let [process, fd, inode, flags] = self.token;
        let path = format!("/proc/{process}/fd/{fd}");
        // Once the buffer is freed, the descriptor may be another file's.
        if std::fs::metadata(&path).map_err(|_| libc::EINVAL)?.ino() as u32 != inode {
            return Err(libc::EINVAL);
        }
        let file = File::options().read(true).write(true).open(path);
        let buffer = Buffer::of(file.map_err(errno)?)?;
        (self.mmap_offset, self.flags) = (buffer.mmap_offset(), flags);
        self.handle = import(driver, buffer, self.address)?;
        Ok(())
    }
}

/// libdrm's `amdgpu_bo`: a buffer as one GPU knows it.
struct Object {
    buffer: Arc<Buffer>,
    slot: Slot,
}

fn status(result: Result<(), Errno>) -> c_int {
    result.map_or_else(|error| -error, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_import(
    device: usize,
    _kind: c_int,
    fd: c_int,
    result: &mut [u64; 2],
) -> c_int {
    status(Buffer::behind(fd).map(|buffer| {
        let (size, buffer, slot) = (buffer.size, Arc::new(buffer), Slot(device - 1));
        *result = [
            Box::into_raw(Box::new(Object { buffer, slot })) as u64,
            size,
        ];
    }))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_free(_: Option<Box<Object>>) -> c_int {
    0
}

/// A GEM handle is the buffer's descriptor. Only a dma-buf is the caller's to close.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_export(object: &Object, kind: c_int, handle: &mut c_int) -> c_int {
    const DMA_BUF: c_int = 2;
    let file = &object.buffer.file;
    let exported = match kind {
        DMA_BUF => file.try_clone().map(File::into_raw_fd),
        _ => Ok(file.as_raw_fd()),
    };
    status(exported.map(|fd| *handle = fd).map_err(errno))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn drmCommandWriteRead(_: c_int, command: u64, data: *mut u64, _: u64) -> c_int {
    const GEM_MMAP: u64 = 1;
    if command != GEM_MMAP {
        return -libc::EINVAL;
    }
    // SAFETY: the request is a GEM handle in 8 bytes, which the answer replaces.
    unsafe { *data = BUFFER_OFFSET | u64::from(*data as u32) << 32 };
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_cpu_map(object: &Object, address: &mut *mut c_void) -> c_int {
    *address = ptr::with_exposed_provenance_mut(object.buffer.host as usize);
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_va_op(
    object: &Object,
    offset: u64,
    size: u64,
    address: u64,
    _permissions: u64,
    operation: u32,
) -> c_int {
    const MAP: u32 = 1;
    const UNMAP: u32 = 2;
    let memory = &mut Driver::get().machine().memory;
    status(match operation {
        MAP if offset + size <= object.buffer.size => {
            if memory.get_mut(address).is_err() {
                let mut window = Allocation::of_buffer(object.buffer.clone(), offset);
                (window.size, window.is_window) = (size, true);
                memory.insert(address, window);
            }
            memory.set_mapped(address, object.slot, true)
        }
        UNMAP => memory.set_mapped(address, object.slot, false),
        _ => Err(libc::EINVAL),
    })
}

/// libdrm's `amdgpu_bo_metadata`: flags, tiling, a length and 64 words.
type Metadata = [u8; 280];

#[repr(C)]
struct ObjectInfo {
    size: u64,
    placement: [u64; 3],
    metadata: Metadata,
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_query_info(object: &Object, info: &mut ObjectInfo) -> c_int {
    info.size = object.buffer.size;
    let file = &object.buffer.file;
    status(
        file.read_exact_at(&mut info.metadata, METADATA)
            .map_err(errno),
    )
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_set_metadata(object: &Object, metadata: &Metadata) -> c_int {
    status(
        object
            .buffer
            .file
            .write_all_at(metadata, METADATA)
            .map_err(errno),
    )
}
