//! rocprofv3's job files, in YAML or JSON.

use super::document::{self, Field, Node};
use super::{Input, Source, check_regex, parse_iterations, requests, words};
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

/// Switches for what every run does anyway.
const ALWAYS_ON: &[&str] = &[
    "kernel_trace",
    "memory_copy_trace",
    "marker_trace",
    "stats",
    "summary",
];

/// rocprofv3's switches for what we do not offer. A file that sets one is still worth running.
const NOT_OFFERED: &[&str] = &[
    "runtime_trace",
    "sys_trace",
    "hip_trace",
    "hip_runtime_trace",
    "hip_compiler_trace",
    "hsa_trace",
    "hsa_core_trace",
    "hsa_amd_trace",
    "hsa_image_trace",
    "hsa_finalizer_trace",
    "memory_allocation_trace",
    "scratch_memory_trace",
    "rccl_trace",
    "summary_per_domain",
    "truncate_kernels",
    "mangled_kernels",
    "kernel_rename",
    "group_by_queue",
];

pub(super) fn parse(source: &Source) -> Result<Input, Error> {
    let root = document::parse(source)?;
    let mut input = Input::default();
    let settings = root.settings().map_err(|error| match root.fields() {
        Ok(_) => error,
        Err(_) => root.error("expected `jobs:` with a list of jobs"),
    })?;
    for (key, field) in settings {
        if key != "jobs" {
            return Err(field.unknown(["jobs"]));
        }
        for node in field.value.items() {
            let job = job(node, &mut input)?;
            input.jobs.push(job);
        }
    }
    match input.jobs.is_empty() {
        true => Err(root.error("the file has no jobs")),
        false => Ok(input),
    }
}

fn job(node: &Node, input: &mut Input) -> Result<Job, Error> {
    let mut job = Job::default();
    let (mut groups, mut interval) = (None, None);
    for (key, field) in node.settings()? {
        let value = &field.value;
        let regex = || check_regex(value.text()?).map_err(|error| value.error(error));
        match key.as_str() {
            "pmc" => job.sets.push(names(value)?),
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
            "output_directory" => keep_first(&mut input.output_directory, field, &mut input.notes)?,
            "output_file" => keep_first(&mut input.output_file, field, &mut input.notes)?,
            "output_format" => {
                for leaf in value.leaves() {
                    input
                        .output_formats
                        .extend(words(leaf.text()?).map(str::to_lowercase));
                }
            }
            "selected_regions" => input.selected_regions |= switch(value)?,
            key if ALWAYS_ON.contains(&key) => drop(switch(value)?),
            key if NOT_OFFERED.contains(&key) => {
                if switch(value)? {
                    input.notes.push(format!(
                        "{}: `{key}` has no effect in wavemeter.",
                        field.location
                    ));
                }
            }
            _ => return Err(field.unknown([KEYS, ALWAYS_ON, NOT_OFFERED].concat())),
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
    match node.text()?.to_lowercase().as_str() {
        "y" | "yes" | "t" | "true" | "on" | "1" => Ok(true),
        "n" | "no" | "f" | "false" | "off" | "0" | "" => Ok(false),
        other => Err(node.error(format_args!("`{other}` is neither true nor false"))),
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
        notes.push(format!(
            "{location}: all jobs are merged into one report, under the first `{key}`."
        ));
    }
    Ok(())
}
