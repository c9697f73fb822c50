//! The report's part about the host's stacks.

use super::ranks::RankFunctions;
use super::{HeldBack, HostFrame, HostFunction, KernelFunction, State};
use serde::{Serialize, Serializer};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// JSON has so many stacks that held a device back, and as many others.
const LISTED_STACKS: usize = 200;

#[derive(Debug, Default, Serialize)]
pub struct Host {
    /// The longest `idle_ns` first, and then the longest `busy_ns`.
    #[serde(rename = "host_stacks", serialize_with = "largest")]
    pub stacks: Vec<HostStack>,
    /// The largest first.
    #[serde(rename = "host_functions")]
    pub functions: Vec<HostFunction>,
    /// Where the kernels of a CPU device spend their time, by the kernel's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub kernel_functions: BTreeMap<String, Vec<KernelFunction>>,
    /// How long the threads that held a device back, and a CPU device's, waited for a core. It is
    /// the mean over the CPU device's threads.
    pub descheduled_ns: u64,
    #[serde(skip)]
    pub(crate) ranks: RankFunctions,
    /// The dependency model leaves this for the study of the samples.
    #[serde(skip)]
    pub(crate) held_back: HeldBack,
}

#[derive(Clone, Debug, Serialize)]
pub struct HostStack {
    pub frames: Arc<[Arc<HostFrame>]>,
    pub state: State,
    /// The time for which it held an idle device back.
    pub idle_ns: u64,
    /// The rest of its time.
    pub busy_ns: u64,
}

/// The stacks that are left out count as one without frames, for each state.
fn largest<S: Serializer>(stacks: &[HostStack], serializer: S) -> Result<S::Ok, S::Error> {
    let idle = stacks
        .partition_point(|it| it.idle_ns > 0)
        .min(LISTED_STACKS);
    let (first, mut rest) = (&stacks[..idle], stacks[idle..].to_vec());
    rest.sort_by_key(|it| Reverse(it.busy_ns));
    let mut others = BTreeMap::<State, HostStack>::new();
    for stack in rest.split_off(rest.len().min(LISTED_STACKS)) {
        let add = |sum: &mut HostStack| {
            sum.idle_ns = sum.idle_ns.saturating_add(stack.idle_ns);
            sum.busy_ns = sum.busy_ns.saturating_add(stack.busy_ns);
        };
        let frames = Arc::default();
        others
            .entry(stack.state)
            .and_modify(add)
            .or_insert(HostStack { frames, ..stack });
    }
    serializer.collect_seq(first.iter().chain(&rest).chain(others.values()))
}
