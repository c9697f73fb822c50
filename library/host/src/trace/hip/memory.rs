//! The program's allocations, which tell what a copy's pointers are.

use super::api::{CopyForm, Place};
use super::arguments::CopyRequest;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wavemeter_activity::Direction::{DeviceToHost, HostToDevice};
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::HostTime;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub bytes: u64,
    pub place: Place,
    /// When the call that made it returned.
    pub since: HostTime,
}

#[derive(Default)]
pub struct Memory {
    blocks: Mutex<rank::HipMemory, BTreeMap<usize, Block>>,
    /// Whether an address that we do not know may be the device's.
    has_unseen: AtomicBool,
}

impl Memory {
    pub fn add(&self, address: usize, block: Block) {
        self.blocks.lock().insert(address, block);
    }

    /// For a free that began at `start`. Another thread may have been given the address since.
    pub fn remove(&self, address: usize, start: HostTime) -> Option<Block> {
        let mut blocks = self.blocks.lock();
        blocks.get(&address).filter(|block| block.since <= start)?;
        blocks.remove(&address)
    }

    pub fn clear(&self) {
        self.blocks.lock().clear();
    }

    pub fn expect_unseen(&self) {
        self.has_unseen.store(true, Relaxed);
    }

    /// Gives `hipMemcpyDefault` its direction where the pointers show it, and returns whether the
    /// copy's host memory is pageable.
    pub fn resolve(&self, form: CopyForm, request: &mut CopyRequest, ends: [usize; 2]) -> bool {
        let blocks = self.blocks.lock();
        let [to, from] = ends.map(|address| {
            let mut before = blocks.range(..=address).rev();
            let (start, block) = before.find(|(_, block)| block.place != Place::Opaque)?;
            (((address - start) as u64) < block.bytes).then_some(block.place)
        });
        let unknown = (!self.has_unseen.load(Relaxed)).then_some(Place::Host);
        let [to_device, to_host, within] = form.kinds();
        request.direction = request
            .direction
            .or(match (to.or(unknown), from.or(unknown)) {
                (Some(Place::Device), Some(Place::Host)) => Some(to_device),
                (Some(Place::Host), Some(Place::Device)) => Some(to_host),
                (Some(Place::Device), Some(Place::Device)) => Some(within),
                _ => None,
            });
        match request.direction.and_then(|kind| kind.direction()) {
            Some(HostToDevice) => from.is_none(),
            Some(DeviceToHost) => to.is_none(),
            _ => false,
        }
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
                    since,
                },
            );
        }
        memory
    }

    fn by_default(memory: &Memory, ends: [usize; 2]) -> (Option<Kind>, bool) {
        let (direction, bytes) = (None, 1);
        let mut request = CopyRequest { direction, bytes };
        let pageable = memory.resolve(CopyForm::Plain, &mut request, ends);
        (request.direction, pageable)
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
        assert_eq!(memory.remove(DEVICE, HostTime(11)).unwrap().bytes, 0x100);
    }
}
