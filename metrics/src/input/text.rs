//! Text input: `pmc:` lines, and rocprof's `range:`, `gpu:` and `kernel:`, which apply to all of them.

use super::{Input, Source, check_regex, requests, words};
use crate::error::{Error, did_you_mean};
use crate::planner::Job;
use std::ops::Range;

const KEYS: [&str; 4] = ["pmc", "range", "gpu", "kernel"];

pub(super) fn parse(source: &Source) -> Result<Input, Error> {
    let mut job = Job::default();
    let mut filters_seen = Vec::new();
    for (index, line) in source.text.lines().enumerate() {
        let here = source.line(index + 1);
        let at_line = |problem: String| Error::at(here.clone(), problem);
        let line = line.split('#').next().unwrap_or_default().trim();
        if line.is_empty() {
            continue;
        }
        let (key, value) = line.split_once(':').unwrap_or((line, ""));
        let (key, value) = (key.trim().to_lowercase(), value.trim());
        if !KEYS.contains(&key.as_str()) || !line.contains(':') {
            let start: String = line.chars().take(40).collect();
            return Err(at_line(format!(
                "`{start}` does not start with `pmc:`, `range:`, `gpu:`, `kernel:` or `#`.{}",
                did_you_mean(&key, KEYS)
            )));
        }
        if words(value).next().is_none() {
            continue;
        }
        if let Some((_, first)) = filters_seen.iter().find(|(seen, _)| *seen == key) {
            return Err(at_line(format!(
                "`{key}:` is already set on line {first}, and applies to every `pmc:` line; \
                 for several filters, use a YAML or JSON file with a job for each"
            )));
        }
        match key.as_str() {
            "pmc" => {
                job.sets.push(requests(value, Some(&here)));
                continue;
            }
            "range" => job.filter.dispatches = vec![dispatches(value).map_err(at_line)?],
            "gpu" => {
                let gpu = |word: &str| {
                    word.parse()
                        .map_err(|_| format!("`{word}` is not a GPU number"))
                };
                job.filter.gpus = words(value)
                    .map(gpu)
                    .collect::<Result<_, _>>()
                    .map_err(at_line)?;
            }
            _ => {
                let names: Vec<_> = words(value).map(regex_lite::escape).collect();
                job.filter.include =
                    check_regex(&names.join("|")).map_err(|e| at_line(e.to_string()))?;
            }
        }
        filters_seen.push((key, here.line));
    }
    Ok(Input {
        jobs: vec![job],
        ..Input::default()
    })
}

/// `3` is that dispatch alone, `3:` runs to the end, and `1:4` stops before 4.
fn dispatches(text: &str) -> Result<Range<u64>, String> {
    let number = |part: &str, default| match part.trim() {
        "" => Ok(default),
        part => part
            .parse()
            .map_err(|_| format!("`{text}` is not a range such as `1:4`, `3:` or `3`")),
    };
    let range = match text.split_once(':') {
        Some((first, end)) => number(first, 0)?..number(end, u64::MAX)?,
        None => number(text, 0).map(|only| only..only.saturating_add(1))?,
    };
    match range.is_empty() {
        true => Err(format!("the range `{text}` is empty: its end is excluded")),
        false => Ok(range),
    }
}
