//! What lies on the line. Each is sorted by its start, and kept small: there may be millions.

use super::Cause;
use serde::{Deserialize, Serialize};

/// A command while it runs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Work {
    pub ns: u64,
    pub device: u32,
    pub subject: u32,
    pub site: Option<u32>,
    pub kind: WorkKind,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum WorkKind {
    Kernel,
    Copy,
    /// With its bytes.
    TinyCopy(u16),
    Fill,
}

/// Something that a thread did, for `ns`. Threads are numbered across the run.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Step {
    pub ns: u64,
    pub thread: u32,
    pub kind: StepKind,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum StepKind {
    /// The call that launched a kernel, which then ran for this long.
    Launch {
        subject: u32,
        device_ns: u64,
    },
    Copy {
        device_ns: u64,
    },
    Call(Cause),
    /// A call that waited for commands.
    Wait {
        cause: Cause,
        function: u32,
        site: Option<u32>,
    },
    /// A kernel's first launch was ready, and did not start.
    Late,
    /// The program set a user event, which a late launch may have been waiting for.
    Release,
    Range {
        name: u32,
    },
    /// A thread or a process paused or resumed its recording.
    Switch {
        /// The thread has paused itself alone.
        holds: bool,
    },
    Paused,
    Recording,
}
