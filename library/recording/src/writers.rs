//! Which processes write the files of a pass.

use crate::{Process, host_name};
use std::path::Path;

/// How the names of a process's files begin.
pub(crate) fn stem(machine: &str, pid: u32) -> String {
    format!("{}-{pid}-", machine.replace('/', "_"))
}

/// Whether a process of `machine` may have written `file`, by its name.
pub(crate) fn is_from(file: &Path, machine: &str) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.rsplitn(3, '-').nth(2) == Some(&machine.replace('/', "_"))
}

/// Whether this machine's process `pid` has recorded into the folder `pass`.
pub fn has_file_of(pass: &Path, pid: u32) -> bool {
    let name = format!("{}0.{}", stem(&host_name(), pid), crate::folder::EXTENSION);
    pass.join(name).exists()
}

/// Whether `process`, which wrote `file`, still runs on this machine and may add to it.
pub fn is_being_written(file: &Path, process: &Process) -> bool {
    let has_it_mapped = || {
        let mappings = std::fs::read(format!("/proc/{}/maps", process.pid)).ok()?;
        let file = file.canonicalize().ok()?;
        let mut lines = mappings.split(|byte| *byte == b'\n');
        Some(lines.any(|line| line.ends_with(file.as_os_str().as_encoded_bytes())))
    };
    process.host == host_name() && has_it_mapped() == Some(true)
}
