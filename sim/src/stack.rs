//! The versions of ROCm on offer, and the Debian packages that make each.

use std::fmt;

/// Taken with their dependencies.
const RUNTIMES: [&str; 5] = [
    Stack::ANCHOR,
    "ocl-icd-libopencl1",
    "libroctx64-4",
    "clinfo",
    "clpeak",
];
/// Taken alone, since their dependencies are compilers and interpreters.
const EXTRAS: [&str; 5] = [
    "rocminfo",
    "libhsa-runtime-dev",
    "libamdhip64-dev",
    "libroctx-dev",
    "libc6-dbg",
];

/// One version of each runtime. Two are named after the Debian release that first had them.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Stack {
    /// ROCr 6.1, OpenCL and HIP 5.7
    Trixie,
    /// ROCr, OpenCL and HIP 6.4
    Forky,
    /// ROCr, OpenCL, HIP and AMD's aqlprofile 7.2
    Rocm7,
}

impl Stack {
    /// The package by whose version a suite is known to have a stack.
    pub const ANCHOR: &str = "rocm-opencl-icd";

    /// Major and minor number of the OpenCL and HIP runtimes.
    pub fn version(self) -> &'static str {
        match self {
            Self::Trixie => "5.7",
            Self::Forky => "6.4",
            Self::Rocm7 => "7.2",
        }
    }

    /// Where to look first.
    pub fn likeliest_suite(self) -> &'static str {
        match self {
            Self::Trixie => "trixie",
            Self::Forky => "forky",
            Self::Rocm7 => "experimental",
        }
    }

    /// The packages to take with their dependencies.
    pub fn runtimes(self) -> Vec<&'static str> {
        let own: &[_] = match self {
            // The compiler's precompiled header refers to clang's own. Later ones depend on them.
            Self::Trixie => &[
                "libamdhip64-5",
                "libhiprtc-builtins5",
                "libclang-common-17-dev",
            ],
            Self::Forky => &["libamdhip64-6", "libhiprtc-builtins6", "libhiprtc6"],
            Self::Rocm7 => &[
                "libamdhip64-7",
                "libhiprtc-builtins7",
                "libhiprtc7",
                "libhsa-amd-aqlprofile64-1",
            ],
        };
        [&RUNTIMES, own].concat()
    }

    /// The packages to take without their dependencies.
    pub fn extras(self) -> Vec<&'static str> {
        let own: &[_] = match self {
            Self::Trixie => &[],
            // With it, a clr that embeds the engine can be built against this stack.
            Self::Forky => &["libamd-comgr-dev"],
            // rocFFT with its tests and ROCm SMI are real libraries to try the stack with.
            Self::Rocm7 => &[
                "libhsa-amd-aqlprofile64-1-dev",
                "libfftw3-double3",
                "libfftw3-single3",
                "librocfft0",
                "librocfft0-tests",
                "librocm-smi64-7",
            ],
        };
        [&EXTRAS, own].concat()
    }

    /// What the stack's OpenCL compiler needs in order to build ordinary programs.
    pub fn compiler_flags(self) -> Option<&'static str> {
        // Its precompiled header for OpenCL 1.2 lacks the image functions, so clang declares them.
        matches!(self, Self::Forky).then_some("-Wf,-Xclang -Wf,-fdeclare-opencl-builtins")
    }

    /// In the cache. Raise the number when the stack's packages or the layout change.
    pub fn folder_name(self) -> &'static str {
        match self {
            Self::Trixie => "trixie-2",
            Self::Forky => "forky-2",
            Self::Rocm7 => "rocm7-2",
        }
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
