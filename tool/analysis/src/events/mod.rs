//! What a run is made of. Times are nanoseconds of the first machine's `CLOCK_MONOTONIC`.

mod host_sample;
pub(crate) mod index;
pub(crate) mod join;
pub(crate) mod renaming;
mod source;
pub(crate) mod stacks;

pub use host_sample::HostSample;
pub use index::{Class, Index, KnownDevice, Subject, Variant};
pub(crate) use source::OpenFile;
pub use source::Source;

use crate::Span;
use std::borrow::Cow;
use wavemeter_metrics::{Output, Value};
use wavemeter_recording::{Class as CallClass, Dispatch, Edge, Traits};

/// A damaged count must not make sums overflow.
pub(crate) const MOST: u64 = 1 << 40;

/// One thing that happened. Only counter rows come from passes after the first, so replaying a
/// program does not multiply its calls.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The events up to the next [`Event::End`] are those of [`Context::source`].
    Begin,
    Command(&'a Command<'a>),
    /// So many commands that were counted, and have no record of their own.
    Untimed(&'a Command<'a>, u64),
    /// The totals of such commands whose records were written over, under `--max-size`.
    Discarded(&'a Command<'a>, &'a wavemeter_recording::Discarded),
    /// It comes after the commands that it made.
    Call(&'a Call<'a>),
    /// It comes where it began among its thread's events.
    Skipped(Skipped),
    /// It comes after its calls, and its start is on the run's clock.
    Tracing(wavemeter_recording::TracingTime),
    /// These come last in their process, in order of time.
    Memory(&'a Memory),
    Counters(&'a CounterRow<'a>),
    Sample(&'a Sample<'a>),
    /// These follow their process's records, in order of time.
    HostSample(&'a HostSample),
    Annotation(&'a Annotation<'a>),
    Pause(Pause),
    /// A command or call that reaches into a slice by time, or a change in memory before it. It is
    /// there for a picture of the slice, and counts in no table.
    Bordering(&'a Event<'a>),
    End,
}

/// What an event's numbers refer to.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub index: &'a Index,
    /// The process that the event happened in.
    pub source: &'a Source<'a>,
}

impl<'a> Context<'a> {
    /// The demangled name of a kernel, or the name of a kind of command.
    pub fn name(&self, subject: usize) -> &'a str {
        &self.index.subjects[subject].name
    }
}

/// What became of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// `duration` is on the device's own clock, as the runtime gave it.
    Timed {
        span: Span,
        duration: u64,
    },
    /// It ran, but its timestamps cannot be true.
    Impossible,
    Untimed,
    Failed(i32),
    Unfinished,
    Lost,
}

impl Status {
    pub fn duration(self) -> Option<u64> {
        match self {
            Self::Timed { duration, .. } => Some(duration),
            _ => None,
        }
    }

    pub fn ran(self) -> bool {
        matches!(self, Self::Timed { .. } | Self::Impossible | Self::Untimed)
    }
}

/// A kernel, copy or other command that the program enqueued.
#[derive(Clone, Copy, Debug)]
pub struct Command<'a> {
    /// In the numbers and the clock of its own process.
    pub raw: wavemeter_recording::Command,
    /// What it waited for, apart from the order of its own in-order queue.
    pub edges: &'a [Edge],
    /// Numbers the run's kernel launches from 1. 0 for other commands.
    pub id: u64,
    pub status: Status,
    /// A position in [`Index::subjects`].
    pub subject: usize,
    /// A position in [`Index::variants`].
    pub variant: usize,
    /// A position in [`Index::sites`].
    pub site: Option<usize>,
    /// A position in [`Index::devices`].
    pub device: Option<usize>,
    pub enqueued: Option<u64>,
    /// The end of the call that enqueued it.
    pub returned: Option<u64>,
    /// What a kernel's descriptor says that it needs.
    pub code: Option<wavemeter_metrics::Resources>,
}

impl Command<'_> {
    /// A copy that can be kept.
    pub fn without_edges(&self) -> Command<'static> {
        Command {
            edges: &[],
            ..*self
        }
    }
}

/// A call to OpenCL or HIP that has a record. [`Source::text`] gives its error's name and its note.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub raw: wavemeter_recording::Call,
    /// What it waited for, apart from its own command.
    pub edges: &'a [Edge],
    /// A position in [`Index::functions`].
    pub function: usize,
    /// What this call's time went to. It is its function's class, unless it compiled or uploaded.
    pub class: CallClass,
    pub span: Span,
    pub site: Option<usize>,
    pub device: Option<usize>,
}

impl Call<'_> {
    /// A copy that can be kept.
    pub fn without_edges(&self) -> Call<'static> {
        Call {
            edges: &[],
            ..*self
        }
    }

    pub fn has(&self, traits: Traits) -> bool {
        self.raw.detail.traits.has(traits)
    }
}

/// An interval in which a thread's commands and short waits were only counted. Calls that allocate,
/// create or fail still have their records in it.
#[derive(Clone, Copy, Debug)]
pub struct Skipped {
    pub thread: u32,
    pub span: Span,
    pub commands: u64,
    /// The time in the calls that have no record, the waits included.
    pub call_ns: u64,
    pub waits: u64,
    pub wait_ns: u64,
    /// The time in wavemeter's own code.
    pub tracing_ns: u64,
}

/// A change in the device memory of one process.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub change: Change,
    pub time: u64,
    pub bytes: u64,
    /// What the process has on this device afterwards.
    pub in_use: u64,
    /// The time of the call that made the change.
    pub call_ns: u64,
    /// These two are the allocation's.
    pub device: Option<usize>,
    pub site: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Allocated,
    Freed,
    /// It was never freed. These follow all other changes, and have their allocation's time.
    Left,
}

/// What identifies a launch. Values from later passes are shown under the first pass's.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// That of its command, or else one that no command has.
    pub id: u64,
    pub index: u64,
    pub correlation: u64,
    pub pid: u32,
    pub thread: u32,
    pub span: Option<Span>,
}

/// One launch's counter values.
pub struct CounterRow<'a> {
    pub dispatch: &'a Dispatch<'a>,
    /// The command of this pass that was measured. There is none for a launch that bypassed OpenCL
    /// and HIP, or whose command was not recorded.
    pub command: Option<Command<'static>>,
    pub launch: Launch,
    pub subject: usize,
    pub variant: usize,
    pub device: Option<usize>,
    pub code: Option<wavemeter_metrics::Resources>,
    pub values: &'a [(&'a Output, Value)],
}

/// What a device's counters gained over a stretch of time, whatever ran in it.
pub struct Sample<'a> {
    pub device: Option<usize>,
    pub span: Span,
    pub values: &'a [(&'a Output, Value)],
}

/// A mark or a range that the program made.
#[derive(Clone, Debug)]
pub struct Annotation<'a> {
    pub text: Cow<'a, str>,
    /// A position in [`Index::annotations`].
    pub name: usize,
    pub thread: u32,
    pub start: u64,
    pub extent: Extent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Mark,
    /// Never before the start.
    Until(u64),
    /// A range that was never closed.
    Open,
}

/// Recording stopped or went on.
#[derive(Clone, Copy, Debug)]
pub struct Pause {
    pub paused: bool,
    /// 0 for the whole process.
    pub thread: u32,
    pub time: u64,
}
