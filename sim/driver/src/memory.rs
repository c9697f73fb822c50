//! The allocation table, and the GPU's checked view of it.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use wavemeter_sim_model::Slot;
use wavemeter_sim_model::run::{self, Count, fault};

use crate::Errno;
use crate::sharing::Buffer;

/// Flags of an allocation.
pub const VRAM: u32 = 1 << 0;
pub const GTT: u32 = 1 << 1;
pub const PINNED: u32 = 1 << 2;
const EXECUTABLE: u32 = 1 << 30;
/// Memory without an address gets a handle from here on, which no GPU can address.
const FIRST_BARE_HANDLE: u64 = 1 << 63;

#[derive(Default)]
pub struct Allocation {
    pub size: u64,
    /// Where the host sees it. This differs from the GPU's address for pinned and imported memory.
    pub host: u64,
    /// The GPU that it was allocated on, and the flags. Both are 0 for imported memory.
    pub gpu_id: u32,
    pub flags: u32,
    /// Set once it is shared.
    pub buffer: Option<Arc<Buffer>>,
    /// It is mapped into a reserved range, where a copy may run on into the next mapping.
    pub is_window: bool,
    /// One bit for each slot that it is mapped to.
    pub mapped: u32,
}

impl Allocation {
    pub fn of_buffer(buffer: Arc<Buffer>, offset: u64) -> Self {
        Self {
            size: buffer.size - offset,
            host: buffer.host + offset,
            buffer: Some(buffer),
            ..Self::default()
        }
    }

    pub fn is_pinned(&self) -> bool {
        self.flags & PINNED != 0
    }
}

/// Allocations by GPU address, which also serves as their handle.
#[derive(Default)]
pub struct Memory(BTreeMap<u64, Allocation>);

impl Memory {
    /// Returns the handle. An `address` of 0 is none.
    pub fn insert(&mut self, address: u64, allocation: Allocation) -> u64 {
        let after_last = self.0.last_key_value().map_or(0, |(last, _)| last + 1);
        let handle = match address {
            0 => after_last.max(FIRST_BARE_HANDLE),
            _ => address,
        };
        if self.0.insert(handle, allocation).is_none() {
            Count::LiveKfdAllocations.add(1);
        }
        handle
    }

    pub fn get_mut(&mut self, handle: u64) -> Result<&mut Allocation, Errno> {
        self.0.get_mut(&handle).ok_or(libc::EINVAL)
    }

    pub fn remove(&mut self, handle: u64) -> Result<(), Errno> {
        self.0.remove(&handle).ok_or(libc::EINVAL)?;
        Count::LiveKfdAllocations.add(-1);
        Ok(())
    }

    pub fn set_mapped(&mut self, handle: u64, slot: Slot, mapped: bool) -> Result<(), Errno> {
        let allocation = self.get_mut(handle)?;
        allocation.mapped = allocation.mapped & !(1 << slot.0) | u32::from(mapped) << slot.0;
        if allocation.is_window && allocation.mapped == 0 {
            self.remove(handle)?;
        }
        Ok(())
    }

    /// What is left of that GPU's own memory.
    pub fn available(&self, gpu_id: u32) -> u64 {
        let is_its_own = |it: &&Allocation| it.gpu_id == gpu_id && it.flags & VRAM != 0;
        let used = self.0.values().filter(is_its_own).map(|it| it.size).sum();
        run::memory_bytes().saturating_sub(used)
    }

    pub fn view(&self, slot: Slot) -> View<'_> {
        View { memory: self, slot }
    }
}

/// Memory as one GPU sees it. While this borrow lasts, nothing can be freed.
#[derive(Clone, Copy)]
pub struct View<'a> {
    memory: &'a Memory,
    slot: Slot,
}

impl<'a> View<'a> {
    /// The last allocation that starts at or before `address`, with its start.
    fn preceding(self, address: u64) -> Option<(&'a u64, &'a Allocation)> {
        self.memory.0.range(..=address).next_back()
    }

    /// The first address of the allocation that holds `address`.
    pub fn start_of(self, address: u64) -> u64 {
        let found = self.preceding(address);
        found.map_or(address, |(&start, _)| start)
    }

    pub fn is_executable(self, address: u64) -> bool {
        let found = self.preceding(address);
        found.is_some_and(|(_, allocation)| allocation.flags & EXECUTABLE != 0)
    }

