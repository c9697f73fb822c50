//! Where in the program something happened, as raw addresses. Reports turn them into lines.

use crate::{ModuleId, NameId};
use serde::{Deserialize, Serialize};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// An executable or shared library that a [`Site`] refers to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    pub path: Vec<u8>,
    /// The GNU build id of the code that ran; empty if it has none.
    pub build_id: Vec<u8>,
    /// The file's size and time of change. Without a build id, they tell if it has been rebuilt.
    pub bytes: u64,
    pub changed_unix_ns: u64,
}

impl Module {
    /// Notes the size and time of its file.
    pub fn set_file(&mut self, file: &Metadata) {
        (self.bytes, self.changed_unix_ns) = size_and_time(file);
    }

    /// Whether `file` has not changed since [`Self::set_file`].
    pub fn is_file(&self, file: &Metadata) -> bool {
        (self.bytes, self.changed_unix_ns) == size_and_time(file)
    }
}

fn size_and_time(file: &Metadata) -> (u64, u64) {
    (
        file.len(),
        (file.ctime() * 1_000_000_000 + file.ctime_nsec()) as u64,
    )
}

/// A thread's stack at a call. Both lists begin with the innermost frame.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    /// Return addresses, as addresses within their module's ELF file.
    pub frames: Vec<(ModuleId, u64)>,
    /// The frames of a Python interpreter: file, function and line.
    pub script: Vec<(NameId, NameId, u32)>,
}
