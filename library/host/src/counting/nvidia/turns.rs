//! How a command asks for its turn on a GPU. A marker goes ahead of it and tells when it could
//! start, and a user event, its gate, holds it until the [worker](super::worker) lets it go.
//!
//! The program's calls stay asynchronous, so a command that waits for the program holds up no other.

use super::worker::Work;
use std::time::Duration;
use wavemeter_locks::{Condvar, Mutex, rank};
use wavemeter_opencl::sys::{CL_COMPLETE, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE};
use wavemeter_opencl::{self as cl, Event, Owned, Queue, kind};

/// Each held command makes NVIDIA's next enqueue slower: a thousand of them take 8 s to enqueue.
const MOST_HELD: usize = 16;
/// The longest that a call is delayed, so that the delay can never be a deadlock.
const LONGEST_DELAY: Duration = Duration::from_millis(100);
/// How long an exit waits for the worker.
const EXIT_LIMIT: Duration = Duration::from_secs(3);

/// Opens when dropped, so that no failure of ours leaves a command waiting.
pub struct Gate(Owned<kind::Event>);

impl Drop for Gate {
    fn drop(&mut self) {
        let _ = self.0.get().set_status(CL_COMPLETE);
    }
}

pub enum Message {
    /// A command is about to be enqueued.
    Held {
        id: u64,
        /// It could start once these have ended.
        awaited: Vec<Owned<kind::Event>>,
        gate: Gate,
        /// The call may not return before the command has run, as with any transfer.
        may_block: bool,
    },
    /// Its call has returned. There is no event if it failed.
    Made {
        id: u64,
        event: Option<Owned<kind::Event>>,
        work: Work,
    },
}

#[derive(Default)]
pub struct GpuTurns {
    state: Mutex<rank::NvidiaTurns, State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    inbox: Vec<Message>,
    next_id: u64,
    held: usize,
    /// Every held command waits for the program.
    stalled: bool,
    /// The queues on which a marker is not yet followed by its command.
    entering: Vec<usize>,
    closed: bool,
    ended: bool,
}

/// A command between its marker and the return of its call.
pub struct Entry {
    turns: &'static GpuTurns,
    id: u64,
    queue: usize,
    /// The program's wait list, and the gate.
    waits: Vec<Owned<kind::Event>>,
    outcome: (Option<Owned<kind::Event>>, Work),
}

impl GpuTurns {
    /// `None` if the command is not held: the worker has ended, or the runtime refuses our marker.
    pub fn enter(
        &'static self,
        queue: Queue<'_>,
        waits: &[Event<'_>],
        may_block: bool,
    ) -> Option<Entry> {
        // A bad wait list is left for the runtime to refuse.
        let waits = Vec::from_iter(waits.iter().map(|event| event.retain()));
        if waits.iter().any(|event| event.get().is_null()) {
            return None;
        }
        let mut entry = {
            let mut state = self.state.lock();
            // Another thread's command must not come between a marker and its own.
            self.changed.wait_while(&mut state, LONGEST_DELAY, |state| {
                let crowded = state.held >= MOST_HELD && !state.stalled;
                !state.closed && (crowded || state.entering.contains(&queue.id()))
            });
            if state.closed {
                return None;
            }
            state.entering.push(queue.id());
            state.next_id += 1;
            let (id, outcome) = (state.next_id, (None, Work::Shared));
            Entry {
                turns: self,
                id,
                queue: queue.id(),
                waits,
                outcome,
            }
        };
        let gate = Gate(queue.context().ok()?.create_user_event().ok()?);
        let awaited = entry
            .waits
            .iter()
            .cloned()
            .chain([arrival(queue).ok()?])
            .collect();
        entry.waits.push(gate.0.clone());
        self.send(Message::Held {
            id: entry.id,
            awaited,
            gate,
            may_block,
        });
        Some(entry)
    }

    fn send(&self, message: Message) {
        let mut state = self.state.lock();
        if state.ended {
            // The message releases events, which may run the program's callbacks.
            return drop(state);
        }
        state.held += usize::from(matches!(message, Message::Held { .. }));
        state.stalled = false;
        state.inbox.push(message);
        self.changed.notify_all();
    }

    /// For the worker: says how it stands, and waits up to `limit` for news.
    pub fn receive(&self, held: usize, stalled: bool, limit: Duration) -> Vec<Message> {
        let mut state = self.state.lock();
        if state.inbox.is_empty() && (state.held, state.stalled) != (held, stalled) {
            (state.held, state.stalled) = (held, stalled);
            self.changed.notify_all();
        }
        let was_closed = state.closed;
        self.changed.wait_while(&mut state, limit, |state| {
            state.inbox.is_empty() && state.closed == was_closed
        });
        std::mem::take(&mut state.inbox)
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// From now on no command is held. The worker finishes what can run, and ends.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify_all();
    }

    /// For the worker, as its last act.
    pub fn end(&self) {
        let mut state = self.state.lock();
        (state.closed, state.ended) = (true, true);
        let unread = std::mem::take(&mut state.inbox);
        drop(state);
        drop(unread);
        self.changed.notify_all();
    }

    /// At exit. A program that has waited for its last kernel is just ahead of our reading.
    pub fn finish(&self) {
        self.close();
        self.changed
            .wait_while(&mut self.state.lock(), EXIT_LIMIT, |state| !state.ended);
    }
}

/// A marker that ends when the queue's order would let the next command start. It leaves the wait
/// list out, so that nothing of a refused command stays in the queue.
fn arrival(queue: Queue<'_>) -> cl::Result<Owned<kind::Event>> {
    let marker = if queue.properties()? & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0 {
        queue.marker(&[])?
    } else {
        // With a wait list, a marker follows only the barriers before it.
        let done = queue.context()?.create_user_event()?;
        done.get().set_status(CL_COMPLETE)?;
        queue.marker(&[done.get()])?
    };
    queue.flush().map(|()| marker)
}

impl Entry {
    pub fn waits(&self) -> &[Event<'_>] {
        Owned::as_handles(&self.waits)
    }

    /// If this is not called, the command was refused.
    pub fn made(mut self, queue: Queue<'_>, event: Event<'_>, work: Work) {
        let _ = queue.flush();
        self.outcome = (Some(event.retain()), work);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let mut state = self.turns.state.lock();
        let position = state.entering.iter().position(|&queue| queue == self.queue);
        position.map(|position| state.entering.swap_remove(position));
        drop(state);
        let (event, work) = std::mem::replace(&mut self.outcome, (None, Work::Shared));
        self.turns.send(Message::Made {
            id: self.id,
            event,
            work,
        });
    }
}
