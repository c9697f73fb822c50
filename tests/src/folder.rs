//! The working folder of a test.

use crate::{Report, wavemeter};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempDir;

/// A temporary folder outside the checkout, removed with its last clone.
#[derive(Clone)]
pub struct Folder(Arc<TempDir>);

impl Folder {
    pub fn new() -> Self {
        let folder = TempDir::with_prefix("wavemeter-test-");
        Self(Arc::new(folder.expect("the temporary folder is writable")))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }

    /// Writes a file, making the folders above it.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.path()))
            .and_then(|()| fs::write(&path, contents))
            .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        path
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.join(name);
        match fs::read(&path) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => panic!("cannot read {}: {error}", path.display()),
        }
    }

    /// The JSON report of the recording in the subfolder `recording`.
    #[track_caller]
    pub fn report(&self, recording: &str) -> Report {
        let run = wavemeter(["report", recording, "--format", "json"]);
        Report::parse(&run.in_folder(self).succeed().stdout)
    }
}

impl Default for Folder {
    fn default() -> Self {
        Self::new()
    }
}
