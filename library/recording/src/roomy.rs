//! Lends a stack to work that would overflow a fibre's, as unwinding or growing the file would.

use std::ffi::c_void;
use std::mem::{MaybeUninit, zeroed};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

const NEEDED: usize = 32 << 10;
const LENT: usize = 96 << 10;
/// The kernel maps nothing else this near to the top of the main thread's stack.
const MAIN_STACK: usize = 128 << 20;

/// Runs `body` on a stack that is known to have room. An unwinder still finds the callers.
pub fn with_room<R>(body: impl FnOnce() -> R) -> R {
    match has_room() {
        true => body(),
        false => on_lent_stack(body),
    }
}

#[inline(never)]
fn on_lent_stack<R>(body: impl FnOnce() -> R) -> R {
    let (mut body, mut result) = (Some(body), None);
    let mut run: &mut dyn FnMut() = &mut || {
        result = body.take().map(|body| catch_unwind(AssertUnwindSafe(body)));
    };
    extern "C" fn enter(run: *mut c_void) {
        // SAFETY: it is `run` above.
        unsafe { (*run.cast::<&mut dyn FnMut()>())() }
    }
    let mut stack = Box::<[u128]>::new_uninit_slice(LENT / 16);
    // Signals wait meanwhile, since a collector's handler expects to be on the program's stack.
    // SAFETY: the sets are plain data, the stack is aligned, and no panic leaves `run`.
    unsafe {
        let (mut all, mut own) = zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut own);
        call_on((&raw mut run).cast(), enter, stack.as_mut_ptr_range().end);
        libc::pthread_sigmask(libc::SIG_SETMASK, &own, std::ptr::null_mut());
    }
    let result = result.expect("the body has run");
    result.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Whether we are on the thread's own stack, and far from its end.
#[inline(never)]
fn has_room() -> bool {
    let mut attributes = MaybeUninit::uninit();
    let here = attributes.as_ptr() as usize;
    // SAFETY: the attributes are used only after they are filled in.
    unsafe {
        // For the main thread, the C library would read a file to find the bounds.
        if rustix::thread::gettid().as_raw_nonzero().get() == libc::getpid() {
            return (libc::getauxval(libc::AT_RANDOM) as usize).wrapping_sub(here) < MAIN_STACK;
        }
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return false;
        }
        let (mut lowest, mut size) = (std::ptr::null_mut(), 0);
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut lowest, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        (NEEDED..size).contains(&here.wrapping_sub(lowest.addr()))
    }
}

#[unsafe(naked)]
unsafe extern "C" fn call_on(
    argument: *mut c_void,
    function: extern "C" fn(*mut c_void),
    top: *mut MaybeUninit<u128>,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
