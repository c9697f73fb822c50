//! Where exports are written. A file gets its name only once it is whole, so a failure leaves no
//! cut file, and does not harm the file of an earlier export.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

pub fn with_suffix(prefix: &Path, suffix: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> io::Error {
    let message = format!("cannot write {}: {error}", path.display());
    io::Error::new(error.kind(), message)
}

/// A hidden file beside the one that it will become. Dropping it removes it.
pub(crate) struct Draft {
    pub hidden: TempPath,
    pub path: PathBuf,
}

impl Draft {
    /// Makes the folders that lead to `path`, too. A link is written through, not replaced.
    pub fn new(path: &Path) -> io::Result<Self> {
        let path = match path.is_symlink() {
            true => path.canonicalize().unwrap_or(path.into()),
            false => path.into(),
        };
        let folder = path.parent().unwrap_or(&path);
        let make = || {
            match path.metadata() {
                Ok(about) if about.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
                Ok(about) if !about.is_file() => return Err(io::Error::other("not a plain file")),
                _ => fs::create_dir_all(folder)?,
            }
            let mut draft = tempfile::Builder::new();
            draft.prefix(".wavemeter-partial-");
            // The file that it replaces may be private.
            let mode = if path.exists() { 0o600 } else { 0o666 };
            draft.permissions(Permissions::from_mode(mode));
            draft.tempfile_in(folder)
        };
        let file = make().map_err(|error| cannot_write(&path, &error))?;
        let hidden = file.into_temp_path();
        Ok(Self { hidden, path })
    }

    /// Holds no descriptor between calls, since a large job has thousands of drafts at once.
    pub fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let file = File::options().append(true).open(&self.hidden);
        let written = file.and_then(|mut file| file.write_all(bytes));
        written.map_err(|error| cannot_write(&self.path, &error))
    }

    /// A file that is replaced keeps its owner, its group and its mode.
    pub fn publish(self) -> io::Result<()> {
        if let Ok(old) = self.path.metadata() {
            // Another group must not get the rights of the old one.
            let has_group = chown(&self.hidden, None, Some(old.gid())).is_ok();
            let mode = old.mode() & if has_group { 0o777 } else { 0o707 };
            // Some file systems have no modes, and only root can give a file away.
            _ = fs::set_permissions(&self.hidden, Permissions::from_mode(mode));
            _ = chown(&self.hidden, Some(old.uid()), None);
        }
        let renamed = self.hidden.persist(&self.path);
        renamed.map_err(|failure| cannot_write(&self.path, &failure.error))
    }
}

/// The one file or stream of a format.
pub struct Output {
    out: BufWriter<Box<dyn Write + Send>>,
    name: PathBuf,
    draft: Option<Draft>,
}

impl Output {
    pub fn stdout() -> Self {
        Self::new(io::stdout(), "stdout".as_ref(), None)
    }

    /// A device or a pipe is written as it is.
    pub fn create(path: &Path) -> io::Result<Self> {
        let is_stream = path.starts_with("/dev") || path.starts_with("/proc/self");
        let is_stream = (is_stream && !path.starts_with("/dev/shm"))
            || path
                .metadata()
                .is_ok_and(|it| !it.is_file() && !it.is_dir());
        let draft = (!is_stream).then(|| Draft::new(path)).transpose()?;
        let file = File::create(draft.as_ref().map_or(path, |draft| &draft.hidden));
        let file = file.map_err(|error| cannot_write(path, &error))?;
        Ok(Self::new(file, path, draft))
    }

    fn new(out: impl Write + Send + 'static, name: &Path, draft: Option<Draft>) -> Self {
        Self {
            out: BufWriter::with_capacity(1 << 16, Box::new(out)),
            name: name.into(),
            draft,
        }
    }

    /// Without this call, no file appears.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        self.draft.map_or(Ok(()), Draft::publish)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.out.write(bytes)).map_err(|error| cannot_write(&self.name, &error))
    }

    fn flush(&mut self) -> io::Result<()> {
        (self.out.flush()).map_err(|error| cannot_write(&self.name, &error))
    }
}
