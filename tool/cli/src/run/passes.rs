//! Runs the program once for each pass, and keeps the manifest up to date.

use super::attach::{self, Variables};
use super::child::Supervisor;
use super::inherited;
use super::timetable::Timetable;
use super::watch::Watch;
use crate::report::Remarks;
use crate::say;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::process::Command;
use std::time::{Duration, Instant};
use wavemeter_metrics::Schedule;
use wavemeter_recording::folder::NewRun;
use wavemeter_recording::{Exit, Manifest, Pass, switch, unix_ns, variables};

/// We look at the program's processes after a tenth of the time that it has run, within these.
const SHORTEST_TICK: Duration = Duration::from_millis(10);
const LONGEST_TICK: Duration = Duration::from_millis(250);

pub struct Passes<'a> {
    pub program: &'a [OsString],
    pub variables: Variables,
    pub schedule: &'a Schedule,
    pub timetable: Option<Timetable>,
    pub run: &'a NewRun,
    pub manifest: Manifest,
}

/// How the passes ended.
pub struct Ending {
    /// The last that was no success, if any.
    pub exit: Exit,
    pub has_started: bool,
    /// Someone asked the job to end.
    pub was_interrupted: bool,
    pub remarks: Remarks,
}

impl Passes<'_> {
    pub fn execute(mut self) -> Result<Ending> {
        let passes = self.manifest.passes.len();
        let stdin = Stdin::remember();
        if passes > 1 {
            let is_parallel = self.manifest.rank.is_some_and(|rank| rank.size != 1);
            announce_replay(self.schedule, &stdin, is_parallel);
        }
        let (mut supervisor, mut watch) = (Supervisor::new(), Watch::new());
        self.variables
            .push((variables::LAUNCHER, watch.address().map(Into::into)));
        let (mut outcome, mut unsaid, mut has_started) = (Exit::Code(0), None, false);
        for index in 0..passes {
            if passes > 1 {
                let purpose = describe(self.schedule, index);
                say(format_args!("pass {} of {passes}: {purpose}", index + 1));
                stdin.rewind();
            }
            let own = attach::prepare_pass(self.run, index + 1, self.schedule.passes.get(index))?;
            let folder = self.run.pass(index + 1)?;
            let name = self.manifest.command[0].clone();
            let exit = match self.one(index, own, &mut supervisor, &mut watch) {
                Ok(exit) => exit,
                Err(error) if index == 0 => {
                    say(format_args!("cannot start {name}: {error}"));
                    // The statuses are a shell's.
                    outcome = Exit::Code(if error.kind() == ErrorKind::NotFound {
                        127
                    } else {
                        126
                    });
                    break;
                }
                Err(error) => return Err(error).context(format!("cannot run {name} again")),
            };
            has_started = true;
            unsaid = watch.stragglers(&folder).or(unsaid);
            self.manifest.warnings.extend(watch.losses(&folder));
            if let Err(error) = self.run.write_manifest(&self.manifest) {
                let run = self.run.path().display();
                say(format_args!(
                    "cannot note the program's exit in {run}: {error}"
                ));
            }
            if exit != Exit::Code(0) {
                outcome = exit;
            }
            if supervisor.interrupted() || matches!(exit, Exit::Signal(_)) {
                break;
            }
        }
        Ok(Ending {
            exit: outcome,
            has_started,
            was_interrupted: supervisor.interrupted(),
            remarks: Remarks {
                said: watch.said(),
                unsaid: unsaid.into_iter().collect(),
            },
        })
    }

    /// An error means that the program could not be started.
    fn one(
        &mut self,
        index: usize,
        own: Variables,
        supervisor: &mut Supervisor,
        watch: &mut Watch,
    ) -> io::Result<Exit> {
        let mut program = Command::new(&self.program[0]);
        program.args(&self.program[1..]);
        for (name, value) in self.variables.iter().chain(&own) {
            match value {
                Some(value) => program.env(name, value),
                None => program.env_remove(name),
            };
        }
        let mut is_paused = None;
        let mut follow_timetable = |time| {
            let (paused, until_change) = self.timetable.as_ref()?.at(time);
            if is_paused.replace(paused) != Some(paused) {
                _ = switch::set(&attach::switch_of(self.run), paused);
            }
            Some(until_change)
        };
        follow_timetable(Duration::ZERO);
        if index == 0 {
            self.manifest.started_unix_ns = unix_ns();
        }
        let mut holds_streams = index + 1 == self.manifest.passes.len();
        let (started, mut next_look) = (Instant::now(), SHORTEST_TICK);
        let exit = supervisor.run(program, |pid| {
            if std::mem::take(&mut holds_streams) {
                inherited::let_go_of_streams();
            }
            if started.elapsed() >= next_look {
                watch.look(pid);
                next_look = started.elapsed() + (next_look / 10).clamp(SHORTEST_TICK, LONGEST_TICK);
            }
            let now = started.elapsed();
            follow_timetable(now)
                .unwrap_or(Duration::MAX)
                .min(next_look.saturating_sub(now))
        })?;
        self.manifest.passes[index] = Pass {
            exit: Some(exit),
            wall_ns: started.elapsed().as_nanos() as u64,
        };
        Ok(exit)
    }
}

fn announce_replay(schedule: &Schedule, stdin: &Stdin, is_parallel: bool) {
    let passes = &schedule.passes;
    let (reason, remedy) = if passes.iter().any(|plan| plan.filter != passes[0].filter) {
        (
            "jobs with different filters cannot share one",
            "launch each job apart",
        )
    } else if schedule.selection.outputs().any(|output| output.split) {
        ("one metric alone needs several", "ask for fewer")
    } else {
        ("--rotate collects them in one", "use --rotate")
    };
    say(format_args!(
        "these counters need {} runs of the program ({reason})",
        passes.len()
    ));
    if matches!(stdin, Stdin::Pipe) {
        say("standard input is a pipe, so what one run reads the next will not see");
    }
    if is_parallel {
        say(format_args!(
            "most MPI libraries cannot start twice in one launch; if pass 2 fails, {remedy}"
        ));
    }
}

/// What pass `index` is for.
fn describe(schedule: &Schedule, index: usize) -> String {
    const SHOWN: usize = 4;
    let outputs = schedule
        .selection
        .outputs()
        .filter(|o| o.passes.contains(&(index as u32)));
    let names: std::collections::BTreeSet<_> = outputs.map(|output| output.name.as_str()).collect();
    let shown = names
        .iter()
        .copied()
        .take(SHOWN)
        .collect::<Vec<_>>()
        .join(" ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Our standard input, which every pass should find as the first did.
enum Stdin {
    File { position: u64 },
    Pipe,
    Other,
}

impl Stdin {
    fn remember() -> Self {
        use rustix::fs::{FileType, fstat, tell};
        match fstat(io::stdin()).map(|about| FileType::from_raw_mode(about.st_mode)) {
            Ok(FileType::RegularFile) => {
                tell(io::stdin()).map_or(Self::Other, |position| Self::File { position })
            }
            Ok(FileType::Fifo) => Self::Pipe,
            _ => Self::Other,
        }
    }

    fn rewind(&self) {
        if let Self::File { position } = *self {
            _ = rustix::fs::seek(io::stdin(), rustix::fs::SeekFrom::Start(position));
        }
    }
}
