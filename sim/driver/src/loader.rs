//! Gets a process onto the stack's loader where the launcher could not make a mount namespace.
//!
//! The launcher then names this library in `LD_AUDIT`, so the machine's loader calls us before it
//! opens any of the program's libraries, and we start the program afresh.

use std::env;
use std::ffi::{CString, OsStr, OsString, c_ulong};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{fs, ptr};

use wavemeter_sim_model::run::LOADER_VARIABLE;

/// Where the program's path stands among the arguments that we give the loader.
const PROGRAM_POSITION: usize = 5;

/// Returning 0 declines to audit, and the loader drops this copy of the library.
#[unsafe(no_mangle)]
extern "C" fn la_version(_: u32) -> u32 {
    if let (Some(loader), Some(program)) = (env::var_os(LOADER_VARIABLE), executable())
        && program != loader
    {
        restart(Path::new(&loader), program);
    }
    0
}

fn restart(loader: &Path, program: PathBuf) {
    let mut libraries = OsString::from(loader.parent().unwrap_or(loader));
    libraries.push(":");
    libraries.push(env::var_os("LD_LIBRARY_PATH").unwrap_or_default());
    let mut old = arguments().into_iter();
    let name = old.next().unwrap_or_default();
    let ours: [OsString; PROGRAM_POSITION + 1] = [
        loader.into(),
        "--library-path".into(),
        libraries,
        "--argv0".into(),
        name,
        program.into(),
    ];
    let words: Vec<_> = ours
        .into_iter()
        .chain(old)
        .flat_map(|word| CString::new(word.into_vec()))
        .collect();
    let pointers: Vec<_> = words
        .iter()
        .map(|word| word.as_ptr())
        .chain([ptr::null()])
        .collect();
    // SAFETY: a list of C strings that ends with null. `Command` would reset signal handling.
    unsafe { libc::execv(pointers[0], pointers.as_ptr()) };
}

/// The program that a restarted process runs, since `/proc/self/exe` names the loader there.
pub fn hidden_program() -> Option<OsString> {
    let loader = env::var_os(LOADER_VARIABLE)?;
    (executable()? == loader).then(|| arguments().into_iter().nth(PROGRAM_POSITION))?
}

/// By a path that our `readlink` leaves alone.
fn executable() -> Option<PathBuf> {
    fs::read_link("/proc/thread-self/exe").ok()
}

fn arguments() -> Vec<OsString> {
    let line = fs::read("/proc/self/cmdline").unwrap_or_default();
    let words = line
        .strip_suffix(b"\0")
        .unwrap_or(&line)
        .split(|&byte| byte == 0);
    words.map(|word| OsStr::from_bytes(word).into()).collect()
}

/// The kernel gives no loader address to a process that was started as the loader itself.
/// LeakSanitizer needs one, or it reports the loader's own allocations.
#[unsafe(no_mangle)]
extern "C" fn getauxval(key: c_ulong) -> c_ulong {
    unsafe extern "C" {
        safe fn __getauxval(key: c_ulong) -> c_ulong;
        /// `struct r_debug`, which ends with the loader's address.
        static _r_debug: [c_ulong; 5];
    }
    match __getauxval(key) {
        // SAFETY: the loader sets this field once, before any other code runs.
        0 if key == libc::AT_BASE => unsafe { (&raw const _r_debug[4]).read() },
        value => value,
    }
}
