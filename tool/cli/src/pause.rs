//! `wavemeter pause` and `wavemeter resume`: switch a running program's recording from outside.

use crate::run::processes::Pid;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wavemeter_recording::folder::Run;
use wavemeter_recording::{Manifest, host_name, switch, variables};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// A run, or a folder of runs of which the newest is meant
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

/// Whether some process has a switch of `run` mapped, or may yet map it.
fn is_in_use(run: &Path) -> bool {
    let switches = run.canonicalize().unwrap_or_default().join(switch::PREFIX);
    let names_one = |text: String| text.contains(&*switches.to_string_lossy());
    // A server may have written its title over its variables.
    Pid::all().any(|pid| pid.variable(variables::SWITCH).is_some_and(names_one))
        || Pid::all().any(|pid| names_one(pid.mappings()))
}

pub fn execute(args: Args, paused: bool) -> Result<ExitCode> {
    let folder = args.folder.unwrap_or_else(crate::report::default_folder);
    let run = Run::open(&folder).with_context(|| {
        format!(
            "cannot open {}; give the folder of `wavemeter run -d`",
            folder.display()
        )
    })?;
    let (path, switches) = (run.path.display(), run.switches());
    // A run that `wavemeter env` made has no pass, and never ends.
    let has_ended = |manifest: &Manifest| {
        manifest
            .passes
            .last()
            .is_some_and(|pass| pass.exit.is_some())
    };
    let over =
        format!("no program is running in {path}; give the folder of a run that has not ended");
    ensure!(
        !switches.is_empty() && !run.manifests.iter().all(has_ended),
        over
    );
    for file in &switches {
        switch::set(file, paused).with_context(|| {
            format!(
                "cannot write {}; be the user who started the run",
                file.display()
            )
        })?;
    }
    // A launcher that was killed has noted no exit.
    let launched_here = |it: &Manifest| !it.passes.is_empty() && it.host == host_name();
    ensure!(
        !run.manifests.iter().all(launched_here) || is_in_use(&run.path),
        over
    );
    crate::say(format_args!(
        "{} {path}",
        if paused { "paused" } else { "resumed" }
    ));
    Ok(ExitCode::SUCCESS)
}
