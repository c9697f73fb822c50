//! Gives each moment of the run to the devices, or to the one cause for which they were idle.

use super::gaps::LONG_NS;
use crate::Span;
use serde::{Deserialize, Serialize};
use std::ops::Index;

/// Why no device is at work. When threads are in several calls, the first of these has the moment.
/// Waiting comes late, because a thread that waits is waiting for what another does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    Build,
    Startup,
    Allocation,
    Transfer,
    Launch,
    OtherCalls,
    Wait,
    /// No thread is in a call.
    Program,
}

use Cause::*;

const CALLS: [Cause; 7] = [
    Build, Startup, Allocation, Transfer, Launch, OtherCalls, Wait,
];
/// The calls in which a thread can be held up by a launch that is being compiled.
const HELD_UP: [Cause; 3] = [Transfer, Launch, Wait];

/// An amount for each [`Cause`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Parts([u64; 8]);

impl Index<Cause> for Parts {
    type Output = u64;

    fn index(&self, cause: Cause) -> &u64 {
        &self.0[cause as usize]
    }
}

impl Parts {
    #[inline]
    pub fn add(&mut self, cause: Cause, amount: u64) {
        self.0[cause as usize] = self[cause].saturating_add(amount);
    }

    /// Takes away up to `amount`, and returns how much that was.
    #[inline]
    pub fn take(&mut self, cause: Cause, amount: u64) -> u64 {
        let taken = amount.min(self[cause]);
        self.0[cause as usize] -= taken;
        taken
    }

    #[inline]
    pub fn since(&self, earlier: &Self) -> Self {
        Self(std::array::from_fn(|at| {
            self.0[at].saturating_sub(earlier.0[at])
        }))
    }

    /// What falls to a `share` of the run, of calls that no command has placed. The launches and
    /// copies among them are those of commands elsewhere, but for `launching` by untimed ones.
    pub fn within(mut self, share: f64, launching: u64) -> Self {
        if share < 1.0 {
            self.0 = self.0.map(|ns| (ns as f64 * share) as u64);
            (self.0[Launch as usize], self.0[Transfer as usize]) = (launching, 0);
        }
        self
    }

    /// The time in the calls that prepare and launch kernels, and wait for them.
    #[inline]
    pub fn launching(&self) -> u64 {
        self[Launch] + self[OtherCalls] + self[Wait]
    }
}

/// Something that lasts.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Kernel,
    Copy,
    Fill,
    Call(Cause),
    /// A kernel's first launch is ready, and has not started.
    Late,
    /// Of one process. The run is paused while one is and none records.
    Paused,
    Recording,
}

#[derive(Default)]
pub struct Totals {
    pub busy: u64,
    pub idle: Parts,
    pub covered: Parts,
    pub kernel: u64,
    pub copy: u64,
    pub overlap: u64,
    pub deferred: u64,
    pub paused: u64,
    /// The time in no call that has a record, busy or not.
    between_calls: u64,
    /// The idle part of that which lies in long stretches with no event at all.
    quiet: u64,
}

pub struct Sweep {
    window: Span,
    now: u64,
    kernels: u32,
    copies: u32,
    fills: u32,
    late: u32,
    calls: [u32; CALLS.len()],
    /// A bit for each cause with a call under way.
    causes: u8,
    paused: u32,
    recording: u32,
    /// What time in no call is: starting up, until the first call or command.
    outside_calls: Cause,
    /// Idle time since a launch became late. It was building, unless a user event held the launch.
    held_up: Parts,
    /// A command from a pause may still be running, so that a late launch proves nothing.
    pub follows_pause: bool,
    pub totals: Totals,
}

impl Sweep {
    pub fn new(window: Span, from_the_start: bool) -> Self {
        Self {
            window,
            now: window.start,
            kernels: 0,
            copies: 0,
            fills: 0,
            late: 0,
            calls: Default::default(),
            causes: 0,
            paused: 0,
            recording: 0,
            outside_calls: if from_the_start { Startup } else { Program },
            held_up: Parts::default(),
            follows_pause: false,
            totals: Totals::default(),
        }
    }

    #[inline]
    pub fn is_busy(&self) -> bool {
        self.kernels | self.copies | self.fills != 0
    }

