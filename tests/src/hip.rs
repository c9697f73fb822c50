//! Builds programs against the HIP and roctx of a simulator stack.

use crate::{Compile, Run, Stack, artifact};
use std::path::PathBuf;

/// The folder into which the stack's packages are unpacked.
pub fn sysroot(stack: Stack) -> PathBuf {
    let args = ["--stack", &stack.to_string(), "--print-sysroot"];
    let printed = Run::new(artifact("wavemeter-sim")).args(args).succeed();
    printed.stdout.trim_end().into()
}

/// The folder of the stack's libraries.
pub fn rocm_libraries(stack: Stack) -> PathBuf {
    sysroot(stack).join("usr/lib/x86_64-linux-gnu")
}

impl Compile {
    /// Puts the stack's headers and libraries in reach. The result runs only in the simulator.
    pub fn with_rocm(self, stack: Stack) -> Self {
        self.args(["-D__HIP_PLATFORM_AMD__", "-Wl,--allow-shlib-undefined"])
            .args(["-isystem".into(), sysroot(stack).join("usr/include")])
            .args(["-L".into(), rocm_libraries(stack)])
    }

    /// `hip/scenarios.hip`.
    pub fn hip_scenarios(stack: Stack) -> Self {
        Self::new("hip/scenarios.hip").for_hip(stack)
    }

    /// Builds a HIP source, with kernels for gfx90a and gfx1030.
    pub fn for_hip(self, stack: Stack) -> Self {
        self.compiler("clang++")
            .args(["--offload-arch=gfx90a", "--offload-arch=gfx1030"])
            .args(["-nogpuinc", "-nogpulib", "-fhip-new-launch-api", "-g0"])
            .args(["-std=c++17"])
            .with_rocm(stack)
            .args(["-lamdhip64"])
    }
}

/// Runs one of `hip/scenarios.hip` on simulated `gpus`.
pub fn hip_scenario(gpus: &str, stack: Stack, name: &str, number: u64) -> Run {
    Run::sim(gpus, Compile::hip_scenarios(stack).program())
        .stack(stack)
        .args([name, &number.to_string()])
}
