//! The allocation table, and the GPU's checked view of it.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64};

use wavemeter_sim_model::Slot;
use wavemeter_sim_model::run::{Count, fault};

use crate::Errno;

struct Allocation {
    size: u64,
    /// Where the host sees it. This differs from the GPU's address for pinned memory.
    host: u64,
    /// One bit for each slot that it is mapped to.
    mapped: u32,
    executable: bool,
}

/// Allocations by GPU address, which also serves as their handle.
#[derive(Default)]
pub struct Memory(BTreeMap<u64, Allocation>);

impl Memory {
    pub fn insert(&mut self, address: u64, size: u64, host: u64, executable: bool) {
        let allocation = Allocation {
            size,
            host,
            mapped: 0,
            executable,
        };
        if self.0.insert(address, allocation).is_none() {
            Count::LiveKfdAllocations.add(1);
        }
    }

    pub fn remove(&mut self, address: u64) -> Result<(), Errno> {
        self.0.remove(&address).ok_or(libc::EINVAL)?;
        Count::LiveKfdAllocations.add(-1);
        Ok(())
    }

    pub fn set_mapped(&mut self, address: u64, slot: Slot, mapped: bool) -> Result<(), Errno> {
        let allocation = self.0.get_mut(&address).ok_or(libc::EINVAL)?;
        allocation.mapped = allocation.mapped & !(1 << slot.0) | u32::from(mapped) << slot.0;
        Ok(())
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
        found.is_some_and(|(_, allocation)| allocation.executable)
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

    pub fn copy(self, from: u64, to: u64, size: u64) {
        if size > 0 {
            let from = self.span(from, size, "a copy's source");
            let to = self.span(to, size, "a copy's destination");
            // SAFETY: both ranges lie in live allocations.
            unsafe { ptr::copy(from, to, size as usize) };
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

    pub fn fill(self, to: u64, size: u64, pattern: &[u8]) {
        if size == 0 || pattern.is_empty() {
            return;
        }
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
