//! Find out why an OpenCL or HIP program is slow, and read its hardware counters.
//!
//! Each subcommand is a module with its own `Args` and an `execute` function. Everything that is
//! slow or may fail (names, formulas, formats) happens here, outside the profiled process.

mod capture;
mod catalogues;
mod doctor;
mod duration;
mod gpus;
mod library;
mod list;
mod manual;
mod nvidia;
mod pause;
mod replay;
mod report;
mod rocm;
mod run;
mod scratch;
mod screen;
mod summary;

use clap::{Parser, Subcommand};
use std::io::Write;
use std::process::ExitCode;

/// Exit status of our own failures, as with clap's usage errors. 1 is left to verdicts.
const FAILURE: u8 = 2;

/// Find out why an OpenCL or HIP program is slow, and read its hardware counters
#[derive(Parser)]
#[command(name = "wavemeter", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program, record its GPU commands and counters, and print a summary
    #[command(override_usage = "wavemeter run [OPTIONS] -- <PROGRAM>...")]
    #[command(args_override_self = true)]
    Run(run::Args),
    /// Show a recording as a table, or write it as HTML, JSON, CSV, rocpd or a Perfetto trace
    Report(report::Args),
    /// Say whether a change helped: compare two runs, or two directories of runs
    Diff(report::diff::Args),
    /// Save one launch of an OpenCL program's slowest kernel, with its source and data
    #[command(override_usage = "wavemeter capture [OPTIONS] -- <PROGRAM>...")]
    Capture(capture::Args),
    /// Run a captured launch again: see its hot lines, and try a change
    Replay(replay::Args),
    /// Show the counters, metrics and presets that --pmc takes
    List(list::Args),
    /// Check this machine, say how to fix what is missing, and count a known kernel
    Doctor(doctor::Args),
    /// Print the variables that attach wavemeter to programs: eval "$(wavemeter env -d DIR)"
    #[command(args_override_self = true)]
    Env(run::env::Args),
    /// Pause the recording of a running program
    Pause(pause::Args),
    /// Resume it
    Resume(pause::Args),
    /// Print the script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    Man { folder: std::path::PathBuf },
}

impl Command {
    fn execute(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => run::execute(args),
            Self::Report(args) => report::execute(args),
            Self::Diff(args) => report::diff::execute(args),
            Self::Capture(args) => capture::execute(args),
            Self::Replay(args) => replay::execute(args),
            Self::List(args) => list::execute(args),
            Self::Doctor(args) => doctor::execute(args),
            Self::Env(args) => run::env::execute(args),
            Self::Pause(args) => pause::execute(args, true),
            Self::Resume(args) => pause::execute(args, false),
            Self::Completions { shell } => manual::completions(shell),
            Self::Man { folder } => manual::man_pages(&folder),
        }
    }
}

fn parse() -> anyhow::Result<Command> {
    let mut arguments = std::env::args_os();
    let own_name = arguments.next().unwrap_or_default();
    let translated = run::rocprof::translate(&arguments.collect::<Vec<_>>())?;
    let cli = Cli::parse_from([own_name].into_iter().chain(translated.arguments));
    translated.notices.iter().for_each(say);
    Ok(cli.command)
}

fn main() -> ExitCode {
    // glibc would raise this by itself, and growing tables then leave holes of a fifth of the heap.
    // SAFETY: there is no other thread yet.
    unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20) };
    parse().and_then(Command::execute).unwrap_or_else(|error| {
        if reader_left(&error) {
            return ExitCode::SUCCESS;
        }
        say(format_args!("{error:#}"));
        ExitCode::from(FAILURE)
    })
}

/// One line on standard error, in one write so that ranks do not interleave. Unlike `eprintln!`,
/// this does not panic when the stream is closed.
fn say(message: impl std::fmt::Display) {
    _ = std::io::stderr().write_all(format!("wavemeter: {message}\n").as_bytes());
}

/// `wavemeter list | head` is not a failure.
fn reader_left(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe)
}

#[test]
fn the_command_line_is_consistent() {
    <Cli as clap::CommandFactory>::command().debug_assert();
}
