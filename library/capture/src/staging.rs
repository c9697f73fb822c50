//! The files of the directory that [`VARIABLE`] names. They last for one `wavemeter capture`.

use crate::{Capture, Program};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const VARIABLE: &str = "WAVEMETER_CAPTURE";
/// A [`Request`]. Without one, the library only keeps sources.
pub const REQUEST: &str = "request.json";
/// Sources and binaries, named by their hash, and the [`Recipe`] of each binary that the program
/// has read out. A program that caches binaries may see its source only in its first run.
pub const PROGRAMS: &str = "programs";
/// The process that creates this directory is the one that captures. It puts the memory there.
pub const LAUNCH: &str = "launch";
/// An [`Answer`], which is written last.
pub const ANSWER: &str = "answer.json";

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// A regular expression.
    pub kernel: String,
    /// From 1, among a process's launches of the kernels that match.
    pub launch: u64,
    /// The most bytes that the arguments may reach.
    pub max_size: u64,
}

/// The launch, or why it cannot be replayed.
pub type Answer = Result<Staged, String>;

#[derive(Serialize, Deserialize)]
pub struct Staged {
    /// Without its program, and without what only a compiler or the recording can tell.
    pub capture: Capture,
    pub recipe: Recipe,
    /// The program is known to have variables at program scope.
    pub has_variables: bool,
    /// How long saving the launch held its queue up.
    pub delay_ns: u64,
    /// The CPU time of the thread that enqueued it, from then until its outputs were read.
    pub computed_ns: u64,
    /// As in [`crate::Pace`].
    pub has_new_images: bool,
}

/// How a program was built. Its files are in [`PROGRAMS`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Recipe {
    pub program: Program,
    /// The headers that were given to `clCompileProgram`: the name to include, and the file.
    pub named_headers: Vec<(String, String)>,
    /// The working directory of the build.
    pub directory: PathBuf,
}
