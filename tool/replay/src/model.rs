//! What a replay found. `--format json` is this, serialized: keys may be added, never renamed.

use crate::compare::Comparison;
pub use crate::speedup::Speedup;
use serde::Serialize;
use std::collections::BTreeMap;
use wavemeter_analysis::{Bound, text};
use wavemeter_capture::RunTotals;

/// A replay's time should be this close to the original's, if that is not short.
const SAME_TIME: f64 = 0.05;
const SHORT_NS: u64 = 100_000;

#[derive(Debug, Default, Serialize)]
pub struct Replay {
    pub kernel: String,
    pub device: String,
    pub captured_on: String,
    pub global: [u64; 3],
    /// `None` if the runtime chooses.
    pub group: Option<[u64; 3]>,
    pub original_ns: Option<u64>,
    /// The median. `None` if the launch failed.
    pub replay_ns: Option<u64>,
    /// From the 10th percentile to the 90th.
    pub replay_range_ns: Option<[u64; 2]>,
    /// Against the outputs that were captured.
    #[serde(flatten)]
    pub outputs: Comparison,
    /// For one launch.
    pub counters: BTreeMap<String, f64>,
    pub bound: Option<Bound>,
    /// These two are in order of share.
    pub lines: Vec<HotLine>,
    pub functions: Vec<HotFunction>,
    pub variants: Vec<Trial>,
    /// The variants are the group sizes that replay tried by itself.
    #[serde(skip)]
    pub is_search: bool,
    /// The fastest variant that is right and beats the noise.
    pub best: Option<Trial>,
    pub run: Option<RunTotals>,
    /// What was left out, and why.
    pub notes: Vec<String>,
    /// What to change.
    pub advice: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct HotLine {
    pub file: String,
    pub line: u32,
    pub text: String,
    /// Of the kernel's samples, as a fraction.
    pub share: f64,
    /// The most frequent reason for which its warps waited. It is empty on a CPU.
    pub stall: String,
    /// If it begins a loop, the first lines of that loop, whose time often falls on this one.
    #[serde(skip)]
    pub body: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct HotFunction {
    pub name: String,
    pub share: f64,
}

/// A variant of the launch, and how it did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Trial {
    pub group: Option<[u64; 3]>,
    /// What was added to the program's own.
    pub options: String,
    pub source: Option<String>,
    pub time_ns: Option<u64>,
    /// Against the unchanged launch on the same device.
    #[serde(flatten)]
    pub outputs: Comparison,
    #[serde(flatten)]
    pub speedup: Option<Speedup>,
    /// What the whole program would gain, if this is right and on the device that it ran on.
    pub saves_ns: Option<i64>,
    /// Why it cannot be recommended, although its outputs agree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

pub(crate) fn padded(sizes: &[usize]) -> [u64; 3] {
    std::array::from_fn(|at| sizes.get(at).map_or(1, |size| *size as u64))
}

impl Replay {
    /// Such as `16x1`, with as many dimensions as the grid uses.
    pub fn sizes(&self, sizes: [u64; 3]) -> String {
        let used = self.global.iter().rposition(|size| *size > 1).unwrap_or(0);
        Vec::from_iter(sizes[..=used].iter().map(u64::to_string)).join("x")
    }

    pub fn describe_launch(&self) -> String {
        let groups = match self.group {
            Some(group) => format!("groups of {}", self.sizes(group)),
            None => "groups of the runtime's choice".into(),
        };
        format!(
            "{} work-items in {groups}, on {}",
            self.sizes(self.global),
            self.device
        )
    }

    /// The replay's time beside the original's.
    pub fn describe_time(&self) -> Option<String> {
        let replay = self.replay_ns?;
        let original = self.original_ns.map(|original| {
            let change = 100.0 * (replay as f64 / original.max(1) as f64 - 1.0);
            match self.device == self.captured_on {
                true => format!(
                    ", and {} in the program ({change:+.1}%)",
                    text::time(original)
                ),
                false => format!(
                    ", and {} in the program on {}",
                    text::time(original),
                    self.captured_on
                ),
            }
        });
        Some(format!(
            "{} here{}",
            text::time(replay),
            original.unwrap_or_default()
        ))
    }

    /// Why the replay's time is not the original's, if it is not.
    pub(crate) fn explain_time(&self) -> Option<String> {
        let (original, [low, high]) = (self.original_ns?, self.replay_range_ns?);
        let is_same = (self.replay_ns? as f64 / original as f64 - 1.0).abs() <= SAME_TIME;
        if is_same || original < SHORT_NS || self.device != self.captured_on {
            return None;
        }
        let cause = match (low..=high).contains(&original) {
            true => "so the difference from the program is noise",
            false => {
                "so the program's met other conditions, such as other data in the caches, new \
                 memory, or other work on the device"
            }
        };
        let (low, high) = (text::time(low), text::time(high));
        Some(format!("most launches here take {low} to {high}, {cause}"))
    }

    pub fn describe_bound(&self) -> Option<String> {
        let bound = self.bound.as_ref()?;
        let sides = [
            (bound.memory_unit, bound.memory_share),
            (bound.compute_unit, bound.compute_share),
        ];
        let sides = sides.map(|(unit, share)| Some(format!("{} at {:.0}%", unit?, 100.0 * share?)));
        let rates = [(bound.bandwidth, "B/s"), (bound.arithmetic, "FLOP/s")].map(|(rate, unit)| {
            let units = ["", "k", "M", "G", "T", "P"].map(|prefix| format!("{prefix}{unit}"));
            let value = text::scaled(
                rate?.per_second,
                1000.0,
                &units.each_ref().map(String::as_str),
            );
            Some(format!("{}{value}", if rate?.estimated { "~" } else { "" }))
        });
        let details = Vec::from_iter(sides.into_iter().chain(rates).flatten()).join(", ");
        Some(format!("{}: {details}", bound.verdict.name()))
    }

    /// What `trial` changes.
    pub fn describe_trial(&self, trial: &Trial) -> String {
        let group = trial.group.filter(|_| trial.group != self.group);
        let parts = [
            trial.source.clone(),
            Some(trial.options.clone()).filter(|options| !options.is_empty()),
            group.map(|group| format!("group {}", self.sizes(group))),
        ];
        match Vec::from_iter(parts.into_iter().flatten()).join(", ") {
            nothing if nothing.is_empty() => "no change".into(),
            changes => changes,
        }
    }
}

#[test]
fn a_time_that_is_not_the_original_s_is_explained() {
    let note = |original_ns| {
        let replay = Replay {
            original_ns: Some(original_ns),
            replay_ns: Some(1_000_000),
            replay_range_ns: Some([900_000, 1_300_000]),
            ..Replay::default()
        };
        replay.explain_time()
    };
    assert_eq!(note(1_040_000), None);
    assert!(note(1_200_000).is_some_and(|it| it.ends_with("is noise")));
    assert!(note(2_000_000).is_some_and(|it| it.contains("900 µs to 1.30 ms, so the program's")));
}
