//! What counting needs of the kernel driver: firmware that can bear it, and the counters' clock.

use std::fs::File;
use std::os::fd::AsRawFd;

/// Why not to count on a GPU whose command processor has this `fw_version` in the driver's
/// topology. The limit is the one in rocprofiler-sdk's `config.yaml`.
pub fn firmware_refusal(arch: &str, version: u64) -> Option<String> {
    const LEAST: u64 = 186;
    (arch.starts_with("gfx94") && version < LEAST).then(|| {
        format!(
            "its firmware has version {version}, and AMD reports resets and page faults when \
             counting below {LEAST}; update the amdgpu driver and its firmware"
        )
    })
}

/// `kfd_ioctl_profiler_args`: an operation, then a union. That begins at the first of these words in
/// Linux, and at the second in AMD's own driver, where it has a member of 64 bits.
#[derive(Default)]
#[repr(C)]
struct ProfilerCall {
    operation: u32,
    words: [u32; 9],
}

/// Asks the driver to keep the counters' clock running until this process ends. Only the newest
/// drivers can, and others count all the same, so failure means nothing.
pub(super) fn request_counter_clock(gpu_id: u32) {
    if let Ok(driver) = File::options().read(true).write(true).open("/dev/kfd") {
        // SAFETY: `ask` gives each request the structure whose size is part of it.
        ask(gpu_id, |request, data| unsafe {
            libc::ioctl(driver.as_raw_fd(), request as _, data) == 0
        });
    }
}

fn ask(gpu_id: u32, mut ioctl: impl FnMut(u32, *mut u32) -> bool) {
    const GET_VERSION: u32 = 0x8008_4B01;
    const PROFILER: u32 = 0xC000_4B00 | (size_of::<ProfilerCall>() as u32) << 16;
    const SET_UP_COUNTING: u32 = 0;
    const GET_PROFILER_VERSION: u32 = 2;
    let mut version = [0u32; 2];
    if !ioctl(GET_VERSION, version.as_mut_ptr()) {
        return;
    }
    let request = PROFILER | if version >= [1, 23] { 0x28 } else { 0x86 };
    let mut call = ProfilerCall {
        operation: GET_PROFILER_VERSION,
        ..Default::default()
    };
    // Before version 2 the same words would give up an exclusive lock, and need privilege.
    if ioctl(request, (&raw mut call).cast())
        && let Some(union) = call.words[..2].iter().position(|version| *version >= 2)
    {
        let (lock, enable) = (0, 1);
        call.operation = SET_UP_COUNTING;
        call.words[union..union + 3].copy_from_slice(&[gpu_id, lock, enable]);
        ioctl(request, (&raw mut call).cast());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_mi300_with_old_firmware_is_refused() {
        assert!(
            firmware_refusal("gfx942", 185)
                .unwrap()
                .contains("version 185")
        );
        assert_eq!(firmware_refusal("gfx942", 186), None);
        assert_eq!(firmware_refusal("gfx950", 30), None);
    }

    /// The request and the words with which a driver of these versions is asked for the clock.
    fn asked(driver: [u32; 2], profiler: u32, union: usize) -> Option<(u32, [u32; 3])> {
        let mut asked = None;
        ask(77, |request, data| {
            // SAFETY: the first request comes with two words, and the others with ten.
            unsafe {
                match (request & 0xff, *data) {
                    (1, _) => *data.cast() = driver,
                    (_, 2) => *data.add(union) = profiler,
                    _ => asked = Some((request, *data.add(union).cast())),
                }
            }
            true
        });
        asked
    }

    #[test]
    fn the_clock_is_asked_for_by_the_drivers_own_number_and_only_where_it_is_understood() {
        assert_eq!(asked([1, 23], 2, 1), Some((0xC028_4B28, [77, 0, 1])));
        assert_eq!(asked([1, 22], 2, 2), Some((0xC028_4B86, [77, 0, 1])));
        assert_eq!(asked([1, 23], 1, 1), None);
    }
}
