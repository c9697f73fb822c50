//! Records a program without a summary, for a command that reads the recording itself.

use super::attach::{self, Variables};
use super::child::{self, Supervisor};
use super::input::Input;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};
use wavemeter_recording::folder::NewRun;
use wavemeter_recording::{Exit, Manifest, Pass};

/// A program that may be run several times, with the same standard input.
pub struct QuietRuns<'a> {
    program: &'a [OsString],
    directory: &'a Path,
    library: Variables,
    input: Input,
}

pub struct Recorded {
    pub path: PathBuf,
    pub exit: Exit,
    /// Someone asked the job to end.
    pub was_interrupted: bool,
}

impl Recorded {
    /// Ends this process as the program ended.
    pub fn imitate(&self) -> ExitCode {
        child::imitate(self.exit)
    }
}

impl<'a> QuietRuns<'a> {
    /// The recordings go into `directory`.
    pub fn new(program: &'a [OsString], directory: &'a Path, repeats: bool) -> Result<Self> {
        let input = repeats.then(|| Input::remember(directory)).transpose();
        Ok(Self {
            program,
            directory,
            library: attach::library_variables()?,
            input: input
                .context("cannot keep standard input")?
                .unwrap_or(Input::AsItIs),
        })
    }

    pub fn record(&self, variables: &[(&str, OsString)]) -> Result<Recorded> {
        let words = self
            .program
            .iter()
            .map(|word| word.to_string_lossy().into());
        let (mut manifest, run) = (
            Manifest::new(words.collect()),
            NewRun::create(self.directory, None)?,
        );
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]);
        for (name, value) in self
            .library
            .iter()
            .chain(&attach::prepare_pass(&run, 1, None)?)
        {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.envs(variables.iter().cloned());
        let mut supervisor = Supervisor::new(self.program.len());
        let (_feeder, started) = (self.input.give_to(&mut command)?, Instant::now());
        let program = supervisor.spawn(command);
        let program = program.with_context(|| format!("cannot start {}", manifest.command[0]))?;
        let exit = supervisor.wait(program, |_| Duration::from_secs(1))?;
        manifest.passes = vec![Pass {
            exit: Some(exit),
            wall_ns: started.elapsed().as_nanos() as u64,
        }];
        run.write_manifest(&manifest)?;
        Ok(Recorded {
            path: run.path().into(),
            exit,
            was_interrupted: supervisor.interrupted(),
        })
    }
}
