//! `failed-call`.

use crate::report::{FailedCalls, Finding, FindingSite, Report};
use crate::text::count;

/// More than this many different failures say nothing new.
const MOST: usize = 20;

pub fn findings(report: &Report) -> Vec<Finding> {
    let failures = Vec::from_iter(report.failures());
    // A call that should have made an object has failed, and others were then given that object.
    let is_cause = |it: &&FailedCalls| !it.lacks_object() && it.makes_object();
    let cause = failures.iter().position(is_cause).unwrap_or(failures.len());
    let follows = |at: usize| at > cause && failures[at].lacks_object();
    let later = (0..failures.len()).filter(|at| follows(*at));
    let later: u64 = later.map(|at| failures[at].count).sum();
    let own = (0..failures.len()).filter(|at| !follows(*at)).take(MOST);
    Vec::from_iter(own.map(|at| finding(failures[at], if at == cause { later } else { 0 })))
}

fn finding(failed: &FailedCalls, consequences: u64) -> Finding {
    let (name, error) = (&failed.name, &failed.error);
    let times = match failed.count {
        1 => String::new(),
        several => format!(" {}", count(several, "time")),
    };
    let note = failed.note.as_ref().map(|note| format!(": {note}"));
    let mut message = format!(
        "{name} failed{times} with {error}{}",
        note.unwrap_or(".".into())
    );
    if consequences > 0 {
        message.truncate(message.trim_end_matches('.').len());
        message += &format!(
            ". As a result, {} failed too.",
            count(consequences, "later call")
        );
    }
    Finding {
        code: "failed-call",
        subject: name.clone(),
        site: failed.site.clone(),
        sites: FindingSite::only(&failed.site, 0),
        message,
        remedy: remedy(name, error).into(),
        span: Some(failed.span),
        caused_others: consequences > 0,
        ..Finding::default()
    }
}

fn remedy(function: &str, error: &str) -> &'static str {
    match error {
        _ if function.starts_with("clRelease") => {
            "That is harmless for a null handle. Otherwise the object was released once too often."
        }
        "CL_BUILD_PROGRAM_FAILURE" | "CL_COMPILE_PROGRAM_FAILURE" | "CL_LINK_PROGRAM_FAILURE" => {
            "Fix the source; clGetProgramBuildInfo gives the whole log."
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
