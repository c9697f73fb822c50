//! The parts of the report that say what the host did: its calls and its allocations.

use super::Quantity;
use crate::{Site, Span};
use serde::Serialize;

/// The calls of one function, over all threads.
#[derive(Debug, Serialize)]
pub struct CallTotals {
    pub name: String,
    pub calls: u64,
    pub total_ns: u64,
    pub errors: u64,
    /// Under `--overhead` only some of the calls were clocked, so `total_ns` is an estimate.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

impl CallTotals {
    pub fn total(&self) -> Quantity {
        Quantity::estimated_if(self.estimated, self.total_ns)
    }

    pub fn mean(&self) -> Quantity {
        Quantity::estimated_if(self.estimated, self.total_ns / self.calls.max(1))
    }
}

/// The calls of one function from one site that failed with one error.
#[derive(Debug, Serialize)]
pub struct FailedCalls {
    pub name: String,
    pub status: i32,
    /// The API's name for `status`.
    pub error: String,
    /// More about the first of them, such as a build log's first error.
    pub note: Option<String>,
    /// They asked about something optional.
    pub probe: bool,
    /// Each time, the program tried again there until it succeeded.
    pub retried: bool,
    pub count: u64,
    pub total_ns: u64,
    pub site: Option<Site>,
    /// The first of them.
    #[serde(skip)]
    pub span: Span,
}

impl FailedCalls {
    /// Whether they were refused for being given an object that does not exist.
    pub fn lacks_object(&self) -> bool {
        const OBJECTS: [&str; 10] = [
            "PLATFORM",
            "DEVICE",
            "CONTEXT",
            "COMMAND_QUEUE",
            "MEM_OBJECT",
            "PROGRAM",
            "PROGRAM_EXECUTABLE",
            "KERNEL",
            "KERNEL_ARGS",
            "EVENT",
        ];
        match self.error.strip_prefix("CL_INVALID_") {
            Some(object) => OBJECTS.contains(&object),
            None => matches!(
                &*self.error,
                "hipErrorInvalidHandle" | "hipErrorInvalidResourceHandle"
            ),
        }
    }

    /// Whether their function finds or makes an object that later calls need.
    pub fn makes_object(&self) -> bool {
        const VERBS: [&str; 8] = [
            "IDs",
            "Create",
            "Build",
            "Compile",
            "Link",
            "Load",
            "GetFunction",
            "lloc",
        ];
        VERBS.iter().any(|verb| self.name.contains(verb))
    }
}

/// The call that a thread was in when its process crashed, was killed, or was last seen.
#[derive(Debug, Serialize)]
pub struct OpenCall {
    pub name: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub thread: u32,
    pub thread_name: Option<String>,
    /// How long before the end of the run it began.
    pub before_end_ns: Option<u64>,
    pub site: Option<Site>,
}

/// Device memory. A peak is that of the fullest device, and what was left is summed over all.
#[derive(Debug, Serialize)]
pub struct Memory {
    /// Why allocations and frees may be missing. Peaks are then lower bounds, and what was left
    /// at exit is null.
    pub incomplete: Option<&'static str>,
    /// Null if that bound would be 0.
    pub peak_bytes: Option<u64>,
    pub live_at_exit_bytes: Option<u64>,
    /// The highest peak first.
    pub sites: Vec<MemorySite>,
}

impl Memory {
    /// `bytes` as the peak of the whole or of a part.
    pub fn peak(&self, bytes: Option<u64>) -> Quantity {
        match (bytes, self.incomplete) {
            (Some(bytes), cause) => Quantity::at_least_if(cause.is_some(), bytes),
            (None, cause) => Quantity::Unknown(cause.unwrap_or_default()),
        }
    }
}

/// What was allocated at one call site.
#[derive(Debug, Default, Serialize)]
pub struct MemorySite {
    #[serde(skip)]
    pub(crate) id: Option<usize>,
    pub site: Option<Site>,
    pub allocations: u64,
    pub bytes: u64,
    pub peak_bytes: u64,
    pub live_at_exit: Option<u64>,
    pub live_at_exit_bytes: Option<u64>,
}
