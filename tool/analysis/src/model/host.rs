//! The parts of the report that say what the host did: its time, its calls and its allocations.

use crate::{Site, Span};
use serde::Serialize;

/// Where the time went. `device_busy_ns` and the parts of `idle_ns` add up to `wall_ns`.
#[derive(Clone, Debug, Serialize)]
pub struct Time {
    /// From the start of the first rank to the end of the last.
    pub wall_ns: u64,
    /// At least one device was running a kernel or a copy.
    pub device_busy_ns: u64,
    /// Null for a recording without calls.
    pub idle_ns: Option<Idle>,
    /// The part of the idle time in `program` for which recording was paused.
    pub paused_ns: u64,
    /// Some launches were not timed, so the busy time is an estimate.
    pub estimated: bool,
    /// An estimate of the idle time that timing the commands caused.
    pub tracing_ns: u64,
    #[serde(skip)]
    pub window: Span,
}

impl Time {
    /// The time that findings are about.
    pub fn watched_ns(&self) -> u64 {
        self.wall_ns - self.paused_ns
    }
}

/// The time in which no device was at work, by the call that a thread was in.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Idle {
    /// Before the first call, and in those that find devices and make contexts and queues.
    pub startup: u64,
    pub build: u64,
    pub allocation: u64,
    pub transfer: u64,
    pub launch: u64,
    pub wait: u64,
    pub other_calls: u64,
    /// In no call.
    pub program: u64,
}

impl Idle {
    /// Each part with its key in JSON, and a description.
    pub fn parts(&self) -> [(&'static str, &'static str, u64); 8] {
        [
            ("startup", "starting up", self.startup),
            ("build", "building kernels", self.build),
            ("allocation", "allocating and freeing", self.allocation),
            ("transfer", "in copy calls", self.transfer),
            ("launch", "in launch calls", self.launch),
            ("wait", "in wait calls", self.wait),
            ("other_calls", "in other calls", self.other_calls),
            ("program", "in the program's own code", self.program),
        ]
    }
}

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
    pub count: u64,
    pub total_ns: u64,
    pub site: Option<Site>,
    /// The first of them.
    #[serde(skip)]
    pub span: Span,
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

/// Device memory, over all devices and processes.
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
