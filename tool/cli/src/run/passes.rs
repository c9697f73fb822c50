//! Runs the program once for each pass, and keeps the manifest up to date.

use super::attach::{self, Variables};
use super::child::Supervisor;
use super::host_samples::HostSampling;
use super::inherited;
use super::input::Input;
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
use wavemeter_recording::timetable::{Period, Timetable};
use wavemeter_recording::{Exit, HostTime, Manifest, Pass, sharing, unix_ns, variables};

/// We look at the program's processes after a tenth of the time that it has run, within these.
const SHORTEST_TICK: Duration = Duration::from_millis(10);
const LONGEST_TICK: Duration = Duration::from_millis(250);

pub struct Passes<'a> {
    pub program: &'a [OsString],
    pub variables: Variables,
    pub schedule: &'a Schedule,
    /// When to record. With none, the clock has no say.
    pub periods: Vec<Period>,
    pub host_sampling: Option<HostSampling>,
    pub run: &'a mut NewRun,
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
        let mut input = Input::AsItIs;
        if passes > 1 {
            let is_parallel = self.manifest.rank.is_some_and(|rank| rank.size != 1);
            announce_replay(self.schedule, is_parallel);
            input = Input::remember(self.run.path())
                .context("cannot keep standard input for later passes")?;
        }
        let (mut supervisor, mut watch) = (Supervisor::new(self.program.len()), Watch::new());
        self.variables
            .push((variables::LAUNCHER, watch.address().map(Into::into)));
        let (mut outcome, mut unsaid, mut has_started) = (Exit::Code(0), None, false);
        for index in 0..passes {
            if passes > 1 {
                let purpose = describe(self.schedule, index);
                say(format_args!("pass {} of {passes}: {purpose}", index + 1));
            }
            let own = attach::prepare_pass(self.run, index + 1, self.schedule.passes.get(index))?;
            let name = self.manifest.command[0].clone();
            let exit = match self.one(index, own, &input, &mut supervisor, &mut watch) {
                Ok(exit) => exit,
                Err(error) if index == 0 => {
                    outcome = self.note_no_start(&error);
                    break;
                }
                Err(error) => return Err(error).context(format!("cannot run {name} again")),
            };
            has_started = true;
            self.run.follow();
            let folder = self.run.pass_path(index + 1);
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
        // A daemon keeps its switch, so that it can be paused.
        let switch = attach::switch_of(self.run);
        if !watch.has_stragglers() && !sharing::is_held(&switch).unwrap_or(false) {
            _ = std::fs::remove_file(switch);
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

    /// Gives the status that a shell would. The manifest gets it too, for the job's other ranks.
    fn note_no_start(&mut self, error: &io::Error) -> Exit {
        let cause = format!("cannot start {}: {error}", self.manifest.command[0]);
        say(&cause);
        let exit = Exit::Code(if error.kind() == ErrorKind::NotFound {
            127
        } else {
            126
        });
        if let Some(rank) = self.manifest.rank {
            (self.manifest.warnings).push(format!("rank {} {cause}", rank.rank));
        }
        self.manifest.passes = vec![Pass {
            exit: Some(exit),
            wall_ns: 0,
        }];
        _ = self.run.write_manifest(&self.manifest);
        exit
    }

    /// An error means that the program could not be started.
    fn one(
        &mut self,
        index: usize,
        own: Variables,
        input: &Input,
        supervisor: &mut Supervisor,
        watch: &mut Watch,
    ) -> io::Result<Exit> {
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]);
        let _feeder = input.give_to(&mut command)?;
        let timetable = (!self.periods.is_empty()).then(|| Timetable {
            start: HostTime::now(),
            periods: self.periods.clone(),
        });
        let timed = (
            variables::TIMETABLE,
            timetable.as_ref().map(|it| it.to_string().into()),
        );
        for (name, value) in self.variables.iter().chain(&own).chain([&timed]) {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if index == 0 {
            self.manifest.started_unix_ns = unix_ns();
        }
        let (started, mut next_look) = (Instant::now(), SHORTEST_TICK);
        let program = supervisor.spawn(command)?;
        if index + 1 == self.manifest.passes.len() {
            inherited::let_go_of_descriptors();
        }
        // Reports take only counters from later passes. Sampling ends when this is dropped.
        let sampling = self.host_sampling.filter(|_| index == 0);
        let _sampler = sampling.map(|it| it.start(program.id(), self.run, timetable));
        let exit = supervisor.wait(program, |pid| {
            if started.elapsed() >= next_look {
                watch.look(pid);
                next_look = started.elapsed() + (next_look / 10).clamp(SHORTEST_TICK, LONGEST_TICK);
            }
            next_look.saturating_sub(started.elapsed())
        })?;
        self.manifest.passes[index] = Pass {
            exit: Some(exit),
            wall_ns: started.elapsed().as_nanos() as u64,
        };
        Ok(exit)
    }
}

fn announce_replay(schedule: &Schedule, is_parallel: bool) {
    let passes = &schedule.passes;
    let (reason, remedy) = if passes.iter().any(|plan| plan.filter != passes[0].filter) {
        (
            "jobs with different filters cannot share one",
            "launch each job apart",
        )
    } else if schedule.selection.outputs().any(|output| output.split) {
        (
            "a single metric needs several",
            "ask for fewer, or for OpenCL use --replay-mode kernel",
        )
    } else {
        (
            "--rotate collects them in one, as does --replay-mode kernel for OpenCL",
            "use --rotate",
        )
    };
    say(format_args!(
        "these counters need {} runs of the program ({reason})",
        passes.len()
    ));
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
