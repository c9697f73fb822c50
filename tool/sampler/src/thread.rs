//! Follows one thread, and shares its time out among the stacks at which it is seen.

use crate::blocked::{self, Accounts, Doing, Task};
use crate::perf::Ring;
use crate::process::{Process, Shared, UNREADABLE};
use crate::{Frame, MS, Note, Sample, StackId, State};
use std::io::{self, ErrorKind};

/// The account of a running thread is behind by up to one tick of the kernel.
const KERNEL_TICK_NS: i64 = 10 * MS as i64;
/// A thread that has run for this long is worth a ring.
const WORTH_A_RING_NS: u64 = MS;
/// Python's frames are read after the kernel's sample. Later than this, they may not belong to it.
const FRESH_NS: u64 = MS;
/// After this many intervals of running with no sample, the thread is taken to be in the kernel.
const SILENT_INTERVALS: i64 = 8;

/// Switching a thread's timer on and off takes up to 3 µs in a virtual machine, at each turn that
/// the thread has on a core. With more turns a millisecond than this, a ring would slow it down.
const MOST_TURNS_A_MS: f64 = 1.5;

/// Time that no sample stands for yet. It is negative while an account is behind.
#[derive(Default)]
struct Unclaimed {
    running: i64,
    descheduled: i64,
    blocked: i64,
}

