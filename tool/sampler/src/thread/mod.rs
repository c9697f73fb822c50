//! Follows one thread, and shares its time out among the stacks at which it is seen.

mod rings;
mod yields;

use crate::blocked::{self, Accounts, Doing, Task};
use crate::perf::{Mode, Ring};
use crate::process::{Process, Shared, UNREADABLE};
use crate::waits::Waits;
use crate::{Frame, MS, Sample, StackId, State};
use rings::period_ns;
use std::os::fd::RawFd;
use yields::Trap;

/// The account of a running thread is behind by up to one tick of the kernel.
const KERNEL_TICK_NS: i64 = 10 * MS as i64;
/// Python's frames are read after the kernel's sample. Later than this, they may not belong to it.
const FRESH_NS: u64 = MS;
/// After this many intervals of running with no sample, the thread is taken to be in the kernel.
const SILENT_INTERVALS: i64 = 8;

/// A ring for one sample is given up when its timer has so often found the thread in the kernel.
const MOST_MISSES: u64 = 16;

/// Time that no sample stands for yet. It is negative while an account is behind.
#[derive(Default)]
struct Unclaimed {
    running: i64,
    descheduled: i64,
    blocked: i64,
    /// Waits for a core that followed a waking, and those that followed a yield.
    woken: i64,
    yielded: Waits,
}

/// A thread that has not run since it was last seen.
struct Parked {
    since: u64,
    /// Samples stand for the time up to this.
    stored: u64,
    state: State,
    frames: Vec<Frame>,
    /// When it blocked, if that is known.
    began: Option<u64>,
    /// The time that its first sample stands for, until that is stored.
    first_ns: Option<i64>,
}

impl Parked {
    /// Its start, if a block that lasts until then could not have been missed. It then counts with
    /// its true length, while a shorter one also stands for its like that were missed.
    fn certain_from(&self, until: u64, shared: &Shared) -> Option<u64> {
        (self.began).filter(|it| until.saturating_sub(*it) > shared.interval / 2 * 3)
    }
}

pub struct Thread {
    task: Task,
    looked: u64,
    accounts: Option<Accounts>,
    unclaimed: Unclaimed,
    parked: Option<Parked>,
    /// The start of the parking in which its children were last listed.
    searched_while: Option<u64>,
    ring: Option<Ring>,
    trap: Trap,
    /// It gets no ring for a single sample before this time.
    rests_until: u64,
    /// Since the last tick: what its rings have cost it, and how long it has waited for a core.
    interrupted_ns: u64,
    waited_ns: u64,
    /// The recent mean of its turns on a core in a millisecond, and the length of the latest ones.
    turns_a_ms: f64,
    turn_ns: u64,
    /// The part of the time that it had a core, when it last wanted one for long.
    core_share: f64,
    bytes_moved: u64,
    /// It has had native frames and no Python ones.
    is_native: bool,
}

impl Thread {
    /// Of what it has run so far, at most `recent_ns` is still to be sampled.
    pub fn new(task: Task, now: u64, recent_ns: u64) -> Self {
        let accounts = task.accounts();
        let running = accounts.map_or(0, |it| it.running_ns.min(recent_ns)) as i64;
        Self {
            task,
            looked: now,
            accounts,
            unclaimed: Unclaimed {
                running,
                ..Unclaimed::default()
            },
            parked: None,
            searched_while: None,
            ring: None,
            trap: Trap::default(),
            rests_until: 0,
            interrupted_ns: 0,
            waited_ns: 0,
            turns_a_ms: 0.0,
            turn_ns: 0,
            core_share: 1.0,
            bytes_moved: 0,
            is_native: false,
        }
    }

    /// The rings whose samples must be taken as they come, so that Python's frames still match, or
    /// so that they are closed at once.
    pub fn urgent_rings(&self, process: &Process) -> impl Iterator<Item = RawFd> {
        let is_python = self.may_run_python(process);
        let rings = self.ring.iter().chain(&self.trap.ring);
        (rings.filter(move |it| is_python || it.mode == Mode::Single)).map(Ring::descriptor)
    }

    fn may_run_python(&self, process: &Process) -> bool {
        process.has_python() && !self.is_native
    }

