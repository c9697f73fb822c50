//! hiprtc, the compiler that programs call at run time. HIP's tracer does not hear of it, so we
//! define the functions that build, and those that decide what is built.

use super::api::FIRST_INDEX;
use super::{HipTracer, LIBRARY};
use crate::os::{guard, next_definition};
use crate::session::{ApiFunction, InCall};
use crate::trace::build_log::{cut, first_error};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::hash::BuildHasher;
use std::sync::OnceLock;
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::{Api, CallDetail, Class, Fact, HostTime};

const INTERNAL_ERROR: c_int = 11;

type Program = *mut c_void;
type Text = *const c_char;

/// For each program, a hash of all that it has been given to compile.
#[derive(Default)]
pub struct Sources(Mutex<rank::HipSources, FxHashMap<usize, u64>>);

/// hiprtc's own function. Before HIP 6 it is part of the runtime.
macro_rules! real {
    ($name:ident: fn($($type:ty),*) -> $result:ty) => {{
        static REAL: OnceLock<unsafe extern "C" fn($($type),*) -> $result> = OnceLock::new();
        REAL.get().copied().or_else(|| {
            let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).ok()?;
            // SAFETY: the type in `hiprtc.h`.
            let found = unsafe { next_definition(name, &["libhiprtc.", LIBRARY]) }?;
            Some(*REAL.get_or_init(|| found))
        })
    }};
}

/// Defines each function as hiprtc's, timed, and followed by the given block.
macro_rules! hooks {
    ($($index:literal $class:ident $name:ident($($argument:ident: $type:ty),*)
        |$hip:pat_param, $detail:pat_param| $after:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            const { assert!($index < FIRST_INDEX) };
            static FUNCTION: ApiFunction = ApiFunction {
                name: stringify!($name),
                api: Api::Hip,
                class: Class::$class,
                index: $index,
            };
            let Some(real) = guard(None, || real!($name: fn($($type),*) -> c_int)) else {
                return INTERNAL_ERROR;
            };
            let timed = guard(None, || HipTracer::current().session.start().enter(&FUNCTION));
            // SAFETY: the program's own call.
            let status = unsafe { real($($argument),*) };
            guard((), || finish(timed, status, |$hip, $detail| $after));
            status
        }
    )*};
}

fn finish(timed: Option<InCall>, status: c_int, after: impl FnOnce(&HipTracer, &mut CallDetail)) {
    let (hip, end) = (HipTracer::current(), HostTime::now());
    timed.inspect(|timed| timed.caller.start_stopwatch());
    let mut detail = timed.map(|timed| timed.detail).unwrap_or_default();
    detail.status = status;
    hip.session.note(Fact::HipAttached);
    if status != 0
        && let Some(name_of) = real!(hiprtcGetErrorString: fn(c_int) -> Text)
    {
        // SAFETY: it returns a literal.
        detail.error = hip
            .ledger
            .ids
            .name(unsafe { CStr::from_ptr(name_of(status)) })
            .id;
    }
    after(hip, &mut detail);
    if let Some(mut timed) = timed {
        timed.detail = detail;
        timed.leave_at(end);
    }
}

/// # Safety
/// `list` is null or has `count` entries, each null or a C string that lives for `'a`.
unsafe fn texts<'a>(list: *const Text, count: c_int) -> Vec<&'a [u8]> {
    let count = if list.is_null() {
        0
    } else {
        count.max(0) as usize
    };
    // SAFETY: the caller's promise.
    let entries = (0..count).map(|index| unsafe { list.add(index).read() });
    // SAFETY: the caller's promise.
    let bytes = |text| unsafe { CStr::from_ptr(text) }.to_bytes();
    entries.filter(|text| !text.is_null()).map(bytes).collect()
}

hooks! {
    0 Other hiprtcCreateProgram(
        program: *mut Program, source: Text, name: Text,
        count: c_int, headers: *const Text, header_names: *const Text
    ) |hip, detail| {
        if detail.status == 0 {
            // SAFETY: hiprtc has accepted them, and made the program.
            let (program, given) = unsafe { (*program, [texts(&source, 1), texts(headers, count)]) };
            hip.sources.0.lock().insert(program.addr(), FxBuildHasher.hash_one(given));
        }
    }

    1 Other hiprtcAddNameExpression(program: Program, expression: Text) |hip, _| {
        if let Some(hash) = hip.sources.0.lock().get_mut(&program.addr()) {
            // SAFETY: null or a C string.
            *hash = FxBuildHasher.hash_one((*hash, unsafe { texts(&expression, 1) }));
        }
    }

    2 Build hiprtcCompileProgram(program: Program, count: c_int, options: *const Text) |hip, detail| {
        // SAFETY: the program passes that many options.
        let options = unsafe { texts(options, count) }.join(&b' ');
        let source = hip.sources.0.lock().get(&program.addr()).copied();
        detail.subject = source.map_or(0, |source| FxBuildHasher.hash_one((source, &options)));
        if let Some(recorder) = hip.session.recorder() {
            // SAFETY: a program that we saw being made, and that hiprtc has just worked on.
            let log = source.filter(|_| detail.status != 0).and_then(|_| unsafe { log_of(program) });
            let options = String::from_utf8_lossy(&options);
            let options = wavemeter_recording::secrets::mask(&options);
            let note = log.as_deref().map_or(&*options, first_error);
            detail.note = recorder.name(cut(note).as_bytes());
        }
    }

    3 Build hiprtcLinkComplete(link: *mut c_void, code: *mut *mut c_void, size: *mut usize) |_, _| {}
}

/// # Safety
/// `program` is alive.
unsafe fn log_of(program: Program) -> Option<String> {
    let size_of_log = real!(hiprtcGetProgramLogSize: fn(Program, *mut usize) -> c_int)?;
    let get_log = real!(hiprtcGetProgramLog: fn(Program, *mut u8) -> c_int)?;
    let mut size = 0;
    // SAFETY: the buffer has room for the log and its end.
    unsafe {
        size_of_log(program, &mut size);
        let mut log = vec![0; size + 1];
        get_log(program, log.as_mut_ptr());
        Some(
            CStr::from_bytes_until_nul(&log)
                .ok()?
                .to_string_lossy()
                .into(),
        )
    }
}
