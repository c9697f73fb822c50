//! A sample of one of the host's threads.

use crate::Span;
use serde::{Deserialize, Serialize};
use wavemeter_sampler::State;

/// A thread, as it was seen at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostSample {
    pub thread: u32,
    pub time: u64,
    /// How much of the thread's time it stands for.
    pub ns: u64,
    /// A position in [`crate::Index::stacks`].
    pub stack: usize,
    pub state: State,
    /// The thread was blocked here for all of the `ns` before `time`.
    pub is_steady: bool,
}

impl HostSample {
    /// When the thread is known to have been here. Spreading a sample over all that it stands for
    /// would blame it for the short gaps nearby.
    pub fn span(&self) -> Span {
        let length = if self.is_steady { self.ns } else { 1 };
        Span {
            start: self.time.saturating_sub(length),
            end: self.time,
        }
    }

    /// The time that `part_ns` of its span stands for.
    pub fn share(&self, part_ns: u64) -> u64 {
        match self.is_steady {
            true => part_ns.min(self.ns),
            false => self.ns * part_ns.min(1),
        }
    }
}
