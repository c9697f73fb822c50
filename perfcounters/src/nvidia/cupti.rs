//! CUPTI's functions. Each takes one struct that starts with its own size, counted to the end of
//! its last field, and a null pointer. The layouts are those of NVIDIA's `cupti_pmsampling.h`,
//! `cupti_profiler_host.h` and `cupti_target.h`, as they have been since CUDA 12.8.

use super::{CUPTI_VARIABLE, Obstacle, find, gpu};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::sync::LazyLock;

pub type Handle = *mut c_void;
pub type Text = *const c_char;
type Function = unsafe extern "C" fn(*mut c_void) -> u32;

#[repr(C)]
struct Parameters<F> {
    size: usize,
    private: *const c_void,
    fields: F,
}

/// The fields of one function's struct, after its header.
pub trait Call: Sized {
    const NAME: &'static str;
    /// Without the padding at the end.
    const SIZE: usize;

    /// Returns the fields as CUPTI left them.
    ///
    /// # Safety
    /// The fields are as that function's documentation wants them.
    unsafe fn call(self) -> Result<Self, Obstacle> {
        let mut parameters = Parameters {
            size: size_of::<Parameters<()>>() + Self::SIZE,
            private: std::ptr::null(),
            fields: self,
        };
        // SAFETY: the caller vouches for the fields.
        unsafe { call(Self::NAME, (&raw mut parameters).cast()) }?;
        Ok(parameters.fields)
    }
}

/// # Safety
/// The function `name` takes one pointer, and `parameters` is as its documentation wants it.
pub unsafe fn call(name: &'static str, parameters: *mut c_void) -> Result<(), Obstacle> {
    let library = LIBRARY.as_ref().map_err(Clone::clone)?;
    let missing = |_| Obstacle::NoCupti(format!(" (this one lacks {name})"));
    // SAFETY: the caller's promise.
    match unsafe { library.get::<Function>(name).map_err(missing)?(parameters) } {
        0 => Ok(()),
        status => Err(Obstacle::of(name, status)),
    }
}

/// Defines a [`Call`] for each `Name = "function" { fields }`.
#[macro_export]
macro_rules! cupti_calls {
    ($($name:ident = $symbol:literal { $($field:ident: $kind:ty),* })*) => {$(
        #[repr(C)]
        #[derive(Default)]
        pub struct $name { $(pub $field: $kind),* }

        impl $crate::nvidia::cupti::Call for $name {
            const NAME: &'static str = $symbol;
            const SIZE: usize = {
                let ends = [0, $(std::mem::offset_of!($name, $field) + size_of::<$kind>()),*];
                ends[ends.len() - 1]
            };
        }
    )*};
}

cupti_calls! {
    SupportedChips = "cuptiProfilerHostGetSupportedChips" { count: usize, names: *const Text }
    OpenChip = "cuptiProfilerHostInitialize" {
        kind: u32, chip: Text, availability: *const u8, object: Handle
    }
    CloseChip = "cuptiProfilerHostDeinitialize" { object: Handle }
    BaseMetrics = "cuptiProfilerHostGetBaseMetrics" {
        object: Handle, kind: u32, names: *const Text, count: usize
    }
    MetricProperties = "cuptiProfilerHostGetMetricProperties" {
        object: Handle, name: Text, description: Text, hardware: Text, unit: Text, kind: u32
    }
    AddMetrics = "cuptiProfilerHostConfigAddMetrics" {
        object: Handle, names: *const Text, count: usize
    }
    ConfigSize = "cuptiProfilerHostGetConfigImageSize" { object: Handle, size: usize }
    GetConfig = "cuptiProfilerHostGetConfigImage" { object: Handle, size: usize, config: *mut u8 }
    Passes = "cuptiProfilerHostGetNumOfPasses" { size: usize, config: *const u8, passes: usize }
    Evaluate = "cuptiProfilerHostEvaluateToGpuValues" {
        object: Handle, image: *const u8, size: usize, index: usize, names: *const Text,
        count: usize, values: *mut f64
    }

    Initialize = "cuptiProfilerInitialize" {}
    ChipName = "cuptiDeviceGetChipName" { device: usize, name: Text }
    Availability = "cuptiPmSamplingGetCounterAvailability" {
        device: usize, size: usize, image: *mut u8
    }
    Enable = "cuptiPmSamplingEnable" { device: usize, sampler: Handle }
    Disable = "cuptiPmSamplingDisable" { sampler: Handle }
    SetConfig = "cuptiPmSamplingSetConfig" {
        sampler: Handle, size: usize, config: *const u8, buffer_size: usize, interval: u64,
        trigger: u32, append_mode: u32
    }
    ImageSize = "cuptiPmSamplingGetCounterDataSize" {
        sampler: Handle, names: *const Text, count: usize, samples: u32, size: usize
    }
    ClearImage = "cuptiPmSamplingCounterDataImageInitialize" {
        sampler: Handle, size: usize, image: *mut u8
    }
    Start = "cuptiPmSamplingStart" { sampler: Handle }
    Stop = "cuptiPmSamplingStop" { sampler: Handle }
    Decode = "cuptiPmSamplingDecodeData" {
        sampler: Handle, image: *mut u8, size: usize, stop_reason: u32, overflow: u8
    }
    ImageInfo = "cuptiPmSamplingGetCounterDataInfo" {
        image: *const u8, size: usize, total: usize, populated: usize, completed: usize
    }
    SampleInfo = "cuptiPmSamplingCounterDataGetSampleInfo" {
        sampler: Handle, image: *const u8, size: usize, index: usize, start: u64, end: u64
    }
}

