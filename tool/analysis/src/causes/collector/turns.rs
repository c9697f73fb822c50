//! What depends on the order of a thread's calls: its own time before each, and what lay between
//! its waits.
//!
//! A graph's commands are recorded when it has run, by whichever thread sees that. So the turns of a
//! process that launches graphs are sorted first.

use super::Collector;
use crate::causes::group::{Group, Key, LOOP_NS, Role};
use crate::sorter::Sorter;
use crate::{Source, Span};
use serde::{Deserialize, Serialize};
use std::io;
use wavemeter_recording::Traits;

/// A loop around a launch has at most so many waits and blocking copies in one turn.
const WAITS_IN_A_ROUND: u64 = 8;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Turn {
    Skipped {
        commands: u64,
        waits: u64,
    },
    Signal,
    /// A long piece of our own work has just ended, which took so long.
    Tracing(u64),
    /// With its group.
    Call(u32),
    Command {
        group: u32,
        device: Option<usize>,
        ns: u64,
        is_download: bool,
        /// Otherwise its call's time is among the totals of short calls.
        has_record: bool,
    },
}

/// By their starts: each turn with its thread and its end.
pub type Unordered = Sorter<(u32, u64, Turn)>;

pub fn launches_graphs(source: &Source) -> bool {
    let called = source.definitions.calls.iter().filter(|it| it.1.calls > 0);
    let mut functions = called.filter_map(|(id, _)| source.definitions.functions.get(id));
    functions.any(|it| it.name.starts_with("hipGraphLaunch"))
}

impl Collector {
    #[inline(always)]
    pub(super) fn turn(&mut self, id: u32, span: Span, turn: Turn) {
        match &mut self.process.unordered {
            Some(unordered) => unordered.add(span.start, (id, span.end, turn)),
            None => self.take_turn(id, span, turn),
        }
    }

