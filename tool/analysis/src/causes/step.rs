//! What the collector hands to the walk: steps that are sorted by time, and facts that hold
//! throughout. Threads, queues and processes are numbered across the run.

use super::mpi::Sampled;
use crate::report::Coverage;
use crate::{HostSample, Span};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::num::NonZeroU64;
use wavemeter_recording::TimingCost;

/// Something that a thread did. Steps are kept small: there may be many millions.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Step {
    pub thread: u32,
    pub action: Action,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Action {
    /// What the thread's next command or call waits for.
    Edge(Target),
    Enqueue(Enqueue),
    /// The call of that command also waits for the edges since.
    Await,
    /// A call that is not part of an [`Action::Enqueue`]. `id` is that of its commands, if any.
    Call {
        group: u32,
        ns: u64,
        id: u64,
    },
    /// The thread set the user event with this id.
    Signal(u64),
    /// The runtime began an event's callback, which may be what wakes one of the program's threads.
    Callback,
    Skip(Skip),
    /// Our code takes `each_ns` of the thread's next `calls`, and `outside_ns` of the time before them.
    Tracing {
        calls: u32,
        each_ns: u64,
        outside_ns: u64,
    },
    /// For so long, nothing of the thread's process is known.
    Blind(u64, Coverage),
    /// With whether the thread was in MPI.
    Sample(HostSample, bool),
    OpenRange(u32),
    CloseRange(u32),
    /// The thread has finished something that another may be waiting for.
    Release,
    /// The same, and it was the thread's last step.
    End,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Target {
    /// The commands, or the user event, with this id.
    Command(u64),
    /// The same, but the program did not ask for it.
    Implicit(u64),
    /// All that is on this queue.
    Queue(u32),
    /// In a recording without edges: whatever ended while the thread waited.
    Unrecorded,
}

/// An interval in which a thread's launches were only counted.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Skip {
    pub ns: u64,
    pub commands: u64,
    pub waits: u64,
    /// The parts of it in our code, in waits, and in other calls.
    pub tracing_ns: u64,
    pub wait_ns: u64,
    pub call_ns: u64,
}

/// A command, with the call that made it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Enqueue {
    pub group: u32,
    pub variant: u32,
    pub queue: u32,
    pub id: u64,
    pub call_ns: u64,
    /// From the start of the call to the start of the command.
    pub delay_ns: u64,
    pub ns: u64,
    /// [`Coverage::Complete`] if it has times.
    pub coverage: Coverage,
    /// The runtime may have had to compile its kernel first.
    pub is_first: bool,
    pub is_barrier: bool,
    /// It is a kernel with fewer groups than its CPU device has cores, so others fit beside it.
    pub leaves_room: bool,
}

#[derive(Clone, Copy, Default)]
pub struct ThreadFacts {
    pub process: usize,
    /// Nothing that it did led to a command, so the run is taken not to have waited for it.
    pub is_bystander: bool,
    /// Its samples outside calls, between its process's first command and last.
    pub sampled: Sampled,
}

#[derive(Clone, Copy)]
pub struct QueueFacts {
    pub device: Option<usize>,
    pub is_out_of_order: bool,
}

#[derive(Default)]
pub struct ProcessFacts {
    pub rank: Option<u32>,
    /// The nearest of its ancestors that has a recording.
    pub parent: Option<usize>,
    /// The devices that it gave work to.
    pub devices: Vec<usize>,
    pub queues: Vec<u32>,
    /// From its start to its last record.
    pub life: Span,
    /// From the call of its first command to the end of its last.
    pub working: Option<Span>,
    pub main_thread: u32,
    /// It had started up before the analysed interval.
    pub was_running: bool,
    /// False for a trace of commands alone.
    pub has_enqueue_times: bool,
    /// Some of its commands have no record at all.
    pub has_dropped: bool,
    /// Whether any edge names a command, so that recent commands must be remembered.
    pub names_commands: bool,
    pub has_skips: bool,
    /// When each user event was set, and by which thread.
    pub signals: FxHashMap<u64, (u64, u32)>,
    /// Where its commands are not known, so that its own code cannot be blamed. Sorted.
    pub blind: Vec<Span>,
    /// The event callbacks that were slow enough to delay a launch. Sorted.
    pub callbacks: Vec<Span>,
}

/// What is usual on one device. A what-if needs these where the run itself did not have to wait.
#[derive(Clone, Copy, Default)]
pub struct DeviceFacts {
    /// From a call to its command's start, on an empty queue.
    pub latency_ns: u64,
    /// From one command's end to the start of the next, if that was already there. The next is a
    /// kernel in the second: a GPU takes longer to hand over to a copy engine.
    pub gaps_ns: [u64; 2],
    /// A call that enqueues a command and does not wait.
    pub call_ns: u64,
    /// One of the quickest of them, which did not queue for the driver.
    pub quickest_call_ns: u64,
    pub timing: TimingCost,
    /// Of a CPU device, which shares them with the host.
    pub cores: Option<NonZeroU64>,
}

impl DeviceFacts {
    /// What the device loses while the host spends `tracing_ns` among launches. Nothing hides behind
    /// a CPU device, whose threads share their cores and the runtime's locks with the host.
    pub fn loses_to_host(&self, tracing_ns: u64) -> u64 {
        self.cores.map_or(0, |_| tracing_ns)
    }
}

#[derive(Default)]
pub struct Facts {
    pub threads: Vec<ThreadFacts>,
    pub queues: Vec<QueueFacts>,
    pub processes: Vec<ProcessFacts>,
    pub devices: Vec<DeviceFacts>,
    /// By subject: whether it is a kernel that communicates between ranks.
    pub collectives: Vec<bool>,
    /// Counting ran the kernels one at a time.
    pub is_serialized: bool,
}

/// How much of `span` lies in `spans`, which are sorted and do not overlap.
#[inline]
pub fn overlap(spans: &[Span], span: Span) -> u64 {
    let later = &spans[spans.partition_point(|it| it.end <= span.start)..];
    let touching = later.iter().take_while(|it| it.start < span.end);
    touching.map(|it| it.within(span).length()).sum()
}
