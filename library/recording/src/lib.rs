//! The on-disk format, its writer and its reader.
//!
//! - **A record is safe when its call returns.** Each process maps pre-allocated chunks of its own
//!   file, so nothing needs flushing: there is no daemon, thread or signal handler.
//! - **A command is written when it is enqueued** and finished in place. Whatever kills the
//!   process, the file names what was in flight.
//! - **The ledger has two sides.** Each thread counts its enqueues apart from their records.
//! - **A launch is 48 bytes**, with one event in its wait list or none. Kind, name, queue and geometry are interned as a [`Shape`].
//! - **Threads do not meet.** Each appends to its own lane; in steady state there is no allocation
//!   and no process-wide lock for a record. Chunks are unmapped once their commands are finished.
//! - **The writer never fails its caller.** What does not fit is counted in the header.
//! - **Raw values only.** Clocks are converted, names demangled and formulas evaluated on reading.
//! - **The format grows.** Every chunk and record states its length, and readers skip unknown ones.
//!
//! Nothing in the writer calls [`reader`], so the linker leaves it out of the injected library.

mod calls;
mod clock;
pub mod cpython;
mod demangle;
pub mod folder;
mod format;
mod job;
mod manifest;
pub mod notice;
pub mod plan;
pub mod reader;
mod records;
mod roomy;
pub mod secrets;
pub mod sharing;
mod sites;
mod stderr;
pub mod switch;
pub mod timetable;
pub mod variables;
mod writer;
mod writers;

pub use calls::*;
pub use clock::{BootTime, Clock, ClockPair, DeviceTime, HostTime, unix_ns};
pub use demangle::{decode_name, demangle};
pub use job::{Job, Rank, host_name};
pub use manifest::{Exit, Manifest, Pass};
pub use records::*;
pub use roomy::with_room;
pub use sites::{Module, Site};
pub use stderr::{remember_stderr, say, say_now};
pub use wavemeter_activity::Kind;
pub use writer::{
    CallEnd, CallTally, OpenRange, OpenSkip, Recorder, Slot, ThreadTally, UntimedTally,
};
pub use writers::{has_file_of, is_being_written};

/// The cause and the remedy of an `errno` from growing a recording.
pub fn explain_write_error(code: i32) -> String {
    match code {
        libc::ENOSPC | libc::EDQUOT => {
            "the disk or quota is full; free some space or choose another directory with -d".into()
        }
        libc::EFBIG => "it has reached the file size limit; raise that with `ulimit -f`".into(),
        libc::EMFILE | libc::ENFILE => "too many files are open; raise `ulimit -n`".into(),
        libc::ENOENT | libc::ESTALE => "it was deleted while the program ran".into(),
        code => std::io::Error::from_raw_os_error(code).to_string(),
    }
}
