//! What a HIP call returned.
//!
//! A tracer is not told. But on its way out each call stores its result in a thread-local of the
//! runtime's, for `hipGetLastError`. Asking that function would clear the program's error, and on
//! HIP 7 would repeat an old one. So we find the word once, and read it.

use crate::os::find_object;
use std::ffi::{c_int, c_void};

pub const SUCCESS: c_int = 0;
const INVALID_VALUE: c_int = 1;
/// An answer, and no failure.
pub const NOT_READY: c_int = 600;

/// A word of a library's thread-local storage, as the ELF ABI names it to `__tls_get_addr`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct ThreadWord {
    module: usize,
    offset: usize,
}

pub struct StatusWord {
    latest: ThreadWord,
    /// Where HIP 7 keeps the error for `hipGetLastError`. Otherwise the same word.
    kept: ThreadWord,
}

unsafe extern "C" {
    fn __tls_get_addr(word: &ThreadWord) -> *mut c_int;
}

impl StatusWord {
    /// Has `call` succeed, fail with an invalid value and succeed again, and sees which word
    /// follows it in the library that holds `function`. The thread's errors are then put back.
    pub fn find(function: *const c_void, call: impl Fn(bool) -> c_int) -> Option<Self> {
        let (first, count) = thread_locals_of(function.addr())?;
        // SAFETY: the start of this thread's block of that library, which has `count` words.
        let word = |index| unsafe { __tls_get_addr(&first).add(index) };
        // SAFETY: as above.
        let words = || Vec::from_iter((0..count).map(|index| unsafe { word(index).read() }));
        let original = words();
        let [before, failed, after] = [true, false, true].map(|succeeds| {
            call(succeeds);
            words()
        });
        let (mut latest, mut kept) = (None, None);
        for index in (0..count).filter(|&i| before[i] != failed[i] && failed[i] == INVALID_VALUE) {
            // SAFETY: as above, and it holds an error code.
            unsafe { word(index).write(original[index]) };
            let offset = index * size_of::<c_int>();
            let word = Some(ThreadWord { offset, ..first });
            if after[index] == SUCCESS {
                kept = kept.or(latest);
                latest = word;
            } else {
                kept = word;
            }
        }
        let (latest, kept) = (latest?, kept.or(latest)?);
        Some(Self { latest, kept })
    }

    /// Leaves this thread's errors as they were, whatever `calls` does to them.
    pub fn preserve<R>(&self, calls: impl FnOnce() -> R) -> R {
        // SAFETY: words of a library that is never unloaded, which hold error codes.
        unsafe {
            let words = [&self.latest, &self.kept].map(|word| __tls_get_addr(word));
            let before = words.map(|word| word.read());
            let result = calls();
            words
                .iter()
                .zip(before)
                .for_each(|(word, it)| word.write(it));
            result
        }
    }

    /// The result of this thread's latest call.
    #[inline]
    pub fn read(&self) -> c_int {
        // SAFETY: a word of a library that is never unloaded.
        unsafe { __tls_get_addr(&self.latest).read() }
    }
}

/// The first thread-local word of the library that holds `address`, and how many it has.
fn thread_locals_of(address: usize) -> Option<(ThreadWord, usize)> {
    find_object(|object| {
        let (block, _) = object.segments(libc::PT_TLS).next()?;
        let (module, offset) = (object.tls_module, 0);
        let words = block.p_memsz as usize / size_of::<c_int>();
        (object.contains(address)).then_some((ThreadWord { module, offset }, words))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    thread_local! {
        static LATEST: Cell<c_int> = const { Cell::new(0) };
        static STICKY: Cell<c_int> = const { Cell::new(0) };
    }

    /// Keeps its errors as HIP 7 does.
    fn runtime(succeeds: bool) -> c_int {
        LATEST.set(if succeeds { SUCCESS } else { INVALID_VALUE });
        if !succeeds {
            STICKY.set(INVALID_VALUE);
        }
        LATEST.get()
    }

    #[test]
    fn the_word_that_follows_every_call_is_found_and_the_programs_error_stays() {
        STICKY.set(700);
        LATEST.set(700);
        let word = StatusWord::find(runtime as *const c_void, runtime).unwrap();
        assert_eq!((LATEST.get(), STICKY.get()), (700, 700));
        STICKY.set(SUCCESS);
        word.preserve(|| runtime(false));
        assert_eq!((LATEST.get(), STICKY.get()), (700, SUCCESS));
        LATEST.set(2);
        assert_eq!(word.read(), 2);
        assert_eq!(std::thread::spawn(move || word.read()).join().unwrap(), 0);
    }

    #[test]
    fn a_runtime_that_keeps_no_result_has_no_word() {
        assert!(StatusWord::find(runtime as *const c_void, |_| SUCCESS).is_none());
    }
}
