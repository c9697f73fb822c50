//! `wavemeter replay`: the flags, the progress line, and the screen.

use crate::capture::DEFAULT_DIRECTORY;
use crate::scratch::Scratch;
use crate::screen::{self, ACCENT, BAD, BOLD, CAUTION, Cell, Column, DIM, GOOD, Row, Screen};
use anyhow::{Context, Result};
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use wavemeter_analysis::{Bound, text};
use wavemeter_export::Output;
use wavemeter_replay::{Options, Outputs, Replay, Stored, Trial, explain_stall, html};

/// The rows of each table that fit one screen.
const ROWS: usize = 5;
/// Lines and functions with less of the samples are left to the other formats.
const LEAST_SHARE: f64 = 0.01;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Html,
}

#[derive(clap::Args)]
pub struct Args {
    /// The directory that `wavemeter capture` made
    #[arg(value_name = "DIR", default_value = DEFAULT_DIRECTORY)]
    capture: PathBuf,

    /// Counters, metrics or presets to collect [default: speed-of-light on a GPU]
    #[arg(long, value_name = "NAME", num_args = 1..)]
    pmc: Vec<String>,

    /// Try this source [default: the capture's own, if you have edited it]
    #[arg(long, value_name = "FILE")]
    source: Vec<PathBuf>,

    /// Try these build options, after the program's own
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    options: Vec<String>,

    /// Try this work-group size. Repeat any of the three flags to try every combination
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_group)]
    group: Vec<Group>,

    /// The OpenCL device, from 0 over all platforms [default: one like the capture's]
    #[arg(long, value_name = "N")]
    device: Option<usize>,

    #[arg(short, long, default_value = "table", ignore_case = true)]
    format: Format,

    /// The file to write [default: stdout; for html, replay.html in the capture]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Be the child process that runs the kernels
    #[arg(long, hide = true)]
    worker: Option<String>,
}

#[derive(Clone)]
struct Group(Vec<usize>);

fn parse_group(text: &str) -> Result<Group, &'static str> {
    let sizes = text
        .split([',', 'x'])
        .map(|size| size.trim().parse::<u16>().ok().filter(|it| *it > 0));
    let sizes = sizes
        .map(|size| size.map(usize::from))
        .collect::<Option<Vec<_>>>();
    let sizes = sizes.filter(|sizes| sizes.len() <= 3);
    sizes
        .map(Group)
        .ok_or("give one to three sizes, such as 256 or 16,16")
}

pub fn execute(args: Args) -> Result<ExitCode> {
    if let Some(setup) = &args.worker {
        return wavemeter_replay::worker::serve(setup).map(|()| ExitCode::SUCCESS);
    }
    let stored = Stored::open(&args.capture)?;
    let page = (args.format == Format::Html).then(|| args.capture.join("replay.html"));
    let path = args.output.or(page);
    let create = |path: &PathBuf| {
        Output::create(path).with_context(|| format!("cannot write {}", path.display()))
    };
    // A wrong path is reported at once, but no draft lies there for Ctrl-C to leave behind.
    path.iter()
        .filter(|it| !it.exists() || it.is_file() || it.is_dir())
        .try_for_each(|it| create(it).map(drop))?;
    let scratch = Scratch::new(&std::env::temp_dir(), "wavemeter-replay-");
    let scratch = scratch.context("cannot make a temporary directory; set TMPDIR")?;
    _ = tempfile::env::override_temp_dir(scratch.path());
    let options = Options {
        device: args.device,
        pmc: args.pmc,
        sources: args.source,
        options: args.options,
        groups: args.group.into_iter().map(|group| group.0).collect(),
        always_explains: args.format == Format::Html,
    };
    let replay = wavemeter_replay::study(&stored, &options, &mut show_progress);
    show_progress("");
    let replay =
        replay.map_err(|error| anyhow::anyhow!(text::escape(&format!("{error:#}"), &['\n'])))?;
    let screen = if path.is_some() {
        Screen::file()
    } else {
        Screen::of(&io::stdout())
    };
    let text = match args.format {
        Format::Table => table(&replay, screen, !options.pmc.is_empty()),
        Format::Json => serde_json::to_string_pretty(&replay)? + "\n",
        Format::Html => html::page(&stored, &replay)?,
    };
    let mut output = path.as_ref().map_or_else(|| Ok(Output::stdout()), create)?;
    output.write_all(text.as_bytes())?;
    output.finish()?;
    if let Some(path) = path {
        crate::say(format_args!("wrote {}", path.display()));
    }
    let is_wrong = matches!(replay.outputs.outputs, Outputs::Differ | Outputs::Failed);
    Ok(ExitCode::from(u8::from(is_wrong)))
}

/// Overwrites one line of a terminal. An empty `step` clears it.
fn show_progress(step: &str) {
    let mut stderr = io::stderr();
    if stderr.is_terminal() {
        let screen = Screen::of(&stderr);
        let line = if step.is_empty() {
            String::new()
        } else {
            format!("wavemeter: {step}...")
        };
        let line = text::cut(&screen.plain(&line), screen.width - 1, "...");
        _ = write!(stderr, "\r{line:0$}\r", screen.width - 1);
    }
}

