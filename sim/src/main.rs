//! Runs a program on AMD's real user-space runtimes, over a simulated kernel driver and GPU.
//!
//! This launcher prepares the stack and the simulated `/sys`, then starts the program with the
//! driver (`sim/driver`) preloaded and an aqlprofile (the stack's, or else `sim/aqlprofile`) on the
//! library path. Everything is inherited, so child processes are covered. It stays behind as the
//! parent in order to turn any process's fault into a failure, and to clean up.

mod apt;
mod child;
mod namespace;
mod stack;
mod sysroot;
mod topology;

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus};
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;
use wavemeter_sim_model::run::{self, Count, Tally};
use wavemeter_sim_model::{Gpu, Slot};

use stack::Stack;
use sysroot::{Missing, Sysroot};

/// As `env` and `timeout` have it: we failed, the program cannot be run, or it is not there.
const OUR_FAILURE: i32 = 125;
const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;
/// `EX_UNAVAILABLE`: Debian's archive no longer has the stack.
const STACK_MISSING: i32 = 69;
/// AMD's OpenCL runtime adds these to each build's options.
const BUILD_OPTIONS: &str = "AMD_OCL_BUILD_OPTIONS_APPEND";
/// Within the run's folder.
const DRIVER: &str = "lib/libwavemeter_sim_driver.so";

/// Runs a program on AMD's real runtimes, over a simulated driver and GPU
#[derive(Parser)]
#[command(version)]
struct Options {
    /// The GPUs to simulate
    #[arg(long, value_name = "GFX", value_delimiter = ',', default_value = "gfx90a", value_parser = parse_gpu)]
    gpu: Vec<&'static Gpu>,
    /// The version of ROCm to run on
    #[arg(long, value_enum, default_value = "trixie")]
    stack: Stack,
    /// The aqlprofile library [default: the stack's, or else the stand-in] [env: WAVEMETER_SIM_AQLPROFILE]
    #[arg(long, value_name = "PATH|stand-in|none")]
    aqlprofile: Option<PathBuf>,
    /// Offer aqlprofile only under its name with `.1`, as runtime packages and wheels do
    #[arg(long)]
    aqlprofile_soname_only: bool,
    /// The memory of each GPU, in GiB
    #[arg(long, value_name = "GIB", default_value_t = 4, value_parser = clap::value_parser!(u64).range(1..=1024))]
    memory: u64,
    /// The version of the command processor's firmware
    #[arg(long, value_name = "N", default_value_t = 1000)]
    firmware: u32,
    /// Give the driver this version of KFD's profiler call
    #[arg(long, value_name = "1|2", value_parser = clap::value_parser!(u32).range(1..=2))]
    profiler_ioctl: Option<u32>,
    /// Add an NPU, which ROCr 6.3 and later list as an agent
    #[arg(long)]
    npu: bool,
    /// The GPUs' power level at the start [default: one at which they count]
    #[arg(long, value_name = "LEVEL")]
    power_level: Option<String>,
    /// Refuse writes to the power level, even by root
    #[arg(long)]
    power_read_only: bool,
    /// Make the Nth such call fail, counting from 1; with N+, all later ones too
    #[arg(long, value_name = "CALL:N[+]", value_delimiter = ',', value_parser = parse_failure)]
    fail: Vec<Failure>,
    /// Afterwards, write counts of calls and of live objects, and the power levels, to this file
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
    /// Do without a mount namespace, as happens anyway where none is permitted
    #[arg(long)]
    no_namespace: bool,
    /// Only prepare the stack, and print the directory that it is unpacked in
    #[arg(long, conflicts_with = "program")]
    print_sysroot: bool,
    /// The program and its arguments
    #[arg(trailing_var_arg = true, required_unless_present = "print_sysroot")]
    program: Vec<OsString>,
}

#[derive(Clone)]
struct Failure {
    call: Count,
    first: u64,
    last: u64,
}

fn parse_gpu(name: &str) -> Result<&'static Gpu> {
    let known = || Vec::from_iter(Gpu::all().map(|gpu| gpu.name)).join(", ");
    Gpu::named(name).ok_or_else(|| anyhow!("choose from {}", known()))
}

