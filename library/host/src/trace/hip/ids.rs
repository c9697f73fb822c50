//! The recording's ids for names, kernels and queues, cached off the process-wide tables.

use super::reports::BATCH_NS;
use super::streams::HardwareQueue;
use crate::os;
use rustc_hash::FxHashMap;
use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use wavemeter_locks::{Mutex, MutexGuard, rank};
use wavemeter_recording::{Api, Clock, Device, DeviceId, NameId, Queue, QueueId, Recorder};

/// Threads spread over this many caches.
const CACHES: usize = 16;

/// An interned name.
pub struct Name {
    pub id: NameId,
    pub text: Box<CStr>,
    is_spelt: AtomicBool,
}

pub struct Kernel {
    pub name: &'static Name,
    pub program: u64,
    launched: AtomicBool,
    /// About how long it has lately run. 0 until a record has come.
    recent_ns: AtomicU64,
}

impl Kernel {
    /// Whether this is its first launch.
    pub fn launch(&self) -> bool {
        !self.launched.load(Relaxed) && !self.launched.swap(true, Relaxed)
    }

    #[inline]
    pub fn has_run(&self) -> bool {
        self.recent_ns.load(Relaxed) != 0
    }

    #[inline]
    pub fn expected_ns(&self) -> u64 {
        match self.recent_ns.load(Relaxed) {
            0 => BATCH_NS,
            ns => ns,
        }
    }

    /// It stores only a large change, which leaves the word in the launching threads' caches.
    #[inline]
    pub fn learn(&self, ns: u64) {
        let recent = self.recent_ns.load(Relaxed);
        if ns > 2 * recent || ns < recent / 2 || recent == 0 {
            self.recent_ns.store(ns.clamp(1, 1 << 40), Relaxed);
        }
    }
}

#[derive(Default)]
#[repr(align(128))]
struct Cache {
    names: FxHashMap<&'static CStr, &'static Name>,
    /// By stub or `hipFunction_t`.
    kernels: FxHashMap<usize, &'static Kernel>,
    queues: FxHashMap<HardwareQueue, QueueId>,
}

#[derive(Default)]
struct Shared {
    names: FxHashMap<&'static CStr, &'static Name>,
    /// By the address of their name.
    kernels: FxHashMap<usize, Vec<&'static Kernel>>,
    queues: FxHashMap<HardwareQueue, QueueId>,
}

pub struct Ids {
    /// `None` if only plugins listen. Every id is then the default.
    pub recorder: Option<&'static Recorder>,
    caches: [Mutex<rank::HipCache, Cache>; CACHES],
    shared: Mutex<rank::HipIds, Shared>,
    /// Changes when a handle of a kernel may have come to mean another.
    pub version: AtomicU64,
}

impl Ids {
    pub fn new(recorder: Option<&'static Recorder>) -> Self {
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
                id: (self.recorder.map(|it| it.name(text.to_bytes()))).unwrap_or_default(),
                text: text.into(),
                is_spelt: AtomicBool::new(false),
            }));
            names.insert(&name.text, name);
            name
        })
    }

    /// `ask` gives the name and the program. It takes a lock of the runtime's, so it is called with
    /// none of ours held.
    pub fn kernel<'a>(
        &self,
        handle: usize,
        ask: impl FnOnce() -> Option<(&'a CStr, u64)>,
    ) -> Option<&'static Kernel> {
        let known = self.cache().kernels.get(&handle).copied();
        known.or_else(|| {
            let (name, program) = ask()?;
            let kernel = self.shared_kernel(self.shared_name(name), Some(program));
            self.cache().kernels.insert(handle, kernel);
            Some(kernel)
        })
    }

    /// For a record that has nothing but the name: the only kernel of that name, or else one whose
    /// program is not known.
    pub fn only_kernel(&self, name: &'static Name) -> &'static Kernel {
        self.shared_kernel(name, None)
    }

    fn shared_kernel(&self, name: &'static Name, program: Option<u64>) -> &'static Kernel {
        let kernels = &mut self.shared.lock().kernels;
        let namesakes = kernels.entry(std::ptr::from_ref(name).addr()).or_default();
        let only = (namesakes.len() == 1).then(|| namesakes[0].program);
        let program = program.or(only).unwrap_or(0);
        let known = namesakes.iter().copied().find(|it| it.program == program);
        known.unwrap_or_else(|| {
            let kernel = Box::leak(Box::new(Kernel {
                name,
                program,
                launched: AtomicBool::new(false),
                recent_ns: AtomicU64::new(0),
            }));
            namesakes.push(kernel);
            kernel
        })
    }

    /// Handles are reused once their module or library is gone.
    pub fn forget_handles(&self) {
        self.version.fetch_add(1, Relaxed);
        for cache in &self.caches {
            cache.lock().kernels.clear();
        }
    }

    pub fn queue(&self, place: HardwareQueue) -> QueueId {
        let queues = &mut self.cache().queues;
        let shared = || self.shared_queue(place).unwrap_or_default();
        *queues.entry(place).or_insert_with(shared)
    }

    /// The device of a record's node.
    pub fn device(&self, node: i32) -> Option<DeviceId> {
        Some(self.recorder?.device(&Device {
            node: u32::try_from(node).ok(),
            ..Device::default()
        }))
    }

    #[cold]
    fn shared_queue(&self, (node, index): HardwareQueue) -> Option<QueueId> {
        let (recorder, device) = (self.recorder?, self.device(node)?);
        let queues = &mut self.shared.lock().queues;
        Some(*queues.entry((node, index)).or_insert_with(|| {
            recorder.queue(&Queue {
                api: Api::Hip,
                device,
                index: Some(index),
                out_of_order: false,
                clock: Clock::Boottime,
            })
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::testing::Recorded;

    #[test]
    fn a_name_stands_for_a_program_only_while_no_other_has_such_a_kernel() {
        let recorded = Recorded::new(&[]);
        let ids = Ids::new(recorded.session.recorder());
        let tick = |handle, program| ids.kernel(handle, || Some((c"tick", program))).unwrap();
        assert!(tick(1, 7).launch());
        ids.forget_handles();
        assert!(!tick(2, 7).launch(), "it was reloaded");
        assert_eq!(ids.only_kernel(ids.name(c"tick")).program, 7);
        assert_eq!(tick(1, 8).program, 8);
        assert_eq!(ids.only_kernel(ids.name(c"tick")).program, 0);
    }
}
