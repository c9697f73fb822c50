//! The child process that runs kernels, and the requests that it answers.
//!
//! Both sides write one line of JSON for each message. While the worker works, it says how long its
//! next step may take, and it is killed if it stays silent for longer.

mod bench;
mod build;
mod cores;
mod device;
mod serve;
mod spares;
mod timing;

pub(crate) use bench::Bench;
pub use serve::serve;

use crate::compare::Comparison;
use crate::store::Stored;
use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use wavemeter_analysis::text;
use wavemeter_capture::Program;

/// For anything but a variant's launch: starting, compiling, and the unchanged launch.
const LONG_LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Setup {
    directory: PathBuf,
    device: Option<usize>,
    /// Make so many launches and exit, for a profiler to count them.
    pub launches: Option<u32>,
}

impl Setup {
    pub fn of(stored: &Stored, device: Option<usize>) -> Self {
        Self {
            directory: stored.directory.clone(),
            device,
            launches: None,
        }
    }

    /// The program and arguments that start a worker. The command passes them to [`serve`].
    pub fn command_line(&self) -> Result<[std::ffi::OsString; 4]> {
        let setup = serde_json::to_string(self).context("the capture's path is not UTF-8")?;
        Ok([
            std::env::current_exe()?.into(),
            "replay".into(),
            "--worker".into(),
            setup.into(),
        ])
    }
}

/// A program, and the directory of its files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Build {
    pub directory: PathBuf,
    pub program: Program,
}

impl Build {
    pub fn original(stored: &Stored) -> Self {
        Self {
            directory: stored.originals(),
            program: stored.capture.program.clone(),
        }
    }

    pub fn with_options(mut self, options: &str) -> Self {
        for unit in self
            .program
            .units
            .iter_mut()
            .filter(|_| !options.is_empty())
        {
            unit.options = format!("{} {options}", unit.options);
        }
        self
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    pub build: Build,
    pub group: Option<Vec<usize>>,
}

/// Each is followed by the type of its answer.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// `Vec<Parameter>`.
    Describe(Build),
    /// [`Facts`].
    Facts,
    /// A [`Comparison`] of the unchanged launch with the capture, and with itself.
    Verify,
    /// The times of some unchanged launches, and the name of a buffer that they overrun.
    Time,
    /// `bool`: whether the kernel writes this memory, and the results do not depend on what it held.
    Overwrites(usize),
    /// [`Tried`]. The variant is also checked with the `cleared` memory set to zero. A `thorough`
    /// trial gives its noise even for long launches.
    Try {
        change: Change,
        cleared: Vec<usize>,
        thorough: bool,
    },
    /// `()`, after launching once, and then again until so much time has passed.
    Repeat(Build, Duration),
    /// [`Sampled`], through CUDA.
    SampleOnGpu,
    /// `u64`, through CUDA.
    CountFlops,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    /// The next message comes within this time.
    Within(Duration),
    Done(Result<serde_json::Value, String>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Parameter {
    pub name: String,
    /// It starts with `const ` if the kernel cannot write through it.
    pub type_name: String,
    /// NumPy's type for what it points to.
    pub element: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Runtime {
    Nvidia,
    AmdGpu,
    Pocl,
    OtherCpu,
    Other,
}

/// About the device, and the unchanged kernel on it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Facts {
    pub device: String,
    pub runtime: Runtime,
    pub largest_group: [usize; 3],
    pub most_items: usize,
    /// It has `reqd_work_group_size`.
    pub group_is_fixed: bool,
    pub local_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tried {
    pub outputs: Comparison,
    /// The times of the unchanged launch and the variant. There are none for a wrong variant.
    pub pairs: Vec<[u64; 2]>,
    pub local_bytes: u64,
}

/// The samples at one place in a kernel. On a CPU they are weighted, and count nanoseconds.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hit {
    pub function: String,
    /// File and line.
    pub place: Option<(String, u32)>,
    pub stall: String,
    pub samples: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sampled {
    pub hits: Vec<Hit>,
    pub time_ns: u64,
}

/// Starts its process at the first request, and again after that process has ended.
pub(crate) struct Worker {
    setup: Setup,
    process: Option<Process>,
}

struct Process {
    child: Child,
    replies: Receiver<Reply>,
    stderr: File,
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Worker {
    pub fn new(setup: Setup) -> Self {
        let process = None;
        Self { setup, process }
    }

    pub fn pid(&self) -> Option<u32> {
        Some(self.process.as_ref()?.child.id())
    }

    /// Call this after a kernel may have written where it must not.
    pub fn restart(&mut self) {
        self.process = None;
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: Request) -> Result<T> {
        let mut process = match self.process.take() {
            Some(process) => process,
            None => Process::start(&self.setup)?,
        };
        let answer = process.ask(&request)?;
        self.process = Some(process);
        Ok(serde_json::from_value(answer)?)
    }
}

/// A kernel that hangs must not outlive us, and one that crashes needs no core file.
pub(crate) fn dependent(program: impl AsRef<std::ffi::OsStr>) -> Command {
    use rustix::process::{self, Resource, Rlimit, Signal};
    let mut command = Command::new(program);
    // SAFETY: these are plain system calls.
    unsafe {
        command.pre_exec(|| {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            let (current, maximum) = (Some(0), Some(0));
            Ok(process::setrlimit(
                Resource::Core,
                Rlimit { current, maximum },
            )?)
        })
    };
    command
}

impl Process {
    fn start(setup: &Setup) -> Result<Self> {
        let ([program, arguments @ ..], stderr) = (setup.command_line()?, tempfile::tempfile()?);
        let mut command = dependent(program);
        command.args(arguments).stderr(stderr.try_clone()?);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command
            .spawn()
            .context("cannot start a process to replay in")?;
        let lines = BufReader::new(child.stdout.take().context("it has a pipe")?).lines();
        let (sender, replies) = mpsc::channel();
        std::thread::spawn(move || {
            let mut all = lines
                .map_while(Result::ok)
                .flat_map(|it| serde_json::from_str(&it));
            all.try_for_each(|reply| sender.send(reply).ok())
        });
        Ok(Self {
            child,
            replies,
            stderr,
        })
    }

    fn ask(&mut self, request: &Request) -> Result<serde_json::Value> {
        let line = serde_json::to_string(request)? + "\n";
        // If the worker has ended, its last message or its status says why.
        _ = self
            .child
            .stdin
            .as_ref()
            .map(|mut stdin| stdin.write_all(line.as_bytes()));
        let mut limit = LONG_LIMIT;
        loop {
            match self.replies.recv_timeout(limit) {
                Ok(Reply::Within(time)) => limit = time,
                Ok(Reply::Done(answer)) => return answer.map_err(|cause| anyhow!(cause)),
                Err(RecvTimeoutError::Timeout) => {
                    bail!(
                        "it was stopped after {}",
                        text::time(limit.as_nanos() as u64)
                    )
                }
                Err(RecvTimeoutError::Disconnected) => bail!(self.cause_of_death()?),
            }
        }
    }

    fn cause_of_death(&mut self) -> Result<String> {
        let (status, mut said) = (self.child.wait()?, Vec::new());
        self.stderr.rewind()?;
        self.stderr.read_to_end(&mut said)?;
        let said = String::from_utf8_lossy(&said);
        let last = said.lines().rfind(|line| !line.trim().is_empty());
        Ok(match (status.signal(), last) {
            (Some(libc::SIGSEGV | libc::SIGBUS), _) => "it crashed on a bad address".into(),
            (_, Some(last)) => format!("it crashed ({status}): {last}"),
            (_, None) => format!("it crashed ({status})"),
        })
    }
}