    pub(super) fn take_unordered_turns(&mut self) -> io::Result<()> {
        if let Some(unordered) = self.process.unordered.take() {
            let mut sorted = unordered.finish()?;
            while let Some((start, (id, end, turn))) = sorted.take()? {
                self.take_turn(id, Span { start, end }, turn);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn take_turn(&mut self, id: u32, span: Span, turn: Turn) {
        let thread = self.process.thread(id, &mut self.facts);
        let position = match turn {
            Turn::Skipped { commands, waits } => {
                thread.round.skip(commands, waits);
                return (thread.until, thread.skipped_until) = (Some(span.end), span.end);
            }
            Turn::Signal => return thread.until = thread.until.max(Some(span.start)),
            Turn::Tracing(ns) => {
                let later = |until: u64| until.saturating_add(ns).min(span.start).max(until);
                return thread.until = thread.until.map(later);
            }
            Turn::Call(group) | Turn::Command { group, .. } => group,
        };
        let own_ns = (span.start).saturating_sub(thread.until.unwrap_or(self.window.start));
        let until = thread.until.unwrap_or(0);
        let call_ns = span.end.saturating_sub(span.start.max(until));
        let is_skipped = span.end <= thread.skipped_until;
        thread.until = Some(until.max(span.end));

        let (round, groups) = (&mut thread.round, &mut self.groups.all[..]);
        let group = &mut groups[position as usize];
        group.count += 1;
        group.call_ns += call_ns;
        group.skipped_call_ns += span.length() * u64::from(is_skipped);
        *match own_ns < LOOP_NS {
            true => &mut group.loop_ns,
            false => &mut group.own_ns,
        } += own_ns;
        round.own_ns += own_ns;
        let key = group.key;
        let mut unrecorded_ns = 0;
        if let Turn::Command {
            device,
            ns,
            is_download,
            has_record,
            ..
        } = turn
        {
            unrecorded_ns = call_ns * u64::from(!has_record);
            round.has_download |= is_download;
            if key.role != Role::Marker {
                round.command(&key, device, ns, groups);
            }
        } else {
            // Among skipped launches, what a free follows is not known.
            if let Some(wait) = round
                .after
                .filter(|_| key.has(Traits::FREES) && !is_skipped)
            {
                groups[wait as usize].rounds.frees_after += 1;
            }
            round.calls_ns =
                (round.calls_ns).saturating_add(span.length() * u64::from(!key.waits()));
        }
        if key.waits() {
            round.wait(position, groups);
        }
        self.process.short_calls.take(key.cause, unrecorded_ns);
    }
}

/// What a thread has done since its latest wait.
#[derive(Default)]
pub struct Round {
    launches: u64,
    kernel_ns: u64,
    subject: Option<usize>,
    is_on_cpu: bool,
    waits_since_launch: Option<u64>,
    has_download: bool,
    device: Option<usize>,
    /// Until the next command: the first wait's group, and the time since then in the program's own
    /// code and in calls that do not wait.
    after: Option<u32>,
    own_ns: u64,
    calls_ns: u64,
    /// Of all the thread's timed commands, to stand for those that are skipped.
    timed: Timed,
}

#[derive(Clone, Copy, Default)]
struct Timed {
    commands: u64,
    launches: u64,
    kernel_ns: u64,
}

impl Round {
    /// So many `commands` were only counted. Those after the last of the `waits` are of this round.
    fn skip(&mut self, commands: u64, waits: u64) {
        if waits > 0 {
            (self.launches, self.kernel_ns) = (0, 0);
        }
        let share = (commands / waits.saturating_add(1)) as f64 / self.timed.commands.max(1) as f64;
        let part = |sum: u64| (sum as f64 * share).round() as u64;
        self.launches = self.launches.saturating_add(part(self.timed.launches));
        self.kernel_ns = self.kernel_ns.saturating_add(part(self.timed.kernel_ns));
    }

    #[inline]
    fn command(&mut self, key: &Key, device: Option<usize>, ns: u64, groups: &mut [Group]) {
        let before = std::mem::replace(&mut self.device, device);
        // A blocking copy of results is part of the wait before it.
        if let Some(wait) = self.after.take_if(|_| !(key.waits() && self.has_download)) {
            let rounds = &mut groups[wait as usize].rounds;
            rounds.device_changes += u64::from(before != device);
            rounds.own_after_ns = rounds.own_after_ns.saturating_add(self.own_ns);
            rounds.calls_after_ns = rounds.calls_after_ns.saturating_add(self.calls_ns);
        }
        self.timed.commands += 1;
        if key.role == Role::Kernel {
            self.timed.launches += 1;
            self.timed.kernel_ns = self.timed.kernel_ns.saturating_add(ns);
            (self.launches, self.subject) = (self.launches.saturating_add(1), key.subject);
            (self.is_on_cpu, self.waits_since_launch) = (key.is_on_cpu, Some(0));
            self.kernel_ns = self.kernel_ns.saturating_add(ns);
        }
    }

    fn wait(&mut self, group: u32, groups: &mut [Group]) {
        let rounds = &mut groups[group as usize].rounds;
        rounds.count += u64::from(self.launches > 0);
        rounds.launches = rounds.launches.saturating_add(self.launches);
        rounds.near_launches += u64::from(
            self.waits_since_launch
                .is_some_and(|it| it < WAITS_IN_A_ROUND),
        );
        rounds.kernel_ns = rounds.kernel_ns.saturating_add(self.kernel_ns);
        rounds.subject = self.subject.or(rounds.subject);
        rounds.is_on_cpu |= self.is_on_cpu;
        rounds.for_results += u64::from(self.has_download);
        *self = Self {
            device: self.device,
            timed: self.timed,
            waits_since_launch: self.waits_since_launch.map(|it| it + 1),
            own_ns: self.after.map_or(0, |_| self.own_ns),
            calls_ns: self.after.map_or(0, |_| self.calls_ns),
            after: self.after.or(Some(group)),
            ..Self::default()
        };
    }
}
