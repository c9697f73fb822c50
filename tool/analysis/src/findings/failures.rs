//! `failed-call`.

use super::{Finding, at_most_idle};
use crate::Report;
use crate::model::FailedCalls;
use crate::text::count;

/// More than this many different failures say nothing new.
const MOST: usize = 20;

pub fn rules(report: &Report) -> Vec<Finding> {
    let failures = report.failures().take(MOST);
    failures.map(|it| finding(report, it)).collect()
}

fn finding(report: &Report, failed: &FailedCalls) -> Finding {
    let (name, error) = (&failed.name, &failed.error);
    let times = match failed.count {
        1 => String::new(),
        several => format!(" {}", count(several, "time")),
    };
    let note = failed.note.as_ref().map(|note| format!(": {note}"));
    Finding {
        code: "failed-call",
        subject: name.clone(),
        gain_ns: at_most_idle(report, failed.total_ns),
        site: failed.site.clone(),
        message: format!(
            "{name} failed{times} with {error}{}",
            note.unwrap_or(".".into())
        ),
        remedy: remedy(name, error).into(),
        span: Some(failed.span),
    }
}

fn remedy(function: &str, error: &str) -> &'static str {
    match error {
        _ if function.starts_with("clRelease") => {
            "That is harmless for a null handle. Otherwise the object was released once too often."
        }
        "CL_BUILD_PROGRAM_FAILURE" | "CL_COMPILE_PROGRAM_FAILURE" | "CL_LINK_PROGRAM_FAILURE" => {
            "Mend the source; clGetProgramBuildInfo gives the whole log."
        }
        "CL_INVALID_WORK_GROUP_SIZE" => {
            "The group size must divide the global size, and stay within CL_KERNEL_WORK_GROUP_SIZE."
        }
        "CL_INVALID_KERNEL_ARGS" => "Set every argument before the launch.",
        "CL_DEVICE_NOT_FOUND" => {
            "Ask for a type of device that this machine has; `clinfo -l` lists them."
        }
        "CL_INVALID_BUFFER_SIZE" => {
            "A size must be above 0, and within CL_DEVICE_MAX_MEM_ALLOC_SIZE."
        }
        "CL_MEM_OBJECT_ALLOCATION_FAILURE" | "hipErrorOutOfMemory" => {
            "Allocate less, or free sooner; the report's memory has the peak of each call site."
        }
        "hipErrorInvalidConfiguration" => {
            "Keep the grid, the block and its shared memory within the device's limits."
        }
        "hipErrorNoBinaryForGpu" | "hipErrorInvalidDeviceFunction" => {
            "Compile for this GPU, with --offload-arch."
        }
        _ => "Check what this call returns: it did nothing, so later results may be wrong.",
    }
}
