//! roctx's marks, ranges, labels, pause and resume.
//!
//! We define roctx's functions and, being preloaded, are called in place of the program's library.
//! That library is still called, so other tools see the annotations too and the program gets its
//! results. Without one, we answer as it would.

use super::Source::Roctx;
use super::{annotate, bytes};
use crate::os::{guard, next_definition, thread_id};
use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

const LIBRARIES: [&str; 2] = ["librocprofiler-sdk-roctx", "libroctx64"];

/// Calls the program's own roctx, if it has that function.
macro_rules! forward {
    ($name:literal($($argument:ident: $type:ty),*) -> $result:ty) => {{
        type Function = unsafe extern "C" fn($($type),*) -> $result;
        static REAL: OnceLock<Option<Function>> = OnceLock::new();
        // SAFETY: the type in roctx's header, and the program's own arguments.
        unsafe {
            let real = guard(None, || *REAL.get_or_init(|| next_definition($name, &LIBRARIES)));
            real.map(|real| real($($argument),*))
        }
    }};
}

fn level(depth: Option<Option<usize>>) -> c_int {
    depth.flatten().map_or(-1, |depth| depth as c_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxMarkA(text: *const c_char) {
    // SAFETY: the program passes a C string.
    annotate(|annotations| annotations.mark(unsafe { bytes(text) }));
    forward!(c"roctxMarkA"(text: *const c_char) -> ());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxRangePushA(text: *const c_char) -> c_int {
    // SAFETY: the program passes a C string.
    let depth = annotate(|annotations| annotations.push(Roctx, unsafe { bytes(text) }));
    forward!(c"roctxRangePushA"(text: *const c_char) -> c_int).unwrap_or(level(depth))
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangePop() -> c_int {
    let depth = annotate(|annotations| annotations.pop(Roctx));
    forward!(c"roctxRangePop"() -> c_int).unwrap_or(level(depth))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxRangeStartA(text: *const c_char) -> u64 {
    let theirs = forward!(c"roctxRangeStartA"(text: *const c_char) -> u64);
    let started = annotate(|annotations| {
        let id = theirs.unwrap_or_else(|| annotations.ids.next());
        // SAFETY: the program passes a C string.
        annotations.start(Roctx, id, unsafe { bytes(text) });
        id
    });
    theirs.or(started).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangeStop(id: u64) {
    annotate(|annotations| annotations.stop(Roctx, id));
    forward!(c"roctxRangeStop"(id: u64) -> ());
}

/// Acts on the whole process whichever thread is named, because runtimes hand one thread's
/// commands to another.
#[unsafe(no_mangle)]
extern "C" fn roctxProfilerPause(thread: u64) -> c_int {
    annotate(|annotations| annotations.session.set_paused(true));
    forward!(c"roctxProfilerPause"(thread: u64) -> c_int).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn roctxProfilerResume(thread: u64) -> c_int {
    annotate(|annotations| annotations.session.set_paused(false));
    forward!(c"roctxProfilerResume"(thread: u64) -> c_int).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxGetThreadId(id: *mut u64) -> c_int {
    forward!(c"roctxGetThreadId"(id: *mut u64) -> c_int).unwrap_or_else(|| {
        // SAFETY: null, or where the program wants the id.
        unsafe { id.as_mut() }.map_or(-1, |id| {
            *id = thread_id().into();
            0
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxNameOsThread(text: *const c_char) -> c_int {
    // SAFETY: the program passes a C string.
    annotate(|annotations| annotations.name_thread(thread_id(), unsafe { bytes(text) }));
    forward!(c"roctxNameOsThread"(text: *const c_char) -> c_int).unwrap_or(0)
}
