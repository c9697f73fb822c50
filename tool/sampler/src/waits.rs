//! Finds where a thread waits for a core when it gives the core away, by yielding or by blocking.
//!
//! A thread is preempted where it spends its CPU time, so those waits go with its samples of
//! running. But one that yields on a busy machine waits long where it hardly runs. `/proc` gives no
//! stack for it, so the kernel is asked for a sample just after it has a core again.

use crate::Frame;
use crate::blocked::Accounts;
use crate::perf::{Ring, Snapshot};

/// The scheduler lets a thread run for longer than this before another has its turn.
const SHORT_TURN_NS: u64 = 700_000;
/// With turns like these, a thread does nothing but give way.
const EMPTY_TURN_NS: u64 = 100_000;
/// A shorter wait is one for the sampler, or for a partner on the same core.
const LONG_WAIT_NS: u64 = 300_000;

/// Whether the waits in this change of a thread's accounts are mostly of its own making.
pub fn gives_way(change: Accounts) -> bool {
    change.running_ns < change.turns * SHORT_TURN_NS
        && change.descheduled_ns > change.turns * LONG_WAIT_NS
}

#[derive(Default)]
pub struct Waits {
    /// Those that no sample stands for yet.
    pub ns: i64,
    pub question: Option<Question>,
    /// When and where the thread was last seen to give way, unless it has stopped since.
    pub latest: Option<(u64, Vec<Frame>)>,
}

/// Where is the thread that was ready to run at `time`?
pub struct Question {
    pub ring: Ring,
    pub time: u64,
    /// Python's frames, which stand still while it waits.
    pub script: Vec<Frame>,
}

pub enum Answer {
    NotYet,
    /// It had a core after all.
    NotWaiting,
    At(Snapshot),
    /// It was giving way, in native code that could not be seen.
    Unseen,
}

impl Question {
    /// `change` is that of its accounts since the last look.
    pub fn answer(&mut self, change: Accounts, is_overdue: bool) -> Answer {
        let has_moved_on = change.running_ns > change.turns * EMPTY_TURN_NS;
        match (self.ring.take().pop(), self.ring.turns) {
            (None, _) if !has_moved_on && !is_overdue => Answer::NotYet,
            (Some(it), _) if it.time < self.time + LONG_WAIT_NS => Answer::NotWaiting,
            (_, 0) if has_moved_on => Answer::NotWaiting,
            // After more turns than one, the sample may be of whatever came next.
            (Some(it), turns) if turns == 1 || !has_moved_on => Answer::At(it),
            _ => Answer::Unseen,
        }
    }
}
