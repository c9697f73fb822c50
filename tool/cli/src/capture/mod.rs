//! `wavemeter capture`: runs the program once to choose a launch, and again to save it.

mod launches;

use crate::run::quiet::{QuietRuns, Recorded};
use crate::say;
use crate::scratch::Scratch;
use anyhow::{Context, Result, anyhow, bail, ensure};
use launches::Launches;
use regex_lite::Regex;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wavemeter_analysis::text;
use wavemeter_capture::Language;
use wavemeter_capture::staging::{self, Answer, Request};
use wavemeter_recording::variables;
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
    let staging = Scratch::new(parent, ".wavemeter-capture-").with_context(cannot_write)?;
    fs::create_dir(staging.path().join(staging::PROGRAMS)).with_context(cannot_write)?;
    let last = match capture(&args, &pattern, staging.path(), &target) {
        Err(error) if is_full_disk(&error) => Err(error.context(cannot_write())),
        last => last,
    }?;
    // Imitating a signal ends the process at once.
    drop(staging);
    Ok(last.imitate())
}

fn is_full_disk(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref().map(io::Error::kind);
    matches!(
        kind,
        Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
    )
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
        let items = staged.capture.global.iter().product::<usize>() as u64;
        if let Some(ns) = launch
            .status
            .duration()
            .filter(|_| !is_chosen && launch.items == items)
        {
            staged.capture.original_ns = Some(ns);
            staged.capture.pace = launches.pace(launch, &staged);
        }
    }
    say("checking that it replays");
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
