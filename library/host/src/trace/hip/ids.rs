//! The recording's ids for names, kernels and queues, cached off the process-wide tables.

use super::repeats::{Repeat, Repeats, Request};
use crate::os;
use rustc_hash::FxHashMap;
use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use wavemeter_activity::RawRecord;
use wavemeter_locks::{Mutex, MutexGuard, rank};
use wavemeter_recording::{Api, Clock, Device, NameId, Queue, QueueId, Recorder};

/// Threads spread over this many caches.
const CACHES: usize = 16;

/// An interned name.
pub struct Name {
    pub id: NameId,
    pub text: Box<CStr>,
    /// That of the only kernel that is known by this name, or else 0.
    program: AtomicU64,
    has_kernel: AtomicBool,
    is_spelt: AtomicBool,
}

impl Name {
    /// For the kernels of a graph, whose records have nothing but their names.
    pub fn only_program(&self) -> u64 {
        self.program.load(Relaxed)
    }
}

pub struct Kernel {
    pub name: &'static Name,
    pub program: u64,
    launched: AtomicBool,
}

impl Kernel {
    /// Whether this is its first launch.
    #[inline]
    pub fn launch(&self) -> bool {
        !self.launched.load(Relaxed) && !self.launched.swap(true, Relaxed)
    }
}

#[derive(Default)]
#[repr(align(128))]
struct Cache {
    names: FxHashMap<&'static CStr, &'static Name>,
    /// By stub or `hipFunction_t`.
    kernels: FxHashMap<usize, &'static Kernel>,
    repeats: Repeats,
    queues: FxHashMap<(i32, u64), QueueId>,
}

#[derive(Default)]
struct Shared {
    names: FxHashMap<&'static CStr, &'static Name>,
    kernels: FxHashMap<(NameId, u64), &'static Kernel>,
    queues: FxHashMap<(i32, u64), QueueId>,
}

pub struct Ids {
    pub recorder: &'static Recorder,
    caches: [Mutex<rank::HipCache, Cache>; CACHES],
    shared: Mutex<rank::HipIds, Shared>,
    /// Changes when a handle of a kernel or a stream may have come to mean another.
    pub version: AtomicU64,
}

impl Ids {
    pub fn new(recorder: &'static Recorder) -> Self {
        Self {
            recorder,
            caches: Default::default(),
            shared: Mutex::default(),
            version: AtomicU64::new(0),
        }
    }

    #[inline]
    fn cache(&self) -> MutexGuard<'_, rank::HipCache, Cache> {
        self.caches[os::thread_id() as usize % CACHES].lock()
    }

    pub fn name(&self, text: &CStr) -> &'static Name {
        let names = &mut self.cache().names;
        names.get(text).copied().unwrap_or_else(|| {
            let name = self.shared_name(text);
            names.insert(Box::leak(text.into()), name);
            name
        })
    }

    /// From now on, a record with the text that `spell` gives is one of `name`.
    pub fn add_spelling(&self, name: &'static Name, spell: impl FnOnce(&CStr) -> Option<CString>) {
        if !name.is_spelt.swap(true, Relaxed)
            && let Some(text) = spell(&name.text)
        {
            let text = Box::leak(text.into_boxed_c_str());
            self.shared.lock().names.insert(text, name);
        }
    }

    #[cold]
    fn shared_name(&self, text: &CStr) -> &'static Name {
        let names = &mut self.shared.lock().names;
        names.get(text).copied().unwrap_or_else(|| {
            let name: &Name = Box::leak(Box::new(Name {
                id: self.recorder.name(text.to_bytes()),
                text: text.into(),
                program: AtomicU64::new(0),
                has_kernel: AtomicBool::new(false),
                is_spelt: AtomicBool::new(false),
            }));
            names.insert(&name.text, name);
            name
        })
    }

    /// `ask` gives the name and the program. It takes a lock of the runtime's, so it is called with
    /// none of ours held.
    #[inline]
    pub fn kernel<'a>(
        &self,
        handle: usize,
        ask: impl FnOnce() -> (&'a CStr, u64),
    ) -> &'static Kernel {
        let known = self.cache().kernels.get(&handle).copied();
        known.unwrap_or_else(|| self.add_kernel(handle, ask()))
    }

    #[cold]
    fn add_kernel(&self, handle: usize, (name, program): (&CStr, u64)) -> &'static Kernel {
        let name = self.shared_name(name);
        let new = || {
            let is_first = !name.has_kernel.swap(true, Relaxed);
            name.program
                .store(if is_first { program } else { 0 }, Relaxed);
            let launched = AtomicBool::new(false);
            &*Box::leak(Box::new(Kernel {
                name,
                program,
                launched,
            }))
        };
        let kernel = *self
            .shared
            .lock()
            .kernels
            .entry((name.id, program))
            .or_insert_with(new);
        self.cache().kernels.insert(handle, kernel);
        kernel
    }

    /// `thread` is the calling one.
    #[inline(always)]
    pub fn repeat(&self, thread: u32, request: &Request) -> Option<&'static Repeat> {
        self.caches[thread as usize % CACHES]
            .lock()
            .repeats
            .find(request)
    }

    pub fn expect_repeats(&self, request: Request, kernel: &'static Kernel) {
        self.cache().repeats.add(request, kernel);
    }

    /// Handles are reused once their module or library is gone.
    pub fn forget_handles(&self) {
        self.version.fetch_add(1, Relaxed);
        for cache in &self.caches {
            let mut cache = cache.lock();
            cache.kernels.clear();
            cache.repeats.forget();
        }
    }

    #[inline(always)]
    pub fn queue(&self, record: &RawRecord) -> QueueId {
        let place = (record.device_id, record.queue_id);
        let queues = &mut self.cache().queues;
        queues.get(&place).copied().unwrap_or_else(|| {
            let id = self.shared_queue(place);
            queues.insert(place, id);
            id
        })
    }

    #[cold]
    fn shared_queue(&self, (node, index): (i32, u64)) -> QueueId {
        let queues = &mut self.shared.lock().queues;
        *queues.entry((node, index)).or_insert_with(|| {
            let device = self.recorder.device(&Device {
                node: u32::try_from(node).ok(),
                ..Device::default()
            });
            self.recorder.queue(&Queue {
                api: Api::Hip,
                device,
                index: Some(index),
                out_of_order: false,
                clock: Clock::Boottime,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::testing::Recorded;

    #[test]
    fn a_name_stands_for_a_program_only_while_no_other_has_such_a_kernel() {
        let recorded = Recorded::new(&[]);
        let ids = Ids::new(recorded.session.recorder().unwrap());
        let first = ids.kernel(1, || (c"tick", 7));
        assert!(first.launch());
        ids.forget_handles();
        assert!(!ids.kernel(2, || (c"tick", 7)).launch(), "it was reloaded");
        assert_eq!(ids.name(c"tick").only_program(), 7);
        assert_eq!(ids.kernel(1, || (c"tick", 8)).program, 8);
        assert_eq!(ids.name(c"tick").only_program(), 0);
    }
}
