//! HIP's devices and the self-test's workload on them, for machines that have no OpenCL. HIP is
//! opened at run time, and its kernels are compiled by hiprtc.

use super::survey::{Api, DeviceInfo, load};
use super::workload::{BYTES, COPY, COPY_ITEMS, EMPTY, LAUNCHES, WORK_GROUP, WORK_ITEMS};
use anyhow::{Context, Result, ensure};
use libloading::Library;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

type Handle = *mut c_void;

/// `hipDeviceAttributeWarpSize`
const WARP_SIZE: c_int = 87;
/// `hipMemcpyHostToDevice`
const HOST_TO_DEVICE: c_int = 1;

/// Calls a function of HIP or hiprtc, all of which return 0 on success.
macro_rules! call {
    ($library:expr, $name:ident($($value:expr => $type:ty),*)) => {{
        let name = stringify!($name);
        // SAFETY: the types are those of HIP's headers, and each pointer is to memory of ours that
        // is large enough and outlives the call.
        let status = unsafe {
            let function = $library.get::<unsafe extern "C" fn($($type),*) -> c_int>(name)?;
            function($($value),*)
        };
        ensure!(status == 0, "{name} gave error {status}");
    }};
}

pub fn library() -> Option<&'static Library> {
    load("libamdhip64.so", &[".7", ".6", ".5", ""])
}

pub fn devices(hip: &Library) -> Result<Vec<DeviceInfo>> {
    let mut count = 0;
    call!(hip, hipGetDeviceCount(&mut count => *mut c_int));
    let describe = |index| {
        // This grows with every release, but the name comes first and no other text has `gfx`.
        let mut properties = [0u64; 1024];
        call!(hip, hipGetDeviceProperties(properties.as_mut_ptr() => *mut u64, index => c_int));
        let bytes = Vec::from_iter(properties.iter().flat_map(|word| word.to_ne_bytes()));
        let text = |at: usize| {
            Some(
                CStr::from_bytes_until_nul(&bytes[at..])
                    .ok()?
                    .to_string_lossy(),
            )
        };
        let arch = (256..bytes.len()).find(|&at| bytes[at..].starts_with(b"gfx"));
        let arch = arch.and_then(text).unwrap_or_default();
        Ok(DeviceInfo {
            name: format!("{} ({arch}) through HIP", text(0).unwrap_or_default()),
            amd_arch: arch.split(':').next().map(String::from),
            api: Api::Hip,
            index: index as usize,
            ..DeviceInfo::default()
        })
    };
    (0..count).map(describe).collect()
}

/// Returns the wave size.
pub fn workload(device: usize) -> Result<usize> {
    let hip = library().context("HIP has gone")?;
    call!(hip, hipSetDevice(device as c_int => c_int));
    let code = compile(hip)?;
    let mut module = null_mut();
    call!(hip, hipModuleLoadData(&mut module => *mut Handle, code.as_ptr() => *const u8));
    let launch = |name: &str, items: usize, arguments: &mut [*mut Handle]| {
        let (name, mut kernel) = (CString::new(name)?, null_mut());
        call!(hip, hipModuleGetFunction(
            &mut kernel => *mut Handle, module => Handle, name.as_ptr() => *const c_char
        ));
        call!(hip, hipModuleLaunchKernel(
            kernel => Handle,
            (items / WORK_GROUP) as c_uint => c_uint, 1 => c_uint, 1 => c_uint,
            WORK_GROUP as c_uint => c_uint, 1 => c_uint, 1 => c_uint,
            0 => c_uint, null_mut() => Handle,
            arguments.as_mut_ptr() => *mut *mut Handle, null_mut() => Handle
        ));
        Ok(())
    };
    for _ in 0..LAUNCHES {
        launch(EMPTY, WORK_ITEMS, &mut [])?;
    }
    let (mut from, mut to, data) = (null_mut(), null_mut(), vec![1u8; BYTES]);
    call!(hip, hipMalloc(&mut from => *mut Handle, BYTES => usize));
    call!(hip, hipMalloc(&mut to => *mut Handle, BYTES => usize));
    call!(hip, hipMemcpy(
        from => Handle, data.as_ptr() => *const u8, BYTES => usize, HOST_TO_DEVICE => c_int
    ));
    launch(COPY, COPY_ITEMS, &mut [&raw mut from, &raw mut to])?;
    call!(hip, hipDeviceSynchronize());
    let mut wave_size = 0;
    call!(hip, hipDeviceGetAttribute(
        &mut wave_size => *mut c_int, WARP_SIZE => c_int, device as c_int => c_int
    ));
    Ok(wave_size as usize)
}

/// The code object for the current device.
fn compile(hip: &'static Library) -> Result<Vec<u8>> {
    // Up to ROCm 6, HIP itself has these functions too.
    let rtc = load("libhiprtc.so", &[".7", ".6", ".5", ""]).unwrap_or(hip);
    let source = CString::new(format!(
        r#"extern "C" __global__ void {EMPTY}() {{}}
           extern "C" __global__ void {COPY}(const int4 *from, int4 *to) {{
               unsigned at = blockIdx.x * {WORK_GROUP} + threadIdx.x;
               to[at] = from[at];
           }}"#
    ))?;
    let (mut program, mut size) = (null_mut(), 0);
    call!(rtc, hiprtcCreateProgram(
        &mut program => *mut Handle, source.as_ptr() => *const c_char,
        c"self_test.hip".as_ptr() => *const c_char,
        0 => c_int, null() => *const c_void, null() => *const c_void
    ));
    call!(rtc, hiprtcCompileProgram(program => Handle, 0 => c_int, null() => *const c_void));
    call!(rtc, hiprtcGetCodeSize(program => Handle, &mut size => *mut usize));
    let mut code = vec![0; size];
    call!(rtc, hiprtcGetCode(program => Handle, code.as_mut_ptr() => *mut u8));
    Ok(code)
}
