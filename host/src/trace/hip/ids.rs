//! The recording's ids for names and queues, cached off the recorder's process-wide tables.

use crate::os;
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use wavemeter_activity::RawRecord;
use wavemeter_locks::{Mutex, MutexGuard, rank};
use wavemeter_recording::{Api, Clock, Device, NameId, Queue, QueueId, Recorder};

/// Threads spread over this many caches.
const CACHES: usize = 16;

/// An interned name.
pub struct Name {
    pub id: NameId,
    pub text: Box<CStr>,
}

#[derive(Default)]
#[repr(align(128))]
struct Cache {
    names: FxHashMap<&'static CStr, &'static Name>,
    functions: FxHashMap<usize, &'static Name>,
    queues: FxHashMap<(i32, u64), QueueId>,
}

#[derive(Default)]
pub struct Ids {
    caches: [Mutex<rank::HipCache, Cache>; CACHES],
    queues: Mutex<rank::HipQueues, FxHashMap<(i32, u64), QueueId>>,
}

impl Ids {
    #[inline]
    fn cache(&self) -> MutexGuard<'_, rank::HipCache, Cache> {
        self.caches[os::thread_id() as usize % CACHES].lock()
    }

    pub fn name(&self, recorder: &Recorder, text: &CStr) -> &'static Name {
        let names = &mut self.cache().names;
        names.get(text).copied().unwrap_or_else(|| {
            let name: &Name = Box::leak(Box::new(Name {
                id: recorder.name(text.to_bytes()),
                text: text.into(),
            }));
            names.insert(&name.text, name);
            name
        })
    }

    /// `ask` takes a lock of the runtime's, so it is called with none of ours held.
    #[inline]
    pub fn function<'a>(
        &self,
        recorder: &Recorder,
        handle: usize,
        ask: impl FnOnce() -> &'a CStr,
    ) -> &'static Name {
        let known = self.cache().functions.get(&handle).copied();
        known.unwrap_or_else(|| {
            let name = self.name(recorder, ask());
            self.cache().functions.insert(handle, name);
            name
        })
    }

    /// Handles are reused once their module is gone.
    pub fn forget_functions(&self) {
        for cache in &self.caches {
            cache.lock().functions.clear();
        }
    }

    #[inline(always)]
    pub fn queue(&self, recorder: &Recorder, record: &RawRecord) -> QueueId {
        let place = (record.device_id, record.queue_id);
        let queues = &mut self.cache().queues;
        queues.get(&place).copied().unwrap_or_else(|| {
            let id = self.shared_queue(recorder, place);
            queues.insert(place, id);
            id
        })
    }

    #[cold]
    fn shared_queue(&self, recorder: &Recorder, (node, index): (i32, u64)) -> QueueId {
        *self.queues.lock().entry((node, index)).or_insert_with(|| {
            let device = recorder.device(&Device {
                node: u32::try_from(node).ok(),
                ..Device::default()
            });
            recorder.queue(&Queue {
                api: Api::Hip,
                device,
                index: Some(index),
                out_of_order: false,
                clock: Clock::Boottime,
            })
        })
    }
}
