//! The simulated parts of `/sys` and `/dev`, which are plain files in the run's folder.

use std::ffi::{CStr, CString, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use wavemeter_sim_model::{Slot, run};

use crate::Errno;

const SIMULATED: [&str; 8] = [
    "/dev/kfd",
    "/dev/dri",
    "/dev/accel",
    "/sys/class/kfd",
    "/sys/class/drm",
    "/sys/devices/virtual/kfd",
    "/sys/module/amdgpu",
    "/sys/bus/pci/devices/0000:d",
];
/// The runtimes' compiler looks for its headers here, where its packages would be installed.
const COMPILER: &str = "/usr/lib/llvm-";
pub const POWER_LEVEL: &str = "power_dpm_force_performance_level";
const POWER_LEVELS: [&str; 10] = [
    "auto",
    "low",
    "high",
    "manual",
    "profile_standard",
    "profile_min_sclk",
    "profile_min_mclk",
    "profile_peak",
    "profile_exit",
    "perf_determinism",
];

/// Where a simulated path really is. Any other path costs no allocation.
pub fn redirect(path: &CStr) -> Option<CString> {
    let path = path.to_bytes();
    if path.starts_with(COMPILER.as_bytes()) {
        return in_sysroot(path);
    }
    let simulated = |prefix: &&str| path.starts_with(prefix.as_bytes());
    if !SIMULATED.iter().any(simulated) {
        return None;
    }
    CString::new([run::state()?.as_os_str().as_bytes(), path].concat()).ok()
}

/// The stack's copy of a file, if it has one. The machine's other compilers keep their own.
fn in_sysroot(path: &[u8]) -> Option<CString> {
    let sysroot = env::var_os(run::SYSROOT_VARIABLE)?;
    let copy = [sysroot.as_bytes(), path].concat();
    let is_there = Path::new(OsStr::from_bytes(&copy)).exists();
    CString::new(copy).ok().filter(|_| is_there)
}

/// Applies the owner's permission bits to everyone, so that root too can be refused.
pub fn forbids_writing(redirected: &CStr) -> bool {
    let metadata = fs::metadata(OsStr::from_bytes(redirected.to_bytes()));
    metadata.is_ok_and(|metadata| metadata.permissions().mode() & 0o200 == 0)
}

/// The simulated file that a descriptor stands for, such as `dev/kfd`. Asking the kernel, rather
/// than keeping a list, stays right across `dup`, `close` and `fork`.
pub fn behind(fd: c_int) -> Option<PathBuf> {
    let path = fs::read_link(format!("/proc/self/fd/{fd}")).ok()?;
    Some(path.strip_prefix(run::state()?).ok()?.to_owned())
}

/// Does what the driver does with a write to the power level, or `None` for any other file.
pub fn set_power_level(fd: c_int, text: &[u8]) -> Option<Result<(), Errno>> {
    let file = behind(fd).filter(|file| file.ends_with(POWER_LEVEL))?;
    let text = String::from_utf8_lossy(text);
    let level = match text.trim_end() {
        "profile_exit" => "auto",
        level if POWER_LEVELS.contains(&level) => level,
        _ => return Some(Err(libc::EINVAL)),
    };
    let written = fs::write(run::state()?.join(file), format!("{level}\n"));
    Some(written.map_err(|_| libc::EIO))
}

pub fn has_stable_power(slot: Slot) -> bool {
    let file = run::state().map(|state| state.join(slot.pci_folder()).join(POWER_LEVEL));
    let level = file.and_then(|file| fs::read(file).ok());
    level.is_some_and(|level| level.trim_ascii() == b"profile_standard")
}
