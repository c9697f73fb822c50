//! State that all processes of one simulator run share: a folder, and a mapped file of counts.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{env, slice};

use memmap2::MmapRaw;

use crate::Gpu;

/// Names the folder that holds the simulated `sys` and `dev` trees and the tally.
pub const STATE_VARIABLE: &str = "WAVEMETER_SIM_STATE";
/// The GPUs' names, in slot order and separated by commas.
pub const GPUS_VARIABLE: &str = "WAVEMETER_SIM_GPUS";
/// Names the folder that AMD's runtimes are loaded from.
pub const SYSROOT_VARIABLE: &str = "WAVEMETER_SIM_SYSROOT";
/// Names the stack's loader, where each process has to restart itself on it.
pub const LOADER_VARIABLE: &str = "WAVEMETER_SIM_LOADER";
/// The version of KFD's profiler call, where the driver is to have one.
pub const PROFILER_VARIABLE: &str = "WAVEMETER_SIM_PROFILER";
/// The bytes of memory that each GPU has.
pub const MEMORY_VARIABLE: &str = "WAVEMETER_SIM_MEMORY";
/// The exit status after a fault.
pub const FAULT_STATUS: i32 = 86;

macro_rules! counts {
    (calls { $($call:ident = $call_name:literal,)* } others { $($other:ident = $name:literal,)* }) => {
        /// Something that `--summary` reports.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Count { $($call,)* $($other,)* }

        impl Count {
            /// The calls that `--fail` can make fail.
            pub const CALLS: &[Self] = &[$(Self::$call),*];
            pub const ALL: &[Self] = &[$(Self::$call,)* $(Self::$other,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$call => $call_name,)* $(Self::$other => $name,)* }
            }
        }
    };
}

counts! {
    calls {
        KfdAlloc = "kfd.alloc",
        KfdMap = "kfd.map",
        KfdEvent = "kfd.event",
        KfdQueue = "kfd.queue",
        HsaAlloc = "hsa.alloc",
        HsaAccess = "hsa.access",
        HsaSignal = "hsa.signal",
        AqlValidate = "aqlprofile.validate_event",
        AqlStart = "aqlprofile.start",
        AqlStop = "aqlprofile.stop",
        AqlRead = "aqlprofile.read",
        AqlInfo = "aqlprofile.get_info",
        AqlIterate = "aqlprofile.iterate_data",
    }
    others {
        KfdWait = "kfd.wait",
        KfdWake = "kfd.wake",
        KfdOther = "kfd.other",
        LiveKfdAllocations = "live.kfd.alloc",
        LiveKfdEvents = "live.kfd.event",
        LiveKfdQueues = "live.kfd.queue",
        LiveHsaAllocations = "live.hsa.alloc",
        LiveHsaSignals = "live.hsa.signal",
        Dispatches = "gpu.dispatches",
        Barriers = "gpu.barriers",
        Streams = "gpu.pm4_streams",
        NoExecuteFetches = "gpu.no_execute_fetches",
        Windows = "gpu.counter_starts",
        Injected = "injected",
        Faults = "faults",
    }
}

#[repr(C)]
struct Entry {
    value: AtomicU64,
    /// The calls to fail, counted from 1, both included.
    first_failure: AtomicU64,
    last_failure: AtomicU64,
}

/// The counts of a run. They live in a shared mapping, so they outlast any process.
pub struct Tally(MmapRaw);

impl Tally {
    pub fn open(state: &Path) -> io::Result<Self> {
        let mut options = File::options();
        let file = options.read(true).write(true).create(true);
        let file = file.open(state.join("tally"))?;
        file.set_len((Count::ALL.len() * size_of::<Entry>()) as u64)?;
        MmapRaw::map_raw(&file).map(Self)
    }

    fn entry(&self, count: Count) -> &Entry {
        // SAFETY: the mapping is page-aligned, was sized for these entries, and holds only atomics.
        let entries = unsafe { slice::from_raw_parts(self.0.as_ptr().cast(), Count::ALL.len()) };
        &entries[count as usize]
    }

    pub fn get(&self, count: Count) -> u64 {
        self.entry(count).value.load(Relaxed)
    }

    pub fn arm(&self, call: Count, first: u64, last: u64) {
        self.entry(call).first_failure.store(first, Relaxed);
        self.entry(call).last_failure.store(last, Relaxed);
    }
}

impl Count {
    pub fn add(self, change: i64) {
        let value = &tally().entry(self).value;
        value.fetch_add(change.cast_unsigned(), Relaxed);
    }

    /// Counts one call, and says whether it is to fail.
    pub fn fails(self) -> bool {
        let entry = tally().entry(self);
        let number = entry.value.fetch_add(1, Relaxed) + 1;
        let armed = entry.first_failure.load(Relaxed)..=entry.last_failure.load(Relaxed);
        let fails = armed.contains(&number);
        if fails {
            Self::Injected.add(1);
        }
        fails
    }
}

/// The run's folder, or `None` outside the simulator.
pub fn state() -> Option<&'static Path> {
    static STATE: OnceLock<Option<PathBuf>> = OnceLock::new();
    let state = STATE.get_or_init(|| env::var_os(STATE_VARIABLE).map(PathBuf::from));
    state.as_deref()
}

/// The run's GPUs, in slot order.
pub fn gpus() -> Vec<&'static Gpu> {
    let names = env::var(GPUS_VARIABLE).unwrap_or_default();
    names.split(',').filter_map(Gpu::named).collect()
}

pub fn memory_bytes() -> u64 {
    static BYTES: OnceLock<u64> = OnceLock::new();
    let read = || env::var(MEMORY_VARIABLE).ok()?.parse().ok();
    *BYTES.get_or_init(|| read().unwrap_or_else(|| stop("the size of the memory is not set")))
}

fn tally() -> &'static Tally {
    static TALLY: OnceLock<Tally> = OnceLock::new();
    TALLY.get_or_init(|| match state().map(Tally::open) {
        Some(Ok(tally)) => tally,
        Some(Err(error)) => stop(format_args!("cannot open the run's tally: {error}")),
        None => stop("this library works only under wavemeter-sim"),
    })
}

/// Reports what would hang, crash or corrupt a real machine, and ends the process.
pub fn fault(what: impl Display) -> ! {
    Count::Faults.add(1);
    stop(format_args!("fault: {what}"))
}

fn stop(why: impl Display) -> ! {
    // One write, so that the line stays whole among other threads' output.
    let _ = io::stderr().write_all(format!("wavemeter-sim: {why}\n").as_bytes());
    // SAFETY: ends the process without running exit handlers, which could wait for the GPU.
    unsafe { libc::_exit(FAULT_STATUS) }
}