fn table(replay: &Replay, screen: Screen, shows_all_counters: bool) -> String {
    let mut out = String::new();
    let kernel = screen.plain(&replay.kernel);
    screen.paragraph(
        &mut out,
        BOLD,
        &format!("{kernel}:"),
        &replay.describe_launch(),
    );
    let style = match replay.outputs.outputs {
        Outputs::Identical | Outputs::Close => GOOD,
        Outputs::Unstable => CAUTION,
        Outputs::Differ | Outputs::Failed => BAD,
    };
    screen.paragraph(&mut out, style, "outputs ", &replay.outputs.describe());
    let is_shown =
        |name: &&String| shows_all_counters || replay.bound.is_none() || !Bound::covers(name);
    let counters = replay.counters.keys().filter(is_shown);
    let counters = counters.map(|name| format!("{name} {}", screen::real(replay.counters[name])));
    let counters = Some(Vec::from_iter(counters).join(", ")).filter(|all| !all.is_empty());
    for (label, text) in [
        ("time    ", replay.describe_time()),
        ("bound   ", replay.describe_bound()),
        ("counters", counters),
    ] {
        text.inspect(|text| screen.paragraph(&mut out, BOLD, label, text));
    }
    hot_spots(&mut out, replay, screen);
    variants(&mut out, replay, screen);
    if !replay.notes.is_empty() || !replay.advice.is_empty() {
        out.push('\n');
    }
    for note in &replay.notes {
        screen.paragraph(&mut out, DIM, "note:", note);
    }
    for advice in &replay.advice {
        screen.paragraph(&mut out, ACCENT, screen.glyph("→", "->"), advice);
    }
    out
}

fn hot_spots(out: &mut String, replay: &Replay, screen: Screen) {
    let share = |share: f64| Cell::from(screen::percentage(100.0 * share));
    let lines = Vec::from_iter(
        replay
            .lines
            .iter()
            .filter(|it| it.share >= LEAST_SHARE)
            .take(ROWS),
    );
    let stall_width = lines
        .iter()
        .map(|it| explain_stall(&it.stall).len())
        .max()
        .unwrap_or(0);
    let room = screen.width.saturating_sub(stall_width + 28).max(24);
    let source = |line: &str| {
        let words = Vec::from_iter(line.split_whitespace()).join(" ");
        text::cut(&screen.plain(&words), room, screen.glyph("…", "..."))
    };
    let mut rows = Vec::from_iter(lines.iter().map(|line| Row {
        name: format!("{}:{}", line.file, line.line),
        cells: vec![
            share(line.share),
            explain_stall(&line.stall).to_owned().into(),
            source(&line.text).into(),
        ],
    }));
    if let Some(hottest) = lines.first() {
        let body = hottest.body.iter().map(|line| Row {
            name: String::new(),
            cells: vec![
                Cell::default(),
                Cell::default(),
                Cell::new(DIM, format!("  {}", source(line))),
            ],
        });
        rows.splice(1..1, body);
    }
    let functions = replay
        .functions
        .iter()
        .filter(|it| it.share >= LEAST_SHARE)
        .take(ROWS);
    let functions = functions.map(|it| Row {
        name: it.name.clone(),
        cells: vec![share(it.share)],
    });
    if !lines.is_empty() {
        let columns = [
            Column::new("Line"),
            Column::new("Share"),
            Column::new("Stall").left(),
            Column::new("Source").left(),
        ];
        screen.table(out, &columns, &rows);
    } else if !replay.functions.is_empty() {
        screen.table(
            out,
            &[Column::new("Function"), Column::new("Share")],
            &Vec::from_iter(functions),
        );
    }
}

fn variants(out: &mut String, replay: &Replay, screen: Screen) {
    let mut trials = Vec::from_iter(&replay.variants);
    let speedup = |trial: &Trial| trial.speedup.map_or(0.0, |it| it.speedup);
    trials.sort_by(|a, b| speedup(b).total_cmp(&speedup(a)));
    // A search has many rows and says little in each; what the user asked for is shown whole.
    let hidden = trials.split_off(if replay.is_search {
        trials.len().min(ROWS - 1)
    } else {
        trials.len()
    });
    let rows = trials.iter().map(|trial| Row {
        name: replay.describe_trial(trial),
        cells: vec![
            trial.time_ns.map(|ns| screen.time(ns as f64)).into(),
            trial.speedup.map(|it| it.describe()).into(),
            Cell::new(
                if trial.outputs.agrees() { GOOD } else { BAD },
                trial.outputs.outputs.name(),
            ),
        ],
    });
    if trials.is_empty() {
        return;
    }
    let columns = [
        Column::new("Variant"),
        Column::new("Time"),
        Column::new("Speed-up (95%)"),
        Column::new("Outputs").left(),
    ];
    screen.table(out, &columns, &Vec::from_iter(rows));
    if !hidden.is_empty() {
        let wrong = hidden
            .iter()
            .filter(|trial| !trial.outputs.agrees())
            .count();
        let text = format!(
            "{} more: {} slower, {wrong} wrong",
            hidden.len(),
            hidden.len() - wrong
        );
        screen.paragraph(out, DIM, "and", &text);
    }
    let explained = trials.iter().filter_map(|trial| {
        let cause = (trial.outputs.outputs != Outputs::Identical).then(|| trial.outputs.describe());
        Some((trial, trial.doubt.clone().or(cause)?))
    });
    for (trial, cause) in explained.take(if replay.is_search { 1 } else { usize::MAX }) {
        let text = format!("{}: {cause}", replay.describe_trial(trial));
        screen.paragraph(out, DIM, " ", &text);
    }
}
