//! What the host was doing while the device was idle, from the samples of its threads' stacks.
//!
//! `files` turns the stored samples into events, with the stacks that `stacks` resolves. The
//! dependency model says which of them held a device back, and `study` adds them up by stack and
//! by the user's function.

pub(crate) mod files;
mod functions;
mod ranks;
pub(crate) mod stacks;
pub(crate) mod study;

pub use functions::{Activity, HostFunction, KernelFunction};
pub use stacks::{HostFrame, Stack};
pub use study::{Host, HostStack};
pub use wavemeter_sampler::State;

use crate::Span;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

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
}

/// The row of the summary that an idle time falls under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Blame {
    #[serde(rename = "program")]
    OwnCode,
    #[serde(rename = "startup")]
    StartingUp,
}

/// For how long each stack held an idle device back.
#[derive(Debug, Default)]
pub struct HeldBack(FxHashMap<(usize, State, Blame), u64>);

impl HeldBack {
    /// The sample's thread held a device back for `part_ns` of [`HostSample::span`].
    pub fn add(&mut self, sample: &HostSample, part_ns: u64, blame: Blame) {
        let ns = sample.share(part_ns);
        let total = self
            .0
            .entry((sample.stack, sample.state, blame))
            .or_default();
        *total = total.saturating_add(ns);
    }
}

impl HostSample {
    /// The time that `part_ns` of its span stands for.
    pub fn share(&self, part_ns: u64) -> u64 {
        match self.is_steady {
            true => part_ns.min(self.ns),
            false => self.ns * part_ns.min(1),
        }
    }
}
