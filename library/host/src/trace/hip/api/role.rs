//! What a HIP function does and how it takes its arguments, going by its name.

use wavemeter_activity::Kind;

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

impl Role {
    pub(super) fn of(name: &str) -> Role {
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
