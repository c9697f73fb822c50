//! `wavemeter capture`: runs the program once to choose a launch, and again to save it.

use crate::run::quiet::{QuietRuns, Recorded};
use crate::say;
use anyhow::{Context, Result, anyhow, bail, ensure};
use regex_lite::Regex;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wavemeter_analysis::report::Kernel;
use wavemeter_analysis::{Class, Event, Report, Run, text};
use wavemeter_capture::staging::{self, Answer, Request};
use wavemeter_capture::{Language, RunTotals};
use wavemeter_recording::{Exit, variables};
use wavemeter_replay::{MANIFEST, Outputs, Stored};

pub const DEFAULT_DIRECTORY: &str = "wavemeter-capture";

#[derive(clap::Args)]
pub struct Args {
    /// Choose among the kernels whose name matches [default: all]
    #[arg(long, value_name = "REGEX")]
    kernel: Option<String>,

    /// Save the kernel's Nth launch, from 1. With --kernel too, the program runs only once
    /// [default: a typical launch]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    launch: Option<u64>,

    /// The directory to create. An earlier capture there is renamed
    #[arg(short, long, value_name = "DIR", default_value = DEFAULT_DIRECTORY)]
    output: PathBuf,

    /// Refuse a launch whose arguments reach more memory than this
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = parse_size)]
    max_size: u64,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    program: Vec<OsString>,
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    let size = parse_size::Config::new().with_binary().parse_size(text);
    size.map_err(|_| "give a size, such as 500M or 8G")
}

pub fn execute(args: Args) -> Result<ExitCode> {
    let pattern = Regex::new(args.kernel.as_deref().unwrap_or(""));
    let pattern =
        pattern.map_err(|error| anyhow!("--kernel is not a regular expression: {error}"))?;
    let target = destination(&args.output)?;
    let parent = target.parent().context("-o must name a new directory")?;
    let cannot_write = || format!("cannot write to {}; choose another -o", parent.display());
    fs::create_dir_all(parent).with_context(cannot_write)?;
    let staging = tempfile::Builder::new()
        .prefix(".wavemeter-capture-")
        .tempdir_in(parent);
    let staging = staging.with_context(cannot_write)?;
    let private = staging.path().join("private");
    fs::DirBuilder::new().mode(0o700).create(&private)?;
    fs::create_dir(private.join(staging::PROGRAMS))?;
    let last = capture(&args, &pattern, &private, &target)?;
    // Imitating a signal ends the process at once.
    drop(staging);
    Ok(last.imitate())
}

/// Checks, before the program runs, that nothing of the user's would be overwritten.
fn destination(output: &Path) -> Result<PathBuf> {
    let target = output
        .canonicalize()
        .or_else(|_| std::path::absolute(output))?;
    let is_empty = target
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_none());
    ensure!(
        !target.exists() || is_empty || target.join(MANIFEST).is_file(),
        "{} exists and is not a capture; choose another -o",
        output.display()
    );
    ensure!(
        !std::env::current_dir().is_ok_and(|here| here.starts_with(&target)),
        "the capture would replace the working directory; choose another -o"
    );
    Ok(target)
}

