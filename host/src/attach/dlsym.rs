//! Reaches programs that `dlopen` a loader which ignores layers, such as the CUDA toolkit's.
//!
//! `dlsym` on that loader's handle would pass by our preloaded exports, and every command would go
//! unseen. So we interpose `dlsym`, and change one kind of answer: where it is the very function
//! that our export of that name forwards to, the program gets the export.
//!
//! glibc resolves `RTLD_NEXT` and `RTLD_DEFAULT` by the caller's return address. Those must reach
//! it by a jump, not a call, which only assembly can promise.

use super::opencl;
use crate::os::guard;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    std::arch::naked_asm!(
        "push rdi",
        "push rsi",
        "sub rsp, 8",
        "call {choose}",
        "add rsp, 8",
        "pop rsi",
        "pop rdi",
        "jmp rax",
        choose = sym choose,
    )
}

/// Allocators and sanitizers get here before anything is set up, so this uses no state of ours.
unsafe extern "C" fn choose(library: *mut c_void, name: *const c_char) -> Dlsym {
    let by_handle = library != libc::RTLD_DEFAULT && library != libc::RTLD_NEXT;
    // SAFETY: the name is a C string, which has a second byte if its first is not the end.
    let is_opencl = by_handle && unsafe { *name as u8 == b'c' && *name.add(1) as u8 == b'l' };
    if is_opencl { look_up } else { real() }
}

/// The `dlsym` that ours hides: glibc's, or that of another interposer.
fn real() -> Dlsym {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    let mut real = REAL.load(Relaxed);
    // SAFETY: every glibc for x86-64 has this version of `dlsym`, so neither address is null.
    unsafe {
        if real.is_null() {
            let glibc = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr());
            let glibc = std::mem::transmute::<*mut c_void, Dlsym>(glibc);
            real = glibc(libc::RTLD_NEXT, c"dlsym".as_ptr());
            REAL.store(real, Relaxed);
        }
        std::mem::transmute::<*mut c_void, Dlsym>(real)
    }
}

unsafe extern "C" fn look_up(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the caller of `dlsym` passed a C string.
    let text = unsafe { CStr::from_ptr(name) };
    let ours = guard(None, || opencl::front(text));
    // SAFETY: the caller's own arguments. This comes last, so that `dlerror` is about it.
    let found = unsafe { real()(library, name) };
    match ours {
        Some((forwarded_to, export)) if !found.is_null() && found == forwarded_to.cast_mut() => {
            export.cast_mut()
        }
        _ => found,
    }
}
