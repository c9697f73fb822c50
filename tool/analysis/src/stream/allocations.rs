//! Pairs each free with its allocation. They may be made by different threads, so this waits for
//! the end of the process's file and takes them in order of time.

use crate::sorter::Sorter;
use crate::{Call, Change, Memory};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::io;
use wavemeter_recording::Traits;

#[derive(Default)]
pub struct Allocations(Sorter<Step>);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Step {
    address: u64,
    call_ns: u64,
    /// `None` for a free.
    allocates: Option<u64>,
    device: Option<usize>,
    site: Option<usize>,
}

impl Allocations {
    pub fn add(&mut self, call: &Call) {
        let detail = call.raw.detail;
        let allocates = call.has(Traits::ALLOCATES);
        if detail.status != 0 || call.has(Traits::ON_HOST) || allocates == call.has(Traits::FREES) {
            return;
        }
        // Another thread may be given the address before the free has returned.
        let time = if allocates {
            call.span.end
        } else {
            call.span.start
        };
        self.0.add(
            time,
            Step {
                address: detail.subject,
                call_ns: call.span.length(),
                allocates: allocates.then_some(detail.bytes),
                device: call.device,
                site: call.site,
            },
        );
    }

    /// Gives `tell` every change, and then what was left. The outer error is that of sorting.
    pub fn replay<E>(
        self,
        mut tell: impl FnMut(&Memory) -> Result<(), E>,
    ) -> io::Result<Result<(), E>> {
        let mut steps = self.0.finish()?;
        let mut live = FxHashMap::<u64, Memory>::default();
        let mut in_use = FxHashMap::<Option<usize>, u64>::default();
        let mut change = |memory: Memory| {
            let in_use = in_use.entry(memory.device).or_default();
            *in_use = match memory.change {
                Change::Allocated => in_use.saturating_add(memory.bytes),
                Change::Freed => in_use.saturating_sub(memory.bytes),
                Change::Left => *in_use,
            };
            tell(&Memory {
                in_use: *in_use,
                ..memory
            })
        };
        while let Some((time, step)) = steps.take()? {
            // An address that is given out again was freed, even if that was not recorded.
            let freed = live.remove(&step.address).map(|old| Memory {
                change: Change::Freed,
                time,
                call_ns: step.allocates.map_or(step.call_ns, |_| 0),
                ..old
            });
            let allocated = step.allocates.map(|bytes| Memory {
                change: Change::Allocated,
                time,
                bytes,
                call_ns: step.call_ns,
                device: step.device,
                site: step.site,
                in_use: 0,
            });
            live.extend(allocated.map(|memory| (step.address, memory)));
            if let Err(error) = freed.into_iter().chain(allocated).try_for_each(&mut change) {
                return Ok(Err(error));
            }
        }
        let mut left = Vec::from_iter(live.into_values());
        left.sort_by_key(|memory| memory.time);
        Ok(left.into_iter().try_for_each(|memory| {
            change(Memory {
                change: Change::Left,
                ..memory
            })
        }))
    }
}
