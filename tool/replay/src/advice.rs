//! What to change, and what that saves in the whole program.

use crate::compare::Outputs;
use crate::model::{Replay, Trial};
use crate::store::Stored;
use wavemeter_analysis::{Verdict, text};
use wavemeter_capture::{RunTotals, Storage};

/// A kernel with less than one part in so many of the run is not worth tuning.
const MINOR_PART: u64 = 50;

/// NVIDIA's stall reasons: the name, what the warp waits for, and what helps.
const STALLS: [(&str, &str, &str); 14] = [
    (
        "long_scoreboard",
        "waits for global memory",
        "Read less, start several loads before using any, or keep reused data in local memory.",
    ),
    (
        "lg_throttle",
        "too many global accesses",
        "Have neighbouring work-items use neighbouring addresses, or use fewer and wider accesses.",
    ),
    (
        "short_scoreboard",
        "waits for local memory or a special unit",
        "Avoid bank conflicts, or keep values in private variables.",
    ),
    (
        "mio_throttle",
        "too many local accesses or special functions",
        "Use fewer and wider accesses to local memory.",
    ),
    (
        "tex_throttle",
        "too many image reads or conversions",
        "Read fewer pixels, and avoid double precision.",
    ),
    (
        "barrier",
        "waits at the barrier before it",
        "Spread the work before the barrier evenly, or use smaller groups.",
    ),
    ("membar", "waits at a memory fence", "Use fewer fences."),
    (
        "math_pipe_throttle",
        "the arithmetic unit is full",
        "Do less arithmetic, or use a cheaper type.",
    ),
    (
        "wait",
        "waits for its previous instruction",
        "Do fewer steps, or interleave independent ones.",
    ),
    ("selected", "executes", "Do fewer steps."),
    (
        "branch_resolving",
        "waits for a branch",
        "Do fewer iterations, or unroll the loop.",
    ),
    (
        "no_instructions",
        "waits for its code",
        "Give each work-item more work, or unroll less.",
    ),
    (
        "imc_miss",
        "waits for its arguments or constants",
        "Give each work-item more work.",
    ),
    (
        "drain",
        "waits for its last stores",
        "Have neighbouring work-items write neighbouring addresses.",
    ),
];

/// What the counters say is wasted, at the thresholds of the findings of the same kind.
fn waste(replay: &Replay, has_buffers: bool) -> Option<&'static str> {
    let counter = |name: &str| replay.counters.get(name).copied();
    let below = |name, limit| counter(name).is_some_and(|percent| percent < limit);
    // Work-items that all read one address look scattered too, but move next to nothing.
    // So do reads of images, whose layout the kernel does not choose.
    if has_buffers && below("CoalescingShare", 75.0) && !below("CacheShareL2", 5.0) {
        Some("Its accesses are scattered: let get_global_id(0) run along consecutive addresses.")
    } else if counter("BankConflictShare").is_some_and(|percent| percent >= 10.0) {
        Some("It has bank conflicts: pad the rows of the local arrays.")
    } else if below("ActiveLaneShare", 75.0) {
        Some("Many lanes are idle: have neighbouring work-items take the same branches.")
    } else {
        None
    }
}

/// A stall reason in plain words.
pub fn explain_stall(stall: &str) -> &str {
    STALLS
        .iter()
        .find(|(name, ..)| *name == stall)
        .map_or(stall, |(_, meaning, _)| meaning)
}

