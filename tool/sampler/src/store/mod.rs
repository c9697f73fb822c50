//! The file of samples: [`MAGIC`], a version, and then records, each with its length.
//!
//! A record is a [`Record`] in postcard's encoding. Modules, names, stacks and threads are numbered
//! in the order of their records, and are written before their first use. A stack is one frame and
//! the stack of its caller. Readers skip later kinds of record and later fields, and a record that
//! is cut short ends the file, so it can be read while it is written.

mod read;
mod write;

pub use read::{ReadError, Samples};
pub use write::Writer;

use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::sync::Arc;
use wavemeter_recording::Module;

const MAGIC: &[u8; 8] = b"WMSAMPLE";
const VERSION: u32 = 1;
/// No file is larger.
pub const MAX_BYTES: u64 = 4 << 20;
/// No stack is deeper.
const MAX_DEPTH: usize = 256;

/// What a thread was doing. The order is part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    /// Ready to run, and waiting for a core.
    Descheduled,
    Sleep,
    File,
    Pipe,
    Socket,
    /// Waiting for a lock, a condition or another thread.
    Lock,
    /// Waiting for a child process.
    Child,
    #[serde(other)]
    Other,
}

impl State {
    /// As in JSON.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// `address` is in the terms of the module's ELF file, and lies within the instruction.
    Native { module: Arc<Module>, address: u64 },
    /// A Python frame. Its line is 0 if it has none.
    Script {
        file: Arc<str>,
        function: Arc<str>,
        line: u32,
    },
}

/// A stack of one file. The default is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StackId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub pid: u32,
    pub thread: u32,
    /// When the thread was seen, in nanoseconds of `CLOCK_MONOTONIC`.
    pub time: u64,
    /// How much of the thread's time this stands for.
    pub ns: u64,
    pub state: State,
    /// The thread is known to have been blocked here for all of the `ns` before `time`.
    pub is_steady: bool,
    pub stack: StackId,
}

/// What the samples of a process lack, and how to allow it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// `None` if it is true of every process.
    pub pid: Option<u32>,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
enum Record<'a> {
    Machine(&'a str),
    Note(Cow<'a, Note>),
    Module(Cow<'a, Module>),
    Name(&'a str),
    Stack(StackId, StoredFrame),
    Thread {
        pid: u32,
        thread: u32,
    },
    Sample {
        thread: u32,
        /// From the time of the sample before.
        step: i64,
        ns: u64,
        state: State,
        is_steady: bool,
        stack: StackId,
    },
    #[serde(other)]
    Later,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum StoredFrame {
    Native { module: u32, address: u64 },
    Script { file: u32, function: u32, line: u32 },
}
