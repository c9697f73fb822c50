//! Debian's ROCm packages, unpacked into a cache folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result};

use crate::apt::{Apt, run};
use crate::stack::Stack;

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
/// Off the library path, so that a run can have another aqlprofile or none.
const AQLPROFILE: &str = "aqlprofile";
/// Unpacked apart: they stand in for the machine's own, and only where those are older.
const BASE: [&str; 4] = ["libc6", "libc6-dbg", "libstdc++6", "libgcc-s1"];
/// How long the finding that no suite has a stack spares us another search.
const MISSING_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// Debian's archive was read, and no longer has the stack.
#[derive(Debug)]
pub struct Missing {
    stack: Stack,
    note: PathBuf,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { stack, note } = self;
        write!(
            f,
            "no Debian suite has the stack {stack} (ROCm {}); choose another --stack, or \
             delete {} and set WAVEMETER_DEBIAN_MIRROR to an older snapshot of the archive",
            stack.version(),
            note.display()
        )
    }
}

impl std::error::Error for Missing {}

/// A complete, unpacked stack.
pub struct Sysroot {
    pub path: PathBuf,
}

impl Sysroot {
    /// Finds the stack in the cache, downloading it first if need be.
    pub fn prepare(stack: Stack) -> Result<Self> {
        let cache = cache_folder()?;
        let path = cache.join(stack.folder_name());
        if !path.exists() {
            download(stack, &cache, &path).with_context(|| {
                format!(
                    "cannot prepare the stack {stack} in {} (WAVEMETER_SIM_CACHE chooses the \
                     directory, WAVEMETER_DEBIAN_MIRROR the mirror)",
                    cache.display()
                )
            })?;
        }
        if !path.exists() {
            let note = path.with_extension("missing");
            return Err(Missing { stack, note }.into());
        }
        Ok(Self { path })
    }

    /// AMD's own aqlprofile, where the stack has it.
    pub fn aqlprofile(&self) -> Option<PathBuf> {
        Some(
            self.path
                .join(AQLPROFILE)
                .join("libhsa-amd-aqlprofile64.so.1"),
        )
        .filter(|path| path.exists())
    }

    /// ROCm and what it depends on, less the C and C++ libraries.
    pub fn libraries(&self) -> PathBuf {
        self.path.join(LIBRARIES)
    }

    /// The loader and the C and C++ libraries.
    pub fn base_libraries(&self) -> PathBuf {
        self.path.join("base").join(LIBRARIES)
    }

    /// The loader's symbols, without which Valgrind's memcheck refuses to start.
    pub fn base_symbols(&self) -> PathBuf {
        self.path.join("base/usr/lib/debug/.build-id")
    }

    /// The version of the stack's C library, such as `2.41-12`.
    pub fn libc_version(&self) -> Result<String> {
        let packages = fs::read_to_string(self.path.join("packages.txt"))?;
        let version = packages
            .lines()
            .find_map(|line| line.strip_prefix("libc6 "));
        Ok(version.context("the sysroot has no C library")?.to_owned())
    }
}

fn cache_folder() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let folder = variable("WAVEMETER_SIM_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(Path::new(&variable("XDG_CACHE_HOME")?).join("wavemeter")))
        .or_else(|| Some(env::home_dir()?.join(".cache/wavemeter")))
        .context("there is no home directory; set WAVEMETER_SIM_CACHE")?;
    Ok(std::path::absolute(folder)?)
}

/// Builds the sysroot beside `target` and renames it into place, so none is ever half there.
/// Where no suite has the stack, leaves a note instead.
fn download(stack: Stack, cache: &Path, target: &Path) -> Result<()> {
    fs::create_dir_all(cache)?;
    let lock = File::create(target.with_extension("lock"))?;
    if lock.try_lock().is_err() {
        eprintln!("wavemeter-sim: waiting for another download of the stack {stack}");
        lock.lock()?;
    }
    let note = target.with_extension("missing");
    let noted = note.metadata().and_then(|note| note.modified());
    if target.exists() || noted.is_ok_and(|at| at.elapsed().is_ok_and(|age| age < MISSING_FOR)) {
        return Ok(());
    }

    let version = stack.version();
    eprintln!("wavemeter-sim: looking for ROCm {version} in Debian's archive");
    let work = target.with_extension("partial");
    if work.exists() {
        fs::remove_dir_all(&work)?;
    }
    let apt = Apt::new(&work)?;
    if let Some(suite) = apt.find_suite(stack.likeliest_suite(), Stack::ANCHOR, version)? {
        eprintln!("wavemeter-sim: downloading it from {suite} (once; about 100 MB)");
        let archives = apt.download(&stack.runtimes(), &stack.extras())?;
        eprintln!("wavemeter-sim: unpacking into {}", target.display());
        let root = work.join("root");
        unpack(&archives, &root)?;
        set_aqlprofile_apart(&root)?;
        fs::rename(root, target)?;
    } else {
        fs::write(note, format!("No suite had ROCm {version}.\n"))?;
    }
    Ok(fs::remove_dir_all(work)?)
}

fn unpack(archives: &Path, root: &Path) -> Result<()> {
    fs::create_dir(root)?;
    let mut packages = Vec::new();
    for entry in fs::read_dir(archives)? {
        let entry = entry?;
        let file = entry.file_name().to_string_lossy().into_owned();
        let [name, version, _architecture] = file.split('_').collect::<Vec<_>>()[..] else {
            continue;
        };
        let folder = if BASE.contains(&name) { "base" } else { "." };
        run(Command::new("dpkg")
            .arg("-x")
            .args([entry.path(), root.join(folder)]))?;
        packages.push(format!("{name} {}\n", version.replace("%3a", ":")));
    }
    packages.sort();
    Ok(fs::write(root.join("packages.txt"), packages.concat())?)
}

fn set_aqlprofile_apart(root: &Path) -> Result<()> {
    fs::create_dir(root.join(AQLPROFILE))?;
    for entry in fs::read_dir(root.join(LIBRARIES))? {
        let entry = entry?;
        let name = entry.file_name();
        if name.to_string_lossy().starts_with("libhsa-amd-aqlprofile") {
            fs::rename(entry.path(), root.join(AQLPROFILE).join(name))?;
        }
    }
    Ok(())
}