pub fn advise(replay: &Replay, stored: &Stored) -> Vec<String> {
    let mut advice = Vec::new();
    let is_minor = |run: &&RunTotals| run.critical_ns < run.wall_ns / MINOR_PART;
    if let Some(run) = replay.run.as_ref().filter(is_minor) {
        advice.push(format!(
            "The run waits for this kernel for only {}; `wavemeter run` shows where the rest goes.",
            share_of_run(replay, run.critical_ns)
        ));
    }
    if replay.is_search {
        advice.extend(diagnosis(replay, stored));
    }
    let is_faster = |trial: &&Trial| trial.speedup.is_some_and(|it| it.beats_noise());
    let rounds = |trial: &&Trial| trial.outputs.outputs == Outputs::Close && trial.doubt.is_none();
    let nearly = replay
        .variants
        .iter()
        .filter(is_faster)
        .filter(rounds)
        .min_by_key(|it| it.time_ns);
    if let Some(best) = &replay.best {
        advice.push(format!(
            "Use {}: {}",
            replay.describe_trial(best),
            gain(replay, best)
        ));
    } else if let Some(trial) = nearly {
        advice.push(format!(
            "{} changes the outputs by up to {:.1e} of their size. If that is acceptable, {}",
            replay.describe_trial(trial),
            trial.outputs.largest_error.unwrap_or(0.0),
            gain(replay, trial)
        ));
    } else if !replay.is_search {
        advice.push(
            "Keep the kernel as it is: no variant is both right and faster than the noise.".into(),
        );
    } else {
        let tried = replay.variants.iter().any(|trial| trial.speedup.is_some());
        let group = if tried {
            "No other group size is clearly faster. "
        } else {
            ""
        };
        let run = replay.run.as_ref().filter(|run| !is_minor(run)).map(|run| {
            let half = share_of_run(replay, run.critical_ns / 2);
            format!("Halving the kernel's time would save {half}. ")
        });
        let next = match stored.editable() {
            Some(file) => format!("Edit the capture's {file} and replay again to try a change."),
            None => "Try a change with --source.".into(),
        };
        advice.push(format!("{group}{}{next}", run.unwrap_or_default()));
    }
    advice
}

fn diagnosis(replay: &Replay, stored: &Stored) -> Option<String> {
    let mut memory = stored.capture.memory.iter();
    let has_buffers = memory.any(|it| !matches!(it.storage, Storage::Image(_)));
    let hottest = replay.lines.first();
    let stalled = hottest.and_then(|line| STALLS.iter().find(|(name, ..)| *name == line.stall));
    let bounded = replay.bound.as_ref().map(|bound| match bound.verdict {
        Verdict::Memory => {
            "Move fewer bytes: reuse data in local memory, use smaller types, or fuse kernels."
        }
        Verdict::Compute => "Use fewer or cheaper instructions.",
        Verdict::Latency => {
            "Give the device more to do at once: more groups, or independent loads."
        }
    });
    let remedy = waste(replay, has_buffers)
        .or(stalled.map(|it| it.2))
        .or(bounded);
    let place = hottest.map(|line| {
        format!(
            "Start at {}:{}, which has {:.0}% of the samples.",
            line.file,
            line.line,
            100.0 * line.share
        )
    });
    let parts = Vec::from_iter(place.as_deref().into_iter().chain(remedy));
    (!parts.is_empty()).then(|| parts.join(" "))
}

fn gain(replay: &Replay, trial: &Trial) -> String {
    let speedup = trial.speedup.map(|it| it.describe()).unwrap_or_default();
    let saved = trial.saves_ns.zip(replay.run.as_ref()).map(|(ns, run)| {
        let launches = text::count(run.launches, "launch");
        format!(
            ". Over the kernel's {launches} that saves about {}",
            share_of_run(replay, ns.max(0) as u64)
        )
    });
    format!(
        "this launch is {speedup} as fast{}.",
        saved.unwrap_or_default()
    )
}

fn share_of_run(replay: &Replay, ns: u64) -> String {
    let wall = replay.run.as_ref().map_or(0, |run| run.wall_ns);
    let percent = 100.0 * ns as f64 / wall.max(ns).max(1) as f64;
    let percent = match percent {
        ..1.0 => "under 1".into(),
        _ => format!("{percent:.0}"),
    };
    format!(
        "{} of the program's {} ({percent}%)",
        text::time(ns),
        text::time(wall)
    )
}
