//! Finds the `libwavemeter.so` that belongs to this command, however it was installed.

use anyhow::{Context, Result, bail, ensure};
use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, fs};
use wavemeter_recording::variables;

const NAME: &str = "libwavemeter.so";

/// Empty unless `build.rs` built the library for `cargo install`.
static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libwavemeter.so"));

/// The library's absolute path, fit to stand in `LD_PRELOAD` and the runtimes' lists.
pub fn find() -> Result<PathBuf> {
    let path = match env::var_os(variables::LIBRARY).filter(|path| !path.is_empty()) {
        Some(path) => fs::canonicalize(&path)
            .with_context(|| format!("WAVEMETER_LIBRARY names {}", path.display()))?,
        None if EMBEDDED.is_empty() => near_the_command()?,
        None => return cached(EMBEDDED),
    };
    ensure!(path.is_file(), "{} is not a file", path.display());
    if fits_in_a_list(&path) {
        return Ok(path);
    }
    cached(&fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?)
}

/// Beside the command in a build folder, or in `lib` next to `bin` in an installed tree.
fn near_the_command() -> Result<PathBuf> {
    let command = env::current_exe().context("cannot find this command's own path")?;
    let folder = command.parent().unwrap_or(&command);
    let places = [folder.join(NAME), folder.with_file_name("lib").join(NAME)];
    let found = places.iter().find(|path| path.is_file());
    found.cloned().with_context(|| {
        format!(
            "{NAME} is at neither {} nor {}. Keep the tarball's bin and lib together, or name the \
             library in WAVEMETER_LIBRARY. In a checkout, run `cargo xtask build`, or install with \
             `WAVEMETER_EMBED_LIBRARY=1 cargo install --path tool/cli`",
            places[0].display(),
            places[1].display()
        )
    })
}

/// `LD_PRELOAD` splits at spaces and colons and expands `$LIB`, with no way to escape them.
/// `HSA_TOOLS_LIB` gives quotes and backslashes a meaning.
fn fits_in_a_list(path: &Path) -> bool {
    !path.to_string_lossy().contains([' ', ':', '$', '"', '\\'])
}

/// Stores `library` in the user's cache or, where that will not do, in the temporary folder.
fn cached(library: &[u8]) -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let folders = [
        cache.map(|cache| cache.join("wavemeter/lib")),
        Some(env::temp_dir().join(format!("wavemeter-{user}"))),
    ];
    let mut causes = String::new();
    for folder in folders.into_iter().flatten() {
        match store(library, &std::path::absolute(&folder)?, user) {
            Ok(path) => return Ok(path),
            Err(cause) => causes += &format!("{}: {cause}; ", folder.display()),
        }
    }
    bail!("cannot store {NAME} ({causes}set XDG_CACHE_HOME to a directory of your own)")
}

/// Each version gets a path of its own, so that running programs keep the one they started with.
fn store(library: &[u8], folder: &Path, user: u32) -> Result<PathBuf> {
    ensure!(fits_in_a_list(folder), "LD_PRELOAD cannot name this path");
    let mut private = fs::DirBuilder::new();
    private.recursive(true).mode(0o700).create(folder)?;
    // Whoever can write here can put code into the profiled program.
    let about = fs::symlink_metadata(folder)?;
    let is_private = about.uid() == user && about.mode() & 0o022 == 0;
    ensure!(is_private, "another user could write to it");
    let mount = rustix::fs::statvfs(folder)?.f_flag;
    let noexec = rustix::fs::StatVfsMountFlags::NOEXEC;
    ensure!(!mount.contains(noexec), "it is mounted noexec");

    let mut hasher = DefaultHasher::new();
    hasher.write(library);
    let version = folder.join(format!("{:016x}", hasher.finish()));
    let path = version.join(NAME);
    if !fs::read(&path).is_ok_and(|stored| stored == library) {
        private.create(&version)?;
        // The ranks of a job may all be doing this at once.
        let mut file = tempfile::NamedTempFile::new_in(version)?;
        file.write_all(library)?;
        file.persist(&path)?;
    }
    Ok(path)
}
