//! What each HIP call means to us.
//!
//! Calls are known by name, which the runtime gives for each id, so no id is written down here.

mod offsets;
mod role;

pub use role::{Allocation, Awaited, CopyForm, Launch, NodeForm, Place, Role};

use crate::session::ApiFunction;
use offsets::{moved_stream_offset, stream_offset};
use std::ffi::CStr;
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
