//! roctx marks, ranges, labels, pause and resume.
//!
//! We define roctx's functions and, being preloaded, are called in place of the program's library.
//! That library is still called, so other tools see the annotations too and the program gets its
//! results. Without one, we answer as it would.

use crate::os::{guard, next_definition, thread_id};
use crate::session::{self, PerProcess};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;
use wavemeter_activity::correlation::Ids;
use wavemeter_recording::{HostTime, Labelled, OpenRange, Recorder};

const LIBRARIES: [&str; 2] = ["librocprofiler-sdk-roctx", "libroctx64"];

static RANGE_IDS: Ids = Ids::new();
static STARTED: PerProcess<Mutex<FxHashMap<u64, OpenRange>>> = PerProcess::new();

thread_local! {
    static PUSHED: RefCell<Vec<OpenRange>> = const { RefCell::new(Vec::new()) };
}

inventory::submit!(session::Hooks {
    fork_child: || STARTED.forget(),
    ..session::Hooks::NONE
});

/// Calls the program's own roctx, if it has that function.
macro_rules! forward {
    ($name:literal($($argument:ident: $type:ty),*) -> $result:ty) => {{
        type Function = unsafe extern "C" fn($($type),*) -> $result;
        static REAL: OnceLock<Option<Function>> = OnceLock::new();
        // SAFETY: the type in roctx's header, and the program's own arguments.
        unsafe {
            let real = REAL.get_or_init(|| next_definition($name, &LIBRARIES));
            real.map(|real| real($($argument),*))
        }
    }};
}

/// `None` while paused or not recording.
fn recorder() -> Option<&'static Recorder> {
    session::recorder().filter(|_| !session::paused())
}

/// # Safety
/// `text` is null or a C string that lives for `'a`.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    (!text.is_null())
        .then(|| unsafe { CStr::from_ptr(text) })
        .map_or(&[], CStr::to_bytes)
}

/// A range that begins while paused is not recorded, but still has to be matched by its end.
fn open(text: &[u8]) -> OpenRange {
    let range = |recorder: &Recorder| recorder.range(text, thread_id(), HostTime::now());
    recorder().map(range).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxMarkA(text: *const c_char) {
    // SAFETY: the program passes a C string.
    let label = unsafe { bytes(text) };
    guard((), || {
        recorder().inspect(|recorder| recorder.mark(label, thread_id(), HostTime::now()));
        forward!(c"roctxMarkA"(text: *const c_char) -> ());
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxRangePushA(text: *const c_char) -> c_int {
    // SAFETY: the program passes a C string.
    let label = unsafe { bytes(text) };
    guard(-1, || {
        let level = PUSHED.try_with(|pushed| {
            let range = open(label);
            let mut pushed = pushed.borrow_mut();
            pushed.push(range);
            pushed.len() as c_int - 1
        });
        forward!(c"roctxRangePushA"(text: *const c_char) -> c_int).unwrap_or(level.unwrap_or(-1))
    })
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangePop() -> c_int {
    guard(-1, || {
        let level = PUSHED.try_with(|pushed| {
            let mut pushed = pushed.borrow_mut();
            pushed.pop()?.close(HostTime::now());
            Some(pushed.len() as c_int)
        });
        forward!(c"roctxRangePop"() -> c_int).unwrap_or(level.ok().flatten().unwrap_or(-1))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxRangeStartA(text: *const c_char) -> u64 {
    // SAFETY: the program passes a C string.
    let label = unsafe { bytes(text) };
    guard(0, || {
        let id = forward!(c"roctxRangeStartA"(text: *const c_char) -> u64);
        let (id, range) = (id.unwrap_or_else(|| RANGE_IDS.next()), open(label));
        STARTED.get_or_init(Mutex::default).lock().insert(id, range);
        id
    })
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangeStop(id: u64) {
    guard((), || {
        if let Some(range) = STARTED.get().and_then(|open| open.lock().remove(&id)) {
            range.close(HostTime::now());
        }
        forward!(c"roctxRangeStop"(id: u64) -> ());
    });
}

/// Acts on the whole process whichever thread is named, because runtimes hand one thread's
/// commands to another.
#[unsafe(no_mangle)]
extern "C" fn roctxProfilerPause(thread: u64) -> c_int {
    guard(-1, || {
        session::current().set_paused(true);
        forward!(c"roctxProfilerPause"(thread: u64) -> c_int).unwrap_or(0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn roctxProfilerResume(thread: u64) -> c_int {
    guard(-1, || {
        session::current().set_paused(false);
        forward!(c"roctxProfilerResume"(thread: u64) -> c_int).unwrap_or(0)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxGetThreadId(id: *mut u64) -> c_int {
    // SAFETY: null, or where the program wants the id.
    unsafe { id.as_mut() }.map_or(-1, |id| {
        *id = thread_id().into();
        0
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxNameOsThread(text: *const c_char) -> c_int {
    // SAFETY: the program passes a C string.
    let label = unsafe { bytes(text) };
    guard(-1, || {
        session::recorder().inspect(|r| r.label(Labelled::Thread(thread_id()), label));
        forward!(c"roctxNameOsThread"(text: *const c_char) -> c_int).unwrap_or(0)
    })
}
