//! `wavemeter pause` and `wavemeter resume`: switch a running program's recording from outside.

use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use std::process::ExitCode;
use wavemeter_recording::folder::Run;
use wavemeter_recording::switch;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// A run, or a folder of runs of which the newest is meant
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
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
    let has_ended = |manifest: &wavemeter_recording::Manifest| {
        manifest
            .passes
            .last()
            .is_some_and(|pass| pass.exit.is_some())
    };
    ensure!(
        !switches.is_empty() && !run.manifests.iter().all(has_ended),
        "no program is running in {path}; give the folder of a run that has not ended"
    );
    for file in switches {
        switch::set(&file, paused).with_context(|| {
            format!(
                "cannot write {}; be the user who started the run",
                file.display()
            )
        })?;
    }
    crate::say(format_args!(
        "{} {path}",
        if paused { "paused" } else { "resumed" }
    ));
    Ok(ExitCode::SUCCESS)
}
