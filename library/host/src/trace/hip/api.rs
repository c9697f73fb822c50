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
    /// Something has to be done before the runtime gets the call.
    pub prepares: bool,
    /// Where its stream is among the arguments. Without one it uses the null stream.
    pub stream: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Launches one kernel.
    Launch(Launch),
    LaunchGraph,
    /// Launches a kernel on each of several devices.
    LaunchOnDevices,
    Copy(CopyForm),
    /// With the size of an element, for a fill of one row.
    Fill(Option<u64>),
    Allocate(Allocation, Place),
    Free(Place),
    /// Gives the program device memory that none of its allocations made.
    ImportMemory,
    MapMemory,
    UnmapMemory,
    /// Frees a device's memory and ends its streams.
    Reset,
    Wait(Awaited),
    Poll(Awaited),
    RecordEvent,
    WaitForEvent,
    DestroyEvent,
    /// With whether it has flags.
    CreateStream(bool),
    DestroyStream,
    BeginCapture,
    AddNode(NodeForm),
    SetCopyNode(Option<CopyForm>),
    /// Changes a node of an instantiated graph.
    SetExecutableNode(NodeForm),
    EnableNode,
    Instantiate,
    UpdateExecutable,
    DestroyGraph,
    DestroyExecutable,
    SetDevice,
    /// Changes the thread's device by way of a context.
    SetContext,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    Stream,
    Event,
    Device,
}

/// How a call gives the parameters of a graph's node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeForm {
    Kernel,
    /// `None` for a form that we do not read.
    Copy(Option<CopyForm>),
    Fill,
    /// A structure that begins with the node's type.
    Any,
    Child,
    Other,
}

impl NodeForm {
    fn of(name: &str) -> Self {
        let has = |word| name.contains(word);
        match () {
            _ if has("KernelNode") => Self::Kernel,
            _ if has("MemsetNode") => Self::Fill,
            _ if has("ChildGraph") => Self::Child,
            _ if has("GraphAddNode") || has("ExecNodeSet") || has("GraphNodeSet") => Self::Any,
            _ if !has("MemcpyNode") => Self::Other,
            _ if has("hipDrv") => Self::Copy(None),
            _ if has("1D") => Self::Copy(Some(CopyForm::Plain)),
            _ if has("ToSymbol") => Self::Copy(Some(CopyForm::ToSymbol)),
            _ if has("FromSymbol") => Self::Copy(Some(CopyForm::FromSymbol)),
            _ => Self::Copy(Some(CopyForm::Box)),
        }
    }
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
    /// A symbol and the other end, in the order of a copy; then size, offset, `hipMemcpyKind`.
    ToSymbol,
    FromSymbol,
    /// Destination, its device, source, its device, size.
    Peer,
    /// A pointer to a `hipMemcpy3DParms`.
    Box,
    /// Lists of destinations, sources and sizes.
    Batch,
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
    /// By a descriptor of the driver API, with this many dimensions.
    DescribedArray(usize),
    Mipmapped,
    DescribedMipmapped,
    /// Memory without an address, on the device that its properties name.
    Physical,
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
    /// An address at which such memory is mapped.
    Mapped,
}

impl Api {
    pub fn new(id: u16, name: &'static CStr, major: i32) -> Self {
        use Role::*;
        let text = name.to_str().unwrap_or_default();
        let role = Role::of(text);
        let enqueues = role == LaunchGraph || !is_about_graphs(text);
        let stream = stream_offset(text).or(moved_stream_offset(text, major));
        Self {
            name,
            function: ApiFunction {
                name: text,
                api: recording::Api::Hip,
                class: class_of(text, role),
                index: FIRST_INDEX + id,
            },
            role,
            creates: [
                matches!(role, Launch(_) | LaunchGraph | LaunchOnDevices),
                enqueues,
                enqueues,
            ],
            reads_arguments: stream.is_some()
                || !matches!(
                    role,
                    ImportMemory | SetContext | UnloadModule | LastError | Generated | Other
                ),
            prepares: matches!(
                role,
                Wait(_)
                    | Poll(_)
                    | BeginCapture
                    | WaitForEvent
                    | DestroyStream
                    | DestroyExecutable
                    | Reset
            ),
            stream,
        }
    }

    /// Whether it waits for its device without being asked to.
    pub fn drains_device(&self) -> bool {
        let name = self.function.name;
        matches!(self.role, Role::Free(_)) && !matches!(name, "hipFreeAsync" | "hipMemRelease")
    }