    fn find(self, address: u64, size: u64) -> Result<*mut u8, &'static str> {
        let found = self.preceding(address);
        let found = found.map(|(start, allocation)| (address - start, allocation));
        match found.filter(|(offset, allocation)| *offset < allocation.size) {
            None => Err("is freed or was never allocated"),
            Some((offset, allocation)) if size > allocation.size - offset => {
                Err("runs past the end of its allocation")
            }
            Some((_, allocation)) if allocation.mapped & 1 << self.slot.0 == 0 => {
                Err("is not mapped to this GPU")
            }
            Some((offset, allocation)) => Ok((allocation.host + offset) as *mut u8),
        }
    }

    /// The host's pointer to a range. `what` names the range in the fault, if there is one.
    pub fn span(self, address: u64, size: u64, what: &str) -> *mut u8 {
        self.find(address, size).unwrap_or_else(|why| {
            let slot = self.slot.0;
            fault(format_args!(
                "GPU {slot}: {what} ({size} bytes at {address:#x}) {why}"
            ))
        })
    }

    /// Reads integers or arrays of them, or `None` where the GPU cannot reach.
    pub fn peek<T: Plain>(self, address: u64) -> Option<T> {
        let source = self.find(address, size_of::<T>() as u64).ok()?;
        // SAFETY: the range lies in a live allocation, and any bits are a valid `T`.
        Some(unsafe { source.cast::<T>().read_unaligned() })
    }

    pub fn read<T: Plain>(self, address: u64, what: &str) -> T {
        let source = self.span(address, size_of::<T>() as u64, what);
        // SAFETY: the range lies in a live allocation, and any bits are a valid `T`.
        unsafe { source.cast::<T>().read_unaligned() }
    }

    pub fn read_all<T: Plain>(self, address: u64, count: u64, what: &str) -> Vec<T> {
        let source = self.span(address, count * size_of::<T>() as u64, what);
        // SAFETY: the range lies in a live allocation, and any bits are a valid `T`.
        let read = |index| unsafe { source.cast::<T>().add(index).read_unaligned() };
        (0..count as usize).map(read).collect()
    }

    fn aligned<T>(self, address: u64, what: &str) -> *mut T {
        let pointer = self.span(address, size_of::<T>() as u64, what).cast::<T>();
        if !pointer.is_aligned() {
            fault(format_args!("{what} at {address:#x} is misaligned"));
        }
        pointer
    }

    pub fn word(self, address: u64, what: &str) -> &'a AtomicU32 {
        // SAFETY: the word is aligned and lies in an allocation that outlives the view.
        unsafe { AtomicU32::from_ptr(self.aligned(address, what)) }
    }

    pub fn quad(self, address: u64, what: &str) -> &'a AtomicU64 {
        // SAFETY: the word is aligned and lies in an allocation that outlives the view.
        unsafe { AtomicU64::from_ptr(self.aligned(address, what)) }
    }

    /// How much of the range lies before the next mapping of virtual memory.
    fn piece(self, address: u64, size: u64) -> u64 {
        match self.preceding(address) {
            Some((start, it)) if it.is_window && address - start < it.size => {
                size.min(start + it.size - address)
            }
            _ => size,
        }
    }

    pub fn copy(self, mut from: u64, mut to: u64, mut size: u64) {
        while size > 0 {
            let piece = self.piece(from, self.piece(to, size));
            let source = self.span(from, piece, "a copy's source");
            let destination = self.span(to, piece, "a copy's destination");
            // SAFETY: both ranges lie in live allocations.
            unsafe { ptr::copy(source, destination, piece as usize) };
            (from, to, size) = (from + piece, to + piece, size - piece);
        }
    }

    /// Copies `size[1]` rows in each of `size[2]` slices, `size[0]` bytes a row.
    pub fn copy_box(self, from: Pitched, to: Pitched, size: [u64; 3]) {
        for z in 0..size[2] {
            for y in 0..size[1] {
                self.copy(from.row(y, z), to.row(y, z), size[0]);
            }
        }
    }

    pub fn fill(self, mut to: u64, mut size: u64, pattern: &[u8]) {
        let mut pattern = pattern.to_vec();
        while size > 0 && !pattern.is_empty() {
            let piece = self.piece(to, size);
            self.fill_piece(to, piece, &pattern);
            let phase = piece as usize % pattern.len();
            pattern.rotate_left(phase);
            (to, size) = (to + piece, size - piece);
        }
    }

    fn fill_piece(self, to: u64, size: u64, pattern: &[u8]) {
        let to = self.span(to, size, "a fill's destination");
        let size = size as usize;
        let mut done = pattern.len().min(size);
        // SAFETY: every write stays in the range, which lies in a live allocation.
        unsafe {
            ptr::copy(pattern.as_ptr(), to, done);
            while done < size {
                let more = done.min(size - done);
                ptr::copy(to, to.add(done), more);
                done += more;
            }
        }
    }
}

/// One side of a rectangular copy, in bytes.
#[derive(Clone, Copy)]
pub struct Pitched {
    pub start: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

impl Pitched {
    pub fn row(self, y: u64, z: u64) -> u64 {
        self.start + y * self.row_pitch + z * self.slice_pitch
    }
}

/// A type for which any bits are a valid value.
///
/// # Safety
/// The above must hold.
pub unsafe trait Plain: Copy {}
// SAFETY: an integer.
unsafe impl Plain for u8 {}
// SAFETY: an integer.
unsafe impl Plain for u16 {}
// SAFETY: an integer.
unsafe impl Plain for u32 {}
// SAFETY: an integer.
unsafe impl Plain for u64 {}
// SAFETY: an array has no bits but its elements'.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// The 64-bit value that starts at `words[index]`.
pub fn pair(words: &[u32], index: usize) -> u64 {
    u64::from(words[index]) | u64::from(words[index + 1]) << 32
}
