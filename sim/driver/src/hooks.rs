//! The C library's functions that reach the simulated files and devices.

use std::arch::naked_asm;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_ulong, c_void};
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::Relaxed};
use std::{mem, ptr, slice};

use libc::{AT_FDCWD, mode_t, off_t};

use crate::{Errno, files, kfd, loader, machine, sharing};

/// The descriptor last opened for writing a power level. A hint only: it may be closed by now.
static POWER_LEVEL_FD: AtomicI32 = AtomicI32::new(-1);

/// The definition that ours hides, as a function of the given type.
macro_rules! next {
    ($name:ident: $type:ty) => {{
        static NEXT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
        let mut address = NEXT.load(Relaxed);
        if address.is_null() {
            let name = concat!(stringify!($name), "\0");
            address = libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast());
            NEXT.store(address, Relaxed);
        }
        mem::transmute::<*mut c_void, $type>(address)
    }};
}

/// Defines functions that only swap the path. `[..]` holds the arguments that precede it.
macro_rules! redirected {
    ($($name:ident([$($a:ident: $A:ty),*] path $(, $b:ident: $B:ty)*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($a: $A,)* path: *const c_char $(, $b: $B)*) -> $result {
            // SAFETY: the caller's arguments go to the function it meant, with a live path.
            unsafe {
                let moved = redirect(path);
                let path = moved.as_deref().map_or(path, CStr::as_ptr);
                next!($name: unsafe extern "C" fn($($A,)* *const c_char $(, $B)*) -> $result)(
                    $($a,)* path $(, $b)*
                )
            }
        }
    )*};
}

redirected! {
    fopen([] path, mode: *const c_char) -> *mut c_void;
    fopen64([] path, mode: *const c_char) -> *mut c_void;
    opendir([] path) -> *mut c_void;
    stat([] path, out: *mut c_void) -> c_int;
    stat64([] path, out: *mut c_void) -> c_int;
    lstat([] path, out: *mut c_void) -> c_int;
    lstat64([] path, out: *mut c_void) -> c_int;
    fstatat([folder: c_int] path, out: *mut c_void, flags: c_int) -> c_int;
    fstatat64([folder: c_int] path, out: *mut c_void, flags: c_int) -> c_int;
    statx([folder: c_int] path, flags: c_int, mask: c_uint, out: *mut c_void) -> c_int;
}

/// Exports functions of `variadic.c`: a Rust shared library exports only what Rust defines.
macro_rules! exported {
    ($($target:ident as $($name:ident),*;)*) => {$(
        unsafe extern "C" {
            fn $target();
        }
        $(
            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            unsafe extern "C" fn $name() {
                naked_asm!("jmp {}", sym $target)
            }
        )*
    )*};
}

exported! {
    variadic_open as open, open64, __open_2, __open64_2;
    variadic_openat as openat, openat64, __openat_2, __openat64_2;
    variadic_ioctl as ioctl;
}

/// # Safety
/// `path` is null or a C string.
unsafe fn redirect(path: *const c_char) -> Option<CString> {
    // SAFETY: the caller's promise.
    (!path.is_null()).then(|| files::redirect(unsafe { CStr::from_ptr(path) }))?
}