    /// Whether the program waits in it for a copy to or from the host.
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
            "hipGraphLaunch" => LaunchGraph,
            "hipMemcpy" | "hipMemcpyWithStream" => Copy(CopyForm::Plain),
            "hipMemcpyHtoD" => Copy(CopyForm::Directed(Kind::WRITE_BUFFER)),
            "hipMemcpyDtoH" => Copy(CopyForm::Directed(Kind::READ_BUFFER)),
            "hipMemcpyDtoD" => Copy(CopyForm::Directed(Kind::COPY_BUFFER)),
            "hipMemcpy2D" => Copy(CopyForm::Rect),
            "hipMemcpyToSymbol" => Copy(CopyForm::ToSymbol),
            "hipMemcpyFromSymbol" => Copy(CopyForm::FromSymbol),
            "hipMemcpyPeer" => Copy(CopyForm::Peer),
            "hipMemcpy3D" => Copy(CopyForm::Box),
            "hipMemcpyBatch" => Copy(CopyForm::Batch),
            "hipMemset" | "hipMemsetD8" => Fill(Some(1)),
            "hipMemsetD16" => Fill(Some(2)),
            "hipMemsetD32" => Fill(Some(4)),
            "hipMalloc" | "hipExtMallocWithFlags" | "hipMallocFromPool" => {
                Allocate(Bytes, Place::Device)
            }
            "hipHostMalloc" | "hipHostAlloc" | "hipMallocHost" | "hipMemAllocHost" => {
                Allocate(Bytes, Place::Host)
            }
            "hipMallocManaged" => Allocate(Bytes, Place::Managed),
            "hipMemCreate" => Allocate(Physical, Place::Opaque),
            "hipHostRegister" => Allocate(Registered, Place::Host),
            "hipMallocPitch" | "hipMemAllocPitch" => Allocate(Pitched2D, Place::Device),
            "hipMalloc3D" => Allocate(Pitched3D, Place::Device),
            "hipMallocArray" => Allocate(Array(2), Place::Opaque),
            "hipMalloc3DArray" => Allocate(Array(3), Place::Opaque),
            "hipArrayCreate" => Allocate(DescribedArray(2), Place::Opaque),
            "hipArray3DCreate" => Allocate(DescribedArray(3), Place::Opaque),
            "hipMallocMipmappedArray" => Allocate(Mipmapped, Place::Opaque),
            "hipMipmappedArrayCreate" => Allocate(DescribedMipmapped, Place::Opaque),
            "hipFree" => Free(Place::Device),
            "hipHostFree" | "hipFreeHost" | "hipHostUnregister" => Free(Place::Host),
            "hipFreeArray"
            | "hipArrayDestroy"
            | "hipFreeMipmappedArray"
            | "hipMipmappedArrayDestroy"
            | "hipMemRelease" => Free(Place::Opaque),
            "hipIpcOpenMemHandle"
            | "hipMemPoolImportPointer"
            | "hipGetSymbolAddress"
            | "hipModuleGetGlobal"
            | "hipExternalMemoryGetMappedBuffer"
            | "hipGraphicsResourceGetMappedPointer" => ImportMemory,
            "hipMemMap" => MapMemory,
            "hipMemUnmap" => UnmapMemory,
            "hipDeviceReset" => Reset,
            "hipStreamSynchronize" => Wait(Awaited::Stream),
            "hipEventSynchronize" => Wait(Awaited::Event),
            "hipDeviceSynchronize" => Wait(Awaited::Device),
            "hipStreamQuery" => Poll(Awaited::Stream),
            "hipEventQuery" => Poll(Awaited::Event),
            "hipEventRecord" | "hipEventRecordWithFlags" => RecordEvent,
            "hipStreamWaitEvent" => WaitForEvent,
            "hipEventDestroy" => DestroyEvent,
            "hipStreamBeginCapture" | "hipStreamBeginCaptureToGraph" => BeginCapture,
            "hipGraphNodeSetEnabled" => EnableNode,
            "hipGraphExecUpdate" => UpdateExecutable,
            "hipGraphDestroy" => DestroyGraph,
            "hipGraphExecDestroy" => DestroyExecutable,
            "hipCtxCreate" | "hipCtxSetCurrent" | "hipCtxPushCurrent" | "hipCtxPopCurrent"
            | "hipSetValidDevices" => SetContext,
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
            _ if name.ends_with("MultiDevice") => LaunchOnDevices,
            _ if name.starts_with("hipMemset") => Fill(None),
            _ if has("GraphInstantiate") => Instantiate,
            _ if has("GraphAdd") && has("Node") => AddNode(NodeForm::of(name)),
            _ if has("GraphExec") && has("SetParams") => SetExecutableNode(NodeForm::of(name)),
            _ if has("NodeSetParams") => match NodeForm::of(name) {
                NodeForm::Copy(form) => SetCopyNode(form),
                NodeForm::Any => SetCopyNode(None),
                _ => Other,
            },
            _ if has("StreamCreate") => CreateStream(has("Flags") || has("Priority")),
            _ => Other,
        }
    }
}

