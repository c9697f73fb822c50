//! Our `dlsym`, which changes two kinds of answer.
//!
//! - A look-up on a library's handle would pass by our exports, and with a loader that ignores
//!   layers, such as the CUDA toolkit's, every command would go unseen. The program gets a function
//!   of ours that stands in front of the one that it found.
//! - A look-up in the global scope would find our export where the program alone finds a private
//!   definition or none. It gets what it would get alone.
//!
//! glibc resolves `RTLD_NEXT` and `RTLD_DEFAULT` by the caller's return address. So every other
//! look-up must reach it by a jump, not a call, which only assembly can promise.

use super::opencl;
use super::scope::{Borrowed, lone_export, private_meaning, private_scope};
use crate::os::{Object, find_object, global_definition, guard, next_definition, with_objects};
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// Returned in `rax` and `rdx`: a function to jump to, or else the answer.
#[repr(C)]
struct Choice(Option<Dlsym>, usize);

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "mov rdx, [rsp]",
        "sub rsp, 24",
        ".cfi_adjust_cfa_offset 24",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "call {choose}",
        "mov rdi, [rsp]",
        "mov rsi, [rsp + 8]",
        "add rsp, 24",
        ".cfi_adjust_cfa_offset -24",
        "test rax, rax",
        "jz 2f",
        "jmp rax",
        "2:",
        "mov rax, rdx",
        "ret",
        ".cfi_endproc",
        choose = sym choose,
    )
}

/// Allocators and sanitizers get here before anything is set up, so for their names this uses no
/// state of ours, and calls nothing that they may intercept.
unsafe extern "C" fn choose(library: *mut c_void, name: *const c_char, caller: usize) -> Choice {
    let begins = |prefix: &[u8]| {
        let mut at = 0;
        // SAFETY: the name is a C string, and this stops at its end at the latest.
        while at < prefix.len() && unsafe { *name.add(at) } as u8 == prefix[at] {
            at += 1;
        }
        at == prefix.len()
    };
    // SAFETY: as above.
    let is_opencl = begins(b"cl") && (unsafe { *name.add(2) } as u8).is_ascii_uppercase();
    if (is_opencl || begins(b"roct") || begins(b"hiprtc") || begins(b"hipRegisterT"))
        // SAFETY: the caller's own arguments.
        && let Some(answer) = guard(None, || unsafe { changed(library, CStr::from_ptr(name), caller) })
    {
        return Choice(None, answer);
    }
    Choice(Some(real()), 0)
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

/// The answer, if it is not that of the real `dlsym`.
///
/// # Safety
/// `library` is as `dlsym` wants it.
unsafe fn changed(library: *mut c_void, name: &CStr, caller: usize) -> Option<usize> {
    let borrowed = Borrowed::of(name)?;
    // Our own look-ups need the truth.
    if find_object(|it| it.is_ours().then(|| it.contains(caller)))? {
        return None;
    }
    // SAFETY: the caller's promise. The executable's handle needs no closing.
    unsafe {
        let is_relative = library == libc::RTLD_DEFAULT || library == libc::RTLD_NEXT;
        if !is_relative && library != libc::dlopen(std::ptr::null(), libc::RTLD_LAZY) {
            let found = real()(library, name.as_ptr()).addr();
            return in_front_of(found, borrowed, name);
        }
        let export = lone_export(name).filter(|_| borrowed != Borrowed::Roctx)?;
        let meaning = with_objects(|all| {
            // Generated code counts as the executable's.
            let user = all.iter().position(|it| it.contains(caller)).unwrap_or(0);
            match library {
                libc::RTLD_DEFAULT => {
                    Some(private_meaning(&private_scope(all, user), name, export))
                }
                libc::RTLD_NEXT if user > all.iter().position(|it| it.is_ours())? => None,
                _ => Some(None),
            }
        })?;
        // This look-up fails, and so leaves an error for `dlerror`.
        Some(meaning.unwrap_or_else(|| real()(libc::RTLD_NEXT, name.as_ptr()).addr()))
    }
}

/// Our function that calls `found`, which the program has from a library's handle.
fn in_front_of(found: usize, borrowed: Borrowed, name: &CStr) -> Option<usize> {
    match borrowed {
        _ if found == 0 => None,
        Borrowed::OpenCl(function) if global_definition(libc::RTLD_NEXT, name) == Some(found) => {
            Some(opencl::export(function))
        }
        Borrowed::OpenCl(function) => {
            let entry = |it: &Object<'_>| opencl::private_entry(it, function);
            find_object(|it| (it.contains(found) && opencl::is_loader(&it)).then(|| entry(&it)))?
        }
        Borrowed::Roctx | Borrowed::Hip => {
            // SAFETY: the result is only an address.
            unsafe { next_definition::<usize>(name, &[]) }.filter(|next| *next == found)?;
            find_object(|it| it.is_ours().then(|| it.function(name)))?
        }
        Borrowed::Roctracer => None,
    }
}
