//! rocprof's input, as text or as XML: counters, and `range`, `gpu` and `kernel` filters that apply
//! to all of them.

use super::xml::{self, Item};
use super::{InputFile, Kind, Source, check_regex, options, requests, words};
use crate::error::{Error, Location, did_you_mean};
use crate::planner::Job;
use std::ops::Range;

const KEYS: [&str; 4] = ["pmc", "range", "gpu", "kernel"];

pub(super) fn parse(source: &Source) -> Result<InputFile, Error> {
    let mut reader = Reader::default();
    for (index, line) in source.text.lines().enumerate() {
        let here = source.line(index + 1);
        let line = line.split('#').next().unwrap_or_default().trim();
        if line.is_empty() || line.starts_with("//") {
            continue;
        }
        let understood = match line.split_once(':') {
            Some((key, value)) => reader.set(&key.trim().to_lowercase(), value.trim(), &here)?,
            None => false,
        };
        if !understood {
            let start: String = line.chars().take(40).collect();
            let key = line.split(':').next().unwrap_or_default().trim();
            let message = format!(
                "`{start}` does not start with `pmc:`, `range:`, `gpu:`, `kernel:` or `#`.{}",
                did_you_mean(key, KEYS)
            );
            return Err(Error::at(here, message));
        }
    }
    Ok(reader.finish(Kind::Text))
}

pub(super) fn parse_xml(source: &Source) -> Result<InputFile, Error> {
    let mut reader = Reader::default();
    for item in xml::parse(source)? {
        let Item::Open(tag) = item else { continue };
        match tag.name.as_str() {
            "metric" if tag.get("expr").or(tag.get("block")).is_some() => {
                return Err(tag.error("this file defines metrics; give it to -m instead of -i"));
            }
            "metric" => {
                for (attribute, value) in &tag.attributes {
                    let key = match attribute.as_str() {
                        "name" => "pmc",
                        "gpu_index" => "gpu",
                        other => other,
                    };
                    if !reader.set(key, value.trim(), &tag.location)? {
                        let known = ["name", "range", "gpu_index", "kernel"];
                        let advice = did_you_mean(attribute, known);
                        return Err(tag.error(format!("unknown attribute `{attribute}`.{advice}")));
                    }
                }
            }
            "trace" => {
                let api = tag.get("name").unwrap_or_default().to_lowercase();
                if !reader.trace(&api, &tag.location)? {
                    return Err(tag.error("a trace is named HIP or HSA"));
                }
            }
            // The functions to trace, and tags that only hold others.
            name if name == "parameters" || tag.attributes.is_empty() => {}
            name => {
                let advice = did_you_mean(name, ["metric", "trace"]);
                return Err(tag.error(format!("unknown tag `{name}`.{advice}")));
            }
        }
    }
    Ok(reader.finish(Kind::Xml))
}

#[derive(Default)]
struct Reader {
    file: InputFile,
    job: Job,
    /// The filters that are set, each with its line.
    filters: Vec<(String, usize)>,
}

impl Reader {
    /// False for an unknown key that has a value.
    fn set(&mut self, key: &str, value: &str, here: &Location) -> Result<bool, Error> {
        if words(value).next().is_none() {
            return Ok(true);
        }
        let at_line = |problem: String| Error::at(here.clone(), problem);
        let mut filter = self.job.filter.clone();
        match key {
            "pmc" => {
                self.job.sets.push(requests(value, Some(here)));
                return Ok(true);
            }
            "range" => {
                let ranges = value.split(',').filter(|range| !range.trim().is_empty());
                let ranges = ranges.map(dispatches).collect::<Result<_, _>>();
                filter.dispatches = ranges.map_err(at_line)?;
            }
            "gpu" => {
                let bad = |word| at_line(format!("`{word}` is not a GPU number"));
                let gpus = words(value).map(|word| word.parse().map_err(|_| bad(word)));
                filter.gpus = gpus.collect::<Result<_, _>>()?;
            }
            "kernel" => {
                let names: Vec<_> = words(value).map(regex_lite::escape).collect();
                filter.include =
                    check_regex(&names.join("|")).map_err(|e| at_line(e.to_string()))?;
            }
            api => return self.trace(api, here),
        }
        match self.filters.iter().find(|(set, _)| set == key) {
            None => self.filters.push((key.into(), here.line)),
            Some(_) if filter == self.job.filter => {}
            Some((_, first)) => {
                return Err(at_line(format!(
                    "`{key}:` is already set on line {first}, and applies to every `pmc:` line; \
                     for several filters, use a YAML or JSON file with a job for each"
                )));
            }
        }
        self.job.filter = filter;
        Ok(true)
    }

    /// A request to trace some functions of `api`. False if that is none that rocprof traced.
    fn trace(&mut self, api: &str, here: &Location) -> Result<bool, Error> {
        let flag = match api {
            "hip" => "--hip-trace",
            "hsa" => "--hsa-trace",
            "roctx" => "--roctx-trace",
            "att" | "sqtt" => "--att",
            _ => return Ok(false),
        };
        let outcome = options::outcome(flag, &format!("`{api}`"), &[]);
        self.file.take(outcome, here)?;
        Ok(true)
    }

    fn finish(mut self, kind: Kind) -> InputFile {
        self.file.jobs.push(self.job);
        InputFile { kind, ..self.file }
    }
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