/// For the functions that enqueue or wait, other than launches. It is the same in every release.
fn stream_offset(name: &str) -> Option<usize> {
    Some(match name.strip_suffix("Async").unwrap_or(name) {
        "hipLaunchHostFunc"
        | "hipStreamAddCallback"
        | "hipStreamAttachMem"
        | "hipStreamBatchMemOp"
        | "hipStreamBeginCapture"
        | "hipStreamBeginCaptureToGraph"
        | "hipStreamDestroy"
        | "hipStreamQuery"
        | "hipStreamSynchronize"
        | "hipStreamWaitEvent"
        | "hipStreamWaitValue32"
        | "hipStreamWaitValue64"
        | "hipStreamWriteValue32"
        | "hipStreamWriteValue64" => 0,
        "hipEventRecord" | "hipEventRecordWithFlags" | "hipGraphLaunch" => 8,
        "hipMemcpyWithStream" | "hipMemPrefetchAsync_v2" => 32,
        _ if !name.ends_with("Async") => return None,
        "hipFree" => 8,
        "hipMalloc" | "hipMemPrefetch" | "hipMemcpyDtoD" | "hipMemcpyDtoH" | "hipMemcpyHtoD"
        | "hipMemset" | "hipMemsetD8" | "hipMemsetD16" | "hipMemsetD32" => 24,
        "hipMallocFromPool" | "hipMemcpy" | "hipMemcpyAtoH" | "hipMemcpyHtoA" => 32,
        "hipMemcpyFromSymbol"
        | "hipMemcpyToSymbol"
        | "hipMemcpyPeer"
        | "hipMemset2D"
        | "hipMemsetD2D8"
        | "hipMemsetD2D16"
        | "hipMemsetD2D32" => 40,
        "hipMemcpy2D" => 56,
        "hipMemcpy2DFromArray" | "hipMemset3D" => 64,
        "hipMemcpyBatch" => 128,
        "hipMemcpyParam2D" => 136,
        "hipMemcpy3DBatch" => 152,
        "hipMemcpy3D" => 168,
        "hipMemcpy3DPeer" => 176,
        _ => return None,
    })
}

/// For the two functions whose arguments moved in HIP 6.
fn moved_stream_offset(name: &str, major: i32) -> Option<usize> {
    let [before, since] = match name {
        "hipMemcpy2DToArrayAsync" => [128, 64],
        "hipDrvMemcpy3DAsync" => [136, 192],
        _ => return None,
    };
    Some(if major < 6 { before } else { since })
}

fn is_about_graphs(name: &str) -> bool {
    name.contains("Graph") && !name.contains("Graphics")
}

fn class_of(name: &str, role: Role) -> Class {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match role {
        Role::Launch(_) | Role::LaunchGraph | Role::LaunchOnDevices => Class::Launch,
        Role::Allocate(..) | Role::Free(_) => Class::Allocation,
        Role::LoadImage | Role::LoadFile => Class::Build,
        Role::CreateStream(_) => Class::Startup,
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
            assert_eq!(Api::new(0, name, 7).creates, creates, "{name:?}");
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
            assert_eq!(Api::new(0, name, 7).function.class, class, "{name:?}");
        }
    }

    #[test]
    fn asking_what_a_pointer_is_cannot_fail_but_setting_an_attribute_can() {
        assert!(Api::new(0, c"hipPointerGetAttributes", 7).is_probe(1));
        assert!(!Api::new(0, c"hipFuncSetAttribute", 7).is_probe(1));
        assert!(!Api::new(0, c"hipMalloc", 7).is_probe(2));
    }
}
