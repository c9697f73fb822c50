//! What each HIP call means to us.
//!
//! Calls are known by name, which the runtime gives for each id, so no id is written down here.

use crate::session::ApiFunction;
use std::ffi::CStr;
use wavemeter_activity::Kind;
use wavemeter_recording::{self as recording, Class};

/// The runtime's functions are numbered after this many of hiprtc's.
pub const FIRST_INDEX: u16 = 8;

/// A function of the runtime.
pub struct Api {
    pub name: &'static CStr,
    pub function: ApiFunction,
    pub role: Role,
    /// For dispatches, copies and barriers: whether the runtime's question "is this operation
    /// traced?", asked during such a call, shows that it is making a command.
    ///
    /// The runtime asks about a copy or a barrier only as it makes one. It asks about dispatches
    /// also whenever any command completes, so that question counts only in a call that launches.
    pub creates: [bool; 3],
    /// The runtime copies the arguments out only for calls that have an enter hook.
    pub reads_arguments: bool,
    /// It destroys a stream, those of a device, or those that a graph has of its own.
    pub ends_streams: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Launches one kernel.
    Launch(Launch),
    /// Launches a number of kernels that the arguments do not reveal.
    Batch,
    Copy(CopyForm),
    Fill,
    Allocate(Allocation, Place),
    Free(Place),
    /// Gives the program device memory that none of its allocations made.
    MapMemory,
    /// Frees all memory.
    Reset,
    /// May build commands to take their packets, but enqueues none.
    GraphSetup,
    AddKernelNode,
    /// Has a stream or a graph call a function of the program.
    HostFunction,
    /// Ends a capture, or makes a graph ready to launch.
    EndGraph,
    CreateStream,
    DestroyStream,
    SetDevice,
    LoadImage,
    LoadFile,
    UnloadModule,
    /// Finds a function by its name in a module.
    FindFunction,
    /// Gives another handle for a stub or a kernel.
    AliasFunction,
    /// Returns the error of an earlier call.
    LastError,
    /// One of the two calls that the compiler puts around each `<<<>>>`.
    Generated,
    Other,
}

/// How a launch gives its function and its sizes. A stub is the function that the compiler makes
/// for the CPU in a kernel's place, and whose address stands for the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launch {
    /// A stub, then the grid in blocks and the block.
    Stub,
    /// The same, and two events at the end.
    StubWithEvents,
    /// A stub whose sizes were given in an earlier call.
    BareStub,
    /// A structure with the grid in blocks and the block, then a stub.
    ConfiguredStub,
    /// A `hipFunction_t`, then the grid in blocks and the block.
    Module,
    /// A `hipFunction_t`, then the grid in work-items and the block, and two events at the end.
    ModuleInItems,
    /// A structure with the grid in blocks and the block, then a `hipFunction_t`.
    ConfiguredModule,
}

