//! rocprofv3's job files, in YAML or JSON.

use super::document::{self, Field, Node};
use super::{InputFile, Kind, Source, check_regex, options, parse_iterations, requests, words};
use crate::error::Error;
use crate::planner::{Job, Mode, Request};

const KEYS: &[&str] = &[
    "pmc",
    "pmc_groups",
    "pmc_group_interval",
    "kernel_include_regex",
    "kernel_exclude_regex",
    "kernel_iteration_range",
    "output_directory",
    "output_file",
    "output_format",
    "selected_regions",
];

/// Keys by which people label their jobs. rocprofv3 passes over them.
const LABELS: &[&str] = &["name", "description", "comment", "sub_directory"];

pub(super) fn parse(source: &Source) -> Result<InputFile, Error> {
    let root = document::parse(source)?;
    let mut file = InputFile {
        kind: Kind::Jobs,
        ..InputFile::default()
    };
    let settings = root.settings().map_err(|error| match root.fields() {
        Ok(_) => error,
        Err(_) => root.error("expected `jobs:` with a list of jobs"),
    })?;
    let has_jobs = settings.iter().any(|(key, _)| key == "jobs");
    for (key, field) in settings {
        if key == "jobs" {
            for node in field.value.items().iter().filter(|node| !node.is_empty()) {
                let earlier = file.flags.len();
                let job = job(node, &mut file)?;
                let mut added = file.flags[earlier..].to_vec();
                added.retain(|flag| !flag.starts_with(options::FILES));
                if !added.is_empty() && !file.jobs.is_empty() {
                    file.notes.push(format!(
                        "{}: all jobs are merged into one report, so {} applies to each.",
                        node.location,
                        added.join(" ")
                    ));
                }
                file.jobs.push(job);
            }
        } else if says_nothing(&key, &field.value) {
        } else if !has_jobs {
            return Err(field.unknown(["jobs"]));
        } else if KEYS.contains(&key.as_str()) || options::takes(&flag_of(&key)).is_some() {
            let message = format!("`{key}` belongs in a job; indent it as the job's other keys");
            return Err(Error::at(field.location.clone(), message));
        } else {
            let note = format!("`{key}` is outside `jobs`, and has no effect.");
            file.notes
                .push(Error::at(field.location.clone(), note).to_string());
        }
    }
    match file.jobs.is_empty() {
        true => Err(root.error("the file has no jobs")),
        false => Ok(file),
    }
}

fn flag_of(key: &str) -> String {
    format!("--{}", key.replace('_', "-"))
}

fn says_nothing(key: &str, value: &Node) -> bool {
    let is_off = value
        .text()
        .is_ok_and(|text| text.eq_ignore_ascii_case("false"));
    LABELS.contains(&key) || value.is_empty() || is_off
}

/// A key that is one of rocprofv3's flags.
fn option(key: &str, field: &Field, file: &mut InputFile) -> Result<(), Error> {
    if says_nothing(key, &field.value) {
        return Ok(());
    }
    let flag = flag_of(key);
    if options::takes(&flag).is_none() {
        let flags = options::names().filter_map(|name| name.strip_prefix("--"));
        let keys: Vec<_> = flags.map(|flag| flag.replace('-', "_")).collect();
        return Err(field.unknown(KEYS.iter().copied().chain(keys.iter().map(String::as_str))));
    }
    let outcome = options::outcome(&flag, &format!("`{key}`"), &texts(&field.value)?);
    file.take(outcome, &field.location)
}

fn job(node: &Node, file: &mut InputFile) -> Result<Job, Error> {
    let mut job = Job::default();
    let (mut groups, mut interval) = (None, None);
    for (key, field) in node.settings()? {
        let value = &field.value;
        let regex = || check_regex(value.text()?).map_err(|error| value.error(error));
        match key.as_str() {
            "pmc" => job.sets.push(names(value)?),
            "pmc_groups" | "pmc_group_interval" if value.is_empty() => {}
            "pmc_groups" => groups = Some(value),
            "pmc_group_interval" => interval = Some(value),
            "kernel_include_regex" => job.filter.include = regex()?,
            "kernel_exclude_regex" => job.filter.exclude = regex()?,
            "kernel_iteration_range" => {
                for leaf in value.leaves() {
                    let ranges =
                        parse_iterations(leaf.text()?).map_err(|error| leaf.error(error))?;
                    job.filter.iterations.extend(ranges);
                }
            }
            "output_directory" => keep_first(&mut file.output_directory, field, &mut file.notes)?,
            "output_file" => keep_first(&mut file.output_file, field, &mut file.notes)?,
            "output_format" => {
                let values = texts(value)?;
                let formats = values.iter().flat_map(|value| words(value));
                let formats = formats.map(str::to_lowercase).filter(|it| it != "otf2");
                file.output_formats.extend(formats);
                let mut outcome = options::outcome("--output-format", "`output_format`", &values);
                // The formats of all jobs are gathered above.
                outcome.iter_mut().flatten().for_each(|it| it.flags.clear());
                file.take(outcome, &field.location)?;
            }
            "selected_regions" => file.selected_regions |= switch(value)?,
            key => option(key, field, file)?,
        }
    }
    match (groups, interval) {
        (Some(groups), _) if job.sets.iter().any(|set| !set.is_empty()) => {
            return Err(groups.error("a job has either `pmc` or `pmc_groups`"));
        }
        (Some(groups), interval) => {
            job.sets = groups.items().iter().map(names).collect::<Result<_, _>>()?;
            job.mode = Mode::RotateSets {
                every: interval.map_or(Ok(1), positive)?,
            };
        }
        (None, Some(interval)) => {
            return Err(interval.error("`pmc_group_interval` needs `pmc_groups`"));
        }
        (None, None) => {}
    }
    Ok(job)
}

fn texts(node: &Node) -> Result<Vec<&str>, Error> {
    node.leaves().into_iter().map(Node::text).collect()
}

fn names(node: &Node) -> Result<Vec<Request>, Error> {
    let mut names = Vec::new();
    for leaf in node.leaves() {
        names.extend(requests(leaf.text()?, Some(&leaf.location)));
    }
    Ok(names)
}

fn positive(node: &Node) -> Result<u32, Error> {
    let text = node.text()?;
    let number = text.trim().parse().ok().filter(|&number| number > 0);
    number.ok_or_else(|| node.error(format_args!("`{text}` is not a whole number from 1 up")))
}

fn switch(node: &Node) -> Result<bool, Error> {
    match node.text()? {
        "" => Ok(false),
        word => options::truth(word)
            .ok_or_else(|| node.error(format_args!("`{word}` is neither true nor false"))),
    }
}

/// All jobs end up in one report, so there is one place to put it.
fn keep_first(
    slot: &mut Option<String>,
    field: &Field,
    notes: &mut Vec<String>,
) -> Result<(), Error> {
    let text = field.value.text()?;
    if !text.is_empty() && slot.get_or_insert_with(|| text.into()) != text {
        let Field { key, location, .. } = field;
        let note = format!("all jobs are merged into one report, under the first `{key}`.");
        if !notes.iter().any(|old| old.ends_with(&note)) {
            notes.push(format!("{location}: {note}"));
        }
    }
    Ok(())
}
