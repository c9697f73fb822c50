//! `wavemeter pause` and `wavemeter resume`: switch a running program's recording from outside.

use crate::run::processes::Pid;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wavemeter_analysis::text::count;
use wavemeter_recording::folder::Run;
use wavemeter_recording::{Manifest, host_name, sharing, switch, variables};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// A run, or a directory of runs of which the newest is meant
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

/// Whether some process has `switch` mapped, or may yet map it.
fn is_in_use(switch: &Path) -> bool {
    let switch = switch.canonicalize().unwrap_or_default();
    let names_it = |pid: Pid| {
        pid.variable(variables::SWITCH)
            .is_some_and(|its| switch == Path::new(&its))
    };
    sharing::is_held(&switch).unwrap_or(false) || Pid::all().any(names_it)
}

pub fn execute(args: Args, paused: bool) -> Result<ExitCode> {
    let folder = args.folder.unwrap_or_else(crate::report::default_folder);
    let run = Run::open(&folder).with_context(|| {
        format!(
            "cannot open {}; give the directory of `wavemeter run -d`",
            folder.display()
        )
    })?;
    let (mut here, mut elsewhere) = (Vec::new(), 0);
    for file in run.switches() {
        let is_here = switch::set(&file, paused).with_context(|| {
            format!(
                "cannot write {}; be the user who started the run",
                file.display()
            )
        })?;
        match is_here {
            true => here.push(file),
            false => elsewhere += 1,
        }
    }
    let path = run.path.display();
    ensure!(
        elsewhere == 0 || !here.is_empty(),
        "the program of {path} was started on another machine; run this command there"
    );
    // A run that `wavemeter env` made has no pass, and never ends. Nor can we see into a container.
    let launched_here = |it: &Manifest| !it.passes.is_empty() && it.host == host_name();
    let may_be_unseen = !here.is_empty() && !run.manifests.iter().all(launched_here);
    ensure!(
        may_be_unseen || here.iter().any(|file| is_in_use(file)),
        "no program is running in {path}; give the directory of a run that has not ended"
    );
    let done = if paused { "paused" } else { "resumed" };
    crate::say(match elsewhere {
        0 => format!("{done} {path}"),
        _ => format!(
            "{done} {path} on this machine; run this command on the others too, for {}",
            count(elsewhere, "more rank")
        ),
    });
    Ok(ExitCode::SUCCESS)
}