fn fail(error: Errno) -> c_int {
    // SAFETY: every thread has an errno.
    unsafe { *libc::__errno_location() = error };
    -1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wavemeter_sim_openat(
    folder: c_int,
    path: *const c_char,
    flags: c_int,
    mode: mode_t,
) -> c_int {
    // SAFETY: the caller's arguments go to the function it meant, with a live path.
    unsafe {
        let open = next!(openat: unsafe extern "C" fn(c_int, *const c_char, c_int, ...) -> c_int);
        let Some(moved) = redirect(path) else {
            return open(folder, path, flags, mode);
        };
        let writes = flags & libc::O_ACCMODE != libc::O_RDONLY;
        if writes && files::forbids_writing(&moved) {
            return fail(libc::EACCES);
        }
        let fd = open(folder, moved.as_ptr(), flags & !libc::O_CREAT);
        if writes && moved.as_bytes().ends_with(files::POWER_LEVEL.as_bytes()) {
            POWER_LEVEL_FD.store(fd, Relaxed);
        }
        fd
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn faccessat(
    folder: c_int,
    path: *const c_char,
    mode: c_int,
    flags: c_int,
) -> c_int {
    // SAFETY: the caller's arguments go to the function it meant, with a live path.
    unsafe {
        let moved = redirect(path);
        if mode & libc::W_OK != 0 && moved.as_deref().is_some_and(files::forbids_writing) {
            return fail(libc::EACCES);
        }
        let path = moved.as_deref().map_or(path, CStr::as_ptr);
        next!(faccessat: unsafe extern "C" fn(c_int, *const c_char, c_int, c_int) -> c_int)(
            folder, path, mode, flags,
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn access(path: *const c_char, mode: c_int) -> c_int {
    // SAFETY: the same contract.
    unsafe { faccessat(AT_FDCWD, path, mode, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn readlink(path: *const c_char, out: *mut u8, size: usize) -> isize {
    // SAFETY: `path` is a C string, and `out` has room for `size` bytes.
    unsafe {
        if CStr::from_ptr(path) == c"/proc/self/exe"
            && let Some(program) = loader::hidden_program()
        {
            let length = program.len().min(size);
            out.copy_from(program.as_encoded_bytes().as_ptr(), length);
            return length as isize;
        }
        let moved = redirect(path);
        let path = moved.as_deref().map_or(path, CStr::as_ptr);
        next!(readlink: unsafe extern "C" fn(*const c_char, *mut u8, usize) -> isize)(
            path, out, size,
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(fd: c_int, data: *const u8, size: usize) -> isize {
    // SAFETY: `data` holds `size` bytes, and the arguments go to the function the caller meant.
    unsafe {
        if fd >= 0
            && size > 0
            && POWER_LEVEL_FD
                .compare_exchange(fd, -1, Relaxed, Relaxed)
                .is_ok()
        {
            // The hint is cleared meanwhile, since storing the level is itself a write.
            if let Some(result) = files::set_power_level(fd, slice::from_raw_parts(data, size)) {
                POWER_LEVEL_FD.store(fd, Relaxed);
                return result.map_or_else(|error| fail(error) as isize, |()| size as isize);
            }
        }
        next!(write: unsafe extern "C" fn(c_int, *const u8, usize) -> isize)(fd, data, size)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wavemeter_sim_ioctl(fd: c_int, request: c_ulong, data: *mut c_void) -> c_int {
    let [number, group, size, ..] = request.to_le_bytes();
    // SAFETY: `data` is what the request's number calls for.
    unsafe {
        // The console shares KFD's letter, but its requests state no size.
        if group == b'K' && size != 0 {
            return kfd::ioctl(number, data).map_or_else(fail, |()| 0);
        }
        if (group, number) == (b'd', 0x45) && crate::drm::device_info(fd, &*data.cast()) {
            return 0;
        }
        // The NPU only has to exist, so it agrees to everything.
        if group == b'd' && files::behind(fd).is_some_and(|file| file.starts_with("dev/accel")) {
            return 0;
        }
        next!(ioctl: unsafe extern "C" fn(c_int, c_ulong, ...) -> c_int)(fd, request, data)
    }
}

/// Turns a mapping of a device into plain memory, a shared buffer or our doorbells.
#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    address: *mut c_void,
    size: usize,
    mut protection: c_int,
    mut flags: c_int,
    mut fd: c_int,
    mut offset: off_t,
) -> *mut c_void {
    let shares_a_file = fd >= 0 && flags & libc::MAP_SHARED != 0;
    let is_device = shares_a_file && files::behind(fd).is_some_and(|file| file.starts_with("dev"));
    if is_device && let Some(buffer) = sharing::behind_offset(offset.cast_unsigned()) {
        (fd, offset) = buffer;
    } else if is_device {
        // Memory that is hidden from the host is asked for as PROT_NONE, yet our GPU must reach it.
        protection = libc::PROT_READ | libc::PROT_WRITE;
        fd = machine::doorbell_fd(offset.cast_unsigned()).unwrap_or(-1);
        offset = 0;
        if fd < 0 {
            flags = flags & libc::MAP_FIXED
                | libc::MAP_PRIVATE
                | libc::MAP_ANONYMOUS
                | libc::MAP_NORESERVE;
        }
    }
    // SAFETY: the caller vouches for the range. Allocators call this, so `dlsym` could recurse.
    unsafe { libc::syscall(libc::SYS_mmap, address, size, protection, flags, fd, offset) as _ }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    address: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> *mut c_void {
    // SAFETY: the same contract.
    unsafe { mmap(address, size, protection, flags, fd, offset) }
}
