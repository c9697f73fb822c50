//! Where the time went: the devices were busy, idle for a cause, or not watched.

use super::{Cause, Coverage, Parts, Quantity};
use crate::Span;
use serde::Serialize;

/// `device_busy_ns` and the parts of `idle_ns` add up to `wall_ns`. With several devices they are
/// the means over those that were used.
#[derive(Clone, Debug, Serialize)]
pub struct Time {
    /// From the start of the first rank to the end of the last. Of machines that could not be
    /// aligned, this and `any_device_busy_ns` are the most of any one.
    pub wall_ns: u64,
    /// A kernel or a copy was running.
    pub device_busy_ns: u64,
    /// The same, on at least one device.
    pub any_device_busy_ns: u64,
    /// Null for a recording without calls.
    pub idle_ns: Option<Idle>,
    /// The part of `program` for which recording was paused.
    pub paused_ns: u64,
    /// Some launches were not timed, so the parts are estimates.
    pub estimated: bool,
    /// How much longer tracing made the run, and how long it would have been without.
    pub tracing_ns: u64,
    pub untraced_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub communication: Option<Communication>,
    /// By [`Coverage`].
    #[serde(skip)]
    pub unknown_ns: [u64; Coverage::ALL.len()],
    #[serde(skip)]
    pub window: Span,
}

/// One row of the breakdown that people are shown.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct TimePart {
    pub key: &'static str,
    pub label: &'static str,
    /// False where the recording cannot tell whether the devices had work.
    pub is_idle: bool,
    pub ns: Quantity,
}

impl Time {
    /// The time that findings are about.
    pub fn watched_ns(&self) -> u64 {
        self.wall_ns - self.paused_ns.min(self.wall_ns)
    }

    /// `ns` as a part of this time.
    pub fn part(&self, ns: u64) -> Quantity {
        Quantity::estimated_if(self.estimated, ns)
    }

    /// The busy time. Commands without times add to it.
    pub fn busy(&self) -> Quantity {
        let unknown = self.unknown_ns.iter().sum::<u64>() - self.paused_ns;
        match self.device_busy_ns {
            0 if unknown > 0 => Quantity::Unknown("no command has times"),
            ns if unknown > ns / 100 && !self.estimated => Quantity::AtLeast(ns),
            ns => self.part(ns),
        }
    }

    /// All that is not busy time, always in the same order. `None` for a recording without calls.
    pub fn parts(&self) -> Option<Vec<TimePart>> {
        let idle = self.idle_ns?;
        let part = |key, label, is_idle, ns| TimePart {
            key,
            label,
            is_idle,
            ns: self.part(ns),
        };
        let causes = [
            ("startup", "starting up", idle.startup),
            ("build", "building kernels", idle.build),
            ("allocation", "allocating and freeing", idle.allocation),
            ("transfer", "starting and ending copies", idle.transfer),
            ("launch", "launching kernels", idle.launch),
            ("wait", "waking up or waiting for another device", idle.wait),
            ("other_calls", "in other calls", idle.other_calls),
            ("communication", "in MPI", idle.communication),
            (
                "program",
                "in the program's own code",
                idle.program.saturating_sub(self.paused_ns),
            ),
        ];
        let mut parts = Vec::from_iter(causes.map(|(key, label, ns)| part(key, label, true, ns)));
        parts.push(TimePart {
            ns: Quantity::estimate(idle.tracing),
            ..part("tracing", "for wavemeter's timing", true, 0)
        });
        let unknown = Coverage::ALL.into_iter().filter_map(|coverage| {
            let (key, label) = coverage.unknown_as()?;
            Some(part(key, label, false, self.unknown_ns[coverage as usize]))
        });
        parts.extend(unknown);
        Some(parts)
    }
}

/// The time in which a device had no work, by what held back the command that ended each gap.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Idle {
    pub startup: u64,
    pub build: u64,
    pub allocation: u64,
    pub transfer: u64,
    pub launch: u64,
    pub wait: u64,
    pub other_calls: u64,
    pub communication: u64,
    pub program: u64,
    pub tracing: u64,
    /// Commands without times may have been running.
    pub unknown: u64,
}

impl Idle {
    pub(crate) fn new(parts: &Parts, tracing: u64, unknown: u64) -> Self {
        Self {
            startup: parts[Cause::Startup],
            build: parts[Cause::Build],
            allocation: parts[Cause::Allocation],
            transfer: parts[Cause::Transfer],
            launch: parts[Cause::Launch],
            wait: parts[Cause::Wait],
            other_calls: parts[Cause::OtherCalls],
            communication: parts[Cause::Communication],
            program: parts[Cause::Program],
            tracing,
            unknown,
        }
    }
}

/// The mean rank's time in collective kernels and in MPI.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Communication {
    pub total_ns: u64,
    /// The part of the busy time with a collective running, and the part of that beside other work.
    pub collective_ns: u64,
    pub overlapped_ns: u64,
    /// The part of `total_ns` that was spent waiting for other ranks. Null if only one was recorded.
    pub waiting_ns: Option<u64>,
}
