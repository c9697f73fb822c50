//! Gives the host's samples the blame for the gaps that their threads caused.

use crate::host::{Blame, HeldBack};
use crate::report::course::{StackTime, StackTimes};
use crate::{HostSample, Span};
use std::collections::VecDeque;

/// A thread keeps so many samples while a gap lasts. Beyond that, those of one stack are merged.
const MAX_WAITING: usize = 1 << 14;

pub struct Samples {
    /// For each thread, in order: the samples that a gap which is still open may contain.
    waiting: Vec<VecDeque<(HostSample, Blame)>>,
    /// The time of a run is the mean over this many devices.
    devices: u64,
    pub held_back: HeldBack,
    pub over_time: StackTimes,
}

impl Samples {
    pub fn new(devices: usize) -> Self {
        Self {
            waiting: Vec::new(),
            devices: devices.max(1) as u64,
            held_back: HeldBack::default(),
            over_time: StackTimes::default(),
        }
    }

    /// Adds the blame that was given on other machines.
    pub fn absorb(&mut self, other: Self) {
        for (stack, ns) in other.held_back.0 {
            let total = self.held_back.0.entry(stack).or_default();
            *total = total.saturating_add(ns);
        }
        self.over_time.merged_ns = self.over_time.merged_ns.max(other.over_time.merged_ns);
        (other.over_time.all.into_iter()).for_each(|time| self.over_time.add(time));
    }

    /// None of the thread's devices has been idle since before `idle_since`.
    pub fn add(&mut self, thread: u32, sample: HostSample, blame: Blame, idle_since: u64) {
        if self.waiting.len() <= thread as usize {
            self.waiting.resize(thread as usize + 1, VecDeque::new());
        }
        let waiting = &mut self.waiting[thread as usize];
        while (waiting.pop_front_if(|(it, _)| it.span().end <= idle_since)).is_some() {}
        if waiting.len() == MAX_WAITING {
            merge(waiting);
        }
        waiting.push_back((sample, blame));
    }

    /// From `start` on, each of `threads` held a device back until its time.
    #[inline]
    pub fn blame(&mut self, mut start: u64, threads: impl Iterator<Item = (u32, u64)>) {
        for (thread, end) in threads {
            let held = Span { start, end };
            start = start.max(end);
            let Some(waiting) = self.waiting.get(thread as usize) else {
                continue;
            };
            let first = waiting.partition_point(|(it, _)| it.span().end <= held.start);
            let within = waiting.range(first..);
            for (sample, blame) in within.take_while(|(it, _)| it.span().start < held.end) {
                let (stack, span) = ((sample.stack, sample.state), sample.span().within(held));
                let part_ns = span.length();
                let ns = sample.share(part_ns) / self.devices;
                self.over_time.add(StackTime { stack, span, ns });
                match sample.is_steady {
                    true => self.held_back.add(sample, part_ns / self.devices, *blame),
                    false => {
                        let ns = sample.ns / self.devices;
                        (self.held_back).add(&HostSample { ns, ..*sample }, part_ns, *blame);
                    }
                }
            }
        }
    }
}

/// Each stack keeps its latest sample, with the time of all. If there are too many stacks for
/// that to help, the lightest go.
fn merge(waiting: &mut VecDeque<(HostSample, Blame)>) {
    let mut all = Vec::from(std::mem::take(waiting));
    let key = |(it, blame): &(HostSample, Blame)| (it.stack, it.state as u8, *blame);
    all.sort_by_key(key);
    all.dedup_by(|next, kept| {
        let is_same = key(next) == key(kept);
        if is_same {
            (kept.0.time, kept.0.ns) = (next.0.time, kept.0.ns.saturating_add(next.0.ns));
        }
        is_same
    });
    all.sort_by_key(|(it, _)| std::cmp::Reverse(it.ns));
    all.truncate(MAX_WAITING / 2);
    all.iter_mut().for_each(|(it, _)| it.is_steady = false);
    all.sort_by_key(|(it, _)| it.time);
    *waiting = all.into();
}
