//! Keeps ROCr's event thread asleep while queues are intercepted.
//!
//! That thread waits on a driver event for each intercepted queue's doorbell. ROCr 6.4 forgets how
//! often such an event has fired, so one that has ever fired ends every wait at once, and the
//! thread spins for good (ROCm/rocm-systems, pull request 7425). A new signal gets the event of the
//! last one destroyed, so we keep unused signals and destroy one just before each queue is made.

use wavemeter_hsa::{AgentCache, Signal};
use wavemeter_locks::{Mutex, rank};

/// ROCclr makes four hardware queues for each priority that a program uses.
const QUEUES_PER_GPU: usize = 8;

/// Made at the first queue, when ROCr has few used events to hand out, and those go first.
#[derive(Default)]
pub struct UnfiredEvents(Mutex<rank::UnfiredEvents, Option<Vec<Signal>>>);

impl UnfiredEvents {
    /// Without one the queue still works, so a failure is not worth a warning.
    pub fn offer_one(&self, agents: &AgentCache) {
        let mut signals = self.0.lock();
        let signals = signals.get_or_insert_with(|| {
            let wanted = QUEUES_PER_GPU * agents.gpus().len();
            let create = |_| Signal::new(agents.runtime(), 0).ok();
            (0..wanted).map_while(create).collect()
        });
        signals.pop();
    }

    pub fn release(&self) {
        *self.0.lock() = Some(Vec::new());
    }
}
