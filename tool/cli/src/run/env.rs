//! `wavemeter env`: the variables that `run` would set, for programs that something else starts.

use super::{attach, begin, flags, output_folder, rocprof};
use anyhow::{Result, ensure};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;
use wavemeter_recording::Manifest;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Record into a new run in this directory. With neither this nor counters, nothing is recorded:
    /// programs get only the cl_amd counter functions and plugins
    #[arg(short = 'd', long, value_name = "DIR")]
    output_directory: Option<PathBuf>,

    #[command(flatten)]
    flags: flags::Flags,
}

pub fn execute(mut args: Args) -> Result<ExitCode> {
    let file = args.flags.counters.file()?;
    if !file.flags.is_empty() {
        args = rocprof::with_flags(&file.flags)?;
    }
    let input = args.flags.counters.merged(&file)?;
    let schedule = args.flags.counters.schedule(&input)?;
    let passes = schedule.passes.len();
    ensure!(
        passes <= 1,
        "these counters need {passes} runs; add --rotate, or use `wavemeter run`"
    );
    args.flags.window.selected_regions |= input.selected_regions;
    ensure!(
        args.flags.window.periods().is_empty(),
        "--delay, --duration and -P need `wavemeter run`; here, use `wavemeter pause` and `wavemeter resume`"
    );
    args.flags.cost.wants_trace |= !input.output_formats.is_empty();
    let mut variables = args.flags.variables()?;
    if passes > 0 || args.output_directory.is_some() || input.output_directory.is_some() {
        let folder = output_folder(args.output_directory.as_deref(), &input, &[])?;
        // Nobody will see the programs end, so the manifest promises no pass.
        let (run, _) = begin(&folder, &mut Manifest::new(Vec::new()), &input, &schedule)?;
        args.flags.tracing.note(run.path())?;
        variables.extend(attach::prepare_pass(&run, 1, schedule.passes.first())?);
    }

    let mut out = std::io::stdout().lock();
    for (name, value) in variables {
        let Some(value) = value else {
            writeln!(out, "unset {name}")?;
            continue;
        };
        let pieces: Vec<_> = value.as_bytes().split(|&byte| byte == b'\'').collect();
        write!(out, "export {name}='")?;
        out.write_all(&pieces.join(&br"'\''"[..]))?;
        writeln!(out, "'")?;
    }
    Ok(ExitCode::SUCCESS)
}