fn capture(args: &Args, pattern: &Regex, staging: &Path, target: &Path) -> Result<Recorded> {
    let is_chosen = args.kernel.is_some() && args.launch.is_some();
    let runs = QuietRuns::new(&args.program, staging, !is_chosen)?;
    let mut variables = vec![
        (staging::VARIABLE, staging.into()),
        (variables::OVERHEAD, "100".into()),
    ];
    let mut request = Request {
        kernel: pattern.as_str().into(),
        launch: args.launch.unwrap_or(1),
        max_size: args.max_size,
    };
    let mut survey = None;
    if !is_chosen {
        say("run 1 of 2: choosing a launch (with --kernel and --launch, one run is enough)");
        let recorded = runs.record(&variables)?;
        if recorded.was_interrupted {
            return Ok(recorded);
        }
        let launches = Launches::read(&recorded)?;
        let kernel = launches.hottest(pattern, recorded.exit)?;
        request.kernel = format!("^{}$", regex_lite::escape(&kernel.symbol));
        let typical = args
            .launch
            .or_else(|| launches.typical(&Regex::new(&request.kernel).ok()?));
        request.launch = typical.unwrap_or(1);
        let (name, calls) = (text::escape(&kernel.name, &[]), kernel.timing.calls);
        ensure!(
            request.launch <= calls,
            "{name} has only {}",
            text::count(calls, "launch")
        );
        say(format_args!(
            "run 2 of 2: saving launch {} of {calls} of {name}",
            request.launch
        ));
        survey = Some(launches);
    }
    fs::write(
        staging.join(staging::REQUEST),
        serde_json::to_vec(&request)?,
    )?;
    variables.extend(without_caches(&args.program[0]));
    let recorded = runs.record(&variables)?;

    let answer = fs::read(staging.join(staging::LAUNCH).join(staging::ANSWER)).unwrap_or_default();
    let Ok(answer) = serde_json::from_slice::<Answer>(&answer) else {
        if recorded.was_interrupted {
            return Ok(recorded);
        }
        bail!(Launches::read(&recorded)?.explain_miss(&request, recorded.exit)?);
    };
    let mut staged = answer.map_err(|refusal| anyhow!("cannot capture {refusal}"))?;
    let (launches, delay_ns) = match survey {
        Some(launches) => (Some(launches), 0),
        None => (Launches::read(&recorded).ok(), staged.delay_ns),
    };
    if let Some((launches, launch)) = launches
        .as_ref()
        .and_then(|it| Some((it, it.find(&request)?)))
    {
        staged.capture.run = launches.totals(launch, delay_ns);
        // Copying memory around a launch disturbs it, so the first run's time is the better one.
        if launch.items == staged.capture.global.iter().product::<usize>() as u64 {
            staged.capture.original_ns = launch.duration.or(staged.capture.original_ns);
        }
    }
    let (stored, replayed) = wavemeter_replay::assemble(staging, staged)?;
    publish(&stored.directory, target)?;
    announce(&stored, &args.output);
    if replayed.outputs > Outputs::Close {
        say(format_args!(
            "in a first replay, its outputs: {}",
            text::escape(&replayed.describe(), &[])
        ));
    }
    Ok(recorded)
}

/// Turns off the caches of binaries that would keep a kernel's source from us.
fn without_caches(program: &OsString) -> impl Iterator<Item = (&'static str, OsString)> {
    let name = Path::new(program)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let always = [
        ("PYOPENCL_NO_CACHE", "1"),
        ("OPENCV_OPENCL_CACHE_ENABLE", "0"),
    ];
    // This one is tinygrad's. Makefiles use the same name for the path of a program.
    let tinygrad = (name.starts_with("python") || name.ends_with(".py")).then_some(("CCACHE", "0"));
    let unset = always
        .into_iter()
        .chain(tinygrad)
        .filter(|(name, _)| std::env::var_os(name).is_none());
    unset.map(|(name, value)| (name, value.into()))
}