    /// Accounts for the time up to `time`, in which nothing began or ended.
    #[inline]
    pub fn advance(&mut self, time: u64) {
        let time = time.min(self.window.end);
        if time <= self.now {
            return;
        }
        let ns = time - std::mem::replace(&mut self.now, time);
        let (is_busy, totals) = (self.is_busy(), &mut self.totals);
        let first = CALLS.get(self.causes.trailing_zeros() as usize).copied();
        let cause = first.unwrap_or(self.outside_calls);
        let mut causes = self.causes;
        while causes != 0 {
            totals.covered.0[causes.trailing_zeros() as usize] += ns;
            causes &= causes - 1;
        }
        if is_busy {
            totals.busy += ns;
            totals.kernel += ns * u64::from(self.kernels > 0);
            totals.copy += ns * u64::from(self.copies > 0);
            totals.overlap += ns * u64::from(self.kernels > 0 && self.copies > 0);
        } else if self.paused > 0 && self.recording == 0 && first.is_none() {
            totals.paused += ns;
            return totals.idle.add(Program, ns);
        } else {
            totals.idle.add(cause, ns);
            totals.quiet += ns * u64::from(cause == Program && ns >= LONG_NS);
            if self.late > 0 && !self.follows_pause && HELD_UP.contains(&cause) {
                self.held_up.add(cause, ns);
            }
        }
        totals.between_calls += ns * u64::from(cause == Program);
    }

    #[inline]
    pub fn begin(&mut self, state: State) {
        if state != State::Recording {
            self.outside_calls = Program;
        }
        self.follows_pause &= state != State::Kernel;
        *self.count(state) += 1;
        if let State::Call(cause) = state {
            self.causes |= 1 << cause as u8;
        }
    }

    #[inline]
    pub fn end(&mut self, state: State) {
        let count = self.count(state);
        *count -= 1;
        match state {
            State::Call(cause) if *count == 0 => self.causes &= !(1 << cause as u8),
            State::Late => {
                let (held_up, totals) = (std::mem::take(&mut self.held_up), &mut self.totals);
                for cause in HELD_UP {
                    let ns = totals.idle.take(cause, held_up[cause]);
                    totals.idle.add(Build, ns);
                    totals.covered.add(Build, ns);
                    totals.deferred += ns;
                }
            }
            _ => {}
        }
    }

    /// The recording was paused or resumed.
    pub fn switch(&mut self) {
        self.follows_pause = true;
    }

    /// The program has set a user event, so the late launches may only now be able to start.
    pub fn release(&mut self) {
        self.held_up = Parts::default();
    }

    #[inline]
    fn count(&mut self, state: State) -> &mut u32 {
        match state {
            State::Kernel => &mut self.kernels,
            State::Copy => &mut self.copies,
            State::Fill => &mut self.fills,
            State::Late => &mut self.late,
            State::Paused => &mut self.paused,
            State::Recording => &mut self.recording,
            State::Call(cause) => &mut self.calls[cause as usize],
        }
    }
}

impl Totals {
    /// Short calls have a total but no times. They are taken to be spread evenly over the time
    /// between the other calls, so the idle part of that gives up its share.
    ///
    /// Those that enqueue lie near the commands. They go into the quiet stretches only as far as
    /// there is no room for them elsewhere, even with all `threads` in calls at once.
    pub fn place_short_calls(&mut self, unplaced: Parts, threads: usize) {
        let idle = self.idle[Program].saturating_sub(self.paused) as f64;
        let (between, quiet) = (self.between_calls.max(1) as f64, self.quiet as f64);
        let enqueuing = unplaced[Launch] as f64 + unplaced[Transfer] as f64;
        let near = (idle - quiet) * (enqueuing / (between - quiet).max(1.0)).min(1.0);
        let far = (enqueuing / threads.max(1) as f64 - (between - quiet)).clamp(0.0, quiet);
        self.quiet -= far as u64;
        let others = CALLS.iter().map(|it| unplaced[*it] as f64).sum::<f64>() - enqueuing;
        for cause in CALLS {
            let scale = match cause {
                Launch | Transfer => (near + far) / enqueuing.max(1.0),
                _ => (idle / between).min((idle - near - far) / others.max(1.0)),
            };
            let ns = (self.idle).take(Program, (unplaced[cause] as f64 * scale) as u64);
            self.idle.add(cause, ns);
        }
    }

    /// Launches that were not timed ran for about `ns`, in time that looks idle. None were
    /// counted during a pause, and the quiet stretches are the last place for them.
    pub fn place_untimed(&mut self, ns: u64) {
        let causes = [Wait, Launch, Transfer, OtherCalls, Program];
        let paused = self.idle.take(Program, self.paused);
        let idle: u64 = causes.iter().map(|cause| self.idle[*cause]).sum();
        let quiet = (self.idle).take(Program, self.quiet.min(idle.saturating_sub(ns)));
        let share = (ns as f64 / (idle - quiet).max(1) as f64).min(1.0);
        for cause in causes {
            self.busy += self
                .idle
                .take(cause, (self.idle[cause] as f64 * share) as u64);
        }
        self.idle.add(Program, paused + quiet);
    }
}
