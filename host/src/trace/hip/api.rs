//! What each HIP call means to us, and how its arguments are laid out in the trace data.
//!
//! Calls are known by name, which the runtime gives for each id, so no id is written down here.

use super::runtime::Runtime;
use std::ffi::{CStr, c_int, c_void};
use wavemeter_activity::Kind;
use wavemeter_recording::Geometry;

#[derive(Clone, Copy, PartialEq, Eq)]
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

/// The arguments of every launch begin with the function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Launch {
    /// A host stub, then the grid in blocks and the block.
    Stub,
    /// A host stub whose sizes were given in an earlier call.
    BareStub,
    /// A `hipFunction_t`, then the grid in blocks and the block.
    Module,
    /// A `hipFunction_t`, then the grid in work-items and the block.
    ModuleInItems,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CopyForm {
    /// Destination, source, size, `hipMemcpyKind`.
    Plain,
    /// Destination, source and size, in a direction that the name gives.
    Directed(Kind),
    /// Destination, pitch, source, pitch, width, height, `hipMemcpyKind`.
    Rect,
}

/// What a copy's arguments say about it.
#[derive(Clone, Copy)]
pub struct CopyRequest {
    /// `None` for `hipMemcpyDefault`.
    pub direction: Option<Kind>,
    pub bytes: u64,
}

impl Role {
    pub fn of(name: &str) -> Role {
        match name.strip_suffix("Async").unwrap_or(name) {
            "hipLaunchKernel" | "hipExtLaunchKernel" | "hipLaunchCooperativeKernel" => {
                Role::Launch(Launch::Stub)
            }
            "hipLaunchByPtr" => Role::Launch(Launch::BareStub),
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
            "hipModuleUnload" => Role::UnloadModule,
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

    /// The operations whose enable query, in such a call, means a new command. Copies and barriers
    /// are asked about for no other reason. Dispatches are, whenever any command completes.
    pub fn creates(self) -> [bool; 3] {
        let launches = matches!(self, Role::Launch(_) | Role::Batch);
        let enqueues = self != Role::GraphSetup;
        [launches, enqueues, enqueues]
    }
}

/// The arguments of the call in progress.
#[derive(Clone, Copy)]
pub struct Arguments(*const c_void);

impl Arguments {
    /// # Safety
    /// `trace_data` has been filled in, and each method is used only for the role that it names.
    pub unsafe fn new(trace_data: *const c_void) -> Self {
        Arguments(trace_data.wrapping_byte_add(16))
    }

    fn read<T>(self) -> T {
        // SAFETY: the contract of `new`.
        unsafe { self.0.cast::<T>().read() }
    }

    /// For [`Role::Launch`].
    pub fn function(self) -> *const c_void {
        self.read()
    }

    /// For [`Role::Launch`], once the runtime has accepted the function.
    pub fn kernel_name(self, form: Launch, runtime: &Runtime) -> Option<&CStr> {
        let function = self.function();
        // SAFETY: the function is valid, and its name lives as long as it does.
        unsafe {
            let name = match form {
                Launch::Stub | Launch::BareStub => {
                    (runtime.name_of_stub)(function, std::ptr::null())
                }
                Launch::Module | Launch::ModuleInItems => (runtime.name_of_function)(function),
            };
            (!name.is_null()).then(|| CStr::from_ptr(name))
        }
    }

    /// For [`Role::Launch`].
    #[inline]
    pub fn geometry(self, form: Launch) -> Geometry {
        #[repr(C)]
        struct Sizes(*const c_void, [u32; 3], [u32; 3]);
        if form == Launch::BareStub {
            return Geometry::default();
        }
        let Sizes(_, grid, workgroup) = self.read();
        let grid = std::array::from_fn(|axis| match form {
            Launch::ModuleInItems => u64::from(grid[axis]),
            _ => u64::from(grid[axis]) * u64::from(workgroup[axis]),
        });
        Geometry { grid, workgroup }
    }

    /// For [`Role::Copy`].
    pub fn copy(self, form: CopyForm) -> CopyRequest {
        #[repr(C)]
        struct Words<const N: usize>([u64; N], c_int);
        let direction = |kind, [to_device, to_host, within]: [Kind; 3]| match kind {
            1 => Some(to_device),
            2 => Some(to_host),
            3 | 1024 => Some(within),
            _ => None,
        };
        let (direction, bytes) = match form {
            CopyForm::Plain => {
                let Words([_, _, bytes], kind) = self.read();
                let kinds = [Kind::WRITE_BUFFER, Kind::READ_BUFFER, Kind::COPY_BUFFER];
                (direction(kind, kinds), bytes)
            }
            CopyForm::Directed(kind) => (Some(kind), self.read::<[u64; 3]>()[2]),
            CopyForm::Rect => {
                let Words([_, _, _, _, width, height], kind) = self.read();
                let kinds = [
                    Kind::WRITE_BUFFER_RECT,
                    Kind::READ_BUFFER_RECT,
                    Kind::COPY_BUFFER_RECT,
                ];
                (direction(kind, kinds), width.saturating_mul(height))
            }
        };
        CopyRequest { direction, bytes }
    }

    /// For [`Role::CreateStream`], after the call. If that failed, the value means nothing.
    pub fn created_stream(self) -> Option<usize> {
        // SAFETY: null, or where the program asked for the handle.
        unsafe { self.read::<*const usize>().as_ref().copied() }
    }

    /// For [`Role::DestroyStream`].
    pub fn stream(self) -> usize {
        self.read()
    }

    /// For [`Role::SetDevice`].
    pub fn device(self) -> c_int {
        self.read()
    }
}