const _: () = assert!(Decode::SIZE == 29 && MetricProperties::SIZE == 44 && SetConfig::SIZE == 48);

/// Never unloaded, and never deinitialized: the program may be using CUPTI as well.
static LIBRARY: LazyLock<Result<Library, Obstacle>> = LazyLock::new(|| {
    let sonames = find::sonames(gpu::driver_major());
    // Two copies in one process would fight over the driver, so the program's own comes first.
    let loaded = sonames.iter().map(|name| (name.into(), libc::RTLD_NOLOAD));
    let files = find::candidates(&sonames).into_iter().map(|path| (path, 0));
    let mut refusal = None;
    for (path, flags) in loaded.chain(files) {
        match open(&path, flags) {
            Some(Ok(library)) => return Ok(library),
            Some(Err(obstacle)) => _ = refusal.get_or_insert(obstacle),
            None => {}
        }
    }
    let place = find::chosen().map(|path| format!(" at {CUPTI_VARIABLE}={}", path.display()));
    Err(refusal.unwrap_or(Obstacle::NoCupti(place.unwrap_or_default())))
});

/// `cuptiGetVersion` of CUDA 12.9. Older ones cannot sample the memory traffic by which we find a
/// launch.
const OLDEST: u32 = 27;
/// Came with 13.2, from which on any call fails or crashes without the driver, `cuptiGetVersion`
/// included.
const NEEDS_DRIVER: &str = "cuptiProfilerHostGetSinglePassSets";

/// `None` if `path` is no CUPTI.
fn open(path: &Path, flags: i32) -> Option<Result<Library, Obstacle>> {
    // SAFETY: NVIDIA's libraries are made to be loaded at any time.
    let load = |path: &Path| unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL | flags) };
    let (library, mut version) = (load(path).ok()?, 0u32);
    // SAFETY: one function is only looked up, and the other writes a 32-bit number.
    unsafe {
        if gpu::driver_major().is_none() && library.get::<Function>(NEEDS_DRIVER).is_ok() {
            return Some(Err(Obstacle::NoDriver));
        }
        let ask = library.get::<Function>("cuptiGetVersion").ok()?;
        match ask((&raw mut version).cast()) {
            0 => {}
            status => return Some(Err(Obstacle::of("cuptiGetVersion", status))),
        }
    }
    if version < OLDEST {
        let older = format!(" ({} is older)", path.display());
        return Some(Err(Obstacle::NoCupti(older)));
    }
    // CUPTI opens these two by bare name, which finds those of a wheel only if they are loaded.
    for helper in ["libnvperf_host.so", "libnvperf_target.so"] {
        std::mem::forget(load(&path.with_file_name(helper)));
    }
    Some(Ok(library))
}

/// # Safety
/// `text` is null or a C string.
pub unsafe fn string(text: Text) -> String {
    // SAFETY: the caller's promise.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

/// # Safety
/// `list` has `count` C strings.
pub unsafe fn strings(list: *const Text, count: usize) -> Vec<String> {
    // SAFETY: the caller's promise.
    Vec::from_iter((0..count).map(|index| unsafe { string(*list.add(index)) }))
}

/// Names as CUPTI takes them.
pub struct Names {
    pub pointers: Vec<Text>,
    _owned: Vec<CString>,
}

impl Names {
    /// A name that holds a NUL becomes empty, and so unknown.
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let owned = names
            .into_iter()
            .map(|name| CString::new(name).unwrap_or_default());
        let owned = Vec::from_iter(owned);
        Self {
            pointers: owned.iter().map(|name| name.as_ptr()).collect(),
            _owned: owned,
        }
    }
}