/// Moves the capture into place. An earlier one may hold the user's edits, so it is kept.
fn publish(capture: &Path, target: &Path) -> Result<()> {
    fs::set_permissions(capture, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    if target.join(MANIFEST).is_file() {
        let mut names = (1..).map(|number| target.with_added_extension(number.to_string()));
        let aside = names
            .find(|name| name.symlink_metadata().is_err())
            .unwrap_or_default();
        fs::rename(target, &aside)?;
        say(format_args!(
            "the earlier capture is now {}",
            aside.display()
        ));
    }
    fs::rename(capture, target).with_context(|| format!("cannot create {}", target.display()))
}

fn announce(stored: &Stored, output: &Path) {
    let capture = &stored.capture;
    let bytes = capture.memory.iter().map(|memory| memory.size as u64).sum();
    let time = capture
        .original_ns
        .map(|ns| format!("{}, ", text::time(ns)));
    let argument =
        (output != Path::new(DEFAULT_DIRECTORY)).then(|| format!(" {}", output.display()));
    say(format_args!(
        "saved launch {} of {} ({}{} of memory) in {}. Next: wavemeter replay{}",
        capture.launch,
        text::escape(&capture.kernel, &[]),
        time.unwrap_or_default(),
        text::bytes(bytes),
        output.display(),
        argument.unwrap_or_default()
    ));
    if capture.program.units[0].language == Language::Binary {
        say(
            "the program gave only a binary, so there is no source to edit, and only this kind of \
             device can replay it. If the program caches binaries, empty that cache and capture again",
        );
    }
}

/// The OpenCL launches of one run.
struct Launches {
    report: Report,
    /// In order of process, and then of their enqueue calls.
    all: Vec<SeenLaunch>,
}

struct SeenLaunch {
    process: u32,
    enqueued: u64,
    /// A position in the report's `variants`.
    variant: u32,
    items: u64,
    duration: Option<u64>,
}

impl Launches {
    fn read(recorded: &Recorded) -> Result<Self> {
        let (mut all, mut process) = (Vec::new(), 0);
        let report = Run::open(&recorded.path)?.read(|context, event| {
            match event {
                Event::Begin => process += 1,
                Event::Command(it) if context.index.subjects[it.subject].class == Class::Kernel => {
                    all.push(SeenLaunch {
                        process,
                        enqueued: it.enqueued.unwrap_or(0),
                        variant: it.variant as u32,
                        items: (it.raw.shape.geometry.grid.into_iter())
                            .fold(1, u64::saturating_mul),
                        duration: it.status.duration(),
                    });
                }
                _ => {}
            }
            anyhow::Ok(())
        })?;
        all.sort_by_key(|launch| (launch.process, launch.enqueued));
        Ok(Self { report, all })
    }

    /// The kernel that the run waited for longest, of those that match. Total time has a small
    /// say, which decides if the run hardly waited for any.
    fn hottest(&self, pattern: &Regex, exit: Exit) -> Result<&Kernel> {
        let (report, kernels) = (&self.report, &self.report.kernels);
        if kernels.is_empty() {
            let failure =
                (exit != Exit::Code(0)).then(|| format!(", and {}", text::describe(exit)));
            ensure!(
                report.ledger.unfinished == 0,
                "the program {} before any kernel was timed; name one with --kernel and --launch",
                text::describe(exit)
            );
            bail!(
                "the program launched no kernel{}",
                failure.unwrap_or_default()
            );
        }
        let is_opencl = report
            .calls
            .iter()
            .any(|it| ["clEnqueueNDRangeKernel", "clEnqueueTask"].contains(&&*it.name));
        ensure!(
            is_opencl,
            "only OpenCL launches can be captured, and the program made none"
        );
        let matching = kernels
            .iter()
            .filter(|kernel| pattern.is_match(&kernel.symbol));
        matching
            .max_by_key(|kernel| critical_ns(kernel) + kernel.timing.weight() / 20)
            .with_context(|| {
                let names = text::some_of(kernels.iter().map(|it| text::escape(&it.name, &[])));
                format!("no kernel matches --kernel; the program launched {names}")
            })
    }

    /// The launches that `pattern` matches, each with its number in its process.
    fn numbered(&self, pattern: &Regex) -> Vec<(u64, &SeenLaunch)> {
        let index = &self.report.index;
        let matches = index
            .variants
            .iter()
            .map(|it| pattern.is_match(&index.subjects[it.subject].symbol));
        let matches = Vec::from_iter(matches);
        let processes = self.all.chunk_by(|a, b| a.process == b.process);
        let matching = processes
            .flat_map(|all| (1..).zip(all.iter().filter(|it| matches[it.variant as usize])));
        matching.collect()
    }

    fn typical(&self, pattern: &Regex) -> Option<u64> {
        let timed = self
            .numbered(pattern)
            .into_iter()
            .filter_map(|(number, it)| Some([it.items, it.duration?, number]));
        typical(timed.collect())
    }

    fn find(&self, request: &Request) -> Option<&SeenLaunch> {
        let mut numbered = self
            .numbered(&Regex::new(&request.kernel).ok()?)
            .into_iter();
        numbered.find_map(|(number, launch)| (number == request.launch).then_some(launch))
    }

    /// What the build of the kernel that made `launch` meant to the run.
    fn totals(&self, launch: &SeenLaunch, delay_ns: u64) -> Option<RunTotals> {
        let id = launch.variant as usize;
        let (kernel, variant) = self.report.kernels.iter().find_map(|kernel| {
            Some((
                kernel,
                kernel.variants.iter().find(|variant| variant.id == id)?,
            ))
        })?;
        let total_ns = variant.timing.weight();
        let critical_share = critical_ns(kernel) as f64 / kernel.timing.weight().max(1) as f64;
        Some(RunTotals {
            wall_ns: self
                .report
                .time
                .as_ref()?
                .untraced_ns
                .saturating_sub(delay_ns),
            launches: variant.timing.calls,
            total_ns,
            shortest_ns: variant.timing.durations.quantile(0.0),
            critical_ns: (total_ns as f64 * critical_share) as u64,
        })
    }

    fn explain_miss(&self, request: &Request, exit: Exit) -> Result<String> {
        let pattern = Regex::new(&request.kernel)?;
        self.hottest(&pattern, exit)?;
        let most = self
            .numbered(&pattern)
            .iter()
            .map(|(number, _)| *number)
            .max()
            .unwrap_or(0);
        Ok(match most < request.launch {
            true => format!(
                "this run had only {} of that kernel; give a lower --launch",
                text::count(most, "launch")
            ),
            false => format!(
                "the program {} before the launch was saved",
                text::describe(exit)
            ),
        })
    }
}

fn critical_ns(kernel: &Kernel) -> u64 {
    kernel.critical_ns.unwrap_or(kernel.timing.weight())
}

/// The number of a typical launch, from the work-items, duration and number of each.
///
/// It has the grid that takes the most time, and launches that are longer take half of that time,
/// so that many short ones cannot outvote those that matter.
fn typical(mut launches: Vec<[u64; 3]>) -> Option<u64> {
    let total = |launches: &[[u64; 3]]| launches.iter().map(|[_, ns, _]| ns).sum::<u64>();
    launches.sort_unstable();
    // The longest tenth may have been cold or interrupted, and can outweigh all the others.
    let grids = launches.chunk_by(|a, b| a[0] == b[0]);
    let grids = grids.map(|all| &all[..all.len() - (all.len() + 7) / 10]);
    let usual = grids.max_by_key(|launches| total(launches))?;
    let mut left = total(usual).div_ceil(2);
    let [_, middle, _] = *usual.iter().find(|[_, ns, _]| {
        left = left.saturating_sub(*ns);
        left == 0
    })?;
    // An early one is the likeliest to come again, but the first runs on cold caches.
    let alike = usual
        .iter()
        .filter(|[_, ns, _]| ns.abs_diff(middle) <= middle / 50);
    alike
        .map(|[.., number]| *number)
        .min_by_key(|number| (*number == 1, *number))
}

#[test]
fn a_typical_launch_is_where_the_time_goes() {
    let launches =
        |times: &[u64]| Vec::from_iter(times.iter().zip(1..).map(|(ns, at)| [64, *ns, at]));
    let of = |times: &[u64]| typical(launches(times));
    assert_eq!(of(&[100, 100, 101, 99]), Some(2));
    assert_eq!(of(&[1, 1, 1, 1, 1, 1, 500, 1, 500]), Some(7));
    assert_eq!(of(&[900, 700, 500, 300, 100]), Some(3));
    assert_eq!(of(&[10, 5000, 10, 10, 10]), Some(3));
    assert_eq!((of(&[5]), of(&[])), (Some(1), None));
    let one_large = [launches(&[1; 99]), vec![[4096, 500, 100]]].concat();
    assert_eq!(typical(one_large), Some(100));
}
