//! Where in the program something happened, as raw addresses. Reports turn them into lines.

use crate::{ModuleId, NameId};
use serde::{Deserialize, Serialize};

/// An executable or shared library that a [`Site`] refers to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Module {
    pub path: Vec<u8>,
    /// The GNU build id of the code that ran; empty if it has none.
    pub build_id: Vec<u8>,
    /// The file's size and time of change. Without a build id, they tell if it has been rebuilt.
    pub bytes: u64,
    pub changed_unix_ns: u64,
}

/// A thread's stack at a call. Both lists begin with the innermost frame.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Site {
    /// Return addresses, as addresses within their module's ELF file.
    pub frames: Vec<(ModuleId, u64)>,
    /// The frames of a Python interpreter: file, function and line.
    pub script: Vec<(NameId, NameId, u32)>,
}
