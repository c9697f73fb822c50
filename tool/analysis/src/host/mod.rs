//! What the host was doing while the device was idle, from the samples of its threads' stacks.
//!
//! The dependency model says which samples held a device back, and a study adds them up into these
//! types: by stack, and by the user's function.

pub(crate) mod functions;
pub(crate) mod ranks;
mod totals;

pub use crate::events::stacks::{HostFrame, Stack};
pub use functions::{Activity, HostFunction, KernelFunction};
pub use totals::{Host, HostStack};
pub use wavemeter_sampler::State;

use crate::HostSample;
use rustc_hash::FxHashMap;
use serde::Serialize;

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
pub struct HeldBack(pub(crate) FxHashMap<(usize, State, Blame), u64>);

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
