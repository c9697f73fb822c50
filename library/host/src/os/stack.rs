//! The calling thread's return addresses.
//!
//! Unwinding costs microseconds, more than a launch. So it is done once for each path through the
//! program. A [`Trace`] remembers where on the stack each return address lay, and a later call with
//! the same stack pointer has come the same way if those words are unchanged.
//!
//! That holds while each function's frame has one size. One that uses `alloca` keeps a frame
//! pointer, so where that pointer was saved is remembered and compared too.

use std::ffi::{c_int, c_void};

/// Enough for our own frames, a runtime's, and a framework's wrappers.
const MAX_FRAMES: usize = 40;
const CONTINUE: c_int = 0;
const STOP: c_int = 5;
const WORD: usize = size_of::<usize>();
/// DWARF's number for `rbp`.
const FRAME_POINTER: c_int = 6;
/// A function begins by pushing at most this many of its caller's registers.
const SAVED_REGISTERS: usize = 6;

type Visit = unsafe extern "C" fn(context: *mut c_void, data: *mut c_void) -> c_int;

// The unwinder that std links for its panics.
unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visit, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    fn _Unwind_GetGR(context: *mut c_void, register: c_int) -> usize;
}

/// An address in the frame of a function that is running. It identifies the stack's depth.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Depth(usize);

/// Runs `body` with the depth of its caller. Only frames above that depth become part of a trace.
#[inline(never)]
pub fn with_depth<R>(body: impl FnOnce(Depth) -> R) -> R {
    // The word at the depth is the frame pointer, in case no function has saved it yet.
    let anchor: usize;
    // SAFETY: it only reads a register.
    unsafe { std::arch::asm!("mov {}, rbp", out(reg) anchor, options(nomem, nostack)) };
    let place = std::hint::black_box(&raw const anchor);
    let result = body(Depth(place.expose_provenance()));
    std::hint::black_box(&anchor);
    result
}

/// A place on the stack, and the word that lay there.
type Saved = (usize, usize);

pub struct Trace {
    depth: Depth,
    /// Return addresses and frame pointers, from the innermost.
    words: Vec<Saved>,
}

struct Walk {
    trace: Trace,
    addresses: Vec<usize>,
    /// That of the frame before. Its place is 0 if that was not found.
    frame_pointer: Saved,
    has_begun: bool,
}

/// # Safety
/// `place` is in a live frame of this thread's stack.
#[inline(always)]
unsafe fn word_at(place: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<usize>(place).read_volatile() }
}

impl Trace {
    /// The trace, and its return addresses from the innermost.
    #[cold]
    pub fn capture(depth: Depth) -> (Self, Vec<usize>) {
        let words = Vec::new();
        let mut walk = Walk {
            trace: Self { depth, words },
            addresses: Vec::with_capacity(MAX_FRAMES),
            // SAFETY: `with_depth` is still running.
            frame_pointer: (depth.0, unsafe { word_at(depth.0) }),
            has_begun: false,
        };
        // SAFETY: `visit` takes its data for a walk.
        unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
        (walk.trace, walk.addresses)
    }

    /// Whether the calling thread, which captured this trace, has come the same way again.
    #[inline]
    pub fn is_current(&self, depth: Depth) -> bool {
        // SAFETY: each place is above a live frame of this stack. While the frames further in are
        // the same, it lies within their caller's.
        let unchanged = |&(place, word): &Saved| unsafe { word_at(place) == word };
        self.depth == depth && self.words.iter().all(unchanged)
    }
}

unsafe extern "C" fn visit(context: *mut c_void, walk: *mut c_void) -> c_int {
    // SAFETY: the unwinder's context, and the walk of `Trace::capture`.
    let (address, below, frame_pointer, walk) = unsafe {
        (
            _Unwind_GetIP(context),
            _Unwind_GetCFA(context),
            _Unwind_GetGR(context, FRAME_POINTER),
            &mut *walk.cast::<Walk>(),
        )
    };
    // On x86-64 a call pushes its return address just under the caller's frame.
    let (place, depth) = (below.wrapping_sub(WORD), walk.trace.depth.0);
    // The frames further in may be on a lent stack, anywhere. That of `with_depth` is small.
    walk.has_begun |= place.wrapping_sub(depth) < 1024;
    if !walk.has_begun {
        return CONTINUE;
    }
    // SAFETY: the unwinder has just read the return address from `place`, but for a signal's frame,
    // where that is still in the interrupted stack. The words under it are in frames further in.
    let holds = |place, word| unsafe { word_at(place) == word };
    if address == 0 || walk.addresses.len() == MAX_FRAMES || !holds(place, address) {
        return STOP;
    }
    let (saved_at, callees) = walk.frame_pointer;
    if callees == place - WORD && saved_at != 0 {
        walk.trace.words.push(walk.frame_pointer);
    }
    if callees != frame_pointer {
        let pushed = (1..=SAVED_REGISTERS).map(|count| place - count * WORD);
        let mut pushed = pushed.take_while(|place| *place > depth);
        let saved_at = pushed.find(|place| holds(*place, frame_pointer));
        walk.frame_pointer = (saved_at.unwrap_or(0), frame_pointer);
    }
    walk.trace.words.push((place, address));
    walk.addresses.push(address);
    CONTINUE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[inline(never)]
    fn recognised(known: &mut Vec<Trace>) -> usize {
        with_depth(|depth| {
            let found = known.iter().position(|trace| trace.is_current(depth));
            found.unwrap_or_else(|| {
                known.push(Trace::capture(depth).0);
                known.len() - 1
            })
        })
    }

    #[test]
    fn two_calls_at_one_depth_are_told_apart_and_known_again() {
        let (mut known, mut seen) = (Vec::new(), Vec::new());
        for _ in 0..std::hint::black_box(3) {
            seen.push(recognised(&mut known));
            seen.push(recognised(&mut known));
        }
        assert_eq!(seen, [0, 1, 0, 1, 0, 1]);
        assert!(known[0].depth == known[1].depth);
    }
}
