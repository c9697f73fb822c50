//! Everything that crosses the boundary.

use crate::activity::{
    Command, TaskKernel, is_enabled, kind_name, operation_of, report, report_task, subscribe,
    unsubscribe,
};
use crate::counters::{Profile, info, new_profile, release, retain};
use crate::device::{ClockRatios, EmbeddedGpu, open_device, set_clock_mode};
use crate::ticket::{Packets, Place, Ticket, cancel, must_wait, submit, wait_turn};

#[cxx::bridge(namespace = "wavemeter::bridge")]
pub mod ffi {
    /// An OpenCL status code and, unless that is 0, its cause.
    #[derive(Default)]
    struct Outcome {
        code: i32,
        message: String,
    }

    #[namespace = "wavemeter::activity"]
    extern "C++" {
        include!("wavemeter/activity.hpp");
        type Command = crate::activity::Command;
        type TaskKernel = crate::activity::TaskKernel;
    }

    #[namespace = "wavemeter"]
    extern "C++" {
        include!("wavemeter/perfcounter.hpp");
        type ClockRatios = crate::device::ClockRatios;
        type Packets = crate::ticket::Packets;
        type Place = crate::ticket::Place;
        #[namespace = "wavemeter::bridge"]
        type Ticket = crate::ticket::Ticket;
    }

    unsafe extern "C++" {
        include!("memory.hpp");
        type RuntimeMemory;
        fn allocate(&self, bytes: usize, executable: bool) -> *mut u8;
        /// # Safety
        /// `address` came from `allocate` with these `bytes`, and nothing uses it any more.
        unsafe fn free(&self, address: *mut u8, bytes: usize);
    }

    extern "Rust" {
        unsafe fn subscribe(callback: usize, id: &mut u64) -> Outcome;
        fn unsubscribe(id: u64);
        fn is_enabled(op: u32) -> bool;
        unsafe fn report(command: &Command);
        unsafe fn report_task(task: &Command, kernels: &[TaskKernel]);
        fn operation_of(kind: u32) -> u32;
        fn kind_name(kind: u32) -> *const c_char;
    }

    extern "Rust" {
        #[cxx_name = "Device"]
        type EmbeddedGpu;
        unsafe fn open_device(
            agent: u64,
            memory: UniquePtr<RuntimeMemory>,
            opened: *mut *mut EmbeddedGpu,
        ) -> Outcome;
        unsafe fn create_counter(&self, properties: *const u64, handle: &mut usize) -> Outcome;
        fn begin(&self, queue: usize, profile: &Profile, ticket: &mut Ticket) -> Outcome;
        fn end(&self, queue: usize, profile: &Profile, ticket: &mut Ticket) -> Outcome;
        fn end_abandoned(&self, ticket: &mut Ticket);
        fn end_on_queue(&self, queue: usize, ticket: &mut Ticket);
        fn moved(&self, to: Place);
        fn before_dispatch(&self, place: Place, packets: &mut Packets) -> &'static str;
        fn power_warning(&self) -> String;
        fn set_clock_mode(agent: u64, mode: u32, ratios: &mut ClockRatios) -> Outcome;
    }

    extern "Rust" {
        type Profile;
        fn new_profile() -> Box<Profile>;
        fn add(&mut self, handle: usize) -> Outcome;
        fn clear(&mut self);

        fn retain(handle: usize) -> Outcome;
        fn release(handle: usize) -> Outcome;
        unsafe fn info(
            handle: usize,
            name: u32,
            size: usize,
            value: *mut u8,
            size_ret: *mut usize,
        ) -> Outcome;
    }

    extern "Rust" {
        fn must_wait(ticket: &Ticket) -> bool;
        fn wait_turn(ticket: &Ticket);
        fn submit(ticket: &mut Ticket, place: Place, packets: &mut Packets) -> Outcome;
        fn cancel(ticket: &mut Ticket);
    }

    impl Box<EmbeddedGpu> {}
}

macro_rules! same_layout {
    ($($rust:ty = $cpp:literal,)*) => {$(
        // SAFETY: the C++ type is trivial, and both sides assert the layout beside the definition.
        unsafe impl cxx::ExternType for $rust {
            type Id = cxx::type_id!($cpp);
            type Kind = cxx::kind::Trivial;
        }
    )*};
}

same_layout! {
    Command = "wavemeter::activity::Command",
    TaskKernel = "wavemeter::activity::TaskKernel",
    ClockRatios = "wavemeter::ClockRatios",
    Packets = "wavemeter::Packets",
    Place = "wavemeter::Place",
    Ticket = "wavemeter::bridge::Ticket",
}
