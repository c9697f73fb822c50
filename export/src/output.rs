//! The files that exports are written to.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

pub fn with_suffix(prefix: &Path, suffix: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// An output file whose errors name it.
pub struct Output {
    file: File,
    path: PathBuf,
}

fn cannot_write(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(
        error.kind(),
        format!("cannot write {}: {error}", path.display()),
    )
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file
            .write(bytes)
            .map_err(|error| cannot_write(&self.path, &error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Makes an output file, and the folders that lead to it.
pub fn create(path: &Path) -> io::Result<BufWriter<Output>> {
    let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let file = made
        .and_then(|()| File::create(path))
        .map_err(|error| cannot_write(path, &error))?;
    let path = path.into();
    Ok(BufWriter::with_capacity(1 << 16, Output { file, path }))
}
