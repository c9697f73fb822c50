//! Shares the runtime's one callback slot with another tool.
//!
//! The last registration wins and the runtime has no getter. So we find the slot itself, and:
//! - a callback that was there before us is the other tool's;
//! - one registered through the dynamic linker or `dlsym` reaches our `hipRegisterTracerCallback`;
//! - roctracer may have looked the function up past us, so we wrap its switches and take the slot
//!   back after each;
//! - anyone else who writes the slot wins, and we say so at exit.

use super::runtime::Register;
use super::{ACCEPT, DECLINE, LIBRARY, attach, runtime, tracer};
use crate::os::{Loaded, guard, next_definition};
use crate::session;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use wavemeter_activity::{DOMAIN_HIP_OPS, RawRecord, TracerCallback};

/// It stands in for a word of the runtime's, so a forked child keeps it as it keeps that word.
pub static OTHER_TOOL: OtherTool = OtherTool::new();

pub struct OtherTool {
    callback: AtomicPtr<()>,
    slot: OnceLock<&'static AtomicPtr<()>>,
    /// For each operation, the records that the tool was promised. roctracer waits for them when it
    /// stops, although it no longer says that it wants any.
    promised: [AtomicU64; 3],
}

fn ours() -> *mut () {
    tracer as *mut ()
}

impl OtherTool {
    const fn new() -> Self {
        Self {
            callback: AtomicPtr::new(null_mut()),
            slot: OnceLock::new(),
            promised: [const { AtomicU64::new(0) }; 3],
        }
    }

    /// Registers our callback, and sees which word of the runtime's bss that changed.
    pub fn take_slot(&self, library: &Loaded, register: Register) {
        let words = || {
            let addresses = library.bss.clone().step_by(size_of::<usize>());
            // SAFETY: aligned words of a pinned library, which are only read unless one is the slot.
            addresses.map(|at| unsafe { AtomicPtr::<()>::from_ptr(at as *mut _) })
        };
        let before: Vec<_> = words().map(|word| word.load(Relaxed)).collect();
        // SAFETY: `tracer` is such a callback, and this library is never unloaded.
        unsafe { register(Some(tracer)) };
        let changed = words()
            .zip(before)
            .find(|(word, _)| word.load(Relaxed) == ours());
        if let Some((slot, previous)) = changed {
            self.slot.get_or_init(|| slot);
            if !previous.is_null() {
                self.callback.store(previous, Release);
            }
        }
    }

    /// Takes whatever is in the slot for the other tool's. Returns whether we had lost it.
    pub fn reclaim(&self) -> bool {
        let found = self.slot.get().map(|slot| slot.swap(ours(), AcqRel));
        let theirs = found.filter(|&found| found != ours());
        theirs
            .inspect(|&theirs| self.callback.store(theirs, Release))
            .is_some()
    }

    fn register(&self, callback: Option<TracerCallback>) {
        let address = callback.map_or(null_mut(), |callback| callback as *mut ());
        self.callback.store(address, Release);
    }

    #[inline]
    fn callback(&self) -> Option<TracerCallback> {
        let address = self.callback.load(Acquire);
        // SAFETY: null, or a callback that was meant for the runtime.
        unsafe { std::mem::transmute::<*mut (), Option<TracerCallback>>(address) }
    }

    #[inline]
    pub fn is_present(&self) -> bool {
        self.callback().is_some()
    }

    /// # Safety
    /// The arguments are the runtime's.
    #[inline]
    pub unsafe fn call(&self, domain: u32, op: u32, data: *mut c_void) -> c_int {
        // SAFETY: the caller's promise.
        let call = |callback: TracerCallback| unsafe { callback(domain, op, data) };
        self.callback().map_or(DECLINE, call)
    }

    #[inline]
    pub fn wants(&self, op: u32) -> bool {
        // SAFETY: a question, as the runtime would ask it.
        unsafe { self.call(DOMAIN_HIP_OPS, op, null_mut()) == ACCEPT }
    }

    /// Passes on the promise of a record, if the tool wants that operation.
    ///
    /// # Safety
    /// The arguments are the runtime's.
    pub unsafe fn promise(&self, op: u32, data: *mut c_void) {
        if let Some(promised) = self.promised.get(op as usize).filter(|_| self.wants(op)) {
            promised.fetch_add(1, Relaxed);
            // SAFETY: the caller's promise.
            unsafe { self.call(DOMAIN_HIP_OPS, op, data) };
        }
    }