    /// False if it has been blocked ever since the call before.
    pub fn may_have_forked(&mut self) -> bool {
        let since = self.parked.as_ref().map(|it| it.since);
        since.is_none() || std::mem::replace(&mut self.searched_while, since) != since
    }

    /// The longer it has been blocked, the less often it is looked at.
    pub fn is_due(&self, now: u64) -> bool {
        let parked_ns = (self.parked.as_ref()).map_or(0, |it| self.looked - it.since);
        now - self.looked >= (parked_ns / 32).min(250 * MS)
    }

    /// Takes the ring's samples, and at a tick also sees if the thread is blocked. False once it
    /// has ended.
    pub fn look(&mut self, is_tick: bool, process: &mut Process, shared: &mut Shared) -> bool {
        let (accounts, now) = (self.task.accounts(), crate::now());
        let before = std::mem::replace(&mut self.looked, now);
        let earlier = std::mem::replace(&mut self.accounts, accounts);
        let has_stayed = accounts.is_some() && accounts == earlier;
        if let Some(mut parked) = self.parked.take_if(|_| has_stayed) {
            if now - parked.stored > ((now - parked.since) / 4).max(250 * MS) {
                self.store_parked(&mut parked, now, true, shared);
            }
            self.parked = Some(parked);
            return true;
        }
        let (doing, refusal) = self.task.doing();
        if refusal.is_some() {
            process.note(UNREADABLE, shared);
        }
        let elapsed = (now - before) as i64;
        let change = match accounts {
            Some(accounts) => accounts.since(earlier.unwrap_or_default()),
            None => Accounts {
                running_ns: (now - before) * u64::from(doing == Doing::Running),
                ..Accounts::default()
            },
        };
        self.account(change, elapsed, shared);
        let woke = self.take_ring(change, &doing, process, shared);
        self.unpark(before, woke, &doing, shared);
        self.follow_yields(is_tick, process, shared);
        let is_running = doing == Doing::Running;
        match doing {
            Doing::Ended => return false,
            Doing::Running if is_tick => self.running_without_sample(process, shared),
            Doing::Blocked(call) if is_tick => self.blocked(call, process, shared),
            _ => {}
        }
        if is_tick {
            self.tend_ring(is_running, process, shared);
            let bill = [&mut self.interrupted_ns, &mut self.waited_ns].map(std::mem::take);
            shared.budget.add_thread(bill[0], bill[1]);
        }
        true
    }

    /// Sorts the time since the last look, and notes what its ring has cost in it.
    fn account(&mut self, change: Accounts, elapsed: i64, shared: &Shared) {
        let (running, descheduled) = (change.running_ns as i64, change.descheduled_ns as i64);
        self.unclaimed.running += running;
        self.unclaimed.blocked += elapsed - running - descheduled;
        self.unclaimed.descheduled += descheduled;
        // Nothing is known of a thread before its first turns.
        let weight = match self.turn_ns {
            0 => 1.0,
            _ => (elapsed as f64 / (20 * MS) as f64).min(1.0),
        };
        let latest = (change.turns * MS) as f64 / elapsed.max(1) as f64;
        self.turns_a_ms += weight * (latest - self.turns_a_ms);
        self.turn_ns = (change.running_ns.checked_div(change.turns)).unwrap_or(self.turn_ns);
        let ready_ns = (running + descheduled) as f64;
        let weight = (ready_ns / (50 * MS) as f64).min(1.0);
        self.core_share += weight * (running as f64 / ready_ns.max(1.0) - self.core_share);
        self.waited_ns += change.descheduled_ns;
        if let Some(ring) = self.ring.as_ref().filter(|it| it.mode != Mode::Single) {
            // Time that is taken from a thread on a busy machine must be waited for again.
            let ready_ns = ready_ns.min(16.0 * running as f64);
            let interrupts = ring.mode.interrupts() * ready_ns / ring.period as f64;
            // A breakpoint is switched at each turn too.
            let turns = change.turns * (1 + u64::from(self.trap.ring.is_some()));
            self.interrupted_ns += shared.budget.price(interrupts, turns);
        }
    }

