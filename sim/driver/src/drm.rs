//! The few libdrm functions without which ROCr shows no device. A device handle is its slot plus 1.

use std::ffi::{CString, c_char, c_int};
use std::fs::File;
use std::os::fd::IntoRawFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use wavemeter_sim_model::{Slot, run};

use crate::files;

#[unsafe(no_mangle)]
extern "C" fn drmOpenRender(minor: c_int) -> c_int {
    let mut options = File::options();
    let file = options.read(true).write(true);
    let file = file.open(format!("/dev/dri/renderD{minor}"));
    file.map_or(-1, File::into_raw_fd)
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize(
    fd: c_int,
    major: &mut u32,
    minor: &mut u32,
    device: &mut usize,
) -> c_int {
    let Some(slot) = slot_behind(fd) else {
        return -libc::EBADF;
    };
    (*major, *minor, *device) = (3, 57, slot + 1);
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(_device: usize) -> c_int {
    0
}

/// The device's own descriptor, since the caller closes the one that it gave us. Some releases close
/// this one too.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(device: usize) -> c_int {
    static OWN: [AtomicI32; Slot::LIMIT] = [const { AtomicI32::new(-1) }; Slot::LIMIT];
    let (slot, own) = (device - 1, &OWN[device - 1]);
    if slot_behind(own.load(Relaxed)) != Some(slot) {
        own.store(drmOpenRender(Slot(slot).render_minor() as c_int), Relaxed);
    }
    own.load(Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(device: usize) -> *const c_char {
    static NAMES: OnceLock<Vec<CString>> = OnceLock::new();
    let names = NAMES.get_or_init(|| {
        let names = run::gpus()
            .into_iter()
            .map(|gpu| format!("Simulated {}", gpu.name));
        names.flat_map(CString::new).collect()
    });
    names[device - 1].as_ptr()
}

/// The beginning of libdrm's `amdgpu_gpu_info`.
#[repr(C)]
#[derive(Default)]
struct GpuInfo {
    chip: [u32; 3],
    family: u32,
    unused: [u32; 14],
    counter_khz: u32,
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_query_gpu_info(device: usize, info: &mut GpuInfo) -> c_int {
    *info = GpuInfo {
        family: run::gpus()[device - 1].drm_family,
        counter_khz: (1_000_000 / crate::machine::NANOSECONDS_PER_TICK) as u32,
        ..GpuInfo::default()
    };
    0
}

fn slot_behind(fd: c_int) -> Option<usize> {
    let file = files::behind(fd)?;
    (0..Slot::LIMIT).find(|&slot| file.ends_with(format!("renderD{}", Slot(slot).render_minor())))
}

/// The beginning of `drm_amdgpu_info`.
#[repr(C)]
pub struct InfoRequest {
    answer: *mut u32,
    bytes: u32,
    query: u32,
}

/// Answers `AMDGPU_INFO_DEV_INFO` as far as the bitmap of working compute units. False for any
/// other query or file.
///
/// # Safety
/// The request's buffer has the size that it states.
pub unsafe fn device_info(fd: c_int, request: &InfoRequest) -> bool {
    const DEV_INFO: u32 = 0x16;
    let Some(slot) = slot_behind(fd).filter(|_| request.query == DEV_INFO) else {
        return false;
    };
    let (gpu, mut words) = (run::gpus()[slot], [0u32; 30]);
    words[4..7].copy_from_slice(&[gpu.drm_family, gpu.engines, gpu.arrays]);
    words[12] = gpu.compute_units;
    for array in 0..gpu.engines * gpu.arrays {
        let fused = gpu.fused_processor(array).map_or(0, |at| 3 << (2 * at));
        // The table has four rows, so later engines lie to the right of the first four.
        let (engine, within) = (array / gpu.arrays, array % gpu.arrays);
        let cell = engine % 4 * 4 + engine / 4 * 2 + within;
        words[14 + cell as usize] = ((1 << gpu.compute_unit_places()) - 1) & !fused;
    }
    let length = words.len().min(request.bytes as usize / 4);
    // SAFETY: the caller's promise.
    unsafe { request.answer.copy_from(words.as_ptr(), length) };
    true
}