    /// Passes a record on if the tool wants it or is owed it, under the id that the tool knows.
    #[inline]
    pub fn deliver(&self, record: &RawRecord, id: impl FnOnce() -> u64) {
        if self.is_present() {
            self.pass_on(record, id());
        }
    }

    #[inline(never)]
    fn pass_on(&self, record: &RawRecord, correlation_id: u64) {
        let mut record = RawRecord {
            correlation_id,
            ..*record
        };
        let redeem = |count: &AtomicU64| {
            count
                .try_update(Relaxed, Relaxed, |n| n.checked_sub(1))
                .is_ok()
        };
        if self.promised.get(record.op as usize).is_some_and(redeem) || self.wants(record.op) {
            // SAFETY: a record, as the runtime would send it.
            unsafe { self.call(DOMAIN_HIP_OPS, record.op, (&raw mut record).cast()) };
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipRegisterTracerCallback(callback: Option<TracerCallback>) {
    guard((), attach);
    if runtime().is_some() {
        return OTHER_TOOL.register(callback);
    }
    // Not HIP's, then: an OpenCL runtime that embeds our engine has this function too.
    // SAFETY: it has this type wherever it exists.
    unsafe {
        let find = || next_definition::<Register>(c"hipRegisterTracerCallback", &[LIBRARY]);
        guard(None, find).inspect(|real| real(callback));
    }
}

/// Each takes at most four integers or pointers; any beyond its own are passed on unread.
type RoctracerSwitch = unsafe extern "C" fn(usize, usize, usize, usize) -> c_int;

unsafe fn switch_roctracer(name: &CStr, [a, b, c, d]: [usize; 4]) -> c_int {
    const ROCTRACER_STATUS_ERROR: c_int = -1;
    // SAFETY: the program's own call, passed on.
    let status = unsafe {
        let find = || next_definition::<RoctracerSwitch>(name, &["libroctracer64"]);
        guard(None, find).map_or(ROCTRACER_STATUS_ERROR, |real| real(a, b, c, d))
    };
    guard((), || {
        OTHER_TOOL.reclaim();
        if runtime().is_some() && OTHER_TOOL.slot.get().is_none() {
            session::current().warn(
                "roctracer and wavemeter cannot share this HIP runtime's callback, so commands \
                 may be missing from either. Use one tool at a time.",
            );
        }
    });
    status
}

macro_rules! roctracer_switches {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize) -> c_int {
            let name = concat!(stringify!($name), "\0").as_bytes();
            let name = CStr::from_bytes_with_nul(name).unwrap_or_default();
            // SAFETY: the program's own call.
            unsafe { switch_roctracer(name, [a, b, c, d]) }
        }
    )*};
}

roctracer_switches! {
    roctracer_enable_op_callback roctracer_enable_domain_callback
    roctracer_disable_op_callback roctracer_disable_domain_callback
    roctracer_enable_op_activity roctracer_enable_domain_activity
    roctracer_enable_op_activity_expl roctracer_enable_domain_activity_expl
    roctracer_disable_op_activity roctracer_disable_domain_activity
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::hip::PROMISE;
    use std::sync::Mutex;
    use std::sync::atomic::AtomicBool;

    #[test]
    fn a_promise_is_not_read_as_a_record_and_is_kept_after_the_other_tool_has_stopped() {
        static WANTED: AtomicBool = AtomicBool::new(true);
        static HEARD: Mutex<Vec<&str>> = Mutex::new(Vec::new());
        unsafe extern "C" fn other_tool(_: u32, _: u32, data: *mut c_void) -> c_int {
            match data.addr() {
                0 => {
                    return if WANTED.load(Relaxed) {
                        ACCEPT
                    } else {
                        DECLINE
                    };
                }
                PROMISE => HEARD.lock().unwrap().push("promise"),
                _ => HEARD.lock().unwrap().push("record"),
            }
            ACCEPT
        }
        OTHER_TOOL.register(Some(other_tool));
        // SAFETY: a record of zeros is a dispatch with no name.
        let mut record: RawRecord = unsafe { std::mem::zeroed() };
        let (promise, record) = (PROMISE as *mut c_void, (&raw mut record).cast());
        for data in [promise, promise, record, record] {
            // SAFETY: that runtime passes both.
            unsafe { tracer(DOMAIN_HIP_OPS, 0, data) };
            WANTED.store(false, Relaxed);
        }
        assert_eq!(*HEARD.lock().unwrap(), ["promise", "record"]);
    }
}
