//! Why a pass that was to count has no values.

use crate::report::Kernel;
use crate::text::{count, some_of};
use crate::{Report, Run};
use regex_lite::Regex;
use std::collections::BTreeSet;
use std::ops::Range;
use wavemeter_recording::plan::{CPU_ARCH, Plan};

/// `counted` has the passes with any counter row.
pub fn explain(run: &Run, report: &Report, counted: &BTreeSet<usize>) -> Vec<String> {
    let passes = run.folder.passes.len();
    let empty = (0..passes).filter(|pass| !counted.contains(pass));
    let explained = empty.filter_map(|pass| {
        let cause = match plan(run, pass) {
            _ if report.kernels.is_empty() => "no kernel ran to its end".into(),
            Some(Plan { filter, .. })
                if run.kernel_rename && (filter.include.is_some() || filter.exclude.is_some()) =>
            {
                "the kernel filter matches none; it goes by the kernels' own names, not by those \
                 of --kernel-rename"
                    .into()
            }
            Some(plan) => cause(&plan, report),
            None if counted.is_empty() => {
                "the cause is unknown, since the pass's plan file is missing".into()
            }
            None => return None,
        };
        Some((pass + 1, cause))
    });
    let explained = Vec::from_iter(explained);
    let alike = counted.is_empty() && explained.iter().all(|(_, it)| *it == explained[0].1);
    let say = |(pass, cause)| match alike {
        true => format!("no launch was counted: {cause}"),
        false => format!("no launch was counted in pass {pass}: {cause}"),
    };
    explained.into_iter().map(say).collect()
}

fn plan(run: &Run, pass: usize) -> Option<Plan> {
    let file = run.files.iter().find(|file| file.pass == pass)?;
    // There are several only if a job's machines differ, and they share their filter.
    let mut entries = std::fs::read_dir(file.path.parent()?).ok()?.flatten();
    let plan = entries.find(|it| it.file_name().as_encoded_bytes().starts_with(b"plan-"))?;
    Plan::from_bytes(&std::fs::read(plan.path()).ok()?).ok()
}

/// Applies the plan's conditions one after another, and names the one that leaves no launch.
fn cause(plan: &Plan, report: &Report) -> String {
    let filter = &plan.filter;
    let names = |kernels: &[&Kernel]| some_of(kernels.iter().map(|it| it.label().to_owned()));
    let mut kernels = Vec::from_iter(&report.kernels);
    let devices = |kernels: &[&Kernel]| {
        let used = kernels.iter().flat_map(|kernel| &kernel.devices);
        let used = BTreeSet::from_iter(used.map(|it| it.device));
        Vec::from_iter(used.into_iter().map(|device| &report.devices[device]))
    };
    let is_planned = |arch: &str| plan.groups(arch).is_some_and(|groups| !groups.is_empty());
    let used = devices(&kernels);
    kernels.retain(|kernel| devices(&[kernel]).iter().any(|it| is_planned(&it.arch)));
    if kernels.is_empty() {
        return format!(
            "the counters are for {}, and the kernels ran on {}",
            some_of(plan.targets.iter().map(|target| target.arch.clone())),
            some_of(used.iter().map(|device| device.name.clone()))
        );
    }
    for (pattern, admits) in [(&filter.include, true), (&filter.exclude, false)] {
        let Some(pattern) = pattern.as_deref().and_then(|text| Regex::new(text).ok()) else {
            continue;
        };
        let ran = names(&kernels);
        kernels.retain(|kernel| pattern.is_match(&kernel.name) == admits);
        if kernels.is_empty() {
            let fault = if admits {
                "matched nothing"
            } else {
                "excludes every kernel"
            };
            return format!(
                "the kernel filter `{pattern}` {fault}; the kernels that ran are {ran}"
            );
        }
    }
    let first = |ranges: &[Range<u64>]| ranges.iter().map(|range| range.start).min();
    let most = kernels
        .iter()
        .map(|kernel| kernel.timing.calls)
        .max()
        .unwrap_or(0);
    if let Some(first) = first(&filter.iterations).filter(|first| *first > most) {
        let most = count(most, "time");
        return format!(
            "the iteration range begins at {first}, and no kernel ran more than {most}"
        );
    }
    let all: u64 = report
        .kernels
        .iter()
        .map(|kernel| kernel.timing.calls)
        .sum();
    if let Some(first) = first(&filter.dispatches).filter(|first| *first >= all) {
        let all = count(all, "launch");
        return format!("the dispatch range begins at {first}, and the program made only {all}");
    }
    let used = devices(&kernels);
    let on = some_of(used.iter().map(|device| device.name.clone()));
    if !filter.gpus.is_empty() && used.iter().any(|device| device.arch != CPU_ARCH) {
        let gpus = some_of(filter.gpus.iter().map(u32::to_string));
        return format!(
            "the GPU filter ({gpus}) matched no GPU that ran a kernel; GPUs are numbered from 0, and the kernels ran on {on}"
        );
    }
    if first(&filter.iterations) > Some(1) || !filter.dispatches.is_empty() {
        return format!(
            "no launch of {} lies in the range that was asked for",
            names(&kernels)
        );
    }
    match used.iter().any(|device| device.arch.starts_with("gfx")) {
        true => format!(
            "kernels ran but no queue was seen on {on}: the runtime made its queues without the \
             functions that wavemeter watches, or before it attached; `wavemeter doctor` tests this"
        ),
        false => {
            format!("kernels ran on {on}, but none was measured; `wavemeter doctor` tests this")
        }
    }
}
