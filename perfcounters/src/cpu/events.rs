//! The events of CPU devices, under the names that `perf` gives them.

/// `clCreatePerfCounterAMD` takes this plus the event's type as block, and its config as event.
pub const BLOCK_BASE: u64 = 0x20000;

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;

/// One `perf_event_attr` type and config.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerfEvent {
    pub name: &'static str,
    pub kind: u32,
    pub config: u64,
    pub unit: &'static str,
    pub description: &'static str,
}

#[rustfmt::skip]
pub const EVENTS: &[PerfEvent] = &[
    event("task-clock", SOFTWARE, 1, "ns", "Time that the device's threads ran"),
    event("page-faults", SOFTWARE, 2, "faults", "Page faults"),
    event("context-switches", SOFTWARE, 3, "switches", "Times that a device thread left its core"),
    event("cycles", HARDWARE, 0, "cycles", "Core clock cycles"),
    event("instructions", HARDWARE, 1, "instructions", "Instructions retired"),
    event("cache-references", HARDWARE, 2, "accesses", "Accesses to the last-level cache"),
    event("cache-misses", HARDWARE, 3, "misses", "Misses in the last-level cache"),
];

const fn event(
    name: &'static str,
    kind: u32,
    config: u64,
    unit: &'static str,
    description: &'static str,
) -> PerfEvent {
    PerfEvent {
        name,
        kind,
        config,
        unit,
        description,
    }
}

impl PerfEvent {
    pub fn block_index(&self) -> u64 {
        BLOCK_BASE + u64::from(self.kind)
    }

    /// Hardware events compete for a core's few registers; software events do not.
    pub fn is_hardware(&self) -> bool {
        self.kind == HARDWARE
    }
}
