//! What a recording says about the program's calls to OpenCL and HIP.

use crate::{Api, DeviceId, FunctionId, HostTime, NameId, QueueId, SiteId};
use serde::{Deserialize, Serialize};

/// What the time in a function is spent on.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum Class {
    #[default]
    Other,
    /// Finding platforms and devices, and making contexts and queues.
    Startup,
    Build,
    /// Allocating and freeing.
    Allocation,
    Transfer,
    Launch,
    Wait,
    /// A class of a later release. It is never written, so new classes go before it.
    #[serde(other)]
    Unknown,
}

/// These cost less than reading the clock, and cannot hang. In a skipped interval only some of their
/// calls are timed, and so their totals are estimates.
pub const CLOCKED_IN_PART: [&str; 10] = [
    "clSetKernelArg",
    "clSetKernelArgSVMPointer",
    "clGetDeviceInfo",
    "clGetContextInfo",
    "clGetCommandQueueInfo",
    "clGetMemObjectInfo",
    "clGetImageInfo",
    "clGetKernelInfo",
    "clRetainEvent",
    "clRetainProgram",
];

/// A function of an API.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub api: Api,
    pub class: Class,
}

impl Function {
    pub fn new(name: impl Into<String>, api: Api, class: Class) -> Self {
        let name = name.into();
        Self { name, api, class }
    }
}

/// One call that has returned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Call {
    pub function: FunctionId,
    pub thread: u32,
    /// That of the commands which the call made, if any.
    pub correlation: u64,
    pub start: HostTime,
    pub end: HostTime,
    pub detail: CallDetail,
}

/// What else is known of a call. Zero stands for "does not apply", and a detail that is all zeros
/// takes no space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallDetail {
    /// The API's error code.
    pub status: i32,
    pub traits: Traits,
    pub site: SiteId,
    pub queue: QueueId,
    pub device: DeviceId,
    /// How much was allocated, freed or copied.
    pub bytes: u64,
    /// What the call was about: an allocation's address or handle, a hash of a build's source and
    /// options (as in [`crate::Shape::program`]), the type of device that was asked for, or what
    /// one of its [`Traits`] names.
    pub subject: u64,
    /// The API's name for `status`.
    pub error: NameId,
    /// A build's options or, if it failed, the first error of its log.
    pub note: NameId,
    /// At a large allocation for a CPU device, and at the next wait: the system time of all other
    /// threads since this thread's last such call. The runtime's workers spend it on page faults.
    pub others_system_ns: u64,
}

/// A set of yes-or-no facts about a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Traits(pub u32);

impl Traits {
    /// It allocated `bytes` at `subject`.
    pub const ALLOCATES: Self = Self(1 << 0);
    /// It ended the allocation at `subject`.
    pub const FREES: Self = Self(1 << 1);
    /// It copied `bytes` to the device without a command, as `CL_MEM_COPY_HOST_PTR` does.
    pub const UPLOADS: Self = Self(1 << 2);
    /// It waited for its own command.
    pub const BLOCKING: Self = Self(1 << 3);
    /// Its copy used host memory that is not pinned.
    pub const PAGEABLE: Self = Self(1 << 4);
    /// Its allocation is host memory.
    pub const ON_HOST: Self = Self(1 << 5);
    /// Its error is the answer to a question about something optional, and so no failure.
    pub const PROBE: Self = Self(1 << 6);
    /// It was made inside another call of the same thread, from a callback.
    pub const NESTED: Self = Self(1 << 7);
    /// It was a kernel's first launch, which may have had to compile or load it.
    pub const FIRST_LAUNCH: Self = Self(1 << 8);
    /// It compiled or loaded code, whatever its function's class.
    pub const BUILDS: Self = Self(1 << 9);
    /// The runtime built its own kernels in it. That is start-up, whatever else the call did.
    pub const STARTS_UP: Self = Self(1 << 10);
    /// It set the user event whose id is `subject`.
    pub const SIGNALS: Self = Self(1 << 11);
    /// It is the run of an event's callback, and so the program's own code.
    pub const CALLBACK: Self = Self(1 << 12);
    /// It made the queue, stream or context whose handle is `subject`, or the kernel whose program
    /// and name have that hash.
    pub const CREATES: Self = Self(1 << 13);
    /// It was the last release of such a `subject`.
    pub const DESTROYS: Self = Self(1 << 14);
    /// It uploaded bytes that the device already held.
    pub const REDUNDANT: Self = Self(1 << 15);
    /// Those bytes had been read from there, and went back unchanged.
    pub const ROUND_TRIP: Self = Self(1 << 16);
    /// It is a wait by polling: from the first poll that failed to the end of the one that succeeded.
    pub const POLLS: Self = Self(1 << 17);

    pub fn has(self, traits: Self) -> bool {
        self.0 & traits.0 == traits.0
    }
}

impl std::ops::BitOr for Traits {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl std::ops::BitOrAssign for Traits {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// All calls of one function in one process, with or without a record of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallTotals {
    pub calls: u64,
    pub total_ns: u64,
    pub errors: u64,
    /// Those that have no [`Call`] record, and their part of `total_ns`.
    pub unrecorded: u64,
    pub unrecorded_ns: u64,
}

/// A call that had not returned when its process ended, or when the file was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenCall {
    pub thread: u32,
    pub function: FunctionId,
    pub start: HostTime,
    /// 0 unless the site was taken before the runtime got the call.
    pub site: SiteId,
}
