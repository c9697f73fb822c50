//! Which of the user's functions a rank spends more time in than the others do.

use super::HostFrame;
use crate::Site;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

const KEPT_FUNCTIONS: usize = 16;

/// The time of each rank's main threads outside the device's runtime and MPI.
#[derive(Debug, Default)]
pub(crate) struct RankFunctions {
    /// Of the process that is being read.
    frames: FxHashMap<Arc<HostFrame>, u64>,
    /// Each function once, by its line with the most time.
    ranks: BTreeMap<u32, Vec<(Arc<HostFrame>, u64)>>,
}

fn is_same_function(a: &HostFrame, b: &HostFrame) -> bool {
    (&a.function, &a.file) == (&b.function, &b.file)
}

impl RankFunctions {
    pub fn add(&mut self, frame: &Arc<HostFrame>, ns: u64) {
        let total = self.frames.entry(frame.clone()).or_default();
        *total = total.saturating_add(ns);
    }

    pub fn end_process(&mut self, rank: u32) {
        let mut frames = Vec::from_iter(self.frames.drain());
        frames.sort_by_key(|(frame, ns)| (Reverse(*ns), frame.line));
        let functions = self.ranks.entry(rank).or_default();
        for (frame, ns) in frames {
            match functions
                .iter_mut()
                .find(|it| is_same_function(&it.0, &frame))
            {
                Some((_, total)) => *total = total.saturating_add(ns),
                None => functions.push((frame, ns)),
            }
        }
        functions.sort_by_key(|(_, ns)| Reverse(*ns));
        functions.truncate(KEPT_FUNCTIONS);
    }

    /// The function in which `rank` exceeds the median rank most, and by how much.
    pub fn excess(&self, rank: u32) -> Option<(Site, u64)> {
        let excesses = self.ranks.get(&rank)?.iter().map(|(frame, ns)| {
            let mut all = Vec::from_iter(self.ranks.values().map(|functions| {
                let its = functions.iter().find(|it| is_same_function(&it.0, frame));
                its.map_or(0, |it| it.1)
            }));
            all.sort_unstable();
            (frame, ns.saturating_sub(all[(all.len() - 1) / 2]))
        });
        let (frame, ns) = excesses.max_by_key(|(_, ns)| *ns)?;
        Some((frame.site(), ns))
    }
}
