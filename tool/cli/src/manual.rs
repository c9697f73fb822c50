//! `wavemeter completions` and `wavemeter man`, made from the same definitions as `--help`.

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

pub fn completions(shell: Shell) -> Result<ExitCode> {
    // The generator panics on a failed write, as when a reader closes the pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Cli::command(), "wavemeter", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn man_pages(folder: &Path) -> Result<ExitCode> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(crate::Cli::command(), folder))
        .with_context(|| format!("cannot write the man pages into {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}
