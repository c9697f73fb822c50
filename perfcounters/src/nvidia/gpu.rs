//! The NVIDIA GPUs of this machine, as the CUDA driver numbers them.

use super::cupti::{self, Call};
use super::{Chip, Obstacle};
use libloading::Library;
use std::ffi::{CStr, c_void};
use std::sync::LazyLock;

/// `CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR` and `_MINOR`.
const CAPABILITY: [i32; 2] = [75, 76];
/// That of GA10x, the first chips that sample at fixed times.
const OLDEST_CAPABILITY: [i32; 2] = [8, 6];

static DRIVER: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: the driver is made to be loaded at any time.
    unsafe { Library::new("libcuda.so.1") }.ok()
});

/// Calls a function of the driver, and gives `Some` if it succeeds.
macro_rules! driver {
    ($name:literal, $($argument:expr => $kind:ty),*) => {
        DRIVER.as_ref().and_then(|driver| {
            let function = driver.get::<unsafe extern "C" fn($($kind),*) -> i32>($name).ok()?;
            (function($($argument),*) == 0).then_some(())
        })
    };
}

/// The newest major version of CUDA that the driver runs.
pub(super) fn driver_major() -> Option<u32> {
    let mut version = 0;
    // SAFETY: the signature in cuda.h.
    unsafe { driver!("cuDriverGetVersion", &raw mut version => *mut u32) }?;
    Some(version / 1000)
}

#[derive(Clone, Debug)]
pub struct Gpu {
    /// The position among the GPUs that this process sees.
    pub index: u32,
    pub name: String,
    /// Equal to OpenCL's `CL_DEVICE_UUID_KHR`.
    pub uuid: [u8; 16],
    capability: [i32; 2],
}

impl Gpu {
    /// Empty on a machine without the driver. It starts the driver, but makes no context.
    pub fn all() -> Vec<Self> {
        let mut count = 0;
        // SAFETY: the signatures in cuda.h.
        unsafe {
            driver!("cuInit", 0 => u32)
                .and_then(|()| driver!("cuDeviceGetCount", &raw mut count => *mut u32));
        }
        (0..count).filter_map(Self::at).collect()
    }

    fn at(index: u32) -> Option<Self> {
        let (mut device, mut name, mut uuid, mut capability) = (0, [0; 256], [0; 16], [0; 2]);
        // SAFETY: the signatures in cuda.h, with room for each answer.
        unsafe {
            driver!("cuDeviceGet", &raw mut device => *mut i32, index => u32)?;
            driver!("cuDeviceGetName", name.as_mut_ptr() => *mut u8, 255 => i32, device => i32)?;
            driver!("cuDeviceGetUuid", uuid.as_mut_ptr().cast() => *mut c_void, device => i32)?;
            for (value, key) in capability.iter_mut().zip(CAPABILITY) {
                driver!("cuDeviceGetAttribute", value => *mut i32, key => i32, device => i32)?;
            }
        }
        let name = CStr::from_bytes_until_nul(&name)
            .ok()?
            .to_string_lossy()
            .into_owned();
        Some(Self {
            index,
            name,
            uuid,
            capability,
        })
    }

    /// The chip's name in lower case, such as `gh100`.
    pub fn arch(&self) -> Result<String, Obstacle> {
        if self.capability < OLDEST_CAPABILITY {
            let [major, minor] = self.capability;
            return Err(Obstacle::OldGpu(format!(
                "compute capability {major}.{minor}"
            )));
        }
        let query = cupti::ChipName {
            device: self.index as usize,
            ..Default::default()
        };
        // SAFETY: the driver has started, and CUPTI keeps the name.
        unsafe {
            cupti::Initialize {}.call()?;
            Ok(cupti::string(query.call()?.name).to_lowercase())
        }
    }

    /// The chip with the counters that this GPU has. It also finds out whether this process may
    /// count now, and takes about 150 ms.
    pub fn chip(&self) -> Result<Chip, Obstacle> {
        let (arch, device) = (self.arch()?, self.index as usize);
        // SAFETY: the first call gives the size of the buffer that the second fills.
        let image = unsafe {
            let size = cupti::Availability {
                device,
                ..Default::default()
            }
            .call()?
            .size;
            let mut image = vec![0; size];
            cupti::Availability {
                device,
                size,
                image: image.as_mut_ptr(),
            }
            .call()?;
            image
        };
        Chip::new(&arch, Some(image))
    }
}
