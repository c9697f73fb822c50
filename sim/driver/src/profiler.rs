//! KFD's profiler call, as in Linux's `kfd_ioctl_profiler`. The caller has no `CAP_PERFMON`.

use std::env;

use wavemeter_sim_model::run::PROFILER_VARIABLE;

use crate::Errno;
use crate::machine::Driver;

const COUNTERS: u32 = 0;
const VERSION: u32 = 2;

#[repr(C)]
pub struct Request {
    operation: u32,
    /// The version, or else the GPU's id, lock and enable.
    words: [u32; 3],
}

/// The version of the call, where the driver has it.
pub fn version() -> Option<u32> {
    env::var(PROFILER_VARIABLE).ok()?.parse().ok()
}

pub fn call(driver: &Driver, request: &mut Request) -> Result<(), Errno> {
    let version = version().ok_or(libc::EINVAL)?;
    match (request.operation, request.words) {
        (VERSION, _) => request.words[0] = version,
        (COUNTERS, [gpu_id, 0, enable]) if version >= 2 => {
            let mut machine = driver.machine();
            let slot = machine.slot_of(gpu_id)?;
            let was_held = machine.registers(slot).hold_clock(enable != 0);
            // With no hold to drop, the call is taken for one that unlocks the device.
            if enable == 0 && !was_held {
                return Err(libc::EPERM);
            }
        }
        (COUNTERS, _) => return Err(libc::EPERM),
        _ => return Err(libc::EINVAL),
    }
    Ok(())
}
