//! Which lines and functions of the kernel its time goes to.

use crate::model::{HotFunction, HotLine};
use crate::store::{self, Stored, without_bom};
use crate::worker::{Build, Hit, Request, Runtime, Sampled, Worker};
use anyhow::{Context, Result, bail, ensure};
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;
use wavemeter_analysis::{Sites, text};
use wavemeter_sampler::{Frame, Options, Sampler, Samples, State};

const SAMPLING_TIME: Duration = Duration::from_millis(700);
const SAMPLING_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Profile {
    pub lines: Vec<HotLine>,
    pub functions: Vec<HotFunction>,
    pub note: Option<String>,
}

/// An error says why there is nothing. `replay_ns` is the launch's time through OpenCL.
pub fn profile(
    stored: &Stored,
    runtime: Runtime,
    worker: &mut Worker,
    replay_ns: u64,
) -> Result<Profile> {
    let mut note = None;
    let hits = match runtime {
        Runtime::Nvidia => {
            let sampled = worker.ask(Request::SampleOnGpu);
            // CUPTI stays attached to a process.
            worker.restart();
            let Sampled { hits, time_ns } = sampled?;
            // CUDA's events add some microseconds to a launch.
            if time_ns.abs_diff(replay_ns) > replay_ns / 5 + 10_000 {
                note = Some(format!(
                    "the lines were sampled through CUDA, where the launch takes {}",
                    text::time(time_ns)
                ));
            }
            hits
        }
        Runtime::Pocl => sample_pocl(stored, worker)?,
        Runtime::AmdGpu => {
            bail!("sampling an AMD GPU needs AMD's own kernel driver, which wavemeter does not use")
        }
        Runtime::OtherCpu => bail!("this runtime keeps no file of its machine code; PoCL 7 does"),
        Runtime::Other => bail!("wavemeter can sample kernels only on NVIDIA's GPUs and on PoCL"),
    };
    ensure!(!hits.is_empty(), "the launch is too short to be sampled");
    let mut profile = summarize(stored, &hits)?;
    if profile.lines.is_empty() {
        let cause = match (stored.editable(), runtime) {
            (None, _) => "the kernel was captured without source",
            (_, Runtime::Pocl) => "PoCL gives them from version 7 on",
            _ => "the compiler fails on this kernel when it is asked for them",
        };
        note = Some(format!("no lines: {cause}"));
    }
    profile.note = note;
    Ok(profile)
}

/// Samples the worker's threads from outside while it repeats the launch. PoCL compiles a kernel
/// into a library of that name, and `-g` does not change its machine code.
fn sample_pocl(stored: &Stored, worker: &mut Worker) -> Result<Vec<Hit>> {
    let (build, directory) = (
        Build::original(stored).with_options("-g"),
        tempfile::tempdir()?,
    );
    worker.ask::<()>(Request::Repeat(build.clone(), Duration::ZERO))?;
    let path = directory.path().join("samples");
    let options = Options {
        path: path.clone(),
        interval: Some(SAMPLING_INTERVAL),
        ..Options::default()
    };
    let sampler = Sampler::start(worker.pid().context("the worker has ended")?, options);
    worker.ask::<()>(Request::Repeat(build, SAMPLING_TIME))?;
    sampler.stop();

    let all = Samples::read(&path)?;
    let mut stacks = HashMap::<_, u64>::new();
    for sample in all.samples.iter().filter(|it| it.state == State::Running) {
        *stacks.entry(sample.stack).or_default() += sample.ns;
    }
    let kernel = &stored.capture.kernel;
    let (library, mut sites) = (format!("/{kernel}.so"), Sites::default());
    let sources = Vec::from_iter(store::sources(&stored.capture.program));
    let hit = |(stack, samples)| {
        let frames = all.frames(stack).filter_map(|frame| match frame {
            Frame::Native { module, address } => Some((module, *address)),
            Frame::Script { .. } => None,
        });
        let frames = frames.filter(|(module, _)| module.path.ends_with(library.as_bytes()));
        let inlined = Vec::from_iter(frames.flat_map(|(module, at)| sites.locate(module, at)));
        // A built-in function's time belongs to the line that calls it.
        let mut places = inlined
            .iter()
            .filter_map(|site| site.file.clone().zip(site.line));
        let place =
            places.find(|(path, line)| *line > 0 && sources.iter().any(|it| is_file(path, it)));
        let function = inlined.first()?.function.clone();
        Some(Hit {
            function: if function.starts_with("_pocl_kernel_") {
                kernel.clone()
            } else {
                function
            },
            place,
            stall: String::new(),
            samples,
        })
    };
    let hits = Vec::from_iter(stacks.into_iter().filter_map(hit));
    match all.notes.first() {
        Some(note) if hits.is_empty() => bail!("{}", note.text),
        _ => Ok(hits),
    }
}

