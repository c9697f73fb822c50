//! `wavemeter diff`: its flags, the runs that it reads, and its exit status.

mod table;

use super::format::Format;
use super::imported;
use super::slice::SliceArgs;
use crate::screen::Screen;
use anyhow::{Context, Result, bail};
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wavemeter_analysis::diff::{Diff, Measured, keep_newest_version};
use wavemeter_analysis::{Report, Run, Slice};
use wavemeter_export::Output;
use wavemeter_import::Import;
use wavemeter_recording::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// The run, or directory of runs, to compare against; rocprofv3's output will do too
    old: PathBuf,

    /// The run, or directory of runs, to judge
    new: PathBuf,

    /// Exit with status 1 if a kernel, the copies or the whole run slowed by more than this,
    /// beyond noise
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_over: Option<f64>,

    /// Take at most this many of a directory's newest runs
    #[arg(long, value_name = "N", default_value = "20")]
    runs: NonZeroUsize,

    /// The default is table, or what the name of the output file suggests
    #[arg(short, long, value_parser = ["table", "json", "html"])]
    format: Option<String>,

    /// Write to this file, or to stdout for `-`. The default is stdout, and diff.html for html
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// How many kernels the table shows, beside those that changed; 0 for all
    #[arg(long, value_name = "ROWS", default_value_t = super::DEFAULT_TOP)]
    top: usize,

    #[command(flatten)]
    slice: SliceArgs,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("give a number that is not negative, such as 5")
}

/// The newest run at `path`, after the earlier ones that repeat it.
fn open_side(path: &Path, import: Option<&Import>, args: &Args) -> Result<Vec<Run>> {
    let (newest, others): (_, Box<dyn Iterator<Item = Run>>) = match import {
        Some(import) => {
            let mut all = import
                .runs
                .iter()
                .rev()
                .map(|it| imported::open(it, import.among));
            let newest = all.next().context("there is no run to compare")??;
            (newest, Box::new(all.flatten()))
        }
        None => {
            let newest = Run::open(path)?;
            let mut all = wavemeter_recording::folder::runs(path).unwrap_or_default();
            all.retain(|it| *it != newest.folder.path);
            (newest, Box::new(all.into_iter().rev().flat_map(Run::open)))
        }
    };
    let recipe = |run: &Run| {
        let manifest = run.folder.manifests.first()?;
        let exit = manifest.passes.first().map(|pass| pass.exit);
        let ranks = manifest.rank.map(|rank| rank.size);
        Some((
            manifest.command.clone(),
            manifest.secrets,
            manifest.counters.clone(),
            exit,
            ranks,
        ))
    };
    let (among, wanted) = (newest.folder.among, recipe(&newest));
    let repeats = others.filter(|run| wanted.is_some() && recipe(run) == wanted);
    let mut runs = Vec::from_iter(repeats.take(args.runs.get() - 1));
    runs.reverse();
    runs.push(newest);
    if runs.len() < among.min(args.runs.get()) {
        crate::say(format_args!(
            "reading {} of the {among} runs in {}; the others differ from the newest in command \
             line, counters or exit status",
            runs.len(),
            path.display()
        ));
    }
    Ok(runs)
}

fn read_side(path: &Path, runs: Vec<Run>, slice: &Slice) -> Result<Vec<Measured>> {
    let read = |mut run: Run| {
        super::progress::watch(&mut run);
        run.narrow(slice.clone())?;
        Ok(Measured::read(&run)?)
    };
    let mut runs = runs.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    for note in keep_newest_version(&mut runs) {
        crate::say(format_args!("in {}, {note}", path.display()));
    }
    Ok(runs)
}

fn write(args: &Args, diff: &Diff, newest: [&Report; 2]) -> std::io::Result<()> {
    let suggested = match args.output.as_deref().and_then(Format::of_name) {
        Some(Format::Json) => "json",
        Some(Format::Html) => "html",
        _ => "table",
    };
    let format = args.format.as_deref().unwrap_or(suggested);
    let default = (format == "html").then_some(Path::new("diff.html"));
    let path = args.output.as_deref().or(default).filter(|it| *it != "-");
    let (mut out, screen) = match path {
        Some(path) => (Output::create(path)?, Screen::file()),
        None => (Output::stdout(), Screen::of(&std::io::stdout())),
    };
    let text = match format {
        "html" => {
            wavemeter_export::write_diff_page(out, diff, newest)?;
            path.inspect(|path| crate::say(format_args!("wrote {}", path.display())));
            return Ok(());
        }
        "json" => wavemeter_export::to_json(diff)?,
        _ => table::render(diff, screen, args.fail_over, super::rows(args.top)),
    };
    out.write_all(text.as_bytes())?;
    out.finish()
}

pub fn execute(args: Args) -> Result<ExitCode> {
    let convert = |path| imported::convert(path, args.runs.get());
    let imports = (convert(&args.old)?, convert(&args.new)?);
    let old = open_side(&args.old, imports.0.as_ref(), &args)?;
    let new = open_side(&args.new, imports.1.as_ref(), &args)?;
    let slice = args.slice.slice_of_all(new.iter().chain(&old));
    let (old, new) = (
        read_side(&args.old, old, &slice)?,
        read_side(&args.new, new, &slice)?,
    );
    let diff = Diff::new(&old, &new, args.fail_over).context("there is no run to compare")?;
    // A program that broke off must not pass.
    let failed = diff.exits.filter(|[_, new]| *new != Exit::Code(0));
    if let Some(exits) = failed.filter(|_| args.fail_over.is_some()) {
        bail!(
            "{}, so --fail-over cannot judge it; compare without that flag, or fix the program",
            table::endings(exits)
        );
    }
    // Nor must a gate that compared nothing.
    if args.fail_over.is_some() && diff.kernels.iter().all(|kernel| kernel.time.is_none()) {
        bail!(
            "{} and {} have no timed kernel in common, so --fail-over has nothing to judge; \
             `wavemeter report` shows what each holds",
            diff.old,
            diff.new
        );
    }
    let newest = [&old, &new].map(|runs| runs[runs.len() - 1].report());
    // The verdict stands even if nobody reads to the end.
    match write(&args, &diff, newest) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::from(u8::from(!diff.regressions.is_empty()))),
    }
}