    fn store(&self, time: u64, ns: i64, state: State, frames: &[Frame], shared: &mut Shared) {
        if ns > 0 {
            shared
                .writer
                .add(self.sample(time, ns as u64, state), frames);
        }
    }

    fn sample(&self, time: u64, ns: u64, state: State) -> Sample {
        Sample {
            pid: self.task.pid,
            thread: self.task.thread,
            time,
            ns,
            state,
            is_steady: false,
            stack: StackId::default(),
        }
    }

    /// `is_exact` says that it is known to have been blocked until then.
    fn store_parked(&self, parked: &mut Parked, until: u64, is_exact: bool, shared: &mut Shared) {
        match (parked.first_ns.take(), parked.certain_from(until, shared)) {
            (Some(_), Some(began)) if is_exact => parked.stored = began,
            (Some(ns), _) => self.store(parked.since, ns, parked.state, &parked.frames, shared),
            (None, _) => {}
        }
        if parked.stored < until {
            let mut sample = self.sample(until, until - parked.stored, parked.state);
            sample.is_steady = true;
            shared.writer.add(sample, &parked.frames);
            parked.stored = until;
        }
    }

    /// It has woken since the look at `before`. Only a ring can tell when; without that, the time
    /// in which it was blocked is halved between this block and the next.
    fn unpark(&mut self, before: u64, woke: Option<u64>, doing: &Doing, shared: &mut Shared) {
        let Some(mut parked) = self.parked.take() else {
            return;
        };
        let blocked = (self.unclaimed.blocked).clamp(0, (self.looked - before) as i64);
        let mut stayed = blocked / if *doing == Doing::Running { 1 } else { 2 };
        self.unclaimed.blocked -= stayed;
        // A block that was seen only once may have been far shorter, and is not spread over time.
        if let Some(ns) = parked.first_ns.as_mut().filter(|_| parked.since == before) {
            *ns += std::mem::take(&mut stayed);
        }
        let woke = woke.filter(|it| parked.certain_from(*it, shared).is_some());
        let until = woke.unwrap_or(before + stayed as u64);
        self.store_parked(&mut parked, until, woke.is_some(), shared);
        self.store_woken(parked.stored, &parked.frames, shared);
    }

    /// Stores `ns` of running, and the time that the thread has waited for a core in order to.
    fn store_running(
        &mut self,
        time: u64,
        ns: i64,
        state: State,
        frames: &[Frame],
        shared: &mut Shared,
    ) {
        self.store(time, ns, state, frames, shared);
        let share = (ns as f64 / self.unclaimed.running.max(1) as f64).min(1.0);
        let waited = (share * self.unclaimed.descheduled as f64) as i64;
        self.unclaimed.running = (self.unclaimed.running - ns).max(-2 * KERNEL_TICK_NS);
        if waited > ns / 8 {
            self.unclaimed.descheduled -= waited;
            self.store(time, waited, State::Descheduled, frames, shared);
        }
    }

    /// Gives [`Sorted::woke`](crate::waits::Sorted::woke).
    fn take_ring(
        &mut self,
        change: Accounts,
        doing: &Doing,
        process: &mut Process,
        shared: &mut Shared,
    ) -> Option<u64> {
        let is_python = self.may_run_python(process);
        let ring = self.ring.as_mut()?;
        let (mut snapshots, period) = (ring.take(), ring.period as i64);
        let waits = ring.switches.sort(change.descheduled_ns);
        self.unclaimed.descheduled -= (waits.woken_ns + waits.yielded.ns) as i64;
        self.unclaimed.woken += waits.woken_ns as i64;
        self.unclaimed.yielded.add(waits.yielded);
        // A new period starts the timer afresh, which loses least just after a sample.
        let wanted = period_ns(ring.mode, self.core_share, shared);
        let is_off = ring.period.abs_diff(wanted) > ring.period / 4;
        if is_off && !snapshots.is_empty() && !ring.mode.is_once() {
            ring.set_period(wanted);
            self.interrupted_ns += shared.budget.price(0.5, 0);
        }
        let sees_kernel = ring.sees_kernel;
        let is_spent =
            ring.mode == Mode::Single && (!snapshots.is_empty() || ring.misses() > MOST_MISSES);
        if is_python {
            let is_current =
                |time| *doing == Doing::Running || self.looked.saturating_sub(time) < FRESH_NS;
            snapshots = Vec::from_iter(snapshots.pop().filter(|it| is_current(it.time)));
        }
        let count = snapshots.len() as i64;
        let unseen = self.unclaimed.running - count * period;
        if count > 0 && !sees_kernel && unseen > period && self.was_copying(unseen) {
            let frames = process.frames(&self.task, None, self.looked, shared);
            self.store_running(self.looked, unseen, State::File, &frames, shared);
        }
        // Samples that were lost or never taken leave more for these to stand for. Less than a
        // period may have passed since the last of them, and belongs to the next.
        let to_come = if is_spent { 0 } else { period };
        let ns = period.max((self.unclaimed.running - to_come) / count.max(1));
        for snapshot in snapshots {
            let native = Some((snapshot.registers, snapshot.stack()));
            let frames = process.frames(&self.task, native, self.looked, shared);
            self.is_native = self.task.thread != self.task.pid
                && matches!(frames.last(), Some(Frame::Native { .. }));
            self.store_running(snapshot.time, ns, State::Running, &frames, shared);
        }
        if is_spent {
            self.close_ring(shared);
        }
        waits.woke
    }

