//! Runs other programs, saying what is happening.

use crate::Result;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Instant;

/// The top of the checkout.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask is inside the checkout")
}

/// A path in cargo's target folder, wherever that is: this program is its `debug/xtask`.
pub fn target(path: &str) -> PathBuf {
    let xtask = std::env::current_exe().expect("this program has a path");
    let folder = xtask.ancestors().nth(2);
    folder.expect("cargo started this program").join(path)
}

/// Announces a stage, with the time spent so far.
pub fn step(title: &str) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let seconds = START.elapsed().as_secs();
    eprintln!("==> [{}:{:02}] {title}", seconds / 60, seconds % 60);
}

/// A command that runs at the top of the checkout, in the environment that the user has.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root()).env_remove("LD_LIBRARY_PATH");
    // These describe xtask itself. Build scripts that watch them would run again without them.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// `cargo` with space-separated `words`.
pub fn cargo(words: &str) -> Command {
    let mut cargo = command("cargo");
    cargo.args(words.split(' '));
    cargo
}

pub trait Execute {
    /// Runs with the user's terminal; any exit status but 0 is an error.
    fn run(&mut self) -> Result;

    /// Likewise, and returns the standard output.
    fn read(&mut self) -> Result<String>;

    /// Shows the standard output as it comes. Returns whether the status was 0, and that output.
    fn watch(&mut self) -> Result<(bool, String)>;
}

impl Execute for Command {
    fn run(&mut self) -> Result {
        self.stdout(std::io::stdout()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let words = std::iter::once(self.get_program()).chain(self.get_args());
        let line = Vec::from_iter(words.map(OsStr::to_string_lossy)).join(" ");
        let output = self.stderr(std::io::stderr()).output();
        let output = output.map_err(|error| format!("cannot run `{line}`: {error}"))?;
        if !output.status.success() {
            return Err(format!("`{line}` failed ({})", output.status).into());
        }
        Ok(String::from_utf8(output.stdout)?)
    }

    fn watch(&mut self) -> Result<(bool, String)> {
        let mut child = self.stdout(Stdio::piped()).spawn()?;
        let pipe = BufReader::new(child.stdout.take().expect("it was asked for"));
        let mut output = String::new();
        for line in pipe.split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned() + "\n";
            print!("{line}");
            output += &line;
        }
        Ok((child.wait()?.success(), output))
    }
}