fn parse_failure(text: &str) -> Result<Failure> {
    let (name, number) = text.split_once(':').context("write it like kfd.alloc:3")?;
    let Some(&call) = Count::CALLS.iter().find(|call| call.name() == name) else {
        let known: Vec<_> = Count::CALLS.iter().map(|call| call.name()).collect();
        bail!("choose a call from {}", known.join(", "));
    };
    let first = number.trim_end_matches('+').parse()?;
    ensure!(first > 0, "calls are counted from 1");
    let last = if number.ends_with('+') {
        u64::MAX
    } else {
        first
    };
    Ok(Failure { call, first, last })
}

fn main() {
    match simulate(&Options::parse()) {
        Ok(status) => child::end_like(status),
        Err(error) => {
            eprintln!("wavemeter-sim: {error:#}");
            let is_missing = error.is::<Missing>();
            process::exit(if is_missing {
                STACK_MISSING
            } else {
                OUR_FAILURE
            });
        }
    }
}

fn simulate(options: &Options) -> Result<ExitStatus> {
    ensure!(
        options.gpu.len() <= Slot::LIMIT,
        "at most {} GPUs fit",
        Slot::LIMIT
    );
    let sysroot = Sysroot::prepare(options.stack)?;
    if options.print_sysroot {
        println!("{}", sysroot.path.display());
        return Ok(exit_status(0));
    }

    let folder = tempfile::Builder::new().prefix("wavemeter-sim-").tempdir();
    let folder = folder.context("cannot make a temporary directory; set TMPDIR")?;
    let state = fs::canonicalize(folder.path())?;
    let fits_lists = !state.to_string_lossy().contains([' ', ':']);
    ensure!(
        fits_lists,
        "LD_PRELOAD cannot name a file in {}; set TMPDIR to a plainer path",
        state.display()
    );
    let settings = topology::Settings {
        power_level: options.power_level.as_deref(),
        power_read_only: options.power_read_only,
        firmware: options.firmware,
        memory_bytes: options.memory << 30,
    };
    topology::write(&state, &options.gpu, &settings).context("cannot write the simulated /sys")?;
    if options.npu {
        topology::add_npu(&state)?;
    }
    link_libraries(options, &sysroot, &state)?;
    let tally = Tally::open(&state)?;
    for failure in &options.fail {
        tally.arm(failure.call, failure.first, failure.last);
    }

    let mut command = command(options, &sysroot, &state);
    if namespace::is_needed(&sysroot)? {
        if !options.no_namespace && namespace::is_permitted() {
            namespace::adopt_base_libraries(&sysroot)?;
        } else {
            let loader = fs::canonicalize(sysroot.base_libraries().join("ld-linux-x86-64.so.2"))?;
            command
                .env(run::LOADER_VARIABLE, loader)
                .env("LD_AUDIT", state.join(DRIVER));
        }
    }
    let status = child::run(&mut command).unwrap_or_else(|error| {
        eprintln!(
            "wavemeter-sim: cannot run {}: {error}",
            options.program[0].display()
        );
        exit_status(if error.kind() == io::ErrorKind::NotFound {
            NOT_FOUND
        } else {
            CANNOT_RUN
        })
    });

    if let Some(file) = &options.summary {
        let written = fs::write(file, summary(&tally, &state, options.gpu.len())?);
        written.with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(if tally.get(Count::Faults) > 0 {
        exit_status(run::FAULT_STATUS)
    } else {
        status
    })
}

fn exit_status(code: i32) -> ExitStatus {
    ExitStatus::from_raw(code << 8)
}

/// Gives the libraries the names that they are loaded by, in a folder of the run's own.
fn link_libraries(options: &Options, sysroot: &Sysroot, state: &Path) -> Result<()> {
    let folder = state.join("lib");
    fs::create_dir(&folder)?;
    symlink(companion("driver")?, state.join(DRIVER))?;
    let chosen =
        (options.aqlprofile.clone()).or(env::var_os("WAVEMETER_SIM_AQLPROFILE").map(PathBuf::from));
    let aqlprofile = match &chosen {
        None => sysroot
            .aqlprofile()
            .map_or_else(|| companion("aqlprofile"), Ok)?,
        Some(path) if path == Path::new("stand-in") => companion("aqlprofile")?,
        Some(path) if path == Path::new("none") => return Ok(()),
        Some(path) => fs::canonicalize(path)
            .with_context(|| format!("cannot use {} as aqlprofile", path.display()))?,
    };
    if !options.aqlprofile_soname_only {
        symlink(&aqlprofile, folder.join("libhsa-amd-aqlprofile64.so"))?;
    }
    Ok(symlink(
        aqlprofile,
        folder.join("libhsa-amd-aqlprofile64.so.1"),
    )?)
}

/// One of the two libraries that Cargo builds along with this program.
fn companion(part: &str) -> Result<PathBuf> {
    let name = format!("libwavemeter_sim_{part}.so");
    let program = env::current_exe()?;
    let places = ["deps", ".", "../lib"].map(|folder| program.with_file_name(folder).join(&name));
    let found = places.into_iter().find(|path| path.exists());
    found.with_context(|| format!("{name} must lie beside {}", program.display()))
}

fn command(options: &Options, sysroot: &Sysroot, state: &Path) -> Command {
    let names: Vec<_> = options.gpu.iter().map(|gpu| gpu.name).collect();
    let driver = state.join(DRIVER);
    let mut command = Command::new(&options.program[0]);
    command
        .args(&options.program[1..])
        .env(run::STATE_VARIABLE, state)
        .env(run::GPUS_VARIABLE, names.join(","))
        .env(run::MEMORY_VARIABLE, (options.memory << 30).to_string())
        .env(run::SYSROOT_VARIABLE, &sysroot.path)
        .env("OCL_ICD_VENDORS", sysroot.path.join("etc/OpenCL/vendors"))
        .env_remove("OCL_ICD_FILENAMES")
        .env(
            "PATH",
            joined(&[&inherited("PATH"), &sysroot.path.join("usr/bin")]),
        )
        .env("LD_PRELOAD", joined(&[&inherited("LD_PRELOAD"), &driver]))
        // The caller's folders come before the stack's, so that it can try a runtime of its own.
        .env(
            "LD_LIBRARY_PATH",
            joined(&[
                &state.join("lib"),
                &inherited("LD_LIBRARY_PATH"),
                &sysroot.libraries(),
            ]),
        )
        // AddressSanitizer otherwise refuses to start behind a preloaded library.
        .env(
            "ASAN_OPTIONS",
            joined(&[&"verify_asan_link_order=0", &inherited("ASAN_OPTIONS")]),
        );
    match options.profiler_ioctl {
        Some(version) => command.env(run::PROFILER_VARIABLE, version.to_string()),
        None => command.env_remove(run::PROFILER_VARIABLE),
    };
    if let Some(flags) = options.stack.compiler_flags() {
        let mut flags = OsString::from(flags);
        flags.push(" ");
        flags.push(env::var_os(BUILD_OPTIONS).unwrap_or_default());
        command.env(BUILD_OPTIONS, flags);
    }
    let at_hsa_level = |failure: &Failure| failure.call.name().starts_with("hsa.");
    if options.summary.is_some() || options.fail.iter().any(at_hsa_level) {
        // First in the list, so that later tools' copies of the HSA tables lead to us.
        let mut tools = OsString::from(format!("\"{}\" ", driver.display()));
        tools.push(env::var_os("HSA_TOOLS_LIB").unwrap_or_default());
        command.env("HSA_TOOLS_LIB", tools);
    }
    command
}

/// A list from our environment, less what an enclosing simulator has added to it.
fn inherited(name: &str) -> OsString {
    let outer = [run::STATE_VARIABLE, run::SYSROOT_VARIABLE].map(env::var_os);
    let list = env::var_os(name).unwrap_or_default();
    let is_own = |entry: &PathBuf| {
        !outer
            .iter()
            .flatten()
            .any(|folder| entry.starts_with(folder))
    };
    env::join_paths(env::split_paths(&list).filter(is_own)).unwrap_or(list)
}

fn joined(parts: &[&dyn AsRef<OsStr>]) -> OsString {
    let parts = parts
        .iter()
        .map(|part| part.as_ref())
        .filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join(OsStr::new(":"))
}

fn summary(tally: &Tally, state: &Path, gpus: usize) -> Result<String> {
    let counts = Count::ALL
        .iter()
        .map(|&count| format!("{} {}\n", count.name(), tally.get(count)));
    let mut text: String = counts.collect();
    for slot in 0..gpus {
        let device = state.join(Slot(slot).pci_folder());
        let level = fs::read_to_string(device.join("power_dpm_force_performance_level"))?;
        text += &format!("power_level.{slot} {}\n", level.trim());
    }
    Ok(text)
}
