//! Hides our work from ThreadSanitizer.
//!
//! It sees the `memcpy` and `free` that we call but not our locks, which are not instrumented, and
//! so would blame the program for races that do not exist.

use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

type Annotation = unsafe extern "C" fn(file: *const c_char, line: c_int);

static IGNORE: OnceLock<[Annotation; 2]> = OnceLock::new();

/// Looks for the sanitizer, which is there from the start if at all.
pub(super) fn find() {
    // SAFETY: the types of `dynamic_annotations.h`. Despite their names they cover writes too.
    let find = |name| unsafe { super::global_symbol(name) };
    if let Some(begin) = find(c"AnnotateIgnoreReadsBegin")
        && let Some(end) = find(c"AnnotateIgnoreReadsEnd")
    {
        let _ = IGNORE.set([begin, end]);
    }
}

/// Accesses of this thread are ignored until the result is dropped.
#[inline]
pub(super) fn ignore() -> Option<Ignoring> {
    let &[begin, end] = IGNORE.get()?;
    std::hint::cold_path();
    // SAFETY: it keeps neither argument.
    unsafe { begin(c"".as_ptr(), 0) };
    Some(Ignoring(end))
}

pub(super) struct Ignoring(Annotation);

impl Drop for Ignoring {
    fn drop(&mut self) {
        // SAFETY: it keeps neither argument.
        unsafe { self.0(c"".as_ptr(), 0) };
    }
}
