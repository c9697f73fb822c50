//! Finds where a thread yields, with a breakpoint. Neither `/proc` nor a timer would, as it hardly
//! runs there.

use super::Thread;
use crate::perf::{Mode, Ring};
use crate::process::{Process, Shared};
use crate::waits::Waits;
use crate::{Frame, MS, State};

/// A breakpoint on `sched_yield` is given up when it has not been reached for this long.
const PATIENCE_NS: u64 = 1000 * MS;

#[derive(Default)]
pub struct Trap {
    /// Each is used once, as some kernels cannot start a spent breakpoint again.
    pub ring: Option<Ring>,
    /// When it was set, and how many turns the thread had had by then.
    time: u64,
    turns: Option<u64>,
    /// Where it was last reached, while the thread may still be yielding there.
    frames: Option<Vec<Frame>>,
}

impl Thread {
    /// The first yield after each tick stands for those until the next.
    pub(super) fn follow_yields(
        &mut self,
        is_tick: bool,
        process: &mut Process,
        shared: &mut Shared,
    ) {
        if let Some(snapshot) = self.trap.ring.as_mut().and_then(|it| it.take().pop()) {
            let native = Some((snapshot.registers, snapshot.stack()));
            self.trap.frames = Some(process.frames(&self.task, native, self.looked, shared));
            self.clear_trap(shared);
        }
        if !is_tick {
            return;
        }
        let turns = self.accounts.map(|it| it.turns);
        if let Some(frames) = self.trap.frames.take() {
            let Waits { ns, time } = std::mem::take(&mut self.unclaimed.yielded);
            self.store(time, ns as i64, State::Descheduled, &frames, shared);
            if self.trap.ring.is_none() {
                self.set_trap(process, shared);
            }
            // Until its next turn, it is still in the last of those yields.
            self.trap.frames =
                (self.trap.ring.is_some() && turns == self.trap.turns).then_some(frames);
        } else if self.trap.ring.is_some() {
            self.deny_yields();
        } else if self.unclaimed.yielded.ns > shared.interval / 4 {
            self.set_trap(process, shared);
        }
        if self.looked - self.trap.time > PATIENCE_NS {
            self.clear_trap(shared);
        }
    }

    fn set_trap(&mut self, process: &mut Process, shared: &mut Shared) {
        let address = process.yield_function(&self.task, shared);
        let mode = address.filter(|_| shared.spare_rings > 0).map(Mode::At);
        self.trap.ring = mode.and_then(|it| Ring::open(self.task.thread, 1, 1, it).ok());
        (self.trap.time, self.trap.turns) = (self.looked, self.accounts.map(|it| it.turns));
        match &self.trap.ring {
            Some(ring) => {
                shared.spare_rings -= 1;
                self.interrupted_ns += shared.budget.price(ring.mode.interrupts(), 0);
            }
            None => self.deny_yields(),
        }
    }

    pub(super) fn clear_trap(&mut self, shared: &mut Shared) {
        shared.spare_rings += usize::from(self.trap.ring.take().is_some());
    }

    /// Its turns were short because others cut them short.
    fn deny_yields(&mut self) {
        self.unclaimed.descheduled += std::mem::take(&mut self.unclaimed.yielded).ns as i64;
    }
}
