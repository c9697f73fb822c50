//! Ties kernel descriptors to programs. A descriptor is recorded by name when its code is loaded,
//! and a program at its kernel's first launch, which comes later.

use crate::{DeviceId, Kernel, NameId};
use rustc_hash::FxHashMap;

#[derive(Debug, Default)]
pub struct Descriptors {
    /// How many were loaded and belong to no program yet. `None` once two of those differed.
    unclaimed: FxHashMap<(NameId, DeviceId), Option<u32>>,
    pub by_program: FxHashMap<(NameId, DeviceId, u64), Kernel>,
}

impl Descriptors {
    /// `differs` from the one that was loaded before it under that name.
    pub fn loaded(&mut self, key: (NameId, DeviceId), differs: bool) {
        let unclaimed = self.unclaimed.entry(key).or_insert(Some(0));
        *unclaimed = (unclaimed.filter(|it| *it == 0 || !differs)).map(|it| it.saturating_add(1));
    }

    pub fn first_launch(&mut self, program: u64, latest: &Kernel) {
        let (name, device) = (latest.name, latest.device);
        if let Some(Some(unclaimed @ 1..)) = self.unclaimed.get_mut(&(name, device)) {
            *unclaimed -= 1;
            self.by_program
                .insert((name, device, program), latest.clone());
        }
    }
}