impl Launch {
    pub fn takes_stub(self) -> bool {
        matches!(
            self,
            Self::Stub | Self::StubWithEvents | Self::BareStub | Self::ConfiguredStub
        )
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

/// How a call gives the size of what it allocates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocation {
    Bytes,
    /// It pins the program's own memory.
    Registered,
    Pitched2D,
    Pitched3D,
    /// With this many dimensions.
    Array(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Device,
    /// Pinned memory of the host.
    Host,
    /// It moves between the two.
    Managed,
    /// Device memory behind a handle, which is no address.
    Opaque,
}

impl Api {
    pub fn new(id: u16, name: &'static CStr) -> Self {
        use Role::*;
        let text = name.to_str().unwrap_or_default();
        let role = Role::of(text);
        let enqueues = role == Batch || !is_about_graphs(text);
        Self {
            name,
            function: ApiFunction {
                name: text,
                api: recording::Api::Hip,
                class: class_of(text, role),
                index: FIRST_INDEX + id,
            },
            role,
            ends_streams: matches!(role, DestroyStream | Reset) || text == "hipGraphExecDestroy",
            creates: [matches!(role, Launch(_) | Batch), enqueues, enqueues],
            reads_arguments: !matches!(
                role,
                Batch
                    | Fill
                    | MapMemory
                    | Reset
                    | HostFunction
                    | EndGraph
                    | GraphSetup
                    | UnloadModule
                    | LastError
                    | Generated
                    | Other
            ),
        }
    }

    /// Whether the program waits in it for the copy that it makes.
    pub fn blocks(&self) -> bool {
        let name = self.function.name;
        name.contains("Memcpy") && !name.contains("Async")
    }

    /// Whether `status` is its answer to a question, which libraries ask as a matter of course.
    pub fn is_probe(&self, status: i32) -> bool {
        const PEER_ACCESS_ALREADY_ENABLED: i32 = 704;
        const NOT_FOUND: i32 = 500;
        let asks = [
            "Attribute",
            "hipHostGet",
            "GetAddressRange",
            "ProcAddress",
            "EntryPoint",
        ];
        let name = self.function.name;
        matches!(status, PEER_ACCESS_ALREADY_ENABLED | NOT_FOUND)
            || name.contains("Get") && asks.iter().any(|word| name.contains(word))
    }
}

impl Role {
    fn of(name: &str) -> Role {
        use Allocation::*;
        use Role::*;
        let has = |word| name.contains(word);
        match name.strip_suffix("Async").unwrap_or(name) {
            "hipLaunchKernel" | "hipLaunchCooperativeKernel" => Launch(self::Launch::Stub),
            "hipExtLaunchKernel" => Launch(self::Launch::StubWithEvents),
            "hipLaunchByPtr" => Launch(self::Launch::BareStub),
            "hipLaunchKernelExC" => Launch(self::Launch::ConfiguredStub),
            "hipDrvLaunchKernelEx" => Launch(self::Launch::ConfiguredModule),
            "hipModuleLaunchKernel" | "hipModuleLaunchCooperativeKernel" => {
                Launch(self::Launch::Module)
            }
            "hipExtModuleLaunchKernel" | "hipHccModuleLaunchKernel" => {
                Launch(self::Launch::ModuleInItems)
            }
            "hipGraphLaunch" => Batch,
            "hipMemcpy" | "hipMemcpyWithStream" => Copy(CopyForm::Plain),
            "hipMemcpyHtoD" => Copy(CopyForm::Directed(Kind::WRITE_BUFFER)),
            "hipMemcpyDtoH" => Copy(CopyForm::Directed(Kind::READ_BUFFER)),
            "hipMemcpyDtoD" => Copy(CopyForm::Directed(Kind::COPY_BUFFER)),
            "hipMemcpy2D" => Copy(CopyForm::Rect),
            "hipMalloc" | "hipExtMallocWithFlags" | "hipMallocFromPool" => {
                Allocate(Bytes, Place::Device)
            }
            "hipHostMalloc" | "hipHostAlloc" | "hipMallocHost" | "hipMemAllocHost" => {
                Allocate(Bytes, Place::Host)
            }
            "hipMallocManaged" => Allocate(Bytes, Place::Managed),
            "hipMemCreate" => Allocate(Bytes, Place::Opaque),
            "hipHostRegister" => Allocate(Registered, Place::Host),
            "hipMallocPitch" | "hipMemAllocPitch" => Allocate(Pitched2D, Place::Device),
            "hipMalloc3D" => Allocate(Pitched3D, Place::Device),
            "hipMallocArray" => Allocate(Array(2), Place::Opaque),
            "hipMalloc3DArray" => Allocate(Array(3), Place::Opaque),
            "hipFree" => Free(Place::Device),
            "hipHostFree" | "hipFreeHost" | "hipHostUnregister" => Free(Place::Host),
            "hipFreeArray" | "hipArrayDestroy" | "hipMemRelease" => Free(Place::Opaque),
            "hipIpcOpenMemHandle"
            | "hipMemMap"
            | "hipMemPoolImportPointer"
            | "hipGetSymbolAddress"
            | "hipModuleGetGlobal"
            | "hipExternalMemoryGetMappedBuffer"
            | "hipGraphicsResourceGetMappedPointer"
            | "hipGraphAddMemAllocNode" => MapMemory,
            "hipDeviceReset" => Reset,
            "hipGraphAddKernelNode" => AddKernelNode,
            "hipLaunchHostFunc" | "hipGraphAddHostNode" => HostFunction,
            "hipStreamEndCapture" => EndGraph,
            "hipStreamDestroy" => DestroyStream,
            "hipSetDevice" => SetDevice,
            "hipModuleLoadData"
            | "hipModuleLoadDataEx"
            | "hipModuleLoadFatBinary"
            | "hipLibraryLoadData" => LoadImage,
            "hipModuleLoad" | "hipLibraryLoadFromFile" => LoadFile,
            "hipModuleUnload" | "hipLibraryUnload" => UnloadModule,
            "hipModuleGetFunction" | "hipLibraryGetKernel" => FindFunction,
            "hipGetFuncBySymbol" | "hipKernelGetFunction" => AliasFunction,
            "hipGetLastError" | "hipExtGetLastError" | "hipPeekAtLastError" => LastError,
            "__hipPushCallConfiguration" | "__hipPopCallConfiguration" => Generated,
            _ if name.ends_with("MultiDevice") => Batch,
            _ if name.starts_with("hipMemset") => Fill,
            _ if has("GraphInstantiate") => EndGraph,
            _ if is_about_graphs(name) => GraphSetup,
            _ if has("StreamCreate") => CreateStream,
            _ => Other,
        }
    }
}

fn is_about_graphs(name: &str) -> bool {
    name.contains("Graph") && !name.contains("Graphics")
}

fn class_of(name: &str, role: Role) -> Class {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match role {
        Role::Launch(_) | Role::Batch => Class::Launch,
        Role::Allocate(..) | Role::Free(_) => Class::Allocation,
        Role::LoadImage | Role::LoadFile => Class::Build,
        Role::CreateStream => Class::Startup,
        _ if has(&["Graph"]) => Class::Other,
        _ if has(&["Synchronize"]) => Class::Wait,
        _ if has(&["Memcpy", "Memset", "MemPrefetch"]) => Class::Transfer,
        _ if has(&["hipLinkAdd", "hipLinkComplete"]) => Class::Build,
        _ if has(&[
            "hipMalloc",
            "hipFree",
            "ArrayCreate",
            "Array3DCreate",
            "ArrayDestroy",
        ]) || has(&["MemMap", "MemUnmap", "MemSetAccess", "MemPoolTrim"]) =>
        {
            Class::Allocation
        }
        _ if has(&["hipInit", "CtxCreate", "PrimaryCtxRetain", "GetDeviceCount"]) => Class::Startup,
        _ => Class::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_launches_make_dispatches_and_graph_setup_makes_nothing() {
        for (name, creates) in [
            (c"hipLaunchKernelExC", [true; 3]),
            (c"hipDrvLaunchKernelEx", [true; 3]),
            (c"hipGraphLaunch", [true; 3]),
            (c"hipLaunchCooperativeKernelMultiDevice", [true; 3]),
            (c"hipLaunchHostFunc", [false, true, true]),
            (c"hipMemcpyBatchAsync", [false, true, true]),
            (c"hipGraphInstantiate", [false; 3]),
        ] {
            assert_eq!(Api::new(0, name).creates, creates, "{name:?}");
        }
    }

    #[test]
    fn calls_are_classed_by_what_their_time_goes_to() {
        for (name, class) in [
            (c"hipExtStreamCreateWithCUMask", Class::Startup),
            (c"hipModuleLoadDataEx", Class::Build),
            (c"hipMallocFromPoolAsync", Class::Allocation),
            (c"hipMallocMipmappedArray", Class::Allocation),
            (c"hipMemcpyToSymbolAsync", Class::Transfer),
            (c"hipGraphLaunch", Class::Launch),
            (c"hipEventSynchronize", Class::Wait),
            (c"hipStreamQuery", Class::Other),
            (c"hipStreamWaitEvent", Class::Other),
            (c"hipGraphAddMemcpyNode", Class::Other),
        ] {
            assert_eq!(Api::new(0, name).function.class, class, "{name:?}");
        }
    }

    #[test]
    fn asking_what_a_pointer_is_cannot_fail_but_setting_an_attribute_can() {
        assert!(Api::new(0, c"hipPointerGetAttributes").is_probe(1));
        assert!(!Api::new(0, c"hipFuncSetAttribute").is_probe(1));
        assert!(!Api::new(0, c"hipMalloc").is_probe(2));
    }
}
