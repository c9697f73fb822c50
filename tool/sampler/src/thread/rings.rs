//! Decides when a thread has a ring, and of what kind.

use super::Thread;
use crate::blocked::Task;
use crate::budget::Budget;
use crate::perf::{Mode, Ring};
use crate::process::{Process, Shared, UNREADABLE};
use crate::{MS, Note};
use std::io::{self, ErrorKind};

/// A thread that has wanted a core for this long is worth a ring.
const WORTH_A_RING_NS: u64 = MS;
/// A thread's timer is switched on and off at each turn that it has on a core, which takes 2 µs in
/// a virtual machine. With more turns a millisecond than this, it has a timer only now and then.
const MOST_TURNS_A_MS: f64 = 1.0;
/// Once a thread has had a ring, each of its turns takes 0.2 µs longer, until a second after the
/// machine's last ring is closed. With more turns than this, it gets none.
const MOST_TURNS_FOR_ANY_RING: f64 = 25.0;
/// The kernel's timers for samples are no shorter.
const SHORTEST_PERIOD_NS: u64 = 10_000;

impl Thread {
    /// Whether it switches so often that it is spared a lasting timer.
    pub(super) fn is_spared(&self, shared: &Shared) -> bool {
        !shared.is_fixed && self.turns_a_ms > MOST_TURNS_A_MS
    }

    /// How long it runs for each single sample. Until the ring is closed, each turn costs a little.
    pub(super) fn single_ns(&self, shared: &Shared) -> u64 {
        (2 * shared.interval).max((self.turns_a_ms * MS as f64) as u64)
    }

    /// A thread that switches often has a ring only for one sample at a time, which comes at a
    /// random moment within its next few turns. Asked of a blocked thread, that would always show
    /// the code that follows its waking.
    pub(super) fn tend_ring(&mut self, is_running: bool, process: &Process, shared: &mut Shared) {
        let mode = match self.is_spared(shared) {
            true => Mode::Single,
            false if self.may_run_python(process) => Mode::Waking,
            false => Mode::Quiet,
        };
        let (period, worth_ns) = match mode {
            Mode::Single => (
                2 * SHORTEST_PERIOD_NS + fastrand::u64(..=(4 * self.turn_ns).min(MS)),
                self.single_ns(shared),
            ),
            _ => (period_ns(mode, self.core_share, shared), WORTH_A_RING_NS),
        };
        // A thread may run Python only now and then.
        let fits = |its| its == mode || (its, mode) == (Mode::Waking, Mode::Quiet);
        if self.ring.as_ref().is_some_and(|ring| !fits(ring.mode)) {
            self.close_ring(shared);
        }
        let waited = self.unclaimed.descheduled.max(0) * i64::from(mode != Mode::Single);
        let is_due = self.ring.is_none() && self.unclaimed.running + waited > worth_ns as i64;
        if is_due && (is_running || mode != Mode::Single) {
            self.ring = self.open_ring(period, mode, process, shared);
        }
    }

    pub(super) fn may_have_ring(&self, shared: &Shared) -> bool {
        let is_cheap = self.turns_a_ms < MOST_TURNS_FOR_ANY_RING;
        (is_cheap || shared.is_fixed) && shared.spare_rings > 0 && !shared.is_perf_refused
    }

    fn open_ring(
        &mut self,
        period: u64,
        mode: Mode,
        process: &Process,
        shared: &mut Shared,
    ) -> Option<Ring> {
        if !self.may_have_ring(shared) || mode.is_once() && self.looked < self.rests_until {
            return None;
        }
        let least_period = 3 * shared.budget.interrupt_ns;
        let ring = Ring::open(self.task.thread, period, least_period, mode);
        let ring = ring.map_err(|error| refused(&error, &self.task, process, shared));
        let ring = ring.ok()?;
        shared.spare_rings -= 1;
        // To open, start and close a ring each interrupts a running thread, though briefly.
        self.interrupted_ns += shared.budget.price(1.0, 0);
        Some(ring)
    }

    pub(super) fn close_ring(&mut self, shared: &mut Shared) {
        let Some(ring) = self.ring.take() else { return };
        shared.spare_rings += 1;
        if ring.mode.is_once() {
            // Only this thread's samples become rarer for its misses, which find the caches warm.
            let misses = ring.misses();
            self.rests_until =
                self.looked + Budget::time_to_afford(misses * shared.budget.interrupt_ns);
            self.interrupted_ns += shared.budget.price(Mode::Single.interrupts(), 0);
        }
    }
}

/// A ring counts only the time on a core. With a part of one, a thread still gets a sample in each
/// interval, as far as it can afford the interrupts.
pub(super) fn period_ns(mode: Mode, core_share: f64, shared: &Shared) -> u64 {
    let affordable = Budget::time_to_afford(shared.budget.price(mode.interrupts(), 0));
    let wanted = (shared.interval as f64 * core_share) as u64;
    wanted.max(affordable).min(shared.interval)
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
    if Ring::open(0, shared.interval, 0, Mode::Single).is_ok() {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Writer;

    #[test]
    fn a_thread_that_switches_often_is_spared_unless_the_interval_is_fixed() {
        let (folder, pid) = (tempfile::tempdir().unwrap(), std::process::id());
        let mut thread = Thread::new(Task::new(pid, pid, false), 0, 0);
        thread.turns_a_ms = 2.0 * MOST_TURNS_FOR_ANY_RING;
        for is_fixed in [false, true] {
            let shared = Shared {
                files: Default::default(),
                writer: Writer::create(&folder.path().join(is_fixed.to_string()), None).unwrap(),
                budget: Budget::default(),
                interval: MS,
                is_fixed,
                spare_rings: 1,
                is_perf_refused: false,
            };
            assert_eq!(thread.is_spared(&shared), !is_fixed);
            assert_eq!(thread.may_have_ring(&shared), is_fixed);
        }
    }
}
