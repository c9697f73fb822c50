//! An HSA tool that counts, and can fail, the allocations and signals of ROCr's clients.
//!
//! ROCr serves these from pools, so failing an ioctl seldom hits the call that a test aims at.
//! Calls from AMD's own libraries pass untouched.

use std::arch::naked_asm;
use std::collections::BTreeSet;
use std::ffi::{CStr, c_void};
use std::mem::{self, MaybeUninit};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

use wavemeter_sim_model::run::{self, Count};

const SUCCESS: u32 = 0;
const OUT_OF_RESOURCES: u32 = 0x1008;

/// No wrapped function has more than five arguments, and all are integers or pointers.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> u32;

#[derive(Clone, Copy)]
enum Effect {
    /// The argument at this index receives the new object's handle.
    Creates(Count, usize, Count),
    Destroys(Count),
    Other(Count),
}

/// The objects made by counted calls, so that only their ends are counted.
static LIVE: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// The beginning of `HsaApiTable`.
#[repr(C)]
struct Tables {
    version: [u32; 4],
    core: *mut usize,
    amd: *mut usize,
}

/// Replaces the function at a byte offset in a table.
macro_rules! wrap {
    ($table:expr, $offset:literal, $effect:expr) => {{
        static REAL: AtomicUsize = AtomicUsize::new(0);
        /// Passes the return address on as a sixth argument.
        #[unsafe(naked)]
        unsafe extern "C" fn entry() {
            naked_asm!("mov r9, [rsp]", "jmp {}", sym body)
        }
        unsafe extern "C" fn body(a: usize, b: usize, c: usize, d: usize, e: usize, caller: usize) -> u32 {
            // SAFETY: `REAL` is the function that these arguments were meant for.
            unsafe { call(REAL.load(Relaxed), [a, b, c, d, e], caller, $effect) }
        }
        let ours = entry as *const () as usize;
        let real = $table.byte_add($offset).replace(ours);
        if real != ours {
            REAL.store(real, Relaxed);
        }
    }};
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(tables: &Tables, _: u64, _: u64, _: *const c_void) -> bool {
    use Count::{HsaAccess, HsaAlloc, HsaSignal, LiveHsaAllocations, LiveHsaSignals};
    use Effect::{Creates, Destroys, Other};
    // SAFETY: these offsets are those of ROCr 6.1 to 6.4, which lets tools edit its tables.
    unsafe {
        // hsa_memory_free, hsa_signal_create and hsa_signal_destroy
        wrap!(tables.core, 288, Destroys(LiveHsaAllocations));
        wrap!(tables.core, 312, Creates(HsaSignal, 3, LiveHsaSignals));
        wrap!(tables.core, 320, Destroys(LiveHsaSignals));
        // hsa_amd_memory_pool_allocate and _free, hsa_amd_agents_allow_access, hsa_amd_signal_create
        wrap!(tables.amd, 120, Creates(HsaAlloc, 3, LiveHsaAllocations));
        wrap!(tables.amd, 128, Destroys(LiveHsaAllocations));
        wrap!(tables.amd, 168, Other(HsaAccess));
        wrap!(tables.amd, 280, Creates(HsaSignal, 4, LiveHsaSignals));
    }
    true
}

/// # Safety
/// `real` takes these arguments, and `effect` describes it.
unsafe fn call(real: usize, arguments: [usize; 5], caller: usize, effect: Effect) -> u32 {
    let [a, b, c, d, e] = arguments;
    // SAFETY: the caller's promise.
    let real = || unsafe { mem::transmute::<usize, Function>(real)(a, b, c, d, e) };
    let live = || LIVE.lock().expect("a panic ends the process");
    match effect {
        Effect::Destroys(objects) => {
            if live().remove(&a) {
                objects.add(-1);
            }
            real()
        }
        _ if is_amd_code(caller) => real(),
        Effect::Creates(calls, ..) | Effect::Other(calls) if calls.fails() => OUT_OF_RESOURCES,
        Effect::Other(_) => real(),
        Effect::Creates(_, output, objects) => {
            let status = real();
            // SAFETY: on success, this argument points to the new handle.
            if status == SUCCESS && live().insert(unsafe { *(arguments[output] as *const usize) }) {
                objects.add(1);
            }
            status
        }
    }
}

fn is_amd_code(address: usize) -> bool {
    static SYSROOT: LazyLock<std::ffi::OsString> =
        LazyLock::new(|| std::env::var_os(run::SYSROOT_VARIABLE).unwrap_or_default());
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: when `dladdr` succeeds, it has filled `info`, with a C string for the file's name.
    unsafe {
        libc::dladdr(address as *const c_void, info.as_mut_ptr()) != 0
            && CStr::from_ptr(info.assume_init().dli_fname)
                .to_bytes()
                .starts_with(SYSROOT.as_bytes())
    }
}
