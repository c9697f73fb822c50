//! Rounds in which a thread launches a few kernels and then waits for them.

use super::{Cause, Parts};
use rustc_hash::FxHashMap;

const MOST_LAUNCHES: u32 = 4;
const MAX_GROUPS: usize = 10_000;

/// By the kernel's subject, and the function and site of the wait.
pub type Groups = FxHashMap<(usize, usize, Option<usize>), Group>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Group {
    pub rounds: u64,
    pub device_ns: u64,
    /// Idle time from each round's first launch to the next round's: in calls, and outside them.
    pub in_calls_ns: u64,
    program_ns: u64,
}

impl Group {
    /// Without the waits, the program's own code could run beside the kernels.
    pub fn idle_ns(&self) -> u64 {
        let beside = self
            .device_ns
            .max(self.rounds.saturating_mul(super::gaps::LOOP_NS));
        self.in_calls_ns.saturating_add(self.program_ns.min(beside))
    }
}

#[derive(Default)]
pub struct Rounds {
    threads: Vec<Round>,
    groups: Groups,
}

#[derive(Clone, Copy, Default)]
struct Round {
    launches: u32,
    subject: u32,
    device_ns: u64,
    idle_before: Parts,
    wait: Option<(u32, Option<u32>)>,
    /// The time of that wait, if it was a blocking copy.
    copy_ns: u64,
}

impl Rounds {
    #[inline]
    pub fn launch(&mut self, thread: u32, subject: u32, device_ns: u64, idle: &Parts) {
        if self.threads.len() <= thread as usize {
            self.threads.resize(thread as usize + 1, Round::default());
        }
        let round = &mut self.threads[thread as usize];
        if round.wait.is_some() || round.launches == 0 {
            close(round, idle, &mut self.groups);
            *round = Round {
                subject,
                idle_before: *idle,
                ..Round::default()
            };
        }
        round.launches = round.launches.saturating_add(1);
        round.device_ns = round.device_ns.saturating_add(device_ns);
    }

    pub fn wait(&mut self, thread: u32, function: u32, site: Option<u32>, copy_ns: u64) {
        if let Some(round) = self
            .threads
            .get_mut(thread as usize)
            .filter(|it| it.wait.is_none())
        {
            (round.wait, round.copy_ns) = (Some((function, site)), copy_ns);
        }
    }

    /// Something else than its wait holds the thread's present round up.
    pub fn discard(&mut self, thread: u32) {
        if let Some(round) = self.threads.get_mut(thread as usize) {
            round.launches = u32::MAX;
        }
    }

    pub fn finish(mut self, idle: &Parts) -> Groups {
        for round in &self.threads {
            close(round, idle, &mut self.groups);
        }
        self.groups
    }
}

fn close(round: &Round, idle: &Parts, groups: &mut Groups) {
    let Some((function, site)) = round
        .wait
        .filter(|_| (1..=MOST_LAUNCHES).contains(&round.launches))
    else {
        return;
    };
    let key = (
        round.subject as usize,
        function as usize,
        site.map(|site| site as usize),
    );
    if groups.len() < MAX_GROUPS || groups.contains_key(&key) {
        let (group, idle) = (
            groups.entry(key).or_default(),
            idle.since(&round.idle_before),
        );
        group.rounds += 1;
        group.device_ns = group.device_ns.saturating_add(round.device_ns);
        // Other copies between the rounds would remain without the waits.
        let in_calls = idle.launching() + idle[Cause::Transfer].min(round.copy_ns);
        group.in_calls_ns = group.in_calls_ns.saturating_add(in_calls);
        group.program_ns = group.program_ns.saturating_add(idle[Cause::Program]);
    }
}