fn is_file(path: &str, name: &str) -> bool {
    path.rsplit('/').next() == Some(name)
}

/// The lines of each of the capture's sources, as they were captured.
pub fn source_texts(stored: &Stored) -> Result<Vec<(&str, Vec<String>)>> {
    let read = |name: &str| {
        let bytes = std::fs::read(stored.originals().join(name))?;
        let text = String::from_utf8_lossy(without_bom(&bytes));
        anyhow::Ok(Vec::from_iter(text.lines().map(String::from)))
    };
    let names = store::sources(&stored.capture.program);
    names.map(|name| Ok((name.as_str(), read(name)?))).collect()
}

/// The first lines `below` the `head` of a loop that are indented further.
fn loop_body(head: &str, below: &[String]) -> Vec<String> {
    const SHOWN: usize = 3;
    let indent = |line: &str| line.len() - line.trim_start().len();
    let keyword = head.trim_start().split([' ', '(']).next();
    let is_loop = matches!(keyword, Some("for" | "while"));
    let lines = below.iter().filter(|line| !matches!(line.trim(), "" | "{"));
    let body = lines.take_while(|line| is_loop && indent(line) > indent(head));
    body.take(SHOWN).map(|line| line.trim().into()).collect()
}

fn summarize(stored: &Stored, hits: &[Hit]) -> Result<Profile> {
    let (sources, total) = (
        source_texts(stored)?,
        hits.iter().map(|hit| hit.samples).sum::<u64>(),
    );
    let share = |samples: u64| samples as f64 / total.max(1) as f64;
    let (mut functions, mut lines) = (BTreeMap::new(), BTreeMap::new());
    for hit in hits {
        *functions.entry(&hit.function).or_default() += hit.samples;
        let place = hit.place.as_ref().and_then(|(path, line)| {
            let (file, texts) = sources.iter().find(|(file, _)| is_file(path, file))?;
            let rest = texts.get((*line as usize).checked_sub(1)?..)?;
            Some((*file, *line, rest.split_first()?))
        });
        if let Some(place) = place {
            let stalls: &mut BTreeMap<_, u64> = lines.entry(place).or_default();
            *stalls.entry(&*hit.stall).or_default() += hit.samples;
        }
    }
    let lines = lines
        .into_iter()
        .map(|((file, line, (text, below)), stalls)| HotLine {
            file: file.into(),
            line,
            text: text.trim().into(),
            body: loop_body(text, below),
            share: share(stalls.values().sum()),
            stall: stalls
                .iter()
                .max_by_key(|(_, samples)| **samples)
                .map_or("", |it| it.0)
                .into(),
        });
    let functions = functions.into_iter().map(|(name, samples)| HotFunction {
        name: name.clone(),
        share: share(samples),
    });
    let (mut lines, mut functions) = (Vec::from_iter(lines), Vec::from_iter(functions));
    lines.sort_by(|a, b| b.share.total_cmp(&a.share));
    functions.sort_by(|a, b| b.share.total_cmp(&a.share));
    Ok(Profile {
        lines,
        functions,
        note: None,
    })
}

#[test]
fn a_loop_s_head_comes_with_its_body() {
    let below = ["  {", "    a();", "", "    b();", "  }", "    c();"].map(String::from);
    assert_eq!(loop_body("  for(;;)", &below), ["a();", "b();"]);
    assert_eq!(loop_body("  format(x)", &below), [""; 0]);
}
