//! One type for each clock, so that times from different clocks cannot be mixed by accident.

use crate::DeviceId;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// Nanoseconds of `CLOCK_MONOTONIC`: the time base of a process's records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostTime(pub u64);

/// Nanoseconds of `CLOCK_BOOTTIME`, with which ROCr stamps dispatches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BootTime(pub u64);

/// Nanoseconds as a runtime reported them, on the [`Clock`] of the command's queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeviceTime(pub u64);

impl HostTime {
    #[inline]
    pub fn now() -> Self {
        Self(nanoseconds(ClockId::Monotonic))
    }
}

impl BootTime {
    pub fn now() -> Self {
        Self(nanoseconds(ClockId::Boottime))
    }
}

/// Nanoseconds since 1970.
pub fn unix_ns() -> u64 {
    nanoseconds(ClockId::Realtime)
}

#[inline]
fn nanoseconds(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// A source of timestamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Clock {
    /// The clock of [`HostTime`]; it needs no pairs.
    #[default]
    Monotonic,
    /// The clock of [`BootTime`]. The recorder pairs it by itself.
    Boottime,
    /// Wall-clock time, which relates hosts to each other. The recorder pairs it by itself.
    Realtime,
    /// A device's own clock. It drifts, so pair it again now and then.
    Device(DeviceId),
}

/// Two readings taken at the same moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockPair {
    pub clock: Clock,
    pub reading: DeviceTime,
    pub host: HostTime,
}
