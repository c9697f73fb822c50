//! The embedding runtime's one [`Hub`], and its commands as C++ lays them out.

use crate::bridge::ffi::Outcome;
use crate::guard::{Failure, guard, or_else};
use std::ffi::{CStr, c_char};
use std::mem::offset_of;
use std::sync::Once;
use wavemeter_activity::{
    self as activity, Detail, Hub, Kind, Op, Subscription, TracerCallback, byte_count,
};

/// `IsEnabled` in C++ reads its first three words.
#[unsafe(export_name = "wavemeter_activity_hub")]
static HUB: Hub = Hub::new();

/// `wavemeter::activity::Command`.
#[repr(C)]
pub struct Command {
    kind: Kind,
    failed: bool,
    correlation_id: u64,
    begin_ns: u64,
    end_ns: u64,
    device_id: i32,
    queue_id: u64,
    kernel_name: *const c_char,
    region: [u64; 3],
    element_bytes: u64,
}

/// `wavemeter::activity::TaskKernel`.
#[repr(C)]
pub struct TaskKernel {
    name: *const c_char,
    begin_ns: u64,
    end_ns: u64,
}

// activity.hpp asserts the same numbers.
const _: () = {
    assert!(size_of::<Command>() == 88 && align_of::<Command>() == 8);
    assert!(offset_of!(Command, failed) == 4 && offset_of!(Command, correlation_id) == 8);
    assert!(offset_of!(Command, begin_ns) == 16 && offset_of!(Command, end_ns) == 24);
    assert!(offset_of!(Command, device_id) == 32 && offset_of!(Command, queue_id) == 40);
    assert!(offset_of!(Command, kernel_name) == 48 && offset_of!(Command, region) == 56);
    assert!(offset_of!(Command, element_bytes) == 80);
    assert!(size_of::<TaskKernel>() == 24 && align_of::<TaskKernel>() == 8);
    assert!(offset_of!(TaskKernel, begin_ns) == 8 && offset_of!(TaskKernel, end_ns) == 16);
};

/// # Safety
/// `name` is null or a C string that lives for `'a`.
unsafe fn name_of<'a>(name: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })
}

impl Command {
    /// # Safety
    /// The kernel name is null or a C string that lives as long as `self`.
    unsafe fn borrowed(&self) -> activity::Command<'_> {
        // SAFETY: the caller's promise.
        let detail = match (unsafe { name_of(self.kernel_name) }, self.element_bytes) {
            (Some(name), _) => Detail::Kernel(name),
            (None, 0) => Detail::None,
            (None, element) => Detail::Bytes(byte_count(self.region, element)),
        };
        activity::Command {
            kind: self.kind,
            failed: self.failed,
            correlation_id: self.correlation_id,
            begin_ns: self.begin_ns,
            end_ns: self.end_ns,
            device_id: self.device_id,
            queue_id: self.queue_id,
            detail,
        }
    }
}

/// # Safety
/// `callback` is 0 or the address of a [`TracerCallback`] that stays callable while subscribed.
pub unsafe fn subscribe(callback: usize, id: &mut u64) -> Outcome {
    extern "C" fn in_fork_child() {
        HUB.forget_other_threads();
    }
    static FORK_HANDLER: Once = Once::new();

    guard(|| {
        // SAFETY: the caller's promise; 0 is `None`.
        let callback = unsafe { std::mem::transmute::<usize, Option<TracerCallback>>(callback) };
        let callback = callback.ok_or(Failure::NullCallback)?;
        FORK_HANDLER.call_once(|| {
            // SAFETY: the handler only touches atomics, and glibc drops it if we are unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(in_fork_child)) };
        });
        // SAFETY: the caller's promise.
        *id = unsafe { HUB.subscribe_callback(callback) }?.0;
        Ok(())
    })
}

pub fn unsubscribe(id: u64) {
    or_else((), || _ = HUB.unsubscribe(Subscription(id)));
}

pub fn is_enabled(op: u32) -> bool {
    or_else(false, || {
        Op::from_raw(op).is_some_and(|op| HUB.is_enabled(op))
    })
}

/// # Safety
/// The kernel name is null or a C string.
pub unsafe fn report(command: &Command) {
    // SAFETY: the caller's promise.
    or_else((), || HUB.report(&unsafe { command.borrowed() }));
}

/// # Safety
/// Every kernel name is null or a C string.
pub unsafe fn report_task(task: &Command, kernels: &[TaskKernel]) {
    let kernels = kernels.iter().map(|kernel| activity::TaskKernel {
        // SAFETY: the caller's promise.
        name: unsafe { name_of(kernel.name) }.unwrap_or_default(),
        begin_ns: kernel.begin_ns,
        end_ns: kernel.end_ns,
    });
    // SAFETY: the caller's promise.
    or_else((), || HUB.report_task(&unsafe { task.borrowed() }, kernels));
}

/// A `wavemeter::activity::Op`, whose `Other` follows the real operations.
pub fn operation_of(kind: u32) -> u32 {
    Kind(kind).op().map_or(Op::ALL.len() as u32, |op| op as u32)
}

pub fn kind_name(kind: u32) -> *const c_char {
    Kind(kind).c_name().as_ptr()
}
