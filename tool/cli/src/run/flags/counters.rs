//! From the command line's counter options and input file to the passes that collect them.

use super::interval;
use crate::gpus::{self, Gpu};
use crate::run::attach::Variables;
use anyhow::{Result, bail, ensure};
use std::path::PathBuf;
use std::time::Duration;
use wavemeter_metrics::input::{self, InputFile};
use wavemeter_metrics::{Catalogue, Job, Mode, Schedule};
use wavemeter_perfcounters::cpu;
use wavemeter_recording::plan::CPU_ARCH;
use wavemeter_recording::variables;

#[derive(clap::Args, Debug)]
#[group(id = "counters")]
#[command(next_help_heading = "Counters")]
pub struct Args {
    /// Counters, metrics or presets to collect; `wavemeter list` shows them
    #[arg(long, value_name = "NAME", num_args = 1..)]
    pmc: Vec<String>,

    /// Sample the counters over time, such as every 1ms, and let kernels overlap
    #[arg(long, value_name = "TIME", value_parser = interval::parse)]
    pmc_interval: Option<Duration>,

    /// Read counters and filters from a rocprof or rocprofv3 file: text, XML, YAML or JSON
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// Run the program once, and change groups of counters after N launches of each kernel
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "1")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    rotate: Option<u32>,

    /// What to run again when the counters do not fit at once
    #[arg(long, value_name = "MODE", default_value = "application")]
    replay_mode: ReplayMode,

    /// Count only kernels whose name matches; all kernels are still timed
    #[arg(long, value_name = "REGEX")]
    kernel_include_regex: Option<String>,

    /// Do not count kernels whose name matches
    #[arg(long, value_name = "REGEX")]
    kernel_exclude_regex: Option<String>,

    /// Count only these launches of each kernel, from 1, such as 1,3,8-12
    #[arg(long, value_name = "RANGES", num_args = 1..)]
    kernel_iteration_range: Vec<String>,

    #[command(flatten)]
    catalogues: crate::catalogues::Args,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
enum ReplayMode {
    /// The whole program
    Application,
    /// Each counted launch, with its memory restored in between; for OpenCL
    Kernel,
}

impl Args {
    /// It may be a pipe, so it is read only once.
    pub fn file(&self) -> Result<InputFile> {
        Ok(match &self.input {
            Some(path) => InputFile::parse(&path.to_string_lossy(), &input::read(path)?)?,
            None => InputFile::default(),
        })
    }

    /// The input file's settings, with the command line's counters and filters merged in.
    pub fn merged(&self, from_file: &InputFile) -> Result<InputFile> {
        let mut input = from_file.clone();
        let requests = input::requests(&self.pmc.join(" "), None);
        ensure!(
            self.pmc.is_empty() || !requests.is_empty(),
            "--pmc needs a name"
        );
        if !requests.is_empty() {
            // A file of filters alone applies them to --pmc, and so do a text file's filters.
            if input.jobs.len() != 1 || input.jobs[0].mode != Mode::Replay {
                input.jobs.push(Job::default());
            }
            if let Some(job) = input.jobs.last_mut() {
                job.sets
                    .extend(requests.into_iter().map(|request| vec![request]));
            }
        }

        let replays_kernels = self.replay_mode == ReplayMode::Kernel;
        ensure!(
            !replays_kernels || self.rotate.is_none() && self.pmc_interval.is_none(),
            "--replay-mode kernel goes with neither --rotate nor --pmc-interval; choose one"
        );
        let regex = |flag: &Option<String>| input::check_regex(flag.as_deref().unwrap_or(""));
        let (include, exclude) = (
            regex(&self.kernel_include_regex)?,
            regex(&self.kernel_exclude_regex)?,
        );
        let iterations = input::parse_iterations(&self.kernel_iteration_range.join(" "))?;
        for Job { filter, mode, .. } in &mut input.jobs {
            merge("--kernel-include-regex", &mut filter.include, &include)?;
            merge("--kernel-exclude-regex", &mut filter.exclude, &exclude)?;
            merge(
                "--kernel-iteration-range",
                &mut filter.iterations,
                &iterations,
            )?;
            if let (Mode::Replay, Some(every)) = (*mode, self.rotate) {
                *mode = Mode::Rotate { every };
            } else if replays_kernels {
                let keeps_sets = *mode != Mode::Replay;
                *mode = Mode::Kernel { keeps_sets };
            }
        }
        let filtered = include.is_some() || exclude.is_some() || !iterations.is_empty();
        if !has_counters(&input) && (filtered || self.rotate.is_some() || replays_kernels) {
            let note = "Kernel filters, --replay-mode and --rotate apply to counters, and none was asked for.";
            input.notes.push(note.into());
        }
        Ok(input)
    }

