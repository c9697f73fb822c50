//! Shares the runtime's one callback slot with another tool, the guest.
//!
//! The last registration wins and the runtime has no getter. So we find the slot itself, and:
//! - a callback that was there before us becomes the guest;
//! - one registered through the dynamic linker reaches our `hipRegisterTracerCallback`;
//! - roctracer, which PyTorch uses, looks the function up by handle, so we wrap its switches and
//!   take the slot back after each;
//! - anyone else who does that wins, and we say so at exit.

use super::runtime::Register;
use super::{ACCEPT, DECLINE, LIBRARY, attach, runtime, tracer};
use crate::os::{Loaded, guard, next_definition};
use crate::session::warn;
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use wavemeter_activity::{DOMAIN_HIP_OPS, RawRecord, TracerCallback};

static GUEST: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());
static SLOT: OnceLock<&AtomicPtr<()>> = OnceLock::new();
/// For each operation, the records that the guest was promised. roctracer waits for them when it
/// stops, although it no longer says that it wants any.
static PROMISED: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];

fn ours() -> *mut () {
    tracer as *mut ()
}

/// Registers our callback, and sees which word of the runtime's bss that changed.
pub fn take_slot(library: &Loaded, register: Register) {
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
        SLOT.get_or_init(|| slot);
        if !previous.is_null() {
            GUEST.store(previous, Release);
        }
    }
}

/// Makes whatever is in the slot the guest. Returns whether we had lost it.
pub fn reclaim() -> bool {
    let found = SLOT.get().map(|slot| slot.swap(ours(), AcqRel));
    let intruder = found.filter(|&found| found != ours());
    intruder
        .inspect(|&intruder| GUEST.store(intruder, Release))
        .is_some()
}

#[inline]
fn guest() -> Option<TracerCallback> {
    // SAFETY: null, or a callback that was meant for the runtime.
    unsafe { std::mem::transmute::<*mut (), Option<TracerCallback>>(GUEST.load(Acquire)) }
}

#[inline]
pub fn is_present() -> bool {
    guest().is_some()
}

/// # Safety
/// The arguments are the runtime's.
#[inline]
pub unsafe fn call(domain: u32, op: u32, data: *mut c_void) -> c_int {
    // SAFETY: the caller's promise.
    guest().map_or(DECLINE, |guest| unsafe { guest(domain, op, data) })
}

/// Passes on the promise of a record, if the guest wants that operation.
///
/// # Safety
/// The arguments are the runtime's.
pub unsafe fn promise(op: u32, data: *mut c_void) {
    // SAFETY: a query and then the runtime's own call.
    unsafe {
        if let Some(promised) = PROMISED.get(op as usize)
            && call(DOMAIN_HIP_OPS, op, std::ptr::null_mut()) == ACCEPT
        {
            promised.fetch_add(1, Relaxed);
            call(DOMAIN_HIP_OPS, op, data);
        }
    }
}

/// Passes a record on if the guest wants it or is owed it, under the id that the guest knows.
#[inline]
pub fn deliver(record: &RawRecord, id: impl FnOnce() -> u64) {
    let Some(guest) = guest() else { return };
    let mut record = RawRecord {
        correlation_id: id(),
        ..*record
    };
    let redeem = |count: &AtomicU64| {
        count
            .try_update(Relaxed, Relaxed, |n| n.checked_sub(1))
            .is_ok()
    };
    let owed = PROMISED.get(record.op as usize).is_some_and(redeem);
    // SAFETY: a query and then a record, as the runtime would send them.
    unsafe {
        if owed || guest(DOMAIN_HIP_OPS, record.op, std::ptr::null_mut()) == ACCEPT {
            guest(DOMAIN_HIP_OPS, record.op, (&raw mut record).cast());
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipRegisterTracerCallback(callback: Option<TracerCallback>) {
    guard((), || {
        attach();
        if runtime().is_some() {
            return GUEST.store(
                callback.map_or(std::ptr::null_mut(), |f| f as *mut ()),
                Release,
            );
        }
        // Not HIP's, then: an OpenCL runtime that embeds our engine has this function too.
        // SAFETY: it has this type wherever it exists.
        unsafe {
            let real = next_definition::<Register>(c"hipRegisterTracerCallback", &[LIBRARY]);
            real.inspect(|real| real(callback));
        }
    });
}

/// Each takes at most four integers or pointers; any beyond its own are passed on unread.
type RoctracerSwitch = unsafe extern "C" fn(usize, usize, usize, usize) -> c_int;

unsafe fn switch_roctracer(name: &CStr, [a, b, c, d]: [usize; 4]) -> c_int {
    const ROCTRACER_STATUS_ERROR: c_int = -1;
    guard(ROCTRACER_STATUS_ERROR, || {
        // SAFETY: the program's own call, passed on.
        let status = unsafe {
            let real = next_definition::<RoctracerSwitch>(name, &["libroctracer64"]);
            real.map_or(ROCTRACER_STATUS_ERROR, |real| real(a, b, c, d))
        };
        reclaim();
        if runtime().is_some() && SLOT.get().is_none() {
            warn(
                "roctracer and wavemeter cannot share this HIP runtime's callback, so commands \
                 may be missing from either. Use one tool at a time.",
            );
        }
        status
    })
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
    use parking_lot::Mutex;
    use std::sync::atomic::AtomicBool;

    /// Neither stack of the simulator makes promises, so this plays HIP 7.2.
    #[test]
    fn a_promise_is_not_read_as_a_record_and_is_kept_after_the_guest_has_stopped() {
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
                PROMISE => HEARD.lock().push("promise"),
                _ => HEARD.lock().push("record"),
            }
            ACCEPT
        }
        GUEST.store(other_tool as *mut (), Release);
        // SAFETY: a record of zeros is a dispatch with no name.
        let mut record: RawRecord = unsafe { std::mem::zeroed() };
        let (promise, record) = (PROMISE as *mut c_void, (&raw mut record).cast());
        for data in [promise, promise, record, record] {
            // SAFETY: that runtime passes both.
            unsafe { tracer(DOMAIN_HIP_OPS, 0, data) };
            WANTED.store(false, Relaxed);
        }
        assert_eq!(*HEARD.lock(), ["promise", "record"]);
    }
}
