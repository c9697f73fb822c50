//! `wavemeter doctor`: what this machine has, what it lacks, and whether counting works on it.
//!
//! Runtimes are loaded only in child processes, so one that crashes or hangs becomes a line of
//! the report rather than its end.

mod hip;
mod nvidia;
mod self_test;
mod survey;
mod system;
mod workload;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Seek, Write};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

/// Long enough for a first kernel compilation on a busy machine.
const CHILD_TIME_LIMIT: Duration = Duration::from_secs(120);

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(long, hide = true)]
    survey: Option<survey::Subject>,

    #[arg(long, hide = true, value_name = "DEVICE")]
    workload: Option<usize>,

    #[arg(long, hide = true, default_value = "opencl")]
    api: survey::Api,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Verdict {
    Ok,
    /// Absent or limited, which matters only to some users.
    Note,
    Fail,
}

/// One line of the report.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Finding {
    verdict: Verdict,
    subject: String,
    text: String,
}

impl Verdict {
    fn of(self, subject: &str, text: impl std::fmt::Display) -> Finding {
        Finding {
            verdict: self,
            subject: subject.into(),
            text: text.to_string(),
        }
    }
}

impl Finding {
    fn fix(mut self, command: impl std::fmt::Display) -> Self {
        self.text += &format!("\nfix: {command}");
        self
    }
}

pub fn execute(args: Args) -> Result<ExitCode> {
    if let Some(subject) = args.survey {
        survey::print(subject)?;
        return Ok(ExitCode::SUCCESS);
    } else if let Some(device) = args.workload {
        workload::run(args.api, device)?;
        return Ok(ExitCode::SUCCESS);
    }

    let mut failures = 0;
    let mut print = |findings: Vec<Finding>| -> io::Result<()> {
        for Finding {
            verdict,
            subject,
            text,
        } in findings
        {
            failures += usize::from(verdict == Verdict::Fail);
            let label = ["ok", "note", "FAIL"][verdict as usize];
            let text = text.replace('\n', &format!("\n{:21}", ""));
            writeln!(io::stdout(), "{label:5} {subject:14} {text}")?;
        }
        Ok(())
    };
    let gpus = crate::gpus::all();
    print(system::findings(&gpus))?;
    let mut rocm = survey::Survey::default();
    if !gpus.is_empty() {
        rocm = survey::take(survey::Subject::Rocm);
    }
    print(rocm.findings)?;
    let mut opencl = survey::take(survey::Subject::Opencl);
    // A machine for PyTorch has HIP alone, and that is enough.
    if opencl.devices.is_empty() && !rocm.devices.is_empty() {
        let faults = opencl
            .findings
            .iter_mut()
            .filter(|it| it.verdict == Verdict::Fail);
        faults.for_each(|finding| finding.verdict = Verdict::Note);
    }
    print(opencl.findings)?;
    if opencl.devices.iter().any(|device| device.is_nvidia) {
        print(survey::take(survey::Subject::Nvidia).findings)?;
    }
    let devices = Vec::from_iter(opencl.devices.into_iter().chain(rocm.devices));
    print(self_test::out_of_reach(&gpus, &devices))?;
    for device in &devices {
        print(self_test::run(device, &gpus))?;
    }

    match failures {
        0 => writeln!(io::stdout(), "\nNo problems found.")?,
        _ => writeln!(
            io::stdout(),
            "\n{failures} problem(s) found. In a bug report, paste all of this."
        )?,
    }
    Ok(ExitCode::from(u8::from(failures > 0)))
}

/// Runs this executable and returns its output. If it fails, the error holds its messages.
fn call_self(configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<String> {
    let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut command = Command::new(std::env::current_exe()?);
    command
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    let mut child = configure(&mut command)
        .spawn()
        .context("cannot start a child process")?;
    let started = Instant::now();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if started.elapsed() > CHILD_TIME_LIMIT => {
                // Not SIGKILL: `wavemeter run` passes this on to its program.
                let child = rustix::process::Pid::from_child(&child);
                rustix::process::kill_process(child, rustix::process::Signal::TERM)?;
                bail!("no answer within {} s", CHILD_TIME_LIMIT.as_secs());
            }
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    };
    let file = if status.success() {
        &mut stdout
    } else {
        &mut stderr
    };
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    if !status.success() {
        bail!("{status}\n{}", text.trim());
    }
    Ok(text.into())
}