    pub fn variables(&self) -> Variables {
        let nanoseconds = self
            .pmc_interval
            .map(|time| time.as_nanos().to_string().into());
        let replays = (self.replay_mode == ReplayMode::Kernel).then(|| "1".into());
        let mut variables = vec![
            (variables::INTERVAL, nanoseconds),
            (variables::KERNEL_REPLAY, replays),
        ];
        if self.pmc_interval.is_none() && (!self.pmc.is_empty() || self.input.is_some()) {
            variables.extend(for_intercepted_queues());
        }
        variables
    }

    /// Empty if no counter is asked for.
    pub fn schedule(&self, input: &InputFile) -> Result<Schedule> {
        if self.pmc_interval.is_some() {
            interval::check(&input.jobs)?;
        }
        if !has_counters(input) {
            return Ok(Schedule::default());
        }
        let gpus = gpus::visible();
        let (mut catalogues, mut jobs) = (self.catalogues.choose(&gpus)?, input.jobs.clone());
        let is_here = self.catalogues.arch.is_empty();
        let refusal = is_here.then(|| crate::nvidia::join(&mut catalogues, &mut jobs));
        let mut catalogues = self.catalogues.extended(catalogues)?;
        // With --arch, the program may well run on another machine.
        if is_here {
            catalogues
                .iter_mut()
                .filter(|c| c.arch() == CPU_ARCH)
                .for_each(withdraw_missing_events);
        }
        let mut schedule = match self.pmc_interval {
            Some(_) => interval::plan_one_run(&jobs, &catalogues)?,
            None => wavemeter_metrics::plan(&jobs, &catalogues)?,
        };
        ensure!(
            !schedule.selection.replays_kernels || schedule.passes.len() <= 1,
            "--replay-mode kernel runs the program once, so all counters need the same filters, the \
             same `:device=` and the same one of `pmc` and `pmc_groups`"
        );
        schedule.selection.notes.extend(refusal.flatten());
        gpus.iter()
            .for_each(|gpu| spare_old_firmware(gpu, &mut schedule));
        let counted = |gpu: &&Gpu| {
            schedule
                .passes
                .iter()
                .any(|p| p.groups(&gpu.arch).is_some())
        };
        let warning = |gpu: &Gpu| Some(format!("{}: {}", gpu.arch, gpu.power_warning()?));
        let notes: Vec<_> = gpus.iter().filter(counted).filter_map(warning).collect();
        schedule.selection.notes.extend(notes);
        Ok(schedule)
    }
}

/// What AMD's libraries must be told before their queues can be intercepted.
fn for_intercepted_queues() -> Variables {
    // Without this rocprofiler-sdk, which PyTorch loads, makes queues that it cannot share.
    const INTERPOSITION: &str = "ROCPROFILER_QUEUE_INTERPOSITION";
    // ROCr 7.2 overruns a buffer if a larger batch wraps round an intercepted queue.
    const BATCH: &str = "DEBUG_HIP_GRAPH_BATCH_SIZE";
    let mut variables = Variables::new();
    if std::env::var_os(INTERPOSITION).is_none() {
        variables.push((INTERPOSITION, Some("0".into())));
    }
    if std::env::var(BATCH).is_ok_and(|size| size.parse::<u64>().is_ok_and(|size| size > 256)) {
        variables.push((BATCH, Some("256".into())));
    }
    variables
}

fn has_counters(input: &InputFile) -> bool {
    input
        .jobs
        .iter()
        .flat_map(|job| &job.sets)
        .any(|set| !set.is_empty())
}

/// A plan is for an architecture, so all GPUs of this one are spared.
fn spare_old_firmware(gpu: &Gpu, schedule: &mut Schedule) {
    let is_planned = schedule
        .passes
        .iter()
        .any(|pass| pass.groups(&gpu.arch).is_some());
    if let Some(refusal) = gpu.installed_refusal().filter(|_| is_planned) {
        for pass in &mut schedule.passes {
            pass.targets.retain(|target| target.arch != gpu.arch);
        }
        let note = format!("{} is not counted: {refusal}.", gpu.arch);
        schedule.selection.notes.push(note);
    }
}

fn withdraw_missing_events(catalogue: &mut Catalogue) {
    for event in cpu::EVENTS {
        if let Err(cause) = event.probe() {
            catalogue.withdraw(event.name, cause.to_string());
        }
    }
}

/// As in rocprofv3, the file and the command line must not disagree.
fn merge<T: Clone + Default + PartialEq>(flag: &str, in_file: &mut T, given: &T) -> Result<()> {
    if *in_file == T::default() {
        in_file.clone_from(given);
    } else if *given != T::default() && in_file != given {
        bail!("{flag} differs from the filter in the input file; remove one of them");
    }
    Ok(())
}
