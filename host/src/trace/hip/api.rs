//! What each HIP call means to us.
//!
//! Calls are known by name, which the runtime gives for each id, so no id is written down here.

use wavemeter_activity::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Launches one kernel.
    Launch(Launch),
    /// Launches a number of kernels that the arguments do not reveal.
    Batch,
    Copy(CopyForm),
    Fill,
    /// May build commands to take their packets, but enqueues none.
    GraphSetup,
    CreateStream,
    DestroyStream,
    SetDevice,
    UnloadModule,
    /// Made around every launch, and never creates a command, so not worth following.
    Trivial,
    Other,
}

/// How a launch gives its function and its sizes. A stub is the function that the compiler makes
/// for the CPU in a kernel's place, and whose address stands for the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launch {
    /// A stub, then the grid in blocks and the block.
    Stub,
    /// A stub whose sizes were given in an earlier call.
    BareStub,
    /// A structure with the grid in blocks and the block, then a stub.
    ConfiguredStub,
    /// A `hipFunction_t`, then the grid in blocks and the block.
    Module,
    /// A `hipFunction_t`, then the grid in work-items and the block.
    ModuleInItems,
    /// A structure with the grid in blocks and the block, then a `hipFunction_t`.
    ConfiguredModule,
}

impl Launch {
    pub fn takes_stub(self) -> bool {
        matches!(self, Self::Stub | Self::BareStub | Self::ConfiguredStub)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyForm {
    /// Destination, source, size, `hipMemcpyKind`.
    Plain,
    /// Destination, source and size, in a direction that the name gives.
    Directed(Kind),
    /// Destination, pitch, source, pitch, width, height, `hipMemcpyKind`.
    Rect,
}

impl Role {
    pub fn of(name: &str) -> Role {
        match name.strip_suffix("Async").unwrap_or(name) {
            "hipLaunchKernel" | "hipExtLaunchKernel" | "hipLaunchCooperativeKernel" => {
                Role::Launch(Launch::Stub)
            }
            "hipLaunchByPtr" => Role::Launch(Launch::BareStub),
            "hipLaunchKernelExC" => Role::Launch(Launch::ConfiguredStub),
            "hipDrvLaunchKernelEx" => Role::Launch(Launch::ConfiguredModule),
            "hipModuleLaunchKernel" | "hipModuleLaunchCooperativeKernel" => {
                Role::Launch(Launch::Module)
            }
            "hipExtModuleLaunchKernel" | "hipHccModuleLaunchKernel" => {
                Role::Launch(Launch::ModuleInItems)
            }
            "hipGraphLaunch" => Role::Batch,
            "hipMemcpy" | "hipMemcpyWithStream" => Role::Copy(CopyForm::Plain),
            "hipMemcpyHtoD" => Role::Copy(CopyForm::Directed(Kind::WRITE_BUFFER)),
            "hipMemcpyDtoH" => Role::Copy(CopyForm::Directed(Kind::READ_BUFFER)),
            "hipMemcpyDtoD" => Role::Copy(CopyForm::Directed(Kind::COPY_BUFFER)),
            "hipMemcpy2D" => Role::Copy(CopyForm::Rect),
            "hipStreamDestroy" => Role::DestroyStream,
            "hipModuleUnload" | "hipLibraryUnload" => Role::UnloadModule,
            "hipSetDevice" => Role::SetDevice,
            "__hipPushCallConfiguration"
            | "__hipPopCallConfiguration"
            | "hipGetDevice"
            | "hipGetLastError"
            | "hipPeekAtLastError" => Role::Trivial,
            name if name.ends_with("MultiDevice") => Role::Batch,
            name if name.starts_with("hipMemset") => Role::Fill,
            name if name.contains("Graph") => Role::GraphSetup,
            name if name.contains("StreamCreate") => Role::CreateStream,
            _ => Role::Other,
        }
    }

    /// The runtime copies the arguments out only for calls that have an enter hook.
    pub fn reads_arguments(self) -> bool {
        use Role::*;
        matches!(
            self,
            Launch(_) | Copy(_) | CreateStream | DestroyStream | SetDevice
        )
    }

    /// For dispatches, copies and barriers: whether the runtime's question "is this operation
    /// traced?", asked during such a call, shows that it is making a command.
    ///
    /// The runtime asks about a copy or a barrier only as it makes one. It asks about dispatches
    /// also whenever any command completes, so that question counts only in a call that launches.
    pub fn creates(self) -> [bool; 3] {
        let launches = matches!(self, Role::Launch(_) | Role::Batch);
        let enqueues = self != Role::GraphSetup;
        [launches, enqueues, enqueues]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_launches_make_dispatches_and_graph_setup_makes_nothing() {
        for (name, creates) in [
            ("hipLaunchKernelExC", [true; 3]),
            ("hipDrvLaunchKernelEx", [true; 3]),
            ("hipGraphLaunch", [true; 3]),
            ("hipLaunchCooperativeKernelMultiDevice", [true; 3]),
            ("hipLaunchHostFunc", [false, true, true]),
            ("hipMemcpyBatchAsync", [false, true, true]),
            ("hipGraphInstantiate", [false; 3]),
        ] {
            assert_eq!(Role::of(name).creates(), creates, "{name}");
        }
    }
}
