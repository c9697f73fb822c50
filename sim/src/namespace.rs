//! Lets the machine's programs load the stack's libraries.
//!
//! Those need a C library as new as their own, and a C library works only with its own loader,
//! whose path is fixed in every program. So, in a private mount namespace, the stack's loader and
//! base libraries are mounted over the machine's. Children inherit that, and nobody else sees it.
//! Where that is not permitted, the driver's `loader` module takes over.

use std::ffi::{CStr, CString, c_ulong};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io, ptr};

use anyhow::{Context, Result};

use crate::sysroot::Sysroot;

const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
const SYMBOLS: &str = "/usr/lib/debug/.build-id";

/// False on a machine whose own C library will do.
pub fn is_needed(sysroot: &Sysroot) -> Result<bool> {
    // SAFETY: glibc returns a static string.
    let own = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    Ok(release(&own) < release(&sysroot.libc_version()?))
}

/// Containers often forbid namespaces. A child tries, since a failure halfway cannot be undone.
pub fn is_permitted() -> bool {
    let mut status = 1;
    // SAFETY: the launcher has one thread, so its child may do anything.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(enter().is_err().into()),
            child => child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0,
        }
    }
}

/// Call this while the process has one thread.
pub fn adopt_base_libraries(sysroot: &Sysroot) -> Result<()> {
    enter().context("cannot make a mount namespace; try --no-namespace")?;
    let loader = fs::canonicalize(LOADER).with_context(|| format!("cannot find {LOADER}"))?;
    for entry in fs::read_dir(sysroot.base_libraries())? {
        let entry = entry?;
        cover(&loader.with_file_name(entry.file_name()), &entry.path())?;
    }
    cover(Path::new(SYMBOLS), &sysroot.base_symbols())
}

/// Major and minor numbers of a version such as `2.41-12`.
fn release(version: &str) -> Vec<u32> {
    version
        .split(['.', '-'])
        .take(2)
        .flat_map(str::parse)
        .collect()
}

fn enter() -> io::Result<()> {
    // SAFETY: these calls take no pointers.
    unsafe {
        let (user, group) = (libc::geteuid(), libc::getegid());
        if libc::unshare(libc::CLONE_NEWNS) != 0 {
            if libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS) != 0 {
                return Err(io::Error::last_os_error());
            }
            // We stay who we are, so the program gains no privilege.
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
            fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        }
    }
    // Without this, our mounts could propagate to the rest of the machine.
    mount(
        Path::new("none"),
        Path::new("/"),
        libc::MS_REC | libc::MS_PRIVATE,
    )
}

fn cover(original: &Path, ours: &Path) -> Result<()> {
    if original.exists() && ours.exists() {
        let mounted = mount(ours, original, libc::MS_BIND);
        mounted.with_context(|| format!("cannot mount over {}", original.display()))?;
    }
    Ok(())
}

fn mount(source: &Path, target: &Path, flags: c_ulong) -> io::Result<()> {
    let source = CString::new(source.as_os_str().as_bytes())?;
    let target = CString::new(target.as_os_str().as_bytes())?;
    // SAFETY: both are C strings, and these kinds of mount take no type and no data.
    match unsafe {
        libc::mount(
            source.as_ptr(),
            target.as_ptr(),
            ptr::null(),
            flags,
            ptr::null(),
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
