//! The program's allocations, which tell what a copy's pointers are.

use super::api::{CopyForm, Place};
use super::arguments::{CopyRequest, End};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wavemeter_activity::Direction::{DeviceToHost, HostToDevice};
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::HostTime;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub bytes: u64,
    pub place: Place,
    /// The ordinal of the device that it was allocated on, or for.
    pub device: c_int,
    /// When the call that made it returned.
    pub since: HostTime,
}

#[derive(Default)]
struct Table {
    blocks: BTreeMap<usize, Block>,
    /// Virtual memory: the handle that is mapped at each address.
    mapped: BTreeMap<usize, usize>,
    /// The handles that were released while mapped, and so last until they are unmapped.
    released: BTreeMap<usize, Block>,
}

#[derive(Default)]
pub struct Memory {
    table: Mutex<rank::HipMemory, Table>,
    /// Whether an address that we do not know may be the device's.
    has_unseen: AtomicBool,
}

/// What a copy's pointers show.
#[derive(Debug, PartialEq, Eq)]
pub struct Resolved {
    pub is_pageable: bool,
    /// The ordinals of the source and the destination, if they are two devices.
    pub peers: Option<[c_int; 2]>,
}

impl Memory {
    pub fn add(&self, address: usize, block: Block) {
        self.table.lock().blocks.insert(address, block);
    }

    /// For a free that began at `start`. Another thread may have been given the address since.
    /// Also returns whether the memory is gone.
    pub fn remove(&self, address: usize, start: HostTime) -> Option<(Block, bool)> {
        let table = &mut *self.table.lock();
        let block = *(table.blocks.get(&address)).filter(|block| block.since <= start)?;
        table.blocks.remove(&address);
        let is_mapped = block.place == Place::Opaque && table.is_mapped(address);
        if is_mapped {
            table.released.insert(address, block);
        }
        Some((block, !is_mapped))
    }

    pub fn remove_where(&self, is_gone: impl Fn(&Block) -> bool) -> Vec<(usize, Block)> {
        let blocks = &mut self.table.lock().blocks;
        blocks.extract_if(.., |_, block| is_gone(block)).collect()
    }

    pub fn map(&self, address: usize, bytes: u64, handle: usize) {
        let table = &mut *self.table.lock();
        let Some(&block) = table.blocks.get(&handle) else {
            return self.expect_unseen();
        };
        let place = Place::Mapped;
        table.blocks.insert(
            address,
            Block {
                bytes,
                place,
                ..block
            },
        );
        table.mapped.insert(address, handle);
    }

    /// Returns the handles whose memory has gone with that range.
    pub fn unmap(&self, address: usize, bytes: usize) -> Vec<(usize, Block)> {
        let table = &mut *self.table.lock();
        let range = address..address.saturating_add(bytes);
        for (address, _) in table.mapped.extract_if(range, |_, _| true) {
            table.blocks.remove(&address);
        }
        let mut released = std::mem::take(&mut table.released);
        let gone = Vec::from_iter(released.extract_if(.., |handle, _| !table.is_mapped(*handle)));
        table.released = released;
        gone
    }

    /// Whether the CPU can certainly read there, without moving managed pages.
    pub fn is_host(&self, address: usize) -> bool {
        match self.table.lock().find(address) {
            Some(block) => block.place == Place::Host,
            None => !self.has_unseen.load(Relaxed),
        }
    }

    pub fn expect_unseen(&self) {
        self.has_unseen.store(true, Relaxed);
    }

    /// Gives `hipMemcpyDefault` its direction where the destination and the source show it.
    pub fn resolve(&self, form: CopyForm, request: &mut CopyRequest, ends: [End; 2]) -> Resolved {
        let table = self.table.lock();
        let [to, from] = ends.map(|end| match end {
            End::Device(ordinal) => Some((Place::Device, ordinal)),
            End::Address(address) => table.find(address).map(|block| match block.place {
                Place::Mapped => (Place::Device, Some(block.device)),
                place => (place, Some(block.device)),
            }),
        });
        let unknown = (!self.has_unseen.load(Relaxed)).then_some(Place::Host);
        let [to_device, to_host, within] = form.kinds();
        let shown = match [to, from].map(|end| end.map(|(place, _)| place).or(unknown)) {
            [Some(Place::Device), Some(Place::Host)] => Some(to_device),
            [Some(Place::Host), Some(Place::Device)] => Some(to_host),
            [Some(Place::Device), Some(Place::Device)] => Some(within),
            _ => None,
        };
        request.direction = request.direction.or(shown);
        Resolved {
            is_pageable: match request.direction.and_then(|kind| kind.direction()) {
                Some(HostToDevice) => from.is_none(),
                Some(DeviceToHost) => to.is_none(),
                _ => false,
            },
            peers: match [from, to] {
                [
                    Some((Place::Device, Some(from))),
                    Some((Place::Device, Some(to))),
                ] => (from != to).then_some([from, to]),
                _ => None,
            },
        }
    }
}

impl Table {
    fn find(&self, address: usize) -> Option<&Block> {
        let mut before = self.blocks.range(..=address).rev();
        let (start, block) = before.find(|(_, block)| block.place != Place::Opaque)?;
        (((address - start) as u64) < block.bytes).then_some(block)
    }

    fn is_mapped(&self, handle: usize) -> bool {
        self.mapped.values().any(|mapped| *mapped == handle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wavemeter_activity::Kind;

    const DEVICE: usize = 0x1000;
    const PINNED: usize = 0x2000;

    fn memory() -> Memory {
        let memory = Memory::default();
        for (address, place) in [(DEVICE, Place::Device), (PINNED, Place::Host)] {
            let (bytes, since) = (0x100, HostTime(10));
            memory.add(
                address,
                Block {
                    bytes,
                    place,
                    device: 0,
                    since,
                },
            );
        }
        memory
    }

    fn by_default(memory: &Memory, ends: [usize; 2]) -> (Option<Kind>, bool) {
        let mut request = CopyRequest::default();
        let resolved = memory.resolve(CopyForm::Plain, &mut request, ends.map(End::Address));
        (request.direction, resolved.is_pageable)
    }

    #[test]
    fn pointers_give_a_copy_its_direction_and_show_pageable_memory() {
        let memory = memory();
        for (ends, kind, pageable) in [
            ([DEVICE, PINNED + 0xff], Kind::WRITE_BUFFER, false),
            ([DEVICE, PINNED + 0x100], Kind::WRITE_BUFFER, true),
            ([PINNED, DEVICE + 8], Kind::READ_BUFFER, false),
            ([DEVICE, DEVICE + 8], Kind::COPY_BUFFER, false),
        ] {
            assert_eq!(by_default(&memory, ends), (Some(kind), pageable));
        }
    }

    #[test]
    fn an_unknown_address_is_not_called_pageable_once_it_could_be_the_devices() {
        let memory = memory();
        memory.expect_unseen();
        assert_eq!(by_default(&memory, [DEVICE, 0x9000]), (None, false));
    }

    #[test]
    fn a_free_leaves_what_was_allocated_at_its_address_after_it_began() {
        let memory = memory();
        assert_eq!(memory.remove(DEVICE, HostTime(9)), None);
        assert_eq!(memory.remove(DEVICE, HostTime(11)).unwrap().0.bytes, 0x100);
    }
}