    /// The waits that follow a waking go with the places at which the thread is seen blocked.
    fn store_woken(&mut self, time: u64, frames: &[Frame], shared: &mut Shared) {
        if self.unclaimed.woken > shared.interval as i64 / 8 {
            let ns = std::mem::take(&mut self.unclaimed.woken);
            self.store(time, ns, State::Descheduled, frames, shared);
        }
    }

    /// Without a ring, or while the thread is in the kernel, only Python's frames can be had.
    fn running_without_sample(&mut self, process: &mut Process, shared: &mut Shared) {
        let (ns, mut state) = (self.unclaimed.running, State::Running);
        let period = match self.ring.is_some() || self.may_have_ring(shared) {
            true if self.is_spared(shared) => (self.single_ns(shared) + shared.interval) as i64,
            true => (self.ring.as_ref().map_or(0, |it| it.period)).max(shared.interval) as i64,
            false => 0,
        };
        if ns <= 2 * period {
            return;
        }
        if self.was_copying(ns) {
            state = State::File;
        }
        if state == State::File || ns > SILENT_INTERVALS * period || process.has_python() {
            let frames = process.frames(&self.task, None, self.looked, shared);
            self.store_running(self.looked, ns, state, &frames, shared);
        }
    }

    /// Copying at a gigabyte a second or more, in the latest `ns`, is reading or writing.
    fn was_copying(&mut self, ns: i64) -> bool {
        let moved = self.task.bytes_moved().unwrap_or(0);
        moved.saturating_sub(std::mem::replace(&mut self.bytes_moved, moved)) > ns as u64
    }

    fn blocked(&mut self, call: Vec<u64>, process: &mut Process, shared: &mut Shared) {
        let native = blocked::registers(&call).map(|registers| (registers, &[][..]));
        let frames = process.frames(&self.task, native, self.looked, shared);
        let state = self.task.state(&call, &mut process.memory);
        // If it has run meanwhile, the stack may be a mixture of two.
        let has_stayed = match self.accounts {
            Some(_) => self.task.accounts() == self.accounts,
            None => self.task.doing().0 == Doing::Blocked(call),
        };
        if has_stayed {
            let ns = std::mem::take(&mut self.unclaimed.blocked);
            self.unclaimed.blocked = ns.min(0);
            self.store_woken(self.looked, &frames, shared);
            self.parked = Some(Parked {
                since: self.looked,
                stored: self.looked,
                state,
                frames,
                began: (self.accounts.and(self.ring.as_ref())).and_then(|it| it.switches.blocked),
                first_ns: Some(ns),
            });
        }
    }

    /// Stores what is pending, and gives the ring back.
    pub fn finish(&mut self, shared: &mut Shared) {
        if let Some(mut parked) = self.parked.take() {
            self.store_parked(&mut parked, self.looked, true, shared);
        }
        self.close_ring(shared);
        self.clear_trap(shared);
    }
}
