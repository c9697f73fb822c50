//! The calling thread's return addresses.
//!
//! Unwinding costs microseconds, more than a launch. So it is done once for each path through the
//! program. A [`Trace`] remembers where on the stack each return address lay, and a later call with
//! the same stack pointer has come the same way if those words are unchanged.

use std::ffi::{c_int, c_void};

/// Enough for our own frames, a runtime's, and a framework's wrappers.
const MAX_FRAMES: usize = 40;
const CONTINUE: c_int = 0;
const STOP: c_int = 5;

type Visit = unsafe extern "C" fn(context: *mut c_void, data: *mut c_void) -> c_int;

// The unwinder that std links for its panics.
unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visit, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// An address in the frame of a function that is running. It identifies the stack's depth.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Depth(usize);

/// Runs `body` with the depth of its caller. Only frames above that depth become part of a trace.
#[inline(never)]
pub fn with_depth<R>(body: impl FnOnce(Depth) -> R) -> R {
    let anchor = 0u8;
    let result = body(Depth(std::hint::black_box(&raw const anchor).addr()));
    std::hint::black_box(&anchor);
    result
}

pub struct Trace {
    depth: Depth,
    /// Where each return address lay, and its value. The innermost comes first.
    frames: Vec<(usize, usize)>,
}

impl Trace {
    #[cold]
    pub fn capture(depth: Depth) -> Self {
        let mut trace = Self {
            depth,
            frames: Vec::with_capacity(MAX_FRAMES),
        };
        // SAFETY: `visit` takes its data for a trace.
        unsafe { _Unwind_Backtrace(visit, (&raw mut trace).cast()) };
        trace
    }

    /// Whether the calling thread, which captured this trace, has come the same way again.
    #[inline]
    pub fn is_current(&self, depth: Depth) -> bool {
        // SAFETY: each place is above a live frame of this stack. While the frames further in are
        // the same, it lies within their caller's.
        let unchanged = |&(place, address): &(usize, usize)| unsafe {
            std::ptr::with_exposed_provenance::<usize>(place).read_volatile() == address
        };
        self.depth == depth && self.frames.iter().all(unchanged)
    }

    pub fn addresses(&self) -> impl Iterator<Item = usize> {
        self.frames.iter().map(|&(_, address)| address)
    }
}

unsafe extern "C" fn visit(context: *mut c_void, trace: *mut c_void) -> c_int {
    // SAFETY: the unwinder's context, and the trace of `Trace::capture`.
    let (address, below, trace) = unsafe {
        (
            _Unwind_GetIP(context),
            _Unwind_GetCFA(context),
            &mut *trace.cast::<Trace>(),
        )
    };
    // On x86-64 a call pushes its return address just under the caller's frame.
    let place = below.wrapping_sub(size_of::<usize>());
    if place < trace.depth.0 {
        return CONTINUE;
    }
    // SAFETY: the unwinder has just read the return address from there, but for a signal's frame,
    // where the place is still in the interrupted stack.
    let found = || unsafe { std::ptr::with_exposed_provenance::<usize>(place).read_volatile() };
    if address == 0 || trace.frames.len() == MAX_FRAMES || found() != address {
        return STOP;
    }
    trace.frames.push((place, address));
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
                known.push(Trace::capture(depth));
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
