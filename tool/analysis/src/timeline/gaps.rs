//! What the idle time between one command and the next says about the program.

use super::sweep::Totals;
use super::{Cause, Parts, Work, WorkKind};
use crate::{Index, Span};
use rustc_hash::{FxHashMap, FxHashSet};

/// This much of the program's own code between two commands is taken for the loop around them.
pub const LOOP_NS: u64 = 50_000;
/// From this much on, it is work of its own.
pub(super) const LONG_NS: u64 = 5_000_000;
const MAX_GROUPS: usize = 10_000;
/// What timing a command costs its thread, on a device whose recording does not say.
const TIMING_COST_NS: u64 = 2_000;

#[derive(Debug, Default)]
pub struct Gaps {
    /// By the subjects before and after.
    pub long: FxHashMap<(Option<usize>, Option<usize>), Long>,
    /// Launches that took less than the call that launches one, by subject.
    pub short_kernels: FxHashMap<usize, Small>,
    /// By subject and site.
    pub tiny_copies: FxHashMap<(usize, Option<usize>), Small>,
    /// The idle time in the loops around all commands.
    pub loops_ns: u64,
    /// The idle time that timing the commands may have caused.
    pub tracing_ns: u64,
}

/// Gaps that were spent in the program's own code.
#[derive(Clone, Copy, Debug)]
pub struct Long {
    pub count: u64,
    pub total_ns: u64,
    pub longest_ns: u64,
    /// Where the longest lies, and the site of a command beside it.
    pub span: Span,
    pub site: Option<usize>,
}

/// Commands that are too small for what it costs to issue them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Small {
    pub count: u64,
    pub bytes: u64,
    pub device_ns: u64,
    /// The idle time before them: in calls, and in the loop around them.
    pub overhead_ns: u64,
}

pub struct Watcher {
    launch_ns: u64,
    timing_cost_ns: Vec<u64>,
    /// The command that ends last so far.
    last: Option<Work>,
    busy_until: u64,
    idle_before: Parts,
    /// The program's own idle time up to the latest enqueue, and the loop's part of it in this gap.
    own_before: u64,
    loop_ns: u64,
    paused_before: u64,
    was_switched: bool,
    paused_threads: FxHashSet<u32>,
    gaps: Gaps,
}

fn site(work: &Work) -> Option<usize> {
    work.site.map(|site| site as usize)
}

fn group<K: std::hash::Hash + Eq>(groups: &mut FxHashMap<K, Small>, key: K) -> Option<&mut Small> {
    (groups.len() < MAX_GROUPS || groups.contains_key(&key)).then(|| groups.entry(key).or_default())
}

impl Watcher {
    pub fn new(start: u64, launch_ns: u64, index: &Index) -> Self {
        let costs = index
            .devices
            .iter()
            .map(|it| it.device.property("timing_cost_ns"));
        Self {
            launch_ns,
            timing_cost_ns: costs.map(|cost| cost.unwrap_or(TIMING_COST_NS)).collect(),
            last: None,
            busy_until: start,
            idle_before: Parts::default(),
            own_before: 0,
            loop_ns: 0,
            paused_before: 0,
            was_switched: false,
            paused_threads: FxHashSet::default(),
            gaps: Gaps::default(),
        }
    }

    /// `holds` if `thread` alone is paused from now on.
    pub(super) fn switch(&mut self, thread: u32, holds: bool) {
        self.was_switched = true;
        match holds {
            true => self.paused_threads.insert(thread),
            false => self.paused_threads.remove(&thread),
        };
    }

    /// A command is enqueued or begins, which ends one turn of the program's loop.
    #[inline]
    pub(super) fn turn(&mut self, idle: &Parts) {
        let own = idle[Cause::Program];
        self.loop_ns += (own - std::mem::replace(&mut self.own_before, own)).min(LOOP_NS);
    }

    /// `totals` are the run's up to the start of `work`.
    #[inline]
    pub(super) fn work(&mut self, span: Span, work: Work, totals: &Totals) {
        let gap = self.close(span.start, Some(&work), totals);
        // A long call that copies is an upload of its own, and no cost of the command after it.
        let copying =
            Some(gap[Cause::Transfer]).filter(|ns| *ns < LONG_NS && work.kind != WorkKind::Kernel);
        let in_calls = gap.launching() + copying.unwrap_or(0);
        self.turn(&totals.idle);
        let own = gap[Cause::Program].min(std::mem::take(&mut self.loop_ns));
        self.gaps.loops_ns += own;
        let small = match work.kind {
            WorkKind::Kernel if work.ns < self.launch_ns => {
                group(&mut self.gaps.short_kernels, work.subject as usize)
            }
            WorkKind::TinyCopy(_) => group(
                &mut self.gaps.tiny_copies,
                (work.subject as usize, site(&work)),
            ),
            _ => None,
        };
        if let Some(small) = small {
            small.count += 1;
            small.device_ns += work.ns.min(LONG_NS);
            small.overhead_ns += in_calls + own;
            if let WorkKind::TinyCopy(bytes) = work.kind {
                small.bytes += u64::from(bytes);
            }
        }
        self.gaps.tracing_ns += (in_calls + own).min(self.timing_cost_ns[work.device as usize]);
        if span.end >= self.busy_until {
            (self.last, self.busy_until) = (Some(work), span.end);
        }
    }

    /// Ends the gap before `next`, and returns its idle time if it lies between two commands.
    #[inline]
    fn close(&mut self, end: u64, next: Option<&Work>, totals: &Totals) -> Parts {
        if end <= self.busy_until {
            return Parts::default();
        }
        let gap = (totals.idle).since(&std::mem::replace(&mut self.idle_before, totals.idle));
        // What happens during a pause is not known, so its gap proves nothing.
        let has_pause = std::mem::replace(&mut self.paused_before, totals.paused) < totals.paused;
        if std::mem::take(&mut self.was_switched) || has_pause || !self.paused_threads.is_empty() {
            return Parts::default();
        }
        let own = gap[Cause::Program];
        if own >= LONG_NS && self.gaps.long.len() < MAX_GROUPS {
            let subject = |work: &Work| work.subject as usize;
            let this = Long {
                count: 0,
                total_ns: 0,
                longest_ns: own,
                span: Span {
                    start: self.busy_until,
                    end,
                },
                site: next.or(self.last.as_ref()).and_then(site),
            };
            let key = (self.last.as_ref().map(subject), next.map(subject));
            let long = self.gaps.long.entry(key).or_insert(this);
            let (count, total_ns) = (long.count + 1, long.total_ns + own);
            let longest = if own > long.longest_ns { this } else { *long };
            *long = Long {
                count,
                total_ns,
                ..longest
            };
        }
        self.last.map_or(Parts::default(), |_| gap)
    }

    pub(super) fn finish(mut self, end: u64, totals: &Totals) -> Gaps {
        self.close(end, None, totals);
        self.gaps
    }
}
