//! Debian's ROCm packages, downloaded with private apt state and unpacked into a cache folder.

use std::env;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

/// Part of the folder's name. Raise it when the package lists or the layout change.
const LAYOUT: u32 = 1;
const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Taken with their dependencies.
const RUNTIMES: [&str; 5] = [
    "rocm-opencl-icd",
    "ocl-icd-libopencl1",
    "libroctx64-4",
    "clinfo",
    "clpeak",
];
/// Taken alone, since their dependencies are compilers and interpreters.
const EXTRAS: [&str; 5] = [
    "rocminfo",
    "libhsa-runtime-dev",
    "libamdhip64-dev",
    "libroctx-dev",
    "libc6-dbg",
];
/// Unpacked apart: they stand in for the host's own, and only where those are older.
const BASE: [&str; 4] = ["libc6", "libc6-dbg", "libstdc++6", "libgcc-s1"];

/// A Debian release, and with it one version of each runtime.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Stack {
    /// ROCr 6.1, OpenCL and HIP 5.7
    Trixie,
    /// ROCr, OpenCL and HIP 6.4
    Forky,
}

impl Stack {
    fn suite(self) -> &'static str {
        match self {
            Self::Trixie => "trixie",
            Self::Forky => "forky",
        }
    }

    fn hip_packages(self) -> &'static [&'static str] {
        match self {
            Self::Trixie => &["libamdhip64-5", "libhiprtc-builtins5"],
            Self::Forky => &["libamdhip64-6", "libhiprtc-builtins6", "libhiprtc6"],
        }
    }
}

/// A complete, unpacked stack.
pub struct Sysroot {
    pub path: PathBuf,
}

impl Sysroot {
    /// Finds the stack in the cache, downloading it first if need be.
    pub fn prepare(stack: Stack) -> Result<Self> {
        let cache = cache_folder()?;
        let path = cache.join(format!("{}-{LAYOUT}", stack.suite()));
        if !path.exists() {
            download(stack, &cache, &path).with_context(|| {
                format!(
                    "cannot prepare Debian {} in {} (WAVEMETER_SIM_CACHE chooses the folder, \
                     WAVEMETER_DEBIAN_MIRROR the mirror)",
                    stack.suite(),
                    cache.display()
                )
            })?;
        }
        Ok(Self { path })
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
        .context("there is no home folder; set WAVEMETER_SIM_CACHE")?;
    Ok(std::path::absolute(folder)?)
}

/// Builds the sysroot beside `target` and renames it into place, so none is ever half there.
fn download(stack: Stack, cache: &Path, target: &Path) -> Result<()> {
    let suite = stack.suite();
    fs::create_dir_all(cache)?;
    let lock = File::create(target.with_extension("lock"))?;
    if lock.try_lock().is_err() {
        eprintln!("wavemeter-sim: waiting for another download of Debian {suite}");
        lock.lock()?;
    }
    if target.exists() {
        return Ok(());
    }

    eprintln!("wavemeter-sim: downloading ROCm from Debian {suite} (once; about 100 MB)");
    let work = target.with_extension("partial");
    if work.exists() {
        fs::remove_dir_all(&work)?;
    }
    configure_apt(&work, suite, &mirror()?)?;
    let archives = work.join("archives");
    let apt = || {
        let mut command = Command::new("apt-get");
        command.arg("-c").arg(work.join("apt.conf"));
        command.current_dir(&archives);
        command
    };
    run(apt().args(["update", "--error-on=any"]))?;
    run(apt()
        .args([
            "install",
            "--download-only",
            "--no-install-recommends",
            "-y",
        ])
        .args(RUNTIMES)
        .args(stack.hip_packages()))?;
    run(apt().arg("download").args(EXTRAS))?;

    eprintln!("wavemeter-sim: unpacking into {}", target.display());
    let root = work.join("root");
    unpack(&archives, &root)?;
    fs::rename(root, target)?;
    Ok(fs::remove_dir_all(work)?)
}

/// Keeps the machine's proxy settings, but none of its state, sources, pins or hooks.
fn configure_apt(work: &Path, suite: &str, mirror: &str) -> Result<()> {
    if !Path::new(KEYRING).exists() {
        bail!("{KEYRING} is missing; install the package debian-archive-keyring");
    }
    for folder in ["lists/partial", "archives/partial", "empty", "root"] {
        fs::create_dir_all(work.join(folder))?;
    }
    fs::write(work.join("status"), "")?;
    let source = format!("deb [arch=amd64 signed-by={KEYRING}] {mirror} {suite} main\n");
    fs::write(work.join("sources.list"), source)?;
    let folder = work.display();
    let settings = format!(
        r#"Dir::State "{folder}";
Dir::State::status "{folder}/status";
Dir::Cache "{folder}";
Dir::Etc::sourcelist "{folder}/sources.list";
Dir::Etc::sourceparts "{folder}/empty";
Dir::Etc::preferences "{folder}/empty/none";
Dir::Etc::preferencesparts "{folder}/empty";
Debug::NoLocking "true";
APT::Sandbox::User "root";
APT::Default-Release "{suite}";
Acquire::Languages "none";
Acquire::Retries "3";
#clear APT::Update;
#clear Acquire::IndexTargets::deb::DEP-11;
"#
    );
    Ok(fs::write(work.join("apt.conf"), settings)?)
}

/// The mirror that this machine takes its own Debian release from.
fn mirror() -> Result<String> {
    if let Ok(mirror) = env::var("WAVEMETER_DEBIAN_MIRROR") {
        return Ok(mirror);
    }
    let system = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let field = |key| system.lines().find_map(|line| line.strip_prefix(key));
    if field("ID=") != Some("debian") {
        bail!("this is not Debian, so its apt settings name no Debian mirror");
    }
    let own_release = field("VERSION_CODENAME=").unwrap_or("sid");
    let releases = [
        own_release,
        "oldstable",
        "stable",
        "testing",
        "unstable",
        "sid",
    ];
    let sources = Command::new("apt-get")
        .args(["indextargets", "--no-release-info", "--format"])
        .args(["$(RELEASE) $(REPO_URI)", "Component: main"])
        .output()
        .context("cannot run apt-get")?;
    let sources = String::from_utf8_lossy(&sources.stdout);
    releases
        .iter()
        .find_map(|release| {
            let mut sources = sources.lines().filter_map(|line| line.split_once(' '));
            sources.find(|(name, _)| name == release)
        })
        .map(|(_, address)| address.to_owned())
        .context("this machine's apt settings name no Debian mirror")
}

fn unpack(archives: &Path, root: &Path) -> Result<()> {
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

/// Progress goes to standard error: standard output belongs to the simulated program.
fn run(command: &mut Command) -> Result<()> {
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status();
    let program = command.get_program().display();
    let status = status.with_context(|| format!("cannot run {program}"))?;
    if !status.success() {
        bail!("{program} failed ({status})");
    }
    Ok(())
}
