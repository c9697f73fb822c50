//! The one table of command types: their numbers, operations, directions and printed names.

use std::ffi::CStr;
use std::fmt;

/// The classes of command that a subscriber can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Op {
    Dispatch = 0,
    Copy = 1,
    Barrier = 2,
}

impl Op {
    pub const ALL: [Op; 3] = [Op::Dispatch, Op::Copy, Op::Barrier];

    pub fn from_raw(op: u32) -> Option<Op> {
        Op::ALL.get(op as usize).copied()
    }
}

/// Where a copy or a fill takes its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    HostToDevice,
    DeviceToHost,
    /// Also fills, and copies whose kind does not tell.
    DeviceToDevice,
}

/// An OpenCL command type. It stays an integer, since runtimes may be newer than this table.
///
/// It displays as its name, or else as `Command 0x1234`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Kind(pub u32);

impl Kind {
    /// The name that `hipGetCmdName` gives, or ours for a command that only OpenCL has.
    pub const fn c_name(self) -> &'static CStr {
        match self.known_name() {
            Some(name) => name,
            None => c"Unknown command kind",
        }
    }

    /// Whether reports list it among the kernels. Native kernels run on the host, so they are
    /// kernels and yet no activity.
    #[inline]
    pub const fn is_kernel(self) -> bool {
        matches!(self, Kind::KERNEL | Kind::TASK | Kind::NATIVE_KERNEL)
    }

    /// `None` unless this is a copy or a fill.
    pub const fn direction(self) -> Option<Direction> {
        match (self, self.op()) {
            (Kind::WRITE_BUFFER | Kind::WRITE_BUFFER_RECT | Kind::WRITE_IMAGE, _) => {
                Some(Direction::HostToDevice)
            }
            (Kind::READ_BUFFER | Kind::READ_BUFFER_RECT | Kind::READ_IMAGE, _) => {
                Some(Direction::DeviceToHost)
            }
            (_, Some(Op::Copy)) => Some(Direction::DeviceToDevice),
            _ => None,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.known_name() {
            Some(name) => out.pad(&name.to_string_lossy()),
            None => write!(out, "Command {:#x}", self.0),
        }
    }
}

macro_rules! kinds {
    ($($constant:ident = $value:literal, $name:literal, $op:expr;)*) => {
        impl Kind {
            $(pub const $constant: Kind = Kind($value);)*

            const fn known_name(self) -> Option<&'static CStr> {
                match self.0 {
                    $($value => Some($name),)*
                    _ => None,
                }
            }

            /// `None` for commands that are not reported as activity, such as maps.
            pub const fn op(self) -> Option<Op> {
                match self.0 {
                    $($value => $op,)*
                    _ => None,
                }
            }
        }
    };
}

// Names are ROCclr's where it has one. Beyond ROCclr, barriers and SVM copies and fills have an operation.
kinds! {
    INTERNAL_MARKER = 0, c"InternalMarker", None;
    KERNEL = 0x11F0, c"KernelExecution", Some(Op::Dispatch);
    TASK = 0x11F1, c"Task", Some(Op::Dispatch);
    NATIVE_KERNEL = 0x11F2, c"NativeKernel", None;
    READ_BUFFER = 0x11F3, c"CopyDeviceToHost", Some(Op::Copy);
    WRITE_BUFFER = 0x11F4, c"CopyHostToDevice", Some(Op::Copy);
    COPY_BUFFER = 0x11F5, c"CopyDeviceToDevice", Some(Op::Copy);
    READ_IMAGE = 0x11F6, c"ReadImage", Some(Op::Copy);
    WRITE_IMAGE = 0x11F7, c"WriteImage", Some(Op::Copy);
    COPY_IMAGE = 0x11F8, c"CopyImage", Some(Op::Copy);
    COPY_IMAGE_TO_BUFFER = 0x11F9, c"CopyImageToBuffer", Some(Op::Copy);
    COPY_BUFFER_TO_IMAGE = 0x11FA, c"CopyBufferToImage", Some(Op::Copy);
    MAP_BUFFER = 0x11FB, c"MapBuffer", None;
    MAP_IMAGE = 0x11FC, c"MapImage", None;
    UNMAP = 0x11FD, c"UnmapMemObject", None;
    MARKER = 0x11FE, c"Marker", Some(Op::Barrier);
    ACQUIRE_GL_OBJECTS = 0x11FF, c"AcquireGLObjects", None;
    RELEASE_GL_OBJECTS = 0x1200, c"ReleaseGLObjects", None;
    READ_BUFFER_RECT = 0x1201, c"CopyDeviceToHost2D", Some(Op::Copy);
    WRITE_BUFFER_RECT = 0x1202, c"CopyHostToDevice2D", Some(Op::Copy);
    COPY_BUFFER_RECT = 0x1203, c"CopyDeviceToDevice2D", Some(Op::Copy);
    USER = 0x1204, c"User", None;
    BARRIER = 0x1205, c"Barrier", Some(Op::Barrier);
    MIGRATE = 0x1206, c"MigrateMemObjects", None;
    FILL_BUFFER = 0x1207, c"FillBuffer", Some(Op::Copy);
    FILL_IMAGE = 0x1208, c"FillImage", Some(Op::Copy);
    SVM_FREE = 0x1209, c"SvmFree", None;
    SVM_MEMCPY = 0x120A, c"SvmMemcpy", Some(Op::Copy);
    SVM_MEMFILL = 0x120B, c"SvmMemFill", Some(Op::Copy);
    SVM_MAP = 0x120C, c"SvmMap", None;
    SVM_UNMAP = 0x120D, c"SvmUnmap", None;
    SVM_MIGRATE = 0x120E, c"SvmMigrateMem", None;
    COMMAND_BUFFER = 0x12A8, c"CommandBuffer", None;
    ACQUIRE_EGL_OBJECTS = 0x202D, c"AcquireEGLObjects", None;
    RELEASE_EGL_OBJECTS = 0x202E, c"ReleaseEGLObjects", None;
    WAIT_SEMAPHORES = 0x2042, c"WaitSemaphores", None;
    SIGNAL_SEMAPHORES = 0x2043, c"SignalSemaphores", None;
    ACQUIRE_EXTERNAL_MEMORY = 0x2047, c"AcquireExternalMemory", None;
    RELEASE_EXTERNAL_MEMORY = 0x2048, c"ReleaseExternalMemory", None;
    MEM_ADVISE = 0x4207, c"MemAdvise", None;
    STREAM_WAIT = 0x4501, c"StreamWait", None;
    STREAM_WRITE = 0x4502, c"StreamWrite", None;
    BATCH_STREAM = 0x4503, c"BatchStreamOp", None;
    BATCH_COPY_BUFFER = 0x4504, c"BatchCopyBuffer", Some(Op::Copy);
}