/// A thread that has not run since it was last seen.
struct Parked {
    since: u64,
    /// Samples stand for the time up to this.
    stored: u64,
    state: State,
    frames: Vec<Frame>,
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
    /// The recent mean of its turns on a core in a millisecond, and the length of the latest ones.
    turns_a_ms: f64,
    turn_ns: u64,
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
            turns_a_ms: 0.0,
            turn_ns: 0,
            bytes_moved: 0,
            is_native: false,
        }
    }

    /// A ring whose samples must be taken as they come, so that Python's frames still match, or so
    /// that it is closed at once.
    pub fn urgent_ring(&self, process: &Process) -> Option<&Ring> {
        (self.ring.as_ref()).filter(|ring| ring.is_single || self.may_run_python(process))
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
        if let Some(parked) = &self.parked
            && accounts.is_some()
            && accounts == earlier
        {
            if now - parked.stored > ((now - parked.since) / 4).max(250 * MS) {
                self.store_parked(now, shared);
            }
            return true;
        }
        let (doing, refusal) = self.task.doing();
        if refusal.is_some() {
            process.note(UNREADABLE, shared);
        }
        let elapsed = (now - before) as i64;
        let (running, descheduled) = match (accounts, earlier) {
            (Some(now), earlier) => {
                let earlier = earlier.unwrap_or_default();
                let running = now.running_ns.saturating_sub(earlier.running_ns);
                let descheduled = now.descheduled_ns.saturating_sub(earlier.descheduled_ns);
                let turns = now.turns.saturating_sub(earlier.turns);
                let weight = (elapsed as f64 / (20 * MS) as f64).min(1.0);
                let latest = (turns * MS) as f64 / elapsed.max(1) as f64;
                self.turns_a_ms += weight * (latest - self.turns_a_ms);
                self.turn_ns = running.checked_div(turns).unwrap_or(self.turn_ns);
                (running as i64, descheduled as i64)
            }
            (None, _) if doing == Doing::Running => (elapsed, 0),
            (None, _) => (0, 0),
        };
        self.unclaimed.running += running;
        self.unclaimed.descheduled += descheduled;
        self.unclaimed.blocked += elapsed - running - descheduled;
        if self.parked.as_ref().is_some_and(|it| it.since < before) {
            // It woke at some time since the last look. If it is blocked again, we cannot tell when.
            let blocked = self.unclaimed.blocked.clamp(0, elapsed);
            let stayed = blocked / if doing == Doing::Running { 1 } else { 2 };
            self.unclaimed.blocked -= stayed;
            self.store_parked(before + stayed as u64, shared);
        }
        self.parked = None;
        self.take_ring(&doing, process, shared);
        let is_running = doing == Doing::Running;
        match doing {
            Doing::Ended => return false,
            Doing::Running if is_tick => self.running_without_sample(process, shared),
            Doing::Blocked(call) if is_tick => self.blocked(call, process, shared),
            _ => {}
        }
        if is_tick {
            self.tend_ring(is_running, process, shared);
        }
        true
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

    fn store_parked(&mut self, until: u64, shared: &mut Shared) {
        if let Some(parked) = self.parked.as_ref().filter(|it| it.stored < until) {
            let mut sample = self.sample(until, until - parked.stored, parked.state);
            sample.is_steady = true;
            shared.writer.add(sample, &parked.frames);
        }
        self.parked.iter_mut().for_each(|it| it.stored = until);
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
        self.unclaimed.running = (self.unclaimed.running - ns).max(-2 * KERNEL_TICK_NS);
        if self.unclaimed.descheduled > ns / 2 {
            let waited = std::mem::take(&mut self.unclaimed.descheduled);
            self.store(time, waited, State::Descheduled, frames, shared);
        }
    }

    fn take_ring(&mut self, doing: &Doing, process: &mut Process, shared: &mut Shared) {
        let is_python = self.may_run_python(process);
        let Some(ring) = &mut self.ring else { return };
        let (mut snapshots, period) = (ring.take(), ring.period as i64);
        let is_spent = ring.is_single && !snapshots.is_empty();
        if is_python {
            let is_current =
                |time| *doing == Doing::Running || self.looked.saturating_sub(time) < FRESH_NS;
            snapshots = Vec::from_iter(snapshots.pop().filter(|it| is_current(it.time)));
        }
        let count = snapshots.len() as i64;
        // Samples that were lost or never taken leave more for these to stand for.
        let ns = period.max(self.unclaimed.running / count.max(1));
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
    }

    /// Without a ring, or while the thread is in the kernel, only Python's frames can be had.
    fn running_without_sample(&mut self, process: &mut Process, shared: &mut Shared) {
        let (ns, mut state) = (self.unclaimed.running, State::Running);
        let has_samples = self.ring.is_some() || !shared.is_perf_refused && shared.spare_rings > 0;
        let period = match has_samples {
            true if self.switches_often() => (self.single_ns(shared) + shared.interval) as i64,
            true => shared.interval as i64,
            false => 0,
        };
        if ns <= 2 * period {
            return;
        }
        // Copying at a gigabyte a second or more is reading or writing, not computing.
        let moved = self.task.bytes_moved().unwrap_or(0);
        if moved.saturating_sub(std::mem::replace(&mut self.bytes_moved, moved)) > ns as u64 {
            state = State::File;
        }
        if state == State::File || ns > SILENT_INTERVALS * period || process.has_python() {
            let frames = process.frames(&self.task, None, self.looked, shared);
            self.store_running(self.looked, ns, state, &frames, shared);
        }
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
            self.store(self.looked, ns, state, &frames, shared);
            self.parked = Some(Parked {
                since: self.looked,
                stored: self.looked,
                state,
                frames,
            });
        }
    }

    fn switches_often(&self) -> bool {
        self.turns_a_ms > MOST_TURNS_A_MS
    }

    /// How long it runs for each single sample. Until the ring is closed, each turn costs a little.
    fn single_ns(&self, shared: &Shared) -> u64 {
        (2 * shared.interval).max((self.turns_a_ms.min(200.0) * MS as f64) as u64)
    }

    /// A thread that switches often has a ring only for one sample at a time, which comes at a
    /// random moment within its next few turns. Asked of a blocked thread, that would always show
    /// the code that follows its waking.
    fn tend_ring(&mut self, is_running: bool, process: &Process, shared: &mut Shared) {
        let is_single = self.switches_often();
        let (period, worth_ns) = match is_single {
            true => (
                20_000 + fastrand::u64(..=(4 * self.turn_ns).min(MS)),
                self.single_ns(shared),
            ),
            false => (shared.interval, WORTH_A_RING_NS),
        };
        match &mut self.ring {
            Some(ring) if ring.is_single != is_single => self.close_ring(shared),
            Some(ring) if !is_single && ring.period.abs_diff(period) > period / 4 => {
                ring.set_period(period);
            }
            _ => {}
        }
        let is_due = self.ring.is_none() && self.unclaimed.running > worth_ns as i64;
        let is_wanted = is_due && (is_running || !is_single);
        if is_wanted && shared.spare_rings > 0 && !shared.is_perf_refused {
            match Ring::open(self.task.thread, period, is_single) {
                Ok(ring) => {
                    self.ring = Some(ring);
                    shared.spare_rings -= 1;
                }
                Err(error) => refused(&error, &self.task, process, shared),
            }
        }
    }

    fn close_ring(&mut self, shared: &mut Shared) {
        shared.spare_rings += usize::from(self.ring.take().is_some());
    }

    /// Stores what is pending, and gives the ring back.
    pub fn finish(&mut self, shared: &mut Shared) {
        self.store_parked(self.looked, shared);
        self.close_ring(shared);
    }
}

fn refused(error: &io::Error, task: &Task, process: &Process, shared: &mut Shared) {
    if task.letter().is_none() {
        return;
    }
    if error.kind() == ErrorKind::OutOfMemory {
        shared.spare_rings = 0;
        let text = "some threads' host samples lack native stacks, as too little memory may be \
            locked. Raise `ulimit -l`";
        return process.note(text, shared);
    }
    // If we may sample ourselves, the fault lies with this one process, as with one of root's.
    if Ring::open(0, shared.interval, true).is_ok() {
        return process.note(UNREADABLE, shared);
    }
    shared.is_perf_refused = true;
    let paranoia = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
    let remedy = match paranoia.ok().and_then(|it| it.trim().parse::<i32>().ok()) {
        None => "This kernel has no perf_event".into(),
        Some(level @ 3..) => format!("Lower kernel.perf_event_paranoid from {level} to 2"),
        Some(_) => "Allow perf_event_open, as with Docker's --cap-add PERFMON".into(),
    };
    let text = format!(
        "host samples lack the native stacks of running threads, as perf_event was refused. {remedy}"
    );
    shared.writer.note(Note { pid: None, text });
}
