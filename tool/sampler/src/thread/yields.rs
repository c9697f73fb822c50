//! Finds where a thread yields, with a breakpoint. Neither `/proc` nor a timer would, as it hardly
//! runs there.

use super::Thread;
use crate::perf::{Mode, Ring};
use crate::process::{Process, Shared};
use crate::waits::Waits;
use crate::{Frame, MS, State};

/// A breakpoint on `sched_yield` is given up when it has not been reached for this long.
const TRAP_PATIENCE_NS: u64 = 1000 * MS;

pub struct Trap {
    pub ring: Ring,
    /// When it was set or last reached, and the frames of the latter.
    time: u64,
    frames: Option<Vec<Frame>>,
    is_set: bool,
}

impl Thread {
    /// The first yield after each tick stands for those until the next.
    pub(super) fn follow_yields(
        &mut self,
        is_tick: bool,
        process: &mut Process,
        shared: &mut Shared,
    ) {
        let Some(mut trap) = self.trap.take() else {
            if is_tick && self.unclaimed.yielded.ns > shared.interval / 4 {
                self.set_trap(process, shared);
            }
            return;
        };
        if let Some(snapshot) = trap.ring.take().pop() {
            let native = Some((snapshot.registers, snapshot.stack()));
            trap.frames = Some(process.frames(&self.task, native, self.looked, shared));
            (trap.time, trap.is_set) = (self.looked, false);
            self.interrupted_ns += shared.budget.price(trap.ring.mode.interrupts(), 0);
        }
        if let Some(frames) = trap.frames.as_ref().filter(|_| is_tick) {
            let Waits { ns, time } = std::mem::take(&mut self.unclaimed.yielded);
            self.store(time, ns as i64, State::Descheduled, frames, shared);
            trap.is_set = trap.is_set || trap.ring.start().is_ok();
        } else if is_tick {
            self.deny_yields();
        }
        if self.looked - trap.time < TRAP_PATIENCE_NS {
            self.trap = Some(trap);
        } else {
            shared.spare_rings += 1;
        }
    }

    fn set_trap(&mut self, process: &mut Process, shared: &mut Shared) {
        let address = process.yield_function(&self.task, shared);
        let address = address.filter(|_| shared.spare_rings > 0);
        match address.map(|it| Ring::open(self.task.thread, 1, 1, Mode::At(it))) {
            Some(Ok(ring)) => {
                shared.spare_rings -= 1;
                self.trap = Some(Trap {
                    ring,
                    time: self.looked,
                    frames: None,
                    is_set: true,
                });
            }
            _ => self.deny_yields(),
        }
    }

    /// Its turns were short because others cut them short.
    fn deny_yields(&mut self) {
        self.unclaimed.descheduled += std::mem::take(&mut self.unclaimed.yielded).ns as i64;
    }
}
