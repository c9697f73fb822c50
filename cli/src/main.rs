//! Hardware counters and activity records for OpenCL and HIP programs.
//!
//! Each subcommand is a module with its own `Args` and an `execute` function. Everything that is
//! slow or may fail (names, formulas, formats) happens here, outside the profiled process.

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Exit status of our own failures, as with clap's usage errors. 1 is left to verdicts.
const FAILURE: u8 = 2;

/// Hardware counters and activity records for OpenCL and HIP programs
#[derive(Parser)]
#[command(name = "wavemeter", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

impl Command {
    fn execute(self) -> anyhow::Result<ExitCode> {
        match self {}
    }
}

fn main() -> ExitCode {
    Cli::parse().command.execute().unwrap_or_else(|error| {
        if reader_left(&error) {
            return ExitCode::SUCCESS;
        }
        eprintln!("wavemeter: {error:#}");
        ExitCode::from(FAILURE)
    })
}

/// `wavemeter list | head` is not a failure.
fn reader_left(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe)
}
