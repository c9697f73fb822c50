//! The OpenCL tracer, for any vendor.
//!
//! Every queue is created with profiling on, every command gets an event, and the event's times are
//! read once it has finished. The program sees neither.
//!
//! - A command is written before the runtime gets it, so a crash names what was in flight.
//! - Finished commands are read when the program's own wait returns, on its thread. A background
//!   thread takes only those left waiting: drivers have a lock per context, and a second thread on
//!   it slows the first. Event callbacks would cost an allocation and a wake-up per command.
//! - All state is per queue. No command allocates or takes a process-wide lock.
//!
//! Lock order: a queue's backlog, then its intake, then the recorder's locks. Events are queried
//! and plugins called under the backlog, which nothing on the way to an enqueue waits for.

pub mod api;
mod backlog;
mod device;
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
mod dlsym;
mod enqueue;
mod events;
mod extensions;
mod hook;
mod kernels;
mod loader;
mod poller;
mod queue;
mod queue_calls;
mod trace;

pub use api::next;
pub use events::set_command_type;
pub use queue::{Identity, identity};

use crate::session::{self, Hooks, PerProcess};
use api::{CL_DEVICE_NOT_FOUND, CL_PLATFORM_NOT_FOUND_KHR, Handle};
use hook::hooks;
use wavemeter_recording::Fact;

static ATTACHED: PerProcess<()> = PerProcess::new();

inventory::submit!(Hooks {
    exit: poller::finish,
    fork_child: || {
        ATTACHED.forget();
        device::forget();
        events::forget();
        poller::forget();
        queue::forget();
    },
    ..Hooks::NONE
});

/// Wakes the library. Every program passes through a caller of this before its first command.
fn attach() {
    session::start();
    ATTACHED.get_or_init(|| note(Fact::OpenClAttached));
}

fn note(fact: Fact) {
    if let Some(recorder) = session::recorder() {
        recorder.note(fact);
    }
}

/// Notes a search for platforms or devices that found none, which explains an empty report.
fn searched(status: i32) -> i32 {
    attach();
    if matches!(status, CL_DEVICE_NOT_FOUND | CL_PLATFORM_NOT_FOUND_KHR) {
        note(Fact::NoDevice);
    }
    status
}

hooks! {
    0 clGetPlatformIDs(room: u32, platforms: *mut Handle, count: *mut u32) -> i32 {
        // SAFETY: the program's own arguments.
        searched(unsafe { next().clGetPlatformIDs(room, platforms, count) })
    }

    2 clGetDeviceIDs(platform: Handle, kind: u64, room: u32, devices: *mut Handle,
        count: *mut u32) -> i32
    {
        // SAFETY: the program's own arguments.
        searched(unsafe { next().clGetDeviceIDs(platform, kind, room, devices, count) })
    }
}
